//! Adam and AdamW, with gradient scaling.
//!
//! ```
//! use miopen_rs::adam::{Adam, State};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let [weight, gradient, mean, square] = [1f32, 3., 0., 0.].map(|value| handle.tensor_from(&[1], &[value]).unwrap());
//! let steps = handle.tensor_from(&[1], &[0i32])?;
//! let state = State { mean: &mean, square: &square, largest: None, steps: &steps };
//! Adam { rate: 0.25, ..Adam::default() }.step(&weight, &gradient, state, None, None)?;
//! assert!((weight.to_vec::<f32>()?[0] - 0.75).abs() < 1e-5);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::adam::miopenFusedAdamWithOutput;
use MIOpen::capi::ext::scaling::*;

use crate::ffi::{call, NULL};
use crate::tensor::Optional;
use crate::{Result, Tensor};

/// PyTorch's optimiser, with its defaults.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Adam {
    pub rate: f32,
    pub betas: [f32; 2],
    pub weight_decay: f32,
    pub epsilon: f32,
    /// AdamW: the decay shrinks the parameters, and does not join the gradient.
    pub decouples_decay: bool,
    pub maximizes: bool,
}

impl Default for Adam {
    fn default() -> Self {
        Self {
            rate: 1e-3,
            betas: [0.9, 0.999],
            weight_decay: 0.0,
            epsilon: 1e-8,
            decouples_decay: false,
            maximizes: false,
        }
    }
}

/// What the optimiser keeps for one tensor of parameters. All starts as zeros.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct State<'a> {
    pub mean: &'a Tensor,
    pub square: &'a Tensor,
    /// For AMSGrad.
    pub largest: Option<&'a Tensor>,
    /// One i32.
    pub steps: &'a Tensor,
}

/// Gradient scaling, with all its numbers on the device.
#[derive(Clone, Copy, Debug)]
pub struct Scaler<'a> {
    /// One f32, by which the loss was multiplied.
    pub scale: &'a Tensor,
    /// One i32, which starts as 0.
    pub tracker: &'a Tensor,
    /// One f32, which starts as 0.
    pub found_inf: &'a Tensor,
}

impl Scaler<'_> {
    /// Notes whether a gradient holds Inf or NaN, in which case the step is skipped.
    pub fn check(&self, gradient: &Tensor) -> Result<()> {
        call!(miopenExtFindNonFinite; self.found_inf.handle(), [gradient], [self.found_inf])
    }

    /// Ends a step. The scale backs off after an overflow, and grows after `interval` steps without one.
    pub fn update(&self, growth: f32, backoff: f32, interval: usize) -> Result<()> {
        call!(miopenExtUpdateGradScale; self.scale.handle(), [self.scale], [self.tracker], [self.found_inf], growth, backoff,
            interval)
    }
}

impl Adam {
    /// One step, in place. `copy` gets the new parameters in half or bfloat16.
    pub fn step(
        &self,
        parameters: &Tensor,
        gradient: &Tensor,
        state: State,
        scaler: Option<Scaler>,
        copy: Option<&Tensor>,
    ) -> Result<()> {
        call!(miopenFusedAdamWithOutput; parameters.handle(), [parameters], NULL, NULL, [copy], [gradient], [state.mean], NULL,
            NULL, [state.square], NULL, NULL, [state.largest], NULL, NULL, [state.steps], NULL, NULL, 0, self.rate, self.betas[0],
            self.betas[1], self.weight_decay, self.epsilon, state.largest.is_some(), self.maximizes, self.decouples_decay,
            [scaler.map(|it| it.scale)], [scaler.map(|it| it.found_inf)])
    }
}
