//! The find mode of one convolution descriptor.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use crate::capi::arg::{self, c_enum};
use crate::capi::conv::descriptor::miopenConvolutionDescriptor_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::error::Result;
use crate::runtime::settings::FindMode;

/// How much a Find times. The values are those of `MIOPEN_FIND_MODE`, which gives the default.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenConvolutionFindMode_t {
    /// Times every candidate, whatever is stored.
    miopenConvolutionFindModeNormal = 1,
    /// Uses a stored result, else an estimate.
    miopenConvolutionFindModeFast = 2,
    /// Uses a stored result, else times the likeliest candidates.
    miopenConvolutionFindModeHybrid = 3,
    /// The same as Normal.
    miopenConvolutionFindModeReserved_4 = 4,
    /// The same as Hybrid.
    miopenConvolutionFindModeDynamicHybrid = 5,
}

c_enum!(miopenConvolutionFindMode_t => FindMode {
    miopenConvolutionFindModeNormal => Normal,
    miopenConvolutionFindModeFast => Fast,
    miopenConvolutionFindModeHybrid => Hybrid,
    miopenConvolutionFindModeDynamicHybrid => DynamicHybrid,
} also { miopenConvolutionFindModeReserved_4 => Normal });

unsafe fn set(convDesc: miopenConvolutionDescriptor_t, mode: MaybeUninit<miopenConvolutionFindMode_t>) -> Result<()> {
    let conv = arg::object_mut("convDesc", convDesc)?;
    conv.find_mode = arg::enumeration("findMode", mode)?;
    Ok(())
}

unsafe fn get(convDesc: miopenConvolutionDescriptor_t, mode: *mut miopenConvolutionFindMode_t) -> Result<()> {
    let conv = arg::object("convDesc", convDesc)?;
    arg::out("findMode", mode)?.set(conv.find_mode.into());
    Ok(())
}

/// Sets the mode of each later Find with this descriptor. Initialising the descriptor resets it.
#[no_mangle]
pub unsafe extern "C" fn miopenSetConvolutionFindMode(
    convDesc: miopenConvolutionDescriptor_t,
    findMode: MaybeUninit<miopenConvolutionFindMode_t>,
) -> miopenStatus_t {
    guard("miopenSetConvolutionFindMode", || set(convDesc, findMode))
}

/// Reads the descriptor's find mode.
#[no_mangle]
pub unsafe extern "C" fn miopenGetConvolutionFindMode(
    convDesc: miopenConvolutionDescriptor_t,
    findMode: *mut miopenConvolutionFindMode_t,
) -> miopenStatus_t {
    guard("miopenGetConvolutionFindMode", || get(convDesc, findMode))
}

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
