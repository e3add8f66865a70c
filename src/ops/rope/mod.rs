//! Rotary position embedding.

use super::common::elementwise::{self, Vectors, ELEMENTWISE_H};
use super::common::{Argument, View};
use crate::error::{require, Result};
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::runtime::{DeviceProperties, Operation, Plan, Program, Source};
use crate::tensor::{DataType, Dims};

static SOURCE: Source = Source { name: "rope", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("rope.cl")] };

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rope {
    /// The output, the input, the cosines and the sines.
    tensors: [Argument; 4],
    /// If so, the angles do not broadcast, but repeat in row-major order, as they always do in MIOpen.
    is_flat: bool,
    is_backward: bool,
}

impl Rope {
    pub fn new(tensors: [Argument; 4], is_backward: bool) -> Result<Self> {
        let [y, x, cosines, sines] = &tensors;
        x.needs_type(DataType::FLOATS)
            .and(y.needs_like(x))
            .and(cosines.needs_float_or(x))
            .and(sines.needs_like(cosines))?;
        let (all, found) = (x.lengths(), cosines.lengths());
        let last = all[all.len() - 1];
        require!(last.is_multiple_of(2), x.name, "the last axis is {last} long, but must be even");
        let broadcasts = found.len() <= all.len()
            && found.last() == Some(&last)
            && found.iter().rev().zip(all.iter().rev()).all(|(own, theirs)| own == theirs || *own == 1);
        let repeats = tensors.iter().all(|it| it.is_packed())
            && !cosines.is_empty()
            && cosines.count().is_multiple_of(2)
            && x.count().is_multiple_of(cosines.count());
        require!(
            broadcasts || repeats,
            cosines.name,
            "lengths are {found:?}, but must be the last of {all:?}, or 1 in their place"
        );
        Ok(Self { tensors, is_flat: !broadcasts, is_backward })
    }
}

impl Operation for Rope {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let [y, _, cosines, _] = &self.tensors;
        let period = cosines.count();
        let mut lengths = if self.is_flat { vec![y.count() / period, period] } else { y.lengths().to_vec() };
        let mut views = self.tensors.each_ref().map(|tensor| {
            let own = tensor.view();
            let strides: Dims = match self.is_flat {
                true => [if tensor.count() > period { period } else { 0 }, 1].into_iter().collect(),
                false => std::iter::repeat_n(0, lengths.len() - tensor.rank()).chain(own.strides.clone()).collect(),
            };
            View { strides, ..own }
        });
        let last = lengths.len() - 1;
        let (partners, mut vectors) =
            (views.each_ref().map(|view| view.strides[last] as u64), Vectors::Dividing(lengths[last]));
        if partners != [1; 4] || elementwise::width(vectors, device, &lengths, &views) == 1 {
            views.iter_mut().for_each(|view| view.strides[last] *= 2);
            (lengths[last], vectors) = (lengths[last] / 2, Vectors::Dividing(1));
        }
        let program = Program::new(&SOURCE)
            .define("DATA", y.data_type().kernel_name())
            .define("ANGLE", cosines.data_type().kernel_name())
            .flag("BACKWARD", self.is_backward);
        Ok(elementwise::launch_with(vectors, program, "rope", device, &lengths, &views).value(partners).into())
    }
}
