use std::ffi::c_char;

use crate::capi::status::LAST_ERROR;

/// The text of this thread's latest failure, or "" if there has been none. It is valid until the thread's next failure.
#[no_mangle]
pub extern "C" fn miopenExtGetLastError() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
