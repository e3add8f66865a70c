//! Several small groups as one, with a block-diagonal filter, so that they fill a tile of the matrix units.
//!
//! The zeros would carry an Inf or a NaN to other groups. So the input is scanned first, and if it has one the fallback
//! runs instead. A gradient of the weights needs no scan, since it only drops the blocks off the diagonal.

use super::lowering::lower;
use crate::gemm::arch::Rates;
use crate::gemm::contraction::Contraction;
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::ops::common::copy::{blend, copy, fill};
use crate::ops::common::elementwise::{launch_with, Vectors, ELEMENTWISE_H};
use crate::ops::common::View;
use crate::ops::conv::problem::{Direction, Problem, Storage};
use crate::ops::conv::solvers::fallback;
use crate::runtime::{BufferOffset, DeviceProperties, Factor, Plan, Program, Source};
use crate::tensor::DataType;

static SCAN: Source =
    Source { name: "flag_non_finite", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("merging.cl")] };

/// The most channels of a merged group: a line of local memory, or half of one.
const WIDTHS: [usize; 2] = [64, 32];
/// Below this, too little of a tile is used. Depthwise layers have their own kernels.
const LEAST_CHANNELS: usize = 2;

/// Its workspace holds the scan's flag, and then the merged filter.
pub struct Merging {
    source: Problem,
    merged: Problem,
}

impl Merging {
    pub fn all(problem: &Problem) -> Vec<Self> {
        let is_16_bit = [DataType::Half, DataType::BFloat16].contains(&problem.x.data_type);
        let has_channels_last = problem.x.strides[1] == 1 && problem.y.strides[1] == 1;
        if !is_16_bit || !has_channels_last || problem.inputs.min(problem.outputs) < LEAST_CHANNELS {
            return Vec::new();
        }
        let widest = problem.inputs.max(problem.outputs);
        let count = |width: usize| (2..=width / widest).rfind(|&count| problem.groups.is_multiple_of(count));
        let mut counts: Vec<usize> = WIDTHS.into_iter().filter_map(count).collect();
        counts.dedup();
        counts.into_iter().map(|count| Self::new(problem, count)).collect()
    }

    fn new(source: &Problem, count: usize) -> Self {
        let (groups, inputs, outputs) = (source.groups / count, source.inputs * count, source.outputs * count);
        let mut merged = Problem { groups, inputs, outputs, ..source.clone() };
        let [k, c, d, h, w] = merged.w_lengths();
        // The channels that are summed come last.
        merged.w.strides = match source.direction {
            Direction::BackwardData => [1, d * h * w * k, h * w * k, w * k, k],
            _ => [d * h * w * c, 1, h * w * c, w * c, c],
        };
        if source.direction == Direction::BackwardWeights {
            merged.w.data_type = DataType::Float;
        }
        Self { source: source.clone(), merged }
    }

    fn count(&self) -> usize {
        self.source.groups / self.merged.groups
    }

    pub fn name(&self) -> String {
        format!("merged{}-", self.count())
    }

    pub fn workspace_bytes(&self) -> usize {
        Plan::ALIGNMENT + self.merged.w_lengths().iter().product::<usize>() * self.merged.w.data_type.bytes()
    }

    fn scanned(&self) -> Option<(&'static str, [usize; 5], Storage)> {
        match self.source.direction {
            Direction::Forward => Some(("x", self.source.x_lengths(), self.source.x)),
            Direction::BackwardData => Some(("y", self.source.y_lengths(), self.source.y)),
            Direction::BackwardWeights => None,
        }
    }

    pub fn microseconds(&self, device: &DeviceProperties) -> f64 {
        let rates = Rates::of(device);
        let scanning = |(_, lengths, _): (_, [usize; 5], _)| {
            2.0 * lengths.iter().product::<usize>() as f64 / rates.bytes + rates.launch
        };
        rates.pass(self.workspace_bytes()) + self.scanned().map_or(0.0, scanning)
    }

    pub fn gemms(&self, workspace: BufferOffset) -> Option<Vec<Contraction>> {
        let gemms = lower(&self.merged, ["x".into(), workspace.after(Plan::ALIGNMENT), "y".into()])?.into_iter();
        Some(match self.scanned() {
            Some(_) => gemms.map(|gemm| Contraction { skip: workspace, ..gemm }).collect(),
            None => gemms.map(Contraction::unscaled).collect(),
        })
    }

    /// The lengths of the filter by merged groups and the groups in each, with its view and that of the diagonal.
    fn blocks(&self, workspace: BufferOffset) -> ([usize; 7], View, View) {
        let (outputs, [_, inputs, d, h, w]) = (self.source.outputs, self.source.w_lengths());
        let view = |location, storage: &Storage, shift: usize| {
            let [k, c, d, h, w] = storage.strides;
            View::new(location, storage.data_type, &[self.merged.outputs * k, outputs * k + shift * c, k, c, d, h, w])
        };
        let diagonal = view(workspace.after(Plan::ALIGNMENT), &self.merged.w, inputs);
        ([self.merged.groups, self.count(), outputs, inputs, d, h, w], view("w".into(), &self.source.w, 0), diagonal)
    }

    pub fn append_before(&self, plan: &mut Plan, device: &DeviceProperties, workspace: BufferOffset) {
        let Some((role, lengths, Storage { data_type, strides, .. })) = self.scanned() else { return };
        let whole = View::new(workspace, data_type, &[1]);
        plan.push(fill(device, &[self.workspace_bytes() / data_type.bytes()], &whole, Factor::Constant(0.0)));
        let (blocks, w, diagonal) = self.blocks(workspace);
        plan.push(copy(device, &blocks, &diagonal, &w));
        let (program, input) =
            (Program::new(&SCAN).define("DATA", data_type.kernel_name()), View::new(role, data_type, &strides));
        plan.push(
            launch_with(Vectors::Ragged, program, "flag_non_finite", device, &lengths, &[input]).location(workspace),
        );
    }

    pub fn append_after(&self, plan: &mut Plan, device: &DeviceProperties, workspace: BufferOffset) {
        let (blocks, w, diagonal) = self.blocks(workspace);
        plan.push(match self.scanned() {
            Some(_) => fallback::launch_if_set(&self.source, device, workspace),
            None => blend(device, &blocks, &w, &diagonal, "alpha", "beta"),
        });
    }
}
