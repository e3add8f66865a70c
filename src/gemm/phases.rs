//! Several GEMMs that differ only in where they start and in how many taps and pixels they have, stacked to share one launch.

use arrayvec::ArrayVec;

use super::contraction::{Contraction, Mode, Phase, A, COLUMNS, K, MOST_PHASES, OUT, ROWS};

/// Stacks those of a strided data gradient's GEMMs that have the same rows. None is simplified yet.
pub fn stacked(gemms: Vec<Contraction>) -> Vec<Contraction> {
    let mut stacks: Vec<Contraction> = Vec::new();
    for gemm in gemms {
        let takes = |it: &&mut Contraction| {
            it.indices[ROWS] == gemm.indices[ROWS] && it.counts()[K].min(gemm.counts()[K]) > 0 && !it.phases.is_full()
        };
        let Some(stack) = stacks.iter_mut().find(takes) else {
            stacks.push(gemm);
            continue;
        };
        stack.phases = stack.each_phase();
        let [columns, so_far] = [&gemm, &*stack].map(|it| it.lengths(COLUMNS));
        if columns != so_far {
            stack.phases.iter_mut().for_each(|phase| _ = phase.columns.get_or_insert(so_far.clone()));
        }
        let [out, first_out] = [&gemm, &*stack].map(|it| it.tensors[OUT].location.offset);
        let out = (out - first_out) / gemm.tensors[OUT].data_type.bytes();
        stack.phases.push(Phase {
            offsets: [gemm.tensors[A].origin - stack.tensors[A].origin, 0, out as isize],
            moves: std::array::from_fn(|axis| gemm.window.origin[axis] - stack.window.origin[axis]),
            lengths: gemm.lengths(K),
            columns: (columns != so_far).then_some(columns),
        });
        for (longest, mode) in stack.indices.iter_mut().flatten().zip(gemm.indices.into_iter().flatten()) {
            *longest = std::cmp::max_by_key(*longest, mode, |it| it.length);
        }
    }
    stacks
}

impl Contraction {
    /// A plain GEMM has one.
    pub fn each_phase(&self) -> ArrayVec<Phase, MOST_PHASES> {
        match self.phases.is_empty() {
            true => [Phase { lengths: self.lengths(K), ..Phase::default() }].into_iter().collect(),
            false => self.phases.clone(),
        }
    }

    pub fn phase_count(&self) -> usize {
        self.phases.len().max(1)
    }

    /// The part of K that a phase has, on average.
    pub fn share_of_k(&self) -> f64 {
        let total: usize = self.each_phase().iter().map(|phase| phase.lengths.iter().product::<usize>()).sum();
        total as f64 / (self.phase_count() * self.counts()[K]) as f64
    }

    /// With a phase for each position along a short axis, which leaves out the taps that lie in the padding.
    /// `None` if no axis has both few positions and much padding.
    pub fn without_padded_taps(&self) -> Option<Self> {
        const LARGEST_SHARE: f64 = 0.85;
        if !self.phases.is_empty() || self.epilogue.is_per_position() {
            return None;
        }
        let best = self.padded_axes().filter_map(|axis| self.by_position(axis));
        let work = |c: &Self| c.share_of_k() * c.counts()[K] as f64;
        best.min_by(|a, b| work(a).total_cmp(&work(b))).filter(|c| work(c) <= LARGEST_SHARE * work(self))
    }

    fn by_position(&self, axis: usize) -> Option<Self> {
        let along = |index: usize| self.indices[index].iter().position(|mode| mode.moves[axis] != 0);
        let (mut c, number) = (self.clone(), along(K)?);
        let pixel = along(COLUMNS).map_or(Mode::new(1, [0; 3]), |number| c.indices[COLUMNS].remove(number));
        let tap = self.indices[K][number];
        for position in 0..pixel.length as isize {
            let start = self.window.origin[axis] + position * pixel.moves[axis];
            let is_inside =
                |&i: &isize| (0..self.window.lengths[axis] as isize).contains(&(start + i * tap.moves[axis]));
            let inside = (0..tap.length as isize).filter(is_inside);
            let (first, mut lengths) = (inside.clone().next()?, self.lengths(K));
            lengths[number] = inside.count();
            let offsets = std::array::from_fn(|tensor| position * pixel.strides[tensor] + first * tap.strides[tensor]);
            c.phases.try_push(Phase { offsets, lengths, ..Phase::default() }).ok()?;
        }
        let length = c.phases.iter().map(|phase| phase.lengths[number]).max()?;
        c.indices[K][number] = Mode { length, moves: [0; 3], ..tap };
        (c.window.origin[axis], c.window.lengths[axis]) = (0, 1);
        Some(c)
    }
}
