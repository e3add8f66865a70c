//! Batch normalisation.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::activation::miopenActivationDescriptor_t;
use super::arg::{self, c_enum};
use super::batch_norm_layer::{backward_blend, Gradients, Layer, Output};
use super::handle::miopenHandle_t;
use super::operands::given;
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::ops::batch_norm::Mode;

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

/// Sets the packed float descriptor of the scale, bias and statistics for an x of rank 2 to 5.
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
        let layer =
            Layer::new(handle, bn_mode, given!(xDesc, x), ("bnScaleBiasMeanVarDesc", bnScaleBiasMeanVarDesc), None)?;
        let output = Output::new(given!(yDesc, y), [bnScale, bnBias], [alpha, beta], epsilon)?;
        layer.train(
            output,
            expAvgFactor,
            [resultRunningMean, resultRunningVariance, resultSaveMean, resultSaveInvVariance],
        )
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
        let layer =
            Layer::new(handle, bn_mode, given!(xDesc, x), ("bnScaleBiasMeanVarDesc", bnScaleBiasMeanVarDesc), None)?;
        let output = Output::new(given!(yDesc, y), [bnScale, bnBias], [alpha, beta], epsilon)?;
        layer.infer(output, [estimatedMean, estimatedVariance])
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
        let layer = Layer::new(handle, bn_mode, given!(xDesc, x), ("bnScaleBiasDiffDesc", bnScaleBiasDiffDesc), None)?;
        let blend = backward_blend([alphaDataDiff, betaDataDiff, alphaParamDiff, betaParamDiff])?;
        let (dy, dx, results, saved) = (
            given!(dyDesc, dy),
            given!(dxDesc, dx),
            [resultBnScaleDiff.cast_const(), resultBnBiasDiff],
            [savedMean, savedInvVariance],
        );
        layer.backward(Gradients { dy, dx, scale: bnScale, bias: None, results, saved, blend, epsilon }, None, None)
    })
}

/// `miopenBatchNormalizationForwardTraining` with four descriptors, so that the statistics may be float beside a
/// scale and a bias of x's type. savedMeanDesc and savedVarDesc describe the running pair too.
#[no_mangle]
pub unsafe extern "C" fn miopenBatchNormalizationForwardTraining_V2(
    handle: miopenHandle_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    alpha: *mut c_void,
    beta: *mut c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    scaleDesc: miopenTensorDescriptor_t,
    biasVarDesc: miopenTensorDescriptor_t,
    savedMeanDesc: miopenTensorDescriptor_t,
    savedVarDesc: miopenTensorDescriptor_t,
    bnScale: *mut c_void,
    bnBias: *mut c_void,
    expAvgFactor: f64,
    resultRunningMean: *mut c_void,
    resultRunningVariance: *mut c_void,
    epsilon: f64,
    resultSaveMean: *mut c_void,
    resultSaveInvVariance: *mut c_void,
) -> miopenStatus_t {
    guard("miopenBatchNormalizationForwardTraining_V2", || {
        let layer = Layer::new(
            handle,
            bn_mode,
            given!(xDesc, x),
            ("scaleDesc", scaleDesc),
            Some([("biasVarDesc", biasVarDesc), ("savedMeanDesc", savedMeanDesc), ("savedVarDesc", savedVarDesc)]),
        )?;
        let output = Output::new(given!(yDesc, y), [bnScale, bnBias], [alpha, beta], epsilon)?;
        layer.train(
            output,
            expAvgFactor,
            [resultRunningMean, resultRunningVariance, resultSaveMean, resultSaveInvVariance],
        )
    })
}

/// The same, with an activation before y is blended.
#[no_mangle]
pub unsafe extern "C" fn miopenBatchNormForwardTrainingActivation(
    handle: miopenHandle_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    alpha: *mut c_void,
    beta: *mut c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    scaleDesc: miopenTensorDescriptor_t,
    biasVarDesc: miopenTensorDescriptor_t,
    savedMeanDesc: miopenTensorDescriptor_t,
    savedVarDesc: miopenTensorDescriptor_t,
    bnScale: *mut c_void,
    bnBias: *mut c_void,
    expAvgFactor: f64,
    resultRunningMean: *mut c_void,
    resultRunningVariance: *mut c_void,
    epsilon: f64,
    resultSaveMean: *mut c_void,
    resultSaveInvVariance: *mut c_void,
    activDesc: miopenActivationDescriptor_t,
) -> miopenStatus_t {
    guard("miopenBatchNormForwardTrainingActivation", || {
        let layer = Layer::new(
            handle,
            bn_mode,
            given!(xDesc, x),
            ("scaleDesc", scaleDesc),
            Some([("biasVarDesc", biasVarDesc), ("savedMeanDesc", savedMeanDesc), ("savedVarDesc", savedVarDesc)]),
        )?;
        let layer = layer.with(*arg::object("activDesc", activDesc)?);
        let output = Output::new(given!(yDesc, y), [bnScale, bnBias], [alpha, beta], epsilon)?;
        layer.train(
            output,
            expAvgFactor,
            [resultRunningMean, resultRunningVariance, resultSaveMean, resultSaveInvVariance],
        )
    })
}

