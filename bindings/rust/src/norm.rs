//! Layer, RMS and group norm.
//!
//! ```
//! use miopen_rs::norm::{Kind, Norm};
//!
//! let x = miopen_rs::Handle::new()?.tensor_from(&[1, 2], &[1f32, 5.])?;
//! Norm::new(Kind::Layer { first_axis: 1 }).forward(&x, &x, None)?;
//! assert!(x.to_vec::<f32>()?.iter().zip([-1., 1.]).all(|(y, want)| (y - want).abs() < 1e-5));
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::ext::norms::{miopenExtGroupNormBackward, miopenExtGroupNormForward};
use MIOpen::capi::norm::*;

use crate::activation::Activation;
use crate::error::require;
use crate::ffi::{call, NULL};
use crate::tensor::Optional;
use crate::{Result, Tensor};

/// Which values share their statistics.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// The axes from this one on. Each of their elements has its own parameters.
    Layer { first_axis: usize },
    /// The last axis, with no mean taken off, and no bias.
    Rms,
    /// Each image's channels, in so many groups. Each channel has its own parameters.
    Group { groups: usize, activation: Activation },
}

/// y = weight * (x - mean) / sqrt(variance + epsilon) + bias. The parameters are float, or of x's type.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Norm<'a> {
    pub kind: Kind,
    pub epsilon: f32,
    pub weight: Option<&'a Tensor>,
    /// Only beside a weight.
    pub bias: Option<&'a Tensor>,
}

/// What the forward pass keeps for the backward one: a value for each row or group.
#[derive(Clone, Copy, Debug)]
pub struct Saved<'a> {
    /// An RMS norm leaves it alone.
    pub mean: &'a Tensor,
    /// 1 / sqrt(variance + epsilon)
    pub rstd: &'a Tensor,
}

impl Norm<'_> {
    /// With no parameters, and an epsilon of 1e-5.
    pub fn new(kind: Kind) -> Self {
        Self { kind, epsilon: 1e-5, weight: None, bias: None }
    }

    /// The C interface has a pair of modes for each call.
    fn mode(&self, pair: usize) -> Result<usize> {
        let takes_bias = self.weight.is_some() && !matches!(self.kind, Kind::Rms);
        require!(takes_bias || self.bias.is_none(), "bias: is given, but needs a weight and a layer or group norm");
        Ok(2 * pair + usize::from(self.weight.is_some()))
    }

    /// y may be x.
    pub fn forward(&self, x: &Tensor, y: &Tensor, saved: Option<Saved>) -> Result<()> {
        let (Self { weight, bias, epsilon, .. }, handle, mode) = (*self, y.handle(), self.mode(0)?);
        let (mean, rstd) = (saved.map(|it| it.mean), saved.map(|it| it.rstd));
        match self.kind {
            Kind::Layer { first_axis } => {
                call!(miopenLayerNormForward; handle, mode, [x], [weight], [bias], epsilon, first_axis, [y], [mean], [rstd])
            }
            Kind::Rms => call!(miopenT5LayerNormForward; handle, self.mode(2)?, [x], [weight], epsilon, [y], [rstd]),
            Kind::Group { groups, activation } => {
                call!(miopenExtGroupNormForward; handle, &activation.descriptor()?, [x], [weight], [bias], groups as u64,
                    epsilon, [y], [mean], [rstd])
            }
        }
    }

    /// A layer norm of the sum of two tensors. y may be either.
    pub fn forward_of_sum(&self, [x, addend]: [&Tensor; 2], y: &Tensor, saved: Option<Saved>) -> Result<()> {
        let first_axis = if let Kind::Layer { first_axis } = self.kind { Some(first_axis) } else { None };
        require!(first_axis.is_some(), "kind: is {:?}, but only a layer norm takes a sum", self.kind);
        call!(miopenAddLayerNormForward; y.handle(), self.mode(1)?, [x], [addend], [self.weight], [self.bias], self.epsilon,
            first_axis.unwrap_or_default(), [y], [saved.map(|it| it.mean)], [saved.map(|it| it.rstd)])
    }

    /// The gradients of x, and of the weight and the bias. dx may be x or dy.
    pub fn backward(
        &self,
        x: &Tensor,
        dy: &Tensor,
        saved: Saved,
        dx: &Tensor,
        [dw, db]: [Option<&Tensor>; 2],
    ) -> Result<()> {
        let (Saved { mean, rstd }, weight, handle, mode) = (saved, self.weight, dx.handle(), self.mode(0)?);
        match self.kind {
            Kind::Layer { first_axis } => {
                call!(miopenLayerNormBackward; handle, mode, NULL, 0, [dy], [x], [weight], [mean], [rstd], first_axis, [dx],
                    [dw], [db])
            }
            Kind::Rms => {
                call!(miopenT5LayerNormBackward; handle, self.mode(2)?, NULL, 0, [dy], [x], [weight], [rstd], [dx], [dw])
            }
            Kind::Group { groups, activation } => {
                call!(miopenExtGroupNormBackward; handle, &activation.descriptor()?, [dy], [x], [weight], [self.bias], [mean],
                    [rstd], groups as u64, [dx], [dw], [db])
            }
        }
    }
}
