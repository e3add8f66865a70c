//! Copies of the inputs with their channels last, in the workspace. Tensor cores are fed by aligned vectors, which
//! shifted rows and odd planes of NCHW do not have.

use super::lowering::Places;
use crate::ops::common::copy::copy;
use crate::ops::common::rates::Rates;
use crate::ops::common::View;
use crate::ops::conv::problem::{Direction, Problem, Storage};
use crate::runtime::{DeviceFacts, Place, Plan};

pub const X: usize = 0;
pub const W: usize = 1;
pub const Y: usize = 2;
const ROLES: [&str; 3] = ["x", "w", "y"];

#[derive(Clone)]
struct Copied {
    /// An index into `ROLES`.
    tensor: usize,
    lengths: [usize; 5],
    from: Storage,
    to: Storage,
    offset: usize,
}

#[derive(Clone)]
pub struct Repacking {
    /// The problem on the copies.
    pub problem: Problem,
    copies: Vec<Copied>,
    pub workspace_bytes: usize,
}

/// A stride over a filter of one tap only skips inputs, and so need not copy them.
fn without_skipped_inputs(problem: &Problem) -> Problem {
    let mut problem = problem.clone();
    for (axis, stride) in problem.axes.iter_mut().zip(&mut problem.x.strides[2..]) {
        if axis.filter == 1 && axis.pad == 0 && problem.direction != Direction::BackwardData {
            *stride *= if axis.output > 1 { axis.stride } else { 1 };
            (axis.input, axis.stride) = (axis.output, 1);
        }
    }
    problem
}

impl Repacking {
    pub fn none(problem: &Problem) -> Self {
        Self { problem: problem.clone(), copies: Vec::new(), workspace_bytes: 0 }
    }

    /// Each choice of one or both inputs, of those whose channels are not last already.
    pub fn all(problem: &Problem, repackable: &[usize]) -> Vec<Self> {
        let [first, second] = match problem.direction {
            Direction::Forward => [X, W],
            Direction::BackwardData => [W, Y],
            Direction::BackwardWeights => [X, Y],
        };
        [&[first][..], &[second], &[first, second]]
            .into_iter()
            .filter(|tensors| tensors.iter().all(|tensor| repackable.contains(tensor)))
            .filter_map(|tensors| Self::of(&without_skipped_inputs(problem), tensors))
            .collect()
    }

    fn of(problem: &Problem, tensors: &[usize]) -> Option<Self> {
        let mut repacking = Self::none(problem);
        for &tensor in tensors {
            let lengths = [problem.x_lengths(), problem.w_lengths(), problem.y_lengths()][tensor];
            let Problem { x, w, y, .. } = &mut repacking.problem;
            let storage = [x, w, y].into_iter().nth(tensor)?;
            let (from, [n, c, d, h, w]) = (*storage, lengths);
            if from.strides[1] == 1 {
                return None;
            }
            storage.strides = [d * h * w * c, 1, h * w * c, w * c, c];
            repacking.copies.push(Copied { tensor, lengths, from, to: *storage, offset: repacking.workspace_bytes });
            repacking.workspace_bytes +=
                (n * storage.strides[0] * from.data_type.bytes()).next_multiple_of(Plan::ALIGNMENT);
        }
        Some(repacking)
    }

    pub fn tensors(&self) -> impl Iterator<Item = usize> + '_ {
        self.copies.iter().map(|copied| copied.tensor)
    }

    /// A prefix for a configuration's name, such as "xw-".
    pub fn name(&self) -> String {
        let tensors: String = self.tensors().map(|tensor| ROLES[tensor]).collect();
        if tensors.is_empty() {
            tensors
        } else {
            tensors + "-"
        }
    }

    pub fn places(&self, workspace: Place) -> Places {
        let mut places = ROLES.map(Place::from);
        for copied in &self.copies {
            places[copied.tensor] = workspace.after(copied.offset);
        }
        places
    }

    pub fn microseconds(&self, device: &DeviceFacts) -> f64 {
        let bytes = |copied: &Copied| copied.lengths.iter().product::<usize>() * copied.from.data_type.bytes();
        // Skipped inputs share cache lines with the others.
        let passes = |copied: &Copied| if copied.from.strides[4] > 1 { 6 } else { 2 };
        self.copies.iter().map(|copied| Rates::of(device).pass(passes(copied) * bytes(copied))).sum()
    }

    pub fn append_to(&self, plan: &mut Plan, device: &DeviceFacts, workspace: Place) {
        for Copied { tensor, lengths, from, to, offset } in &self.copies {
            let to = View::new(workspace.after(*offset), to.data_type, &to.strides);
            plan.push(copy(device, lengths, &to, &View::new(ROLES[*tensor], from.data_type, &from.strides)));
        }
    }
}
