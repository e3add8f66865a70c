//! A tensor that the caller describes one time step at a time: x, y or one of their gradients.

use crate::error::{require, Result};
use crate::ops::common::{copy, View};
use crate::runtime::Mem;
use crate::runtime::{overlaps_itself, BufferOffset, DeviceProperties, Operand, Plan};
use crate::tensor::{DataType, Tensor};

/// The steps lie back to back, so that their rows form one matrix.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Steps {
    /// The buffer's name in the header, and its role.
    role: &'static str,
    /// The rows of each step, up to the last step that has any.
    pub(super) batches: Vec<usize>,
    /// Stretches of rows with equal strides; nearly always there is one.
    runs: Vec<Tensor>,
}

impl Steps {
    /// The number of columns of one step's descriptor.
    pub fn width_of(argument: &str, step: &Tensor) -> Result<usize> {
        let lengths = step.lengths();
        require!(
            lengths.len() >= 2 && lengths[2..].iter().all(|&length| length == 1),
            argument,
            "lengths are {lengths:?}, but must be a batch size and a width"
        );
        Ok(lengths[1])
    }

    /// `steps` is not empty.
    pub fn new([argument, role]: [&'static str; 2], data_type: DataType, steps: &[&Tensor]) -> Result<Self> {
        let width = Self::width_of(argument, steps[0])?;
        require!(steps[0].lengths()[0] > 0, argument, "step 0 has a batch of 0, but must have at least 1");
        let (mut batches, mut runs) = (Vec::<usize>::new(), Vec::<(usize, [usize; 2])>::new());
        for (t, step) in steps.iter().enumerate() {
            step.require_type(argument, &[data_type])?;
            let (columns, rows) = (Self::width_of(argument, step)?, step.lengths()[0]);
            require!(columns == width, argument, "step {t} has width {columns}, but must have {width}, like step 0");
            let most = batches.last().copied().unwrap_or(rows);
            require!(
                rows <= most,
                argument,
                "step {t} has a batch of {rows}, but must have at most {most}: sort the sequences longest first"
            );
            batches.push(rows);
            let strides = [step.strides()[0], if width > 1 { step.strides()[1] } else { 1 }];
            match runs.last_mut() {
                Some((run_rows, run_strides)) if *run_strides == strides || rows == 0 => *run_rows += rows,
                _ => runs.push((rows, strides)),
            }
        }
        batches.retain(|&rows| rows > 0);
        let reach = |(rows, strides): &(usize, [usize; 2])| *rows as u128 * strides[0] as u128;
        require!(runs.iter().map(reach).sum::<u128>() < 1 << 60, argument, "the steps' strides overflow their size");
        let runs = runs.iter().map(|(rows, strides)| Tensor::new(argument, data_type, &[*rows, width], strides));
        Ok(Self { role, batches, runs: runs.collect::<Result<_>>()? })
    }

    pub(super) fn packed(
        [argument, role]: [&'static str; 2],
        data_type: DataType,
        mut batches: Vec<usize>,
        width: usize,
    ) -> Result<Self> {
        batches.retain(|&rows| rows > 0);
        Ok(Self { role, runs: vec![Tensor::packed(argument, data_type, &[batches.iter().sum(), width])?], batches })
    }

    pub fn batches(&self) -> &[usize] {
        &self.batches
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().sum()
    }

    pub fn width(&self) -> usize {
        self.runs[0].lengths()[1]
    }

    /// Requires the batches of `other`, and this width.
    pub(super) fn require_shape(&self, argument: &str, other: &[usize], width: usize) -> Result<()> {
        let found = self.width();
        require!(found == width, argument, "the width is {found}, but must be {width}, the units times the directions");
        for t in 0..self.batches.len().max(other.len()) {
            let [found, needed] = [&self.batches, other].map(|batches| batches.get(t).copied().unwrap_or(0));
            require!(found == needed, argument, "step {t} has a batch of {found}, but must have the input's {needed}");
        }
        Ok(())
    }

    /// Each run with its first row and its offset in bytes.
    fn placed_runs(&self) -> impl Iterator<Item = (&Tensor, usize, usize)> {
        self.runs.iter().scan((0, 0), |(row, offset), run| {
            let placed = (run, *row, *offset);
            *row += run.lengths()[0];
            *offset += run.lengths()[0] * run.strides()[0] * run.data_type().bytes();
            Some(placed)
        })
    }

    pub fn input(&self, mem: Mem) -> Operand<'_> {
        if let [run] = &self.runs[..] {
            return Operand::input(self.role, run, mem);
        }
        let end = self.placed_runs().filter(|(run, ..)| !run.is_empty()).map(|(run, _, offset)| offset + run.bytes());
        Operand::bytes(self.role, end.max().unwrap_or(0), mem)
    }

    pub fn output(&self, mem: Mem) -> Result<Operand<'_>> {
        if let [run] = &self.runs[..] {
            return Ok(Operand::output(self.role, run, mem));
        }
        let repeats = |run: &Tensor| !run.is_empty() && (run.strides().contains(&0) || overlaps_itself(run));
        require!(!self.runs.iter().any(repeats), self.role, "a step's strides give several elements one address");
        Ok(self.input(mem).written(true))
    }

    fn is_packed(&self) -> bool {
        matches!(&self.runs[..], [run] if run.is_packed())
    }

    /// Where launches find the rows without gaps: in the caller's buffer if they lie so, or else in scratch memory.
    pub(super) fn packed_place(&self, plan: &mut Plan) -> BufferOffset {
        if self.is_packed() {
            return self.role.into();
        }
        plan.scratch(self.rows() * self.width() * self.runs[0].data_type().bytes())
    }

    /// `packed_place`, filled with the caller's values.
    pub(super) fn gather(&self, plan: &mut Plan, device: &DeviceProperties) -> BufferOffset {
        let packed = self.packed_place(plan);
        for (lengths, ours, callers) in self.copies(packed) {
            plan.push(copy::copy(device, lengths, &ours, &callers));
        }
        packed
    }

    /// Hands the caller what was written to `packed_place`.
    pub(super) fn scatter(&self, plan: &mut Plan, device: &DeviceProperties, packed: BufferOffset) {
        for (lengths, ours, callers) in self.copies(packed) {
            plan.push(copy::copy(device, lengths, &callers, &ours));
        }
    }

    fn copies(&self, packed: BufferOffset) -> impl Iterator<Item = (&[usize], View, View)> {
        self.placed_runs().filter(|_| !self.is_packed()).map(move |(run, row, offset)| {
            let (data_type, width) = (run.data_type(), self.width());
            let ours = View::new(packed.after(row * width * data_type.bytes()), data_type, &[width, 1]);
            (run.lengths(), ours, View::of(BufferOffset::from(self.role).after(offset), run))
        })
    }
}
