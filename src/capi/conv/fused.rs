//! A convolution with its bias and activation in one call.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::algorithms::miopenConvFwdAlgorithm_t;
use super::descriptor::miopenConvolutionDescriptor_t;
use super::ConvArgs;
use crate::capi::activation::miopenActivationDescriptor_t;
use crate::capi::arg;
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::ops::conv::fused::{Fused, Input};
use crate::ops::conv::problem::Direction;
use crate::ops::conv::request::Workspace;

/// y = activation(alpha1 * conv(x, w) + alpha2 * z + bias), with one bias for each channel. A null alpha means 1, and a
/// null z drops its term, as does a null bias with a null biasDesc. z may be y. The algorithm and the workspace are
/// hints.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBiasActivationForward(
    handle: miopenHandle_t,
    alpha1: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    convDesc: miopenConvolutionDescriptor_t,
    algo: MaybeUninit<miopenConvFwdAlgorithm_t>,
    workspace: *mut c_void,
    workspaceSizeInBytes: usize,
    alpha2: *const c_void,
    zDesc: miopenTensorDescriptor_t,
    z: *const c_void,
    biasDesc: miopenTensorDescriptor_t,
    bias: *const c_void,
    activationDesc: miopenActivationDescriptor_t,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
) -> miopenStatus_t {
    guard("miopenConvolutionBiasActivationForward", || {
        let args = ConvArgs::new(Direction::Forward, handle, convDesc, [xDesc, wDesc, yDesc])?;
        let (buffers, hint) = (args.buffers([x, w, y]), arg::enumeration("algo", algo)?);
        let bytes = arg::value("workspaceSizeInBytes", workspaceSizeInBytes);
        let workspace = Workspace::new("workspace", arg::mem("workspace", workspace), bytes);
        let factor =
            |name, pointer: *const c_void| arg::optional_object(name, pointer.cast::<f32>()).map_or(1.0, |f| *f);
        let mut fused = Fused::new(args.request, factor("alpha1", alpha1));
        let (alpha2, z) = (factor("alpha2", alpha2), arg::mem("z", z));
        if z.is_null() {
            arg::value("zDesc", zDesc);
        } else {
            fused.add_z("zDesc", Input { name: "z", tensor: arg::any_tensor("zDesc", zDesc)?, mem: z }, alpha2)?;
        }
        let bias = arg::mem("bias", bias);
        if bias.is_null() && biasDesc.is_null() {
            arg::value("biasDesc", biasDesc);
        } else {
            fused
                .add_bias("biasDesc", Input { name: "bias", tensor: arg::tensor("biasDesc", biasDesc)?, mem: bias })?;
        }
        fused.add_activation(*arg::object("activationDesc", activationDesc)?);
        args.handle.with(|engine| fused.run(engine, hint, buffers, workspace))
    })
}
