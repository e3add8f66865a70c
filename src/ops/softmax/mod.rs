//! Softmax, forward and backward.

use super::common::reduction::{Elements, Reduction, REDUCTION_H, REDUCTION_LOOPS_H};
use super::common::View;
use crate::error::Result;
use crate::kernel::index::INDEX_H;
use crate::kernel::{EXPONENTIAL_H, TYPES_H};
use crate::runtime::{DeviceProperties, Operation, Plan, Program, Source};
use crate::tensor::{DataType, Tensor, MAX_RANK};

static SOURCE: Source = Source {
    name: "softmax",
    parts: &[TYPES_H, EXPONENTIAL_H, INDEX_H, REDUCTION_H, include_str!("softmax.cl"), REDUCTION_LOOPS_H],
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Mode {
    Instance,
    Channel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Algorithm {
    Plain,
    /// The same as `Plain`, but a descriptor gives it back.
    Fast,
    Logarithm,
}

/// Its scalars are `alpha` and `beta`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem<const TENSORS: usize> {
    algorithm: Algorithm,
    mode: Mode,
    /// In the order of `roles`: the inputs, then the output.
    tensors: [Tensor; TENSORS],
    roles: [&'static str; TENSORS],
}

impl Problem<2> {
    pub fn forward(algorithm: Algorithm, mode: Mode, x: &Tensor, y: &Tensor) -> Result<Self> {
        check("xDesc", x, &[("yDesc", y)])?;
        Ok(Self { algorithm, mode, tensors: [x.clone(), y.clone()], roles: ["x", "y"] })
    }
}

impl Problem<3> {
    pub fn backward(algorithm: Algorithm, mode: Mode, y: &Tensor, dy: &Tensor, dx: &Tensor) -> Result<Self> {
        check("yDesc", y, &[("dyDesc", dy), ("dxDesc", dx)])?;
        Ok(Self { algorithm, mode, tensors: [y.clone(), dy.clone(), dx.clone()], roles: ["y", "dy", "dx"] })
    }
}

fn check(first_name: &str, first: &Tensor, others: &[(&str, &Tensor)]) -> Result<()> {
    first.require_type(first_name, DataType::FLOATS)?;
    first.require_rank(first_name, 2..=MAX_RANK)?;
    others.iter().try_for_each(|(name, tensor)| tensor.require_like(name, first))
}

impl<const TENSORS: usize> Operation for Problem<TENSORS> {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let mut plan = Plan::default();
        if self.tensors[0].is_empty() {
            return Ok(plan);
        }
        let views: Vec<View> = self.roles.iter().zip(&self.tensors).map(|(&role, t)| View::of(role, t)).collect();
        let (output, inputs) = views.split_last().expect("there is an output");
        let backward = TENSORS == 3;
        let reduction = Reduction {
            lengths: self.tensors[0].lengths(),
            reduced_axes: if self.mode == Mode::Channel { 2 } else { !1 },
            inputs,
            elements: Elements::Applied(output),
            kept: None,
            fields: if backward { 1 } else { 2 },
            in_double: false,
        };
        let program =
            Program::new(&SOURCE).flag("BACKWARD", backward).flag("LOGARITHM", self.algorithm == Algorithm::Logarithm);
        reduction.plan(&mut plan, device, program, "softmax", |launch| launch.scalar("alpha").scalar("beta"));
        Ok(plan)
    }
}
