//! Dropout.
//!
//! ```
//! use miopen_rs::dropout::{Dropout, Masks};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let (x, mask) = (handle.tensor_from(&[100], &[1f32; 100])?, handle.tensor_from(&[100], &[0i8; 100])?);
//! Dropout::new(&handle, 0.5, 1234, Masks::Fresh)?.forward(&x, &x, &mask)?;
//! let kept = mask.to_vec::<i8>()?;
//! assert!(kept.contains(&0) && kept.contains(&1));
//! assert!(x.to_vec::<f32>()?.iter().zip(kept).all(|(&y, kept)| y == 2.0 * f32::from(kept)));
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::dropout::*;

use crate::ffi::{call, create, query, Object};
use crate::{Buffer, Handle, Result, Tensor};

/// Where the forward pass gets its mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masks {
    /// It draws a new one each time.
    Fresh,
    /// It draws the same one each time.
    Repeated,
    /// It reads the caller's.
    Given,
}

/// y = x / (1 - rate) where the mask is 1, and 0 where it is 0. A mask has a byte for each element, in row-major order.
#[derive(Debug)]
pub struct Dropout {
    pub(crate) object: Object,
    states: Buffer,
}

impl Dropout {
    /// `rate` is the chance that an element is dropped.
    pub fn new(handle: &Handle, rate: f32, seed: u64, masks: Masks) -> Result<Self> {
        let states = handle.buffer(query!(miopenDropoutGetStatesSize; handle.object(),)?)?;
        let object = create!(miopenCreateDropoutDescriptor, miopenDestroyDropoutDescriptor;)?;
        call!(miopenSetDropoutDescriptor; &object, handle.object(), rate, {states}, seed, masks == Masks::Given,
            masks == Masks::Fresh, 0)?;
        Ok(Self { object, states })
    }

    /// Six 32-bit words for each XORWOW generator.
    pub fn states(&self) -> &Buffer {
        &self.states
    }

    /// Writes the mask, unless it is given. y may be x.
    pub fn forward(&self, x: &Tensor, y: &Tensor, mask: &Tensor) -> Result<()> {
        call!(miopenDropoutForward; y.handle(), &self.object, x.described(), [x], [y], {mask.buffer()})
    }

    /// Applies the forward call's mask. dx may be dy.
    pub fn backward(&self, dy: &Tensor, dx: &Tensor, mask: &Tensor) -> Result<()> {
        call!(miopenDropoutBackward; dx.handle(), &self.object, dy.described(), [dy], [dx], {mask.buffer()})
    }
}
