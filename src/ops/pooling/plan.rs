//! Chooses a pooling kernel and shares the work out.

use bytemuck::{Pod, Zeroable};

use super::{Axis, IndexMode, Mode, Problem};
use crate::error::Result;
use crate::kernel::index::{needs_64_bits, Divisor, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::common::elementwise::{cpu_vector_width, GPU_VECTOR_BYTES};
use crate::ops::common::{copy, View};
use crate::ops::reduce;
use crate::runtime::{DeviceClass, DeviceProperties, Launch, Operation, Plan, Program, Source};
use crate::tensor::{packed_strides, Tensor};

const POOLING_H: &str = include_str!("pooling.h");

static ANY_WINDOW: Source =
    Source { name: "pooling_any_window", parts: &[TYPES_H, INDEX_H, POOLING_H, include_str!("any_window.cl")] };
static SMALL_WINDOW: Source =
    Source { name: "pooling_small_window", parts: &[TYPES_H, INDEX_H, POOLING_H, include_str!("small_window.cl")] };

/// With channels last, neighbours on a GPU take this many vectors of one position and then move on to the next
/// position, because the indices lie position by position.
const GPU_NEIGHBOUR_VECTORS: usize = 4;

/// Items hold many registers, so larger groups would leave a unit with too few to overlap loads and arithmetic.
const GPU_GROUP_SIZE: usize = 128;

/// Enough for one work-item on a CPU to hide the cost of starting it.
const CPU_RUN_ITEMS: usize = 512;

/// What a vector's lanes are, and how many.
#[derive(Clone, Copy)]
enum Lanes {
    Channels(usize),
    Columns(usize),
}

/// Mirrors the kernel's.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Geometry {
    count: u64,
    run: u64,
    modes: [Divisor; 6],
    stride: [Divisor; 3],
    window: [u64; 3],
    pad: [u64; 3],
    image_lengths: [u64; 3],
    pooled_lengths: [u64; 3],
    index_steps: [u64; 3],
    image_strides: [u64; 5],
    pooled_strides: [u64; 5],
    index_strides: [u64; 5],
    counts_in_image: u32,
    counts_padding: u32,
}

/// In N, C, D, H, W order; a tensor of rank 4 gets a D of this value.
fn with_depth(numbers: &[usize], depth: usize) -> [usize; 5] {
    match *numbers {
        [n, c, h, w] => [n, c, depth, h, w],
        _ => std::array::from_fn(|axis| numbers[axis]),
    }
}

fn spatial(numbers: [usize; 5]) -> [u64; 3] {
    std::array::from_fn(|axis| numbers[axis + 2] as u64)
}

impl Operation for Problem {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        if !self.averages_whole_planes() {
            return Ok(self.windows(device).into());
        }
        let (lengths, image, pooled) =
            (self.image.lengths(), View::of("image", &self.image), View::of("pooled", &self.pooled));
        if self.is_backward {
            return Ok(copy::blend(device, lengths, &image, &pooled, "alpha_per_element", "beta").into());
        }
        let mut plan = Plan::default();
        let blend = |launch: Launch| launch.scalar("alpha_per_element").scalar("beta");
        reduce::Kernel::SUM.plan(&mut plan, device, lengths, [&image, &pooled], blend);
        Ok(plan)
    }
}

impl Problem {
    fn averages_whole_planes(&self) -> bool {
        let covers = |(axis, &length): (&Axis, &usize)| axis.pad == 0 && axis.window == length;
        self.pooling.mode != Mode::Max && self.pooling.axes.iter().zip(&self.image.lengths()[2..]).all(covers)
    }

    /// The window and stride, if they are among the few that get a kernel of their own.
    fn small_window(&self) -> Option<(usize, usize)> {
        let [rows, columns] = self.pooling.axes[..] else { return None };
        let class = (rows.window, rows.stride);
        let is_square = class == (columns.window, columns.stride);
        let has_elements = !self.image.is_empty() && (self.pooling.mode != Mode::Max || !self.has_empty_windows());
        (is_square && matches!(class, (2, 2) | (3, 2) | (3, 1)) && has_elements).then_some(class)
    }

