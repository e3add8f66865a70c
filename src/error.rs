//! The one error type: a status for the caller and a line for the log.

use std::any::Any;
use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    NotInitialized,
    BadParm,
    AllocFailed,
    Internal,
    NotImplemented,
    /// The device will never build or launch this kernel.
    KernelRefused,
    /// A kernel's work-groups may hold only this many work-items, which is fewer than the device's own limit.
    GroupTooLarge(usize),
    /// Any other failure of the device's runtime, which may pass.
    Runtime,
    UnsupportedOp,
    VersionMismatch,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub failure: Failure,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(failure: Failure, message: impl Display) -> Self {
        Self { failure, message: message.to_string() }
    }

    /// `argument` is the name in the header; `problem` gives what was found and what was needed.
    pub fn bad_parm(argument: &str, problem: impl Display) -> Self {
        Self::new(Failure::BadParm, format_args!("{argument}: {problem}"))
    }

    /// Gives a `BadParm` that has no subject its argument.
    pub fn blaming(self, argument: &str) -> Self {
        match self.failure {
            Failure::BadParm => Self::bad_parm(argument, self),
            _ => self,
        }
    }

    pub fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::new(Failure::Internal, format_args!("bug in miopen-rs: {}", text.unwrap_or("panic")))
    }
}

/// Returns `BadParm` unless the condition holds: `require!(n > 0, "n", "is {n}, but must be positive")`.
macro_rules! require {
    ($condition:expr, $argument:expr, $($problem:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::bad_parm($argument, format_args!($($problem)+)));
        }
    };
}
pub(crate) use require;
