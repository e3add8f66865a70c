//! The options of `miopenFindSolutions`.

use std::ffi::{c_int, c_uint, c_void};
use std::mem::MaybeUninit;

use super::problem::miopenTensorArgumentId_t;
use crate::capi::arg::{self, c_enum};
use crate::capi::status::{guard, miopenStatus_t};
use crate::ops::conv::search::Order;
use crate::ops::find2::FindOptions;

/// How `miopenFindSolutions` searches, and what it may borrow.
pub type miopenFindOptions_t = *mut FindOptions;

/// What `miopenFindSolutions` sorts by, least first.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenFindResultsOrder_t {
    miopenFindResultsOrderByTime = 0,
    miopenFindResultsOrderByWorkspaceSize = 1,
}

c_enum!(miopenFindResultsOrder_t => Order {
    miopenFindResultsOrderByTime => Time,
    miopenFindResultsOrderByWorkspaceSize => Workspace,
});

/// Makes the default options: no tuning, order by time, no workspace limit, nothing preallocated.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateFindOptions(options: *mut miopenFindOptions_t) -> miopenStatus_t {
    guard("miopenCreateFindOptions", || arg::create("options", options, FindOptions::default()))
}

/// Frees the options.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyFindOptions(options: miopenFindOptions_t) -> miopenStatus_t {
    guard("miopenDestroyFindOptions", || arg::destroy("options", options))
}

/// Any value but 0 asks for an exhaustive search.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionTuning(options: miopenFindOptions_t, value: c_int) -> miopenStatus_t {
    guard("miopenSetFindOptionTuning", || {
        let options = arg::object_mut("options", options)?;
        options.search.tuning = arg::value("value", value) != 0;
        Ok(())
    })
}

/// Sets the order of the solutions.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionResultsOrder(
    options: miopenFindOptions_t,
    value: MaybeUninit<miopenFindResultsOrder_t>,
) -> miopenStatus_t {
    guard("miopenSetFindOptionResultsOrder", || {
        let options = arg::object_mut("options", options)?;
        options.search.order = arg::enumeration("value", value)?;
        Ok(())
    })
}

/// Leaves out the solutions that need more bytes of workspace than this.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionWorkspaceLimit(
    options: miopenFindOptions_t,
    value: usize,
) -> miopenStatus_t {
    guard("miopenSetFindOptionWorkspaceLimit", || {
        let options = arg::object_mut("options", options)?;
        options.search.workspace_limit = Some(arg::value("value", value));
        Ok(())
    })
}

/// Lends a workspace, whose size is then a limit too. Null undoes this.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionPreallocatedWorkspace(
    options: miopenFindOptions_t,
    buffer: *mut c_void,
    size: usize,
) -> miopenStatus_t {
    guard("miopenSetFindOptionPreallocatedWorkspace", || {
        let options = arg::object_mut("options", options)?;
        let (buffer, size) = (arg::mem("buffer", buffer), arg::value("size", size));
        options.search.workspace = (!buffer.is_null()).then_some((buffer, size));
        Ok(())
    })
}

/// Lends a tensor's buffer. The output's may be overwritten. Null undoes this.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionPreallocatedTensor(
    options: miopenFindOptions_t,
    id: MaybeUninit<miopenTensorArgumentId_t>,
    buffer: *mut c_void,
) -> miopenStatus_t {
    guard("miopenSetFindOptionPreallocatedTensor", || {
        let options = arg::object_mut("options", options)?;
        options.lent.insert(arg::enumeration("id", id)?, arg::mem("buffer", buffer));
        Ok(())
    })
}

/// Has no effect: a saved solution never holds compiled code, which the kernel cache keeps.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionAttachBinaries(
    options: miopenFindOptions_t,
    attach: c_uint,
) -> miopenStatus_t {
    guard("miopenSetFindOptionAttachBinaries", || {
        arg::value("attach", attach);
        arg::object("options", options).map(drop)
    })
}
