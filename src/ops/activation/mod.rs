//! Activation functions, forward and backward.

use super::common::elementwise::{self, Vectors, ELEMENTWISE_H};
use super::common::View;
use crate::error::{require, Result};
pub use crate::kernel::activation::{Mode, ACTIVATION_H};
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::runtime::{DeviceProperties, Launch, Operation, Plan, Program, Scalar, Source};
use crate::tensor::{packed_strides, DataType, Tensor};

static SOURCE: Source = Source {
    name: "activation",
    parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, ACTIVATION_H, include_str!("activation.cl")],
};

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Activation {
    pub mode: Mode,
    pub alpha: f64,
    pub beta: f64,
    pub gamma: f64,
}

impl Activation {
    /// The kernel's `Activation` for tensors of this type.
    pub fn scalar(&self, data_type: DataType) -> Scalar {
        let least_normal = if data_type == DataType::Half { 1.0 / 16384.0 } else { f32::MIN_POSITIVE };
        [self.alpha as f32, self.beta as f32, self.gamma as f32, least_normal].into()
    }
}

/// Its scalars are `activation`, `alpha` and `beta`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem<const TENSORS: usize> {
    mode: Mode,
    /// In the order of `roles`.
    tensors: [Tensor; TENSORS],
    roles: [&'static str; TENSORS],
}

impl Problem<2> {
    pub fn forward(mode: Mode, x: &Tensor, y: &Tensor) -> Result<Self> {
        check("xDesc", x, &[("yDesc", y)])?;
        Ok(Self { mode, tensors: [y.clone(), x.clone()], roles: ["y", "x"] })
    }
}

impl Problem<4> {
    pub fn backward(mode: Mode, y: &Tensor, dy: &Tensor, x: &Tensor, dx: &Tensor) -> Result<Self> {
        check("yDesc", y, &[("dyDesc", dy), ("xDesc", x), ("dxDesc", dx)])?;
        Ok(Self { mode, tensors: [dx.clone(), dy.clone(), x.clone(), y.clone()], roles: ["dx", "dy", "x", "y"] })
    }
}

/// Tensors that are all packed need only hold equally many elements.
fn check(first_name: &str, first: &Tensor, others: &[(&str, &Tensor)]) -> Result<()> {
    first.require_type(first_name, DataType::FLOATS)?;
    for (name, tensor) in others {
        tensor.require_type(name, &[first.data_type()])?;
        if tensor.lengths() != first.lengths() {
            let (count, needed) = (tensor.count(), first.count());
            require!(count == needed, name, "has {count} elements, but must have {needed}, like {first_name}");
            if !first.is_packed() || others.iter().any(|(_, other)| !other.is_packed()) {
                tensor.require_lengths(name, first.lengths())?;
            }
        }
    }
    Ok(())
}

impl<const TENSORS: usize> Operation for Problem<TENSORS> {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (lengths, data_type) = (self.tensors[0].lengths(), self.tensors[0].data_type());
        let view = |(role, tensor): (&&'static str, &Tensor)| match tensor.lengths() == lengths {
            true => View::of(*role, tensor),
            false => View::new(*role, data_type, &packed_strides(lengths)),
        };
        let views: Vec<View> = self.roles.iter().zip(&self.tensors).map(view).collect();
        Ok(launch(device, self.mode, lengths, &views).scalar("alpha").scalar("beta").into())
    }
}

/// On y and x, or on dx, dy, x and y. It still needs alpha and beta.
pub fn launch(device: &DeviceProperties, mode: Mode, lengths: &[usize], views: &[View]) -> Launch {
    let (backward, data_type) = (views.len() == 4, views[0].data_type);
    let program = mode.define(Program::new(&SOURCE)).define("DATA", data_type.kernel_name()).flag("BACKWARD", backward);
    let entry = if backward { "activation_backward" } else { "activation_forward" };
    elementwise::launch_with(Vectors::Ragged, program, entry, device, lengths, views).scalar("activation")
}
