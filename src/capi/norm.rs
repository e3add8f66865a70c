//! Layer, RMS and group norm.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use self::miopenNormMode_t::*;
use super::arg::{self, CEnum};
use super::commands;
use super::handle::miopenHandle_t;
use super::operands::{given, needs_no_workspace, unused_workspace, Given, Operands};
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::activation::Activation;
use crate::ops::norm::{Extras, GroupForward, LayerBackward, LayerForward};

/// Whether a norm has parameters. Despite their names, the ELEMENTWISE_AFFINE modes have none: a weight of 1 and a
/// bias of 0. The FUSED_ADD pair is for `miopenAddLayerNormForward`, and the T5 pair for the RMS norm.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenNormMode_t {
    MIOPEN_ELEMENTWISE_AFFINE = 0,
    MIOPEN_WEIGHT_BIAS = 1,
    MIOPEN_ELEMENTWISE_AFFINE_FUSED_ADD = 2,
    MIOPEN_WEIGHT_BIAS_FUSED_ADD = 3,
    MIOPEN_ELEMENTWISE_AFFINE_T5 = 4,
    MIOPEN_WEIGHT_BIAS_T5 = 5,
}

impl CEnum for miopenNormMode_t {
    type Meaning = c_int;
    const NAME: &'static str = "miopenNormMode_t";
    fn decode(raw: c_int) -> Option<c_int> {
        (0..=5).contains(&raw).then_some(raw)
    }
}

/// `plain` is the function's own mode without parameters. MIOpen reads the weight in every other.
unsafe fn has_weight(mode: MaybeUninit<miopenNormMode_t>, plain: miopenNormMode_t, weight: Given) -> Result<bool> {
    let mode = arg::enumeration("mode", mode)?;
    Ok(mode % 2 == 1 || (mode != plain as c_int && !weight.is_null()))
}

/// The weight, the bias, the mean and rstd of a forward call. An RMS norm has only the first and the last.
pub(super) unsafe fn forward_extras(
    operands: &mut Operands,
    has_weight: bool,
    [weight, rstd]: [Given; 2],
    centring: Option<[Given; 2]>,
) -> Result<Extras> {
    let mut extras = Extras {
        weight: operands.input_if(has_weight, weight)?,
        rstd: operands.optional_output(rstd)?,
        ..Extras::default()
    };
    if let Some([bias, mean]) = centring {
        (extras.bias, extras.mean) =
            (operands.input_if(has_weight && bias.is_described(), bias)?, operands.optional_output(mean)?);
    }
    Ok(extras)
}

/// The same going backward, with the parameters' gradients.
pub(super) unsafe fn backward_extras(
    operands: &mut Operands,
    has_weight: bool,
    [weight, rstd, dw]: [Given; 3],
    centring: Option<[Given; 2]>,
) -> Result<Extras> {
    let (weight, rstd) = (operands.input_if(has_weight, weight)?, Some(operands.input(rstd)?));
    let mut extras = Extras { weight, rstd, dweight: operands.optional_output(dw)?, ..Extras::default() };
    if let Some([mean, db]) = centring {
        (extras.mean, extras.dbias) = (Some(operands.input(mean)?), operands.optional_output(db)?);
    }
    Ok(extras)
}

/// With no `normalized_dim`, it is the RMS norm of the last axis.
unsafe fn forward(
    handle: miopenHandle_t,
    mut operands: Operands,
    [x, y]: [Given; 2],
    x2: Option<Given>,
    normalized_dim: Option<i32>,
    extras: Extras,
    epsilon: f32,
) -> Result<()> {
    let (x, x2) = (operands.input(x)?, x2.map(|x2| operands.input(x2)).transpose()?);
    let axis = x.axis("normalized_dim", normalized_dim.map_or(-1, |dim| arg::value("normalized_dim", dim)).into())?;
    commands::layer_norm(&x, axis, [normalized_dim.is_some(), x2.is_some(), extras.weight.is_some(), false]);
    let norm = LayerForward::new([x, operands.in_place(y, &["x", "x2"])?], x2, axis, normalized_dim.is_some(), extras)?;
    operands.run(arg::object("handle", handle)?, &norm, &[("epsilon", arg::value("epsilon", epsilon).into())])
}

