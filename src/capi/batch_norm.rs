//! Batch normalisation.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use arrayvec::ArrayVec;

use super::arg::{self, c_enum};
use super::commands::{self, NormPass};
use super::handle::miopenHandle_t;
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::activation::Activation;
use crate::ops::activation::Mode::PassThrough;
use crate::ops::batch_norm::{Backward, Forward, Mode, Normalisation, Statistics};
use crate::runtime::{Call, Handle, Operand};
use crate::tensor::Tensor;

/// Which values share a mean and a variance.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenBatchNormMode_t {
    /// Those at one position of each image: parameters are 1 x C x [D x] H x W.
    miopenBNPerActivation = 0,
    /// All those of a channel: parameters are 1 x C x [1 x] 1 x 1.
    miopenBNSpatial = 1,
}

c_enum!(miopenBatchNormMode_t => Mode {
    miopenBNPerActivation => PerActivation,
    miopenBNSpatial => Spatial,
});

/// Sets the packed float descriptor of the scale, bias and statistics for an x of rank 4 or 5.
#[no_mangle]
pub unsafe extern "C" fn miopenDeriveBNTensorDescriptor(
    derivedBnDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
) -> miopenStatus_t {
    guard("miopenDeriveBNTensorDescriptor", || {
        let (x, mode) = (arg::tensor("xDesc", xDesc)?, arg::enumeration("bn_mode", bn_mode)?);
        let derived = mode.parameters("xDesc", x)?;
        *arg::object_mut("derivedBnDesc", derivedBnDesc)? = derived;
        Ok(())
    })
}

/// The arguments that both forward calls take, checked.
struct Layer<'a> {
    handle: &'a Handle,
    mode: Mode,
    input: Normalisation,
    x: &'a Tensor,
    y: &'a Tensor,
    parameters: &'a Tensor,
    operands: [Operand<'a>; 4],
    alpha: f32,
    beta: f32,
    epsilon: f32,
}

impl<'a> Layer<'a> {
    unsafe fn new(
        handle: miopenHandle_t,
        bn_mode: MaybeUninit<miopenBatchNormMode_t>,
        [alpha, beta]: [*mut c_void; 2],
        [xDesc, yDesc, parameterDesc]: [miopenTensorDescriptor_t; 3],
        [x_data, y_data, bnScale, bnBias]: [*const c_void; 4],
        epsilon: f64,
    ) -> Result<Self> {
        let (handle, mode) = (arg::object("handle", handle)?, arg::enumeration("bn_mode", bn_mode)?);
        let (alpha, beta) = (arg::scalar("alpha", alpha)?, arg::scalar("beta", beta)?);
        let (x, y) = (arg::tensor("xDesc", xDesc)?, arg::tensor("yDesc", yDesc)?);
        let parameters = arg::tensor("bnScaleBiasMeanVarDesc", parameterDesc)?;
        let input = Normalisation::new(mode, ("xDesc", x), ("bnScaleBiasMeanVarDesc", parameters))?;
        let operands = [
            Operand::input("x", x, arg::mem("x", x_data)),
            Operand::output("y", y, arg::mem("y", y_data)).in_place_of(&["x"]),
            Operand::input("bnScale", parameters, arg::mem("bnScale", bnScale)).role("scale"),
            Operand::input("bnBias", parameters, arg::mem("bnBias", bnBias)).role("bias"),
        ];
        let epsilon = arg::value("epsilon", epsilon) as f32;
        Ok(Self { handle, mode, input, x, y, parameters, operands, alpha, beta, epsilon })
    }

