//! Activation functions.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::arg::{self, c_enum};
use super::commands;
use super::handle::miopenHandle_t;
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::ops::activation::{Activation, Mode, Problem};
use crate::runtime::{Call, Operand};

/// An activation function and its parameters a, b and g.
pub type miopenActivationDescriptor_t = *mut Activation;

/// What an activation computes from x. NaN gives NaN in every mode, and the gradient at NaN is PyTorch's.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenActivationMode_t {
    /// x
    miopenActivationPASTHRU = 0,
    /// 1 / (1 + exp(-x))
    miopenActivationLOGISTIC = 1,
    /// b * tanh(a * x)
    miopenActivationTANH = 2,
    /// max(x, 0)
    miopenActivationRELU = 3,
    /// log(1 + exp(x))
    miopenActivationSOFTRELU = 4,
    /// abs(x)
    miopenActivationABS = 5,
    /// pow(a + b * x, g), and 0 where the base is not positive
    miopenActivationPOWER = 6,
    /// min(a, max(x, 0))
    miopenActivationCLIPPEDRELU = 7,
    /// x if it is positive, else a * x
    miopenActivationLEAKYRELU = 8,
    /// x if it is positive, else a * (exp(x) - 1)
    miopenActivationELU = 9,
    /// max(a, min(b, x))
    miopenActivationCLAMP = 10,
    /// x * (1 + erf(x / sqrt(2))) / 2. MIOpen lacks this and those that follow.
    miopenExtActivationGELU = 100,
    /// x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
    miopenExtActivationGELUTANH = 101,
    /// x / (1 + exp(-x))
    miopenExtActivationSILU = 102,
    /// x * min(max(x + 3, 0), 6) / 6
    miopenExtActivationHARDSWISH = 103,
}

c_enum!(miopenActivationMode_t => Mode {
    miopenActivationPASTHRU => PassThrough,
    miopenActivationLOGISTIC => Logistic,
    miopenActivationTANH => Tanh,
    miopenActivationRELU => Relu,
    miopenActivationSOFTRELU => SoftRelu,
    miopenActivationABS => Abs,
    miopenActivationPOWER => Power,
    miopenActivationCLIPPEDRELU => ClippedRelu,
    miopenActivationLEAKYRELU => LeakyRelu,
    miopenActivationELU => Elu,
    miopenActivationCLAMP => Clamp,
    miopenExtActivationGELU => Gelu,
    miopenExtActivationGELUTANH => GeluTanh,
    miopenExtActivationSILU => Silu,
    miopenExtActivationHARDSWISH => HardSwish,
});

/// Makes a descriptor that passes x through.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateActivationDescriptor(
    activDesc: *mut miopenActivationDescriptor_t,
) -> miopenStatus_t {
    guard("miopenCreateActivationDescriptor", || arg::create("activDesc", activDesc, Activation::default()))
}

/// Sets the mode and its parameters a, b and g.
///
/// @param activAlpha a, in the formulas of `miopenActivationMode_t`
/// @param activBeta b
/// @param activGamma g
#[no_mangle]
pub unsafe extern "C" fn miopenSetActivationDescriptor(
    activDesc: miopenActivationDescriptor_t,
    mode: MaybeUninit<miopenActivationMode_t>,
    activAlpha: f64,
    activBeta: f64,
    activGamma: f64,
) -> miopenStatus_t {
    guard("miopenSetActivationDescriptor", || {
        let activation = arg::object_mut("activDesc", activDesc)?;
        *activation = Activation {
            mode: arg::enumeration("mode", mode)?,
            alpha: arg::value("activAlpha", activAlpha),
            beta: arg::value("activBeta", activBeta),
            gamma: arg::value("activGamma", activGamma),
        };
        Ok(())
    })
}

/// Reads the descriptor. Every output is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGetActivationDescriptor(
    activDesc: miopenActivationDescriptor_t,
    mode: *mut miopenActivationMode_t,
    activAlpha: *mut f64,
    activBeta: *mut f64,
    activGamma: *mut f64,
) -> miopenStatus_t {
    guard("miopenGetActivationDescriptor", || {
        let activation = arg::object("activDesc", activDesc)?;
        let mode = arg::out("mode", mode)?;
        let parameters = [activation.alpha, activation.beta, activation.gamma];
        arg::set_each(["activAlpha", "activBeta", "activGamma"], [activAlpha, activBeta, activGamma], parameters)?;
        mode.set(activation.mode.into());
        Ok(())
    })
}

/// y = alpha * f(x) + beta * y. y may be x.
#[no_mangle]
pub unsafe extern "C" fn miopenActivationForward(
    handle: miopenHandle_t,
    activDesc: miopenActivationDescriptor_t,
    alpha: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    beta: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
) -> miopenStatus_t {
    guard("miopenActivationForward", || {
        let (handle, activation) = (arg::object("handle", handle)?, arg::object("activDesc", activDesc)?);
        let (alpha, beta) = (arg::scalar::<f32>("alpha", alpha)?, arg::scalar::<f32>("beta", beta)?);
        let (xDesc, yDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("yDesc", yDesc)?);
        let call = Call {
            operands: &[
                Operand::input("x", xDesc, arg::mem("x", x)),
                Operand::output("y", yDesc, arg::mem("y", y)).in_place_of(&["x"]),
            ],
            scalars: &[
                ("activation", activation.scalar(xDesc.data_type())),
                ("alpha", alpha.into()),
                ("beta", beta.into()),
            ],
        };
        commands::activation(activation, xDesc, false);
        handle.run(&Problem::forward(activation.mode, xDesc, yDesc)?, &call)
    })
}

/// dx = alpha * dy * f'(x) + beta * dx, where y is the plain forward result. dx may be dy, x or y.
#[no_mangle]
pub unsafe extern "C" fn miopenActivationBackward(
    handle: miopenHandle_t,
    activDesc: miopenActivationDescriptor_t,
    alpha: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *const c_void,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    beta: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
) -> miopenStatus_t {
    guard("miopenActivationBackward", || {
        let (handle, activation) = (arg::object("handle", handle)?, arg::object("activDesc", activDesc)?);
        let (alpha, beta) = (arg::scalar::<f32>("alpha", alpha)?, arg::scalar::<f32>("beta", beta)?);
        let (yDesc, dyDesc) = (arg::tensor("yDesc", yDesc)?, arg::tensor("dyDesc", dyDesc)?);
        let (xDesc, dxDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("dxDesc", dxDesc)?);
        let call = Call {
            operands: &[
                Operand::input("y", yDesc, arg::mem("y", y)),
                Operand::input("dy", dyDesc, arg::mem("dy", dy)),
                Operand::input("x", xDesc, arg::mem("x", x)),
                Operand::output("dx", dxDesc, arg::mem("dx", dx)).in_place_of(&["dy", "x", "y"]),
            ],
            scalars: &[
                ("activation", activation.scalar(xDesc.data_type())),
                ("alpha", alpha.into()),
                ("beta", beta.into()),
            ],
        };
        commands::activation(activation, xDesc, true);
        handle.run(&Problem::backward(activation.mode, yDesc, dyDesc, xDesc, dxDesc)?, &call)
    })
}

/// Frees a descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyActivationDescriptor(activDesc: miopenActivationDescriptor_t) -> miopenStatus_t {
    guard("miopenDestroyActivationDescriptor", || arg::destroy("activDesc", activDesc))
}
