//! What can go wrong. Every message says which file, what was found and what to do.

use std::fmt::Display;
use std::path::Path;

/// What drceval's functions return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with some content, in words. The caller that knows the file's name wraps it in an [`Error`].
#[doc(hidden)]
pub(crate) type Problem = String;

/// What went wrong. Its text is written for the user.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A model, metadata, table, image, archive or folder that can't be used as it is.
    #[error("{file}: {problem}")]
    Input {
        /// Its path or URL.
        file: String,
        /// What was found, and what to do.
        problem: Problem,
    },

    /// Every fault in a set of labels, so that they can be fixed in one go.
    #[error("{file} has {} to fix:\n  {}", count(problems.len(), "problem"), problems.join("\n  "))]
    Labels {
        /// Its path or URL.
        file: String,
        /// One for each fault.
        problems: Vec<Problem>,
    },

    /// A file or folder that is not there.
    #[error("{file} does not exist; check the path")]
    Missing {
        /// Its path or URL.
        file: String,
    },

    /// A folder or bucket that holds no checkpoint, though it may once training starts.
    #[error("{location} has no checkpoints: {hint}")]
    NoCheckpoints {
        /// Its path or URL.
        location: String,
        /// What it holds instead, and what to do.
        hint: String,
        /// It does not even hold a run's metadata.
        empty: bool,
        /// A trainer has marked it as finished.
        finished: bool,
    },

    /// An official world that has not been downloaded.
    #[error("the world {name} is not on this machine; download it with: drceval tracks fetch {name}")]
    WorldNotAtHand {
        /// As the simulator spells it.
        name: String,
    },

    /// An official box or bot that has not been downloaded.
    #[error("the object {name} is not on this machine; download it with: drceval tracks fetch {name}")]
    ObjectNotAtHand {
        /// As the simulator spells it.
        name: String,
    },

    /// A read that may work if tried again.
    #[error("can't read {file}: {cause}")]
    Unavailable {
        /// Its path or URL.
        file: String,
        /// Why.
        cause: String,
    },

    /// A read that the server refused.
    #[error("can't read {file}: {answer}; check the keys or the profile, and that they may list and read there")]
    Denied {
        /// Its path or URL.
        file: String,
        /// What the server said.
        answer: String,
    },

    /// A write that failed.
    #[error("can't write {file}: {cause}; choose a place with free space that you may write to")]
    Write {
        /// Its path or URL.
        file: String,
        /// Why.
        cause: String,
    },

    /// A file in the results folder that could not be brought up to date. The scores themselves are saved.
    #[error("{file} is out of date, because {cause}")]
    Blocked {
        /// Its path or URL.
        file: String,
        /// Why.
        cause: String,
    },

    /// ONNX Runtime was asked for, and can't be loaded.
    #[error("{0}")]
    Engine(String),

    /// Training can't start or go on.
    #[error("{0}")]
    Training(String),
}

impl Error {
    pub(crate) fn input(file: impl Display, problem: impl Into<Problem>) -> Self {
        Self::Input { file: file.to_string(), problem: problem.into() }
    }

    pub(crate) fn read(path: &Path, cause: std::io::Error) -> Self {
        let file = path.display().to_string();
        match cause.kind() {
            std::io::ErrorKind::NotFound => Self::Missing { file },
            _ => Self::Unavailable { file, cause: cause.to_string() },
        }
    }

    /// Gives back a fault that is one checkpoint's own, and fails on one that the next would meet too.
    pub(crate) fn unless_fatal(self) -> Result<Self> {
        if matches!(self, Self::Write { .. } | Self::Labels { .. }) { Err(self) } else { Ok(self) }
    }

    pub(crate) fn write(path: &Path, cause: impl Display) -> Self {
        Self::Write { file: path.display().to_string(), cause: cause.to_string() }
    }
}

/// "1 frame", "2 frames".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
