//! Rotary position embedding.

use std::ffi::c_void;

use super::arg;
use super::handle::miopenHandle_t;
use super::operands::{given, Given, Operands};
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::rope::Rope;

unsafe fn rotate(handle: miopenHandle_t, [y, x, cos, sin]: [Given; 4], is_backward: bool) -> Result<()> {
    let mut operands = Operands::default();
    let tensors = [operands.in_place(y, &["x", "dy"])?, operands.input(x)?, operands.input(cos)?, operands.input(sin)?];
    operands.run(arg::object("handle", handle)?, &Rope::new(tensors, is_backward)?, &[])
}

/// Rotates each pair of neighbours along the last axis: y[2i] = x[2i] cos[2i] - x[2i + 1] sin[2i], and
/// y[2i + 1] = x[2i + 1] cos[2i + 1] + x[2i] sin[2i + 1]. cos and sin have x's last axes, or 1 in their place, and
/// repeat along the others. y may be x.
#[no_mangle]
pub unsafe extern "C" fn miopenRoPEForward(
    handle: miopenHandle_t,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    cosDesc: miopenTensorDescriptor_t,
    cos: *const c_void,
    sinDesc: miopenTensorDescriptor_t,
    sin: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
) -> miopenStatus_t {
    guard("miopenRoPEForward", || {
        rotate(handle, [given!(yDesc, y), given!(xDesc, x), given!(cosDesc, cos), given!(sinDesc, sin)], false)
    })
}

/// The gradient of `miopenRoPEForward`. dx may be dy.
#[no_mangle]
pub unsafe extern "C" fn miopenRoPEBackward(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    cosDesc: miopenTensorDescriptor_t,
    cos: *const c_void,
    sinDesc: miopenTensorDescriptor_t,
    sin: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
) -> miopenStatus_t {
    guard("miopenRoPEBackward", || {
        rotate(handle, [given!(dxDesc, dx), given!(dyDesc, dy), given!(cosDesc, cos), given!(sinDesc, sin)], true)
    })
}
