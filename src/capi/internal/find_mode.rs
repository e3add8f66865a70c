//! The find mode, as MIGraphX sets it.

use std::ffi::c_int;

use crate::capi::conv::descriptor::miopenConvolutionDescriptor_t;
use crate::capi::conv::find_mode::{get, set};
use crate::capi::status::{guard, miopenStatus_t};

/// `miopenSetConvolutionFindMode` with an int.
#[no_mangle]
pub unsafe extern "C" fn miopenHiddenSetConvolutionFindMode(
    convDesc: miopenConvolutionDescriptor_t,
    findMode: c_int,
) -> miopenStatus_t {
    guard("miopenHiddenSetConvolutionFindMode", || set(convDesc, std::mem::transmute_copy(&findMode)))
}

/// `miopenGetConvolutionFindMode` with an int.
#[no_mangle]
pub unsafe extern "C" fn miopenHiddenGetConvolutionFindMode(
    convDesc: miopenConvolutionDescriptor_t,
    findMode: *mut c_int,
) -> miopenStatus_t {
    guard("miopenHiddenGetConvolutionFindMode", || get(convDesc, findMode.cast()))
}
