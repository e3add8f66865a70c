//! The cost model of a GEMM, and the one rule for what a build costs.

/// Clock cycles of a compute unit.
#[derive(Clone, Copy, Debug)]
pub struct Cycles {
    /// Of one step of the main loop.
    pub step: f64,
    /// Of the prologue and the epilogue.
    pub ends: f64,
}

/// What a main loop says of one tile.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// Work-groups that a compute unit holds at once.
    pub occupancy: usize,
    /// For how long a work-group keeps the unit's scarcest resource busy.
    pub busy: Cycles,
    /// How long a work-group takes with the unit to itself.
    pub alone: Cycles,
    /// Cycles that pass once in the launch of a persistent kernel.
    pub start: f64,
}

impl Cost {
    /// For a compute unit that takes `tiles` tiles of `steps` steps.
    pub fn cycles(&self, tiles: usize, steps: f64) -> f64 {
        let total = |cycles: Cycles| steps * cycles.step + cycles.ends;
        let (busy, waiting) =
            (tiles as f64 * total(self.busy), tiles.div_ceil(self.occupancy) as f64 * total(self.alone));
        self.start + if tiles.min(self.occupancy) == 1 { waiting } else { overlapped(busy, waiting) }
    }
}

/// Loads and MMAs overlap, but both use local memory.
pub fn step_cycles(arithmetic: f64, loading: f64) -> f64 {
    arithmetic.max(loading) + 0.3 * arithmetic.min(loading)
}

/// The time of two things that go on at once, but hinder each other when they are nearly equal.
pub fn overlapped(first: f64, second: f64) -> f64 {
    (first.powi(4) + second.powi(4)).powf(0.25)
}

/// Users wait a second or so for each build. So a kernel that few of a network's layers would share must gain this part
/// of the time, or of `PENALISED_MICROSECONDS`, since a build takes no longer for a kernel that runs long.
const COMPILE_TIME_PENALTY: f64 = 0.3;
const PENALISED_MICROSECONDS: f64 = 100.0;

/// What candidates are ranked by: their time, and a penalty for each build that they are likely to add.
pub fn with_compile_time_penalty(microseconds: f64, builds: f64) -> f64 {
    microseconds + builds * COMPILE_TIME_PENALTY * microseconds.min(PENALISED_MICROSECONDS)
}
