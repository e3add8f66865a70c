//! The host's side of `contraction.h`: a GEMM over indices of several modes, and what its strides allow.

use arrayvec::ArrayVec;
use bytemuck::{Pod, Zeroable};

use super::epilogue::Epilogue;
use crate::kernel::index::{needs_64_bits, Divisor};
use crate::runtime::{BufferOffset, Factor, Program};
use crate::tensor::DataType;

pub const MAX_MODES: usize = 4;

/// The three tensors, as indices into `Contraction::tensors` and `Mode::strides`.
pub const A: usize = 0;
pub const B: usize = 1;
pub const OUT: usize = 2;

/// The three indices, as indices into `Contraction::indices`. An operand's outer index has the operand's number.
pub const ROWS: usize = A;
pub const COLUMNS: usize = B;
pub const K: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub length: usize,
    /// In elements of A, B and the output; 0 in the tensor that does not have this index.
    pub strides: [isize; 3],
    /// How far it moves the window along each spatial axis.
    pub moves: [isize; 3],
}

impl Mode {
    pub fn new(length: usize, strides: [usize; 3]) -> Self {
        Self { length, strides: strides.map(|stride| stride as isize), moves: [0; 3] }
    }
}

/// Modes, the fastest first.
pub type Index = ArrayVec<Mode, MAX_MODES>;

#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub location: BufferOffset,
    pub data_type: DataType,
    /// The offset of index 0, in elements; negative where that lies in the padding. The output's is 0.
    pub origin: isize,
    pub group_stride: usize,
}

/// The image behind a windowed operand, outside which it reads as zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub origin: [isize; 3],
    pub lengths: [usize; 3],
    /// Elements from the operand's start that may be read.
    pub span: usize,
}

pub const MOST_PHASES: usize = 8;

/// The K of one MMA. See `Contraction::in_halves`.
pub const HALVES_RUN: usize = 16;

/// What sets one of several stacked GEMMs apart from the `Contraction` that holds them all.
#[derive(Clone, Debug, Default)]
pub struct Phase {
    /// Added to the origins of A, B and the output, in elements.
    pub offsets: [isize; 3],
    /// Added to the window's origin.
    pub moves: [isize; 3],
    /// Of K's modes. The contraction has the longest of each.
    pub lengths: ArrayVec<usize, MAX_MODES>,
    /// The same for the columns, where those differ.
    pub columns: Option<ArrayVec<usize, MAX_MODES>>,
}

#[derive(Clone, Debug)]
pub struct Contraction {
    pub tensors: [Side; 3],
    pub indices: [Index; 3],
    pub groups: usize,
    /// Belongs to the operand that is not on the channels' side.
    pub window: Window,
    /// `ROWS` or `COLUMNS`: the index that the epilogue knows as the channel.
    pub channels: usize,
    pub epilogue: Epilogue,
    pub factors: [Factor; 2],
    /// Pixels in one image, for an epilogue with parameters for each.
    pub positions: usize,
    /// An int on the device that cancels the launches unless it is 0; or null.
    pub skip: BufferOffset,
    /// A and B hold floats as sums of two finite halves. K counts both: `HALVES_RUN` high parts, and then their low ones.
    /// Three MMAs then give float's accuracy, in half the time of 3xTF32. Only a loop that `takes_halves` gets any.
    pub in_halves: bool,
    /// A later step magnifies its errors, so even a long sum needs each product to float's accuracy.
    pub is_amplified: bool,
    /// What A and B hold, where they are only counted as halves: int8, or float for TF32.
    pub true_type: Option<DataType>,
    /// Empty for a single GEMM. Only a main loop that `takes_phases` gets any.
    pub phases: ArrayVec<Phase, MOST_PHASES>,
}

/// The window's coordinates packed into one word.
#[derive(Clone, Copy, Default)]
struct Fields {
    /// The value of a step along each axis; 0 for an axis that never leaves the image.
    units: [u32; 3],
    origin: u32,
    limit: u32,
    guard_bits: u32,
}

