use std::collections::BTreeSet;

use super::Mainloop;
use crate::gemm::arch::cpu::{block, width, CPU_H};
use crate::gemm::contraction::{Contraction, A, B, COLUMNS, K, OUT, ROWS};
use crate::gemm::cost::{Cost, Cycles};
use crate::gemm::source;
use crate::gemm::tile::Tile;
use crate::runtime::{DeviceClass, DeviceProperties, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source =
    Source { name: "cpu_gemm", parts: &[CPU_H, include_str!("cpu_packing.h"), include_str!("cpu.cl")] };

/// The cache blocking that a kernel is built for.
#[derive(Clone, Copy)]
struct Blocking {
    /// Of the panel of A. With a smaller K it may have more rows.
    rows: usize,
    k: usize,
    /// Of the accumulators, with that many rows. A GEMM of one panel keeps none.
    columns: usize,
    /// Of any tile.
    most: [usize; 2],
}

/// Largest first. The first is for an L2 cache of 512 KiB.
const BLOCKINGS: [Blocking; 4] = [
    Blocking { rows: 132, k: 256, columns: 448, most: [264, 896] },
    Blocking { rows: 96, k: 128, columns: 256, most: [192, 512] },
    Blocking { rows: 24, k: 64, columns: 64, most: [24, 64] },
    Blocking { rows: 12, k: 16, columns: 32, most: [12, 32] },
];

/// Smaller tiles are on offer too, for many cores.
const SMALL_TILE: [usize; 2] = [132, 224];

/// Packed panels and a block of accumulators in vector registers. A tile's size is an argument, so all tiles share a
/// kernel.
pub struct Cpu;

fn blocking(device: &DeviceProperties) -> Option<Blocking> {
    let (width, [block_rows, block_columns]) = (width(device), block(device));
    BLOCKINGS.into_iter().find(|&Blocking { rows, k, columns, most }| {
        let floats = rows * k + most[0] * 2 + k * block_columns + rows * columns;
        let runs = 2 * (most[0] / block_rows + most[1] / width + 2 * k / width);
        (floats + runs * 6 * width) * size_of::<f32>() <= device.local_memory_bytes
    })
}

/// Even sizes for the pieces of an index, from the fewest that are no larger than `limit` to enough for every core.
fn sizes(count: usize, limit: usize, block: usize) -> [usize; 4] {
    let fewest = count.div_ceil(limit / block * block);
    [fewest, fewest + 1, 2 * fewest, 4 * fewest].map(|pieces| count.div_ceil(pieces).next_multiple_of(block))
}

/// Cycles to pack one element of an operand.
fn packing_cycles(c: &Contraction, operand: usize, device: &DeviceProperties) -> f64 {
    let index = if c.is_k_major(operand) { K } else { operand };
    let gathering = if operand == c.pixels() && c.is_windowed() { 12.0 } else { 7.0 };
    let per_vector = gathering + if operand == B && index == K { 5.0 } else { 0.0 };
    if matches!(c.nearest(operand, index), 1 | 2) {
        per_vector / width(device) as f64
    } else {
        2.5
    }
}

impl Mainloop for Cpu {
    fn solver(&self) -> (u64, &'static str) {
        (3, "Cpu")
    }

    fn entry(&self) -> &'static str {
        "cpu_gemm"
    }

    fn takes(&self, _: DataType, device: &DeviceProperties) -> bool {
        device.class == DeviceClass::Cpu
    }

    fn uses_matrix_units(&self) -> bool {
        false
    }

    fn tiles(&self, c: &Contraction, device: &DeviceProperties) -> Vec<Tile> {
        let Some(blocking) = blocking(device) else { return Vec::new() };
        let (counts, block) = (c.counts(), block(device));
        let all_sizes = |index: usize, limit: usize| {
            let limits = [limit.min(blocking.most[index]), limit.min(blocking.most[index]).min(SMALL_TILE[index])];
            BTreeSet::from_iter(limits.into_iter().flat_map(|limit| sizes(counts[index], limit, block[index])))
        };
        let panel_k = counts[K].min(blocking.k).next_multiple_of(width(device));
        let with_columns = |rows: usize| {
            let limit = if counts[K] <= blocking.k { usize::MAX } else { blocking.rows * blocking.columns / rows };
            all_sizes(COLUMNS, limit).into_iter().rev().map(move |columns| Tile::new(rows, columns, 16, 1, 1))
        };
        all_sizes(ROWS, blocking.rows * blocking.k / panel_k).into_iter().rev().flat_map(with_columns).collect()
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Cost {
        // The last tile along each index is smaller, so the mean size counts.
        let [rows, columns] = [(0, tile.rows), (1, tile.columns)].map(|(index, size)| {
            let count = c.counts()[index];
            count.next_multiple_of([block(device)[ROWS], width(device)][index]) as f64 / count.div_ceil(size) as f64
        });
        let arithmetic = 1.1 * rows * columns / (2 * width(device)) as f64;
        let packing = rows * packing_cycles(c, A, device) + columns * packing_cycles(c, B, device) + 6.0;
        let per_store = if c.nearest(OUT, COLUMNS) == 1 { 0.5 } else { 4.0 };
        let cycles = Cycles { step: (arithmetic + packing) * tile.k as f64, ends: 4000.0 + rows * columns * per_store };
        Cost { occupancy: 1, busy: cycles, alone: cycles, start: 0.0 }
    }

    fn program(&self, c: &Contraction, _: &Tile, device: &DeviceProperties) -> Program {
        let Blocking { rows, k, columns, most } = blocking(device).expect("a tile was listed");
        let program = source::program(&SOURCE)
            .define("WIDTH", width(device))
            .define("TILE_M", rows)
            .define("TILE_N", columns)
            .define("TILE_K", k)
            .define("MOST_ROWS", most[ROWS])
            .define("MOST_COLUMNS", most[COLUMNS])
            .flag("A_K_MAJOR", c.is_k_major(A))
            .flag("B_K_MAJOR", c.is_k_major(B));
        c.define_stores(program, COLUMNS, c.epilogue.store_width(width(device)))
    }
}
