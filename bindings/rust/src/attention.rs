//! Scaled dot-product attention.
//!
//! ```
//! use miopen_rs::attention::{Attention, Mask};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let (zeros, v) = (handle.tensor_from(&[1, 1, 2, 1], &[0f32; 2])?, handle.tensor_from(&[1, 1, 2, 1], &[2f32, 4.])?);
//! let o = v.empty_like()?;
//! Attention { mask: Mask::Causal, ..Attention::new(&zeros, &zeros, &v) }.forward(&o, None)?;
//! assert!(o.to_vec::<f32>()?.iter().zip([2., 3.]).all(|(o, want)| (o - want).abs() < 1e-5));
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::ext::attention::*;

use crate::ffi::{call, enumeration};
use crate::tensor::Optional;
use crate::{Result, Tensor};

enumeration! {
    /// Which keys a query sees.
    Mask {
        /// All of them.
        Full = 0,
        /// Query i sees keys 0 to i.
        Causal = 1,
        /// The last query sees all keys, and each before it one fewer.
        CausalFromEnd = 2,
    }
}

/// softmax(scale * q k^T + bias) v. The tensors are batch x heads x length x head size, with any strides.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    pub q: &'a Tensor,
    pub k: &'a Tensor,
    pub v: &'a Tensor,
    /// Batch x heads x queries x keys, or 1 in place of any of those.
    pub bias: Option<&'a Tensor>,
    pub mask: Mask,
    pub scale: f32,
}

impl<'a> Attention<'a> {
    /// With no mask, and a scale of 1 / sqrt(head size).
    pub fn new(q: &'a Tensor, k: &'a Tensor, v: &'a Tensor) -> Self {
        let size = *q.descriptor().lengths().last().expect("a tensor has an axis");
        Self { q, k, v, bias: None, mask: Mask::Full, scale: (size as f32).sqrt().recip() }
    }

    /// `stats` is batch x heads x queries x 2 floats, for the backward pass.
    pub fn forward(&self, o: &Tensor, stats: Option<&Tensor>) -> Result<()> {
        call!(miopenExtAttentionForward; o.handle(), self.mask, self.scale, [self.q], [self.k], [self.v], [self.bias], [o],
            [stats])
    }

    /// From what `forward` wrote, and the gradient of o.
    pub fn backward(&self, o: &Tensor, stats: &Tensor, d_o: &Tensor, [dq, dk, dv]: [&Tensor; 3]) -> Result<()> {
        call!(miopenExtAttentionBackward; dq.handle(), self.mask, self.scale, [self.q], [self.k], [self.v], [self.bias],
            [o], [stats], [d_o], [dq], [dk], [dv])
    }
}
