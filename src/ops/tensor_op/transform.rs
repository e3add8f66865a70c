//! Setting, scaling and copying a tensor.

use super::combine::{self, with_constants, CONSTANT, SECOND};
use super::is_wide;
use crate::error::{require, Result};
use crate::ops::common::{copy, View};
use crate::runtime::{BufferOffset, DeviceProperties, Launch, Operation, Plan};
use crate::tensor::DataType::{BFloat16, Double, Float, Half, Int32, Int8, Int8x4};
use crate::tensor::{DataType, Dims, Tensor};

/// `y = alpha`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Set(Tensor);

impl Set {
    pub fn new(y: &Tensor) -> Result<Self> {
        y.require_type("yDesc", DataType::NUMBERS).map(|()| Self(y.clone()))
    }
}

impl Operation for Set {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (lengths, y) = (self.0.lengths(), View::of("y", &self.0));
        if !is_wide(y.data_type) {
            return Ok(copy::fill(device, lengths, &y, "alpha").into());
        }
        Ok(with_constants(wide_launch(device, CONSTANT, lengths, &y, &y)?, y.data_type, &[0]).into())
    }
}

/// `y = alpha * y`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scale(Tensor);

impl Scale {
    pub fn new(y: &Tensor) -> Result<Self> {
        y.require_type("yDesc", &[Float, Half, BFloat16, Int32, Double])?;
        Ok(Self(y.clone()))
    }
}

impl Operation for Scale {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (lengths, y) = (self.0.lengths(), View::of("y", &self.0));
        if !is_wide(y.data_type) {
            return Ok(copy::blend(device, lengths, &y, &y, "alpha", 0.0).into());
        }
        Ok(with_constants(wide_launch(device, SECOND, lengths, &y, &y)?, y.data_type, &[0]).into())
    }
}

/// `y = op(alpha, x) + beta * y` in the tensors' own arithmetic. The launch still needs beta.
fn wide_launch(device: &DeviceProperties, op: i32, lengths: &[usize], y: &View, x: &View) -> Result<Launch> {
    let launch = combine::launch(device, op, lengths, &[y.clone(), x.clone(), x.clone()])?;
    Ok(with_constants(launch, y.data_type, &[0]).scalar("alpha"))
}

/// `y = alpha * x + beta * y`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transform {
    x: Tensor,
    y: Tensor,
    /// Alpha is 1 and beta 0.
    is_plain: bool,
}

impl Transform {
    pub fn new(x: &Tensor, y: &Tensor, is_plain: bool) -> Result<Self> {
        x.require_type("xDesc", DataType::NUMBERS)?;
        Self::scalar_type(x, y)?;
        let transform = Self { x: x.clone(), y: y.clone(), is_plain };
        if transform.repacks() {
            transform.check_repacking()?;
        } else {
            y.require_lengths("yDesc", x.lengths())?;
        }
        Ok(transform)
    }

    /// The type that alpha and beta point to.
    pub fn scalar_type(x: &Tensor, y: &Tensor) -> Result<DataType> {
        match (x.data_type(), y.data_type()) {
            (Int8, Int8 | Int8x4) | (Int8x4, Int8) => Ok(Float),
            (Float, Half | BFloat16) | (Half, Float | BFloat16) | (BFloat16, Float | Half) => Ok(Float),
            (data_type, _) => y.require_type("yDesc", &[data_type]).map(|()| data_type),
        }
    }

    /// True if bytes change their packing or their number of channels.
    fn repacks(&self) -> bool {
        match (self.x.data_type(), self.y.data_type()) {
            (Int8, Int8) => self.x.lengths() != self.y.lengths(),
            types => matches!(types, (Int8, Int8x4) | (Int8x4, Int8)),
        }
    }

    fn check_repacking(&self) -> Result<()> {
        let (x, y) = (&self.x, &self.y);
        for (name, tensor) in [("xDesc", x), ("yDesc", y)] {
            require!(tensor.rank() >= 3, name, "the rank is {}, but must be at least 3 to repack bytes", tensor.rank());
            require!(tensor.is_packed(), name, "is {tensor}, but must be packed to repack bytes");
        }
        let (x_channels, y_channels) = (x.lengths()[1], y.lengths()[1]);
        let mut needed: Dims = x.lengths().iter().copied().collect();
        needed[1] = y_channels;
        y.require_lengths("yDesc", &needed)?;
        let (padded_x, padded_y) = (x_channels.next_multiple_of(4), y_channels.next_multiple_of(4));
        if x.data_type() == Int8x4 {
            require!(x_channels == padded_y, "xDesc", "C is {x_channels}, but must be {padded_y}: yDesc's, padded");
        } else if y.data_type() == Int8x4 || x_channels <= y_channels {
            require!(y_channels == padded_x, "yDesc", "C is {y_channels}, but must be {padded_x}: xDesc's, padded");
        } else {
            require!(x_channels == padded_x, "xDesc", "C is {x_channels}, but must be a multiple of 4 to drop some");
        }
        Ok(())
    }

    /// Sees both tensors as batch x groups of four channels x channels in a group x positions.
    fn repack(&self, device: &DeviceProperties) -> Plan {
        let (batch, positions) = (self.y.lengths()[0], self.y.lengths()[2..].iter().product());
        let from_channel = |role: &'static str, tensor: &Tensor, channel: usize| {
            let [lane, position] = if tensor.data_type() == Int8x4 { [1, 4] } else { [positions, 1] };
            let location = BufferOffset::from(role).after(channel / 4 * 4 * positions + channel % 4 * lane);
            View::new(location, Int8, &[tensor.lengths()[1] * positions, 4 * positions, lane, position])
        };
        let blend = |first: usize, groups: usize, lanes: usize| {
            let (y, x) = (from_channel("y", &self.y, first), from_channel("x", &self.x, first));
            copy::blend(device, &[batch, groups, lanes, positions], &y, &x, "alpha", "beta")
        };
        let channels = self.y.lengths()[1];
        let kept = channels.min(self.x.lengths()[1]);
        let mut plan = Plan::from(blend(0, kept / 4, 4));
        plan.push(blend(kept / 4 * 4, 1, kept % 4));
        plan.push(copy::fill(device, &[batch, 1, channels - kept, positions], &from_channel("y", &self.y, kept), 0.0));
        plan
    }
}

impl Operation for Transform {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        if self.repacks() {
            return Ok(self.repack(device));
        }
        let (lengths, y, x) = (self.y.lengths(), View::of("y", &self.y), View::of("x", &self.x));
        let launch = if self.is_plain && y.data_type != Double {
            copy::copy(device, lengths, &y, &x)
        } else if is_wide(y.data_type) {
            wide_launch(device, SECOND, lengths, &y, &x)?.scalar("beta")
        } else {
            copy::blend(device, lengths, &y, &x, "alpha", "beta")
        };
        Ok(launch.into())
    }
}
