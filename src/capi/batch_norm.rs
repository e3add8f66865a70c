//! Batch normalisation.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::arg::{self, c_enum};
use super::commands::{self, NormPass};
use super::handle::miopenHandle_t;
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::ops::activation::Activation;
use crate::ops::activation::Mode::PassThrough;
use crate::ops::batch_norm::{Backward, Forward, Mode, Normalisation, Statistics};
use crate::runtime::{Call, Operand};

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

/// y = alpha * (scale * (x - mean) / sqrt(variance + epsilon) + bias) + beta * y, with the batch's own statistics.
/// The running pair moves by expAvgFactor towards the mean and the unbiased variance. The saved pair gets the mean
/// and 1 / sqrt(variance + epsilon). A pair with a null pointer is not written. y may be x.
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
        let (handle, mode) = (arg::object("handle", handle)?, arg::enumeration("bn_mode", bn_mode)?);
        let (alpha, beta) = (arg::scalar::<f32>("alpha", alpha)?, arg::scalar::<f32>("beta", beta)?);
        let (xDesc, yDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("yDesc", yDesc)?);
        let parameters = arg::tensor("bnScaleBiasMeanVarDesc", bnScaleBiasMeanVarDesc)?;
        let input = Normalisation::new(mode, ("xDesc", xDesc), ("bnScaleBiasMeanVarDesc", parameters))?;
        let call = Call {
            operands: &[
                Operand::input("x", xDesc, arg::mem("x", x)),
                Operand::output("y", yDesc, arg::mem("y", y)),
                Operand::input("bnScale", parameters, arg::mem("bnScale", bnScale)).role("scale"),
                Operand::input("bnBias", parameters, arg::mem("bnBias", bnBias)).role("bias"),
                Operand::output("resultRunningMean", parameters, arg::mem("resultRunningMean", resultRunningMean))
                    .role("mean")
                    .optional(),
                Operand::output(
                    "resultRunningVariance",
                    parameters,
                    arg::mem("resultRunningVariance", resultRunningVariance),
                )
                .role("variance")
                .optional(),
                Operand::output("resultSaveMean", parameters, arg::mem("resultSaveMean", resultSaveMean))
                    .role("saved_mean")
                    .optional(),
                Operand::output(
                    "resultSaveInvVariance",
                    parameters,
                    arg::mem("resultSaveInvVariance", resultSaveInvVariance),
                )
                .role("saved_inverse")
                .optional(),
            ],
            scalars: &[
                ("factor", (arg::value("expAvgFactor", expAvgFactor) as f32).into()),
                ("epsilon", (arg::value("epsilon", epsilon) as f32).into()),
                ("activation", Activation::default().scalar(xDesc.data_type())),
                ("alpha", alpha.into()),
                ("beta", beta.into()),
            ],
        };
        let saved = !resultSaveMean.is_null() && !resultSaveInvVariance.is_null();
        let running = !resultRunningMean.is_null() && !resultRunningVariance.is_null();
        commands::batch_norm(mode, xDesc, NormPass::Training { saved, running });
        handle.run(&Forward::new(input, yDesc, Statistics::Training, PassThrough)?, &call)
    })
}

/// Normalises as in training, but with the estimated mean and variance. If either is null, it uses the batch's own.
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
        let (handle, mode) = (arg::object("handle", handle)?, arg::enumeration("bn_mode", bn_mode)?);
        let (alpha, beta) = (arg::scalar::<f32>("alpha", alpha)?, arg::scalar::<f32>("beta", beta)?);
        let (xDesc, yDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("yDesc", yDesc)?);
        let parameters = arg::tensor("bnScaleBiasMeanVarDesc", bnScaleBiasMeanVarDesc)?;
        let input = Normalisation::new(mode, ("xDesc", xDesc), ("bnScaleBiasMeanVarDesc", parameters))?;
        let call = Call {
            operands: &[
                Operand::input("x", xDesc, arg::mem("x", x)),
                Operand::output("y", yDesc, arg::mem("y", y)),
                Operand::input("bnScale", parameters, arg::mem("bnScale", bnScale)).role("scale"),
                Operand::input("bnBias", parameters, arg::mem("bnBias", bnBias)).role("bias"),
                Operand::input("estimatedMean", parameters, arg::mem("estimatedMean", estimatedMean))
                    .role("mean")
                    .optional(),
                Operand::input("estimatedVariance", parameters, arg::mem("estimatedVariance", estimatedVariance))
                    .role("variance")
                    .optional(),
            ],
            scalars: &[
                ("epsilon", (arg::value("epsilon", epsilon) as f32).into()),
                ("activation", Activation::default().scalar(xDesc.data_type())),
                ("alpha", alpha.into()),
                ("beta", beta.into()),
            ],
        };
        let lacks_one = estimatedMean.is_null() || estimatedVariance.is_null();
        let statistics = if lacks_one { Statistics::Batch } else { Statistics::Estimated };
        commands::batch_norm(mode, xDesc, NormPass::Inference { estimated: !lacks_one });
        handle.run(&Forward::new(input, yDesc, statistics, PassThrough)?, &call)
    })
}

/// The gradients of training: dx, blended by the Data scalars, and those of scale and bias, by the Param scalars.
/// If either saved pointer is null, the statistics are computed again from x and epsilon. dx may be dy.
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
                Operand::output("dx", dxDesc, arg::mem("dx", dx)),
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
