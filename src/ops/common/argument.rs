use std::ops::Deref;

use super::View;
use crate::error::{require, Result};
use crate::tensor::{DataType, Tensor};

/// One of a call's tensors, under the names that the header gives it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Argument {
    /// The descriptor's, which checks blame.
    pub name: &'static str,
    /// The buffer's, by which plans know it.
    pub role: &'static str,
    pub tensor: Tensor,
}

impl Deref for Argument {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.tensor
    }
}

impl Argument {
    pub fn view(&self) -> View {
        View::of(self.role, self)
    }

    pub fn needs_type(&self, allowed: &[DataType]) -> Result<()> {
        self.require_type(self.name, allowed)
    }

    /// Parameters and statistics may be float beside 16-bit data.
    pub fn needs_float_or(&self, data: &Tensor) -> Result<()> {
        self.needs_type(&[DataType::Float, data.data_type()][..if data.data_type() == DataType::Float { 1 } else { 2 }])
    }

    pub fn needs_lengths(&self, lengths: &[usize]) -> Result<()> {
        self.require_lengths(self.name, lengths)
    }

    pub fn needs_like(&self, other: &Tensor) -> Result<()> {
        self.require_like(self.name, other)
    }

    /// For a tensor whose elements count in row-major order, whatever its lengths. `each` is what there is one for.
    pub fn needs_count(&self, count: usize, each: &str) -> Result<()> {
        let found = self.lengths();
        require!(self.count() == count, self.name, "lengths are {found:?}, but must hold {count}: one for {each}");
        Ok(())
    }

    /// A negative one counts from the end.
    pub fn axis(&self, name: &str, number: i64) -> Result<usize> {
        let rank = self.rank() as i64;
        require!((-rank..rank).contains(&number), name, "is {number}, but {} has {rank} axes", self.name);
        Ok(number.rem_euclid(rank) as usize)
    }

    /// The view of a result that lacks one axis of `input`, or has 1 there, with that axis put back.
    pub fn view_reduced(&self, input: &Tensor, axis: usize) -> Result<View> {
        let (mut view, mut needed) = (self.view(), input.lengths().to_vec());
        if self.rank() == input.rank() {
            needed[axis] = 1;
        } else {
            needed.remove(axis);
            self.needs_lengths(&needed)?;
            view.strides.insert(axis, 0);
            return Ok(view);
        }
        self.needs_lengths(&needed).map(|()| view)
    }
}
