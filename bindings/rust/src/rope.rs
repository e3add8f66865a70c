//! Rotary position embeddings.
//!
//! ```
//! let handle = miopen_rs::Handle::new()?;
//! let [x, cos, sin] = [[1f32, 2.], [0., 0.], [1., 1.]].map(|values| handle.tensor_from(&[2], &values).unwrap());
//! miopen_rs::rope::Rope { cos: &cos, sin: &sin }.forward(&x, &x)?;
//! assert_eq!(x.to_vec::<f32>()?, [-2., 1.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::rope::*;

use crate::ffi::call;
use crate::{Result, Tensor};

/// Rotates each pair of neighbours along the last axis. The tables have the data's last axes.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Rope<'a> {
    pub cos: &'a Tensor,
    pub sin: &'a Tensor,
}

impl Rope<'_> {
    /// y may be x.
    pub fn forward(&self, x: &Tensor, y: &Tensor) -> Result<()> {
        call!(miopenRoPEForward; y.handle(), [x], [self.cos], [self.sin], [y])
    }

    /// dx may be dy.
    pub fn backward(&self, dy: &Tensor, dx: &Tensor) -> Result<()> {
        call!(miopenRoPEBackward; dx.handle(), [dy], [self.cos], [self.sin], [dx])
    }
}