impl Contraction {
    /// Merges modes wherever possible. `None` if an index or the window is too large for the kernels' 32 bits.
    pub fn simplified(mut self) -> Option<Self> {
        let fields = self.fields()?;
        for phase in &mut self.phases {
            for (index, lengths) in [(K, Some(&mut phase.lengths)), (COLUMNS, phase.columns.as_mut())] {
                let mut modes = self.indices[index].iter();
                lengths.into_iter().for_each(|it| it.retain(|_| modes.next().is_some_and(|mode| mode.length != 1)));
            }
        }
        for (number, index) in self.indices.iter_mut().enumerate() {
            let may_merge =
                !self.phases.iter().any(|phase| number == K || (number == COLUMNS && phase.columns.is_some()));
            let mut modes: Vec<Mode> = index.iter().copied().filter(|mode| mode.length != 1).collect();
            for mode in &mut modes {
                mode.moves = std::array::from_fn(|axis| if fields.units[axis] == 0 { 0 } else { mode.moves[axis] });
            }
            modes.dedup_by(|outer, inner| {
                let after = |steps: [isize; 3]| steps.map(|step| step.wrapping_mul(inner.length as isize));
                let continues = may_merge && outer.strides == after(inner.strides) && outer.moves == after(inner.moves);
                inner.length *= if continues { outer.length } else { 1 };
                continues
            });
            *index = modes.into_iter().collect();
        }
        for axis in (0..3).filter(|&axis| fields.units[axis] == 0) {
            (self.window.origin[axis], self.window.lengths[axis]) = (0, 1);
        }
        self.counts().into_iter().all(|count| !needs_64_bits(count)).then_some(self)
    }

    /// The GEMM as the loops for 16 bits take it. Of another type, K must be contiguous in both operands: an MMA
    /// then finds 32 bytes of it in the same places, whatever they hold.
    pub fn in_16_bits(&self) -> Option<Self> {
        let data_type = self.tensors[A].data_type;
        if data_type.bytes() == 2 {
            return Some(self.clone());
        }
        let is_contiguous = [A, B].into_iter().all(|operand| self.vector_width(operand, K, &[2]) == 2);
        let c = is_contiguous.then(|| Self { true_type: Some(data_type), ..self.recounted(DataType::Half) })?;
        (!needs_64_bits(c.counts()[K])).then_some(c)
    }

    pub fn in_true_type(&self) -> Self {
        self.true_type.map_or(self.clone(), |data_type| Self { true_type: None, ..self.recounted(data_type) })
    }

    fn recounted(&self, data_type: DataType) -> Self {
        let recount = |count: isize| count * self.tensors[A].data_type.bytes() as isize / data_type.bytes() as isize;
        let mut c = self.clone();
        for operand in [A, B] {
            c.indices.iter_mut().flatten().for_each(|mode| mode.strides[operand] = recount(mode.strides[operand]));
            c.indices[K][0].strides[operand] = 1;
            let side = &mut c.tensors[operand];
            (side.origin, side.group_stride) = (recount(side.origin), recount(side.group_stride as isize) as usize);
            side.data_type = data_type;
        }
        c.indices[K][0].length = recount(c.indices[K][0].length as isize) as usize;
        for phase in &mut c.phases {
            phase.lengths[0] = recount(phase.lengths[0] as isize) as usize;
            phase.offsets[..OUT].iter_mut().for_each(|offset| *offset = recount(*offset));
        }
        c.window.span = recount(c.window.span as isize) as usize;
        c
    }

    pub fn has_integer_sums(&self) -> bool {
        self.true_type == Some(DataType::Int8)
    }

    /// Of an index's modes.
    pub fn lengths(&self, index: usize) -> ArrayVec<usize, MAX_MODES> {
        self.indices[index].iter().map(|mode| mode.length).collect()
    }

    /// Rows, columns and K.
    pub fn counts(&self) -> [usize; 3] {
        self.indices.each_ref().map(|index| index.iter().map(|mode| mode.length).product())
    }

    pub fn outputs(&self) -> usize {
        self.phase_count() * self.groups * self.counts()[ROWS] * self.counts()[COLUMNS]
    }

    pub fn output_bytes(&self) -> usize {
        self.outputs() * self.tensors[OUT].data_type.bytes()
    }

