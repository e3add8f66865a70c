//! Adam and AdamW.

use std::ffi::{c_uint, c_void};

use super::arg;
use super::handle::miopenHandle_t;
use super::operands::{given, Given, Operands};
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::{require, Result};
use crate::ops::adam::{Adam, Decay, Updated};

/// A tensor before the step, and where it goes. With no second, or a null one, it is updated in place.
type Pair = (Given, Option<Given>);

struct Step {
    decay: Decay,
    parameter: Pair,
    gradient: Given,
    copy: Option<Given>,
    moments: [Pair; 2],
    /// With whether it is used.
    largest: Option<(Pair, bool)>,
    steps: (Pair, c_uint),
    /// The gradient's scale, and the flag that skips the step.
    scaling: [Given; 2],
    /// lr, beta1, beta2, weight_decay and eps.
    rates: [f32; 5],
    step_size: f32,
    maximises: bool,
    corrects_bias: bool,
}

unsafe fn updated(operands: &mut Operands, (before, after): Pair, own: &'static [&'static str]) -> Result<Updated> {
    match after {
        Some(after) if !after.is_null() => Ok([operands.input(before)?, operands.in_place(after, own)?]),
        _ => {
            after.map(Given::ignored);
            operands.output(before).map(|tensor| [tensor.clone(), tensor])
        }
    }
}

unsafe fn updated_if(
    is_used: bool,
    operands: &mut Operands,
    pair: Pair,
    own: &'static [&'static str],
) -> Result<Option<Updated>> {
    if is_used {
        return updated(operands, pair, own).map(Some);
    }
    pair.1.into_iter().chain([pair.0]).for_each(|given| drop(given.ignored()));
    Ok(None)
}

impl Step {
    unsafe fn run(self, handle: miopenHandle_t) -> Result<()> {
        let (operands, (steps, step)) = (&mut Operands::default(), self.steps);
        let adam = Adam {
            decay: self.decay,
            parameter: updated(operands, self.parameter, &["paramIn"])?,
            gradient: operands.input(self.gradient)?,
            copy: self.copy.map_or(Ok(None), |copy| operands.optional_output(copy))?,
            mean: updated(operands, self.moments[0], &["expAvgIn"])?,
            square: updated(operands, self.moments[1], &["expAvgSqIn"])?,
            largest: self
                .largest
                .map_or(Ok(None), |(pair, is_used)| updated_if(is_used, operands, pair, &["maxExpAvgSqIn"]))?,
            steps: updated_if(!steps.0.is_null(), operands, steps, &["stateStepIn"])?,
            scale: operands.optional_input(self.scaling[0])?,
            found: operands.optional_flag(self.scaling[1], false)?,
        };
        let needs_step = adam.steps.is_none() && self.corrects_bias && self.step_size < 0.0;
        require!(
            arg::value("state_step", step) > 0 || !needs_step,
            "state_step",
            "is 0, but counts from 1, unless {} is given",
            steps.0.names[1]
        );
        for (name, rate) in ["lr", "beta1", "beta2", "weight_decay", "eps"].into_iter().zip(self.rates) {
            let (end, needed) = if name.starts_with("beta") { (1.0, "below 1") } else { (f32::INFINITY, "finite") };
            require!(
                (0.0..end).contains(&arg::value(name, rate)),
                name,
                "is {rate}, but must be at least 0 and {needed}"
            );
        }
        let [rate, beta1, beta2, decay, epsilon] = self.rates;
        let options = [epsilon, self.step_size, if self.maximises { -1.0 } else { 1.0 }, f32::from(self.corrects_bias)];
        let scalars =
            [("step", step.into()), ("rates", [rate, beta1, beta2, decay].into()), ("options", options.into())];
        operands.run(arg::object("handle", handle)?, &adam.checked()?, &scalars)
    }
}

