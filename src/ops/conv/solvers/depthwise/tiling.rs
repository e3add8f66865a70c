//! The choices for a depthwise kernel: its register block, and how blocks are shared out.

use std::fmt;

use super::geometry::{Geometry, Window, MAX_TAPS};
use crate::gemm::arch::ComputeUnit;
use crate::ops::common::reduction::held_words;
use crate::ops::conv::solvers::lines::{cpu_lanes, CHANNELS, COLUMNS};
use crate::runtime::{DeviceClass, DeviceProperties};

/// The compile-time choices; `blocks.h` and `lines.h` explain them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub rows: usize,
    pub columns: usize,
    pub lanes: usize,
    pub along_channels: bool,
    pub source_vector: usize,
    pub edge_vector: usize,
    pub target_vector: usize,
    pub group_size: usize,
    /// With this, a work-item rolls down so many blocks. It is an argument of the kernel.
    pub strip: Option<usize>,
}

/// Part of a candidate's stored name.
impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.columns)?;
        self.strip.map_or(Ok(()), |strip| write!(f, "-strip{strip}"))
    }
}

/// A rolling work-item's columns. Image sizes are often multiples of it.
const STRIP_WIDTH: usize = 7;
const WIDE_FILTER: usize = 9;
/// Registers that a rolling work-item needs beside its values.
const INDEX_REGISTERS: usize = 28;

impl Block {
    pub fn all(geometry: &Geometry, device: &DeviceProperties) -> Vec<Self> {
        let is_cpu = device.class == DeviceClass::Cpu;
        let along_channels = geometry.target.is_contiguous(CHANNELS);
        let (lanes, mut shapes): (usize, Vec<[usize; 2]>) = match (along_channels, is_cpu) {
            (true, true) => (channel_lanes(geometry, device), vec![[2, 2], [4, 2], [7, 1]]),
            (true, false) if geometry.window(2, 2).step > 2 => (channel_lanes(geometry, device), vec![[2, 2], [1, 2]]),
            (true, false) => (channel_lanes(geometry, device), vec![[2, 2], [4, 2]]),
            (false, true) => match block_lanes(geometry, device) {
                Some(lanes) => (lanes, vec![[4, 1], [7, 1]]),
                None => (1, vec![[2, 4]]),
            },
            (false, false) => {
                let columns = gpu_columns(geometry);
                // Narrow blocks need more rows to pay for their indices; wide ones would run out of registers.
                let rows = if columns < 4 { [4, 7] } else { [2, 4] };
                (1, rows.map(|rows| [rows, columns]).to_vec())
            }
        };
        // A wide filter needs a wide block to pay for its loads. Rows of odd length make every access a single element.
        match (is_cpu, along_channels) {
            (false, true) if geometry.axes[2].filter >= WIDE_FILTER => shapes.extend([[1, 8], [1, 2 * STRIP_WIDTH]]),
            (false, false) if geometry.axes[2].filter >= WIDE_FILTER => shapes.extend([[1, 4], [1, 8]]),
            (false, false) if geometry.target.vector(COLUMNS, 2) == 1 => shapes.push([4, 2]),
            _ => {}
        }
        let mut blocks = Vec::new();
        for [rows, columns] in shapes {
            let whole = |length: usize, axis| match geometry.period(axis) {
                period @ 2 if length % 2 == 1 => length * period,
                period => length.next_multiple_of(period),
            };
            let rows = if geometry.target.lengths[3] == 1 { 1 } else { rows };
            let block = Self::new(geometry, device, [whole(rows, 1), whole(columns, 2)], lanes, along_channels);
            let fits = is_cpu || block.rows * block.columns * lanes <= 64;
            if (fits || blocks.is_empty()) && !blocks.contains(&block) {
                blocks.push(block);
            }
        }
        if along_channels && !is_cpu {
            blocks.extend(Self::rolling(geometry, device, lanes));
        }
        blocks
    }

