//! Copies of the inputs with their channels last, in the workspace. Tensor cores are fed by aligned vectors, which
//! shifted rows and odd planes of NCHW do not have.

use super::channels_last::{self, Copied};
use super::lowering::BufferOffsets;
use super::shifting;
use crate::gemm::arch::Rates;
use crate::ops::common::copy::{blend, copy, copy_for_tf32};
use crate::ops::common::View;
use crate::ops::conv::problem::{Direction, Problem, SpatialAxis, Storage};
use crate::runtime::{BufferOffset, DeviceProperties, Plan};
use crate::tensor::DataType;

pub const X: usize = 0;
pub const W: usize = 1;
pub const Y: usize = 2;
const ROLES: [&str; 3] = ["x", "w", "y"];

/// Elements in 16 bytes.
const VECTOR: usize = 8;
/// More channels than these fill the steps of a GEMM by themselves.
const FEW_CHANNELS: usize = 64;

impl Copied {
    pub fn role(&self) -> &'static str {
        ROLES[self.tensor]
    }

    fn views(&self, workspace: BufferOffset) -> [View; 2] {
        [(workspace.after(self.offset), self.to), (self.role().into(), self.from)]
            .map(|(location, storage)| View::new(location, storage.data_type, &storage.strides))
    }

    fn bytes(&self) -> usize {
        let slowest = self.to_lengths.iter().zip(self.to.strides).map(|(length, stride)| length * stride).max();
        slowest.unwrap_or(0) * self.to.data_type.bytes()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Plain,
    Padded,
    TransposedFilter,
    /// For TF32, and whether the copies must round.
    KMajor(bool),
    /// Of this axis.
    Shifted(SpatialAxis),
}

#[derive(Clone)]
pub struct Repacking {
    /// The problem on the copies.
    pub problem: Problem,
    copies: Vec<Copied>,
    /// A gradient of the weights with its channels last, from which the real one is taken at the end. As floats it
    /// holds plain sums.
    gradient: Option<Copied>,
    form: Form,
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

fn tensor_of(problem: &Problem, tensor: usize) -> ([usize; 5], Storage) {
    [(problem.x_lengths(), problem.x), (problem.w_lengths(), problem.w), (problem.y_lengths(), problem.y)][tensor]
}

impl Repacking {
    pub fn none(problem: &Problem) -> Self {
        Self { problem: problem.clone(), copies: Vec::new(), gradient: None, form: Form::Plain, workspace_bytes: 0 }
    }

    /// Each choice of one or both inputs, of those whose channels are not last already.
    pub fn all(problem: &Problem, repackable: &[usize]) -> Vec<Self> {
        let [first, second] = match problem.direction {
            Direction::Forward => [X, W],
            Direction::BackwardData => [W, Y],
            Direction::BackwardWeights => [X, Y],
        };
        let problem = without_skipped_inputs(problem);
        let is_wanted = |tensor: &usize| repackable.contains(tensor) && tensor_of(&problem, *tensor).1.strides[1] != 1;
        [&[first][..], &[second], &[first, second]]
            .into_iter()
            .filter(|tensors| tensors.iter().all(is_wanted))
            .map(|tensors| Self::none(&problem).with_copies(&problem, tensors))
            .collect()
    }

    /// Copies of x that hold its padding at the left and right, and its channels rounded up with zeros. A row of the
    /// filter then covers one aligned run of memory, however few or odd the channels are.
    pub fn padded(problem: &Problem) -> Vec<Self> {
        let (source, mut padded) = (without_skipped_inputs(problem), without_skipped_inputs(problem));
        let width = &mut padded.axes[2];
        let is_needed = !problem.inputs.is_multiple_of(VECTOR) || (problem.inputs <= FEW_CHANNELS && width.pad > 0);
        if !is_needed || problem.groups > 1 || width.pad >= width.filter || problem.x.data_type.bytes() != 2 {
            return Vec::new();
        }
        let takes_pairs = problem.inputs <= VECTOR / 2 && width.stride.is_multiple_of(2) && width.dilation == 1;
        // A vector holds two taps. An added tap's gradient is dropped; forward, its weight of 0 would spread an Inf.
        if takes_pairs && problem.direction == Direction::BackwardWeights {
            width.filter = width.filter.next_multiple_of(2);
        }
        (width.input, width.pad) = ((width.output - 1) * width.stride + (width.filter - 1) * width.dilation + 1, 0);
        padded.inputs = if takes_pairs { VECTOR / 2 } else { problem.inputs.next_multiple_of(VECTOR) };
        let choices: &[&[usize]] = match problem.direction {
            Direction::Forward => &[&[X, W]],
            Direction::BackwardWeights if problem.y.strides[1] == 1 => &[&[X]],
            Direction::BackwardWeights => &[&[X], &[X, Y]],
            Direction::BackwardData => &[],
        };
        let repacking = |tensors: &&[usize]| {
            let mut repacking = Self { form: Form::Padded, ..Self::none(&padded) }.with_copies(&source, tensors);
            if problem.direction == Direction::BackwardWeights && padded.w_lengths() != problem.w_lengths() {
                repacking.gradient = Some(repacking.reserve(&source, W, DataType::Float));
            }
            repacking
        };
        let is_copyable = |repacking: &Self| repacking.copies.iter().all(channels_last::takes);
        choices.iter().map(repacking).filter(is_copyable).collect()
    }

