//! Local response normalisation.

use std::ffi::{c_uint, c_void};
use std::mem::MaybeUninit;

use half::f16;

use super::arg::{self, c_enum};
use super::commands;
use super::handle::miopenHandle_t;
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::require;
use crate::ops::lrn::{workspace_bytes, Lrn, Mode, Problem};
use crate::runtime::{settings, Call, Operand, Scalar};
use crate::tensor::{DataType, Tensor};

/// Describes y = x * pow(S, -B), where S = K + A * (the mean of x * x over a window, with zeros outside the tensor).
pub type miopenLRNDescriptor_t = *mut Lrn;

/// Where the window lies.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenLRNMode_t {
    /// n x n positions of one channel.
    miopenLRNWithinChannel = 0,
    /// n channels at one position.
    miopenLRNCrossChannel = 1,
}

c_enum!(miopenLRNMode_t => Mode {
    miopenLRNWithinChannel => WithinChannel,
    miopenLRNCrossChannel => CrossChannel,
});

/// Makes a descriptor, which must be set before use.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateLRNDescriptor(lrnDesc: *mut miopenLRNDescriptor_t) -> miopenStatus_t {
    guard("miopenCreateLRNDescriptor", || arg::create("lrnDesc", lrnDesc, Lrn::default()))
}

/// Sets the mode, n, A, B and K. An even window reaches one further after its element than before it; with
/// MIOPEN_COMPAT=2.1, the reverse holds within a channel.
///
/// @param lrnN The size of the window
/// @param lrnAlpha A, in the formula of `miopenLRNDescriptor_t`
/// @param lrnBeta B
/// @param lrnK K
#[no_mangle]
pub unsafe extern "C" fn miopenSetLRNDescriptor(
    lrnDesc: miopenLRNDescriptor_t,
    mode: MaybeUninit<miopenLRNMode_t>,
    lrnN: c_uint,
    lrnAlpha: f64,
    lrnBeta: f64,
    lrnK: f64,
) -> miopenStatus_t {
    guard("miopenSetLRNDescriptor", || {
        let (lrn, mode) = (arg::object_mut("lrnDesc", lrnDesc)?, arg::enumeration("mode", mode)?);
        require!(arg::value("lrnN", lrnN) > 0, "lrnN", "is 0, but must be at least 1");
        let (alpha, beta) = (arg::value("lrnAlpha", lrnAlpha), arg::value("lrnBeta", lrnBeta));
        *lrn = Lrn { mode, size: lrnN, alpha, beta, k: arg::value("lrnK", lrnK) };
        Ok(())
    })
}

/// Reads the descriptor. Every output is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGetLRNDescriptor(
    lrnDesc: miopenLRNDescriptor_t,
    mode: *mut miopenLRNMode_t,
    lrnN: *mut c_uint,
    lrnAlpha: *mut f64,
    lrnBeta: *mut f64,
    lrnK: *mut f64,
) -> miopenStatus_t {
    guard("miopenGetLRNDescriptor", || {
        let lrn = arg::object("lrnDesc", lrnDesc)?;
        let (mode, size) = (arg::out("mode", mode)?, arg::out("lrnN", lrnN)?);
        arg::set_each(["lrnAlpha", "lrnBeta", "lrnK"], [lrnAlpha, lrnBeta, lrnK], [lrn.alpha, lrn.beta, lrn.k])?;
        mode.set(lrn.mode.into());
        size.set(lrn.size);
        Ok(())
    })
}

/// The size of the workspace, which holds S in y's type and at y's strides.
#[no_mangle]
pub unsafe extern "C" fn miopenLRNGetWorkSpaceSize(
    yDesc: miopenTensorDescriptor_t,
    workSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenLRNGetWorkSpaceSize", || {
        let bytes = workspace_bytes(arg::tensor("yDesc", yDesc)?)?;
        arg::out("workSpaceSize", workSpaceSize)?.set(bytes);
        Ok(())
    })
}

