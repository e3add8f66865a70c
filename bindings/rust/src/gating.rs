//! The gated linear unit, and the gradients of PReLU.
//!
//! ```
//! let handle = miopen_rs::Handle::new()?;
//! let (x, y) = (handle.tensor_from(&[2], &[6f32, 0.])?, handle.tensor_from(&[1], &[0f32])?);
//! miopen_rs::gating::glu(&x, 0, &y)?;
//! assert!((y.to_vec::<f32>()?[0] - 3.).abs() < 1e-5);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::gating::*;

use crate::error::require;
use crate::ffi::{call, NULL};
use crate::tensor::Optional;
use crate::{Result, Tensor};

/// Splits an axis of x into halves a and b: y = a / (1 + exp(-b)).
pub fn glu(x: &Tensor, axis: usize, y: &Tensor) -> Result<()> {
    require!(axis < x.descriptor().lengths().len(), "axis: is {axis}, but x has fewer");
    call!(miopenGLUForward; y.handle(), [x], [y], axis)
}

/// The gradient of [`glu`].
pub fn glu_backward(x: &Tensor, axis: usize, dy: &Tensor, dx: &Tensor) -> Result<()> {
    require!(axis < x.descriptor().lengths().len(), "axis: is {axis}, but x has fewer");
    call!(miopenGLUBackward; dx.handle(), [x], [dy], [dx], axis)
}

/// The gradients of x > 0 ? x : weight * x, with one weight in all or one for each channel.
pub fn prelu_backward(x: &Tensor, weight: &Tensor, dy: &Tensor, dx: &Tensor, dweight: Option<&Tensor>) -> Result<()> {
    call!(miopenPReLUBackward; dx.handle(), NULL, 0, [x], [weight], [dy], [dx], [dweight])
}
