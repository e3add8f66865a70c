//! Layer, RMS and group norm, and the pass that applies any norm's coefficients.

mod coefficients;
mod group;
mod layer;

pub use coefficients::{Coefficients, Data, COEFFICIENTS_H};
pub use group::{GroupBackward, GroupForward};
pub use layer::{LayerBackward, LayerForward};

use super::common::{copy, Argument, Repacker, View};
use crate::error::Result;
use crate::runtime::{DeviceProperties, Plan, Program};
use crate::tensor::DataType;

/// What a norm has beside its data. Each is optional in some call, and counts its elements in row-major order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Extras {
    pub weight: Option<Argument>,
    pub bias: Option<Argument>,
    pub mean: Option<Argument>,
    pub rstd: Option<Argument>,
    pub dweight: Option<Argument>,
    pub dbias: Option<Argument>,
}

/// `Extras`, packed.
struct Packed {
    parameters: [Option<View>; 2],
    statistics: [Option<View>; 2],
    gradients: [Option<View>; 2],
}

impl Extras {
    fn parameters(&self) -> impl Iterator<Item = &Argument> {
        [&self.weight, &self.bias, &self.dweight, &self.dbias].into_iter().flatten()
    }

    fn statistics(&self) -> impl Iterator<Item = &Argument> {
        [&self.mean, &self.rstd].into_iter().flatten()
    }

    /// Each count comes with what it counts.
    fn check(&self, x: &Argument, parameters: (usize, &str), statistics: (usize, &str)) -> Result<()> {
        let kinds = [(Vec::from_iter(self.parameters()), parameters), (Vec::from_iter(self.statistics()), statistics)];
        for (tensors, (count, each)) in kinds {
            for tensor in &tensors {
                tensor.needs_float_or(x)?;
                tensor.needs_type(&[tensors[0].data_type()])?;
                tensor.needs_count(count, each)?;
            }
        }
        Ok(())
    }

    fn define(&self, program: Program) -> Program {
        let name = |first: Option<&Argument>| first.map_or(DataType::Float, |it| it.data_type()).kernel_name();
        program.define("PARAMETER", name(self.parameters().next())).define("STATISTIC", name(self.statistics().next()))
    }

    fn packed(&self, repacker: &mut Repacker, is_backward: bool) -> Packed {
        let mut place = |tensor: &Option<Argument>, is_read| match is_read {
            true => tensor.as_ref().map(|it| repacker.packed_input(it)),
            false => tensor.as_ref().map(|it| repacker.packed_output(it)),
        };
        Packed {
            parameters: [&self.weight, &self.bias].map(|it| place(it, true)),
            statistics: [&self.mean, &self.rstd].map(|it| place(it, is_backward)),
            gradients: [&self.dweight, &self.dbias].map(|it| place(it, false)),
        }
    }

    /// All that a call on empty data writes.
    fn plan_for_empty(&self, device: &DeviceProperties, is_backward: bool) -> Plan {
        let written = if is_backward { [&self.dweight, &self.dbias] } else { [&self.mean, &self.rstd] };
        let mut plan = Plan::default();
        written.into_iter().flatten().for_each(|it| plan.push(copy::fill(device, it.lengths(), &it.view(), 0.0)));
        plan
    }
}
