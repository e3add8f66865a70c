use std::ffi::{c_char, CString};

use std::time::Duration;

use once_cell::sync::Lazy;

use crate::capi::arg;
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::error::require;
use crate::ops::conv::ranking;

/// Gives the name, in static storage, of the convolution solver with this solution id.
#[no_mangle]
pub unsafe extern "C" fn miopenExtGetSolverName(solverId: u64, name: *mut *const c_char) -> miopenStatus_t {
    static NAMES: Lazy<Vec<CString>> =
        Lazy::new(|| ranking::all_solvers().map(|solver| CString::new(&*solver.name).expect("plain text")).collect());
    guard("miopenExtGetSolverName", || {
        let solver = ranking::solver_by_id("solverId", arg::value("solverId", solverId))?;
        let known = NAMES.iter().find(|known| known.to_bytes() == solver.name.as_bytes());
        arg::out("name", name)?.set(known.expect("every solver is listed").as_ptr());
        Ok(())
    })
}

/// Sets for how long one exhaustive search may go on; infinity lets it try every candidate. The default is
/// `MIOPEN_SEARCH_SECONDS`, or else 10 in the HIP flavour and infinity in the OpenCL one.
#[no_mangle]
pub unsafe extern "C" fn miopenExtSetSearchTimeLimit(handle: miopenHandle_t, seconds: f64) -> miopenStatus_t {
    guard("miopenExtSetSearchTimeLimit", || {
        let handle = arg::object("handle", handle)?;
        require!(arg::value("seconds", seconds) > 0.0, "seconds", "is {seconds}, but must be positive");
        handle.with(|engine| {
            engine.search_limit = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            Ok(())
        })
    })
}

/// Lets float32 convolutions and GEMMs on this handle round their inputs to TF32, or forbids it. It takes the place of
/// `MIOPEN_ALLOW_TF32`. A change drops the handle's plans.
#[no_mangle]
pub unsafe extern "C" fn miopenExtSetAllowTf32(handle: miopenHandle_t, allow: bool) -> miopenStatus_t {
    guard("miopenExtSetAllowTf32", || {
        let (handle, allow) = (arg::object("handle", handle)?, arg::value("allow", allow));
        handle.with(|engine| {
            engine.allow_tf32(allow);
            Ok(())
        })
    })
}

/// Gives the number of kernels that this process has compiled, and not found in the cache.
#[no_mangle]
pub unsafe extern "C" fn miopenExtGetBuildCount(count: *mut usize) -> miopenStatus_t {
    guard("miopenExtGetBuildCount", || arg::set_each(["count"], [count], [crate::runtime::compiled()]))
}
