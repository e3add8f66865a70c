//! Why a command stops.

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The command line is wrong.
    #[error("{0}")]
    Usage(String),
    /// A file or a buffer is not to be had.
    #[error("{0}")]
    Resource(String),
    /// The library has already written this message to stderr.
    #[error(transparent)]
    Library(#[from] miopen_rs::Error),
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn code(&self) -> i32 {
        match self {
            Self::Library(error) => error.status as i32,
            _ => 1,
        }
    }
}

/// Returns a usage failure unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::failure::Failure::Usage(format!($($message)+)));
        }
    };
}
pub(crate) use require;
