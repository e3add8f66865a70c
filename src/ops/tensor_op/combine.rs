//! `C = op(alpha1 * A, alpha2 * B) + beta * C`.

use super::is_wide;
use crate::error::{require, Error, Failure, Result};
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::ops::common::elementwise::{self, Vectors, ELEMENTWISE_H};
use crate::ops::common::View;
use crate::runtime::{Buffer, DeviceProperties, Launch, Operation, Plan, Program, Source};
use crate::tensor::{packed_strides, DataType, Tensor};

static SOURCE: Source =
    Source { name: "combine", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("combine.cl")] };

/// The rows that one work-item adds up. More go through partial sums.
const ROWS_EACH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Add,
    Mul,
    Min,
    Max,
}

/// The kernel's operations beyond `Op`: `alpha2 * b`, and `alpha2`.
pub(super) const SECOND: i32 = 4;
pub(super) const CONSTANT: i32 = 5;

/// Its operands are `A`, `B` and `C`, and its scalars `alpha1`, `alpha2` and `beta`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Combination {
    op: Op,
    a: Tensor,
    b: Tensor,
    c: Tensor,
}

impl Combination {
    pub fn new(op: Op, a: &Tensor, b: &Tensor, c: &Tensor) -> Result<Self> {
        c.require_type("cDesc", DataType::NUMBERS)?;
        a.require_type("aDesc", &[c.data_type()])?;
        if !(a.count() == c.count() && a.is_packed() && c.is_packed()) {
            a.require_lengths("aDesc", c.lengths())?;
        }
        let combination = Self { op, a: a.clone(), b: b.clone(), c: c.clone() };
        b.require_type("bDesc", &[c.data_type()])?;
        if combination.summed_rows().is_none() {
            require_broadcast(b, "cDesc", c)?;
        }
        Ok(combination)
    }

    /// With `y` as both `A` and `C`.
    pub fn bias(b: &Tensor, y: &Tensor) -> Result<Self> {
        y.require_type("yDesc", DataType::NUMBERS)?;
        b.require_type("bDesc", &[y.data_type()])?;
        require_broadcast(b, "yDesc", y)?;
        Ok(Self { op: Op::Add, a: y.clone(), b: b.clone(), c: y.clone() })
    }

    fn summed_rows(&self) -> Option<usize> {
        match (self.b.lengths(), self.c.lengths()) {
            (&[1, rows, width], &[1, 1, c_width]) if rows > 1 && width == c_width => Some(rows),
            _ => None,
        }
    }

    /// Each launch divides the rows by `ROWS_EACH`. The first applies the operation, and the last writes `C`.
    fn sum_rows(&self, device: &DeviceProperties, mut rows: usize, a: &View) -> Result<Plan> {
        let (data_type, width) = (self.c.data_type(), self.c.lengths()[2]);
        let sum_type = if is_wide(data_type) { data_type } else { DataType::Float };
        let a = View::new(a.location, data_type, &[0, a.strides[2]]);
        let mut b = View::new("B", data_type, &self.b.strides()[1..]);
        let mut plan = Plan::default();
        loop {
            let (sums, is_first) = (rows.div_ceil(ROWS_EACH), plan.launches.is_empty());
            let c = match sums {
                1 => View::new("C", data_type, &[0, self.c.strides()[2]]),
                _ => View::new(plan.scratch(sums * width * sum_type.bytes()), sum_type, &[width, 1]),
            };
            let program = program(device, data_type)?
                .flag("SUMMED", true)
                .define("B_DATA", b.data_type.kernel_name())
                .define("C_DATA", c.data_type.kernel_name());
            let row_stride = b.strides[0];
            // The iterator sees only the first of each item's rows, and a vector must be aligned in the others too.
            let vectors = Vectors::Dividing(if is_wide(data_type) || width == 1 { 1 } else { row_stride });
            b.strides[0] = row_stride.saturating_mul(ROWS_EACH);
            let views = [c.clone(), a.clone(), b, View::new(Buffer::Null, DataType::Int8, &[ROWS_EACH, 0])];
            let launch = elementwise::launch_with(vectors, program, "combine_rows", device, &[sums, width], &views)
                .value(rows as u64)
                .value(ROWS_EACH as u64)
                .value(row_stride as u64);
            let launch = match is_first {
                true => launch.value(self.op as i32).scalar("alpha1").scalar("alpha2"),
                false => with_constants(launch.value(SECOND), data_type, &[0, 1]),
            };
            plan.push(if sums == 1 { launch.scalar("beta") } else { with_constants(launch, data_type, &[0]) });
            if sums == 1 {
                return Ok(plan);
            }
            (b, rows) = (c, sums);
        }
    }
}

fn require_broadcast(b: &Tensor, output_name: &str, output: &Tensor) -> Result<()> {
    let (lengths, needed) = (b.lengths(), output.lengths());
    require!(
        lengths.len() == needed.len()
            && lengths.iter().zip(needed).all(|(&length, &full)| length == 1 || length == full),
        "bDesc",
        "lengths are {lengths:?}, but must be {needed:?}, like {output_name}, or have 1 in place of any of those"
    );
    Ok(())
}

fn program(device: &DeviceProperties, data_type: DataType) -> Result<Program> {
    if data_type == DataType::Double && !device.has_double {
        let problem = format_args!("the tensors are {data_type}, but {} has no double precision", device.name);
        return Err(Error::new(Failure::UnsupportedOp, problem));
    }
    Ok(Program::new(&SOURCE).define("DATA", data_type.kernel_name()).flag("WIDE", is_wide(data_type)))
}

/// A launch over the views c, a and b that still needs alpha1, alpha2 and beta.
pub(super) fn launch(device: &DeviceProperties, op: i32, lengths: &[usize], views: &[View; 3]) -> Result<Launch> {
    let data_type = views[0].data_type;
    let vectors = if is_wide(data_type) { Vectors::Dividing(1) } else { Vectors::Ragged };
    let program = program(device, data_type)?.flag("SUMMED", false);
    Ok(elementwise::launch_with(vectors, program, "combine", device, lengths, views).value(op))
}

/// Appends numbers in the arithmetic of this type.
pub(super) fn with_constants(launch: Launch, data_type: DataType, numbers: &[i16]) -> Launch {
    numbers.iter().fold(launch, |launch, &number| match data_type {
        DataType::Double => launch.value(f64::from(number)),
        DataType::Int32 => launch.value(i32::from(number)),
        _ => launch.value(f32::from(number)),
    })
}

impl Operation for Combination {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let lengths = self.c.lengths();
        let a = match self.a.lengths() == lengths {
            true => View::of("A", &self.a),
            false => View::new("A", self.a.data_type(), &packed_strides(lengths)),
        };
        if let Some(rows) = self.summed_rows() {
            return self.sum_rows(device, rows, &a);
        }
        let launch = launch(device, self.op as i32, lengths, &[View::of("C", &self.c), a, View::of("B", &self.b)])?;
        Ok(launch.scalar("alpha1").scalar("alpha2").scalar("beta").into())
    }
}
