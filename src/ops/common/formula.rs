//! Small operations that are one formula, in OpenCL C, of vectors `a`, `b` and `c` and a float `p`.

use super::elementwise::{self, Vectors, ELEMENTWISE_H};
use super::reduction::{Elements, Reduction, REDUCTION_H, REDUCTION_LOOPS_H};
use super::View;
use crate::kernel::activation::{Mode, ACTIVATION_H};
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::runtime::{DeviceProperties, Factor, Launch, Plan, Program, Source};

static MAP: Source =
    Source { name: "map", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, ACTIVATION_H, include_str!("formula_map.cl")] };
static SUM: Source =
    Source { name: "sum", parts: &[TYPES_H, INDEX_H, REDUCTION_H, include_str!("formula_sum.cl"), REDUCTION_LOOPS_H] };

/// Writes the formula's value for each element. The views are the output, and one to three inputs of any types.
pub fn map(
    device: &DeviceProperties,
    formula: &str,
    lengths: &[usize],
    views: &[View],
    p: impl Into<Factor>,
) -> Launch {
    let program = Mode::PassThrough.define(Program::new(&MAP)).define("FORMULA", formula);
    let types = ["OUT", "A", "B", "C"].into_iter().zip(views);
    let program = types.fold(program, |program, (name, view)| program.define(name, view.data_type.kernel_name()));
    p.into().append_to(elementwise::launch_with(Vectors::Ragged, program, "map", device, lengths, views))
}

/// Writes `factor` times the sums of a formula of two inputs of one type, over the axes where `to` has stride 0.
pub fn sum(
    plan: &mut Plan,
    device: &DeviceProperties,
    formula: &str,
    lengths: &[usize],
    inputs: &[View; 2],
    to: &View,
    factor: f32,
) {
    let reduced_axes = (0..lengths.len()).filter(|&axis| to.strides[axis] == 0).map(|axis| 1 << axis).sum();
    let reduction = Reduction {
        lengths,
        reduced_axes,
        inputs,
        elements: Elements::Dropped,
        kept: Some(to),
        fields: 1,
        in_double: false,
    };
    let program = Program::new(&SUM).define("FORMULA", formula);
    reduction.plan(plan, device, program, "sum_of_formula", |launch| launch.location(to.location).value(factor));
}