    /// The traffic that gaps between the output's elements add: their cache lines are read and written back.
    pub fn gap_bytes(&self) -> usize {
        let spacing = self.nearest(OUT, ROWS).min(self.nearest(OUT, COLUMNS));
        match spacing {
            0 | 1 | usize::MAX => 0,
            // The other phases fill the gaps while the lines are still in the cache.
            _ if !self.phases.is_empty() => spacing.min(16) * self.outputs() * 3 / 2,
            2..=8 => 2 * spacing * self.output_bytes(),
            _ => 20 * self.outputs(),
        }
    }

    /// The same GEMM with A and B exchanged, so that rows are columns.
    pub fn transposed(mut self) -> Self {
        self.tensors.swap(A, B);
        self.indices.swap(ROWS, COLUMNS);
        self.indices.iter_mut().flatten().for_each(|mode| mode.strides.swap(A, B));
        Self { channels: self.pixels(), ..self }
    }

    /// The index, and so the operand, that is not the channels'.
    pub fn pixels(&self) -> usize {
        ROWS + COLUMNS - self.channels
    }

    /// The least and the greatest value of a sum over all modes.
    fn range(&self, origin: isize, step: impl Fn(&Mode) -> isize) -> (i128, i128) {
        let reaches =
            self.indices.iter().flatten().map(|mode| step(mode) as i128 * mode.length.saturating_sub(1) as i128);
        reaches
            .fold((origin as i128, origin as i128), |(least, most), reach| (least + reach.min(0), most + reach.max(0)))
    }

    fn fields(&self) -> Option<Fields> {
        let (mut fields, mut used_bits) = (Fields::default(), 0);
        for axis in 0..3 {
            let (least, most) = self.range(self.window.origin[axis], |mode| mode.moves[axis]);
            let last = self.window.lengths[axis].max(1) as i128 - 1;
            if least >= 0 && most <= last && self.phases.iter().all(|phase| phase.moves[axis] == 0) {
                continue;
            }
            // Both the coordinate and its distance from the last one must lie within a guard's value of zero.
            let guard = ((most.max(last) - least.min(0) + 1) as u128).next_power_of_two() as i128;
            let unit = 1i128 << used_bits;
            used_bits += guard.ilog2() + 1;
            if used_bits > 32 {
                return None;
            }
            fields.units[axis] = unit as u32;
            fields.origin = fields.origin.wrapping_add(((guard + self.window.origin[axis] as i128) * unit) as u32);
            fields.limit = fields.limit.wrapping_add(((2 * guard + last) * unit) as u32);
            fields.guard_bits |= (guard * unit) as u32;
        }
        Some(fields)
    }

    pub fn is_padded(&self) -> bool {
        self.fields().is_some_and(|fields| fields.guard_bits != 0)
    }

    /// The axes along which the window leaves the image.
    pub fn padded_axes(&self) -> impl Iterator<Item = usize> {
        let units = self.fields().unwrap_or_default().units;
        (0..3).filter(move |&axis| units[axis] != 0)
    }

    /// Elements from a tensor's start to past the last one that the GEMM may touch.
    fn span(&self, tensor: usize) -> usize {
        if tensor == self.pixels() && self.is_padded() {
            return self.window.span;
        }
        let side = &self.tensors[tensor];
        let furthest = self.phases.iter().map(|phase| phase.offsets[tensor]).max().unwrap_or(0);
        self.range(side.origin + furthest, |mode| mode.strides[tensor]).1.max(0) as usize
            + (self.groups - 1) * side.group_stride
            + 1
    }

    /// The distance in memory between a tensor's neighbours along an index.
    pub fn nearest(&self, tensor: usize, index: usize) -> usize {
        self.indices[index].first().map_or(usize::MAX, |mode| mode.strides[tensor].unsigned_abs())
    }

    /// The index along which the output's elements lie closest.
    pub fn stored_index(&self) -> usize {
        if self.nearest(OUT, ROWS) < self.nearest(OUT, COLUMNS) {
            ROWS
        } else {
            COLUMNS
        }
    }

    pub fn store_width(&self) -> usize {
        self.vector_width(OUT, self.stored_index(), &[8, 4])
    }

    /// The same GEMM with no alpha, beta or epilogue.
    pub fn unscaled(self) -> Self {
        Self { epilogue: Epilogue::default(), factors: [Factor::Constant(1.0), Factor::Constant(0.0)], ..self }
    }