/// `miopenBatchNormalizationForwardInference` with four descriptors.
#[no_mangle]
pub unsafe extern "C" fn miopenBatchNormalizationForwardInference_V2(
    handle: miopenHandle_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    alpha: *mut c_void,
    beta: *mut c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    scaleDesc: miopenTensorDescriptor_t,
    biasDesc: miopenTensorDescriptor_t,
    estMeanDesc: miopenTensorDescriptor_t,
    estVarianceDesc: miopenTensorDescriptor_t,
    bnScale: *mut c_void,
    bnBias: *mut c_void,
    estimatedMean: *mut c_void,
    estimatedVariance: *mut c_void,
    epsilon: f64,
) -> miopenStatus_t {
    guard("miopenBatchNormalizationForwardInference_V2", || {
        let layer = Layer::new(
            handle,
            bn_mode,
            given!(xDesc, x),
            ("scaleDesc", scaleDesc),
            Some([("biasDesc", biasDesc), ("estMeanDesc", estMeanDesc), ("estVarianceDesc", estVarianceDesc)]),
        )?;
        let output = Output::new(given!(yDesc, y), [bnScale, bnBias], [alpha, beta], epsilon)?;
        layer.infer(output, [estimatedMean, estimatedVariance])
    })
}

/// The same, with an activation before y is blended.
#[no_mangle]
pub unsafe extern "C" fn miopenBatchNormForwardInferenceActivation(
    handle: miopenHandle_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    alpha: *mut c_void,
    beta: *mut c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    scaleDesc: miopenTensorDescriptor_t,
    biasDesc: miopenTensorDescriptor_t,
    estMeanDesc: miopenTensorDescriptor_t,
    estVarianceDesc: miopenTensorDescriptor_t,
    bnScale: *mut c_void,
    bnBias: *mut c_void,
    estimatedMean: *mut c_void,
    estimatedVariance: *mut c_void,
    epsilon: f64,
    activDesc: miopenActivationDescriptor_t,
) -> miopenStatus_t {
    guard("miopenBatchNormForwardInferenceActivation", || {
        let layer = Layer::new(
            handle,
            bn_mode,
            given!(xDesc, x),
            ("scaleDesc", scaleDesc),
            Some([("biasDesc", biasDesc), ("estMeanDesc", estMeanDesc), ("estVarianceDesc", estVarianceDesc)]),
        )?;
        let layer = layer.with(*arg::object("activDesc", activDesc)?);
        let output = Output::new(given!(yDesc, y), [bnScale, bnBias], [alpha, beta], epsilon)?;
        layer.infer(output, [estimatedMean, estimatedVariance])
    })
}

/// `miopenBatchNormalizationBackward` with four descriptors. The two results are like the scale and the bias.
#[no_mangle]
pub unsafe extern "C" fn miopenBatchNormalizationBackward_V2(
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
    scaleDesc: miopenTensorDescriptor_t,
    biasDesc: miopenTensorDescriptor_t,
    savedMeanDesc: miopenTensorDescriptor_t,
    savedVarDesc: miopenTensorDescriptor_t,
    bnScale: *const c_void,
    resultBnScaleDiff: *mut c_void,
    resultBnBiasDiff: *mut c_void,
    epsilon: f64,
    savedMean: *const c_void,
    savedInvVariance: *const c_void,
) -> miopenStatus_t {
    guard("miopenBatchNormalizationBackward_V2", || {
        let layer = Layer::new(
            handle,
            bn_mode,
            given!(xDesc, x),
            ("scaleDesc", scaleDesc),
            Some([("biasDesc", biasDesc), ("savedMeanDesc", savedMeanDesc), ("savedVarDesc", savedVarDesc)]),
        )?;
        let blend = backward_blend([alphaDataDiff, betaDataDiff, alphaParamDiff, betaParamDiff])?;
        let (dy, dx, results, saved) = (
            given!(dyDesc, dy),
            given!(dxDesc, dx),
            [resultBnScaleDiff.cast_const(), resultBnBiasDiff],
            [savedMean, savedInvVariance],
        );
        layer.backward(Gradients { dy, dx, scale: bnScale, bias: None, results, saved, blend, epsilon }, None, None)
    })
}

/// The gradients of `miopenBatchNormForwardTrainingActivation`. The activation's input is computed again from x.
#[no_mangle]
pub unsafe extern "C" fn miopenBatchNormBackwardActivation(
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
    scaleDesc: miopenTensorDescriptor_t,
    biasDesc: miopenTensorDescriptor_t,
    savedMeanDesc: miopenTensorDescriptor_t,
    savedVarianceDesc: miopenTensorDescriptor_t,
    bnScale: *const c_void,
    bnBias: *const c_void,
    resultBnScaleDiff: *mut c_void,
    resultBnBiasDiff: *mut c_void,
    epsilon: f64,
    savedMean: *const c_void,
    savedInvVariance: *const c_void,
    activDesc: miopenActivationDescriptor_t,
) -> miopenStatus_t {
    guard("miopenBatchNormBackwardActivation", || {
        let layer = Layer::new(
            handle,
            bn_mode,
            given!(xDesc, x),
            ("scaleDesc", scaleDesc),
            Some([("biasDesc", biasDesc), ("savedMeanDesc", savedMeanDesc), ("savedVarianceDesc", savedVarianceDesc)]),
        )?;
        let layer = layer.with(*arg::object("activDesc", activDesc)?);
        let blend = backward_blend([alphaDataDiff, betaDataDiff, alphaParamDiff, betaParamDiff])?;
        let (dy, dx, results, saved) = (
            given!(dyDesc, dy),
            given!(dxDesc, dx),
            [resultBnScaleDiff.cast_const(), resultBnBiasDiff],
            [savedMean, savedInvVariance],
        );
        layer.backward(
            Gradients { dy, dx, scale: bnScale, bias: Some(bnBias), results, saved, blend, epsilon },
            None,
            None,
        )
    })
}
