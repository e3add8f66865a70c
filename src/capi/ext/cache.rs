use std::ffi::{c_char, CString};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use once_cell::sync::Lazy;

use crate::capi::arg;
use crate::capi::status::{guard, miopenStatus_t};
use crate::runtime::{self, settings, tuning};

/// The folders in which compiled kernels and tuning results are stored, in static storage. Each has a subfolder for
/// each device, need not exist yet, and may be deleted at any time. A result is null if there is no such folder,
/// because `HOME` is not set. Either pointer may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenExtGetCacheFolders(
    kernelFolder: *mut *const c_char,
    tuningFolder: *mut *const c_char,
) -> miopenStatus_t {
    static FOLDERS: Lazy<[Option<CString>; 2]> = Lazy::new(|| {
        let text = |folder: Option<PathBuf>| CString::new(folder?.into_os_string().into_vec()).ok();
        [runtime::kernel_folder(), settings::get().user_db_folder.as_deref().map(tuning::folder_under)].map(text)
    });
    guard("miopenExtGetCacheFolders", || {
        let [kernels, results] =
            FOLDERS.each_ref().map(|text| text.as_ref().map_or(std::ptr::null(), |it| it.as_ptr()));
        arg::optional_out("kernelFolder", kernelFolder).set(kernels);
        arg::optional_out("tuningFolder", tuningFolder).set(results);
        Ok(())
    })
}
