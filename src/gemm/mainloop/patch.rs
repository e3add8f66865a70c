//! Which pixels a tile takes, where TMA loads them as one box.
//!
//! A box with a halo along one axis serves all the taps along it: each reads the same lines of local memory, from a
//! later start. That axis is then the box's slowest.

use std::cell::RefCell;
use std::num::NonZero;

use arrayvec::ArrayVec;
use lru::LruCache;

use crate::gemm::contraction::MAX_MODES;
use crate::gemm::cost::step_cycles;

/// How much of each of an index's modes a box takes.
pub type Extents = ArrayVec<usize, MAX_MODES>;

/// TMA's limit, in elements along an axis.
pub const LONGEST_BOX: usize = 256;
/// An MMA's operand starts at a multiple of so many lines.
pub const SWIZZLE_LINES: usize = 8;

/// The taps that move the window along the same axis as a mode of the pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Taps {
    /// Of the other index's modes.
    pub mode: usize,
    pub count: usize,
    /// In pixels.
    pub distance: usize,
}

impl Taps {
    pub fn halo(&self) -> usize {
        (self.count - 1) * self.distance
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PixelMode {
    pub length: usize,
    /// Of the image's elements.
    pub spacing: usize,
    pub taps: Option<Taps>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Search {
    pub modes: ArrayVec<PixelMode, MAX_MODES>,
    pub columns: usize,
    pub stages: usize,
    /// In the time that a line of pixels takes to load: a step's MMAs, and its load of the other operand.
    pub arithmetic: usize,
    pub other_lines: usize,
    /// The output is contiguous along the first mode.
    pub is_stored_along: bool,
}

#[derive(Clone, Debug)]
pub struct Patch {
    pub extents: Extents,
    /// The mode that has a halo, and its taps.
    pub halo: Option<(usize, Taps)>,
}

impl Patch {
    pub fn size(&self) -> usize {
        self.extents.iter().product()
    }

    /// How many cover modes of these lengths.
    pub fn count(&self, lengths: impl Iterator<Item = usize>) -> usize {
        lengths.zip(&self.extents).map(|(length, &extent)| length.div_ceil(extent)).product()
    }

    pub fn taps(&self) -> usize {
        self.halo.map_or(1, |(_, taps)| taps.count)
    }

    /// The boxes that the ring must hold, so that one is free once the stage of its first tap is.
    pub fn boxes_in_ring(&self, stages: usize) -> usize {
        (stages - 1).div_ceil(self.taps()) + 1
    }

    /// The lines from one tap's start to the next's.
    pub fn shift(&self) -> usize {
        self.halo.map_or(0, |(mode, taps)| self.size() / self.extents[mode] * taps.distance)
    }

    pub fn halo_lines(&self) -> usize {
        (self.taps() - 1) * self.shift()
    }

    /// The modes in the order of the box's lines.
    pub fn order(&self) -> Extents {
        let mut order: Extents = (0..self.extents.len()).collect();
        if let Some((mode, _)) = self.halo {
            let last = self.extents.iter().rposition(|&extent| extent > 1).unwrap_or(0);
            order[mode..=last.max(mode)].rotate_left(1);
        }
        order
    }
}

impl Search {
    /// Each candidate of a problem asks again, several times.
    pub fn best(self) -> Patch {
        thread_local!(static KNOWN: RefCell<LruCache<Search, Patch>> = LruCache::new(NonZero::new(64).unwrap()).into());
        KNOWN.with_borrow_mut(|known| {
            let search = || {
                let mut best = (f64::INFINITY, Patch { extents: Extents::new(), halo: None });
                self.extend(Extents::new(), &mut best);
                best.1
            };
            known.get_or_insert(self.clone(), search).clone()
        })
    }

    /// Tries every patch that begins with these extents, the longest runs first.
    fn extend(&self, extents: Extents, best: &mut (f64, Patch)) {
        let Some(mode) = self.modes.get(extents.len()) else {
            let halos = self.modes.iter().enumerate().filter_map(|(number, mode)| Some((number, mode.taps?)));
            for halo in [None].into_iter().chain(halos.map(Some)) {
                let patch = Patch { extents: extents.clone(), halo };
                // A gain within the model's error is not worth a shorter run.
                if let Some(cost) = self.cost(&patch).filter(|&cost| cost < 0.995 * best.0) {
                    *best = (cost, patch);
                }
            }
            return;
        };
        let space = self.columns / extents.iter().product::<usize>();
        let most = space.min(LONGEST_BOX / mode.spacing).min(mode.length.next_multiple_of(SWIZZLE_LINES)).max(1);
        for extent in (1..=most).rev() {
            let is_even = extent == mode.length.div_ceil(mode.length.div_ceil(extent));
            if is_even || (mode.length > 1 && extent.is_multiple_of(SWIZZLE_LINES)) {
                self.extend(extents.iter().copied().chain([extent]).collect(), best);
            }
        }
    }

    fn cost(&self, patch: &Patch) -> Option<f64> {
        if let Some((number, taps)) = patch.halo {
            let fits = patch.boxes_in_ring(self.stages) * (self.columns + patch.halo_lines())
                <= self.stages * self.columns
                && (patch.extents[number] + taps.halo()) * self.modes[number].spacing <= LONGEST_BOX;
            if !fits || !patch.shift().is_multiple_of(SWIZZLE_LINES) {
                return None;
            }
        }
        let boxes = patch.count(self.modes.iter().map(|mode| mode.length));
        let loading = self.other_lines as f64 + (patch.size() + patch.halo_lines()) as f64 / patch.taps() as f64;
        let step = step_cycles(self.arithmetic as f64, loading);
        let stores = match run(self.modes.iter().map(|mode| mode.length), patch) {
            _ if !self.is_stored_along => 1.0,
            [in_box, _] if in_box < self.modes[0].length.min(16) => 8.0,
            [in_box, _] if in_box < 16 => 2.0,
            [in_box, whole] if !(in_box | whole).is_multiple_of(4) => 1.3,
            [in_box, whole] if !(in_box | whole).is_multiple_of(8) => 1.15,
            [in_box, _] => 1.0 + 1.0 / in_box as f64,
        };
        Some(boxes as f64 * step * stores)
    }
}

/// How many of a box's lines are consecutive columns, and the run of columns that is cut into such pieces.
pub fn run(lengths: impl Iterator<Item = usize>, patch: &Patch) -> [usize; 2] {
    let mut run = [1, 1];
    for ((number, length), _) in lengths.enumerate().zip(patch.order()).take_while(|((number, _), it)| number == it) {
        run = [run[0] * patch.extents[number], run[1] * length];
        if patch.extents[number] != length {
            break;
        }
    }
    run
}
