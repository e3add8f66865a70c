//! Nearest and bilinear resizing, and their gradients.

use bytemuck::{Pod, Zeroable};

use super::common::elementwise::{self, Vectors, ELEMENTWISE_H};
use super::common::{Argument, View};
use crate::error::{require, Result};
use crate::kernel::index::{needs_64_bits, TensorIterator, INDEX_H};
use crate::kernel::TYPES_H;
use crate::runtime::{Buffer, DeviceProperties, Operation, Plan, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source =
    Source { name: "upsample", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("upsample.cl")] };

const LONGEST: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Nearest,
    Bilinear,
    BilinearCorners,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Scale {
    step: i64,
    start: i64,
    unit: i64,
    x_length: i64,
    y_length: i64,
    source_stride: i64,
}

/// Going backward, x and y are their gradients.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Upsample {
    x: Argument,
    y: Argument,
    mode: Mode,
    is_backward: bool,
}

impl Upsample {
    pub fn new([x, y]: [Argument; 2], mode: Mode, is_backward: bool) -> Result<Self> {
        x.needs_type(DataType::FLOATS).and(x.require_rank(x.name, 3..=4))?;
        y.needs_type(&[x.data_type()]).and(y.require_rank(y.name, x.rank()..=x.rank()))?;
        y.needs_lengths(&[&x.lengths()[..2], &y.lengths()[2..]].concat())?;
        for tensor in [&x, &y] {
            let sides = &tensor.lengths()[2..];
            require!(
                sides.iter().all(|it| (1..=LONGEST).contains(it)),
                tensor.name,
                "a plane is {sides:?}, but each side must be from 1 to 2^30"
            );
        }
        let [x, y] = [x, y].map(|it| Argument { tensor: it.with_rows(), ..it });
        Ok(Self { x, y, mode, is_backward })
    }
}

impl Operation for Upsample {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (result, source) = if self.is_backward { (&self.x, &self.y) } else { (&self.y, &self.x) };
        let scales = [2, 3].map(|axis| {
            let (x, y) = (self.x.lengths()[axis] as i64, self.y.lengths()[axis] as i64);
            let (step, start, unit) = match self.mode {
                Mode::Nearest => (x, 0, y),
                Mode::Bilinear => (2 * x, x - y, 2 * y),
                Mode::BilinearCorners if y == 1 => (0, 0, 1),
                Mode::BilinearCorners => (x - 1, 0, y - 1),
            };
            Scale { step, start, unit, x_length: x, y_length: y, source_stride: source.view().strides[axis] as i64 }
        });
        let (lengths, mut planes) = (result.lengths(), source.view());
        let common = planes.strides[2] | planes.strides[3] | 16;
        planes.strides[2..].fill(0);
        let coordinate = |strides: [usize; 4]| View::new(Buffer::Null, source.data_type(), &strides);
        let views = [result.view(), planes, coordinate([0, 0, 1, 0]), coordinate([0, 0, 0, 1])];
        let fastest =
            TensorIterator::in_memory_order(lengths, &views.each_ref().map(|it| &it.strides[..])).axes[0].strides;
        let vectors = Vectors::Dividing(match fastest {
            [.., 0, 0] => 1 << common.trailing_zeros(),
            [_, 0, 0, 1] => 16,
            _ => 1,
        });
        let is_wide = needs_64_bits(source.span())
            || scales.iter().any(|it| needs_64_bits((2 * (it.x_length + 1) * (it.y_length + 1)) as usize));
        let program = Program::new(&SOURCE)
            .define("DATA", source.data_type().kernel_name())
            .flag("BACKWARD", self.is_backward)
            .flag("LINEAR", self.mode != Mode::Nearest)
            .flag("ALONG_COLUMNS", fastest[3] == 1)
            .define("WHOLE", if is_wide { "long" } else { "int" });
        Ok(elementwise::launch_with(vectors, program, "resample", device, lengths, &views)
            .value(scales[0])
            .value(scales[1])
            .into())
    }
}
