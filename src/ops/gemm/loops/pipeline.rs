use super::boxes::Boxes;
use super::half::{define_blocks, is_sixteen_bit};
use super::{source, tensor_cores, Cost, Cycles, Grid, Loop, Tile};
use crate::ops::gemm::contraction::{Contraction, ROWS};
use crate::runtime::{DeviceFacts, Launch, Plan, Program, Source, TensorCores};
use crate::tensor::DataType;

static SOURCE: Source = source!(
    "half_pipeline",
    "loader.h",
    "swizzle.h",
    "tensor_cores.h",
    "gates.h",
    "half.h",
    "bulk_copy.h",
    "chunked_store.h",
    "pipeline.cl"
);

const THREADS: usize = 384;

/// A box of pixels is whole rows or whole planes, which 200 columns hold for the common sides of 7, 14 and 28.
const TILES: [Tile; 5] = [
    Tile::new(128, 200, 64, THREADS, 5),
    Tile::new(64, 128, 64, THREADS, 8),
    Tile::new(128, 128, 64, THREADS, 6),
    Tile::new(64, 256, 64, THREADS, 5),
    Tile::new(128, 256, 64, THREADS, 4),
];

/// The first so many serve nearly every layer almost as well as any.
const COMMON_TILES: usize = 2;

/// Beside the stages, each warpgroup has room for some of its sums.
const ROOM_BYTES: usize = 18 << 10;
const DESCRIPTOR_BYTES: usize = 128;

/// Older drivers cannot describe a tensor in a kernel, or count its strides in other units.
const OLDEST_DRIVER: u32 = 555;

/// Hopper's tensor cores on half and bfloat16, fed by its copy engine.
pub struct Pipeline;

pub(super) fn has_copy_engine(device: &DeviceFacts) -> bool {
    let driver = device.driver_version.split('.').next().and_then(|major| major.parse().ok());
    match device.tensor_cores {
        TensorCores::Wgmma => driver >= Some(OLDEST_DRIVER),
        cores => cores == TensorCores::Emulated,
    }
}

/// The warpgroups that share a tile: two, if its sums are too many for the registers of one.
fn team(tile: &Tile) -> usize {
    (tile.rows * tile.columns).div_ceil(128 * 200)
}

fn threads(tile: &Tile, device: &DeviceFacts) -> usize {
    if device.tensor_cores == TensorCores::Emulated {
        128 * team(tile)
    } else {
        THREADS
    }
}

fn boxes(c: &Contraction, tile: &Tile) -> Option<Boxes> {
    Boxes::of(c, [tile.rows, tile.columns])
}

impl Loop for Pipeline {
    fn entry(&self) -> &'static str {
        "half_pipeline"
    }

    fn wants_transposed(&self, c: &Contraction) -> bool {
        c.channels != ROWS
    }

    fn takes(&self, data_type: DataType, device: &DeviceFacts) -> bool {
        has_copy_engine(device) && is_sixteen_bit(data_type)
    }

    fn tiles(&self, _: &Contraction, device: &DeviceFacts) -> Vec<Tile> {
        let fits = |tile: &Tile| {
            let bytes = tile.stages * (tile.rows + tile.columns) * 128 + ROOM_BYTES;
            tensor_cores::resident(device, THREADS, 168, bytes) > 0
        };
        TILES.into_iter().filter(fits).collect()
    }

    fn surcharge(&self, c: &Contraction, tile: &Tile, _: &DeviceFacts) -> f64 {
        // A network with one thin layer has many.
        let is_thin = c.counts().iter().any(|&count| count < 64);
        if TILES[..COMMON_TILES].contains(tile) {
            0.0
        } else if is_thin {
            0.05
        } else {
            0.3
        }
    }

    fn padded_counts(&self, c: &Contraction, tile: &Tile) -> Option<[usize; 3]> {
        boxes(c, tile).map(|boxes| boxes.padded_counts)
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Cost {
        let boxes = boxes(c, tile).expect("it has padded counts");
        let area = (tile.rows * tile.columns) as f64;
        let arithmetic = area * tile.depth as f64 / tensor_cores::rate(device);
        let loading = 2.4 * boxes.lines as f64 + 4.0 * boxes.short_lines as f64;
        let step = arithmetic.max(loading) + 0.15 * arithmetic.min(loading);
        let per_store = match boxes.store_width {
            1 if c.stores_raw() => 1.8,
            1 => 0.7,
            _ if c.stores_raw() => 0.28,
            4 => 0.4,
            _ if c.stored_index() == ROWS => 0.2,
            _ => 0.12,
        };
        // Where they are fewer, the rows past the edge are not stored.
        let stored = tile.rows.min(c.counts()[ROWS].next_multiple_of(64)) * tile.columns;
        let alone = Cycles { step, ends: 200.0 + stored as f64 * per_store };
        Cost { resident: 2 / team(tile), busy: Cycles { step, ends: 200.0 }, alone, start: 5000.0 }
    }

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Program {
        let program = Tile { threads: threads(tile, device), ..*tile }.define(Program::new(&SOURCE));
        let program = tensor_cores::define(program, device, 1, tile.columns).flag("COLUMNS_IN_TABLE", true);
        define_blocks(c, program, tile, tile.rows / 64 / team(tile), c.stored_index())
    }

    fn serves_every_class(&self) -> bool {
        true
    }

    fn launch(&self, program: Program, c: &Contraction, tile: &Tile, grid: Grid, plan: &mut Plan) -> Launch {
        let Grid { device, tiles, .. } = grid;
        let groups = tiles.min(device.compute_units);
        program
            .launch(self.entry(), groups, threads(tile, device))
            .value(boxes(c, tile).expect("it has padded counts").argument(tiles))
            .place(plan.scratch(2 * groups * DESCRIPTOR_BYTES))
    }
}
