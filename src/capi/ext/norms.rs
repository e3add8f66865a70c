//! Group norm with an activation and its gradient, and batch norm with a residual.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::capi::activation::miopenActivationDescriptor_t;
use crate::capi::batch_norm::miopenBatchNormMode_t;
use crate::capi::batch_norm_layer::{Gradients, Layer, Output};
use crate::capi::handle::miopenHandle_t;
use crate::capi::norm::{backward_extras, forward_extras, group_forward};
use crate::capi::operands::{given, Operands};
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::capi::{arg, commands};
use crate::ops::activation::Activation;
use crate::ops::batch_norm::Residual;
use crate::ops::norm::GroupBackward;

unsafe fn activation(activDesc: miopenActivationDescriptor_t) -> Activation {
    arg::optional_object("activDesc", activDesc).copied().unwrap_or_default()
}

/// `miopenGroupNormForward`, and then an activation unless activDesc is null. With weightDesc and weight both null,
/// there is neither weight nor bias.
#[no_mangle]
pub unsafe extern "C" fn miopenExtGroupNormForward(
    handle: miopenHandle_t,
    activDesc: miopenActivationDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    weightDesc: miopenTensorDescriptor_t,
    weight: *const c_void,
    biasDesc: miopenTensorDescriptor_t,
    bias: *const c_void,
    num_groups: u64,
    epsilon: f32,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    meanDesc: miopenTensorDescriptor_t,
    mean: *mut c_void,
    rstdDesc: miopenTensorDescriptor_t,
    rstd: *mut c_void,
) -> miopenStatus_t {
    guard("miopenExtGroupNormForward", || {
        let (mut operands, weight) = (Operands::default(), given!(weightDesc, weight));
        let centring = Some([given!(biasDesc, bias), given!(meanDesc, mean)]);
        let extras = forward_extras(&mut operands, weight.is_described(), [weight, given!(rstdDesc, rstd)], centring)?;
        group_forward(
            handle,
            operands,
            [given!(xDesc, x), given!(yDesc, y)],
            num_groups,
            activation(activDesc),
            extras,
            epsilon,
        )
    })
}

/// The gradients of `miopenExtGroupNormForward`, from the mean and rstd that it wrote. Only an activation needs the
/// bias. dw and db may each be null. dx may be dy or x.
#[no_mangle]
pub unsafe extern "C" fn miopenExtGroupNormBackward(
    handle: miopenHandle_t,
    activDesc: miopenActivationDescriptor_t,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    weightDesc: miopenTensorDescriptor_t,
    weight: *const c_void,
    biasDesc: miopenTensorDescriptor_t,
    bias: *const c_void,
    meanDesc: miopenTensorDescriptor_t,
    mean: *const c_void,
    rstdDesc: miopenTensorDescriptor_t,
    rstd: *const c_void,
    num_groups: u64,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    dwDesc: miopenTensorDescriptor_t,
    dw: *mut c_void,
    dbDesc: miopenTensorDescriptor_t,
    db: *mut c_void,
) -> miopenStatus_t {
    guard("miopenExtGroupNormBackward", || {
        let (operands, activation) = (&mut Operands::default(), activation(activDesc));
        let (weight, bias) = (given!(weightDesc, weight), given!(biasDesc, bias));
        let centring = Some([given!(meanDesc, mean), given!(dbDesc, db)]);
        let mut extras = backward_extras(
            operands,
            weight.is_described(),
            [weight, given!(rstdDesc, rstd), given!(dwDesc, dw)],
            centring,
        )?;
        extras.bias = operands.input_if(weight.is_described() && bias.is_described(), bias)?;
        let tensors = [
            operands.input(given!(xDesc, x))?,
            operands.input(given!(dyDesc, dy))?,
            operands.in_place(given!(dxDesc, dx), &["dy", "x"])?,
        ];
        let scalars = [("activation", activation.scalar(tensors[0].data_type()))];
        commands::group_norm(&tensors[0], num_groups, activation.mode, true);
        let norm = GroupBackward::new(tensors, arg::value("num_groups", num_groups), activation.mode, extras)?;
        operands.run(arg::object("handle", handle)?, &norm, &scalars)
    })
}

