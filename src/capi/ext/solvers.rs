use std::ffi::{c_char, CString};

use once_cell::sync::Lazy;

use crate::capi::arg;
use crate::capi::status::{guard, miopenStatus_t};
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
