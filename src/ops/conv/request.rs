//! Checks a caller's descriptors, and turns them into the problem that solvers see.

use super::descriptor::{logical_lengths, Convolution, Mode};
use super::problem::{Beta, Direction, Problem, SpatialAxis, Storage};
use crate::error::{require, Result};
use crate::gemm::epilogue::Epilogue;
use crate::runtime::settings::FindMode;
use crate::runtime::Mem;
use crate::runtime::Operand;
use crate::tensor::{DataType, Tensor};

/// What the header calls x, w and y, for messages.
#[derive(Clone, Copy, Debug)]
pub struct Names {
    pub descriptors: [&'static str; 3],
    pub buffers: [&'static str; 3],
}

impl Names {
    pub fn of(direction: Direction) -> Self {
        let (descriptors, buffers) = match direction {
            Direction::Forward => (["xDesc", "wDesc", "yDesc"], ["x", "w", "y"]),
            Direction::BackwardData => (["dxDesc", "wDesc", "dyDesc"], ["dx", "w", "dy"]),
            Direction::BackwardWeights => (["xDesc", "dwDesc", "dyDesc"], ["x", "dw", "dy"]),
        };
        Self { descriptors, buffers }
    }
}

impl Direction {
    /// The position of the computed tensor among x, w and y.
    pub fn output(self) -> usize {
        match self {
            Self::BackwardData => 0,
            Self::BackwardWeights => 1,
            Self::Forward => 2,
        }
    }
}

/// A checked convolution, with its tensors as the caller sees them. Every array is in the caller's order x, w, y.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub problem: Problem,
    pub deterministic: bool,
    pub find_mode: FindMode,
    pub tensors: [&'a Tensor; 3],
    /// The position of the tensor that is written.
    pub output: usize,
    buffer_names: [&'static str; 3],
    roles: [&'static str; 3],
}

impl<'a> Request<'a> {
    pub fn new(conv: &Convolution, direction: Direction, tensors: [&'a Tensor; 3], names: Names) -> Result<Self> {
        check_types(direction, tensors, names.descriptors)?;
        check_lengths(conv, tensors, names.descriptors)?;
        let [x, w, y] = [0, 1, 2].map(|i| storage(names.descriptors[i], tensors[i]));
        let (mut x, w, mut y) = (x?, w?, y?);
        let [mut x_lengths, w_lengths, mut y_lengths] = tensors.map(logical_lengths);
        let (output, mut direction, mut roles) = (direction.output(), direction, ["x", "w", "y"]);
        if conv.mode == Mode::Transposed {
            std::mem::swap(&mut x, &mut y);
            std::mem::swap(&mut x_lengths, &mut y_lengths);
            roles.reverse();
            direction = match direction {
                Direction::Forward => Direction::BackwardData,
                Direction::BackwardData => Direction::Forward,
                Direction::BackwardWeights => Direction::BackwardWeights,
            };
        }
        let mut axes = [SpatialAxis::UNIT; 3];
        for (a, window) in conv.windows.iter().enumerate() {
            axes[3 - conv.windows.len() + a] = SpatialAxis {
                input: x_lengths[2 + a],
                output: y_lengths[2 + a],
                filter: w_lengths[2 + a],
                pad: window.pad,
                stride: window.stride,
                dilation: window.dilation,
            };
        }
        let problem = Problem {
            direction,
            batch: x_lengths[0],
            groups: conv.groups,
            inputs: w_lengths[1],
            outputs: w_lengths[0] / conv.groups,
            axes,
            x,
            w,
            y,
            epilogue: Epilogue::default(),
            beta: Beta::Zero,
        };
        Ok(Self {
            problem,
            deterministic: conv.deterministic,
            find_mode: conv.find_mode,
            tensors,
            output,
            buffer_names: names.buffers,
            roles,
        })
    }

    pub fn is_transposed(&self) -> bool {
        self.roles[0] == "y"
    }

    /// x, w, y and the workspace, under the roles that the problem's plans use.
    pub fn operands(&self, buffers: [Mem; 3], workspace: Workspace) -> [Operand<'a>; 4] {
        let [x, w, y] = [0, 1, 2].map(|i| {
            let operand = if i == self.output { Operand::output } else { Operand::input };
            operand(self.buffer_names[i], self.tensors[i], buffers[i]).role(self.roles[i])
        });
        [x, w, y, Operand::workspace(workspace.name, workspace.bytes, workspace.mem).role(Workspace::ROLE)]
    }
}

/// The caller's workspace.
#[derive(Clone, Copy, Debug)]
pub struct Workspace {
    name: &'static str,
    pub mem: Mem,
    pub bytes: usize,
}

impl Workspace {
    pub const ROLE: &'static str = "workspace";
    pub const NONE: Self = Self { name: Self::ROLE, mem: Mem::NULL, bytes: 0 };

    /// A null buffer and a size of 0 each mean none, whatever the other is.
    pub fn new(name: &'static str, mem: Mem, bytes: usize) -> Self {
        if mem.is_null() || bytes == 0 {
            return Self::NONE;
        }
        Self { name, mem, bytes }
    }
}

fn check_types(direction: Direction, [x, w, y]: [&Tensor; 3], [x_name, w_name, y_name]: [&str; 3]) -> Result<()> {
    use DataType::*;
    let forward_types = [Float, Half, BFloat16, Int8, Int8x4];
    x.require_type(x_name, if direction == Direction::Forward { &forward_types } else { DataType::FLOATS })?;
    if !(direction == Direction::BackwardWeights && w.data_type() == Float) {
        w.require_type(w_name, &[x.data_type()])?;
    }
    match x.data_type() {
        Int8 | Int8x4 => y.require_type(y_name, &[Int32, Float]),
        same => y.require_type(y_name, &[same]),
    }
}

fn check_lengths(conv: &Convolution, [x, w, y]: [&Tensor; 3], [x_name, w_name, y_name]: [&str; 3]) -> Result<()> {
    let needed = conv.output_lengths([x_name, w_name], x, w)?;
    let found = logical_lengths(y);
    let is_also_right = || {
        let (x, w) = (logical_lengths(x), logical_lengths(w));
        // Several lengths of y lead back to x's, so a transposed run does not need its output padding set.
        let (image, windows) = if conv.mode == Mode::Transposed { (&found, &x) } else { (&x, &found) };
        let axis_fits = |a: usize| {
            let count = conv.windows[a - 2].output(image[a], w[a]);
            // MIVisionX passes a stride of 1 where it wants only the first window.
            found[a] == needed[a] || windows[a] == count || (windows[a] == 1 && count > 0)
        };
        found.len() == needed.len() && found[..2] == needed[..2] && (2..found.len()).all(axis_fits)
    };
    require!(
        found[..] == needed[..] || is_also_right(),
        y_name,
        "lengths are {found:?}, but the convolution of {x_name} with {w_name} gives {needed:?}"
    );
    Ok(())
}

fn storage(name: &str, tensor: &Tensor) -> Result<Storage> {
    let (lengths, mut strides) = tensor.batch_first_axes();
    let mut channel_vector = tensor.vector_width();
    if tensor.data_type() == DataType::Int8x4 && channel_vector == 1 {
        require!(
            tensor.is_packed() && lengths[1].is_multiple_of(4),
            name,
            "is {tensor}, but that type must be packed, with a multiple of 4 channels"
        );
        channel_vector = 4;
        strides[1..].iter_mut().for_each(|stride| *stride *= 4);
    }
    let outermost = strides[2].saturating_mul(lengths[2]);
    while strides.len() < 5 {
        strides.insert(2, outermost);
    }
    Ok(Storage { data_type: tensor.data_type(), strides: std::array::from_fn(|axis| strides[axis]), channel_vector })
}
