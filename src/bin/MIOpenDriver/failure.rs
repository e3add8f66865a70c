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
    #[error("{message}")]
    Library { status: i32, message: String },
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn code(&self) -> i32 {
        match self {
            Self::Library { status, .. } => *status,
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
