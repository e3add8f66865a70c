use crate::ffi::enumeration;

enumeration! {
    /// The kind of a failure, with the values of `miopenStatus_t`.
    #[allow(missing_docs)]
    Status {
        NotInitialized = 1,
        InvalidValue = 2,
        BadParm = 3,
        AllocFailed = 4,
        InternalError = 5,
        NotImplemented = 6,
        UnknownError = 7,
        UnsupportedOp = 8,
        GpuOperationsSkipped = 9,
        VersionMismatch = 10,
    }
}

/// A call that failed, and changed nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What a C caller would have got.
    pub status: Status,
    /// Names the argument, what was found and what was needed.
    pub message: String,
}

/// What every call that can fail returns.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns `BadParm` unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error { status: $crate::Status::BadParm, message: format!($($message)+) });
        }
    };
}
pub(crate) use require;
