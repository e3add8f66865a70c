//! Softmax.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::arg::{self, c_enum};
use super::commands;
use super::handle::miopenHandle_t;
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::softmax::{Algorithm, Mode, Problem};
use crate::runtime::{Call, Operand};

/// What softmax computes. m is the largest x of the group.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenSoftmaxAlgorithm_t {
    /// The same as MIOPEN_SOFTMAX_ACCURATE.
    MIOPEN_SOFTMAX_FAST = 0,
    /// exp(x - m) / sum(exp(x - m))
    MIOPEN_SOFTMAX_ACCURATE = 1,
    /// x - m - log(sum(exp(x - m)))
    MIOPEN_SOFTMAX_LOG = 2,
}

c_enum!(miopenSoftmaxAlgorithm_t => Algorithm {
    MIOPEN_SOFTMAX_ACCURATE => Plain,
    MIOPEN_SOFTMAX_LOG => Logarithm,
    MIOPEN_SOFTMAX_FAST => Fast,
});

/// Which values form a group.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenSoftmaxMode_t {
    /// All those of an image.
    MIOPEN_SOFTMAX_MODE_INSTANCE = 0,
    /// The channels at one position of an image.
    MIOPEN_SOFTMAX_MODE_CHANNEL = 1,
}

c_enum!(miopenSoftmaxMode_t => Mode {
    MIOPEN_SOFTMAX_MODE_INSTANCE => Instance,
    MIOPEN_SOFTMAX_MODE_CHANNEL => Channel,
});

/// y = alpha * softmax(x) + beta * y, over the channels. y may be x.
#[no_mangle]
pub unsafe extern "C" fn miopenSoftmaxForward(
    handle: miopenHandle_t,
    alpha: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    beta: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
) -> miopenStatus_t {
    guard("miopenSoftmaxForward", || {
        forward(handle, (Algorithm::Plain, Mode::Channel), [alpha, beta], (xDesc, x), (yDesc, y))
    })
}

/// dx = alpha * y * (dy - sum(dy * y)) + beta * dx, over the channels. dx may be dy or y.
#[no_mangle]
pub unsafe extern "C" fn miopenSoftmaxBackward(
    handle: miopenHandle_t,
    alpha: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *const c_void,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    beta: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
) -> miopenStatus_t {
    guard("miopenSoftmaxBackward", || {
        backward(handle, (Algorithm::Plain, Mode::Channel), [alpha, beta], (yDesc, y), (dyDesc, dy), (dxDesc, dx))
    })
}

/// Like miopenSoftmaxForward, with a choice of algorithm and mode.
#[no_mangle]
pub unsafe extern "C" fn miopenSoftmaxForward_V2(
    handle: miopenHandle_t,
    alpha: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    beta: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    algorithm: MaybeUninit<miopenSoftmaxAlgorithm_t>,
    mode: MaybeUninit<miopenSoftmaxMode_t>,
) -> miopenStatus_t {
    guard("miopenSoftmaxForward_V2", || {
        let kind = (arg::enumeration("algorithm", algorithm)?, arg::enumeration("mode", mode)?);
        forward(handle, kind, [alpha, beta], (xDesc, x), (yDesc, y))
    })
}

/// Like miopenSoftmaxBackward, with a choice of algorithm and mode. y is the plain result of that forward call.
#[no_mangle]
pub unsafe extern "C" fn miopenSoftmaxBackward_V2(
    handle: miopenHandle_t,
    alpha: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *const c_void,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    beta: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    algorithm: MaybeUninit<miopenSoftmaxAlgorithm_t>,
    mode: MaybeUninit<miopenSoftmaxMode_t>,
) -> miopenStatus_t {
    guard("miopenSoftmaxBackward_V2", || {
        let kind = (arg::enumeration("algorithm", algorithm)?, arg::enumeration("mode", mode)?);
        backward(handle, kind, [alpha, beta], (yDesc, y), (dyDesc, dy), (dxDesc, dx))
    })
}

type Input = (miopenTensorDescriptor_t, *const c_void);
type Output = (miopenTensorDescriptor_t, *mut c_void);

unsafe fn forward(
    handle: miopenHandle_t,
    (algorithm, mode): (Algorithm, Mode),
    [alpha, beta]: [*const c_void; 2],
    (xDesc, x): Input,
    (yDesc, y): Output,
) -> Result<()> {
    let handle = arg::object("handle", handle)?;
    let (alpha, beta) = (arg::scalar::<f32>("alpha", alpha)?, arg::scalar::<f32>("beta", beta)?);
    let (xDesc, yDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("yDesc", yDesc)?);
    let call = Call {
        operands: &[
            Operand::input("x", xDesc, arg::mem("x", x)),
            Operand::output("y", yDesc, arg::mem("y", y)).in_place_of(&["x"]),
        ],
        scalars: &[("alpha", alpha.into()), ("beta", beta.into())],
    };
    commands::softmax(algorithm, mode, xDesc, [alpha, beta], false);
    handle.run(&Problem::forward(algorithm, mode, xDesc, yDesc)?, &call)
}

unsafe fn backward(
    handle: miopenHandle_t,
    (algorithm, mode): (Algorithm, Mode),
    [alpha, beta]: [*const c_void; 2],
    (yDesc, y): Input,
    (dyDesc, dy): Input,
    (dxDesc, dx): Output,
) -> Result<()> {
    let handle = arg::object("handle", handle)?;
    let (alpha, beta) = (arg::scalar::<f32>("alpha", alpha)?, arg::scalar::<f32>("beta", beta)?);
    let (yDesc, dyDesc) = (arg::tensor("yDesc", yDesc)?, arg::tensor("dyDesc", dyDesc)?);
    let dxDesc = arg::tensor("dxDesc", dxDesc)?;
    let call = Call {
        operands: &[
            Operand::input("y", yDesc, arg::mem("y", y)),
            Operand::input("dy", dyDesc, arg::mem("dy", dy)),
            Operand::output("dx", dxDesc, arg::mem("dx", dx)).in_place_of(&["dy", "y"]),
        ],
        scalars: &[("alpha", alpha.into()), ("beta", beta.into())],
    };
    commands::softmax(algorithm, mode, yDesc, [alpha, beta], true);
    handle.run(&Problem::backward(algorithm, mode, yDesc, dyDesc, dxDesc)?, &call)
}
