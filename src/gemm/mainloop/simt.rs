use super::{Access, Mainloop};
use crate::gemm::arch::ComputeUnit;
use crate::gemm::contraction::{Contraction, A, B, COLUMNS, OUT};
use crate::gemm::cost::{Cost, Cycles};
use crate::gemm::source;
use crate::gemm::tile::Tile;
use crate::runtime::{DeviceClass, DeviceProperties, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = Source {
    name: "simt_gemm",
    parts: &[include_str!("loader.h"), crate::gemm::arch::SIMT_H, include_str!("simt.cl")],
};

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
pub struct Simt;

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
    tile.stages * tile.k * (tile.rows + tile.columns + 8) * size_of::<f32>()
}

fn accesses(c: &Contraction, tile: &Tile) -> [Access; 2] {
    [(A, tile.rows), (B, tile.columns)].map(|(operand, outer)| {
        let widths: &[usize] = if outer * tile.k >= 4 * tile.threads { &[4] } else { &[] };
        Access::of(c, operand, if tile.k >= 4 { widths } else { &[] }, widths)
    })
}

impl Mainloop for Simt {
    fn solver(&self) -> (u64, &'static str) {
        (2, "Gpu")
    }

    fn entry(&self) -> &'static str {
        "simt_gemm"
    }

    fn takes(&self, _: DataType, device: &DeviceProperties) -> bool {
        device.class == DeviceClass::Gpu
    }

    fn uses_matrix_units(&self) -> bool {
        false
    }

    fn tiles(&self, _: &Contraction, device: &DeviceProperties) -> Vec<Tile> {
        let unit = ComputeUnit::of(device);
        let fits = |tile: &Tile| {
            // With their addresses and fragments, accumulators and loaded values take about two registers each.
            let registers = 2 * (tile.rows * tile.columns + (tile.rows + tile.columns) * tile.k) / tile.threads;
            let spills = unit.has_few_registers && registers > unit.item_registers;
            tile.threads <= device.max_group_size && local_bytes(tile) <= device.local_memory_bytes && !spills
        };
        let tiles: Vec<Tile> = TILES.into_iter().filter(fits).collect();
        if tiles.is_empty() {
            return SPARE_TILES.into_iter().find(fits).into_iter().collect();
        }
        tiles
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Cost {
        let [item_rows, item_columns] = item_block(tile);
        let [a, b] = accesses(c, tile);
        let loads = tile.k * (tile.rows / a.width + tile.columns / b.width) / tile.threads;
        let per_load = if c.is_windowed() { 12 } else { 8 };
        // Reads of local memory cost a few instructions each, since it is narrower than the arithmetic.
        let per_k = item_rows * item_columns + 2 * (item_rows + item_columns);
        let step = (tile.k * per_k + loads * per_load + 30) as f64;
        let store_width = c.vector_width(OUT, COLUMNS, &[4]);
        let ends = (200 + item_rows * item_columns * (2 + 12 / store_width)) as f64;
        let unit = ComputeUnit::of(device);
        let per_instruction = tile.threads as f64 / unit.fma;
        let registers = (item_rows * item_columns + 56) * tile.threads;
        Cost {
            occupancy: (unit.registers / registers).clamp(1, 16),
            busy: Cycles { step: step * per_instruction, ends: ends * per_instruction },
            alone: Cycles { step: (step * per_instruction.max(1.0) * 1.2).max(1000.0), ends: 2500.0 + 2.0 * ends },
            start: 0.0,
        }
    }

    fn program(&self, c: &Contraction, tile: &Tile, _: &DeviceProperties) -> Program {
        let [item_rows, item_columns] = item_block(tile);
        let program = tile.define(source::program(&SOURCE)).define("TILE_K", tile.k);
        let program =
            Access::define(accesses(c, tile), program.define("ITEM_M", item_rows).define("ITEM_N", item_columns));
        c.define_stores(program, COLUMNS, c.vector_width(OUT, COLUMNS, &[4]))
    }
}
