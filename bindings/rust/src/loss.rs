//! The margin losses.
//!
//! ```
//! use miopen_rs::loss::{MultiMargin, Reduction};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let (x, target) = (handle.tensor_from(&[1, 2], &[1f32, 4.])?, handle.tensor_from(&[1], &[0i64])?);
//! let loss = handle.tensor_from(&[1], &[0f32])?;
//! MultiMargin { margin: 1., is_squared: false, weight: None }.forward(&x, &target, Reduction::Sum, &loss)?;
//! assert_eq!(loss.to_vec::<f32>()?, [2.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::loss::*;

use crate::ffi::{call, enumeration, NULL};
use crate::tensor::Optional;
use crate::{Result, Tensor};

enumeration! {
    /// With a sum or a mean, the loss is one element.
    #[allow(missing_docs)]
    Reduction {
        None = 0,
        Sum = 1,
        Mean = 2,
    }
}

/// log(1 + exp(-x * target))
pub fn soft_margin(x: &Tensor, target: &Tensor, reduction: Reduction, loss: &Tensor) -> Result<()> {
    call!(miopenSoftMarginLossForward; loss.handle(), [x], [target], [loss], reduction, NULL, 0)
}

/// The gradient of [`soft_margin`].
pub fn soft_margin_backward(
    x: &Tensor,
    target: &Tensor,
    reduction: Reduction,
    dloss: &Tensor,
    dx: &Tensor,
) -> Result<()> {
    call!(miopenSoftMarginLossBackward; dx.handle(), [x], [target], [dloss], [dx], reduction)
}

/// The multi-class hinge loss.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct MultiMargin<'a> {
    pub margin: f32,
    pub is_squared: bool,
    /// One for each class.
    pub weight: Option<&'a Tensor>,
}

impl MultiMargin<'_> {
    /// x is samples x classes, and `target` has an i64 for each sample.
    pub fn forward(&self, x: &Tensor, target: &Tensor, reduction: Reduction, loss: &Tensor) -> Result<()> {
        call!(miopenMultiMarginLossForward; loss.handle(), [x], [target], [self.weight], [loss], 1 + i64::from(self.is_squared),
            self.margin, reduction, NULL, 0)
    }
}