unsafe fn backward(
    operands: &mut Operands,
    [x, dy, dx]: [Given; 3],
    normalized_dim: Option<i32>,
    extras: Extras,
) -> Result<LayerBackward> {
    let tensors = [operands.input(x)?, operands.input(dy)?, operands.in_place(dx, &["dy", "x"])?];
    let axis =
        tensors[0].axis("normalized_dim", normalized_dim.map_or(-1, |dim| arg::value("normalized_dim", dim)).into())?;
    if x.buffer.is_some() {
        commands::layer_norm(&tensors[0], axis, [normalized_dim.is_some(), false, extras.weight.is_some(), true]);
    }
    LayerBackward::new(tensors, axis, extras)
}

/// y = (x - mean) * rstd * weight + bias, where rstd = 1 / sqrt(variance + epsilon). Each row, which is the axes from
/// normalized_dim on, has its own mean and variance. y may be x.
///
/// @param weight With bias, one value for each element of a row, in float or in x's type. With biasDesc and bias both
/// null, the bias is 0
/// @param mean With rstd, gets one value for each row, in float or in x's type. Each may be null
#[no_mangle]
pub unsafe extern "C" fn miopenLayerNormForward(
    handle: miopenHandle_t,
    mode: MaybeUninit<miopenNormMode_t>,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    weightDesc: miopenTensorDescriptor_t,
    weight: *const c_void,
    biasDesc: miopenTensorDescriptor_t,
    bias: *const c_void,
    epsilon: f32,
    normalized_dim: i32,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    meanDesc: miopenTensorDescriptor_t,
    mean: *mut c_void,
    rstdDesc: miopenTensorDescriptor_t,
    rstd: *mut c_void,
) -> miopenStatus_t {
    guard("miopenLayerNormForward", || {
        let (mut operands, weight) = (Operands::default(), given!(weightDesc, weight));
        let centring = Some([given!(biasDesc, bias), given!(meanDesc, mean)]);
        let extras = forward_extras(
            &mut operands,
            has_weight(mode, MIOPEN_ELEMENTWISE_AFFINE, weight)?,
            [weight, given!(rstdDesc, rstd)],
            centring,
        )?;
        forward(handle, operands, [given!(xDesc, x), given!(yDesc, y)], None, Some(normalized_dim), extras, epsilon)
    })
}

/// `miopenLayerNormForward` of x + x2. y may be either.
#[no_mangle]
pub unsafe extern "C" fn miopenAddLayerNormForward(
    handle: miopenHandle_t,
    mode: MaybeUninit<miopenNormMode_t>,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    x2Desc: miopenTensorDescriptor_t,
    x2: *const c_void,
    weightDesc: miopenTensorDescriptor_t,
    weight: *const c_void,
    biasDesc: miopenTensorDescriptor_t,
    bias: *const c_void,
    epsilon: f32,
    normalized_dim: i32,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    meanDesc: miopenTensorDescriptor_t,
    mean: *mut c_void,
    rstdDesc: miopenTensorDescriptor_t,
    rstd: *mut c_void,
) -> miopenStatus_t {
    guard("miopenAddLayerNormForward", || {
        let (mut operands, weight) = (Operands::default(), given!(weightDesc, weight));
        let centring = Some([given!(biasDesc, bias), given!(meanDesc, mean)]);
        let extras = forward_extras(
            &mut operands,
            has_weight(mode, MIOPEN_ELEMENTWISE_AFFINE_FUSED_ADD, weight)?,
            [weight, given!(rstdDesc, rstd)],
            centring,
        )?;
        forward(
            handle,
            operands,
            [given!(xDesc, x), given!(yDesc, y)],
            Some(given!(x2Desc, x2)),
            Some(normalized_dim),
            extras,
            epsilon,
        )
    })
}

