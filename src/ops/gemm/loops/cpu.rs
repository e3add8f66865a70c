use super::{define_stores, source, Cost, Cycles, Loop, Tile};
use crate::ops::gemm::contraction::{Contraction, A, B, COLUMNS, DEPTH, OUT};
use crate::runtime::{DeviceClass, DeviceFacts, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = source!("cpu_product", "cpu.cl");

/// The panels' sizes, largest first: rows, columns, depth. The first fits an L2 cache of 512 KiB.
const PANELS: [[usize; 3]; 4] = [[132, 224, 192], [96, 128, 96], [24, 32, 48], [12, 32, 16]];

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

fn panels(device: &DeviceFacts) -> Option<[usize; 3]> {
    PANELS.into_iter().find(|[rows, columns, depth]| {
        let floats =
            rows * (depth + 16) * 4 / 3 + columns * (depth + 1) + rows * columns + 5 * 4 * (rows + columns + depth);
        floats * size_of::<f32>() <= device.local_memory_bytes
    })
}

/// Cycles to pack one element of an operand.
fn packing_cycles(c: &Contraction, operand: usize, device: &DeviceFacts) -> f64 {
    let index = if c.runs_along_depth(operand) { DEPTH } else { operand };
    let per_vector = if operand == B && index == DEPTH { 12.0 } else { 7.0 };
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

    /// Tiles of even size, from the fewest that fit the panels to enough for every core.
    fn tiles(&self, c: &Contraction, device: &DeviceFacts) -> Vec<Tile> {
        let Some(panels) = panels(device) else { return Vec::new() };
        let [rows, columns] = [0, 1].map(|index| {
            let (count, fewest) = (c.counts()[index], c.counts()[index].div_ceil(panels[index]));
            let pieces = [fewest, fewest + 1, 2 * fewest, 4 * fewest];
            let mut sizes = pieces.map(|pieces| count.div_ceil(pieces).next_multiple_of(block(device)[index])).to_vec();
            sizes.dedup();
            sizes
        });
        rows.iter().flat_map(|&rows| columns.iter().map(move |&columns| Tile::new(rows, columns, 16, 1, 1))).collect()
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Cost {
        // The last tile along each index is smaller, so the mean size counts.
        let [rows, columns] = [(0, tile.rows), (1, tile.columns)].map(|(index, size)| {
            let count = c.counts()[index];
            count.next_multiple_of(block(device)[index]) as f64 / count.div_ceil(size) as f64
        });
        let arithmetic = 1.1 * rows * columns / (2 * width(device)) as f64;
        let packing = rows * packing_cycles(c, A, device) + columns * packing_cycles(c, B, device) + 20.0;
        let per_store = if c.nearest(OUT, COLUMNS) == 1 { 0.6 } else { 4.0 };
        let cycles =
            Cycles { step: (arithmetic + packing) * tile.depth as f64, ends: 4000.0 + rows * columns * per_store };
        Cost { resident: 1, busy: cycles, alone: cycles, start: 0.0 }
    }

    fn program(&self, c: &Contraction, _: &Tile, device: &DeviceFacts) -> Program {
        let [rows, columns, depth] = panels(device).expect("a tile was listed");
        let program = Program::new(&SOURCE)
            .define("WIDTH", width(device))
            .define("TILE_M", rows)
            .define("TILE_N", columns)
            .define("TILE_K", depth)
            .flag("A_ALONG_DEPTH", c.runs_along_depth(A))
            .flag("B_ALONG_DEPTH", c.runs_along_depth(B));
        define_stores(c, program, COLUMNS, c.epilogue.store_width(width(device)))
    }
}