    /// True if the output is the float sums as they are.
    pub fn stores_raw(&self) -> bool {
        let is_unscaled = matches!(self.factors, [Factor::Constant(1.0), Factor::Constant(0.0)]);
        is_unscaled && self.tensors[OUT].data_type == DataType::Float && self.epilogue == Epilogue::default()
    }

    /// True if an operand is best read along K, and not along its outer index.
    pub fn is_k_major(&self, operand: usize) -> bool {
        let steps_back = self.indices[K].first().is_some_and(|mode| mode.strides[operand] < 0);
        let (is_k_major, along_outer) = (self.nearest(operand, K), self.nearest(operand, operand));
        // A window is contiguous along both its taps and its pixels, and the longer run is the better.
        if operand == self.pixels() && is_k_major.max(along_outer) <= 4 {
            return !steps_back && self.indices[K][0].length > self.indices[operand][0].length;
        }
        is_k_major < along_outer
    }

    /// The first of `widths` in which a tensor can be accessed along an index, aligned and never across an edge; or 1.
    pub fn vector_width(&self, tensor: usize, index: usize, widths: &[usize]) -> usize {
        let is_still = |mode: &Mode| tensor != self.pixels() || mode.moves == [0; 3];
        let (mut run, mut in_run) = (1, 0);
        for mode in &self.indices[index] {
            if mode.strides[tensor] != run as isize || !is_still(mode) {
                break;
            }
            (run, in_run) = (run * mode.length, in_run + 1);
        }
        let side = &self.tensors[tensor];
        let others = (0..3).flat_map(|i| &self.indices[i][if i == index { in_run } else { 0 }..]);
        let group_stride = if self.groups > 1 { side.group_stride } else { 0 };
        let fixed = run | side.origin.unsigned_abs() | group_stride | (side.location.offset / side.data_type.bytes());
        let fixed = self.phases.iter().fold(fixed, |all, phase| all | phase.offsets[tensor].unsigned_abs());
        let all = others.fold(fixed, |all, mode| all | mode.strides[tensor].unsigned_abs());
        let is_barred = tensor == OUT && self.epilogue.is_per_position();
        widths.iter().copied().find(|&width| all.is_multiple_of(width) && !is_barred).unwrap_or(1)
    }

    /// The modes of rows, columns and K that the kernel is built for: a few classes, so that shapes share kernels.
    fn mode_classes(&self, is_widest: bool) -> ([usize; 3], bool) {
        let [pixels, k] = [self.pixels(), K].map(|index| self.indices[index].len());
        let is_gathered = [self.pixels(), K].iter().all(|&index| self.vector_width(self.pixels(), index, &[2]) == 1);
        let is_windowed = is_widest || self.is_padded() || pixels.max(k) > if is_gathered { 1 } else { 2 };
        let k = if self.is_k_major(self.pixels()) { k.max(2) } else { k };
        let mut modes = if is_windowed { [pixels.max(k).max(3); 3] } else { [2, 2, k.max(1)] };
        modes[self.channels] = 1;
        (modes, is_windowed)
    }

    pub fn is_windowed(&self) -> bool {
        self.mode_classes(false).1
    }

    /// Adds the defines of `contraction.h`. `extra_reach` is the largest offset beyond the tensors'.
    pub fn define(&self, program: Program, in_widest_class: bool, extra_reach: usize) -> Program {
        let (modes, is_windowed) = self.mode_classes(in_widest_class);
        let reach = |operand: usize| self.span(operand) + 2 * self.tensors[operand].origin.unsigned_abs();
        let program = program.define("DATA", self.tensors[A].data_type.kernel_name());
        let program = if self.true_type == Some(DataType::Float) { program.flag("HOLDS_TF32", true) } else { program };
        self.define_class(program, modes, is_windowed, extra_reach.max(reach(A)).max(reach(B)))
    }

    /// The same for a kernel that only writes the output, and so serves every class of operand.
    pub fn define_for_output(&self, program: Program, extra_reach: usize) -> Program {
        let mut modes = [self.indices[self.pixels()].len().max(3), self.indices[self.pixels()].len().max(3), 1];
        modes[self.channels] = 1;
        self.define_class(program.define("DATA", "f32"), modes, false, extra_reach)
    }

