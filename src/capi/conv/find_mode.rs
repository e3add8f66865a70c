//! What a Find does: a convolution's find mode, and a handle's tuning policy.

use std::mem::MaybeUninit;

use super::descriptor::miopenConvolutionDescriptor_t;
use crate::capi::arg::{self, c_enum};
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::error::Result;
use crate::runtime::settings::{FindEnforce, FindMode};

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
    /// This and the next two are the same as Hybrid.
    miopenConvolutionFindModeDynamicHybrid = 5,
    miopenConvolutionFindModeTrustVerify = 6,
    miopenConvolutionFindModeTrustVerifyFull = 7,
}

c_enum!(miopenConvolutionFindMode_t => FindMode {
    miopenConvolutionFindModeNormal => Normal,
    miopenConvolutionFindModeFast => Fast,
    miopenConvolutionFindModeHybrid => Hybrid,
    miopenConvolutionFindModeDynamicHybrid => DynamicHybrid,
    miopenConvolutionFindModeTrustVerify => TrustVerify,
    miopenConvolutionFindModeTrustVerifyFull => TrustVerifyFull,
} also { miopenConvolutionFindModeReserved_4 => Normal });

pub(crate) unsafe fn set(
    convDesc: miopenConvolutionDescriptor_t,
    mode: MaybeUninit<miopenConvolutionFindMode_t>,
) -> Result<()> {
    let conv = arg::object_mut("convDesc", convDesc)?;
    conv.find_mode = arg::enumeration("findMode", mode)?;
    Ok(())
}

pub(crate) unsafe fn get(
    convDesc: miopenConvolutionDescriptor_t,
    mode: *mut miopenConvolutionFindMode_t,
) -> Result<()> {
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

/// The values of `MIOPEN_FIND_ENFORCE`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenTuningPolicy_t {
    /// The setting decides.
    miopenTuningPolicyNone = 1,
    /// A search that is asked for ignores stored tuning.
    miopenTuningPolicyDbUpdate = 2,
    /// Every Find searches, unless that has been done.
    miopenTuningPolicySearch = 3,
    /// Every Find searches.
    miopenTuningPolicySearchDbUpdate = 4,
    /// Find drops the problem's stored tuning, and does not search.
    miopenTuningPolicyDbClean = 5,
}

c_enum!(miopenTuningPolicy_t => FindEnforce {
    miopenTuningPolicyNone => None,
    miopenTuningPolicyDbUpdate => DbUpdate,
    miopenTuningPolicySearch => Search,
    miopenTuningPolicySearchDbUpdate => SearchDbUpdate,
    miopenTuningPolicyDbClean => DbClean,
});

/// Takes the place of `MIOPEN_FIND_ENFORCE` on this handle.
#[no_mangle]
pub unsafe extern "C" fn miopenSetTuningPolicy(
    handle: miopenHandle_t,
    newValue: MaybeUninit<miopenTuningPolicy_t>,
) -> miopenStatus_t {
    guard("miopenSetTuningPolicy", || {
        arg::object("handle", handle)?.with(|engine| {
            engine.tuning_policy = arg::enumeration("newValue", newValue)?;
            Ok(())
        })
    })
}

/// Reads the handle's tuning policy.
#[no_mangle]
pub unsafe extern "C" fn miopenGetTuningPolicy(
    handle: miopenHandle_t,
    value: *mut miopenTuningPolicy_t,
) -> miopenStatus_t {
    guard("miopenGetTuningPolicy", || {
        let policy = arg::object("handle", handle)?.with(|engine| Ok(engine.tuning_policy))?;
        arg::set_each(["value"], [value], [policy.into()])
    })
}
