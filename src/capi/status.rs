//! Statuses, and the guard that every export runs in.

use std::cell::RefCell;
use std::ffi::{c_char, CStr, CString};
use std::mem::MaybeUninit;
use std::panic::{catch_unwind, AssertUnwindSafe};

use crate::error::{Error, Failure, Result};
use crate::runtime::{logging, settings};

/// The result of a call. After a failure, `miopenExtGetLastError` and a line on stderr name the cause.
///
/// An output or a workspace that shares a byte with another argument gives `miopenStatusBadParm`, unless the function
/// says that the one may be the other. Both must then start at the same byte, and have the same strides.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenStatus_t {
    miopenStatusSuccess = 0,
    miopenStatusNotInitialized = 1,
    miopenStatusInvalidValue = 2,
    miopenStatusBadParm = 3,
    miopenStatusAllocFailed = 4,
    miopenStatusInternalError = 5,
    miopenStatusNotImplemented = 6,
    miopenStatusUnknownError = 7,
    miopenStatusUnsupportedOp = 8,
    miopenStatusGpuOperationsSkipped = 9,
    miopenStatusVersionMismatch = 10,
}

thread_local! {
    pub(super) static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs an export's body: logs the call if asked to, stops a panic, and turns an error into a status and a line.
pub(super) fn guard(function: &'static str, body: impl FnOnce() -> Result<()>) -> miopenStatus_t {
    let outer = logging::enter(function);
    let logged = || {
        logging::start(|| unsafe { libc::gettid() });
        if !settings::get().log_calls {
            return body();
        }
        logging::unlevelled(format_args!("{}{{", signature(function)));
        let outcome = body();
        logging::unlevelled("}");
        outcome
    };
    let outcome = catch_unwind(AssertUnwindSafe(logged)).unwrap_or_else(|panic| Err(Error::from_panic(panic)));
    let status = outcome.map_or_else(|error| report(function, &error), |()| miopenStatus_t::miopenStatusSuccess);
    logging::forget_command();
    logging::enter(outer);
    status
}

fn report(function: &str, error: &Error) -> miopenStatus_t {
    log::error!("{error}");
    // A call from an exit handler may find this thread's storage gone.
    _ = LAST_ERROR.try_with(|last| last.replace(CString::new(format!("{function}: {error}")).unwrap_or_default()));
    match error.failure {
        Failure::NotInitialized => miopenStatus_t::miopenStatusNotInitialized,
        Failure::BadParm => miopenStatus_t::miopenStatusBadParm,
        Failure::AllocFailed => miopenStatus_t::miopenStatusAllocFailed,
        Failure::Internal => miopenStatus_t::miopenStatusInternalError,
        Failure::NotImplemented => miopenStatus_t::miopenStatusNotImplemented,
        Failure::KernelRefused | Failure::GroupTooLarge(_) | Failure::Runtime => {
            miopenStatus_t::miopenStatusUnknownError
        }
        Failure::UnsupportedOp => miopenStatus_t::miopenStatusUnsupportedOp,
        Failure::VersionMismatch => miopenStatus_t::miopenStatusVersionMismatch,
    }
}

fn signature(function: &'static str) -> String {
    let headers = [
        include_str!("../../include/miopen/miopen.h"),
        include_str!("../../include/miopen/miopen_ext.h"),
        include_str!("../../include/miopen/miopen_internal.h"),
    ];
    let call = format!("{function}(");
    let mut declarations = headers.into_iter().flat_map(|header| header.split("MIOPEN_EXPORT").skip(1));
    let found = declarations.find_map(|text| text.split(';').next().filter(|declaration| declaration.contains(&call)));
    found.unwrap_or(function).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The name of a status, such as "miopenStatusBadParm", in static storage.
#[no_mangle]
pub unsafe extern "C" fn miopenGetErrorString(error: MaybeUninit<miopenStatus_t>) -> *const c_char {
    const NAMES: [&CStr; 11] = [
        c"miopenStatusSuccess",
        c"miopenStatusNotInitialized",
        c"miopenStatusInvalidValue",
        c"miopenStatusBadParm",
        c"miopenStatusAllocFailed",
        c"miopenStatusInternalError",
        c"miopenStatusNotImplemented",
        c"miopenStatusUnknownError",
        c"miopenStatusUnsupportedOp",
        c"miopenStatusGpuOperationsSkipped",
        c"miopenStatusVersionMismatch",
    ];
    NAMES.get(error.as_ptr().cast::<u32>().read() as usize).unwrap_or(&c"Unknown error status").as_ptr()
}
