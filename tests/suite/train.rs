//! `drceval train`.

use crate::common::*;

#[cfg(not(feature = "train"))]
#[test]
fn a_build_without_it_says_how_to_get_it() {
    Desk::new().fails("train --labels LABELS --out out", &["--features train"]);
}

#[cfg(feature = "train")]
mod built {
    use drceval::frames::Labels;
    use drceval::train::{Dataset, Options, Trainer};
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Episodes of 40 frames with odd sides. A bar's place gives the steering, and its brightness the pedal.
    fn record(desk: &Desk, name: &str, episodes: usize) {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(name.len() as u64);
        let mut labels = String::from("image,episode,steer,accelerate\n");
        for at in 0..episodes * 40 {
            let (steer, pedal) = (rng.random_range(0..3), rng.random_range(0..3));
            let pixel =
                |x, _| image::Rgb([if x / 11 == steer { 100 + 60 * pedal } else { 0 } + rng.random_range(0..20u8); 3]);
            desk.write(&format!("{name}/{at}.png"), png(&image::RgbImage::from_fn(33, 22, pixel)));
            labels += &format!(
                "{at}.png,{},{},{}\n",
                at / 40,
                ["LEFT", "NOTHING", "RIGHT"][steer as usize],
                ["BRAKE", "NOTHING", "ACCELERATE"][pedal as usize]
            );
        }
        desk.write(&format!("{name}/labels.csv"), labels);
    }

    #[test]
    fn it_learns_both_heads_from_pooled_recordings_and_repeats_exactly() {
        let desk = Desk::new();
        record(&desk, "mine", 8);
        record(&desk, "theirs", 8);
        let train = |options: &str| desk.ok(&format!("train --labels mine theirs --history 2 --epochs 12 {options}"));
        train("--out run");
        assert!(desk.path("run/learning-rate.png").exists());
        desk.ok("watch --model run --labels run/validation.csv --out out --interval 0.02");
        let (scores, training) = (desk.csv("out/scores.csv"), desk.csv("run/training.csv"));
        assert_close(&scores.numbers("loss"), &training.numbers("validation_loss"), 1e-4, "loss");
        assert!(
            scores.numbers("steer_exact")[11] > 0.95 && scores.numbers("accelerate_exact")[11] > 0.8,
            "{}",
            desk.read("run/training.csv")
        );

        train("--out again");
        train("--out other --seed 1 --learning-rate 0.001");
        let [run, again, other] =
            ["run", "again", "other"].map(|run| std::fs::read(desk.path(run).join("model_12.onnx")).unwrap());
        assert!(run == again && run != other);
        desk.fails("train --labels mine --out run", &["never overwritten"]);
    }

    #[test]
    fn a_checkpoint_gives_the_trainers_own_outputs() {
        let desk = Desk::new();
        record(&desk, "mine", 5);
        let data = Dataset::pool(vec![Labels::read(&desk.path("mine")).unwrap()], None, None).unwrap();
        let split = data.split(0.4, None, 0).unwrap();
        assert!(
            split.validation.len() == 80
                && split.training.iter().all(|a| split.validation.iter().all(|b| a / 40 != b / 40))
        );

        let mut trainer = Trainer::new(&data, split, Options { epochs: 2, batch: 16, hidden: 8, lambda: 1.0, seed: 0 });
        let untouched = trainer.checkpoint();
        trainer.find_rate(|_| {}).unwrap();
        assert!(trainer.checkpoint() == untouched);
        trainer.epoch(0.01, |_| {}).unwrap();
        desk.write("run/model_1.onnx", trainer.checkpoint());
        desk.ok("score --model run --labels mine --out out");
        let own: Vec<f64> =
            trainer.predict(&(0..200).collect::<Vec<_>>()).unwrap().outputs.iter().map(|&logit| logit.into()).collect();
        assert_close(&desk.csv("out/predictions.csv").series("out"), &own, 1e-4, "logits");
    }

    #[test]
    fn a_checkpoint_after_one_step_is_as_good_as_its_weights() {
        // With one batch an epoch, an epoch's training loss is that of the checkpoint before it.
        let desk = Desk::new();
        record(&desk, "mine", 2);
        record(&desk, "held-out", 1);
        desk.ok("train --labels mine --validation held-out --batch 80 --epochs 3 --learning-rate 0.01 --out run");
        desk.ok("score --model run --labels mine --out out");
        assert_close(
            &desk.csv("out/scores.csv").numbers("loss")[..2],
            &desk.csv("run/training.csv").numbers("training_loss")[1..],
            0.01,
            "loss",
        );
    }

    #[test]
    fn a_size_study_writes_a_table_and_a_plot() {
        let desk = Desk::new();
        record(&desk, "mine", 8);
        record(&desk, "held-out", 1);
        desk.ok(
            "train --labels mine --validation held-out --sizes 320,20 --epochs 6 --learning-rate 0.003 --out study",
        );
        let sizes = desk.csv("study/sizes.csv");
        assert_eq!(sizes.numbers("examples"), [20.0, 320.0]);
        assert!(
            sizes.numbers("validation_loss")[1] < sizes.numbers("validation_loss")[0]
                && desk.path("study/sizes.png").exists()
        );
        assert!(desk.csv("study/validation.csv").text("image").iter().all(|image| image.contains("held-out")));
    }

    #[test]
    fn what_would_give_a_useless_run_stops_with_a_message() {
        let desk = Desk::new();
        record(&desk, "mine", 3);
        record(&desk, "short", 1);
        desk.fails("train --labels mine --learning-rate 1e6 --out wild", &["diverged"]);
        assert_eq!(desk.names("wild"), ["validation.csv"]);
        desk.fails("train --labels short --out out", &["only one episode"]);
        desk.fails("train --labels mine mine --out out", &["leak"]);
        desk.fails("train --labels mine --sizes 5000 --out out", &["only 80"]);
        desk.remove("mine/7.png");
        desk.fails("train --labels mine --out out", &["line 9: 7.png: not found"]);
        assert!(!desk.path("out").exists());
    }
}
