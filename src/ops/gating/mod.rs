//! The gated linear unit, and PReLU's gradient.

use super::common::formula::{map, sum};
use super::common::{Argument, View};
use crate::error::{require, Result};
use crate::runtime::{DeviceProperties, Operation, Plan};
use crate::tensor::{DataType, Dims, MAX_RANK};

/// The first half of an axis, times the logistic function of the second.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Glu {
    x: Argument,
    /// Or dy.
    y: Argument,
    dx: Option<Argument>,
    axis: usize,
}

impl Glu {
    pub fn new(x: Argument, y: Argument, dx: Option<Argument>, dim: u32) -> Result<Self> {
        x.needs_type(DataType::FLOATS)?;
        let (axis, mut halved) = (x.axis("dim", dim.into())?, x.lengths().to_vec());
        require!(halved[axis].is_multiple_of(2), x.name, "axis {axis} is {} long, but must be even", halved[axis]);
        halved[axis] /= 2;
        y.needs_type(&[x.data_type()]).and(y.needs_lengths(&halved))?;
        dx.iter().try_for_each(|dx| dx.needs_like(&x)).map(|()| Self { x, y, dx, axis })
    }
}

impl Operation for Glu {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (lengths, y) = (self.y.lengths(), self.y.view());
        let halves =
            |tensor: &Argument| [0, lengths[self.axis]].map(|start| tensor.view().starting_at(self.axis, start));
        let [value, gate] = halves(&self.x);
        let Some([dvalue, dgate]) = self.dx.as_ref().map(halves) else {
            return Ok(map(device, "a * LOGISTIC(b)", lengths, &[y, value, gate], 0.0).into());
        };
        let mut plan = Plan::from(map(device, "a * LOGISTIC(b)", lengths, &[dvalue, y.clone(), gate.clone()], 0.0));
        plan.push(map(device, "a * c * (LOGISTIC(b) * LOGISTIC(-b))", lengths, &[dgate, y, gate, value], 0.0));
        Ok(plan)
    }
}

/// The gradients of `x > 0 ? x : weight * x`, with one weight in all or one for each channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PreluBackward {
    pub x: Argument,
    pub weight: Argument,
    pub dy: Argument,
    pub dx: Option<Argument>,
    pub dweight: Option<Argument>,
}

impl PreluBackward {
    pub fn check_weight(x: &Argument, weight: &Argument) -> Result<()> {
        x.needs_type(DataType::FLOATS).and(weight.needs_float_or(x))?;
        let (found, channels) = (weight.lengths(), x.lengths().get(1).copied().unwrap_or(1));
        require!(
            found == [1] || found == [channels],
            weight.name,
            "lengths are {found:?}, but must be [1] or [{channels}]"
        );
        Ok(())
    }

    pub fn checked(self) -> Result<Self> {
        Self::check_weight(&self.x, &self.weight)?;
        self.dx.iter().chain([&self.dy]).try_for_each(|tensor| tensor.needs_like(&self.x))?;
        self.dweight.iter().try_for_each(|tensor| tensor.needs_like(&self.weight)).map(|()| self)
    }
}

impl Operation for PreluBackward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut plan, lengths, x, dy) = (Plan::default(), self.x.lengths(), self.x.view(), self.dy.view());
        let along_channels = |weight: &Argument| {
            let strides: Dims =
                [0, weight.view().strides[0]].into_iter().chain([0; MAX_RANK]).take(lengths.len()).collect();
            View { strides, ..weight.view() }
        };
        if let Some(dweight) = self.dweight.as_ref().filter(|it| !it.is_empty()) {
            sum(
                &mut plan,
                device,
                "a > 0.0f ? zero : a * b",
                lengths,
                &[x.clone(), dy.clone()],
                &along_channels(dweight),
                1.0,
            );
        }
        if let Some(dx) = &self.dx {
            plan.push(map(
                device,
                "a > 0.0f ? b : b * c",
                lengths,
                &[dx.view(), x, dy, along_channels(&self.weight)],
                0.0,
            ));
        }
        Ok(plan)
    }
}
