use super::{define_stores, source, tensor_cores, Access, Cost, Cycles, Grid, Loop, Tile};
use crate::ops::common::index::INDEX_H;
use crate::ops::common::{PREDICATE_H, TYPES_H};
use crate::ops::gemm::contraction::{Contraction, A, B, COLUMNS, DEPTH, ROWS};
use crate::ops::gemm::CONTRACTION_H;
use crate::runtime::{DeviceFacts, Launch, Plan, Program, Source, TensorCores};
use crate::tensor::DataType;

static SOURCE: Source = source!(
    "tf32_product",
    "loader.h",
    "swizzle.h",
    "tensor_cores.h",
    "tf32.h",
    "tf32_multiply.h",
    "tf32_store.h",
    "tf32.cl"
);
static PIPELINE: Source = source!(
    "tf32_pipeline",
    "loader.h",
    "swizzle.h",
    "tensor_cores.h",
    "gates.h",
    "tf32.h",
    "tf32_multiply.h",
    "tf32_store.h",
    "tf32_pipeline.cl"
);
static PREPARE: Source = Source {
    name: "prepare_tf32",
    parts: &[
        TYPES_H,
        PREDICATE_H,
        INDEX_H,
        CONTRACTION_H,
        include_str!("loader.h"),
        include_str!("swizzle.h"),
        include_str!("tf32.h"),
        include_str!("prepare_tf32.cl"),
    ],
};

const TILES: [Tile; 3] =
    [Tile::new(128, 128, 32, 256, 3), Tile::new(64, 64, 32, 128, 2), Tile::new(64, 32, 32, 128, 2)];

/// These are for `tf32_pipeline.cl`, which takes B prepared. Their threads are those that multiply.
const PREPARED_TILES: [Tile; 3] =
    [Tile::new(128, 128, 32, 256, 4), Tile::new(192, 64, 32, 384, 4), Tile::new(64, 64, 32, 128, 3)];

/// A warpgroup, of which one warp steers the copy engine, and the registers that each of its threads keeps.
const STEERING_THREADS: usize = 128;
const STEERING_REGISTERS: usize = 32;

/// With fewer rows, B is read too few times to be worth preparing.
pub const LEAST_PREPARED_ROWS: usize = 512;

/// A work-group's share of B in `prepare_tf32.cl`.
const PREPARING: Tile = Tile::new(0, 32, 32, 256, 1);

/// In a shallower sum the split's own error, about an ulp in each product, would show beside the plain loop's.
pub(super) const LEAST_SPLIT_DEPTH: usize = 64;

/// Tensor cores on float32.
pub struct Tf32 {
    /// Three products for float32's accuracy, and not one.
    pub split: bool,
}

fn is_prepared(tile: &Tile) -> bool {
    PREPARED_TILES.contains(tile)
}

fn threads(tile: &Tile, device: &DeviceFacts) -> usize {
    tile.threads + if is_prepared(tile) && device.tensor_cores == TensorCores::Wgmma { STEERING_THREADS } else { 0 }
}

fn can_prepare(c: &Contraction, device: &DeviceFacts) -> bool {
    matches!(device.tensor_cores, TensorCores::Wgmma | TensorCores::Emulated) && c.counts()[ROWS] >= LEAST_PREPARED_ROWS
}

fn accesses(c: &Contraction, tile: &Tile) -> [Access; 2] {
    let has_room = tile.columns * tile.depth >= 16 * tile.threads;
    [
        Access::of(c, A, &[4], if c.is_windowed() { &[] } else { &[2] }),
        if is_prepared(tile) {
            Access { along_depth: true, width: 4 }
        } else {
            Access::of(c, B, &[4], if has_room { &[4] } else { &[] })
        },
    ]
}

impl Tf32 {
    fn parts(&self) -> usize {
        1 + usize::from(self.split)
    }

    fn resident(&self, tile: &Tile, device: &DeviceFacts) -> usize {
        let stage_bytes = tile.stages * self.parts() * tile.columns * 128;
        let room_bytes = tile.rows * 160;
        if is_prepared(tile) {
            return tensor_cores::resident(device, threads(tile, device), 128, stage_bytes + room_bytes);
        }
        let registers = self.parts() * (tile.columns / 2 + 16) + tile.columns * 32 / tile.threads + 56;
        tensor_cores::resident(device, tile.threads, registers, stage_bytes.max(room_bytes))
    }
}