/// The RMS norm of the last axis: y = x * rstd * weight, where rstd = 1 / sqrt(mean(x^2) + epsilon). rstd may be
/// null, and y may be x.
#[no_mangle]
pub unsafe extern "C" fn miopenT5LayerNormForward(
    handle: miopenHandle_t,
    mode: MaybeUninit<miopenNormMode_t>,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    weightDesc: miopenTensorDescriptor_t,
    weight: *const c_void,
    epsilon: f32,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    rstdDesc: miopenTensorDescriptor_t,
    rstd: *mut c_void,
) -> miopenStatus_t {
    guard("miopenT5LayerNormForward", || {
        let (mut operands, weight) = (Operands::default(), given!(weightDesc, weight));
        let extras = forward_extras(
            &mut operands,
            has_weight(mode, MIOPEN_ELEMENTWISE_AFFINE_T5, weight)?,
            [weight, given!(rstdDesc, rstd)],
            None,
        )?;
        forward(handle, operands, [given!(xDesc, x), given!(yDesc, y)], None, None, extras, epsilon)
    })
}

/// Checks the descriptors, and gives 0: the call needs no workspace.
#[no_mangle]
pub unsafe extern "C" fn miopenGetLayerNormBackwardWorkspaceSize(
    handle: miopenHandle_t,
    mode: MaybeUninit<miopenNormMode_t>,
    dyDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    weightDesc: miopenTensorDescriptor_t,
    meanDesc: miopenTensorDescriptor_t,
    rstdDesc: miopenTensorDescriptor_t,
    normalized_dim: i32,
    dxDesc: miopenTensorDescriptor_t,
    dwDesc: miopenTensorDescriptor_t,
    dbDesc: miopenTensorDescriptor_t,
    sizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetLayerNormBackwardWorkspaceSize", || {
        let (operands, weight) = (&mut Operands::default(), given!(weightDesc));
        let extras = backward_extras(
            operands,
            has_weight(mode, MIOPEN_ELEMENTWISE_AFFINE, weight)?,
            [weight, given!(rstdDesc), given!(dwDesc)],
            Some([given!(meanDesc), given!(dbDesc)]),
        )?;
        backward(operands, [given!(xDesc), given!(dyDesc), given!(dxDesc)], Some(normalized_dim), extras)?;
        needs_no_workspace(handle, sizeInBytes)
    })
}

/// The gradients of `miopenLayerNormForward`, from the mean and rstd that it wrote. dw and db may each be null. dx may
/// be dy or x.
#[no_mangle]
pub unsafe extern "C" fn miopenLayerNormBackward(
    handle: miopenHandle_t,
    mode: MaybeUninit<miopenNormMode_t>,
    workspace: *mut c_void,
    workspaceSizeInBytes: usize,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    weightDesc: miopenTensorDescriptor_t,
    weight: *const c_void,
    meanDesc: miopenTensorDescriptor_t,
    mean: *const c_void,
    rstdDesc: miopenTensorDescriptor_t,
    rstd: *const c_void,
    normalized_dim: i32,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    dwDesc: miopenTensorDescriptor_t,
    dw: *mut c_void,
    dbDesc: miopenTensorDescriptor_t,
    db: *mut c_void,
) -> miopenStatus_t {
    guard("miopenLayerNormBackward", || {
        unused_workspace(workspace, workspaceSizeInBytes);
        let (operands, weight) = (&mut Operands::default(), given!(weightDesc, weight));
        let centring = Some([given!(meanDesc, mean), given!(dbDesc, db)]);
        let extras = backward_extras(
            operands,
            has_weight(mode, MIOPEN_ELEMENTWISE_AFFINE, weight)?,
            [weight, given!(rstdDesc, rstd), given!(dwDesc, dw)],
            centring,
        )?;
        let norm = backward(
            operands,
            [given!(xDesc, x), given!(dyDesc, dy), given!(dxDesc, dx)],
            Some(normalized_dim),
            extras,
        )?;
        operands.run(arg::object("handle", handle)?, &norm, &[])
    })
}