/// y = activation(batch norm of x + residual), in training: the end of a residual block. activDesc may be null. y may
/// be x or residual. The other arguments are those of `miopenBatchNormalizationForwardTraining`.
#[no_mangle]
pub unsafe extern "C" fn miopenExtBatchNormAddForward(
    handle: miopenHandle_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    activDesc: miopenActivationDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    residualDesc: miopenTensorDescriptor_t,
    residual: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    bnScaleBiasMeanVarDesc: miopenTensorDescriptor_t,
    bnScale: *const c_void,
    bnBias: *const c_void,
    expAvgFactor: f64,
    resultRunningMean: *mut c_void,
    resultRunningVariance: *mut c_void,
    epsilon: f64,
    resultSaveMean: *mut c_void,
    resultSaveInvVariance: *mut c_void,
) -> miopenStatus_t {
    guard("miopenExtBatchNormAddForward", || {
        let scale = ("bnScaleBiasMeanVarDesc", bnScaleBiasMeanVarDesc);
        let mut layer = Layer::new(handle, bn_mode, given!(xDesc, x), scale, None)?.with(activation(activDesc));
        let residual = Some(layer.operands.input(given!(residualDesc, residual))?);
        let output =
            Output { y: given!(yDesc, y), residual, parameters: [bnScale, bnBias], blend: [1.0, 0.0], epsilon };
        layer.train(
            output,
            expAvgFactor,
            [resultRunningMean, resultRunningVariance, resultSaveMean, resultSaveInvVariance],
        )
    })
}

/// The gradients of `miopenExtBatchNormAddForward`. dx may be dy or x, and dresidual may be dy. The other arguments
/// are those of `miopenBatchNormalizationBackward`.
///
/// @param residual May be null with no activation, or with ReLU
/// @param y The forward call's result. It may be null with no activation
#[no_mangle]
pub unsafe extern "C" fn miopenExtBatchNormAddBackward(
    handle: miopenHandle_t,
    bn_mode: MaybeUninit<miopenBatchNormMode_t>,
    activDesc: miopenActivationDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    residualDesc: miopenTensorDescriptor_t,
    residual: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *const c_void,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    dresidualDesc: miopenTensorDescriptor_t,
    dresidual: *mut c_void,
    bnScaleBiasDiffDesc: miopenTensorDescriptor_t,
    bnScale: *const c_void,
    bnBias: *const c_void,
    resultBnScaleDiff: *mut c_void,
    resultBnBiasDiff: *mut c_void,
    epsilon: f64,
    savedMean: *const c_void,
    savedInvVariance: *const c_void,
) -> miopenStatus_t {
    guard("miopenExtBatchNormAddBackward", || {
        let scale = ("bnScaleBiasDiffDesc", bnScaleBiasDiffDesc);
        let mut layer = Layer::new(handle, bn_mode, given!(xDesc, x), scale, None)?.with(activation(activDesc));
        let [values, y] = [given!(residualDesc, residual), given!(yDesc, y)]
            .map(|it| layer.operands.optional_input(it).map(|it| it.map(|it| it.tensor)));
        let residual = Residual {
            values: values?,
            gradient: layer.operands.in_place(given!(dresidualDesc, dresidual), &["dy"])?.tensor,
        };
        let (dy, dx, results, saved) = (
            given!(dyDesc, dy),
            given!(dxDesc, dx),
            [resultBnScaleDiff.cast_const(), resultBnBiasDiff],
            [savedMean, savedInvVariance],
        );
        let gradients = Gradients {
            dy,
            dx,
            scale: bnScale,
            bias: Some(bnBias),
            results,
            saved,
            blend: [1.0, 0.0, 1.0, 0.0],
            epsilon,
        };
        layer.backward(gradients, y?, Some(residual))
    })
}
