//! The tuned solvers read the padding as zeros. In a gradient of the weights, an Inf or NaN in dy times such a zero
//! would put NaN into taps that do not depend on it. So a last pass looks for NaN, and sums those elements again.

use super::fallback::{shape, DEFINITION_H};
use super::lines::Grid;
use super::Candidate;
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::ops::common::copy::copy;
use crate::ops::common::elementwise::{launch_with, Vectors, ELEMENTWISE_H};
use crate::ops::common::View;
use crate::ops::conv::problem::{Direction, Problem};
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Launch, Program, Source};

static SOURCE: Source = Source {
    name: "leave_out_padding",
    parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, DEFINITION_H, include_str!("padding.cl")],
};

/// The candidate with that pass, where the problem needs it.
pub fn left_out(problem: &Problem, candidate: Candidate) -> Candidate {
    if problem.direction != Direction::BackwardWeights || problem.axes.iter().all(|axis| axis.pad == 0) {
        return candidate;
    }
    let (problem, append) = (problem.clone(), candidate.append);
    Candidate {
        append: Box::new(move |plan, device, workspace| {
            let mut old = Buffer::Null.into();
            if problem.accumulates {
                let w = Grid { lengths: problem.w_lengths(), strides: problem.w.strides };
                old = plan.scratch(w.extent() * problem.w.data_type.bytes());
                plan.push(copy(device, &w.lengths, &view(&problem, old), &view(&problem, "w".into())));
            }
            append(plan, device, workspace);
            plan.push(launch(&problem, device, old));
        }),
        ..candidate
    }
}

fn view(problem: &Problem, location: BufferOffset) -> View {
    View::new(location, problem.w.data_type, &problem.w.strides)
}

fn launch(problem: &Problem, device: &DeviceProperties, old: BufferOffset) -> Launch {
    let lengths = problem.w_lengths();
    let mut slowest_first = [0, 1, 2, 3, 4];
    slowest_first.sort_by_key(|&axis| std::cmp::Reverse(problem.w.strides[axis]));
    let program = Program::new(&SOURCE)
        .define("DIRECTION", "BACKWARD_WEIGHTS")
        .define("DATA", problem.x.data_type.kernel_name())
        .define("OUT", problem.w.data_type.kernel_name());
    launch_with(Vectors::Ragged, program, "leave_out_padding", device, &lengths, &[view(problem, "w".into())])
        .bytes(shape(problem, lengths, 1))
        .value(slowest_first.into_iter().fold(0, |order, axis| order << 4 | axis as u32))
        .buffer("x")
        .buffer("y")
        .location(old)
        .scalar("alpha")
        .scalar("beta")
}
