use super::{Access, Grid, Mainloop, WantsVectors};
use crate::gemm::arch::{ComputeUnit, Mma, Tma, WARPGROUP_SIZE};
use crate::gemm::contraction::{Contraction, A, B, COLUMNS, K, ROWS};
use crate::gemm::cost::{Cost, Cycles};
use crate::gemm::source;
use crate::gemm::tile::Tile;
use crate::kernel::index::INDEX_H;
use crate::kernel::{PREDICATE_H, TYPES_H};
use crate::runtime::{DeviceProperties, Launch, Plan, Program, Source};
use crate::tensor::DataType;

const SPLIT_H: &str = include_str!("tf32_split.h");
const SHARED_H: &str = concat!(
    include_str!("loader.h"),
    include_str!("tf32_operands.h"),
    include_str!("../epilogue/staging.h"),
    include_str!("../epilogue/tf32.h")
);

static SOURCE: Source = Source { name: "tf32_gemm", parts: &[SPLIT_H, SHARED_H, include_str!("tf32.cl")] };
static WARP_SPECIALIZED: Source = Source {
    name: "tf32_warp_specialized_gemm",
    parts: &[SPLIT_H, SHARED_H, super::PIPELINE_H, include_str!("tf32_warp_specialized.cl")],
};
static PREPARE: Source = Source {
    name: "tf32_prepare",
    parts: &[
        TYPES_H,
        PREDICATE_H,
        INDEX_H,
        source::CONTRACTION_H,
        include_str!("../arch/mma.h"),
        SPLIT_H,
        include_str!("tf32_prepare.cl"),
    ],
};

const TILES: [Tile; 3] =
    [Tile::new(128, 128, 32, 256, 3), Tile::new(64, 64, 32, 128, 2), Tile::new(64, 32, 32, 128, 2)];

/// These are for `tf32_warp_specialized.cl`, which takes B prepared. Their threads are the consumers'.
const PREPARED_TILES: [Tile; 7] = [
    Tile::new(128, 256, 32, 256, 4),
    Tile::new(192, 128, 32, 384, 4),
    Tile::new(192, 96, 32, 384, 4),
    Tile::new(128, 128, 32, 256, 4),
    Tile::new(128, 96, 32, 256, 4),
    Tile::new(192, 64, 32, 384, 4),
    Tile::new(64, 64, 32, 128, 3),
];

/// 3xTF32 holds each accumulator twice, so its registers allow no larger tile.
const LARGEST_3X_AREA: usize = 128 * 128;

/// The warpgroup that holds the producer warp, and the registers that each of its threads keeps.
const PRODUCER_THREADS: usize = WARPGROUP_SIZE;
const PRODUCER_REGISTERS: usize = 32;

/// With fewer rows, B is read too few times to be worth preparing.
const LEAST_PREPARED_ROWS: usize = 512;

/// A work-group's share of B in `tf32_prepare.cl`.
const PREPARING: Tile = Tile::new(0, 32, 32, 256, 1);

/// With a smaller K, 3xTF32's own error of about an ulp in each product would show beside the SIMT loop's.
const LEAST_3X_K: usize = 64;

/// With the small terms in bfloat16, a product is off by up to 100 ε, and typically by 11. A plain sum of so many terms
/// has about that error too, and the bound on a sum allows 192.
const LEAST_TWO_TERM_K: usize = 1024;

/// Tensor cores on float32.
pub struct Tf32 {
    /// 3xTF32: three MMAs for float32's accuracy, and not one.
    pub is_3x: bool,
}

fn tma(device: &DeviceProperties) -> Option<&'static Tma> {
    Mma::of(device, DataType::Float)?.tma.as_ref()
}

fn is_prepared(tile: &Tile) -> bool {
    PREPARED_TILES.contains(tile)
}

fn threads(tile: &Tile, device: &DeviceProperties) -> usize {
    tile.threads
        + if is_prepared(tile) && tma(device).is_some_and(|tma| tma.has_producer_warps) { PRODUCER_THREADS } else { 0 }
}

