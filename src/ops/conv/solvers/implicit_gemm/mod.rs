//! Convolution on the shared GEMM: one solver for each main loop.

mod channels_last;
mod col2im;
mod interleaving;
pub mod lowering;
mod merging;
mod repacking;
mod shifting;

use std::rc::Rc;

use col2im::Col2im;
use interleaving::Interleaving;
use lowering::{lower, lower_apart, lower_as, Form};
use merging::Merging;
use repacking::{Repacking, W, X, Y};

use super::{Algorithm, Candidate, Declined, Solver};
use crate::gemm::arch::{Mma, Rates};
use crate::gemm::contraction::{Contraction, A, B, K};
use crate::gemm::mainloop::{Mainloop, WantsVectors, MAINLOOPS};
use crate::gemm::schedule::Schedule;
use crate::gemm::split_k::finish_without_k;
use crate::ops::conv::problem::{Beta, Direction, Problem};
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Plan};
use crate::tensor::DataType;

pub fn solver(mainloop: &'static dyn Mainloop) -> Solver {
    let (id, name) = mainloop.solver();
    Solver {
        id,
        name: format!("ConvImplicitGemm{name}"),
        algorithm: Algorithm::ImplicitGemm,
        candidates: Box::new(move |problem, device| candidates(problem, device, mainloop)),
    }
}

/// The loops for 16 bits are the fastest. They can take TF32 where both operands are K-major, or have copies that are.
pub fn rounding_solver() -> Solver {
    let candidates = |problem: &Problem, device: &DeviceProperties| {
        let has_tf32 = device.allows_tf32 && Mma::with_asynchronous_loads(device, DataType::Float).is_some();
        if !has_tf32 || problem.x.data_type != DataType::Float {
            return Err("it takes only float under TF32");
        }
        let mut all = Vec::new();
        for &mainloop in MAINLOOPS.iter().filter(|it| it.counts_in_16_bits() && it.takes(DataType::Half, device)) {
            applies(problem, mainloop)?;
            all.extend(
                Route::all(problem, &Repacking::for_tf32(problem, mainloop.rounds_to_tf32()), mainloop)
                    .into_iter()
                    .flat_map(|it| it.candidates(device, mainloop)),
            );
        }
        (!all.is_empty()).then_some(all).ok_or("the channels or the images that are summed are not a multiple of 4")
    };
    Solver {
        id: 12,
        name: "ConvImplicitGemmRoundedTf32".into(),
        algorithm: Algorithm::ImplicitGemm,
        candidates: Box::new(candidates),
    }
}

/// Backward data takes a launch for each position within a stride.
const MOST_PHASES: usize = 1024;

/// Up to this K a float holds every sum of products of bytes exactly.
const EXACT_INT8_K: usize = 1 << 10;

fn applies(problem: &Problem, mainloop: &dyn Mainloop) -> Result<(), Declined> {
    if [problem.x, problem.w, problem.y].iter().any(|storage| storage.channel_vector > 1) {
        return Err("a tensor has a vector layout");
    }
    let is_int8 = problem.x.data_type == DataType::Int8;
    if is_int8 && !mainloop.uses_matrix_units() && problem.inputs * problem.taps() > EXACT_INT8_K {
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
    [operand, K].into_iter().any(|index| c.vector_width(operand, index, &[width]) > 1)
}

/// Which operand of the GEMM an input is.
fn operand_of(problem: &Problem, tensor: usize) -> usize {
    if tensor == W || (tensor == Y && problem.direction == Direction::BackwardWeights) {
        A
    } else {
        B
    }
}

/// The microseconds and the workspace of one schedule on each of several GEMMs; `None` if one will not have it.
fn cost_of_all<'a>(
    schedule: &Schedule,
    gemms: impl IntoIterator<Item = &'a Contraction>,
    device: &DeviceProperties,
) -> Option<(f64, usize)> {
    gemms.into_iter().try_fold((0.0, 0), |(microseconds, bytes), gemm| {
        let own = schedule.applied_to(gemm, device)?;
        Some((microseconds + own.microseconds(device), own.workspace_bytes().max(bytes)))
    })
}

/// The passes round the GEMMs. Their workspace holds the copies or the merged filter, then the phases, then the split-K
/// partial sums.
struct Route {
    repacking: Repacking,
    interleaving: Option<Interleaving>,
    form: Form,
    /// It goes with none of those.
    merging: Option<Merging>,
}

impl Route {
    fn all(problem: &Problem, repackings: &[Repacking], mainloop: &dyn Mainloop) -> Vec<Self> {
        let mut all = Vec::new();
        for repacking in repackings {
            for interleaving in [Some(None), Interleaving::of(problem).map(Some)].into_iter().flatten() {
                let forms = Form::all(problem, mainloop.takes_phases());
                let forms = forms.filter(|&form| form != Form::Mirrored || repacking.workspace_bytes == 0);
                all.extend(forms.map(|form| Self { repacking: repacking.clone(), interleaving, form, merging: None }));
            }
        }
        all
    }

    fn name(&self) -> String {
        let merged = self.merging.as_ref().map(Merging::name).unwrap_or_default();
        merged + &self.repacking.name() + if self.interleaving.is_some() { "woven-" } else { "" } + self.form.name()
    }

    fn workspace_bytes(&self) -> usize {
        let phases = self.interleaving.map_or(0, |interleaving| interleaving.workspace_bytes());
        let merged = self.merging.as_ref().map_or(0, Merging::workspace_bytes);
        self.repacking.workspace_bytes + (merged + phases).next_multiple_of(Plan::ALIGNMENT)
    }