/// MIOpen never reads alpha and beta here, so its callers pass null, or with half tensors a half 1 and a half 0. Two
/// bytes of each tell those from floats, and no more may be read of a half.
unsafe fn scalars(lrn: &Lrn, x: &Tensor, [alpha, beta]: [*const c_void; 2]) -> [(&'static str, Scalar); 3] {
    let is = |pointer: *const c_void, half: f16| pointer.cast::<u16>().read_unaligned() == half.to_bits();
    let are_given = !alpha.is_null() && !beta.is_null();
    let are_halves = x.data_type() == DataType::Half && are_given && is(alpha, f16::ONE) && is(beta, f16::ZERO);
    let read = |name, pointer: *const c_void, plain: f32| {
        let is_float = !pointer.is_null() && !are_halves;
        (name, arg::value(name, if is_float { pointer.cast::<f32>().read_unaligned() } else { plain }).into())
    };
    [("coefficients", lrn.scalar()), read("alpha", alpha, 1.0), read("beta", beta, 0.0)]
}

/// y = alpha * lrn(x) + beta * y; y may not be x. With `do_backward` it saves S; otherwise the workspace may be null.
/// A null alpha is 1, and a null beta 0. With half tensors they may also point to a half 1 and a half 0; so a float
/// alpha whose low 16 bits are 0x3c00, with a beta whose low 16 bits are 0, counts as that pair.
#[no_mangle]
pub unsafe extern "C" fn miopenLRNForward(
    handle: miopenHandle_t,
    lrnDesc: miopenLRNDescriptor_t,
    alpha: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    beta: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    do_backward: bool,
    workSpace: *mut c_void,
) -> miopenStatus_t {
    guard("miopenLRNForward", || {
        let (handle, lrn) = (arg::object("handle", handle)?, arg::object("lrnDesc", lrnDesc)?);
        let (xDesc, yDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("yDesc", yDesc)?);
        let (x, y, saves_scales) = (arg::mem("x", x), arg::mem("y", y), arg::value("do_backward", do_backward));
        let problem = Problem::forward(lrn, settings::get().compat_2_1, xDesc, yDesc, saves_scales)?;
        commands::lrn(lrn, xDesc, false);
        let operands = [
            Operand::input("x", xDesc, x),
            Operand::output("y", yDesc, y),
            Operand::output("workSpace", yDesc, arg::mem("workSpace", workSpace)),
        ];
        let operands = if saves_scales { &operands[..] } else { &operands[..2] };
        handle.run(&problem, &Call { operands, scalars: &scalars(lrn, xDesc, [alpha, beta]) })
    })
}

/// dx = alpha * gradient + beta * dx, from the plain forward result and its workspace. dx may be x, but not dy or y.
/// alpha and beta are as in miopenLRNForward.
#[no_mangle]
pub unsafe extern "C" fn miopenLRNBackward(
    handle: miopenHandle_t,
    lrnDesc: miopenLRNDescriptor_t,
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
    workSpace: *const c_void,
) -> miopenStatus_t {
    guard("miopenLRNBackward", || {
        let (handle, lrn) = (arg::object("handle", handle)?, arg::object("lrnDesc", lrnDesc)?);
        let (yDesc, dyDesc) = (arg::tensor("yDesc", yDesc)?, arg::tensor("dyDesc", dyDesc)?);
        let (xDesc, dxDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("dxDesc", dxDesc)?);
        let (y, dy, dx) = (arg::mem("y", y), arg::mem("dy", dy), arg::mem("dx", dx));
        let problem = Problem::backward(lrn, settings::get().compat_2_1, yDesc, dyDesc, xDesc, dxDesc)?;
        commands::lrn(lrn, xDesc, true);
        let operands = [
            Operand::input("y", yDesc, y),
            Operand::input("dy", dyDesc, dy),
            Operand::input("x", xDesc, arg::mem("x", x)),
            Operand::output("dx", dxDesc, dx).in_place_of(&["x"]),
            Operand::input("workSpace", yDesc, arg::mem("workSpace", workSpace)),
        ];
        handle.run(&problem, &Call { operands: &operands, scalars: &scalars(lrn, xDesc, [alpha, beta]) })
    })
}

/// Frees a descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyLRNDescriptor(lrnDesc: miopenLRNDescriptor_t) -> miopenStatus_t {
    guard("miopenDestroyLRNDescriptor", || arg::destroy("lrnDesc", lrnDesc))
}
