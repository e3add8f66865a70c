//! Convolution on the shared matrix product: one solver for each main loop.

mod lowering;
mod repacking;

use std::rc::Rc;

use lowering::lower;
use repacking::Repacking;

use super::{Algorithm, Candidate, Declined, Solver};
use crate::ops::common::rates::Rates;
use crate::ops::conv::problem::{Direction, Problem};
use crate::ops::gemm::contraction::{Contraction, A, B, DEPTH, OUT};
use crate::ops::gemm::loops::{self, Loop};
use crate::ops::gemm::schedule::{finish_splits, Schedule};
use crate::runtime::{Buffer, DeviceFacts, Place, Plan};
use crate::tensor::DataType;

pub const PORTABLE: Solver = Solver {
    id: 2,
    name: "ConvImplicitGemmGpu",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Portable, false),
};

pub const CPU: Solver = Solver {
    id: 3,
    name: "ConvImplicitGemmCpu",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Cpu, false),
};

pub const HALF: Solver = Solver {
    id: 4,
    name: "ConvImplicitGemmTensorCore",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Half, true),
};

pub const SPLIT_TF32: Solver = Solver {
    id: 5,
    name: "ConvImplicitGemmSplitTf32",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Tf32 { split: true }, true),
};

pub const TF32: Solver = Solver {
    id: 8,
    name: "ConvImplicitGemmTf32",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Tf32 { split: false }, true),
};

/// Backward data takes a launch for each position within a stride.
const MOST_PHASES: usize = 1024;

/// Up to this depth a float holds every sum of products of bytes exactly.
const EXACT_INT8_DEPTH: usize = 1 << 10;

fn applies(problem: &Problem) -> Result<(), Declined> {
    if [problem.x, problem.w, problem.y].iter().any(|storage| storage.channel_vector > 1) {
        return Err("a tensor has a vector layout");
    }
    if problem.x.data_type == DataType::Int8 && problem.inputs * problem.taps() > EXACT_INT8_DEPTH {
        return Err("a float would not hold the integer sums exactly");
    }
    let phases = problem.axes.iter().fold(1usize, |phases, axis| phases.saturating_mul(axis.stride.min(axis.input)));
    if problem.direction == Direction::BackwardData
        && phases > if problem.epilogue.is_per_position() { 1 } else { MOST_PHASES }
    {
        return Err("the strides give too many phases");
    }
    Ok(())
}

fn has_vectors(c: &Contraction, widths: &[usize]) -> bool {
    [A, B]
        .into_iter()
        .all(|operand| [operand, DEPTH].into_iter().any(|index| c.vector_width(operand, index, widths) > 1))
}

fn candidates(
    problem: &Problem,
    device: &DeviceFacts,
    main_loop: &'static dyn Loop,
    may_repack: bool,
) -> Result<Vec<Candidate>, Declined> {
    applies(problem)?;
    // Only the workspace's alignment counts until its place is known.
    let products_of = |repacking: &Repacking| lower(&repacking.problem, repacking.places(Buffer::Null.into()));
    let in_place = Repacking::none(problem);
    let products = products_of(&in_place).ok_or("an index or a padded image is too large for 32 bits")?;
    let is_ideal = has_vectors(deepest(&products), &[16 / problem.x.data_type.bytes()]);
    let mut all = with_repacking(in_place, &products, device, main_loop);
    if all.is_empty() {
        return Err("its loop is not for this device, type or depth");
    }
    for repacking in if may_repack && !is_ideal { Repacking::all(problem) } else { Vec::new() } {
        if let Some(products) = products_of(&repacking).filter(|products| has_vectors(deepest(products), &[4])) {
            all.extend(with_repacking(repacking, &products, device, main_loop));
        }
    }
    Ok(all)
}

fn deepest(products: &[Contraction]) -> &Contraction {
    products.iter().max_by_key(|product| product.counts()[DEPTH]).expect("there is a phase")
}

/// The deepest product's schedules, each applied to all the products.
fn with_repacking(
    repacking: Repacking,
    products: &[Contraction],
    device: &DeviceFacts,
    main_loop: &'static dyn Loop,
) -> Vec<Candidate> {
    let repacking = Rc::new(repacking);
    let (summed, unreached): (Vec<_>, Vec<_>) = products.iter().partition(|product| product.counts()[DEPTH] > 0);
    let fill = |c: &&Contraction| Rates::of(device).pass(c.outputs() * c.tensors[OUT].data_type.bytes());
    let fixed_microseconds = repacking.microseconds(device) + unreached.iter().map(fill).sum::<f64>();
    let candidate = |schedule: Schedule| {
        let phases: Vec<Schedule> = summed.iter().map(|product| schedule.applied_to(product)).collect();
        let repacking = Rc::clone(&repacking);
        Candidate {
            config: format!("{}{schedule}", repacking.name()),
            microseconds: fixed_microseconds + phases.iter().map(|phase| phase.microseconds(device)).sum::<f64>(),
            workspace_bytes: repacking.workspace_bytes
                + phases.iter().map(Schedule::workspace_bytes).max().unwrap_or(0),
            append: Box::new(move |plan, device, workspace| append(&repacking, &schedule, plan, device, workspace)),
        }
    };
    let schedules = if summed.is_empty() { Vec::new() } else { Schedule::all(deepest(products), main_loop, device) };
    schedules.into_iter().map(candidate).collect()
}

fn append(repacking: &Repacking, schedule: &Schedule, plan: &mut Plan, device: &DeviceFacts, workspace: Place) {
    repacking.append_to(plan, device, workspace);
    for product in lower(&repacking.problem, repacking.places(workspace)).expect("it was lowered when listed") {
        match product.counts()[DEPTH] {
            0 => plan.push(finish_splits(&product, device, Buffer::Null.into(), 0)),
            _ => schedule.applied_to(&product).append_to(plan, device, workspace.after(repacking.workspace_bytes)),
        }
    }
}