    /// Where x has its channels last and w has not, the gradient of w would be stored an element to a sector.
    pub fn with_gradient(&self) -> Option<Self> {
        let Problem { direction, x, w, .. } = self.problem;
        let is_scattered = x.strides[1] == 1 && w.strides[1] != 1 && self.problem.inputs >= FEW_CHANNELS;
        if direction != Direction::BackwardWeights || self.form != Form::Plain || !is_scattered {
            return None;
        }
        // The room is for floats, since the workspace query does not know beta.
        let mut repacking = self.clone();
        let mut gradient = repacking.reserve(&self.problem, W, DataType::Float);
        if !self.problem.accumulates() {
            (gradient.to.data_type, repacking.problem.w.data_type) = (w.data_type, w.data_type);
        }
        Some(Self { gradient: Some(gradient), ..repacking })
    }

    /// A copy of the weights with their outputs last, so that a data gradient reads them as the forward pass does.
    pub fn with_transposed_filter(problem: &Problem) -> Option<Self> {
        (problem.direction == Direction::BackwardData && problem.w.strides[0] != 1).then(|| Self::turned(problem))
    }

    /// The ways to have what is summed last in both inputs. All are copied, and rounded, unless the main loop rounds.
    pub fn for_tf32(problem: &Problem, loop_rounds: bool) -> Vec<Self> {
        let (source, is_weights) = (without_skipped_inputs(problem), problem.direction == Direction::BackwardWeights);
        let (mut repacking, rest): (_, &[usize]) = match problem.direction {
            Direction::BackwardData => (Self::turned(problem), &[Y]),
            Direction::Forward => (Self::none(&source), &[X, W]),
            Direction::BackwardWeights => (Self::none(&source), &[X, Y]),
        };
        repacking.form = Form::KMajor(!loop_rounds);
        for &tensor in rest {
            let (lengths, Storage { strides, .. }) = tensor_of(&source, tensor);
            let is_in_lines = |axis: usize| match axis == usize::from(!is_weights) {
                true => strides[axis] == 1,
                false => lengths[axis] == 1 || strides[axis].is_multiple_of(VECTOR / 2),
            };
            if !(loop_rounds && (0..5).all(is_in_lines)) {
                let copied = repacking.reserve(&source, tensor, DataType::Float);
                repacking.copies.push(copied);
            }
        }
        [repacking].into_iter().chain((is_weights && loop_rounds).then(|| Self::shifted(&source))).collect()
    }

    /// For a gradient of the weights that sums along the rows. TMA cannot start a line between two vectors, so each row of
    /// x becomes one row for each tap, end to end.
    fn shifted(source: &Problem) -> Self {
        let width @ SpatialAxis { output, filter, pad, .. } = source.axes[2];
        let mut repacking = Self { form: Form::Shifted(width), ..Self::none(source) };
        if filter > 1 || pad > 0 || source.x.strides[4] > 1 {
            let input = filter * output;
            repacking.problem.axes[2] = SpatialAxis { input, output, filter, pad: 0, stride: 1, dilation: output };
            repacking = repacking.with_copies(source, &[X]);
        }
        repacking
    }

    fn turned(problem: &Problem) -> Self {
        let mut source =
            Problem { groups: 1, inputs: problem.groups * problem.outputs, outputs: problem.inputs, ..problem.clone() };
        source.w.strides.swap(0, 1);
        let repacking = Self { form: Form::TransposedFilter, ..Self::none(&source) }.with_copies(&source, &[W]);
        let mut w = repacking.problem.w;
        w.strides.swap(0, 1);
        Self { problem: Problem { w, ..problem.clone() }, ..repacking }
    }

    fn with_copies(mut self, source: &Problem, tensors: &[usize]) -> Self {
        self.copies = tensors.iter().map(|&tensor| self.reserve(source, tensor, source.x.data_type)).collect();
        self
    }

