//! The descriptors that only problems take.

use std::mem::MaybeUninit;

use crate::capi::arg;
use crate::capi::softmax::{miopenSoftmaxAlgorithm_t, miopenSoftmaxMode_t};
use crate::capi::status::{guard, miopenStatus_t};
use crate::error::require;
use crate::ops::find2::problem::{Mha, Softmax};
use crate::ops::softmax::{Algorithm, Mode};

/// The scale of attention's scores. MIOpen has no call that frees one.
pub type miopenMhaDescriptor_t = *mut Mha;
/// The arguments of `miopenSoftmaxForward_V2` that are no tensors. MIOpen has no call that frees one.
pub type miopenSoftmaxDescriptor_t = *mut Softmax;

/// What miopenTensorMhaMask points to.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenMhaMask_t {
    miopenMhaMaskNone = 0,
    /// Query i sees keys 0 to i.
    miopenMhaMaskCausal = 1,
}

/// Makes a descriptor with a scale of 1.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateMhaDescriptor(mhaDesc: *mut miopenMhaDescriptor_t) -> miopenStatus_t {
    guard("miopenCreateMhaDescriptor", || arg::create("mhaDesc", mhaDesc, Mha { scale: 1.0 }))
}

/// Sets the factor of Q K^T.
#[no_mangle]
pub unsafe extern "C" fn miopenSetMhaDescriptor(mhaDesc: miopenMhaDescriptor_t, scale: f32) -> miopenStatus_t {
    guard("miopenSetMhaDescriptor", || {
        let descriptor = arg::object_mut("mhaDesc", mhaDesc)?;
        require!(arg::value("scale", scale).is_finite(), "scale", "is {scale}, but must be finite");
        descriptor.scale = scale;
        Ok(())
    })
}

/// Reads the scale.
#[no_mangle]
pub unsafe extern "C" fn miopenGetMhaDescriptor(mhaDesc: miopenMhaDescriptor_t, scale: *mut f32) -> miopenStatus_t {
    guard("miopenGetMhaDescriptor", || arg::set_each(["scale"], [scale], [arg::object("mhaDesc", mhaDesc)?.scale]))
}

/// Makes a descriptor of the plain softmax over channels.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateSoftmaxDescriptor(softmaxDesc: *mut miopenSoftmaxDescriptor_t) -> miopenStatus_t {
    guard("miopenCreateSoftmaxDescriptor", || {
        arg::create(
            "softmaxDesc",
            softmaxDesc,
            Softmax { alpha: 1.0, beta: 0.0, algorithm: Algorithm::Plain, mode: Mode::Channel },
        )
    })
}

/// Sets the descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenSetSoftmaxDescriptor(
    softmaxDesc: miopenSoftmaxDescriptor_t,
    alpha: f32,
    beta: f32,
    algorithm: MaybeUninit<miopenSoftmaxAlgorithm_t>,
    mode: MaybeUninit<miopenSoftmaxMode_t>,
) -> miopenStatus_t {
    guard("miopenSetSoftmaxDescriptor", || {
        let (algorithm, mode) = (arg::enumeration("algorithm", algorithm)?, arg::enumeration("mode", mode)?);
        *arg::object_mut("softmaxDesc", softmaxDesc)? =
            Softmax { alpha: arg::value("alpha", alpha), beta: arg::value("beta", beta), algorithm, mode };
        Ok(())
    })
}

/// Reads the descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenGetSoftmaxDescriptor(
    softmaxDesc: miopenSoftmaxDescriptor_t,
    alpha: *mut f32,
    beta: *mut f32,
    algorithm: *mut miopenSoftmaxAlgorithm_t,
    mode: *mut miopenSoftmaxMode_t,
) -> miopenStatus_t {
    guard("miopenGetSoftmaxDescriptor", || {
        let (it, algorithm, mode) =
            (arg::object("softmaxDesc", softmaxDesc)?, arg::out("algorithm", algorithm)?, arg::out("mode", mode)?);
        arg::set_each(["alpha", "beta"], [alpha, beta], [it.alpha, it.beta])?;
        algorithm.set(it.algorithm.into());
        mode.set(it.mode.into());
        Ok(())
    })
}
