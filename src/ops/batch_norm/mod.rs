//! Batch normalisation, with an optional activation in the same pass.
//!
//! Make a `Normalisation` of x and the parameter descriptor, then a `Forward` or `Backward` of it, and run that with a
//! `Call` that has the roles and scalars listed there. Scalars are `f32`, but for `activation`, which is
//! `Activation::scalar`. `activation::Mode::PassThrough` fuses nothing.

use super::activation::{self, ACTIVATION_H};
use super::common::reduction::{Elements, Reduction, REDUCTION_H, REDUCTION_LOOPS_H};
use super::common::View;
use crate::error::{require, Result};
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::runtime::{Buffer, DeviceProperties, Launch, Operation, Plan, Program, Source};
use crate::tensor::{DataType, Dims, Tensor};

const MOMENTS_H: &str = include_str!("moments.h");

static FORWARD: Source = Source {
    name: "batch_norm_forward",
    parts: &[TYPES_H, INDEX_H, REDUCTION_H, ACTIVATION_H, MOMENTS_H, include_str!("forward.cl"), REDUCTION_LOOPS_H],
};

static BACKWARD: Source = Source {
    name: "batch_norm_backward",
    parts: &[TYPES_H, INDEX_H, REDUCTION_H, ACTIVATION_H, MOMENTS_H, include_str!("backward.cl"), REDUCTION_LOOPS_H],
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    PerActivation,
    Spatial,
}

impl Mode {
    /// Bit `a` is set if the statistics run over axis `a`.
    fn reduced_axes(self) -> u32 {
        match self {
            Self::PerActivation => 1,
            Self::Spatial => !2,
        }
    }

    /// The packed float descriptor of x's scale, bias and statistics.
    pub fn parameters(self, x_name: &str, x: &Tensor) -> Result<Tensor> {
        x.require_rank(x_name, 4..=5)?;
        let length = |(axis, &length): (usize, &usize)| if self.reduced_axes() >> axis & 1 == 1 { 1 } else { length };
        Tensor::packed(x_name, DataType::Float, &x.lengths().iter().enumerate().map(length).collect::<Dims>())
    }
}

/// An input and parameters that fit it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Normalisation {
    mode: Mode,
    x: Tensor,
    parameters: Tensor,
}

impl Normalisation {
    /// Each tensor comes with its name in the header.
    pub fn new(mode: Mode, (x_name, x): (&str, &Tensor), (name, parameters): (&str, &Tensor)) -> Result<Self> {
        x.require_type(x_name, DataType::FLOATS)?;
        parameters.require_lengths(name, mode.parameters(x_name, x)?.lengths())?;
        let types = [DataType::Float, x.data_type()];
        parameters.require_type(name, &types[..if x.data_type() == DataType::Float { 1 } else { 2 }])?;
        Ok(Self { mode, x: x.clone(), parameters: parameters.clone() })
    }

    /// The number of values behind each statistic.
    fn count(&self) -> f32 {
        (self.x.count() / self.parameters.count().max(1)) as f32
    }

    fn plan(
        &self,
        device: &DeviceProperties,
        (program, entry): (Program, &'static str),
        (inputs, elements, fields): (&[View], Elements, usize),
        arguments: impl Fn(Launch) -> Launch,
    ) -> Plan {
        let mut plan = Plan::default();
        let (lengths, reduced_axes) = (self.x.lengths(), self.mode.reduced_axes());
        let kept = Some(&View::of("scale", &self.parameters));
        let reduction = Reduction { lengths, reduced_axes, inputs, elements, kept, fields, in_double: false };
        reduction.plan(&mut plan, device, program, entry, arguments);
        plan
    }
}

/// Where a forward call gets its mean and variance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistics {
    /// From the roles `mean` and `variance`.
    Estimated,
    /// From the batch, and nothing is kept.
    Batch,
    /// From the batch. The pairs `mean`, `variance` (running, with the scalar `factor`) and `saved_mean`,
    /// `saved_inverse` are optional operands, and each is written if neither of its buffers is null.
    Training,
}

