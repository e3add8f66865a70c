//! Reductions of a tensor over any axes, and the sums that give a bias its gradient.

mod along_axis;
mod kernel;

pub use along_axis::{AlongAxis, Selection};
pub use kernel::{sum_into, Kernel};

use super::common::View;
use crate::error::{require, Error, Failure, Result};
use crate::runtime::{DeviceProperties, Operation, Plan, Scalar};
use crate::tensor::{DataType, Dims, Tensor, MAX_RANK};

const TYPES: &[DataType] = &[DataType::Float, DataType::Half, DataType::BFloat16, DataType::Double];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operator {
    #[default]
    Add,
    Multiply,
    Min,
    Max,
    AbsoluteMax,
    Average,
    Norm1,
    Norm2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nans {
    #[default]
    Skipped,
    Propagated,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Indices {
    #[default]
    None,
    Flattened,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IndexWidth {
    #[default]
    Bits32,
    Bits64,
    Bits16,
    Bits8,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Reduction {
    pub operator: Operator,
    pub compute_type: DataType,
    pub nans: Nans,
    pub indices: Indices,
    pub index_width: IndexWidth,
}

/// Roles: `input`, `result` and, if it has them, `indices`. Its scalars are `alpha` and `beta`, made by `scalar`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    kernel: Kernel,
    input: Tensor,
    result: Tensor,
}

impl Problem {
    pub fn new(reduction: &Reduction, a: &Tensor, c: &Tensor) -> Result<Self> {
        a.require_type("aDesc", TYPES)?;
        c.require_type("cDesc", TYPES)?;
        a.require_rank("aDesc", 1..=6)?;
        c.require_rank("cDesc", a.rank()..=a.rank())?;
        let (from, to) = (a.lengths(), c.lengths());
        require!(
            to.contains(&1) && to.iter().zip(from).all(|(to, from)| to == from || *to == 1),
            "cDesc",
            "lengths are {to:?}, but must be aDesc's {from:?} with 1 for each reduced axis, and at least one such"
        );
        let compares = matches!(reduction.operator, Operator::Min | Operator::Max | Operator::AbsoluteMax);
        let kernel = Kernel {
            operator: reduction.operator,
            propagates_nan: reduction.nans == Nans::Propagated,
            skips_nan: false,
            indices: (compares && reduction.indices == Indices::Flattened).then(|| "indices".into()),
            in_double: [a.data_type(), c.data_type(), reduction.compute_type].contains(&DataType::Double),
        };
        if kernel.indices.is_some() {
            let (terms, most) = (a.count() / c.count().max(1), i32::MAX as usize);
            require!(terms <= most, "aDesc", "has {terms} elements for each result, but indices allow at most {most}");
        }
        Ok(Self { kernel, input: a.clone(), result: c.clone() })
    }

    /// db = the sum of dy over all axes but the channels.
    pub fn bias_gradient(dy: &Tensor, db: &Tensor) -> Result<Self> {
        dy.require_type("dyDesc", DataType::FLOATS)?;
        dy.require_rank("dyDesc", 2..=MAX_RANK)?;
        db.require_type("dbDesc", &[dy.data_type()])?;
        db.require_rank("dbDesc", 2..=MAX_RANK)?;
        let per_channel =
            |rank: usize, value: usize| -> Dims { (0..rank).map(|axis| if axis == 1 { value } else { 1 }).collect() };
        let channels = dy.lengths()[1];
        db.require_lengths("dbDesc", &per_channel(db.rank(), channels))?;
        let (lengths, strides) = (per_channel(dy.rank(), channels), per_channel(dy.rank(), db.strides()[1]));
        let result = Tensor::new("dbDesc", db.data_type(), &lengths, &strides)?;
        Ok(Self { kernel: Kernel::SUM, input: dy.clone(), result })
    }

    pub fn index_bytes(&self) -> usize {
        if self.kernel.indices.is_some() {
            self.result.count().saturating_mul(size_of::<i32>())
        } else {
            0
        }
    }

    /// Alpha or beta in the precision of the arithmetic.
    pub fn scalar(&self, value: f64) -> Scalar {
        if self.kernel.in_double {
            value.into()
        } else {
            (value as f32).into()
        }
    }
}

impl Operation for Problem {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        if self.kernel.in_double && !device.has_double {
            let problem =
                format!("aDesc, cDesc or the compute type is miopenDouble, but {} lacks cl_khr_fp64", device.name);
            return Err(Error::new(Failure::NotImplemented, problem));
        }
        let mut plan = Plan::default();
        if !self.result.is_empty() {
            let views = [&View::of("input", &self.input), &View::of("result", &self.result)];
            self.kernel.plan(&mut plan, device, self.input.lengths(), views, |l| l.scalar("alpha").scalar("beta"));
        }
        Ok(plan)
    }
}
