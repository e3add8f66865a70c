use super::half::{define_blocks, mma};
use super::tensor_map::Boxes;
use super::{Grid, Mainloop, WantsVectors};
use crate::gemm::arch::{Tma, DESCRIPTOR_BYTES, WARPGROUP_SIZE};
use crate::gemm::contraction::{Contraction, A, B, ROWS};
use crate::gemm::cost::{Cost, Cycles};
use crate::gemm::source;
use crate::gemm::tile::Tile;
use crate::runtime::{DeviceProperties, Factor, Launch, Plan, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = Source {
    name: "warp_specialized_gemm",
    parts: &[
        include_str!("../epilogue/staging.h"),
        include_str!("../epilogue/half.h"),
        include_str!("tensor_map.h"),
        include_str!("../epilogue/half_chunks.h"),
        super::PIPELINE_H,
        include_str!("warp_specialized.cl"),
    ],
};

/// Two consumer warpgroups, and one that holds the producer warps.
const THREADS: usize = 3 * WARPGROUP_SIZE;

/// A consumer's work-item has up to 240 registers, and needs 40 of them beside its accumulators.
const MOST_ACCUMULATORS: usize = 200;

/// With so few it can also hold the output's old values (`HOLDS_OLD` in `half_chunks.h`).
const ACCUMULATORS_BESIDE_OLD: usize = 128;

/// The first is the largest that can run in ping-pong.
const TILES: [Tile; 5] = [
    Tile::new(WARPGROUP_SIZE, MOST_ACCUMULATORS, 64, THREADS, 5),
    Tile::new(64, 128, 64, THREADS, 8),
    Tile::new(128, 128, 64, THREADS, 6),
    Tile::new(64, 256, 64, THREADS, 5),
    Tile::new(128, 256, 64, THREADS, 4),
];

/// `Contraction::in_halves` holds each accumulator twice.
const TILES_IN_HALVES: [Tile; 3] =
    [Tile::new(128, 128, 64, THREADS, 6), Tile::new(128, 96, 64, THREADS, 6), Tile::new(128, 64, 64, THREADS, 8)];

/// Of both consumers' epilogues.
const STAGING_BYTES: usize = 18 << 10;

/// Matrix units on half and bfloat16, fed by TMA.
pub struct WarpSpecialized;

/// The warpgroups that cooperate on a tile.
fn team(c: &Contraction, tile: &Tile) -> usize {
    if c.in_halves {
        return 2;
    }
    (tile.rows * tile.columns).div_ceil(WARPGROUP_SIZE * MOST_ACCUMULATORS)
}

fn threads(c: &Contraction, tile: &Tile, device: &DeviceProperties) -> usize {
    match Tma::of(device).is_some_and(|tma| tma.has_producer_warps) {
        true => THREADS,
        false => WARPGROUP_SIZE * team(c, tile),
    }
}

/// For each element.
fn store_cycles(c: &Contraction, tile: &Tile, boxes: &Boxes) -> f64 {
    let is_raw = c.stores_raw() || c.true_type.is_some();
    let plain = match boxes.store_width {
        1 if is_raw => 0.7,
        1 => 0.4,
        _ if is_raw => 0.21,
        _ if c.stored_index() == ROWS => 0.105,
        _ => 0.09 + 2.2 / boxes.run.max(4) as f64,
    };
    // Its runs along the columns start anywhere in a line of the cache, and its last chunk is nearly empty.
    let is_ragged = c.stored_index() != ROWS && !tile.columns.is_multiple_of(64);
    let holds_old = tile.rows * tile.columns <= team(c, tile) * WARPGROUP_SIZE * ACCUMULATORS_BESIDE_OLD;
    let adding = match c.factors[1] {
        Factor::Constant(0.0) | Factor::Scalar(_) => 0.0,
        _ if holds_old => 0.03,
        _ => 0.25,
    };
    plain * if is_ragged { 1.7 } else { 1.0 } + adding
}

impl Mainloop for WarpSpecialized {
    fn solver(&self) -> (u64, &'static str) {
        (9, "Hopper")
    }

    fn wants_vectors(&self) -> WantsVectors {
        WantsVectors::Both
    }

    fn entry(&self) -> &'static str {
        "warp_specialized_gemm"
    }

    fn wants_transposed(&self, c: &Contraction) -> bool {
        c.channels != ROWS
    }

    fn takes(&self, data_type: DataType, device: &DeviceProperties) -> bool {
        Tma::of(device).is_some() && mma(data_type, device).is_some()
    }

    fn counts_in_16_bits(&self) -> bool {
        true
    }

    fn rounds_to_tf32(&self) -> bool {
        true
    }

    fn takes_halves(&self) -> bool {
        true
    }

    fn takes_phases(&self) -> bool {
        true
    }

    fn takes_tails(&self) -> bool {
        true
    }

    fn split_unit(&self, c: &Contraction, tile: &Tile) -> usize {
        Boxes::of(c, tile).expect("it has padded counts").taps * tile.k
    }

    fn tiles(&self, c: &Contraction, device: &DeviceProperties) -> Vec<Tile> {
        let fits = |tile: &Tile| {
            let bytes = tile.stages * (tile.rows + tile.columns) * 128 + STAGING_BYTES;
            // The instructions for int8 have fewer widths.
            source::occupancy(device, THREADS, 168, bytes) > 0
                && (!c.has_integer_sums() || tile.columns.is_multiple_of(16))
        };
        if c.in_halves { &TILES_IN_HALVES[..] } else { &TILES }.iter().copied().filter(fits).collect()
    }

    fn padded_counts(&self, c: &Contraction, tile: &Tile) -> Option<[usize; 3]> {
        Boxes::of(c, tile).map(|boxes| boxes.padded_counts)
    }

    fn cost(&self, c: &Contraction, tile: &Tile, _: &DeviceProperties) -> Cost {
        let boxes = Boxes::of(c, tile).expect("it has padded counts");
        // Where they are fewer, the rows past the edge are not stored.
        let stored = tile.rows.min(c.counts()[ROWS].next_multiple_of(64)) * tile.columns;
        let (step, stores) = (boxes.step.cycles(), stored as f64 * store_cycles(c, tile, &boxes));
        // Ping-pong hides only part of the stores, which need local memory as the MMAs do.
        let [busy, alone] = [0.5, 1.0].map(|share| Cycles { step, ends: 60.0 + share * stores });
        Cost { occupancy: 2 / team(c, tile), busy, alone, start: if boxes.has_gaps() { 11000.0 } else { 7000.0 } }
    }

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Program {
        let mma = mma(c.tensors[A].data_type, device).expect("it takes them");
        let program = source::mma_program(&SOURCE, mma, 1, &[tile.columns]).flag("COLUMNS_IN_TABLE", true);
        let program = match c.in_halves {
            true => {
                program.flag("IN_HALVES", true).flag("A_K_MAJOR", c.is_k_major(A)).flag("B_K_MAJOR", c.is_k_major(B))
            }
            false => program.flag("CONSUMES_STEPS", true),
        };
        let program = Tile { threads: threads(c, tile, device), ..*tile }.define(program);
        define_blocks(c, program, tile, tile.rows / 64 / team(c, tile), c.stored_index())
    }

    fn serves_every_class(&self) -> bool {
        true
    }

    fn launch(&self, program: Program, c: &Contraction, tile: &Tile, grid: Grid, plan: &mut Plan) -> Launch {
        let Grid { device, tiles, .. } = grid;
        let groups = tiles.min(device.compute_units);
        program
            .launch(self.entry(), groups, threads(c, tile, device))
            .value(Boxes::of(c, tile).expect("it has padded counts").argument(c, &grid, groups))
            .location(plan.scratch(2 * groups * DESCRIPTOR_BYTES))
    }
}