/// Roles: `x`, `y`, `scale`, `bias`, and those of its `Statistics`. Scalars: `epsilon`, `activation`, `alpha`, `beta`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Forward {
    input: Normalisation,
    y: Tensor,
    statistics: Statistics,
    activation: activation::Mode,
}

impl Forward {
    pub fn new(input: Normalisation, y: &Tensor, statistics: Statistics, activation: activation::Mode) -> Result<Self> {
        y.require_like("yDesc", &input.x)?;
        Ok(Self { input, y: y.clone(), statistics, activation })
    }
}

impl Operation for Forward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        if self.y.is_empty() {
            return Ok(Plan::default());
        }
        let (estimated, trains) = (self.statistics == Statistics::Estimated, self.statistics == Statistics::Training);
        let y = View::of("y", &self.y);
        let elements = if estimated { Elements::OnlyApplied(&y) } else { Elements::Applied(&y) };
        let kernel = (self.activation.define(Program::new(&FORWARD)), "batch_norm_forward");
        Ok(self.input.plan(device, kernel, (&[View::of("x", &self.input.x)], elements, 4), |launch| {
            let launch = launch.buffer("scale").buffer("bias");
            let launch = buffers_if(estimated || trains, launch, &["mean", "variance"]);
            let launch = buffers_if(trains, launch, &["saved_mean", "saved_inverse"]);
            let launch = launch.value(i32::from(estimated)).value(self.input.count());
            let launch = if trains { launch.scalar("factor") } else { launch.value(0f32) };
            launch.scalar("epsilon").scalar("activation").scalar("alpha").scalar("beta")
        }))
    }
}

/// Roles: `x`, `dy`, `dx`, `scale`, `scale_gradient`, `bias_gradient`; if `saved`, also `saved_mean` and
/// `saved_inverse`; with an activation, also `bias` and `y`, which has dy's descriptor.
/// Scalars: `epsilon`, `activation`, `alpha` and `beta` (for dx), `parameter_alpha` and `parameter_beta`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backward {
    input: Normalisation,
    dy: Tensor,
    dx: Tensor,
    saved: bool,
    activation: activation::Mode,
}

impl Backward {
    pub fn new(input: Normalisation, dy: &Tensor, dx: &Tensor, saved: bool, fused: activation::Mode) -> Result<Self> {
        dy.require_like("dyDesc", &input.x)?;
        dx.require_like("dxDesc", &input.x)?;
        require!(
            saved || fused == activation::Mode::PassThrough,
            "savedMean",
            "it or savedInvVariance is null, but a fused activation needs both"
        );
        Ok(Self { input, dy: dy.clone(), dx: dx.clone(), saved, activation: fused })
    }
}

impl Operation for Backward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        use activation::Mode::{Elu, Logistic, PassThrough, Power, Tanh};
        let reads_y = matches!(self.activation, Logistic | Tanh | Power | Elu);
        let inputs = [View::of("x", &self.input.x), View::of("dy", &self.dy), View::of("y", &self.dy)];
        let dx = View::of("dx", &self.dx);
        let program = self.activation.define(Program::new(&BACKWARD)).flag("SAVED", self.saved);
        let work = (&inputs[..2 + usize::from(reads_y)], Elements::Applied(&dx), if self.saved { 2 } else { 6 });
        Ok(self.input.plan(device, (program, "batch_norm_backward"), work, |launch| {
            let launch = buffers_if(self.activation != PassThrough, launch.buffer("scale"), &["bias"]);
            let launch = buffers_if(self.saved, launch, &["saved_mean", "saved_inverse"]);
            let launch = launch.buffer("scale_gradient").buffer("bias_gradient").value(self.input.count());
            let scalars = ["epsilon", "activation", "alpha", "beta", "parameter_alpha", "parameter_beta"];
            scalars.into_iter().fold(launch, Launch::scalar)
        }))
    }
}

/// Appends the roles' buffers, or as many nulls.
fn buffers_if(used: bool, launch: Launch, roles: &[&'static str]) -> Launch {
    roles.iter().fold(launch, |launch, &role| launch.buffer(if used { role.into() } else { Buffer::Null }))
}
