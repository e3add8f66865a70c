//! The safety net: every valid problem, empty ones included, with no workspace.

use std::sync::LazyLock;

use super::{Algorithm, Candidate, Solver};
use crate::gemm::arch::Rates;
use crate::gemm::epilogue::EPILOGUE_H;
use crate::kernel::activation::ACTIVATION_H;
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::ops::conv::problem::{Direction, Problem};
use crate::runtime::Factor;
use crate::runtime::{Buffer, BufferOffset, DeviceClass, DeviceProperties, Launch, Program, Source};
use crate::tensor::DataType;

pub static FALLBACK: LazyLock<Solver> = LazyLock::new(|| Solver {
    id: 1,
    name: "ConvDirectFallback".into(),
    algorithm: Algorithm::Direct,
    candidates: Box::new(|problem, device| Ok(vec![candidate(problem, device)])),
});

pub(super) const DEFINITION_H: &str = include_str!("definition.h");

static SOURCE: Source = Source {
    name: "conv_fallback",
    parts: &[TYPES_H, INDEX_H, ACTIVATION_H, EPILOGUE_H, DEFINITION_H, include_str!("fallback.cl")],
};

/// Elements for one work-item on a CPU: enough to hide the cost of starting it.
pub(super) const CPU_RUN: usize = 64;
/// Keeps the grid within what every device takes.
pub(super) const MOST_WORK_ITEMS: usize = 1 << 30;

pub fn candidate(problem: &Problem, device: &DeviceProperties) -> Candidate {
    let rates = Rates::of(device);
    let cycles_per_term = if device.class == DeviceClass::Cpu { 5.0 } else { 40.0 / rates.fma };
    let cycles = problem.flops() / 2.0 * cycles_per_term / device.compute_units as f64;
    let problem = problem.clone();
    Candidate {
        config: "plain".to_owned(),
        microseconds: rates.pass(problem.tensor_bytes()) + cycles / rates.cycles,
        builds: 0.0,
        is_last_resort: false,
        workspace_bytes: 0,
        append: Box::new(move |plan, device, _| {
            plan.push(launch(&problem, device, Buffer::Null.into(), MOST_WORK_ITEMS))
        }),
    }
}

/// The `Shape` of `definition.h`, for an output of these lengths.
pub(super) fn shape(problem: &Problem, lengths: [usize; 5], run: usize) -> Vec<u8> {
    let mut shape = vec![lengths.iter().product(), run, problem.batch, problem.inputs, problem.outputs];
    shape.extend(lengths);
    shape.extend(problem.axes.iter().flat_map(|a| [a.input, a.output, a.filter, a.pad, a.stride, a.dilation]));
    shape
        .extend([problem.x, problem.w, problem.y].iter().flat_map(|s| s.strides.into_iter().chain([s.channel_vector])));
    shape.into_iter().flat_map(|number| (number as u64).to_ne_bytes()).collect()
}

/// It runs only if the int at `flag` is set, and has few work-items so that it otherwise ends at once.
pub fn launch_if_set(problem: &Problem, device: &DeviceProperties, flag: BufferOffset) -> Launch {
    launch(problem, device, flag, 4 * device.compute_units * device.group_size())
}

fn launch(problem: &Problem, device: &DeviceProperties, flag: BufferOffset, most_items: usize) -> Launch {
    let (direction, [a, b, out], lengths, storage) = match problem.direction {
        Direction::Forward => ("FORWARD", ["x", "w", "y"], problem.y_lengths(), problem.y),
        Direction::BackwardData => ("BACKWARD_DATA", ["y", "w", "x"], problem.x_lengths(), problem.x),
        Direction::BackwardWeights => ("BACKWARD_WEIGHTS", ["x", "y", "w"], problem.w_lengths(), problem.w),
    };
    let count: usize = lengths.iter().product();
    let run = count.div_ceil(most_items).max(if device.class == DeviceClass::Cpu { CPU_RUN } else { 1 });

    let data_type = if problem.direction == Direction::BackwardWeights { problem.x } else { problem.w }.data_type;
    let program = Program::new(&SOURCE)
        .define("DIRECTION", direction)
        .define("DATA", data_type.kernel_name())
        .flag("INDEX_64", true)
        .define("OUT_VEC", 1)
        .flag("OUT_ALONG_CHANNELS", false)
        .define("GROUP_SIZE", device.group_size());
    let is_float = DataType::FLOATS.contains(&data_type);
    let program = if is_float { program } else { problem.epilogue.of_integers(program, storage.data_type) };
    let launch = (problem.epilogue.define(program, storage.data_type))
        .launch("conv_fallback", count.div_ceil(run * device.group_size()), device.group_size())
        .bytes(shape(problem, lengths, run))
        .buffer(a)
        .buffer(b)
        .location(flag);
    let factors = [Factor::Scalar("alpha"), Factor::Scalar("beta")];
    problem.epilogue.append_to(launch, out.into(), factors, lengths[2..].iter().product())
}
