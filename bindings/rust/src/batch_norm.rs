//! Batch normalisation.
//!
//! ```
//! use miopen_rs::batch_norm::{BatchNorm, Mode};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let x = handle.tensor_from(&[2, 1, 1, 1], &[1f32, 3.])?;
//! let (scale, bias) = (handle.tensor_from(&[1; 4], &[2f32])?, handle.tensor_from(&[1; 4], &[10f32])?);
//! BatchNorm { mode: Mode::Spatial, epsilon: 1e-9, scale: &scale, bias: &bias }.training(&x, &x, None, None)?;
//! assert!(x.to_vec::<f32>()?.iter().zip([8., 12.]).all(|(y, want)| (y - want).abs() < 1e-5));
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::batch_norm::*;
use MIOpen::capi::ext::norms::{miopenExtBatchNormAddBackward, miopenExtBatchNormAddForward};

use crate::activation::Activation;
use crate::ffi::{call, enumeration};
use crate::tensor::{pointers, Optional};
use crate::{Output, Result, Tensor};

enumeration! {
    /// Which values share a mean and a variance.
    Mode {
        /// Those at one position of each image: parameters are 1 x C x \[D x\] H x W.
        PerActivation = 0,
        /// All those of a channel: parameters are 1 x C x \[1 x\] 1 x 1.
        Spatial = 1,
    }
}

/// y = scale * (x - mean) / sqrt(variance + epsilon) + bias. All parameters and statistics lie like `scale`.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm<'a> {
    pub mode: Mode,
    pub epsilon: f64,
    pub scale: &'a Tensor,
    pub bias: &'a Tensor,
}

/// The statistics of many batches.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Running<'a> {
    pub mean: &'a Tensor,
    pub variance: &'a Tensor,
    /// The weight that training gives to the newest batch.
    pub momentum: f64,
}

/// What training keeps of one batch for the backward pass.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Saved<'a> {
    pub mean: &'a Tensor,
    pub inverse_deviation: &'a Tensor,
}

impl BatchNorm<'_> {
    /// With the batch's own statistics, which move `running` and are written to `saved`. y may be x.
    pub fn training<'a>(
        &self,
        x: &Tensor,
        y: impl Into<Output<'a>>,
        running: Option<Running>,
        saved: Option<Saved>,
    ) -> Result<()> {
        let (Output { tensor: y, alpha, beta }, momentum) = (y.into(), running.map_or(0.0, |it| it.momentum));
        let running = pointers(running.map(|it| [it.mean, it.variance]));
        let saved = pointers(saved.map(|it| [it.mean, it.inverse_deviation]));
        call!(miopenBatchNormalizationForwardTraining; y.handle(), self.mode, &alpha, &beta, [x], [y], [self.scale],
            self.bias.pointer(), momentum, running[0], running[1], self.epsilon, saved[0], saved[1])
    }

    /// With the running statistics, or else the batch's own. y may be x.
    pub fn inference<'a>(&self, x: &Tensor, y: impl Into<Output<'a>>, running: Option<Running>) -> Result<()> {
        let Output { tensor: y, alpha, beta } = y.into();
        let running = pointers(running.map(|it| [it.mean, it.variance]));
        call!(miopenBatchNormalizationForwardInference; y.handle(), self.mode, &alpha, &beta, [x], [y], [self.scale],
            self.bias.pointer(), running[0], running[1], self.epsilon)
    }

    /// The gradients of training: of x, and of the scale and the bias. dx may be x or dy.
    pub fn backward<'a>(
        &self,
        x: &Tensor,
        dy: &Tensor,
        saved: Option<Saved>,
        dx: impl Into<Output<'a>>,
        [dscale, dbias]: [&Tensor; 2],
    ) -> Result<()> {
        let Output { tensor: dx, alpha, beta } = dx.into();
        let saved = pointers(saved.map(|it| [it.mean, it.inverse_deviation]));
        call!(miopenBatchNormalizationBackward; dx.handle(), self.mode, &alpha, &beta, &1f32, &0f32, [x], [dy], [dx],
            [self.scale], dscale.pointer(), dbias.pointer(), self.epsilon, saved[0], saved[1])
    }
}

/// y = activation(norm(x) + residual), in training.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Fused<'a> {
    pub norm: BatchNorm<'a>,
    pub residual: Option<&'a Tensor>,
    pub activation: Activation,
}

impl Fused<'_> {
    /// Like [`BatchNorm::training`].
    pub fn forward(&self, x: &Tensor, y: &Tensor, running: Option<Running>, saved: Saved) -> Result<()> {
        let (BatchNorm { mode, epsilon, scale, bias }, activation) = (self.norm, self.activation.descriptor()?);
        let (momentum, running) =
            (running.map_or(0.0, |it| it.momentum), pointers(running.map(|it| [it.mean, it.variance])));
        let (like, [mean, inverse]) = (scale.described(), [saved.mean, saved.inverse_deviation].map(Tensor::pointer));
        match self.residual {
            Some(residual) => {
                call!(miopenExtBatchNormAddForward; y.handle(), mode, &activation, [x], [residual], [y], [scale],
                bias.pointer(), momentum, running[0], running[1], epsilon, mean, inverse)
            }
            None => {
                call!(miopenBatchNormForwardTrainingActivation; y.handle(), mode, &1f32, &0f32, [x], [y], like, like, like, like,
                scale.pointer(), bias.pointer(), momentum, running[0], running[1], epsilon, mean, inverse, &activation)
            }
        }
    }

    /// The gradients of x, of the scale and the bias, and of any residual.
    pub fn backward(
        &self,
        [x, y, dy]: [&Tensor; 3],
        saved: Saved,
        [dx, dscale, dbias]: [&Tensor; 3],
        dresidual: Option<&Tensor>,
    ) -> Result<()> {
        let (BatchNorm { mode, epsilon, scale, bias }, activation) = (self.norm, self.activation.descriptor()?);
        let [mean, inverse, dscale, dbias] = [saved.mean, saved.inverse_deviation, dscale, dbias].map(Tensor::pointer);
        let like = scale.described();
        match self.residual {
            Some(residual) => {
                call!(miopenExtBatchNormAddBackward; dx.handle(), mode, &activation, [x], [residual], [y], [dy], [dx],
                [dresidual], [scale], bias.pointer(), dscale, dbias, epsilon, mean, inverse)
            }
            None => {
                call!(miopenBatchNormBackwardActivation; dx.handle(), mode, &1f32, &0f32, &1f32, &0f32, [x], [dy], [dx], like,
                like, like, like, scale.pointer(), bias.pointer(), dscale, dbias, epsilon, mean, inverse, &activation)
            }
        }
    }
}
