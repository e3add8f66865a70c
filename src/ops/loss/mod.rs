//! The margin losses.

use bytemuck::{Pod, Zeroable};

use super::common::formula::{map, sum};
use super::common::team::{self, TEAM_H};
use super::common::{Argument, View};
use super::reduce::Kernel;
use crate::error::{require, Result};
use crate::kernel::TYPES_H;
use crate::runtime::{DeviceProperties, Operation, Plan, Program, Source};
use crate::tensor::{DataType, MAX_RANK};

static MULTI_MARGIN: Source =
    Source { name: "multi_margin", parts: &[TYPES_H, TEAM_H, include_str!("multi_margin.cl")] };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    None,
    Sum,
    Mean,
}

impl Reduction {
    fn check(self, output: &Argument, unreduced: &[usize], data_type: DataType) -> Result<()> {
        output.needs_type(&[data_type])?;
        match self {
            Self::None => output.needs_lengths(unreduced),
            _ => output.needs_count(1, "the whole loss"),
        }
    }

    fn factor(self, count: usize) -> f32 {
        if self == Self::Mean {
            1.0 / count as f32
        } else {
            1.0
        }
    }
}

/// One element, for every index of a tensor of this rank.
fn repeated(tensor: &Argument, rank: usize) -> View {
    View::new(tensor.role, tensor.data_type(), &[0; MAX_RANK][..rank])
}

/// log(1 + exp(-x * target)), or its gradient.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SoftMargin {
    x: Argument,
    target: Argument,
    /// Or its gradient.
    loss: Argument,
    dx: Option<Argument>,
    reduction: Reduction,
}

impl SoftMargin {
    pub fn new([x, target, loss]: [Argument; 3], dx: Option<Argument>, reduction: Reduction) -> Result<Self> {
        x.needs_type(DataType::FLOATS)?;
        dx.iter().chain([&target]).try_for_each(|tensor| tensor.needs_like(&x))?;
        // MIOpen reads a gradient for each element, whatever the reduction.
        let shaped = if dx.is_some() && loss.lengths() == x.lengths() { Reduction::None } else { reduction };
        shaped.check(&loss, x.lengths(), x.data_type()).map(|()| Self { x, target, loss, dx, reduction })
    }
}

impl Operation for SoftMargin {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        const LOSS: &str = "fmax(-a * b, 0.0f) + log1p(exp(-fabs(a * b)))";
        let (mut plan, lengths, x, target) = (Plan::default(), self.x.lengths(), self.x.view(), self.target.view());
        let loss = if self.loss.lengths() == lengths { self.loss.view() } else { repeated(&self.loss, lengths.len()) };
        let factor = self.reduction.factor(self.x.count());
        match (&self.dx, self.reduction) {
            (Some(dx), _) => {
                plan.push(map(device, "-b * LOGISTIC(-a * b) * c * p", lengths, &[dx.view(), x, target, loss], factor))
            }
            (None, Reduction::None) => plan.push(map(device, LOSS, lengths, &[loss, x, target], 0.0)),
            (None, _) => sum(&mut plan, device, LOSS, lengths, &[x, target], &loss, factor),
        }
        Ok(plan)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct MarginShape {
    samples: u64,
    classes: u64,
    sample_stride: u64,
    class_stride: u64,
    target_stride: u64,
    weight_stride: u64,
    out_stride: u64,
}

/// Its scalar is `margin`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MultiMargin {
    pub x: Argument,
    pub target: Argument,
    pub weight: Option<Argument>,
    pub loss: Argument,
    pub power: i64,
    pub reduction: Reduction,
}

impl MultiMargin {
    pub fn checked(self) -> Result<Self> {
        let Self { x, target, weight, loss, power, reduction } = &self;
        x.needs_type(DataType::FLOATS).and(x.require_rank(x.name, 2..=2))?;
        require!(matches!(power, 1 | 2), "p", "is {power}, but must be 1 or 2");
        target.needs_lengths(&x.lengths()[..1])?;
        weight.iter().try_for_each(|it| it.needs_float_or(x).and(it.needs_lengths(&x.lengths()[1..])))?;
        reduction.check(loss, &x.lengths()[..1], x.data_type()).map(|()| self)
    }
}

impl Operation for MultiMargin {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut plan, samples, classes) = (Plan::default(), self.x.lengths()[0], self.x.lengths()[1]);
        let (weight, is_reduced) = (self.weight.as_ref().map(Argument::view), self.reduction != Reduction::None);
        let each = if is_reduced {
            View::new(plan.scratch(samples * size_of::<f32>()), DataType::Float, &[1])
        } else {
            self.loss.view()
        };
        let program = Program::new(&MULTI_MARGIN)
            .define("DATA", self.x.data_type().kernel_name())
            .define("WEIGHT", weight.as_ref().map_or(DataType::Float, |it| it.data_type).kernel_name())
            .define("OUT", each.data_type.kernel_name())
            .define("SUMMED", "float");
        let strides = [
            self.x.strides()[0],
            self.x.strides()[1],
            self.target.strides()[0],
            weight.as_ref().map_or(0, |it| it.strides[0]),
            each.strides[0],
        ];
        let [sample_stride, class_stride, target_stride, weight_stride, out_stride] = strides.map(|it| it as u64);
        let shape = MarginShape {
            samples: samples as u64,
            classes: classes as u64,
            sample_stride,
            class_stride,
            target_stride,
            weight_stride,
            out_stride,
        };
        let launch = team::launch(program, "multi_margin_loss", device, samples, classes).value(shape);
        let launch = launch
            .location(self.x.role)
            .location(self.target.role)
            .location(View::location_of(&weight))
            .location(each.location);
        plan.push(launch.value(i32::from(self.power == 2)).scalar("margin"));
        if is_reduced {
            let factor = self.reduction.factor(samples);
            Kernel::SUM.plan(&mut plan, device, &[samples], [&each, &repeated(&self.loss, 1)], |it| {
                it.value(factor).value(0f32)
            });
        }
        Ok(plan)
    }
}
