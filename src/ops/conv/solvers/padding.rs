//! The tuned solvers read the padding as zeros. In a gradient of the weights, an Inf or NaN in dy times such a zero
//! would put NaN into taps that do not depend on it. So a last pass looks for NaN, and sums those elements again.

use super::fallback::{shape, CPU_RUN, DEFINITION_H, MOST_WORK_ITEMS};
use super::implicit_gemm::lowering::Form;
use super::lines::Grid;
use super::Candidate;
use crate::kernel::index::{needs_64_bits, Divisor, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::common::copy::copy;
use crate::ops::common::View;
use crate::ops::conv::problem::{Direction, Problem};
use crate::runtime::{Buffer, BufferOffset, DeviceClass, DeviceProperties, Launch, Program, Source};

static SOURCE: Source =
    Source { name: "leave_out_padding", parts: &[TYPES_H, INDEX_H, DEFINITION_H, include_str!("padding.cl")] };

/// Enough elements to keep a compute unit busy, should they all be NaN.
const SCANNED_IN_UNIT: usize = 2048;

/// The candidate with that pass, where the problem needs it.
pub fn left_out(problem: &Problem, candidate: Candidate) -> Candidate {
    if problem.direction != Direction::BackwardWeights || problem.axes.iter().all(|axis| axis.pad == 0) {
        return candidate;
    }
    let (problem, append) = (problem.clone(), candidate.append);
    Candidate {
        append: Box::new(move |plan, device, workspace| {
            let mut old = Buffer::Null.into();
            if problem.accumulates() {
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
    let mut lengths = problem.w_lengths();
    // Such a NaN is in every input channel, so a large filter needs only the first few scanned.
    if problem.outputs > Form::MOST_MIRRORED_OUTPUTS {
        let filters = lengths[0] * problem.taps();
        lengths[1] = lengths[1].min((device.compute_units * SCANNED_IN_UNIT / filters).max(1));
    }
    let (count, threads) = (lengths.iter().product::<usize>(), device.group_size());
    let run = if device.class == DeviceClass::Cpu { CPU_RUN } else { count.div_ceil(MOST_WORK_ITEMS) };
    Program::new(&SOURCE)
        .define("DIRECTION", "BACKWARD_WEIGHTS")
        .define("DATA", problem.x.data_type.kernel_name())
        .define("OUT", problem.w.data_type.kernel_name())
        .define("THREADS", threads)
        .flag("INDEX_64", needs_64_bits(count))
        .launch("leave_out_padding", count.div_ceil(run * threads), threads)
        .bytes(shape(problem, lengths, run))
        .value([1, 4, 3, 2].map(|axis| Divisor::new(lengths[axis])))
        .buffer("w")
        .buffer("x")
        .buffer("y")
        .location(old)
        .scalar("alpha")
        .scalar("beta")
}