    /// The defines of `fusion.h`, for stores of `width` elements along an index.
    pub fn define_stores(&self, program: Program, index: usize, width: usize) -> Program {
        let program = self.epilogue.define(program, self.tensors[OUT].data_type);
        let program = if self.has_integer_sums() {
            self.epilogue.of_integers(program, self.tensors[OUT].data_type)
        } else {
            program
        };
        program.define("OUT_VEC", width).flag("OUT_ALONG_CHANNELS", index == self.channels && width > 1)
    }

    fn define_class(&self, program: Program, modes: [usize; 3], is_windowed: bool, reach: usize) -> Program {
        program
            .flag("INDEX_64", needs_64_bits(reach.max(self.span(OUT))))
            .define("A_MODES", modes[ROWS])
            .define("B_MODES", modes[COLUMNS])
            .define("K_MODES", modes[K])
            .flag("A_WINDOWED", is_windowed && self.pixels() == A)
            .flag("B_WINDOWED", is_windowed && self.pixels() == B)
            .flag("CHANNELS_ARE_ROWS", self.channels == ROWS)
    }

    /// The kernel's `Contraction`, for work-groups that each take `tile` rows, columns and K of `padded`.
    pub fn argument(&self, tile: [usize; 3], padded: [usize; 3], split_stride: usize) -> Argument {
        let fields = self.fields().expect("checked when simplified");
        let counts = [self.counts()[ROWS], self.counts()[COLUMNS], padded[K]];
        let index = |number: usize, tensors: [usize; 2]| {
            let modes = &self.indices[number];
            let mode = |i: usize| modes.get(i).copied().unwrap_or(Mode::new(1, [0; 3]));
            let packed = |moves: [isize; 3]| {
                (0..3).fold(0u32, |sum, a| sum.wrapping_add((moves[a] as u32).wrapping_mul(fields.units[a])))
            };
            IndexArgument {
                bases: std::array::from_fn(|i| Divisor::new(mode(i).length)),
                strides: tensors.map(|tensor| std::array::from_fn(|i| mode(i).strides[tensor] as i64)),
                coordinates: std::array::from_fn(|i| packed(mode(i).moves)),
                count: counts[number] as u32,
                tile: tile[number] as u32,
            }
        };
        let [row_tiles, column_tiles, splits] = [ROWS, COLUMNS, K].map(|i| padded[i].div_ceil(tile[i]));
        Argument {
            indices: [index(ROWS, [A, OUT]), index(COLUMNS, [B, OUT]), index(K, [A, B])],
            origins: [A, B].map(|operand| self.tensors[operand].origin as i64),
            spans: [A, B].map(|operand| self.span(operand) as u64),
            group_strides: self.tensors.map(|side| side.group_stride as u64),
            split_stride: split_stride as u64,
            grid: [row_tiles.min(column_tiles), row_tiles.max(column_tiles), splits].map(Divisor::new),
            rows_are_inner: rows_are_inner(row_tiles, column_tiles).into(),
            store_width: self.store_width() as u8,
            stores_raw: self.stores_raw().into(),
            window: [fields.origin, fields.limit, fields.guard_bits],
        }
    }
}

/// Neighbouring work-groups share a tile of the larger operand, and so find it in the cache.
pub fn rows_are_inner(row_tiles: usize, column_tiles: usize) -> bool {
    row_tiles < column_tiles
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct IndexArgument {
    bases: [Divisor; MAX_MODES - 1],
    strides: [[i64; MAX_MODES]; 2],
    coordinates: [u32; MAX_MODES],
    count: u32,
    tile: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Argument {
    indices: [IndexArgument; 3],
    origins: [i64; 2],
    spans: [u64; 2],
    group_strides: [u64; 3],
    split_stride: u64,
    grid: [Divisor; 3],
    rows_are_inner: u16,
    store_width: u8,
    stores_raw: u8,
    window: [u32; 3],
}

impl Argument {
    /// For a kernel whose grid modes take apart the number of an element, and not that of a work-group.
    pub fn counting_elements(self, [rows, columns, _]: [usize; 3]) -> Self {
        Self { grid: [columns, rows, 1].map(Divisor::new), ..self }
    }
}