/// One step of PyTorch's Adam, or AdamW, in place. The moments are float, or of the parameters' type.
///
/// @param maxExpAvgSq Used only with amsgrad
/// @param stateStep Null, or one int32 or float on the device: the steps taken so far, to which the call adds 1
/// @param state_step The number of this step, from 1, if stateStep is null
/// @param gradScale Null, or one int32 or float on the device, by which the gradient is divided
/// @param foundInf Null, or a flag on the device: a float if its descriptor says so, or else one byte. Unless it is 0,
/// the step is skipped
#[no_mangle]
pub unsafe extern "C" fn miopenFusedAdam(
    handle: miopenHandle_t,
    paramDesc: miopenTensorDescriptor_t,
    param: *mut c_void,
    gradDesc: miopenTensorDescriptor_t,
    grad: *const c_void,
    expAvgDesc: miopenTensorDescriptor_t,
    expAvg: *mut c_void,
    expAvgSqDesc: miopenTensorDescriptor_t,
    expAvgSq: *mut c_void,
    maxExpAvgSqDesc: miopenTensorDescriptor_t,
    maxExpAvgSq: *mut c_void,
    stateStepDesc: miopenTensorDescriptor_t,
    stateStep: *mut c_void,
    state_step: c_uint,
    lr: f32,
    beta1: f32,
    beta2: f32,
    weight_decay: f32,
    eps: f32,
    amsgrad: bool,
    maximize: bool,
    adamw: bool,
    gradScaleDesc: miopenTensorDescriptor_t,
    gradScale: *const c_void,
    foundInfDesc: miopenTensorDescriptor_t,
    foundInf: *const c_void,
) -> miopenStatus_t {
    guard("miopenFusedAdam", || {
        Step {
            decay: if arg::value("adamw", adamw) { Decay::BeforeStep } else { Decay::IntoGradient },
            parameter: (given!(paramDesc, param), None),
            gradient: given!(gradDesc, grad),
            copy: None,
            moments: [(given!(expAvgDesc, expAvg), None), (given!(expAvgSqDesc, expAvgSq), None)],
            largest: Some(((given!(maxExpAvgSqDesc, maxExpAvgSq), None), arg::value("amsgrad", amsgrad))),
            steps: ((given!(stateStepDesc, stateStep), None), state_step),
            scaling: [given!(gradScaleDesc, gradScale), given!(foundInfDesc, foundInf)],
            rates: [lr, beta1, beta2, weight_decay, eps],
            step_size: -1.0,
            maximises: arg::value("maximize", maximize),
            corrects_bias: true,
        }
        .run(handle)
    })
}

/// Like `miopenFusedAdam`, with each result in a tensor of its own. That may be its input, or null for the same.
///
/// @param paramOutFloat16 Null, or gets a copy of the new parameters in half or bfloat16
#[no_mangle]
pub unsafe extern "C" fn miopenFusedAdamWithOutput(
    handle: miopenHandle_t,
    paramInDesc: miopenTensorDescriptor_t,
    paramIn: *mut c_void,
    paramOutDesc: miopenTensorDescriptor_t,
    paramOut: *mut c_void,
    paramOutFloat16Desc: miopenTensorDescriptor_t,
    paramOutFloat16: *mut c_void,
    gradInDesc: miopenTensorDescriptor_t,
    gradIn: *const c_void,
    expAvgInDesc: miopenTensorDescriptor_t,
    expAvgIn: *mut c_void,
    expAvgOutDesc: miopenTensorDescriptor_t,
    expAvgOut: *mut c_void,
    expAvgSqInDesc: miopenTensorDescriptor_t,
    expAvgSqIn: *mut c_void,
    expAvgSqOutDesc: miopenTensorDescriptor_t,
    expAvgSqOut: *mut c_void,
    maxExpAvgSqInDesc: miopenTensorDescriptor_t,
    maxExpAvgSqIn: *mut c_void,
    maxExpAvgSqOutDesc: miopenTensorDescriptor_t,
    maxExpAvgSqOut: *mut c_void,
    stateStepInDesc: miopenTensorDescriptor_t,
    stateStepIn: *mut c_void,
    stateStepOutDesc: miopenTensorDescriptor_t,
    stateStepOut: *mut c_void,
    state_step: c_uint,
    lr: f32,
    beta1: f32,
    beta2: f32,
    weight_decay: f32,
    eps: f32,
    amsgrad: bool,
    maximize: bool,
    adamw: bool,
    gradScaleDesc: miopenTensorDescriptor_t,
    gradScale: *const c_void,
    foundInfDesc: miopenTensorDescriptor_t,
    foundInf: *const c_void,
) -> miopenStatus_t {
    guard("miopenFusedAdamWithOutput", || {
        Step {
            decay: if arg::value("adamw", adamw) { Decay::BeforeStep } else { Decay::IntoGradient },
            parameter: (given!(paramInDesc, paramIn), Some(given!(paramOutDesc, paramOut))),
            gradient: given!(gradInDesc, gradIn),
            copy: Some(given!(paramOutFloat16Desc, paramOutFloat16)),
            moments: [
                (given!(expAvgInDesc, expAvgIn), Some(given!(expAvgOutDesc, expAvgOut))),
                (given!(expAvgSqInDesc, expAvgSqIn), Some(given!(expAvgSqOutDesc, expAvgSqOut))),
            ],
            largest: Some((
                (given!(maxExpAvgSqInDesc, maxExpAvgSqIn), Some(given!(maxExpAvgSqOutDesc, maxExpAvgSqOut))),
                arg::value("amsgrad", amsgrad),
            )),
            steps: ((given!(stateStepInDesc, stateStepIn), Some(given!(stateStepOutDesc, stateStepOut))), state_step),
            scaling: [given!(gradScaleDesc, gradScale), given!(foundInfDesc, foundInf)],
            rates: [lr, beta1, beta2, weight_decay, eps],
            step_size: -1.0,
            maximises: arg::value("maximize", maximize),
            corrects_bias: true,
        }
        .run(handle)
    })
}

