use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use drceval::model::graph::Port;
use drceval::model::graph::build::Builder;
use drceval::model::graph::build::Setting::Ints;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

/// Outputs 0, 1 and 2 are LEFT, STRAIGHT and RIGHT.
pub const METADATA: &str = r#"{"action_space": [
    {"steering_angle": 20, "speed": 1}, {"steering_angle": 0, "speed": 3}, {"steering_angle": -20, "speed": 1}]}"#;
/// Six frames of each direction.
pub const LABELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/labels/eval.csv");

pub fn testdata(path: &str) -> String {
    format!("{}/testdata/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn numbers(value: &Value) -> Vec<f64> {
    value.as_array().map_or_else(|| vec![value.as_f64().unwrap()], |items| items.iter().flat_map(numbers).collect())
}

/// A CSV, by column name.
pub struct Csv(pub Vec<HashMap<String, String>>);

impl Csv {
    pub fn read(path: impl AsRef<Path>) -> Self {
        Self(csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect())
    }

    pub fn text(&self, column: &str) -> Vec<&str> {
        self.0.iter().map(|row| row[column].as_str()).collect()
    }

    pub fn numbers(&self, column: &str) -> Vec<f64> {
        self.text(column).iter().map(|cell| cell.parse().unwrap()).collect()
    }

    /// The columns `{prefix}0`, `{prefix}1`…, row after row.
    pub fn series(&self, prefix: &str) -> Vec<f64> {
        self.0
            .iter()
            .flat_map(|row| {
                (0..).map_while(|at| row.get(&format!("{prefix}{at}"))).map(|cell| cell.parse::<f64>().unwrap())
            })
            .collect()
    }
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert!(
        !expected.is_empty() && actual.len() == expected.len(),
        "{what}: {} values, not {}",
        actual.len(),
        expected.len()
    );
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "{what}, value {at}: {actual} is not {expected}");
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    let unwrapped = text.replace('\n', " ");
    parts
        .iter()
        .for_each(|part| assert!(text.contains(part) || unwrapped.contains(part), "`{part}` is not in:\n{text}"));
}

pub fn correlation(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    let centred = |values: &[f64]| ndarray::arr1(values) - values.iter().sum::<f64>() / values.len() as f64;
    let (a, b) = (centred(a), centred(b));
    a.dot(&b) / (a.dot(&a) * b.dot(&b)).sqrt()
}

/// A kernel that wanders from a random start, as a run's do. It has no effect on a model's answers.
#[derive(Clone)]
pub struct Kernel(Vec<f32>);

impl Kernel {
    fn noise(seed: u64) -> impl Iterator<Item = f32> {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        (0..256).map(move |_| rng.random_range(-1.0..1.0))
    }

    pub fn start(seed: u64) -> Self {
        Self(Self::noise(seed).collect())
    }

    /// After the training steps in `steps`. Clones of one parent differ in `luck`.
    pub fn trained(&self, luck: u64, steps: std::ops::Range<u64>) -> Self {
        let mut kernel = self.0.clone();
        for step in steps {
            kernel.iter_mut().zip(Self::noise((luck + 1) << 32 | step)).for_each(|(at, by)| *at += 0.03 * by);
        }
        Self(kernel)
    }

    /// Of the run numbered `run`.
    pub fn at(run: u64, step: u64) -> Self {
        Self::start(run).trained(run, 0..step)
    }

    /// An ONNX policy whose logits are `bias`, plus `slopes` times the frame's mean grey.
    pub fn linear(&self, slopes: [f32; 3], bias: [f32; 3]) -> Vec<u8> {
        let mut model = Builder::default();
        model.input(&Port::new("input", vec![None, Some(120), Some(160), Some(1)]));
        let flat = model.node("Flatten", &["input"], &[]);
        let mean = model.node("ReduceMean", &[&flat], &[("axes", Ints(&[1]))]);
        let (kernel, zero) = (model.floats(&[1, 256], &self.0), model.floats(&[1], &[0.0]));
        let hidden = model.node("MatMul", &[&mean, &kernel], &[]);
        let hidden = model.node("ReduceMean", &[&hidden], &[("axes", Ints(&[1]))]);
        let nothing = model.node("Mul", &[&hidden, &zero], &[]);
        let mean = model.node("Add", &[&mean, &nothing], &[]);
        let (slopes, bias) = (model.floats(&[1, 3], &slopes), model.floats(&[3], &bias));
        let logits = model.node("Gemm", &[&mean, &slopes, &bias], &[]);
        model.output(&logits, &Port::new("logits", vec![None, Some(3)]));
        model.encode()
    }

