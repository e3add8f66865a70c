//! Convolution on the shared matrix product: one solver for each main loop.

mod channels_last;
mod folding;
mod interleaving;
pub mod lowering;
mod repacking;

use std::rc::Rc;

use folding::Folding;
use interleaving::Interleaving;
use lowering::{lower, lower_apart};
use repacking::{Repacking, W, X, Y};

use super::{Algorithm, Candidate, Declined, Solver};
use crate::ops::common::rates::Rates;
use crate::ops::conv::problem::{Direction, Problem};
use crate::ops::gemm::contraction::{Contraction, A, B, DEPTH};
use crate::ops::gemm::loops::{self, Loop};
use crate::ops::gemm::schedule::{finish_splits, Schedule};
use crate::runtime::{Buffer, DeviceFacts, Place, Plan};
use crate::tensor::DataType;

pub const PORTABLE: Solver = Solver {
    id: 2,
    name: "ConvImplicitGemmGpu",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Portable, &[]),
};

pub const CPU: Solver = Solver {
    id: 3,
    name: "ConvImplicitGemmCpu",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Cpu, &[]),
};

pub const HALF: Solver = Solver {
    id: 4,
    name: "ConvImplicitGemmTensorCore",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Half, &[X, W, Y]),
};

pub const SPLIT_TF32: Solver = Solver {
    id: 5,
    name: "ConvImplicitGemmSplitTf32",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Tf32 { split: true }, &[W]),
};

pub const TF32: Solver = Solver {
    id: 8,
    name: "ConvImplicitGemmTf32",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Tf32 { split: false }, &[W]),
};

pub const PIPELINE: Solver = Solver {
    id: 9,
    name: "ConvImplicitGemmHopper",
    algorithm: Algorithm::ImplicitGemm,
    candidates: |problem, device| candidates(problem, device, &loops::Pipeline, &[X, W, Y]),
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

fn has_vectors(c: &Contraction, operand: usize, width: usize) -> bool {
    [operand, DEPTH].into_iter().any(|index| c.vector_width(operand, index, &[width]) > 1)
}

/// Which operand of the product an input is.
fn operand_of(problem: &Problem, tensor: usize) -> usize {
    if tensor == W || (tensor == Y && problem.direction == Direction::BackwardWeights) {
        A
    } else {
        B
    }
}

/// The microseconds and the workspace of one schedule on each of several products; `None` if one will not have it.
fn cost_of_all<'a>(
    schedule: &Schedule,
    products: impl IntoIterator<Item = &'a Contraction>,
    device: &DeviceFacts,
) -> Option<(f64, usize)> {
    products.into_iter().try_fold((0.0, 0), |(microseconds, bytes), product| {
        let own = schedule.applied_to(product)?;
        Some((microseconds + own.surcharged_microseconds(device), own.workspace_bytes().max(bytes)))
    })
}

/// The passes round the products. Their workspace holds the copies, then the phases, then the split sums.
struct Route {
    repacking: Repacking,
    interleaving: Option<Interleaving>,
}

impl Route {
    fn name(&self) -> String {
        self.repacking.name() + if self.interleaving.is_some() { "woven-" } else { "" }
    }

    fn workspace_bytes(&self) -> usize {
        let phases = self.interleaving.map_or(0, |interleaving| interleaving.workspace_bytes());
        self.repacking.workspace_bytes + phases.next_multiple_of(Plan::ALIGNMENT)
    }

    fn products(&self, workspace: Place) -> Option<Vec<Contraction>> {
        let (problem, [x, w, y]) = (&self.repacking.problem, self.repacking.places(workspace));
        match self.interleaving {
            None if self.repacking.holds_output() => {
                Some(lower(problem, [x, w, y])?.into_iter().map(Contraction::unscaled).collect())
            }
            None => lower(problem, [x, w, y]),
            Some(Interleaving { storage, phase_bytes, .. }) => {
                lower_apart(problem, [workspace.after(self.repacking.workspace_bytes), w, y], storage, phase_bytes)
            }
        }
    }