    /// Any of the `statistics` may be null.
    fn run(self, pass: NormPass, source: Statistics, statistics: &[Operand<'a>], factor: f32) -> Result<()> {
        let optional = statistics.iter().map(|operand| operand.optional());
        let operands: ArrayVec<_, 8> = self.operands.into_iter().chain(optional).collect();
        let scalars = [
            ("factor", factor.into()),
            ("epsilon", self.epsilon.into()),
            ("activation", Activation::default().scalar(self.x.data_type())),
            ("alpha", self.alpha.into()),
            ("beta", self.beta.into()),
        ];
        commands::batch_norm(self.mode, self.x, pass);
        let forward = Forward::new(self.input, self.y, source, PassThrough)?;
        self.handle.run(&forward, &Call { operands: &operands, scalars: &scalars })
    }
}

/// y = alpha * (scale * (x - mean) / sqrt(variance + epsilon) + bias) + beta * y, with the batch's own statistics.
/// The running pair moves by expAvgFactor towards the mean and the unbiased variance. The saved pair gets the mean
/// and 1 / sqrt(variance + epsilon). A pair with a null pointer is not written. y may be x.
///
/// @param bnScaleBiasMeanVarDesc Describes the six device buffers after it: see `miopenDeriveBNTensorDescriptor`
/// @param expAvgFactor The weight of this batch: running = (1 - expAvgFactor) * running + expAvgFactor * batch
/// @param resultSaveInvVariance Gets the inverse of the standard deviation, despite its name
#[no_mangle]
pub unsafe extern "C" fn miopenBatchNormalizationForwardTraining(
    handle: miopenHandle_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    alpha: *mut c_void,
    beta: *mut c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    bnScaleBiasMeanVarDesc: miopenTensorDescriptor_t,
    bnScale: *mut c_void,
    bnBias: *mut c_void,
    expAvgFactor: f64,
    resultRunningMean: *mut c_void,
    resultRunningVariance: *mut c_void,
    epsilon: f64,
    resultSaveMean: *mut c_void,
    resultSaveInvVariance: *mut c_void,
) -> miopenStatus_t {
    guard("miopenBatchNormalizationForwardTraining", || {
        let (scalars, descriptors) = ([alpha, beta], [xDesc, yDesc, bnScaleBiasMeanVarDesc]);
        let layer = Layer::new(handle, bn_mode, scalars, descriptors, [x, y, bnScale, bnBias], epsilon)?;
        let result = |name, role, pointer| Operand::output(name, layer.parameters, arg::mem(name, pointer)).role(role);
        let statistics = [
            result("resultRunningMean", "mean", resultRunningMean),
            result("resultRunningVariance", "variance", resultRunningVariance),
            result("resultSaveMean", "saved_mean", resultSaveMean),
            result("resultSaveInvVariance", "saved_inverse", resultSaveInvVariance),
        ];
        let saved = !resultSaveMean.is_null() && !resultSaveInvVariance.is_null();
        let running = !resultRunningMean.is_null() && !resultRunningVariance.is_null();
        let factor = arg::value("expAvgFactor", expAvgFactor) as f32;
        layer.run(NormPass::Training { saved, running }, Statistics::Training, &statistics, factor)
    })
}

/// Normalises as in training, but with the estimated mean and variance. If either is null, it uses the batch's own.
///
/// @param bnScaleBiasMeanVarDesc Describes the four device buffers after it
/// @param estimatedMean With estimatedVariance, the running pair of training
#[no_mangle]
pub unsafe extern "C" fn miopenBatchNormalizationForwardInference(
    handle: miopenHandle_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    alpha: *mut c_void,
    beta: *mut c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    bnScaleBiasMeanVarDesc: miopenTensorDescriptor_t,
    bnScale: *mut c_void,
    bnBias: *mut c_void,
    estimatedMean: *mut c_void,
    estimatedVariance: *mut c_void,
    epsilon: f64,
) -> miopenStatus_t {
    guard("miopenBatchNormalizationForwardInference", || {
        let (scalars, descriptors) = ([alpha, beta], [xDesc, yDesc, bnScaleBiasMeanVarDesc]);
        let layer = Layer::new(handle, bn_mode, scalars, descriptors, [x, y, bnScale, bnBias], epsilon)?;
        let estimate = |name, role, pointer| Operand::input(name, layer.parameters, arg::mem(name, pointer)).role(role);
        let statistics = [
            estimate("estimatedMean", "mean", estimatedMean),
            estimate("estimatedVariance", "variance", estimatedVariance),
        ];
        let estimated = !estimatedMean.is_null() && !estimatedVariance.is_null();
        let source = if estimated { Statistics::Estimated } else { Statistics::Batch };
        layer.run(NormPass::Inference { estimated }, source, &statistics, 0.0)
    })
}

/// The gradients of training: dx, blended by the Data scalars, and those of scale and bias, by the Param scalars.
/// If either saved pointer is null, the statistics are computed again from x and epsilon. dx may be dy or x.
///
/// @param bnScaleBiasDiffDesc Describes bnScale, the two gradients after it, and the saved pair
/// @param savedMean With savedInvVariance, what the forward call wrote to its saved pair
#[no_mangle]
pub unsafe extern "C" fn miopenBatchNormalizationBackward(
    handle: miopenHandle_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    alphaDataDiff: *const c_void,
    betaDataDiff: *const c_void,
    alphaParamDiff: *const c_void,
    betaParamDiff: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    bnScaleBiasDiffDesc: miopenTensorDescriptor_t,
    bnScale: *const c_void,
    resultBnScaleDiff: *mut c_void,
    resultBnBiasDiff: *mut c_void,
    epsilon: f64,
    savedMean: *const c_void,
    savedInvVariance: *const c_void,
) -> miopenStatus_t {
    guard("miopenBatchNormalizationBackward", || {
        let (handle, mode) = (arg::object("handle", handle)?, arg::enumeration("bn_mode", bn_mode)?);
        let (xDesc, dyDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("dyDesc", dyDesc)?);
        let dxDesc = arg::tensor("dxDesc", dxDesc)?;
        let parameters = arg::tensor("bnScaleBiasDiffDesc", bnScaleBiasDiffDesc)?;
        let input = Normalisation::new(mode, ("xDesc", xDesc), ("bnScaleBiasDiffDesc", parameters))?;
        let call = Call {
            operands: &[
                Operand::input("x", xDesc, arg::mem("x", x)),
                Operand::input("dy", dyDesc, arg::mem("dy", dy)),
                Operand::output("dx", dxDesc, arg::mem("dx", dx)).in_place_of(&["dy", "x"]),
                Operand::input("bnScale", parameters, arg::mem("bnScale", bnScale)).role("scale"),
                Operand::output("resultBnScaleDiff", parameters, arg::mem("resultBnScaleDiff", resultBnScaleDiff))
                    .role("scale_gradient"),
                Operand::output("resultBnBiasDiff", parameters, arg::mem("resultBnBiasDiff", resultBnBiasDiff))
                    .role("bias_gradient"),
                Operand::input("savedMean", parameters, arg::mem("savedMean", savedMean)).role("saved_mean").optional(),
                Operand::input("savedInvVariance", parameters, arg::mem("savedInvVariance", savedInvVariance))
                    .role("saved_inverse")
                    .optional(),
            ],
            scalars: &[
                ("epsilon", (arg::value("epsilon", epsilon) as f32).into()),
                ("activation", Activation::default().scalar(xDesc.data_type())),
                ("alpha", arg::scalar::<f32>("alphaDataDiff", alphaDataDiff)?.into()),
                ("beta", arg::scalar::<f32>("betaDataDiff", betaDataDiff)?.into()),
                ("parameter_alpha", arg::scalar::<f32>("alphaParamDiff", alphaParamDiff)?.into()),
                ("parameter_beta", arg::scalar::<f32>("betaParamDiff", betaParamDiff)?.into()),
            ],
        };
        let saved = !savedMean.is_null() && !savedInvVariance.is_null();
        commands::batch_norm(mode, xDesc, NormPass::Backward { saved });
        handle.run(&Backward::new(input, dyDesc, dxDesc, saved, PassThrough)?, &call)
    })
}
