//! The gated linear unit, and PReLU's gradient.

use std::ffi::c_void;

use super::arg;
use super::handle::miopenHandle_t;
use super::operands::{given, needs_no_workspace, unused_workspace, Operands};
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::ops::gating::{Glu, PreluBackward};

/// Splits axis dim of the input into halves a and b: output = a / (1 + exp(-b)).
#[no_mangle]
pub unsafe extern "C" fn miopenGLUForward(
    handle: miopenHandle_t,
    inputDesc: miopenTensorDescriptor_t,
    input: *const c_void,
    outputDesc: miopenTensorDescriptor_t,
    output: *mut c_void,
    dim: u32,
) -> miopenStatus_t {
    guard("miopenGLUForward", || {
        let mut operands = Operands::default();
        let (x, y) = (operands.input(given!(inputDesc, input))?, operands.output(given!(outputDesc, output))?);
        operands.run(arg::object("handle", handle)?, &Glu::new(x, y, None, arg::value("dim", dim))?, &[])
    })
}

/// The gradient of `miopenGLUForward`.
#[no_mangle]
pub unsafe extern "C" fn miopenGLUBackward(
    handle: miopenHandle_t,
    inputDesc: miopenTensorDescriptor_t,
    input: *const c_void,
    outputGradDesc: miopenTensorDescriptor_t,
    outputGrad: *const c_void,
    inputGradDesc: miopenTensorDescriptor_t,
    inputGrad: *mut c_void,
    dim: u32,
) -> miopenStatus_t {
    guard("miopenGLUBackward", || {
        let mut operands = Operands::default();
        let (x, dy) = (operands.input(given!(inputDesc, input))?, operands.input(given!(outputGradDesc, outputGrad))?);
        let dx = Some(operands.output(given!(inputGradDesc, inputGrad))?);
        operands.run(arg::object("handle", handle)?, &Glu::new(x, dy, dx, arg::value("dim", dim))?, &[])
    })
}

/// Checks the descriptors, and gives 0: the call needs no workspace.
#[no_mangle]
pub unsafe extern "C" fn miopenGetPReLUBackwardWorkspaceSize(
    handle: miopenHandle_t,
    inputDesc: miopenTensorDescriptor_t,
    weightDesc: miopenTensorDescriptor_t,
    sizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetPReLUBackwardWorkspaceSize", || {
        let mut operands = Operands::default();
        PreluBackward::check_weight(&operands.input(given!(inputDesc))?, &operands.input(given!(weightDesc))?)?;
        needs_no_workspace(handle, sizeInBytes)
    })
}

/// The gradients of input > 0 ? input : weight * input, with one weight in all or one for each channel. dinput and
/// dweight may each be null. dinput may be doutput or input.
#[no_mangle]
pub unsafe extern "C" fn miopenPReLUBackward(
    handle: miopenHandle_t,
    workspace: *mut c_void,
    workspaceSizeInBytes: usize,
    inputDesc: miopenTensorDescriptor_t,
    input: *const c_void,
    weightDesc: miopenTensorDescriptor_t,
    weight: *const c_void,
    doutputDesc: miopenTensorDescriptor_t,
    doutput: *const c_void,
    dinputDesc: miopenTensorDescriptor_t,
    dinput: *mut c_void,
    dweightDesc: miopenTensorDescriptor_t,
    dweight: *mut c_void,
) -> miopenStatus_t {
    guard("miopenPReLUBackward", || {
        unused_workspace(workspace, workspaceSizeInBytes);
        let (mut operands, dx) = (Operands::default(), given!(dinputDesc, dinput));
        let prelu = PreluBackward {
            x: operands.input(given!(inputDesc, input))?,
            weight: operands.input(given!(weightDesc, weight))?,
            dy: operands.input(given!(doutputDesc, doutput))?,
            dx: if dx.is_null() { dx.ignored() } else { Some(operands.in_place(dx, &["doutput", "input"])?) },
            dweight: operands.optional_output(given!(dweightDesc, dweight))?,
        };
        operands.run(arg::object("handle", handle)?, &prelu.checked()?, &[])
    })
}
