//! Tells an OpenCL object from other memory, before the ICD loader jumps through what it takes for a dispatch table.

use std::ffi::c_void;

use once_cell::race::OnceBox;

use super::device::Platform;
use crate::backend::fork;
use crate::error::{Error, Failure, Result};

/// Under `cl_khr_icd`, every object starts with the address of its platform's dispatch table.
unsafe fn dispatch_table(object: *const c_void) -> usize {
    object.cast::<usize>().read()
}

/// Absent if a platform is linked with no loader, so that its objects may start with anything.
fn dispatch_tables() -> Result<Box<Option<Vec<usize>>>> {
    let table = |platform: Platform| {
        let is_icd =
            platform.text(super::api::CL_PLATFORM_EXTENSIONS)?.split_whitespace().any(|name| name == "cl_khr_icd");
        Ok(is_icd.then(|| unsafe { dispatch_table(platform.0) }))
    };
    Platform::all()?.into_iter().map(table).collect::<Result<_>>().map(Box::new)
}

/// # Safety
/// `raw` points to at least one readable byte. An aligned word there then lies within the same page.
pub(super) unsafe fn require_object(raw: *const c_void) -> Result<()> {
    static TABLES: OnceBox<Option<Vec<usize>>> = OnceBox::new();
    fork::require_same_process()?;
    match TABLES.get_or_try_init(dispatch_tables)? {
        Some(tables) if !(raw.cast::<usize>().is_aligned() && tables.contains(&dispatch_table(raw))) => {
            let why = "is no OpenCL object: it may be host memory, or the address of a variable that holds the object";
            Err(Error::new(Failure::BadParm, format_args!("{raw:p} {why}")))
        }
        _ => Ok(()),
    }
}
