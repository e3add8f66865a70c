//! The margin losses.

use std::ffi::{c_long, c_void};
use std::mem::MaybeUninit;

use super::arg::{self, c_enum};
use super::handle::miopenHandle_t;
use super::operands::{given, needs_no_workspace, unused_workspace, Given, Operands};
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::loss::{MultiMargin, Reduction as LossReduction, SoftMargin};

/// With SUM and MEAN, the output is one element.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenLossReductionMode_t {
    MIOPEN_LOSS_REDUCTION_NONE = 0,
    MIOPEN_LOSS_REDUCTION_SUM = 1,
    MIOPEN_LOSS_REDUCTION_MEAN = 2,
}

c_enum!(miopenLossReductionMode_t => LossReduction {
    MIOPEN_LOSS_REDUCTION_NONE => None,
    MIOPEN_LOSS_REDUCTION_SUM => Sum,
    MIOPEN_LOSS_REDUCTION_MEAN => Mean,
});

unsafe fn soft_margin(
    operands: &mut Operands,
    [x, target, loss]: [Given; 3],
    reduction: MaybeUninit<miopenLossReductionMode_t>,
) -> Result<SoftMargin> {
    let tensors = [operands.input(x)?, operands.input(target)?, operands.output(loss)?];
    SoftMargin::new(tensors, None, arg::enumeration("reduction", reduction)?)
}

/// Checks the descriptors, and gives 0: the call needs no workspace.
#[no_mangle]
pub unsafe extern "C" fn miopenGetSoftMarginLossForwardWorkspaceSize(
    handle: miopenHandle_t,
    inputDesc: miopenTensorDescriptor_t,
    targetDesc: miopenTensorDescriptor_t,
    outputDesc: miopenTensorDescriptor_t,
    reduction: MaybeUninit<miopenLossReductionMode_t>,
    sizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetSoftMarginLossForwardWorkspaceSize", || {
        soft_margin(&mut Operands::default(), [given!(inputDesc), given!(targetDesc), given!(outputDesc)], reduction)?;
        needs_no_workspace(handle, sizeInBytes)
    })
}

/// output = log(1 + exp(-input * target)), for each element or reduced.
#[no_mangle]
pub unsafe extern "C" fn miopenSoftMarginLossForward(
    handle: miopenHandle_t,
    inputDesc: miopenTensorDescriptor_t,
    input: *const c_void,
    targetDesc: miopenTensorDescriptor_t,
    target: *const c_void,
    outputDesc: miopenTensorDescriptor_t,
    output: *mut c_void,
    reduction: MaybeUninit<miopenLossReductionMode_t>,
    workspace: *mut c_void,
    workspaceSizeInBytes: usize,
) -> miopenStatus_t {
    guard("miopenSoftMarginLossForward", || {
        unused_workspace(workspace, workspaceSizeInBytes);
        let operands = &mut Operands::default();
        let loss = soft_margin(
            operands,
            [given!(inputDesc, input), given!(targetDesc, target), given!(outputDesc, output)],
            reduction,
        )?;
        operands.run(arg::object("handle", handle)?, &loss, &[])
    })
}

/// The gradient of `miopenSoftMarginLossForward`. doutput is shaped like the output, or like the input.
#[no_mangle]
pub unsafe extern "C" fn miopenSoftMarginLossBackward(
    handle: miopenHandle_t,
    inputDesc: miopenTensorDescriptor_t,
    input: *const c_void,
    targetDesc: miopenTensorDescriptor_t,
    target: *const c_void,
    doutputDesc: miopenTensorDescriptor_t,
    doutput: *const c_void,
    dinputDesc: miopenTensorDescriptor_t,
    dinput: *mut c_void,
    reduction: MaybeUninit<miopenLossReductionMode_t>,
) -> miopenStatus_t {
    guard("miopenSoftMarginLossBackward", || {
        let mut operands = Operands::default();
        let [x, target, dy] = [given!(inputDesc, input), given!(targetDesc, target), given!(doutputDesc, doutput)]
            .map(|it| operands.input(it));
        let dx = Some(operands.in_place(given!(dinputDesc, dinput), &["input", "doutput"])?);
        let loss = SoftMargin::new([x?, target?, dy?], dx, arg::enumeration("reduction", reduction)?)?;
        operands.run(arg::object("handle", handle)?, &loss, &[])
    })
}

unsafe fn multi_margin(
    operands: &mut Operands,
    [x, target, weight, loss]: [Given; 4],
    p: c_long,
    reduction: MaybeUninit<miopenLossReductionMode_t>,
) -> Result<MultiMargin> {
    MultiMargin {
        x: operands.input(x)?,
        target: operands.indices(target, false)?,
        weight: operands.input_if(weight.is_described(), weight)?,
        loss: operands.output(loss)?,
        power: arg::value("p", p),
        reduction: arg::enumeration("reduction", reduction)?,
    }
    .checked()
}

/// Checks the descriptors, and gives 0: the call needs no workspace.
#[no_mangle]
pub unsafe extern "C" fn miopenGetMultiMarginLossForwardWorkspaceSize(
    handle: miopenHandle_t,
    inputDesc: miopenTensorDescriptor_t,
    targetDesc: miopenTensorDescriptor_t,
    weightDesc: miopenTensorDescriptor_t,
    outputDesc: miopenTensorDescriptor_t,
    p: c_long,
    margin: f32,
    reduction: MaybeUninit<miopenLossReductionMode_t>,
    sizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetMultiMarginLossForwardWorkspaceSize", || {
        arg::value("margin", margin);
        multi_margin(
            &mut Operands::default(),
            [given!(inputDesc), given!(targetDesc), given!(weightDesc), given!(outputDesc)],
            p,
            reduction,
        )?;
        needs_no_workspace(handle, sizeInBytes)
    })
}

/// For an N x C input, a sample with target t loses weight[t] / C times the sum, over the other classes c, of
/// max(0, margin - input[t] + input[c])^p. p is 1 or 2.
///
/// @param target N classes of 64 bits each, whatever the descriptor's type
/// @param weight C values. With weightDesc and weight both null, each is 1
#[no_mangle]
pub unsafe extern "C" fn miopenMultiMarginLossForward(
    handle: miopenHandle_t,
    inputDesc: miopenTensorDescriptor_t,
    input: *const c_void,
    targetDesc: miopenTensorDescriptor_t,
    target: *const c_void,
    weightDesc: miopenTensorDescriptor_t,
    weight: *const c_void,
    outputDesc: miopenTensorDescriptor_t,
    output: *mut c_void,
    p: c_long,
    margin: f32,
    reduction: MaybeUninit<miopenLossReductionMode_t>,
    workspace: *mut c_void,
    workspaceSizeInBytes: usize,
) -> miopenStatus_t {
    guard("miopenMultiMarginLossForward", || {
        unused_workspace(workspace, workspaceSizeInBytes);
        let operands = &mut Operands::default();
        let tensors = [
            given!(inputDesc, input),
            given!(targetDesc, target),
            given!(weightDesc, weight),
            given!(outputDesc, output),
        ];
        let loss = multi_margin(operands, tensors, p, reduction)?;
        operands.run(arg::object("handle", handle)?, &loss, &[("margin", arg::value("margin", margin).into())])
    })
}