    /// True if some window lies wholly in the padding.
    fn has_empty_windows(&self) -> bool {
        let lengths = self.image.lengths()[2..].iter().zip(&self.pooled.lengths()[2..]);
        self.pooling.axes.iter().zip(lengths).any(|(axis, (&inputs, &outputs))| {
            axis.pad >= axis.window || (outputs - 1) * axis.stride >= inputs + axis.pad
        })
    }

    /// A bit for each column of a small window that never lies in the padding.
    fn inside_columns(&self) -> usize {
        let Axis { window, pad, stride } = self.pooling.axes[1];
        let last_start = (self.pooled.lengths()[3] - 1) * stride;
        (pad..window)
            .filter(|column| last_start + column - pad < self.image.lengths()[3])
            .map(|column| 1 << column)
            .sum()
    }

    fn has_channels_last(&self) -> bool {
        self.image.lengths()[1] > 1 && self.image.strides()[1] == 1
    }

    fn lanes(&self, device: &DeviceProperties) -> Lanes {
        let is_cpu = device.class == DeviceClass::Cpu;
        let widest = if is_cpu { cpu_vector_width(device) } else { GPU_VECTOR_BYTES / self.image.data_type().bytes() };
        // Vectors hold positions in 32 bits.
        if self.is_indexed && self.pooling.index_range(&self.image) >= 1 << 30 {
            return Lanes::Channels(1);
        }
        let fit = |axis, image_width, pooled_width| {
            takes_vectors(&self.image, axis, image_width, is_cpu)
                && takes_vectors(&self.pooled, axis, pooled_width, is_cpu)
        };
        let halves_rows = self.small_window().is_some_and(|(window, stride)| {
            stride == 2
                && self.pooling.axes[1].pad < window - 1
                && self.image.lengths()[3] == 2 * self.pooled.lengths()[3]
        });
        let in_columns = |&width: &usize| halves_rows && 2 * width <= widest && fit(3, 2 * width, width);
        match [8, 4, 2, 1].into_iter().find(in_columns) {
            Some(width) if !self.has_channels_last() => Lanes::Columns(width),
            _ => Lanes::Channels([widest, 4].into_iter().find(|&width| fit(1, width, width)).unwrap_or(1)),
        }
    }

    fn needs_64_bits(&self) -> bool {
        let sizes = [&self.image, &self.pooled].map(|tensor| tensor.span().max(tensor.count()));
        let padded = |(axis, length): (&Axis, &usize)| length + 2 * axis.pad + axis.window + 8 * axis.stride;
        let padded =
            self.pooling.axes.iter().zip(&self.image.lengths()[2..]).map(padded).fold(1, usize::saturating_mul);
        needs_64_bits(sizes[0].max(sizes[1]).max(padded))
    }