/// One step of AdamW as Hugging Face's Transformers has it: eps comes before the bias correction, and the weight decay
/// after the step. The other arguments are those of `miopenFusedAdam`.
#[no_mangle]
pub unsafe extern "C" fn miopenTransformersAdamW(
    handle: miopenHandle_t,
    paramDesc: miopenTensorDescriptor_t,
    param: *mut c_void,
    gradDesc: miopenTensorDescriptor_t,
    grad: *const c_void,
    expAvgDesc: miopenTensorDescriptor_t,
    expAvg: *mut c_void,
    expAvgSqDesc: miopenTensorDescriptor_t,
    expAvgSq: *mut c_void,
    stateStepDesc: miopenTensorDescriptor_t,
    stateStep: *mut c_void,
    state_step: c_uint,
    lr: f32,
    beta1: f32,
    beta2: f32,
    weight_decay: f32,
    eps: f32,
    correct_bias: bool,
    gradScaleDesc: miopenTensorDescriptor_t,
    gradScale: *const c_void,
    foundInfDesc: miopenTensorDescriptor_t,
    foundInf: *const c_void,
) -> miopenStatus_t {
    guard("miopenTransformersAdamW", || {
        Step {
            decay: Decay::AfterStep,
            parameter: (given!(paramDesc, param), None),
            gradient: given!(gradDesc, grad),
            copy: None,
            moments: [(given!(expAvgDesc, expAvg), None), (given!(expAvgSqDesc, expAvgSq), None)],
            largest: None,
            steps: ((given!(stateStepDesc, stateStep), None), state_step),
            scaling: [given!(gradScaleDesc, gradScale), given!(foundInfDesc, foundInf)],
            rates: [lr, beta1, beta2, weight_decay, eps],
            step_size: -1.0,
            maximises: false,
            corrects_bias: arg::value("correct_bias", correct_bias),
        }
        .run(handle)
    })
}

/// Like `miopenTransformersAdamW`, with the outputs of `miopenFusedAdamWithOutput`.
///
/// @param step_size Takes the place of lr and the bias correction, unless it is negative
#[no_mangle]
pub unsafe extern "C" fn miopenTransformersAdamWWithOutput(
    handle: miopenHandle_t,
    paramInDesc: miopenTensorDescriptor_t,
    paramIn: *mut c_void,
    paramOutDesc: miopenTensorDescriptor_t,
    paramOut: *mut c_void,
    paramOutFloat16Desc: miopenTensorDescriptor_t,
    paramOutFloat16: *mut c_void,
    gradInDesc: miopenTensorDescriptor_t,
    gradIn: *const c_void,
    expAvgInDesc: miopenTensorDescriptor_t,
    expAvgIn: *mut c_void,
    expAvgOutDesc: miopenTensorDescriptor_t,
    expAvgOut: *mut c_void,
    expAvgSqInDesc: miopenTensorDescriptor_t,
    expAvgSqIn: *mut c_void,
    expAvgSqOutDesc: miopenTensorDescriptor_t,
    expAvgSqOut: *mut c_void,
    stateStepInDesc: miopenTensorDescriptor_t,
    stateStepIn: *mut c_void,
    stateStepOutDesc: miopenTensorDescriptor_t,
    stateStepOut: *mut c_void,
    state_step: c_uint,
    lr: f32,
    beta1: f32,
    beta2: f32,
    weight_decay: f32,
    eps: f32,
    step_size: f32,
    correct_bias: bool,
    gradScaleDesc: miopenTensorDescriptor_t,
    gradScale: *const c_void,
    foundInfDesc: miopenTensorDescriptor_t,
    foundInf: *const c_void,
) -> miopenStatus_t {
    guard("miopenTransformersAdamWWithOutput", || {
        Step {
            decay: Decay::AfterStep,
            parameter: (given!(paramInDesc, paramIn), Some(given!(paramOutDesc, paramOut))),
            gradient: given!(gradInDesc, gradIn),
            copy: Some(given!(paramOutFloat16Desc, paramOutFloat16)),
            moments: [
                (given!(expAvgInDesc, expAvgIn), Some(given!(expAvgOutDesc, expAvgOut))),
                (given!(expAvgSqInDesc, expAvgSqIn), Some(given!(expAvgSqOutDesc, expAvgSqOut))),
            ],
            largest: None,
            steps: ((given!(stateStepInDesc, stateStepIn), Some(given!(stateStepOutDesc, stateStepOut))), state_step),
            scaling: [given!(gradScaleDesc, gradScale), given!(foundInfDesc, foundInf)],
            rates: [lr, beta1, beta2, weight_decay, eps],
            step_size: arg::value("step_size", step_size),
            maximises: false,
            corrects_bias: arg::value("correct_bias", correct_bias),
        }
        .run(handle)
    })
}