    fn rolling(g: &Geometry, device: &DeviceProperties, most_lanes: usize) -> Vec<Self> {
        let shape = [g.period(1), STRIP_WIDTH.next_multiple_of(g.period(2))];
        let [rows, columns] = [1, 2].map(|axis| g.window(axis, shape[axis - 1]));
        let registers = |lanes: usize| {
            let ring = rows.span().div_ceil(rows.step) * shape[0] * shape[1];
            let incoming = rows.step * columns.span() + usize::from(g.is_weights()) * shape[1];
            let words = Some(held_words(device, g.data_type, lanes)).filter(|&it| it > 0).unwrap_or(lanes);
            lanes * (g.taps() + ring + rows.step * columns.span()) + words * incoming + INDEX_REGISTERS
        };
        let most = ComputeUnit::of(device).item_registers.min(168);
        let suits = !g.has_slabs()
            && g.outputs == 1
            && rows.span() > rows.step
            && rows.end > 0
            && columns.span() <= 32
            && g.target.lengths[3] > 1;
        let Some(lanes) = [4, 2, 1].into_iter().find(|&it| suits && it <= most_lanes && registers(it) <= most) else {
            return Vec::new();
        };
        let (block, down) = (Self::new(g, device, shape, lanes, true), g.target.lengths[3].div_ceil(shape[0]));
        let mut strips = [1, 2, 4, 8, 16].map(|parts| down.div_ceil(parts).max(down.min(7))).to_vec();
        strips.dedup();
        strips.into_iter().map(|strip| Self { strip: Some(strip), ..block }).collect()
    }

    fn new(
        g: &Geometry,
        device: &DeviceProperties,
        [rows, columns]: [usize; 2],
        lanes: usize,
        along_channels: bool,
    ) -> Self {
        let window = g.window(2, columns);
        let (mut source_vector, mut edge_vector, mut target_vector) = (lanes, lanes, lanes);
        if lanes == 1 {
            source_vector = g.source.vector(COLUMNS, window.step | widest(g));
            edge_vector = window.halo().next_power_of_two().min(source_vector);
            target_vector = g.target.vector(COLUMNS, columns | widest(g));
        }
        // The weight gradient adds up through local memory.
        let item_bytes = 4 * g.taps() * if along_channels { lanes } else { 1 };
        let room = if g.is_weights() { (device.local_memory_bytes / item_bytes).max(2) - 1 } else { usize::MAX };
        let group_size = 1 << device.group_size().min(128).min(room).ilog2();
        Self {
            rows,
            columns,
            lanes,
            along_channels,
            source_vector,
            edge_vector,
            target_vector,
            group_size,
            strip: None,
        }
    }

    pub fn channel_lanes(&self) -> usize {
        if self.along_channels {
            self.lanes
        } else {
            1
        }
    }

    pub fn block_lanes(&self) -> usize {
        self.lanes / self.channel_lanes()
    }

    pub fn windows(&self, geometry: &Geometry) -> [Window; 2] {
        [geometry.window(1, self.rows), geometry.window(2, self.columns).in_pieces_of(self.edge_vector / self.lanes)]
    }

    /// Blocks or strips across a row, down a plane, through the depth, and images.
    pub fn counts(&self, geometry: &Geometry) -> [usize; 4] {
        let [images, _, depth, height, width] = geometry.target.lengths;
        [
            width.div_ceil(self.columns * self.block_lanes()),
            height.div_ceil(self.rows * self.strip.unwrap_or(1)),
            depth,
            images,
        ]
    }
}

/// The elements in a GPU's widest access.
fn widest(geometry: &Geometry) -> usize {
    16 / geometry.data_type.bytes()
}

fn channel_lanes(geometry: &Geometry, device: &DeviceProperties) -> usize {
    let limit = match device.class {
        _ if geometry.inputs * geometry.outputs > 1 => 1,
        DeviceClass::Cpu => cpu_lanes(device, geometry.target.lengths[CHANNELS]),
        DeviceClass::Gpu => 1 << (MAX_TAPS / geometry.taps()).min(4).ilog2(),
    };
    geometry.source.vector(CHANNELS, geometry.target.vector(CHANNELS, limit))
}