impl Loop for Tf32 {
    fn entry(&self) -> &'static str {
        "tf32_product"
    }

    fn wants_transposed(&self, c: &Contraction) -> bool {
        c.pixels() != ROWS
    }

    fn takes(&self, data_type: DataType, device: &DeviceFacts) -> bool {
        data_type == DataType::Float && device.tensor_cores != TensorCores::None && (self.split || device.allows_tf32)
    }

    fn tiles(&self, c: &Contraction, device: &DeviceFacts) -> Vec<Tile> {
        let applies = !self.split || c.counts()[DEPTH] >= LEAST_SPLIT_DEPTH;
        let prepared = PREPARED_TILES.into_iter().filter(|_| can_prepare(c, device));
        TILES.into_iter().chain(prepared).filter(|tile| applies && self.resident(tile, device) > 0).collect()
    }

    // A prepared kernel serves every B. But a gradient of the weights, in which A runs along the depth, gains little
    // from one if B has vectors, and mostly has too few rows for one.
    fn surcharge(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> f64 {
        let [a, b] = accesses(c, &TILES[0]);
        match (is_prepared(tile), a.along_depth && b.width > 1) {
            (true, true) => 0.15,
            (true, false) if tile.columns < c.counts()[COLUMNS].min(128) && a.along_depth => 0.15,
            (false, false) if can_prepare(c, device) => 1.0,
            _ => 0.0,
        }
    }

    fn prepared_bytes(&self, c: &Contraction, tile: &Tile) -> usize {
        let [_, columns, depth] = c.counts();
        let elements = c.groups * columns.next_multiple_of(tile.columns) * depth.next_multiple_of(tile.depth);
        usize::from(is_prepared(tile)) * self.parts() * elements * size_of::<f32>()
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Cost {
        let area = (tile.rows * tile.columns) as f64;
        let products = if self.split { 3.0 } else { 1.0 };
        let arithmetic = products * area * tile.depth as f64 / (tensor_cores::rate(device) / 2.0);
        let [a, b] = accesses(c, tile);
        let per_row = if a.width > 1 { 3.0 } else { 7.0 };
        let per_column = match b.width {
            _ if is_prepared(tile) => 1.0,
            // Each lane's element is in a cache line of its own.
            1 if !b.along_depth && c.nearest(B, B) > 4 => 30.0,
            1 => 7.5,
            _ => 4.0,
        };
        let step = 1.25 * arithmetic + 0.7 * (tile.rows as f64 * per_row + tile.columns as f64 * per_column);
        let ends = 400.0 + area * if c.store_width() > 1 { 0.16 } else { 0.3 };
        if is_prepared(tile) {
            // A narrow tile's products are over too soon to hide the work between them.
            let busy = Cycles { step: step + if tile.columns < 128 { 150.0 } else { 0.0 }, ends: 0.8 * ends };
            let alone = Cycles { step: busy.step.max(1000.0), ..busy };
            return Cost { resident: self.resident(tile, device), busy, alone, start: 4000.0 };
        }
        Cost {
            resident: self.resident(tile, device),
            busy: Cycles { step, ends },
            alone: Cycles { step: step.max(1400.0), ends: 3000.0 + ends },
            start: 0.0,
        }
    }

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Program {
        let (index, width) = (c.stored_index(), c.epilogue.store_width(4));
        let (resident, threads) = (self.resident(tile, device), threads(tile, device));
        let mut program = Program::new(&SOURCE);
        if is_prepared(tile) {
            let registers = 65536 / (resident * threads) / 8 * 8 * threads - STEERING_THREADS * STEERING_REGISTERS;
            program = Program::new(&PIPELINE).define("REGISTERS", (registers / tile.threads / 8 * 8).min(240));
        }
        let program = tensor_cores::define(Tile { threads, ..*tile }.define(program), device, resident, tile.columns)
            .flag("SPLIT", self.split)
            .define("STAGES", tile.stages)
            .flag("OUT_ALONG_ROWS", index == ROWS);
        define_stores(c, Access::define(accesses(c, tile), program), index, width)
    }

    fn launch(&self, program: Program, c: &Contraction, tile: &Tile, grid: Grid, plan: &mut Plan) -> Launch {
        if !is_prepared(tile) {
            return program.launch(self.entry(), grid.tiles, tile.threads);
        }
        // Past the last column it repeats that one, so that whole tiles are written.
        let [rows, columns, depth] = c.counts();
        let padded = [rows, columns.next_multiple_of(tile.columns), depth];
        let groups = c.groups * padded[COLUMNS] / PREPARING.columns * depth.div_ceil(PREPARING.depth);
        let preparing = c
            .define(Program::new(&PREPARE).flag("SPLIT", self.split), true, 0)
            .launch("prepare_tf32", groups, PREPARING.threads)
            .value(c.argument([rows, PREPARING.columns, PREPARING.depth], padded, 0))
            .place(c.skip)
            .place(c.tensors[B].place)
            .place(grid.prepared)
            .value(tile.columns as u32)
            .value(u32::from(accesses(c, tile)[A].width == 4));
        plan.push(preparing);
        let groups = grid.tiles.min(grid.device.compute_units * self.resident(tile, grid.device));
        program
            .launch("tf32_pipeline", groups, threads(tile, grid.device))
            .value(grid.tiles as u32)
            .place(grid.prepared)
    }
}
