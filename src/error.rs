//! The one error type: a status for the caller and a line for the log.

use std::any::Any;
use std::fmt::Display;

use crate::backend::opencl as cl;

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
    /// Any other failure of OpenCL, which may pass.
    OpenCl,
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

    /// A query has failed on `argument`, which must be an OpenCL object of this type.
    pub fn bad_object(argument: &str, type_name: &str, error: cl::Error) -> Self {
        match error.blames_object() {
            true => Self::bad_parm(argument, format_args!("must be a {type_name}, but {error}")),
            false => error.into(),
        }
    }

    pub fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::new(Failure::Internal, format_args!("bug in miopen-rs: {}", text.unwrap_or("panic")))
    }
}

impl From<cl::Error> for Error {
    fn from(error: cl::Error) -> Self {
        let failure = match &error {
            error if error.is_out_of_memory() => Failure::AllocFailed,
            error if error.refuses_kernel() => Failure::KernelRefused,
            cl::Error::Forked => Failure::NotInitialized,
            _ => Failure::OpenCl,
        };
        Self::new(failure, error)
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