/// The length of a CPU's vectors along a row, if the problem allows them.
fn block_lanes(geometry: &Geometry, device: &DeviceProperties) -> Option<usize> {
    let has_rows = geometry.source.has_vector_rows() && geometry.target.has_vector_rows();
    (has_rows && geometry.axes[2].stride <= 2).then(|| cpu_lanes(device, geometry.axes[2].output))
}

/// Columns for which one access covers the block's own part of a row of x, so that neighbours' accesses adjoin.
fn gpu_columns(geometry: &Geometry) -> usize {
    if geometry.is_backward() {
        return geometry.target.vector(COLUMNS, widest(geometry));
    }
    let vector = geometry.source.vector(COLUMNS, widest(geometry));
    (vector / geometry.axes[2].stride.next_power_of_two()).max(1)
}

/// The run-time choices; see `Shape` in `blocks.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sharing {
    pub group_channels: usize,
    pub channel_groups: usize,
    pub team: usize,
    /// Blocks for each work-item.
    pub run: usize,
    pub slices: usize,
}

impl Sharing {
    pub fn all(geometry: &Geometry, block: &Block, device: &DeviceProperties) -> Vec<Self> {
        let counts = block.counts(geometry);
        let blocks: usize = counts.iter().product();
        let (image_blocks, size) = (blocks / counts[3], block.group_size);
        let channels = geometry.target.lengths[CHANNELS] / block.channel_lanes();
        let with = |group_channels: usize, team: usize, run: usize| {
            let run = run.clamp(1, blocks.div_ceil(team));
            let channel_groups = channels.div_ceil(group_channels);
            Self { group_channels, channel_groups, team, run, slices: blocks.div_ceil(team * run) }
        };
        // Neighbouring work-items take neighbouring addresses: of one pixel, or of small planes that adjoin.
        let (group_channels, team) = if block.along_channels {
            let used = |&n: &usize| (size / n * channels * 64 / channels.div_ceil(n), n.is_power_of_two(), n);
            let n = (channels.min(16).min(size)..=channels.min(64).min(size)).max_by_key(used).unwrap_or(1);
            (n, size / n)
        } else if image_blocks * 4 <= size && channels * image_blocks >= size {
            (size / image_blocks, image_blocks)
        } else {
            (1, size)
        };
        let runs = match (device.class, geometry.is_weights()) {
            (DeviceClass::Cpu, _) => vec![cpu_run(geometry, block, image_blocks)],
            (DeviceClass::Gpu, false) if block.strip.is_some() => vec![1],
            (DeviceClass::Gpu, false) => vec![1, 2, 4],
            (DeviceClass::Gpu, true) => {
                let steps = blocks.div_ceil(team) * channels.div_ceil(group_channels) * geometry.sweeps();
                [4, 12, 24]
                    .map(|groups| steps.div_ceil(groups * device.compute_units).max(block.strip.map_or(2, |_| 1)))
                    .to_vec()
            }
        };
        let mut all: Vec<Self> = runs.into_iter().map(|run| with(group_channels, team, run)).collect();
        if geometry.is_weights() {
            let group_channels = if block.along_channels { channels.min(2).min(size) } else { 1 };
            all.push(with(group_channels, size / group_channels, usize::MAX));
        }
        all.dedup();
        all
    }
}

/// Long enough to hide the start of a work-item, and short enough that the next channel finds its lines in the cache.
fn cpu_run(geometry: &Geometry, block: &Block, image_blocks: usize) -> usize {
    let positions = block.rows * block.columns * block.block_lanes();
    if block.along_channels {
        ((1 << 15) / geometry.target.lengths[CHANNELS]).max(if geometry.is_weights() { 512 } else { 128 }) / positions
    } else {
        ((1 << 14) / positions).min(4 * image_blocks)
    }
}
