use std::collections::BTreeSet;

use super::{define_stores, source, Cost, Cycles, Loop, Tile};
use crate::ops::gemm::contraction::{Contraction, A, B, COLUMNS, DEPTH, OUT, ROWS};
use crate::runtime::{DeviceClass, DeviceFacts, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = source!("cpu_product", "cpu_packing.h", "cpu.cl");

/// What a work-item has room for.
#[derive(Clone, Copy)]
struct Room {
    /// Of the panel of A. A shallower product's may have more rows.
    rows: usize,
    depth: usize,
    /// Of the sums, with that many rows. A product of one panel keeps none.
    columns: usize,
    /// Of any tile.
    most: [usize; 2],
}

/// Largest first. The first is for an L2 cache of 512 KiB.
const ROOMS: [Room; 4] = [
    Room { rows: 132, depth: 256, columns: 448, most: [264, 896] },
    Room { rows: 96, depth: 128, columns: 256, most: [192, 512] },
    Room { rows: 24, depth: 64, columns: 64, most: [24, 64] },
    Room { rows: 12, depth: 16, columns: 32, most: [12, 32] },
];

/// Smaller tiles are on offer too, for many cores.
const SMALL_TILE: [usize; 2] = [132, 224];

/// Packed panels and a block of sums in vector registers. A tile's size is an argument, so all tiles share a kernel.
pub struct Cpu;

fn width(device: &DeviceFacts) -> usize {
    if device.simd_width >= 16 {
        16
    } else {
        8
    }
}

/// The rows and columns of the block of sums.
fn block(device: &DeviceFacts) -> [usize; 2] {
    [width(device) * 3 / 4, width(device) * 2]
}

fn room(device: &DeviceFacts) -> Option<Room> {
    let (width, [block_rows, block_columns]) = (width(device), block(device));
    ROOMS.into_iter().find(|&Room { rows, depth, columns, most }| {
        let floats = rows * depth + most[0] * 2 + depth * block_columns + rows * columns;
        let runs = 2 * (most[0] / block_rows + most[1] / width + 2 * depth / width);
        (floats + runs * 6 * width) * size_of::<f32>() <= device.local_memory_bytes
    })
}

/// Even sizes for the pieces of an index, from the fewest that are no larger than `limit` to enough for every core.
fn sizes(count: usize, limit: usize, block: usize) -> [usize; 4] {
    let fewest = count.div_ceil(limit / block * block);
    [fewest, fewest + 1, 2 * fewest, 4 * fewest].map(|pieces| count.div_ceil(pieces).next_multiple_of(block))
}

/// Cycles to pack one element of an operand.
fn packing_cycles(c: &Contraction, operand: usize, device: &DeviceFacts) -> f64 {
    let index = if c.runs_along_depth(operand) { DEPTH } else { operand };
    let gathering = if operand == c.pixels() && c.is_windowed() { 12.0 } else { 7.0 };
    let per_vector = gathering + if operand == B && index == DEPTH { 5.0 } else { 0.0 };
    if matches!(c.nearest(operand, index), 1 | 2) {
        per_vector / width(device) as f64
    } else {
        2.5
    }
}

impl Loop for Cpu {
    fn entry(&self) -> &'static str {
        "cpu_product"
    }

    fn takes(&self, _: DataType, device: &DeviceFacts) -> bool {
        device.class == DeviceClass::Cpu
    }

    fn tiles(&self, c: &Contraction, device: &DeviceFacts) -> Vec<Tile> {
        let Some(room) = room(device) else { return Vec::new() };
        let (counts, block) = (c.counts(), block(device));
        let all_sizes = |index: usize, limit: usize| {
            let limits = [limit.min(room.most[index]), limit.min(room.most[index]).min(SMALL_TILE[index])];
            BTreeSet::from_iter(limits.into_iter().flat_map(|limit| sizes(counts[index], limit, block[index])))
        };
        let panel_depth = counts[DEPTH].min(room.depth).next_multiple_of(width(device));
        let with_columns = |rows: usize| {
            let limit = if counts[DEPTH] <= room.depth { usize::MAX } else { room.rows * room.columns / rows };
            all_sizes(COLUMNS, limit).into_iter().rev().map(move |columns| Tile::new(rows, columns, 16, 1, 1))
        };
        all_sizes(ROWS, room.rows * room.depth / panel_depth).into_iter().rev().flat_map(with_columns).collect()
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Cost {
        // The last tile along each index is smaller, so the mean size counts.
        let [rows, columns] = [(0, tile.rows), (1, tile.columns)].map(|(index, size)| {
            let count = c.counts()[index];
            count.next_multiple_of([block(device)[ROWS], width(device)][index]) as f64 / count.div_ceil(size) as f64
        });
        let arithmetic = 1.1 * rows * columns / (2 * width(device)) as f64;
        let packing = rows * packing_cycles(c, A, device) + columns * packing_cycles(c, B, device) + 6.0;
        let per_store = if c.nearest(OUT, COLUMNS) == 1 { 0.5 } else { 4.0 };
        let cycles =
            Cycles { step: (arithmetic + packing) * tile.depth as f64, ends: 4000.0 + rows * columns * per_store };
        Cost { resident: 1, busy: cycles, alone: cycles, start: 0.0 }
    }

    fn program(&self, c: &Contraction, _: &Tile, device: &DeviceFacts) -> Program {
        let Room { rows, depth, columns, most } = room(device).expect("a tile was listed");
        let program = Program::new(&SOURCE)
            .define("WIDTH", width(device))
            .define("TILE_M", rows)
            .define("TILE_N", columns)
            .define("TILE_K", depth)
            .define("MOST_ROWS", most[ROWS])
            .define("MOST_COLUMNS", most[COLUMNS])
            .flag("A_ALONG_DEPTH", c.runs_along_depth(A))
            .flag("B_ALONG_DEPTH", c.runs_along_depth(B));
        define_stores(c, program, COLUMNS, c.epilogue.store_width(width(device)))
    }
}
