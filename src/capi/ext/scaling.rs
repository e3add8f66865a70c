//! Gradient scaling, for training in mixed precision.

use std::ffi::{c_int, c_void};

use crate::capi::arg;
use crate::capi::handle::miopenHandle_t;
use crate::capi::operands::{given, Operands};
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::require;
use crate::ops::adam::{FindNonFinite, UpdateScale};

/// Sets foundInf to 1 if x holds Inf or NaN, and otherwise leaves it, so that one flag serves all gradients.
///
/// @param foundInf A flag on the device, as `miopenFusedAdam` takes it: a float, or else one byte
#[no_mangle]
pub unsafe extern "C" fn miopenExtFindNonFinite(
    handle: miopenHandle_t,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    foundInfDesc: miopenTensorDescriptor_t,
    foundInf: *mut c_void,
) -> miopenStatus_t {
    guard("miopenExtFindNonFinite", || {
        let mut operands = Operands::default();
        let scan = FindNonFinite::new(
            operands.input(given!(xDesc, x))?,
            operands.flag(given!(foundInfDesc, foundInf), true)?,
        )?;
        operands.run(arg::object("handle", handle)?, &scan, &[])
    })
}

/// Ends a step as PyTorch's GradScaler does. If foundInf is set, the scale is multiplied by backoffFactor. After
/// growthInterval steps in a row without, it is multiplied by growthFactor. foundInf is then cleared.
///
/// @param scale One float on the device
/// @param tracker One int32 on the device, which counts those steps from 0
#[no_mangle]
pub unsafe extern "C" fn miopenExtUpdateGradScale(
    handle: miopenHandle_t,
    scaleDesc: miopenTensorDescriptor_t,
    scale: *mut c_void,
    trackerDesc: miopenTensorDescriptor_t,
    tracker: *mut c_void,
    foundInfDesc: miopenTensorDescriptor_t,
    foundInf: *mut c_void,
    growthFactor: f32,
    backoffFactor: f32,
    growthInterval: c_int,
) -> miopenStatus_t {
    guard("miopenExtUpdateGradScale", || {
        let mut operands = Operands::default();
        let tensors = [
            operands.output(given!(scaleDesc, scale))?,
            operands.output(given!(trackerDesc, tracker))?,
            operands.flag(given!(foundInfDesc, foundInf), true)?,
        ];
        let (growth, backoff) = (arg::value("growthFactor", growthFactor), arg::value("backoffFactor", backoffFactor));
        require!(growth >= 1.0, "growthFactor", "is {growth}, but must be at least 1");
        require!(backoff > 0.0 && backoff <= 1.0, "backoffFactor", "is {backoff}, but must be above 0 and at most 1");
        let interval = arg::at_least("growthInterval", growthInterval, 1)? as i32;
        let scalars = [("growth", growth.into()), ("backoff", backoff.into()), ("interval", interval.into())];
        operands.run(arg::object("handle", handle)?, &UpdateScale::new(tensors)?, &scalars)
    })
}