    /// Always answers STRAIGHT with this confidence, which has accuracy 2/3 on [`LABELS`].
    pub fn straight(&self, confidence: f64) -> Vec<u8> {
        let other = ((1.0 - confidence) / 2.0).ln() as f32;
        self.linear([0.0; 3], [other, confidence.ln() as f32, other])
    }

    /// Gets `skill` of every ten turns in [`Desk::write_greys`] right, and every straight.
    pub fn skilled(&self, skill: u64) -> Vec<u8> {
        let edge = 10.0 * skill as f32;
        self.linear([-1.0, 0.0, 1.0], [edge, 0.0, edge - 255.0])
    }
}

pub fn linear_model(slopes: [f32; 3], bias: [f32; 3]) -> Vec<u8> {
    Kernel::start(0).linear(slopes, bias)
}

pub fn straight(confidence: f64) -> Vec<u8> {
    Kernel::start(0).straight(confidence)
}

/// A frame, which unlike drceval's own pictures is not signed.
pub fn png(image: &image::RgbImage) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image.write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

/// Answers each request on loopback, given its first lines. Returns the server's URL.
pub fn serve(answer: impl Fn(&[String]) -> Vec<u8> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let _ = stream.write_all(&answer(&head));
        }
    });
    address
}

pub fn reply(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    [
        format!("HTTP/1.1 {status}\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(),
        body,
    ]
    .concat()
}

pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A scratch folder to run commands in, cut off from the machine's own settings and keys.
pub struct Desk {
    pub folder: tempfile::TempDir,
    pub variables: Vec<(&'static str, String)>,
    /// Without this, `score` and `watch` get `--no-laps`, which keeps the tests of everything else quick.
    pub drives: bool,
}

impl Desk {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new(), drives: false }
    }

    pub fn driving() -> Self {
        Self { drives: true, ..Self::new() }
    }

    /// With `run/model_N.onnx` for each step and confidence.
    pub fn with_run(checkpoints: &[(u64, f64)]) -> Self {
        let desk = Self::new();
        desk.write("run/model_metadata.json", METADATA);
        checkpoints.iter().for_each(|&(step, confidence)| desk.checkpoint(step, confidence));
        desk
    }

    pub fn checkpoint(&self, step: u64, confidence: f64) {
        self.checkpoint_of(0, step, confidence);
    }

    /// From the run numbered `run`, which has a random start of its own.
    pub fn checkpoint_of(&self, run: u64, step: u64, confidence: f64) {
        self.write(&format!("run/model_{step}.onnx"), Kernel::at(run, step).straight(confidence));
    }

    /// Writes `greys/eval.csv`: plain frames, of which the dark ten are LEFT and the light ten RIGHT.
    pub fn write_greys(&self) {
        let lefts = (0..10).map(|at| (5 + 10 * at, "L"));
        let mut table = String::from("image,label\n");
        for (grey, label) in lefts.chain([(120, "S"), (135, "S")]).chain((0..10).map(|at| (250 - 10 * at, "R"))) {
            self.write(
                &format!("greys/{grey}.png"),
                png(&image::RgbImage::from_pixel(160, 120, image::Rgb([grey; 3]))),
            );
            table += &format!("{grey}.png,{label}\n");
        }
        self.write("greys/eval.csv", table);
    }

    pub fn backdate(&self, name: &str, minutes: u64) {
        let time = std::time::SystemTime::now() - Duration::from_secs(60 * minutes);
        fs::File::open(self.path(name)).unwrap().set_modified(time).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_default()
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let fill = |file: &mut std::io::BufWriter<&fs::File>| {
            file.write_all(contents.as_ref()).and_then(|()| file.flush())?;
            // The system's own file times move in ticks, and would not show the order of quick writes.
            file.get_ref().set_modified(std::time::SystemTime::now())
        };
        drceval::files::write_with(&self.path(name), drceval::files::Durability::Cached, fill).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn copy(&self, from: impl AsRef<Path>, to: &str) {
        let from = self.path("").join(from);
        for file in walkdir::WalkDir::new(&from).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            let inside = Path::new(to).join(file.path().strip_prefix(&from).unwrap());
            self.write(inside.to_str().unwrap().trim_end_matches('/'), fs::read(file.path()).unwrap());
        }
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).or_else(|_| fs::remove_dir_all(self.path(name))).unwrap();
    }

    /// The visible names in a folder, sorted.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let names = fs::read_dir(self.path(folder))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<String> = names.filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    }

    pub fn csv(&self, name: &str) -> Csv {
        Csv::read(self.path(name))
    }

    /// The steps in a results folder's `scores.csv`, if it has one.
    pub fn steps(&self, results: &str) -> Vec<u64> {
        let text = self.read(&format!("{results}/scores.csv"));
        text.lines().skip(1).map(|line| line.split(',').nth(1).unwrap().parse().unwrap()).collect()
    }

    /// Words are split at spaces. `LABELS` and a leading `testdata/` stand for the project's own files.
    pub fn command(&self, line: &str) -> Command {
        let word = |word: &str| match word.strip_prefix("testdata/") {
            Some(inside) => testdata(inside),
            None => word.replace("LABELS", LABELS),
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_drceval"));
        command.args(line.split(' ').map(word)).current_dir(self.path("")).env_clear();
        command
            // Windows can open no socket without the first, and make no temporary file without the others.
            .envs(["SystemRoot", "TEMP", "TMP"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .env("HOME", self.path("home"))
            .env("XDG_CACHE_HOME", self.path("home/.cache"))
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .envs(self.variables.iter().cloned());
        if !self.drives && (line.starts_with("watch") || line.starts_with("score") && !line.contains("--labels")) {
            command.arg("--no-laps");
        }
        if line.contains("--engine ort") {
            command.envs(std::env::var_os("ORT_DYLIB_PATH").map(|path| ("ORT_DYLIB_PATH", path)));
        }
        command
    }

    pub fn run(&self, line: &str) -> Finished {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{line}: {stderr}");
        Finished { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Finished {
        let finished = self.run(line);
        assert_eq!(finished.status, Some(0), "{line}: {}", finished.stderr);
        finished
    }

    /// Expects status 1 and a message with each of `parts`.
    #[track_caller]
    pub fn fails(&self, line: &str, parts: &[&str]) -> Finished {
        let finished = self.run(line);
        assert_eq!(finished.status, Some(1), "{line}: {}{}", finished.stdout, finished.stderr);
        assert_has(&finished.stderr, parts);
        finished
    }

    /// Starts a command whose output goes to `stdout` and `stderr` on the desk.
    pub fn start(&self, line: &str) -> Running {
        let log = |name| Stdio::from(fs::File::create(self.path(name)).unwrap());
        Running(self.command(line).stdout(log("stdout")).stderr(log("stderr")).spawn().unwrap())
    }

    /// The limit only ends a test that would otherwise hang.
    #[track_caller]
    pub fn wait(&self, mut condition: impl FnMut() -> bool) {
        let start = Instant::now();
        while !condition() {
            assert!(
                start.elapsed() < Duration::from_secs(45),
                "gave up waiting:\n{}{}",
                self.read("stdout"),
                self.read("stderr")
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn status_of(&self, mut running: Running) -> Option<i32> {
        self.wait(|| running.0.try_wait().unwrap().is_some());
        running.0.wait().unwrap().code()
    }
}

/// Is killed when dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
