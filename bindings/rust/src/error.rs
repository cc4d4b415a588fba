//! Failures.

use std::fmt;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller passed something wrong, such as an input's shape.
    Argument = 2,
    /// A file cannot be read.
    File,
    /// The bytes are not a valid ONNX model.
    Model,
    /// The model is valid, but these providers cannot run it.
    Unsupported,
    /// A provider's library or device is missing.
    Unavailable,
    /// Host or device memory ran out.
    Memory,
    /// The device was lost, or it refused a command.
    Device,
}

/// A failure, which displays as one line that says why.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub(crate) fn argument(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Argument, message)
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
