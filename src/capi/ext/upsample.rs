//! Resizing planes.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::capi::arg::{self, c_enum};
use crate::capi::handle::miopenHandle_t;
use crate::capi::operands::{given, Operands};
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::ops::upsample::{Mode, Upsample};

/// Where output i of m lies among n inputs.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenExtUpsampleMode_t {
    /// At floor(i n / m).
    miopenExtUpsampleNearest = 0,
    /// At (i + 1/2) n / m - 1/2, kept within the inputs.
    miopenExtUpsampleBilinear = 1,
    /// At i (n - 1) / (m - 1).
    miopenExtUpsampleBilinearAlignCorners = 2,
}

c_enum!(miopenExtUpsampleMode_t => Mode {
    miopenExtUpsampleNearest => Nearest,
    miopenExtUpsampleBilinear => Bilinear,
    miopenExtUpsampleBilinearAlignCorners => BilinearCorners,
});

/// Resizes each plane of x, which is N x C x [H x] W, to the size that y has. That may also be smaller.
#[no_mangle]
pub unsafe extern "C" fn miopenExtUpsampleForward(
    handle: miopenHandle_t,
    mode: MaybeUninit<miopenExtUpsampleMode_t>,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
) -> miopenStatus_t {
    guard("miopenExtUpsampleForward", || {
        let mut operands = Operands::default();
        let tensors = [operands.input(given!(xDesc, x))?, operands.output(given!(yDesc, y))?];
        operands.run(
            arg::object("handle", handle)?,
            &Upsample::new(tensors, arg::enumeration("mode", mode)?, false)?,
            &[],
        )
    })
}

/// The gradient of `miopenExtUpsampleForward`.
#[no_mangle]
pub unsafe extern "C" fn miopenExtUpsampleBackward(
    handle: miopenHandle_t,
    mode: MaybeUninit<miopenExtUpsampleMode_t>,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
) -> miopenStatus_t {
    guard("miopenExtUpsampleBackward", || {
        let mut operands = Operands::default();
        let tensors = [operands.output(given!(dxDesc, dx))?, operands.input(given!(dyDesc, dy))?];
        operands.run(
            arg::object("handle", handle)?,
            &Upsample::new(tensors, arg::enumeration("mode", mode)?, true)?,
            &[],
        )
    })
}
