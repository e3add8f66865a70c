//! Launches of `reduce.cl`.

use super::Operator;
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::ops::common::reduction::{Elements, Reduction, REDUCTION_H, REDUCTION_LOOPS_H};
use crate::ops::common::View;
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Launch, Plan, Program, Source};

static SOURCE: Source =
    Source { name: "reduce", parts: &[TYPES_H, INDEX_H, REDUCTION_H, include_str!("reduce.cl"), REDUCTION_LOOPS_H] };

/// Appends `to = Σ from + beta * to`, summed in float over the axes along which `to` has stride 0. The views may have
/// different types. With a beta of 0, `to` is not read.
pub fn sum_into(plan: &mut Plan, device: &DeviceProperties, lengths: &[usize], from: &View, to: &View, beta: f32) {
    Kernel::SUM.plan(plan, device, lengths, [from, to], |launch| launch.value(1f32).value(beta));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub operator: Operator,
    pub propagates_nan: bool,
    pub skips_nan: bool,
    /// Where positions go, packed.
    pub indices: Option<BufferOffset>,
    pub in_double: bool,
}

impl Kernel {
    pub const SUM: Self =
        Self { operator: Operator::Add, propagates_nan: false, skips_nan: false, indices: None, in_double: false };

    /// Reduces the axes along which `to` has stride 0. `blend` appends alpha and beta, as doubles if `in_double`.
    pub fn plan(
        self,
        plan: &mut Plan,
        device: &DeviceProperties,
        lengths: &[usize],
        [from, to]: [&View; 2],
        blend: impl Fn(Launch) -> Launch,
    ) {
        use Operator::*;
        let reduced = || (0..lengths.len()).filter(|&axis| to.strides[axis] == 0);
        let reduction = Reduction {
            lengths,
            reduced_axes: reduced().map(|axis| 1 << axis).sum(),
            inputs: std::slice::from_ref(from),
            elements: if self.indices.is_some() { Elements::Numbered } else { Elements::Dropped },
            kept: Some(to),
            fields: 1 + usize::from(self.indices.is_some()),
            in_double: self.in_double,
        };
        let kind = match self.operator {
            Add | Average | Norm1 | Norm2 => "SUM",
            Multiply => "PRODUCT",
            Min | Max | AbsoluteMax => "LARGEST",
        };
        let absolute = matches!(self.operator, Norm1 | AbsoluteMax);
        let options = [absolute, self.operator == Norm2, self.operator == Min, self.propagates_nan].map(i32::from);
        let divisor: usize = if self.operator == Average { reduced().map(|axis| lengths[axis]).product() } else { 1 };
        let indices = self.indices.unwrap_or(Buffer::Null.into());
        let program = Program::new(&SOURCE)
            .define("KIND", kind)
            .flag("INDICES", self.indices.is_some())
            .flag("SKIPS_NAN", self.skips_nan);
        reduction.plan(plan, device, program, "reduce_tensor", |launch| {
            let launch = launch.location(to.location).location(indices).value(options);
            blend(if self.in_double { launch.value(divisor as f64) } else { launch.value(divisor as f32) })
        });
    }
}
