//! Softmax and its logarithm.
//!
//! ```
//! let x = miopen_rs::Handle::new()?.tensor_from(&[1, 2], &[3f32, 3.])?;
//! miopen_rs::softmax::Softmax::OVER_CHANNELS.forward(&x, &x)?;
//! assert!(x.to_vec::<f32>()?.iter().all(|p| (p - 0.5).abs() < 1e-6));
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::softmax::*;

use crate::ffi::{call, enumeration};
use crate::{Output, Result, Tensor};

enumeration! {
    /// What is computed.
    Algorithm {
        /// The same as `Accurate`.
        Fast = 0,
        /// exp(x) over the group's sum of those.
        Accurate = 1,
        /// Its logarithm.
        Log = 2,
    }
}

enumeration! {
    /// Which values form a group.
    Mode {
        /// All those of an image.
        Instance = 0,
        /// The channels at one position of an image.
        Channel = 1,
    }
}

/// One kind of softmax.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Softmax {
    pub algorithm: Algorithm,
    pub mode: Mode,
}

impl Softmax {
    /// The usual one.
    pub const OVER_CHANNELS: Self = Self { algorithm: Algorithm::Accurate, mode: Mode::Channel };

    /// y may be x.
    pub fn forward<'a>(&self, x: &Tensor, y: impl Into<Output<'a>>) -> Result<()> {
        let Output { tensor: y, alpha, beta } = y.into();
        call!(miopenSoftmaxForward_V2; y.handle(), &alpha, [x], &beta, [y], self.algorithm, self.mode)
    }

    /// dx may be y or dy.
    pub fn backward<'a>(&self, y: &Tensor, dy: &Tensor, dx: impl Into<Output<'a>>) -> Result<()> {
        let Output { tensor: dx, alpha, beta } = dx.into();
        call!(miopenSoftmaxBackward_V2; dx.handle(), &alpha, [y], [dy], &beta, [dx], self.algorithm, self.mode)
    }
}