    fn windows(&self, device: &DeviceProperties) -> Launch {
        let (is_cpu, lanes) = (device.class == DeviceClass::Cpu, self.lanes(device));
        let (item_channels, item_columns) = match lanes {
            Lanes::Channels(width) => (width, 1),
            Lanes::Columns(width) => (1, width),
        };
        let has_column_lanes = matches!(lanes, Lanes::Columns(_));
        let output = if self.is_backward { &self.image } else { &self.pooled };
        let [batch, channels, slices, mut strips, mut columns] = with_depth(output.lengths(), 1);
        let mut program = Program::new(&ANY_WINDOW);
        if let Some((window, stride)) = self.small_window() {
            let rows = if item_channels == 1 { 4 } else { 2 };
            let cell = if self.is_backward { stride } else { 1 };
            (strips, columns) = (strips.div_ceil(rows * cell), columns.div_ceil(item_columns * cell));
            let phase = |axis: usize, matters: bool| if matters { self.pooling.axes[axis].pad % stride } else { 0 };
            program = Program::new(&SMALL_WINDOW)
                .define("WINDOW", window)
                .define("STRIDE", stride)
                .define("ROWS", rows)
                .define("ROW_PHASE", phase(0, self.is_backward))
                .define("COLUMN_PHASE", phase(1, self.is_backward || has_column_lanes))
                .define("INSIDE_COLUMNS", if self.is_backward || has_column_lanes { 0 } else { self.inside_columns() })
                .define("TWICE_VEC", 2 * item_columns);
        }
        let vectors = channels / item_channels;
        let (neighbours, blocks, planes) = match self.has_channels_last() {
            true if !is_cpu && item_channels > 1 && vectors.is_multiple_of(GPU_NEIGHBOUR_VECTORS) => {
                (GPU_NEIGHBOUR_VECTORS, vectors / GPU_NEIGHBOUR_VECTORS, 1)
            }
            true => (vectors, 1, 1),
            false => (1, 1, vectors),
        };
        let modes = [neighbours, columns, blocks, strips, slices, planes];
        // A CPU's work-item loops over the first two modes.
        let count = batch * modes[2..].iter().product::<usize>() * if is_cpu { 1 } else { neighbours * columns };
        let count = if output.is_empty() { 0 } else { count };
        let run = if is_cpu { CPU_RUN_ITEMS.div_ceil((neighbours * columns).max(1)) } else { 1 };
        let group_size = device.group_size().min(GPU_GROUP_SIZE);
        let index_type = if self.is_indexed { self.pooling.index_type } else { Default::default() };
        program
            .define("DATA", self.image.data_type().kernel_name())
            .flag("BACKWARD", self.is_backward)
            .flag("MAXIMUM", self.pooling.mode == Mode::Max)
            .flag("INDEXED", self.is_indexed)
            .flag("BLENDS", self.blends)
            .define("INDEX_TYPE", index_type.kernel_name())
            .define("VEC", item_channels * item_columns)
            .flag("COLUMN_LANES", has_column_lanes)
            .define("GROUP_SIZE", group_size)
            .flag("INDEX_64", self.needs_64_bits())
            .launch("pool", count.div_ceil(run * group_size), group_size)
            .value(self.geometry(count, run, modes))
            .buffer("image")
            .buffer("pooled")
            .buffer("workSpace")
            .scalar("alpha")
            .scalar("beta")
    }

    fn geometry(&self, count: usize, run: usize, modes: [usize; 6]) -> Geometry {
        let axes = &self.pooling.axes;
        let axes = if axes.len() == 2 { [Axis::UNIT, axes[0], axes[1]] } else { [axes[0], axes[1], axes[2]] };
        let strides = |strides: &[usize]| with_depth(strides, 0).map(|stride| stride as u64);
        let (image_lengths, window) =
            (spatial(with_depth(self.image.lengths(), 1)), axes.map(|axis| axis.window as u64));
        let counts_in_image = self.pooling.index_mode == IndexMode::Image;
        let [_, rows, columns] = if counts_in_image { image_lengths } else { window };
        Geometry {
            count: count as u64,
            run: run as u64,
            modes: modes.map(Divisor::new),
            stride: axes.map(|axis| Divisor::new(axis.stride)),
            window,
            pad: axes.map(|axis| axis.pad as u64),
            image_lengths,
            pooled_lengths: spatial(with_depth(self.pooled.lengths(), 1)),
            index_steps: [rows * columns, columns, 1],
            image_strides: strides(self.image.strides()),
            pooled_strides: strides(self.pooled.strides()),
            index_strides: strides(&packed_strides(self.pooled.lengths())),
            counts_in_image: counts_in_image.into(),
            counts_padding: (self.pooling.mode == Mode::AverageInclusive).into(),
        }
    }
}

/// True if this axis is a row of whole vectors, which are aligned unless `unaligned_will_do`.
fn takes_vectors(tensor: &Tensor, axis: usize, width: usize, unaligned_will_do: bool) -> bool {
    tensor.axes().enumerate().all(|(other, (length, stride))| match other == axis {
        true => stride == 1 && length.is_multiple_of(width),
        false => unaligned_will_do || length == 1 || stride.is_multiple_of(width),
    })
}
