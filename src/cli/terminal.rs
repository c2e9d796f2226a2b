//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::output::printable;
use crate::output::table::COLUMNS;
use crate::run::Observer;
use anyhow::anyhow;
use indicatif::{ProgressBar, ProgressStyle};

/// Work on fewer frames than this is over before a bar could be read.
const LONG_WORK_FRAMES: usize = 500;

pub(super) static INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn safe(text: impl Display) -> String {
    text.to_string().split('\n').map(|line| printable(line) + "\n").collect()
}

/// A reader that has gone away, as `head` does, is no reason to stop or to fail.
pub(super) fn print_raw(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(anyhow!("can't write to standard output: {cause}")),
        _ => Ok(()),
    }
}

pub(super) fn print(text: impl Display) -> anyhow::Result<()> {
    print_raw(safe(text).as_bytes())
}

/// Prints sentences, wrapped between words so that no name is cut in two.
pub(super) fn paragraphs(sentences: &[String]) -> anyhow::Result<()> {
    let width = textwrap::Options::new(textwrap::termwidth().min(COLUMNS));
    let options = width.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    sentences.iter().try_for_each(|sentence| print(textwrap::fill(sentence, &options)))
}

fn aside(prefix: &str, text: impl Display) {
    // If standard error is closed, there is nowhere left to complain.
    let _ = io::stderr().write_all(safe(format_args!("{prefix}: {text}")).as_bytes());
}

pub(super) fn note(text: impl Display) {
    aside("note", text);
}

pub(super) fn error(text: impl Display) {
    aside("error", text);
}

/// A progress bar, drawn only on a terminal and only for long work.
pub(super) struct Progress(pub ProgressBar);

impl Progress {
    pub(super) fn new() -> Self {
        let style =
            ProgressStyle::with_template("{msg}{wide_bar} {percent:>3}%, {eta} left").expect("the template is valid");
        Self(ProgressBar::hidden().with_style(style))
    }

    pub(super) fn clear(&self) {
        self.0.finish_and_clear();
        self.0.set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }
}

impl Observer for Progress {
    fn begin(&self, frames: usize) {
        self.0.reset();
        self.0.set_length(frames as u64);
        if frames >= LONG_WORK_FRAMES {
            self.0.set_draw_target(indicatif::ProgressDrawTarget::stderr());
        }
    }

    fn advance(&self, frames: usize) {
        self.0.inc(frames as u64);
    }

    fn stopped(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