fn can_prepare(c: &Contraction, device: &DeviceProperties) -> bool {
    tma(device).is_some() && c.counts()[ROWS] >= LEAST_PREPARED_ROWS
}

fn accesses(c: &Contraction, tile: &Tile) -> [Access; 2] {
    let is_wide = tile.columns * tile.k >= 16 * tile.threads;
    [
        Access::of(c, A, &[4], if c.is_windowed() { &[] } else { &[2] }),
        if is_prepared(tile) {
            Access { is_k_major: true, width: 4 }
        } else {
            Access::of(c, B, &[4], if is_wide { &[4] } else { &[] })
        },
    ]
}

impl Tf32 {
    /// The MMAs for each product.
    fn terms(&self, c: &Contraction) -> usize {
        match self.is_3x {
            true if c.counts()[K] >= LEAST_TWO_TERM_K && !c.is_amplified => 2,
            true => 3,
            false => 1,
        }
    }

    fn parts(&self) -> usize {
        1 + usize::from(self.is_3x)
    }

    fn occupancy(&self, tile: &Tile, device: &DeviceProperties) -> usize {
        let stage_bytes = tile.stages * self.parts() * tile.columns * 128;
        let staging_bytes = tile.rows * 160;
        if is_prepared(tile) {
            return source::occupancy(device, threads(tile, device), 128, stage_bytes + staging_bytes);
        }
        let registers = self.parts() * (tile.columns / 2 + 16) + tile.columns * 32 / tile.threads + 56;
        source::occupancy(device, tile.threads, registers, stage_bytes.max(staging_bytes))
    }
}

impl Mainloop for Tf32 {
    fn solver(&self) -> (u64, &'static str) {
        if self.is_3x {
            (5, "SplitTf32")
        } else {
            (8, "Tf32")
        }
    }

    fn wants_vectors(&self) -> WantsVectors {
        WantsVectors::Weights
    }

