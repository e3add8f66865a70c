//! The connectionist temporal classification loss and its gradient.

mod labels;

use bytemuck::{Pod, Zeroable};

pub use self::labels::Labels;
use super::common::elementwise::item_width;
use crate::error::{require, Result};
use crate::kernel::TYPES_H;
use crate::runtime::{DeviceProperties, Operation, Plan, Program, Source};
use crate::tensor::{DataType, Tensor};

static SOURCE: Source = Source { name: "ctc", parts: &[TYPES_H, include_str!("ctc.cl")] };

/// Enough for one time step: there are many steps, and often only a few dozen classes.
const STEP_GROUP_SIZE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Deterministic,
}

#[derive(Clone, Copy, Debug)]
pub struct CtcLoss {
    pub data_type: DataType,
    pub blank: i32,
    pub applies_softmax: bool,
}

impl Default for CtcLoss {
    fn default() -> Self {
        Self { data_type: DataType::Float, blank: 0, applies_softmax: true }
    }
}

/// Checks the tensors, and returns their numbers of steps, sequences and classes.
pub fn lengths(probs: &Tensor, gradients: &Tensor) -> Result<[usize; 3]> {
    probs.require_rank("probsDesc", 3..=3)?;
    probs.require_type("probsDesc", DataType::FLOATS)?;
    gradients.require_like("gradientsDesc", probs)?;
    require!(probs.lengths()[2] > 0, "probsDesc", "has 0 classes, but needs at least the blank");
    Ok(std::array::from_fn(|axis| probs.lengths()[axis]))
}

/// The labels are no part of it: they travel in `Labels::table`, at the start of the operand `workSpace`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub probs: Tensor,
    pub gradients: Tensor,
    pub losses: Tensor,
    states: usize,
    applies_softmax: bool,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Shape {
    lengths: [u64; 3],
    states: u64,
    record_words: u64,
    /// Where the emissions, the forward paths, the backward paths, the shifts and the totals start.
    arrays: [u64; 5],
    strides: [[u64; 3]; 2],
    applies_softmax: u64,
}

impl Problem {
    /// The tensors have passed `lengths`.
    pub fn new(loss: &CtcLoss, probs: &Tensor, gradients: &Tensor, labels: &Labels) -> Result<Self> {
        let (steps, batch, states) = (probs.lengths()[0], probs.lengths()[1], labels.most_states());
        require!(
            (steps + 1).saturating_mul(batch).saturating_mul(states) < 1 << 56,
            "probsDesc",
            "{steps} steps of {batch} sequences, with labels of {} classes, overflow the workspace's size",
            states / 2
        );
        Ok(Self {
            probs: probs.clone(),
            gradients: gradients.clone(),
            losses: Tensor::packed("probsDesc", probs.data_type(), &[batch])?,
            states,
            applies_softmax: loss.applies_softmax,
        })
    }

    /// In words: where each of `Shape`'s arrays starts.
    fn arrays(&self) -> [usize; 5] {
        let (steps, batch) = (self.probs.lengths()[0], self.probs.lengths()[1]);
        let each_step = [0, self.states, 2 * self.states, 3 * self.states, 3 * self.states + 1];
        each_step.map(|words| batch * (Labels::record_words(self.states) + steps * words))
    }

    /// Never 0, which OpenCL would refuse to allocate.
    pub fn workspace_bytes(&self) -> usize {
        let [.., totals] = self.arrays();
        size_of::<f32>() * (totals + self.losses.count().max(1))
    }
}

impl Operation for Problem {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let words = |sizes: &[usize]| std::array::from_fn(|axis| sizes[axis] as u64);
        let shape = Shape {
            lengths: words(self.probs.lengths()),
            states: self.states as u64,
            record_words: Labels::record_words(self.states) as u64,
            arrays: self.arrays().map(|start| start as u64),
            strides: [words(self.probs.strides()), words(self.gradients.strides())],
            applies_softmax: self.applies_softmax.into(),
        };
        let (step_group, sweep_group) = (device.group_size().min(STEP_GROUP_SIZE), device.group_size());
        let program = Program::new(&SOURCE)
            .define("DATA", self.probs.data_type().kernel_name())
            .define("GROUP_SIZE", step_group)
            .define("VEC", item_width(device))
            .define("SWEEP_GROUP_SIZE", sweep_group);
        let launch = |entry, groups, size| program.launch_grid(entry, groups, size).value(shape).buffer("workSpace");

        let batch = self.losses.count();
        let each_step = [self.probs.lengths()[0] * batch, 1, 1];
        let mut plan = Plan::from(launch("ctc_emit", each_step, step_group).buffer("probs").buffer("gradients"));
        plan.push(launch("ctc_sweep", [batch, 2, 1], sweep_group).buffer("losses"));
        plan.push(launch("ctc_gradient", each_step, step_group).buffer("gradients"));
        Ok(plan)
    }
}
