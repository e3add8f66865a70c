//! Scaled dot-product attention.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::capi::arg::{self, c_enum};
use crate::capi::commands;
use crate::capi::handle::miopenHandle_t;
use crate::capi::operands::{given, Given, Operands};
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::{require, Result};
use crate::ops::attention::{Attention, Backward, Causal, Forward};

/// Which keys a query sees.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenExtAttentionMask_t {
    /// All of them.
    miopenExtAttentionFull = 0,
    /// Query i sees keys 0 to i, as with PyTorch's is_causal.
    miopenExtAttentionCausal = 1,
    /// The last query sees all keys, and each before it one fewer, as when earlier keys come from a cache.
    miopenExtAttentionCausalFromEnd = 2,
}

c_enum!(miopenExtAttentionMask_t => Causal {
    miopenExtAttentionFull => No,
    miopenExtAttentionCausal => FromStart,
    miopenExtAttentionCausalFromEnd => FromEnd,
});

unsafe fn attention(
    operands: &mut Operands,
    mask: MaybeUninit<miopenExtAttentionMask_t>,
    scale: f32,
    [q, k, v, bias]: [Given; 4],
) -> Result<Attention> {
    require!(arg::value("scale", scale).is_finite(), "scale", "is {scale}, but must be finite");
    let inputs = [operands.input(q)?, operands.input(k)?, operands.input(v)?];
    Attention::new(inputs, operands.input_if(bias.is_described(), bias)?, arg::enumeration("mask", mask)?, scale)
}

/// o = softmax(scale * q k^T + bias) v, for each head. The tensors are batch x heads x length x head size, with any
/// strides, in float, half or bfloat16. k and v may have fewer heads than q: neighbouring query heads then share one.
/// Head sizes go up to 512, and v's may differ from k's. A query that sees no key gives zeros.
///
/// @param scale Usually 1 / sqrt(head size)
/// @param bias Batch x heads x queries x keys, or 1 in place of any of those, in float or in q's type. -Inf hides a
/// key. With biasDesc and bias both null, there is none
/// @param stats Null, or gets what `miopenExtAttentionBackward` needs: batch x heads x queries x 2 floats, which are
/// each query's greatest score, and 1 / sum(exp(score - greatest))
#[no_mangle]
pub unsafe extern "C" fn miopenExtAttentionForward(
    handle: miopenHandle_t,
    mask: MaybeUninit<miopenExtAttentionMask_t>,
    scale: f32,
    qDesc: miopenTensorDescriptor_t,
    q: *const c_void,
    kDesc: miopenTensorDescriptor_t,
    k: *const c_void,
    vDesc: miopenTensorDescriptor_t,
    v: *const c_void,
    biasDesc: miopenTensorDescriptor_t,
    bias: *const c_void,
    oDesc: miopenTensorDescriptor_t,
    o: *mut c_void,
    statsDesc: miopenTensorDescriptor_t,
    stats: *mut c_void,
) -> miopenStatus_t {
    guard("miopenExtAttentionForward", || {
        let operands = &mut Operands::default();
        let attention = attention(
            operands,
            mask,
            scale,
            [given!(qDesc, q), given!(kDesc, k), given!(vDesc, v), given!(biasDesc, bias)],
        )?;
        commands::attention(&attention, false);
        let forward = Forward::new(
            attention,
            operands.output(given!(oDesc, o))?,
            operands.optional_output(given!(statsDesc, stats))?,
        )?;
        operands.run(arg::object("handle", handle)?, &forward, &[("scale", scale.into())])
    })
}

/// The gradients of `miopenExtAttentionForward`, from the o and stats that it wrote. Head sizes go up to 256. The bias
/// gets no gradient.
#[no_mangle]
pub unsafe extern "C" fn miopenExtAttentionBackward(
    handle: miopenHandle_t,
    mask: MaybeUninit<miopenExtAttentionMask_t>,
    scale: f32,
    qDesc: miopenTensorDescriptor_t,
    q: *const c_void,
    kDesc: miopenTensorDescriptor_t,
    k: *const c_void,
    vDesc: miopenTensorDescriptor_t,
    v: *const c_void,
    biasDesc: miopenTensorDescriptor_t,
    bias: *const c_void,
    oDesc: miopenTensorDescriptor_t,
    o: *const c_void,
    statsDesc: miopenTensorDescriptor_t,
    stats: *const c_void,
    dODesc: miopenTensorDescriptor_t,
    dO: *const c_void,
    dqDesc: miopenTensorDescriptor_t,
    dq: *mut c_void,
    dkDesc: miopenTensorDescriptor_t,
    dk: *mut c_void,
    dvDesc: miopenTensorDescriptor_t,
    dv: *mut c_void,
) -> miopenStatus_t {
    guard("miopenExtAttentionBackward", || {
        let operands = &mut Operands::default();
        let attention = attention(
            operands,
            mask,
            scale,
            [given!(qDesc, q), given!(kDesc, k), given!(vDesc, v), given!(biasDesc, bias)],
        )?;
        commands::attention(&attention, true);
        let [o, stats, d_o] =
            [given!(oDesc, o), given!(statsDesc, stats), given!(dODesc, dO)].map(|it| operands.input(it));
        let [dq, dk, dv] = [given!(dqDesc, dq), given!(dkDesc, dk), given!(dvDesc, dv)].map(|it| operands.output(it));
        let backward = Backward::new(attention, [o?, d_o?], stats?, [dq?, dk?, dv?])?;
        operands.run(arg::object("handle", handle)?, &backward, &[("scale", scale.into())])
    })
}
