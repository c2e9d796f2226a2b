//! A reward function in the user's Python, as a child process.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use serde::Deserialize;

use crate::error::Problem;

const RUNNER: &str = include_str!("runner.py");
/// For loading the file, and for each lap. The runner keeps to it, and one that can't is killed at three times as long.
const LIMIT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Rewards(Vec<f64>),
    Failure { problem: String, line: Option<u32>, step: Option<u32> },
}

pub(super) struct Python {
    child: Child,
    laps: Sender<Vec<u8>>,
    answers: Receiver<String>,
    /// Its working folder, so that what it writes does not land beside a model.
    _scratch: tempfile::TempDir,
}

impl Python {
    /// `file` is an absolute path.
    pub(super) fn start(file: &Path) -> Result<Self, Problem> {
        let usual = if cfg!(windows) { "python" } else { "python3" };
        let program = std::env::var_os("DRCEVAL_PYTHON").unwrap_or(usual.into());
        // A relative path would be looked for in the scratch folder.
        let program = if Path::new(&program).components().count() > 1 {
            std::path::absolute(&program).unwrap_or(program.into())
        } else {
            program.into()
        };
        let failed = |cause: std::io::Error| {
            format!("can't be run by {} ({cause}); install Python 3, or name it in DRCEVAL_PYTHON", program.display())
        };
        let scratch = tempfile::tempdir().map_err(failed)?;
        let mut command = Command::new(&program);
        command.args(["-B", "-c", RUNNER]).arg(file).arg(LIMIT.as_secs().to_string()).current_dir(scratch.path());
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map_err(failed)?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let ((laps, to_send), (heard, answers)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
        // Either end of a pipe can block for ever, so each has a thread, which ends with the child.
        std::thread::spawn(move || {
            to_send.iter().try_for_each(|lap| input.write_all(&lap).and(input.write_all(b"\n")))
        });
        std::thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| heard.send(line))
        });
        Ok(Self { child, laps, answers, _scratch: scratch })
    }

    /// `lap` is JSON with its `waypoints`, and the params of its `steps`.
    pub(super) fn send(&self, lap: Vec<u8>) {
        // If the child has gone, its answer says why.
        let _ = self.laps.send(lap);
    }

    /// For the oldest lap that has not been answered, which `whose` describes.
    pub(super) fn rewards(&self, whose: &str) -> Result<Vec<f64>, Problem> {
        match self.answers.recv_timeout(3 * LIMIT).map(|line| serde_json::from_str(&line)) {
            Ok(Ok(Answer::Rewards(rewards))) => Ok(rewards),
            Ok(Ok(Answer::Failure { problem, line, step })) => {
                let place =
                    [line.map(|line| format!("line {line}")), step.map(|step| format!("at step {step} of {whose}"))];
                let place = Vec::from_iter(place.into_iter().flatten()).join(", ");
                Err(if place.is_empty() { problem } else { format!("{place}: {problem}") })
            }
            Err(RecvTimeoutError::Timeout) => {
                Err(format!("is still running after {} s on {whose}", 3 * LIMIT.as_secs()))
            }
            _ => Err(format!("Python ended with no answer on {whose}; check that the file runs by itself")),
        }
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