    fn gemms(&self, workspace: BufferOffset) -> Option<Vec<Contraction>> {
        if let Some(merging) = &self.merging {
            return merging.gemms(workspace);
        }
        let (problem, [x, w, y]) = (&self.repacking.problem, self.repacking.locations(workspace));
        match self.interleaving {
            None if problem.beta == Beta::One && problem.direction == Direction::BackwardData => {
                Some(lower_as(self.form, problem, [x, w, y])?.into_iter().filter(|it| it.counts()[K] > 0).collect())
            }
            None if self.repacking.holds_sums() => {
                Some(lower_as(self.form, problem, [x, w, y])?.into_iter().map(Contraction::unscaled).collect())
            }
            None => lower_as(self.form, problem, [x, w, y]),
            Some(Interleaving { storage, phase_bytes, .. }) => lower_apart(
                self.form,
                problem,
                [workspace.after(self.repacking.workspace_bytes), w, y],
                storage,
                phase_bytes,
            ),
        }
    }

    fn append_to(&self, plan: &mut Plan, device: &DeviceProperties, workspace: BufferOffset, schedule: &Schedule) {
        self.repacking.append_copies(plan, device, workspace);
        self.merging.iter().for_each(|merging| merging.append_before(plan, device, workspace));
        for gemm in self.gemms(workspace).expect("it was lowered when listed") {
            match gemm.counts()[K] {
                0 => plan.push(finish_without_k(&gemm, device)),
                _ => schedule.applied_to(&gemm, device).expect("it was when listed").append_to(
                    plan,
                    device,
                    workspace.after(self.workspace_bytes()),
                ),
            }
        }
        self.repacking.append_gradient(plan, device, workspace);
        self.merging.iter().for_each(|merging| merging.append_after(plan, device, workspace));
        if let Some(interleaving) = self.interleaving {
            plan.push(interleaving.launch(
                &self.repacking.problem,
                device,
                workspace.after(self.repacking.workspace_bytes),
            ));
        }
    }

    /// The schedules of the GEMM with the largest K, each applied to all the GEMMs.
    fn candidates(self, device: &DeviceProperties, mainloop: &'static dyn Mainloop) -> Vec<Candidate> {
        // Only the workspace's alignment counts until its offset is known.
        let gemms = self.gemms(Buffer::Null.into()).unwrap_or_default();
        let (summed, unreached): (Vec<_>, Vec<_>) = gemms.iter().partition(|gemm| gemm.counts()[K] > 0);
        let Some(deepest) = summed.iter().max_by_key(|gemm| gemm.counts()[K]) else { return Vec::new() };
        let gives_vectors = |tensor| has_vectors(deepest, operand_of(&self.repacking.problem, tensor), 4);
        if !self.repacking.tensors().all(gives_vectors) {
            return Vec::new();
        }
        let interleaving =
            self.interleaving.map_or(0.0, |interleaving| interleaving.microseconds(&self.repacking.problem, device));
        let filling: f64 = unreached.iter().map(|c| Rates::of(device).pass(c.output_bytes() + c.gap_bytes())).sum();
        let merging = self.merging.as_ref().map_or(0.0, |merging| merging.microseconds(device));
        let fixed_microseconds = self.repacking.microseconds(device) + merging + interleaving + filling;
        let route = Rc::new(self);
        let candidate = |schedule: Schedule| {
            let (microseconds, workspace_bytes) = cost_of_all(&schedule, summed.iter().copied(), device)?;
            let route = Rc::clone(&route);
            Some(Candidate {
                config: format!("{}{schedule}", route.name()),
                microseconds: fixed_microseconds + microseconds,
                builds: schedule.builds(device),
                is_last_resort: schedule.has_smallest_tile(device),
                workspace_bytes: route.workspace_bytes() + workspace_bytes,
                append: Box::new(move |plan, device, workspace| route.append_to(plan, device, workspace, &schedule)),
            })
        };
        Schedule::all(deepest, mainloop, device).into_iter().filter_map(candidate).collect()
    }
}

fn candidates(
    problem: &Problem,
    device: &DeviceProperties,
    mainloop: &'static dyn Mainloop,
) -> Result<Vec<Candidate>, Declined> {
    if !mainloop.takes(problem.x.data_type, device) {
        return Err("its loop is not for this device or type");
    }
    applies(problem, mainloop)?;
    let repackable: &[usize] = match mainloop.wants_vectors() {
        WantsVectors::Neither => &[],
        WantsVectors::Weights => &[W],
        WantsVectors::Both => &[X, W, Y],
    };
    let in_place = lower(problem, ["x", "w", "y"].map(BufferOffset::from))
        .ok_or("an index or a padded image is too large for 32 bits")?;
    let mut repackings = vec![Repacking::none(problem)];
    if ![A, B].into_iter().all(|operand| has_vectors(&in_place[0], operand, 16 / problem.x.data_type.bytes())) {
        repackings.extend(Repacking::all(problem, repackable));
    }
    if repackable.contains(&X) {
        repackings.extend(repackings.iter().filter_map(Repacking::with_gradient).collect::<Vec<_>>());
        repackings.extend(Repacking::with_transposed_filter(problem));
        repackings.extend(Repacking::padded(problem));
    }
    let routes = Route::all(problem, &repackings, mainloop).into_iter();
    let mergings = Merging::all(problem).into_iter().filter(|_| mainloop.uses_matrix_units());
    let routes = routes.chain(mergings.map(|it| Route {
        repacking: Repacking::none(problem),
        interleaving: None,
        form: Form::Plain,
        merging: Some(it),
    }));
    let mut all: Vec<Candidate> = routes.flat_map(|route| route.candidates(device, mainloop)).collect();
    all.extend(Col2im::of(problem).into_iter().flat_map(|col2im| Rc::new(col2im).candidates(device, mainloop)));
    if all.is_empty() {
        Err("its loop does not take this k or these strides")
    } else {
        Ok(all)
    }
}
