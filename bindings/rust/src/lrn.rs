//! Local response normalisation.
//!
//! ```
//! let x = miopen_rs::Handle::new()?.tensor_from(&[1, 1, 1, 1], &[3f32])?;
//! let y = x.empty_like()?;
//! miopen_rs::lrn::Lrn { across_channels: true, size: 1, alpha: 1.0, beta: 0.5, k: 16.0 }.forward(&x, &y, None)?;
//! assert!((y.to_vec::<f32>()?[0] - 0.6).abs() < 1e-6);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::lrn::*;

use crate::ffi::{call, create, query, Object, NULL};
use crate::{Buffer, Output, Result, Tensor};

/// y = x * pow(k + alpha * (the mean of x * x over a window), -beta)
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Lrn {
    /// The window is `size` channels at one position. Otherwise it is `size` by `size` positions of one channel.
    pub across_channels: bool,
    pub size: usize,
    pub alpha: f64,
    pub beta: f64,
    pub k: f64,
}

impl Lrn {
    fn descriptor(&self) -> Result<Object> {
        let object = create!(miopenCreateLRNDescriptor, miopenDestroyLRNDescriptor;)?;
        call!(miopenSetLRNDescriptor; &object, self.across_channels, self.size, self.alpha, self.beta, self.k)?;
        Ok(object)
    }

    /// A buffer for the scales that the backward pass needs.
    pub fn scales_for(&self, y: &Tensor) -> Result<Buffer> {
        y.buffer().handle().buffer(query!(miopenLRNGetWorkSpaceSize; y.described(),)?)
    }

    /// Saves the scales if there is a buffer for them.
    pub fn forward<'a>(&self, x: &Tensor, y: impl Into<Output<'a>>, scales: Option<&Buffer>) -> Result<()> {
        let (Output { tensor: y, alpha, beta }, descriptor) = (y.into(), self.descriptor()?);
        let pointer = scales.map_or(NULL, Buffer::pointer);
        call!(miopenLRNForward; y.handle(), &descriptor, &alpha, [x], &beta, [y], scales.is_some(), pointer)
    }

    /// From the result and the scales of the forward call.
    pub fn backward<'a>(
        &self,
        x: &Tensor,
        y: &Tensor,
        dy: &Tensor,
        scales: &Buffer,
        dx: impl Into<Output<'a>>,
    ) -> Result<()> {
        let (Output { tensor: dx, alpha, beta }, descriptor) = (dx.into(), self.descriptor()?);
        call!(miopenLRNBackward; dx.handle(), &descriptor, &alpha, [y], [dy], [x], &beta, [dx], scales.pointer())
    }
}