    fn append_to(&self, plan: &mut Plan, device: &DeviceFacts, workspace: Place, schedule: &Schedule) {
        self.repacking.append_copies(plan, device, workspace);
        for product in self.products(workspace).expect("it was lowered when listed") {
            match product.counts()[DEPTH] {
                0 => plan.push(finish_splits(&product, device, Buffer::Null.into(), 0)),
                _ => schedule.applied_to(&product).expect("it was when listed").append_to(
                    plan,
                    device,
                    workspace.after(self.workspace_bytes()),
                ),
            }
        }
        self.repacking.append_gradient(plan, device, workspace);
        if let Some(interleaving) = self.interleaving {
            plan.push(interleaving.launch(
                &self.repacking.problem,
                device,
                workspace.after(self.repacking.workspace_bytes),
            ));
        }
    }

    /// The deepest product's schedules, each applied to all the products.
    fn candidates(self, device: &DeviceFacts, main_loop: &'static dyn Loop) -> Vec<Candidate> {
        // Only the workspace's alignment counts until its place is known.
        let products = self.products(Buffer::Null.into()).unwrap_or_default();
        let (summed, unreached): (Vec<_>, Vec<_>) = products.iter().partition(|product| product.counts()[DEPTH] > 0);
        let Some(deepest) = summed.iter().max_by_key(|product| product.counts()[DEPTH]) else { return Vec::new() };
        let gives_vectors = |tensor| has_vectors(deepest, operand_of(&self.repacking.problem, tensor), 4);
        if !self.repacking.tensors().all(gives_vectors) {
            return Vec::new();
        }
        let weaving =
            self.interleaving.map_or(0.0, |interleaving| interleaving.microseconds(&self.repacking.problem, device));
        let filling: f64 = unreached.iter().map(|c| Rates::of(device).pass(c.output_bytes() + c.gap_bytes())).sum();
        let fixed_microseconds = self.repacking.microseconds(device) + weaving + filling;
        let route = Rc::new(self);
        let candidate = |schedule: Schedule| {
            let (microseconds, workspace_bytes) = cost_of_all(&schedule, summed.iter().copied(), device)?;
            let route = Rc::clone(&route);
            Some(Candidate {
                config: format!("{}{schedule}", route.name()),
                microseconds: fixed_microseconds + microseconds,
                workspace_bytes: route.workspace_bytes() + workspace_bytes,
                append: Box::new(move |plan, device, workspace| route.append_to(plan, device, workspace, &schedule)),
            })
        };
        Schedule::all(deepest, main_loop, device).into_iter().filter_map(candidate).collect()
    }
}

/// `repackable` lists the inputs whose copies can pay for themselves in this loop.
fn candidates(
    problem: &Problem,
    device: &DeviceFacts,
    main_loop: &'static dyn Loop,
    repackable: &[usize],
) -> Result<Vec<Candidate>, Declined> {
    if !main_loop.takes(problem.x.data_type, device) {
        return Err("its loop is not for this device or type");
    }
    applies(problem)?;
    let in_place = lower(problem, ["x", "w", "y"].map(Place::from))
        .ok_or("an index or a padded image is too large for 32 bits")?;
    let mut repackings = vec![Repacking::none(problem)];
    if ![A, B].into_iter().all(|operand| has_vectors(&in_place[0], operand, 16 / problem.x.data_type.bytes())) {
        repackings.extend(Repacking::all(problem, repackable));
    }
    if repackable.contains(&X) {
        repackings.extend(Repacking::turned(problem));
        repackings.extend(Repacking::padded(problem));
    }
    let mut interleavings = vec![None];
    interleavings.extend(Interleaving::of(problem).map(Some));
    let routes = repackings.iter().flat_map(|repacking| {
        interleavings.iter().map(|&interleaving| Route { repacking: repacking.clone(), interleaving })
    });
    let mut all: Vec<Candidate> = routes.flat_map(|route| route.candidates(device, main_loop)).collect();
    all.extend(Folding::of(problem).into_iter().flat_map(|folding| Rc::new(folding).candidates(device, main_loop)));
    if all.is_empty() {
        Err("its loop does not take this depth or these strides")
    } else {
        Ok(all)
    }
}
