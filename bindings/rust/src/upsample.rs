//! Nearest and bilinear resizing.
//!
//! ```
//! let handle = miopen_rs::Handle::new()?;
//! let (x, y) = (handle.tensor_from(&[1, 1, 2], &[1f32, 2.])?, handle.tensor_from(&[1, 1, 4], &[0f32; 4])?);
//! miopen_rs::upsample::Mode::Nearest.forward(&x, &y)?;
//! assert_eq!(y.to_vec::<f32>()?, [1., 1., 2., 2.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::ext::upsample::*;

use crate::ffi::{call, enumeration};
use crate::{Result, Tensor};

enumeration! {
    /// Where an output lies among the inputs, as in PyTorch.
    #[allow(missing_docs)]
    Mode {
        Nearest = 0,
        Bilinear = 1,
        BilinearAlignCorners = 2,
    }
}

impl Mode {
    /// Resizes each plane of x to the size that y has.
    pub fn forward(self, x: &Tensor, y: &Tensor) -> Result<()> {
        call!(miopenExtUpsampleForward; y.handle(), self, [x], [y])
    }

    /// The gradient.
    pub fn backward(self, dy: &Tensor, dx: &Tensor) -> Result<()> {
        call!(miopenExtUpsampleBackward; dx.handle(), self, [dy], [dx])
    }
}
