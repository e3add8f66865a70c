//! The reductions over one axis, whose results lack that axis or have 1 there.

use super::{Kernel, Operator};
use crate::error::{require, Result};
use crate::kernel::index::{needs_64_bits, TensorIterator, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::common::team::{self, TEAM_H};
use crate::ops::common::{Argument, Repacker, View};
use crate::runtime::{DeviceProperties, Operation, Plan, Program, Source};
use crate::tensor::{packed_strides, DataType};

static KTH_VALUE: Source =
    Source { name: "kth_value", parts: &[TYPES_H, INDEX_H, TEAM_H, include_str!("kth_value.cl")] };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Selection {
    Sum {
        skips_nan: bool,
    },
    Product {
        skips_nan: bool,
    },
    Min,
    Max,
    /// From 1, for the smallest.
    Kth(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AlongAxis {
    x: Argument,
    axis: usize,
    selection: Selection,
    values: Option<Argument>,
    indices: Option<Argument>,
}

impl AlongAxis {
    pub fn new(
        x: Argument,
        dim: i32,
        selection: Selection,
        values: Option<Argument>,
        indices: Option<Argument>,
    ) -> Result<Self> {
        x.needs_type(DataType::FLOATS)?;
        let axis = x.axis("dim", dim.into())?;
        values.iter().try_for_each(|values| values.needs_float_or(&x))?;
        values.iter().chain(&indices).try_for_each(|result| result.view_reduced(&x, axis).map(drop))?;
        let length = x.lengths()[axis];
        match selection {
            Selection::Sum { .. } | Selection::Product { .. } => {
                return Ok(Self { x, axis, selection, values, indices })
            }
            Selection::Min | Selection::Max => indices.iter().try_for_each(|it| it.needs_type(&[DataType::Int32]))?,
            Selection::Kth(k) => {
                require!((1..=length).contains(&k), "k", "is {k}, but must be from 1 to {length}, the axis's length");
                values.iter().try_for_each(|values| values.needs_type(&[x.data_type()]))?;
            }
        }
        require!(
            (1..=i32::MAX as usize).contains(&length),
            x.name,
            "axis {axis} is {length} long, but must be from 1 to 2^31 - 1"
        );
        Ok(Self { x, axis, selection, values, indices })
    }

    fn kth_value(&self, device: &DeviceProperties, k: usize, lengths: &[usize], [values, indices]: [View; 2]) -> Plan {
        let (x, length) = (self.x.view(), self.x.lengths()[self.axis]);
        let rows = TensorIterator::in_memory_order(lengths, &[&x.strides, &values.strides, &indices.strides]);
        let rank = rows.rank().max(4);
        let program = Program::new(&KTH_VALUE).define("DATA", x.data_type.kernel_name()).define("SUMMED", "int");
        let program = program.flag("INDEX_64", needs_64_bits(rows.reach())).define("ITERATOR_RANK", rank);
        let launch = team::launch(program, "kth_value", device, rows.count(), length).bytes(rows.argument(rank));
        let launch = launch.location(x.location).location(values.location).location(indices.location);
        launch.value(x.strides[self.axis] as u64).value(length as u32).value(k as u32).into()
    }
}

impl Operation for AlongAxis {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut repacker, mut lengths) = (Repacker::new(device), self.x.lengths().to_vec());
        lengths[self.axis] = 1;
        if lengths.contains(&0) {
            return Ok(Plan::default());
        }
        let view =
            |result: &Option<Argument>| result.as_ref().map(|it| it.view_reduced(&self.x, self.axis)).transpose();
        let values = view(&self.values)?.unwrap_or_else(|| {
            let (mut strides, count) = (packed_strides(&lengths), lengths.iter().product::<usize>());
            strides[self.axis] = 0;
            View::new(repacker.plan.scratch(count * size_of::<f32>()), DataType::Float, &strides)
        });
        let (operator, skips_nan) = match self.selection {
            Selection::Sum { skips_nan } => (Operator::Add, skips_nan),
            Selection::Product { skips_nan } => (Operator::Multiply, skips_nan),
            Selection::Min => (Operator::Min, false),
            Selection::Max => (Operator::Max, false),
            Selection::Kth(k) => {
                return Ok(self.kth_value(device, k, &lengths, [values, view(&self.indices)?.expect("required")]))
            }
        };
        let indices = self.indices.as_ref().map(|it| repacker.packed_output(it).location);
        let kernel = Kernel { operator, propagates_nan: true, skips_nan, indices, in_double: false };
        kernel.plan(&mut repacker.plan, device, self.x.lengths(), [&self.x.view(), &values], |it| {
            it.value(1f32).value(0f32)
        });
        Ok(repacker.finish())
    }
}
