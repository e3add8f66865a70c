//! The tiled copy between views whose fastest axes differ.

use bytemuck::{Pod, Zeroable};

use super::elementwise::GPU_VECTOR_BYTES;
use super::View;
use crate::kernel::index::{needs_64_bits, Axis, Divisor, TensorIterator, INDEX_H};
use crate::kernel::TYPES_H;
use crate::runtime::{DeviceClass, DeviceProperties, Launch, Program, Source};

static SOURCE: Source = Source { name: "transpose", parts: &[TYPES_H, INDEX_H, include_str!("transpose.cl")] };

const ITEM_ELEMENTS: usize = 16;
const CPU_TILE_ELEMENTS: usize = 4096;

/// Smaller matrices leave most of a tile idle, and a plain copy finds their elements in the cache.
const LEAST_MATRIX_ELEMENTS: usize = 256;

/// Mirrors the kernel's.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Side {
    tile_columns: Divisor,
    columns: u64,
    pitch: u64,
}

/// A batch of matrices. In each pair, 0 is for the output and 1 for the input.
struct Matrices {
    /// The length of the side's fastest axis, which is the other side's number of rows.
    columns: [usize; 2],
    pitches: [usize; 2],
    batch: Vec<Axis>,
}

/// What a copy does to each value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    None,
    RoundForTf32,
    Blend,
}

impl Change {
    pub fn define(self, program: Program) -> Program {
        program.flag("PLAIN", self != Self::Blend).flag("FOR_TF32", self == Self::RoundForTf32)
    }
}

/// `None` if the copy is no transposition. The launch still needs alpha and beta.
pub(super) fn launch(
    device: &DeviceProperties,
    lengths: &[usize],
    to: &View,
    from: &View,
    change: Change,
) -> Option<Launch> {
    let iterator = TensorIterator::in_memory_order(lengths, &[&to.strides, &from.strides]);
    let matrices = Matrices::new(&iterator)?;
    let mut program = change.define(Program::new(&SOURCE));
    let (group_size, tile);
    if device.class == DeviceClass::Cpu {
        (group_size, tile) = (1, matrices.tile(CPU_TILE_ELEMENTS, usize::MAX));
    } else {
        let fits = |&size: &usize| size <= device.group_size() && 5 * size * ITEM_ELEMENTS <= device.local_memory_bytes;
        group_size = [256, 128, 64].into_iter().find(fits)?;
        tile = matrices.tile(group_size * ITEM_ELEMENTS, group_size * ITEM_ELEMENTS + group_size / 4);
        let ((to_width, to_wraps), (from_width, from_wraps)) =
            (matrices.access(0, to, tile), matrices.access(1, from, tile));
        program = program
            .define("ITEM_ELEMENTS", ITEM_ELEMENTS)
            .define("TO_VEC", to_width)
            .define("FROM_VEC", from_width)
            .flag("TO_WRAPS", to_wraps)
            .flag("FROM_WRAPS", from_wraps);
    }
    let tiles = matrices.tiles(tile);
    let rank = tiles.rank().max(4);
    let side = |i: usize| Side {
        tile_columns: Divisor::new(tile[i]),
        columns: matrices.columns[i] as u64,
        pitch: matrices.pitches[i] as u64,
    };
    let launch = program
        .define("TO", to.data_type.kernel_name())
        .define("FROM", from.data_type.kernel_name())
        .define("GROUP_SIZE", group_size)
        .define("ITERATOR_RANK", rank)
        .flag("INDEX_64", needs_64_bits(iterator.reach()))
        .launch("transpose", tiles.count(), group_size);
    Some(launch.bytes(tiles.argument(rank)).location(to.location).location(from.location).value(side(0)).value(side(1)))
}

impl Matrices {
    fn new(iterator: &TensorIterator) -> Option<Self> {
        let mut batch = iterator.axes.clone();
        let to_axis = batch.remove(0);
        let from_axis = batch.remove(batch.iter().position(|axis| axis.strides[1] == 1)?);
        let transposes = to_axis.strides[0] == 1 && to_axis.strides[1] > 1;
        (transposes && to_axis.length * from_axis.length >= LEAST_MATRIX_ELEMENTS).then_some(Self {
            columns: [to_axis.length, from_axis.length],
            pitches: [from_axis.strides[0], to_axis.strides[1]],
            batch,
        })
    }

    /// A tile's columns on each side: square, or all of a short axis and as much of the other as fits.
    fn tile(&self, elements: usize, staged_floats: usize) -> [usize; 2] {
        let edge = 1 << elements.ilog2().div_ceil(2);
        let short = usize::from(self.columns[1] <= self.columns[0]);
        // Odd rows take wide accesses only if they stay whole.
        let stays_whole = self.columns[short] <= 2 * edge && !self.columns[short].is_multiple_of(4);
        let mut tile = [elements; 2];
        tile[short] = if stays_whole { self.columns[short] } else { self.columns[short].min(edge) };
        let fits = |tile: [usize; 2]| tile[0] * tile[1] <= elements && tile[0] * (tile[1] | 1) <= staged_floats;
        while !fits(tile) {
            tile[1 - short] -= if tile[1 - short] > 32 { 32 } else { 8 };
        }
        [0, 1].map(|i| tile[i].min(self.columns[i]))
    }

    /// The elements in one access of this side, and whether an access may span rows.
    fn access(&self, side: usize, view: &View, tile: [usize; 2]) -> (usize, bool) {
        let (columns, rows, pitch) = (self.columns[side], self.columns[1 - side], self.pitches[side]);
        let access = |width: usize| {
            let all_divide = |numbers: &[usize]| numbers.iter().all(|number| number.is_multiple_of(width));
            let is_aligned = view.starts_aligned(width)
                && width * view.data_type.bytes() <= GPU_VECTOR_BYTES
                && self.batch.iter().all(|axis| axis.strides[side].is_multiple_of(width));
            let within_rows = all_divide(&[columns, tile[side], pitch]);
            let across_rows =
                tile[side] == columns && pitch == columns && all_divide(&[rows * columns, tile[1 - side] * columns]);
            (is_aligned && (within_rows || across_rows)).then_some((width, !within_rows))
        };
        [8, 4].into_iter().find_map(access).unwrap_or((1, false))
    }

    fn tiles(&self, tile: [usize; 2]) -> TensorIterator {
        let axis = |side: usize, strides| Axis { length: self.columns[side].div_ceil(tile[side]), strides };
        let along_to = axis(0, [tile[0], tile[0] * self.pitches[1], tile[0], 0]);
        let along_from = axis(1, [tile[1] * self.pitches[0], tile[1], 0, tile[1]]);
        TensorIterator { axes: [along_to, along_from].into_iter().chain(self.batch.iter().copied()).collect() }
    }
}
