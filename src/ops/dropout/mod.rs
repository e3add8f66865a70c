//! Dropout. The interface fixes the generator at a few thousand sequential streams, too few to keep memory busy, so
//! one kernel draws the mask and another, with a full grid, applies it.

mod jump;
pub mod xorwow;

use self::xorwow::{Generator, STATE_BYTES};
use super::common::elementwise::{self, Vectors, ELEMENTWISE_H};
use super::common::View;
use crate::error::{require, Result};
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::runtime::Mem;
use crate::runtime::{BufferOffset, DeviceProperties, Launch, Operand, Operation, Plan, Program, Source};
use crate::tensor::{packed_strides, DataType, Tensor};

static SOURCE: Source =
    Source { name: "dropout", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("dropout.cl")] };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rng {
    #[default]
    Xorwow,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Dropout {
    pub rate: f32,
    /// The caller's buffer, borrowed.
    pub states: Mem,
    pub state_bytes: usize,
    pub seed: u64,
    pub uses_given_mask: bool,
    pub evolves: bool,
    pub rng: Rng,
}

impl Dropout {
    pub fn generator(&self) -> Generator {
        Generator { states: self.state_bytes / STATE_BYTES, evolves: self.evolves }
    }

    /// The operand `states`. A call that does not use them leaves the buffer alone, since it may be gone by now.
    pub fn states_operand(&self, is_used: bool) -> Operand<'static> {
        let (bytes, mem) = if is_used { (self.state_bytes, self.states) } else { (0, Mem::NULL) };
        Operand::bytes("states", bytes, mem).written(self.evolves)
    }

    pub fn require_valid_rate(&self, argument: &str) -> Result<()> {
        require!(
            (0.0..=1.0).contains(&self.rate),
            argument,
            "the dropout rate is {}, but must be from 0 to 1",
            self.rate
        );
        Ok(())
    }
}

/// Scales the elements that a packed mask keeps by the scalar `rate`, and zeroes the others. `to` may be `from`.
pub fn apply(device: &DeviceProperties, lengths: &[usize], to: View, from: View, mask: BufferOffset) -> Launch {
    let program = Program::new(&SOURCE).define("DATA", to.data_type.kernel_name());
    let views = [to, from, View::new(mask, DataType::Int8, &packed_strides(lengths))];
    elementwise::launch_with(Vectors::Ragged, program, "dropout_apply", device, lengths, &views).scalar("rate")
}

/// Either direction. Its operands are `from`, `to`, `mask` and `states`, and its scalar is `rate`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    from: Tensor,
    to: Tensor,
    /// Absent if the mask is read.
    generator: Option<Generator>,
    has_reserve: bool,
}

impl Problem {
    pub fn forward(dropout: &Dropout, x: &Tensor, y: &Tensor, has_reserve: bool) -> Result<Self> {
        Self::new(dropout, ("xDesc", x), ("yDesc", y), !dropout.uses_given_mask, has_reserve)
    }

    pub fn backward(dropout: &Dropout, dy: &Tensor, dx: &Tensor, has_reserve: bool) -> Result<Self> {
        let draws = !dropout.uses_given_mask && !has_reserve;
        require!(
            !(draws && dropout.evolves) || dy.is_empty(),
            "reserveSpace",
            "is null, but must hold the mask: with state_evo the states have moved on since the forward call"
        );
        Self::new(dropout, ("dyDesc", dy), ("dxDesc", dx), draws, has_reserve)
    }

    fn new(
        dropout: &Dropout,
        (from_name, from): (&str, &Tensor),
        (to_name, to): (&str, &Tensor),
        draws: bool,
        has_reserve: bool,
    ) -> Result<Self> {
        dropout.require_valid_rate("dropoutDesc")?;
        from.require_type(from_name, DataType::FLOATS)?;
        to.require_like(to_name, from)?;
        require!(
            draws || has_reserve || from.is_empty(),
            "reserveSpace",
            "is null, but must hold the mask, because use_mask is set"
        );
        Ok(Self { from: from.clone(), to: to.clone(), generator: draws.then(|| dropout.generator()), has_reserve })
    }

    pub fn draws(&self) -> bool {
        self.generator.is_some()
    }

    pub fn require_no_broadcast(&self, noise_shape: &Tensor) -> Result<()> {
        let (found, needed) = (noise_shape.lengths(), self.from.lengths());
        require!(
            found.len() == needed.len() && noise_shape.count() == self.from.count(),
            "noise_shape",
            "lengths are {found:?}, but must have the rank and element count of {needed:?}: masks do not broadcast"
        );
        Ok(())
    }
}

impl Operation for Problem {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut plan, count) = (Plan::default(), self.from.count());
        let mask = if self.has_reserve { "mask".into() } else { plan.scratch(count) };
        if let Some(generator) = self.generator {
            plan.push(generator.draw("dropoutDesc", device, mask, count)?);
        }
        plan.push(apply(device, self.to.lengths(), View::of("to", &self.to), View::of("from", &self.from), mask));
        Ok(plan)
    }
}