/// Checks the descriptors, and gives 0: the call needs no workspace.
#[no_mangle]
pub unsafe extern "C" fn miopenGetT5LayerNormBackwardWorkspaceSize(
    handle: miopenHandle_t,
    mode: MaybeUninit<miopenNormMode_t>,
    dyDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    weightDesc: miopenTensorDescriptor_t,
    rstdDesc: miopenTensorDescriptor_t,
    dxDesc: miopenTensorDescriptor_t,
    dwDesc: miopenTensorDescriptor_t,
    sizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetT5LayerNormBackwardWorkspaceSize", || {
        let (operands, weight) = (&mut Operands::default(), given!(weightDesc));
        let extras = backward_extras(
            operands,
            has_weight(mode, MIOPEN_ELEMENTWISE_AFFINE_T5, weight)?,
            [weight, given!(rstdDesc), given!(dwDesc)],
            None,
        )?;
        backward(operands, [given!(xDesc), given!(dyDesc), given!(dxDesc)], None, extras)?;
        needs_no_workspace(handle, sizeInBytes)
    })
}

/// The gradients of `miopenT5LayerNormForward`, from the rstd that it wrote. dw may be null. dx may be dy or x.
#[no_mangle]
pub unsafe extern "C" fn miopenT5LayerNormBackward(
    handle: miopenHandle_t,
    mode: MaybeUninit<miopenNormMode_t>,
    workspace: *mut c_void,
    workspaceSizeInBytes: usize,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    weightDesc: miopenTensorDescriptor_t,
    weight: *const c_void,
    rstdDesc: miopenTensorDescriptor_t,
    rstd: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    dwDesc: miopenTensorDescriptor_t,
    dw: *mut c_void,
) -> miopenStatus_t {
    guard("miopenT5LayerNormBackward", || {
        unused_workspace(workspace, workspaceSizeInBytes);
        let (operands, weight) = (&mut Operands::default(), given!(weightDesc, weight));
        let extras = backward_extras(
            operands,
            has_weight(mode, MIOPEN_ELEMENTWISE_AFFINE_T5, weight)?,
            [weight, given!(rstdDesc, rstd), given!(dwDesc, dw)],
            None,
        )?;
        let norm = backward(operands, [given!(xDesc, x), given!(dyDesc, dy), given!(dxDesc, dx)], None, extras)?;
        operands.run(arg::object("handle", handle)?, &norm, &[])
    })
}

pub(super) unsafe fn group_forward(
    handle: miopenHandle_t,
    mut operands: Operands,
    [x, y]: [Given; 2],
    groups: u64,
    activation: Activation,
    extras: Extras,
    epsilon: f32,
) -> Result<()> {
    let (tensors, groups) = ([operands.input(x)?, operands.in_place(y, &["x"])?], arg::value("num_groups", groups));
    let scalars =
        [("epsilon", arg::value("epsilon", epsilon).into()), ("activation", activation.scalar(tensors[0].data_type()))];
    commands::group_norm(&tensors[0], groups, activation.mode, false);
    let norm = GroupForward::new(tensors, groups, activation.mode, extras)?;
    operands.run(arg::object("handle", handle)?, &norm, &scalars)
}

/// Normalises each of num_groups groups of channels in each image, and applies each channel's weight and bias.
/// y may be x.
///
/// @param mean With rstd, gets one value for each group of each image. Each may be null
#[no_mangle]
pub unsafe extern "C" fn miopenGroupNormForward(
    handle: miopenHandle_t,
    mode: MaybeUninit<miopenNormMode_t>,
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
    guard("miopenGroupNormForward", || {
        let (mut operands, weight) = (Operands::default(), given!(weightDesc, weight));
        let centring = Some([given!(biasDesc, bias), given!(meanDesc, mean)]);
        let extras = forward_extras(
            &mut operands,
            has_weight(mode, MIOPEN_ELEMENTWISE_AFFINE, weight)?,
            [weight, given!(rstdDesc, rstd)],
            centring,
        )?;
        group_forward(
            handle,
            operands,
            [given!(xDesc, x), given!(yDesc, y)],
            num_groups,
            Activation::default(),
            extras,
            epsilon,
        )
    })
}
