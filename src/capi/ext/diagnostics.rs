use std::ffi::c_char;

use crate::capi::status::LAST_ERROR;
use crate::runtime::FIRST_REFUSAL;

/// The text of this thread's latest failure, or "" if there has been none. It is valid until the thread's next failure.
#[no_mangle]
pub extern "C" fn miopenExtGetLastError() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Why the first kernel that this process could not use was refused, or "" if there has been none. Such a kernel did
/// not build, or differed from the portable one, and the next best ran in its place.
#[no_mangle]
pub extern "C" fn miopenExtGetFirstRefusal() -> *const c_char {
    FIRST_REFUSAL.get().map_or(c"".as_ptr(), |text| text.as_ptr())
}
