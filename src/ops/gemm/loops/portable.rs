use super::tf32::LEAST_SPLIT_DEPTH;
use super::{define_stores, source, Access, Cost, Cycles, Loop, Tile};
use crate::ops::common::rates::Rates;
use crate::ops::gemm::contraction::{Contraction, A, B, COLUMNS, DEPTH, OUT};
use crate::runtime::{DeviceClass, DeviceFacts, Program, Source, TensorCores};
use crate::tensor::DataType;

static SOURCE: Source = source!("portable_product", "loader.h", "portable.cl");

const TILES: [Tile; 10] = [
    Tile::new(128, 128, 8, 256, 2),
    Tile::new(128, 128, 16, 256, 2),
    Tile::new(64, 128, 8, 128, 2),
    Tile::new(128, 64, 8, 128, 2),
    Tile::new(64, 64, 16, 256, 2),
    Tile::new(32, 128, 8, 128, 2),
    Tile::new(128, 32, 8, 128, 2),
    Tile::new(16, 128, 8, 64, 2),
    Tile::new(32, 64, 8, 64, 2),
    Tile::new(32, 32, 16, 64, 2),
];

/// For a device whose work-groups are too small for those.
const SPARE_TILES: [Tile; 3] = [Tile::new(16, 32, 8, 32, 2), Tile::new(16, 16, 4, 16, 2), Tile::new(4, 4, 1, 1, 2)];

/// Local-memory tiles and register blocks, in plain OpenCL C.
pub struct Portable;

/// A work-item's rows and columns.
fn item_block(tile: &Tile) -> [usize; 2] {
    match tile.rows * tile.columns / tile.threads {
        64 => [8, 8],
        32 if tile.rows > tile.columns => [8, 4],
        32 => [4, 8],
        _ => [4, 4],
    }
}

fn local_bytes(tile: &Tile) -> usize {
    tile.stages * tile.depth * (tile.rows + tile.columns + 8) * size_of::<f32>()
}

fn accesses(c: &Contraction, tile: &Tile) -> [Access; 2] {
    [(A, tile.rows), (B, tile.columns)].map(|(operand, outer)| {
        let widths: &[usize] = if outer * tile.depth >= 4 * tile.threads { &[4] } else { &[] };
        Access::of(c, operand, if tile.depth >= 4 { widths } else { &[] }, widths)
    })
}

impl Loop for Portable {
    fn entry(&self) -> &'static str {
        "portable_product"
    }

    fn takes(&self, _: DataType, device: &DeviceFacts) -> bool {
        device.class == DeviceClass::Gpu
    }

    fn tiles(&self, _: &Contraction, device: &DeviceFacts) -> Vec<Tile> {
        let fits =
            |tile: &Tile| tile.threads <= device.max_group_size && local_bytes(tile) <= device.local_memory_bytes;
        let tiles: Vec<Tile> = TILES.into_iter().filter(fits).collect();
        if tiles.is_empty() {
            return SPARE_TILES.into_iter().find(fits).into_iter().collect();
        }
        tiles
    }

    // Beside tensor cores, it is commonly left only the shallow products.
    fn surcharge(&self, c: &Contraction, _: &Tile, device: &DeviceFacts) -> f64 {
        if device.tensor_cores != TensorCores::None && c.counts()[DEPTH] >= LEAST_SPLIT_DEPTH {
            0.3
        } else {
            0.0
        }
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Cost {
        let [item_rows, item_columns] = item_block(tile);
        let [a, b] = accesses(c, tile);
        let loads = tile.depth * (tile.rows / a.width + tile.columns / b.width) / tile.threads;
        let per_load = if c.is_windowed() { 12 } else { 8 };
        // Reads of local memory cost a few instructions each, since it is narrower than the arithmetic.
        let per_depth = item_rows * item_columns + 2 * (item_rows + item_columns);
        let step = (tile.depth * per_depth + loads * per_load + 30) as f64;
        let store_width = c.vector_width(OUT, COLUMNS, &[4]);
        let ends = (200 + item_rows * item_columns * (2 + 12 / store_width)) as f64;
        let per_instruction = tile.threads as f64 / Rates::of(device).lanes;
        let registers = (item_rows * item_columns + 56) * tile.threads;
        Cost {
            resident: (65536 / registers).clamp(1, 16),
            busy: Cycles { step: step * per_instruction, ends: ends * per_instruction },
            alone: Cycles { step: (step * per_instruction.max(1.0) * 1.2).max(1000.0), ends: 2500.0 + 2.0 * ends },
            start: 0.0,
        }
    }

    fn program(&self, c: &Contraction, tile: &Tile, _: &DeviceFacts) -> Program {
        let [item_rows, item_columns] = item_block(tile);
        let program = tile.define(Program::new(&SOURCE)).define("TILE_K", tile.depth);
        let program =
            Access::define(accesses(c, tile), program.define("ITEM_M", item_rows).define("ITEM_N", item_columns));
        define_stores(c, program, COLUMNS, c.vector_width(OUT, COLUMNS, &[4]))
    }
}