    /// Gives a tensor of the problem a part of the workspace, with its channels last.
    fn reserve(&mut self, source: &Problem, tensor: usize, data_type: DataType) -> Copied {
        let ((lengths, from), (to_lengths, _)) = (tensor_of(source, tensor), tensor_of(&self.problem, tensor));
        let [n, c, d, h, w] = to_lengths;
        let row = if self.form == Form::Padded { (w * c).next_multiple_of(VECTOR) } else { w * c };
        let strides = match (self.form, source.direction) {
            (Form::Shifted(_), _) => Storage::packed(data_type, to_lengths, false).strides,
            (Form::KMajor(_), Direction::BackwardWeights) => [1, d * h * w * n, h * w * n, w * n, n],
            _ => [d * h * row, 1, h * row, row, c],
        };
        let to = Storage { data_type, strides, ..from };
        let pad = if tensor == X { source.axes[2].pad - self.problem.axes[2].pad } else { 0 };
        let copied = Copied { tensor, lengths, to_lengths, pad, from, to, offset: self.workspace_bytes };
        *[&mut self.problem.x, &mut self.problem.w, &mut self.problem.y][tensor] = to;
        self.workspace_bytes += copied.bytes().next_multiple_of(Plan::ALIGNMENT);
        copied
    }

    pub fn tensors(&self) -> impl Iterator<Item = usize> + '_ {
        self.copies.iter().map(|copied| copied.tensor)
    }

    /// True if the GEMMs write plain sums to the workspace.
    pub fn holds_sums(&self) -> bool {
        self.gradient.is_some_and(|gradient| gradient.to.data_type == DataType::Float)
    }

    /// A prefix for a configuration's name, such as "xw-".
    pub fn name(&self) -> String {
        let tensors: String = self.copies.iter().map(Copied::role).collect();
        match self.form {
            Form::Plain if self.gradient.is_some() => tensors + "w-",
            Form::Plain if tensors.is_empty() => tensors,
            Form::Plain => tensors + "-",
            Form::Padded => tensors + "-padded-",
            Form::TransposedFilter => tensors + "-turned-",
            Form::KMajor(_) => String::new(),
            Form::Shifted(_) => "shifted-".into(),
        }
    }

    pub fn locations(&self, workspace: BufferOffset) -> BufferOffsets {
        let mut locations = ROLES.map(BufferOffset::from);
        for copied in self.copies.iter().chain(&self.gradient) {
            locations[copied.tensor] = workspace.after(copied.offset);
        }
        locations
    }

    pub fn microseconds(&self, device: &DeviceProperties) -> f64 {
        // Skipped inputs share cache lines with the others.
        let skips = |copied: &Copied| copied.tensor == X && copied.from.strides[4] > 1 && copied.from.strides[1] > 1;
        let traffic = |copied: &Copied| match self.form {
            // The GEMM then reads all of the copy, where it would have found most taps in the cache.
            Form::Shifted(axis) => {
                copied.bytes() * 2 + copied.bytes() / axis.filter * if skips(copied) { 3 } else { axis.stride }
            }
            _ => copied.bytes() * if skips(copied) { 4 } else { 2 },
        };
        let passes = [&self.copies[..], self.gradient.as_slice()].into_iter().filter(|copies| !copies.is_empty());
        passes.map(|copies| Rates::of(device).pass(copies.iter().map(traffic).sum())).sum::<f64>()
            + if matches!(self.form, Form::KMajor(_)) && self.copies.len() > 1 { Rates::of(device).launch } else { 0.0 }
    }

    /// Before the GEMMs.
    pub fn append_copies(&self, plan: &mut Plan, device: &DeviceProperties, workspace: BufferOffset) {
        let (together, apart): (Vec<&Copied>, _) = self.copies.iter().partition(|copied| channels_last::takes(copied));
        if !together.is_empty() {
            plan.push(channels_last::launch(device, &together, workspace));
        }
        for copied in apart {
            let [to, from] = copied.views(workspace);
            plan.push(match self.form {
                Form::Shifted(axis) => shifting::launch(device, copied, axis, workspace),
                Form::KMajor(true) => copy_for_tf32(device, &copied.lengths, &to, &from),
                _ => copy(device, &copied.lengths, &to, &from),
            });
        }
    }

    /// After them.
    pub fn append_gradient(&self, plan: &mut Plan, device: &DeviceProperties, workspace: BufferOffset) {
        if let Some(gradient) = &self.gradient {
            let [sums, w] = gradient.views(workspace);
            plan.push(match self.holds_sums() {
                true => blend(device, &gradient.lengths, &w, &sums, "alpha", "beta"),
                false => copy(device, &gradient.lengths, &w, &sums),
            });
        }
    }
}