    fn entry(&self) -> &'static str {
        "tf32_gemm"
    }

    fn wants_transposed(&self, c: &Contraction) -> bool {
        c.pixels() != ROWS
    }

    fn takes(&self, data_type: DataType, device: &DeviceProperties) -> bool {
        data_type == DataType::Float
            && Mma::with_asynchronous_loads(device, data_type).is_some()
            && (self.is_3x || device.allows_tf32)
    }

    fn tiles(&self, c: &Contraction, device: &DeviceProperties) -> Vec<Tile> {
        let applies = !self.is_3x || c.counts()[K] >= LEAST_3X_K;
        let has_registers = |tile: &Tile| !self.is_3x || tile.rows * tile.columns <= LARGEST_3X_AREA;
        let prepared = PREPARED_TILES.into_iter().filter(|tile| can_prepare(c, device) && has_registers(tile));
        TILES.into_iter().chain(prepared).filter(|tile| applies && self.occupancy(tile, device) > 0).collect()
    }

    fn prepared_bytes(&self, c: &Contraction, tile: &Tile) -> usize {
        let [_, columns, k] = c.counts();
        let elements = c.groups * columns.next_multiple_of(tile.columns) * k.next_multiple_of(tile.k);
        usize::from(is_prepared(tile)) * self.parts() * elements * size_of::<f32>()
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Cost {
        let area = (tile.rows * tile.columns) as f64;
        // Two terms hide less of the work between them.
        let mmas = [1.0, 2.4, 3.0][self.terms(c) - 1];
        let arithmetic = mmas * area * tile.k as f64 / (ComputeUnit::of(device).mma / 2.0);
        let [a, b] = accesses(c, tile);
        let per_row = if a.width > 1 { 3.0 } else { 7.0 };
        let per_column = match b.width {
            _ if is_prepared(tile) => 1.0,
            // Each lane's element is in a cache line of its own.
            1 if !b.is_k_major && c.nearest(B, B) > 4 => 30.0,
            1 => 7.5,
            _ => 4.0,
        };
        let loading = tile.rows as f64 * per_row + tile.columns as f64 * per_column;
        let step = (1.25 * arithmetic + 0.7 * loading) * if self.is_3x { 1.0 } else { 1.13 };
        let ends = 400.0 + area * if c.store_width() > 1 { 0.16 } else { 0.3 };
        if is_prepared(tile) {
            // A narrow tile's MMAs are over too soon to hide the work between them.
            let busy = Cycles { step: step + if tile.columns <= 64 { 150.0 } else { 0.0 }, ends: 0.8 * ends };
            // A warpgroup loads, waits and multiplies in turn. Only 3xTF32's MMAs last long enough to hide the others' waits.
            let per_row = match a.width {
                1 if a.is_k_major => 4.0,
                1 => 7.5,
                _ => 1.85,
            };
            let waiting = 700.0 + 0.7 * arithmetic + tile.rows as f64 * per_row;
            let alone = Cycles { step: if self.is_3x { busy.step.max(1000.0) } else { waiting }, ..busy };
            return Cost { occupancy: self.occupancy(tile, device), busy, alone, start: 4000.0 };
        }
        Cost {
            occupancy: self.occupancy(tile, device),
            busy: Cycles { step, ends },
            alone: Cycles { step: step.max(1400.0), ends: 3000.0 + ends },
            start: 0.0,
        }
    }

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Program {
        let (index, width) = (c.stored_index(), c.epilogue.store_width(4));
        let (occupancy, threads) = (self.occupancy(tile, device), threads(tile, device));
        let mma = Mma::of(device, DataType::Float).expect("it takes them");
        let own = if is_prepared(tile) { &WARP_SPECIALIZED } else { &SOURCE };
        let mut program = source::mma_program(own, mma, occupancy, &[tile.columns]);
        if is_prepared(tile) {
            let of_group = ComputeUnit::of(device).registers / (occupancy * threads) / 8 * 8 * threads;
            let of_consumers = of_group - PRODUCER_THREADS * PRODUCER_REGISTERS;
            program = program.define("REGISTERS", (of_consumers / tile.threads / 8 * 8).min(240));
        }
        let program = (Tile { threads, ..*tile }.define(program))
            .define("TERMS", self.terms(c))
            .flag("B_IS_PREPARED", is_prepared(tile))
            .define("STAGES", tile.stages)
            .flag("OUT_ALONG_ROWS", index == ROWS);
        c.define_stores(Access::define(accesses(c, tile), program), index, width)
    }

    fn launch(&self, program: Program, c: &Contraction, tile: &Tile, grid: Grid, plan: &mut Plan) -> Launch {
        if !is_prepared(tile) {
            return program.launch(self.entry(), grid.tiles, tile.threads);
        }
        // Past the last column it repeats that one, so that whole tiles are written.
        let [rows, columns, k] = c.counts();
        let padded = [rows, columns.next_multiple_of(tile.columns), k];
        let groups = c.groups * padded[COLUMNS] / PREPARING.columns * k.div_ceil(PREPARING.k);
        let preparing = c
            .define(Program::new(&PREPARE).define("TERMS", self.terms(c)), true, 0)
            .launch("tf32_prepare", groups, PREPARING.threads)
            .value(c.argument([rows, PREPARING.columns, PREPARING.k], padded, 0))
            .location(c.skip)
            .location(c.tensors[B].location)
            .location(grid.prepared)
            .value(tile.columns as u32)
            .value(u32::from(accesses(c, tile)[A].width == 4));
        plan.push(preparing);
        let groups = grid.tiles.min(grid.device.compute_units * self.occupancy(tile, grid.device));
        program
            .launch("tf32_warp_specialized_gemm", groups, threads(tile, grid.device))
            .value(grid.tiles as u32)
            .location(grid.prepared)
    }
}
