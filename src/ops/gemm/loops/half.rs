use super::pipeline::has_copy_engine;
use super::{define_stores, source, tensor_cores, Access, Cost, Cycles, Loop, Tile};
use crate::ops::gemm::contraction::{Contraction, A, B, COLUMNS, DEPTH, OUT, ROWS};
use crate::runtime::{DeviceFacts, Program, Source, TensorCores};
use crate::tensor::DataType;

static SOURCE: Source = source!("half_product", "loader.h", "swizzle.h", "tensor_cores.h", "half.h", "half.cl");

const TILES: [Tile; 7] = [
    Tile::new(128, 256, 64, 256, 4),
    Tile::new(256, 128, 64, 256, 4),
    Tile::new(128, 128, 64, 128, 3),
    Tile::new(256, 64, 64, 256, 2),
    Tile::new(64, 128, 64, 128, 2),
    Tile::new(128, 64, 64, 128, 2),
    Tile::new(64, 64, 64, 128, 4),
];

const WIDTHS: &[usize] = &[8, 4];

/// Tensor cores on half and bfloat16.
pub struct Half;

pub(super) fn is_sixteen_bit(data_type: DataType) -> bool {
    matches!(data_type, DataType::Half | DataType::BFloat16)
}

/// The defines of `half.h`.
pub(super) fn define_blocks(c: &Contraction, program: Program, tile: &Tile, blocks: usize, stored: usize) -> Program {
    // The kernel that stores its own type also stores raw sums.
    let mut c = c.clone();
    if c.stores_raw() {
        c.tensors[OUT].data_type = c.tensors[A].data_type;
    }
    let program = program
        .define("STAGES", tile.stages)
        .define("BLOCKS", blocks)
        .flag("OUT_ALONG_ROWS", stored == ROWS)
        .flag("OUT_IS_DATA", c.tensors[OUT].data_type == c.tensors[A].data_type);
    define_stores(&c, program, stored, c.epilogue.store_width(4))
}

fn accesses(c: &Contraction) -> [Access; 2] {
    [A, B].map(|operand| Access::of(c, operand, WIDTHS, WIDTHS))
}

/// True for a window over few channels, whose neighbours share most of a run of vectors.
fn b_overlaps(c: &Contraction) -> bool {
    let Access { along_depth, width } = accesses(c)[B];
    let [along, across] = if along_depth { [DEPTH, COLUMNS] } else { [COLUMNS, DEPTH] };
    width == 8 && c.nearest(B, across) < c.indices[along][0].length
}

fn resident(tile: &Tile, device: &DeviceFacts) -> usize {
    let stages = tile.stages * (tile.rows + tile.columns) * 128;
    let staged_sums = tile.rows * (tile.columns + 8) * size_of::<f32>();
    tensor_cores::resident(device, tile.threads, tile.rows * tile.columns / tile.threads + 64, stages.max(staged_sums))
}

impl Loop for Half {
    fn entry(&self) -> &'static str {
        "half_product"
    }

    fn takes(&self, data_type: DataType, device: &DeviceFacts) -> bool {
        device.tensor_cores != TensorCores::None && is_sixteen_bit(data_type)
    }

    fn tiles(&self, _: &Contraction, device: &DeviceFacts) -> Vec<Tile> {
        TILES.into_iter().filter(|tile| resident(tile, device) > 0).collect()
    }

    // Beside the copy engine, what is commonly left to this loop is planes whose length is no multiple of 8.
    fn surcharge(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> f64 {
        let [a, b] = accesses(c);
        let is_common =
            *tile == TILES[1] && a.along_depth && b.width == 4 && a.width == if b.along_depth { 4 } else { 8 };
        if has_copy_engine(device) && !is_common {
            0.35
        } else {
            0.0
        }
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Cost {
        let area = (tile.rows * tile.columns) as f64;
        let arithmetic = area * tile.depth as f64 / tensor_cores::rate(device);
        let is_sparse = [c.pixels(), DEPTH].into_iter().any(|index| (2..8).contains(&c.nearest(c.pixels(), index)));
        let per_line = |access: Access| match access.width {
            8 if c.is_padded() => 2.8,
            8 => 2.3,
            4 => 5.4,
            // Taps that overlap find the skipped elements in the cache.
            _ if is_sparse && c.is_padded() => 9.5,
            _ if is_sparse => 17.0,
            _ => 8.0,
        };
        let [a, b] = accesses(c);
        let loading = tile.rows as f64 * per_line(a) + tile.columns as f64 * per_line(b);
        let step = arithmetic.max(loading) + 0.15 * arithmetic.min(loading);
        let per_store = if c.store_width() == 1 { 0.2 } else { 0.03 * c.tensors[OUT].data_type.bytes() as f64 };
        let ends = 200.0 + area * per_store;
        let waiting = if a.width == 1 || b.width == 1 { 1500.0 } else { 1200.0 / (tile.stages - 1) as f64 };
        Cost {
            resident: resident(tile, device),
            busy: Cycles { step, ends },
            alone: Cycles { step: (1.1 * step + 100.0).max(waiting + 0.5 * step), ends: 3500.0 + 2.0 * ends },
            start: 0.0,
        }
    }

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Program {
        let program = Access::define(accesses(c), tile.define(Program::new(&SOURCE))).flag("B_OVERLAPS", b_overlaps(c));
        let program = tensor_cores::define(program, device, resident(tile, device), tile.columns);
        define_blocks(c, program, tile, 2 * tile.rows / tile.threads, COLUMNS)
    }
}
