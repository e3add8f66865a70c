//! Launches a kernel that is written on `reduction.h`: in one go where a work-group can take whole outputs, and
//! otherwise as slices whose states meet in scratch memory, in a fixed order.

mod tiling;

use bytemuck::{Pod, Zeroable};

use self::tiling::{Tiling, Work};
use super::View;
use crate::gemm::arch::ComputeUnit;
use crate::kernel::index::{needs_64_bits, Axis, Divisor, TensorIterator, ITERATOR_OPERANDS};
use crate::runtime::{Buffer, BufferOffset, DeviceClass, DeviceProperties, Launch, Plan, Program};
use crate::tensor::{packed_strides, DataType, Dims};

/// Comes before the operation's own file in a source.
pub const REDUCTION_H: &str = include_str!("reduction.h");
/// Means and variances, for the operation's own file.
pub const MOMENTS_H: &str = include_str!("moments.h");
pub const HELD_H: &str = include_str!("../held.h");
/// Comes after that file.
pub const REDUCTION_LOOPS_H: &str = concat!(include_str!("../held.h"), include_str!("gpu.h"), include_str!("cpu.h"));

/// The widest access of a GPU's work-item.
const GPU_VECTOR_BYTES: usize = 16;

/// What becomes of the elements once their output is known.
#[derive(Clone, Copy)]
pub enum Elements<'a> {
    Dropped,
    /// Dropped too, but the kernel learns each one's number and each output's. There is one input.
    Numbered,
    /// Each gives an element of this view.
    Applied(&'a View),
    /// The same, and the operation needs no sums for it.
    OnlyApplied(&'a View),
    /// Each gives an element of this view as it is gathered.
    Passed(&'a View),
}

pub struct Reduction<'a> {
    pub lengths: &'a [usize],
    /// Bit `a` is set if axis `a` is reduced.
    pub reduced_axes: u32,
    /// One to three, of one type. A third has the second's strides.
    pub inputs: &'a [View],
    pub elements: Elements<'a>,
    /// The type and strides of the tensors that hold one value for each output.
    pub kept: Option<&'a View>,
    /// Numbers in the kernel's `State`.
    pub fields: usize,
    pub in_double: bool,
}

/// The kernel's `Stage` after its two iterators.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Stage {
    tiles: Divisor,
    lane_strides: [u64; ITERATOR_OPERANDS],
    row_length: u64,
    batch_strides: [u64; ITERATOR_OPERANDS],
    batch_count: u64,
    longer_batches: u64,
    slice: u64,
    columns: u32,
    gathers: u32,
    partials: u32,
    finishes: u32,
}

/// Each output's state in some number of parts: parts x fields x outputs.
#[derive(Clone, Copy)]
pub struct Partials {
    pub location: BufferOffset,
    pub count: usize,
}

impl Reduction<'_> {
    /// Appends the launches. `arguments` adds those that follow `REDUCTION_PARAMETERS` in the kernel.
    pub fn plan(
        &self,
        plan: &mut Plan,
        device: &DeviceProperties,
        program: Program,
        entry: &'static str,
        arguments: impl Fn(Launch) -> Launch,
    ) {
        self.plan_unmerged(plan, device, (program, entry), arguments, 0);
    }

    /// The same, but up to `most_parts` states of each output may be left for the next kernel to merge, which saves a
    /// launch. They are then in the order of `kept`, and nothing has finished.
    pub fn plan_unmerged(
        &self,
        plan: &mut Plan,
        device: &DeviceProperties,
        (program, entry): (Program, &'static str),
        arguments: impl Fn(Launch) -> Launch,
        most_parts: usize,
    ) -> Option<Partials> {
        let (mut kept, mut reduced) = (self.iterator(false), self.iterator(true));
        if kept.count() == 0 {
            return None;
        }
        let in_order = |count: usize, axis: &Axis| {
            (axis.length == 1 || axis.strides[ITERATOR_OPERANDS - 1] == count).then_some(count * axis.length)
        };
        let is_in_order = device.class == DeviceClass::Gpu && kept.axes.iter().try_fold(1, in_order).is_some();
        let wide = needs_64_bits((kept.reach() + reduced.reach()).max(self.lengths.iter().product()));
        let across = lies_across(&kept, &reduced, device);
        let width = self.vector_width(if across { [&kept, &reduced] } else { [&reduced, &kept] }, across, device);
        let row = &mut if across { &mut kept } else { &mut reduced }.axes[0];
        let (row_length, lane_strides) = (row.length as u64, row.strides.map(|stride| stride as u64));
        row.length = row.length.div_ceil(width);
        row.strides = row.strides.map(|stride| if row.length > 1 { stride * width } else { 0 });

        let data_type = self.inputs[0].data_type;
        let real_bytes = if self.in_double { 8 } else { 4 };
        let held_words = if self.in_double { 0 } else { held_words(device, data_type, width) };
        let work = Work {
            across,
            outputs: kept.count(),
            lengths: reduced.axes.iter().map(|axis| axis.length).collect(),
            vector_bytes: width * data_type.bytes(),
            inputs: self.inputs.len(),
            held_words: if held_words > 0 { held_words } else { width * real_bytes / 4 },
            partial_bytes: self.fields * real_bytes * if across { width } else { 1 },
            gathers: !matches!(self.elements, Elements::OnlyApplied(_)),
            applies: matches!(self.elements, Elements::Applied(_) | Elements::OnlyApplied(_)),
        };
        let tiling = Tiling::new(&work, device);
        let rank = kept.axes.len().max(reduced.axes.len()).next_multiple_of(2);
        let program = tiling
            .define(program, &work, device)
            .define("DATA", data_type.kernel_name())
            .define("KEPT", self.kept.map_or(DataType::Float, |kept| kept.data_type).kernel_name())
            .define("INPUTS", work.inputs)
            .define("FIELDS", self.fields)
            .flag("APPLIES", work.applies)
            .flag("PASSES", matches!(self.elements, Elements::Passed(_)))
            .flag("IN_DOUBLE", self.in_double)
            .flag("ACROSS", across)
            .define("VEC", width)
            .define("HELD_WORDS", held_words)
            .flag("INDEX_64", wide)
            .define("ITERATOR_RANK", rank);

        let (axis, spacing) = work.batch_axis(tiling.batch);
        let batched = &mut reduced.axes[axis];
        let batch_strides = batched.strides.map(|stride| (stride as u64).wrapping_mul(spacing as u64));
        let (batch_count, longer_batches) = (batched.length / spacing.max(1), batched.length % spacing.max(1));
        batched.length = spacing;
        batched.strides[ITERATOR_OPERANDS - 1] = 1;
        let iterators = [kept.argument(rank), reduced.argument(rank)].concat();
        // A launch stores its states if it does not finish, and gathers if no earlier one did.
        let mut push = |tiling: &Tiling, earlier: Option<Partials>, finishes: bool| {
            let tiles = work.outputs.div_ceil(tiling.columns);
            let stored = (!finishes).then(|| Partials {
                location: plan.scratch(tiling.splits * work.outputs * work.partial_bytes),
                count: tiling.splits,
            });
            let stage = Stage {
                tiles: Divisor::new(tiles),
                lane_strides,
                row_length,
                batch_strides,
                batch_count: batch_count as u64,
                longer_batches: longer_batches as u64,
                slice: tiling.slice as u64,
                columns: tiling.columns as u32,
                gathers: (work.gathers && earlier.is_none()).into(),
                partials: earlier.map_or(0, |partials| partials.count as u32),
                finishes: finishes.into(),
            };
            let views = [self.inputs.first(), self.inputs.get(1), self.inputs.get(2), self.output()];
            let locations = views.map(|view| view.map(|view| view.location)).into_iter();
            let locations =
                locations.chain([earlier, stored].map(|partials| partials.map(|partials| partials.location)));
            let launch = program.launch(entry, tiles * tiling.splits, tiling.group_size);
            let launch = launch.bytes([&iterators, bytemuck::bytes_of(&stage)].concat());
            plan.push(arguments(
                locations.fold(launch, |launch, location| launch.location(location.unwrap_or(Buffer::Null.into()))),
            ));
            stored
        };
        if tiling.splits == 1 || !work.gathers {
            return push(&tiling, None, true);
        }
        let partials = push(&tiling, None, false);
        if is_in_order && tiling.splits <= most_parts {
            return partials;
        }
        if work.applies && tiling.merges_while_applying(device) {
            return push(&tiling, partials, true);
        }
        let merged = push(&tiling.for_merging(&work, device), partials, !work.applies);
        merged.and_then(|merged| push(&tiling.for_applying(&work, device), Some(merged), true))
    }

    fn output(&self) -> Option<&View> {
        match self.elements {
            Elements::Applied(output) | Elements::OnlyApplied(output) | Elements::Passed(output) => Some(output),
            Elements::Dropped | Elements::Numbered => None,
        }
    }

    fn only_maps(&self) -> bool {
        matches!(self.elements, Elements::OnlyApplied(_)) && self.inputs.len() == 1
    }

    /// The reduced axes or the kept ones, with the operands of `reduction.h`.
    fn iterator(&self, reduced: bool) -> TensorIterator {
        let is_walked = |axis: usize| (self.reduced_axes >> axis & 1 == 1) == reduced;
        let lengths: Dims = self.lengths.iter().enumerate().map(|(a, &l)| if is_walked(a) { l } else { 1 }).collect();
        let numbers = packed_strides(&lengths);
        let unused: Dims = lengths.iter().map(|_| 0).collect();
        let mut strides = [self.inputs.first(), self.inputs.get(1), self.output(), self.kept.filter(|_| !reduced)]
            .map(|view| view.map_or(&unused[..], |view| &view.strides));
        if matches!(self.elements, Elements::Numbered) {
            strides[if reduced { 2 } else { 1 }] = &numbers;
        }
        TensorIterator::in_memory_order(&lengths, &strides)
    }

    /// Vectors follow the first axis of the first iterator.
    fn vector_width(&self, [followed, other]: [&TensorIterator; 2], across: bool, device: &DeviceProperties) -> usize {
        if device.class == DeviceClass::Cpu {
            return cpu_width(device) / if self.in_double { 2 } else { 1 };
        }
        let (row, outer) = followed.axes.split_first().expect("a iterator has an axis");
        let inputs = self.inputs.iter().zip([0, 1, 1]);
        let fits = |&width: &usize| {
            let takes_vectors = |(view, operand): (&View, usize)| {
                let mut strides = outer.iter().chain(&other.axes).map(|axis| axis.strides[operand]);
                row.strides[operand] == 1 && view.starts_aligned(width) && strides.all(|s| s.is_multiple_of(width))
            };
            row.length.is_multiple_of(width) && inputs.clone().chain(self.output().zip(Some(2))).all(takes_vectors)
        };
        // Each lane across has sums and constants of its own. Eight sets of many would leave no registers for the data.
        let is_light = self.fields == 1 && (self.output().is_none() || self.only_maps());
        let most = if across && !is_light { 4 } else { 8 };
        let widest = (GPU_VECTOR_BYTES / self.inputs[0].data_type.bytes()).min(most);
        [8, 4, 2].into_iter().filter(|&width| width <= widest).find(fits).unwrap_or(1)
    }
}

/// `HELD_WORDS` of `held.h`.
pub fn held_words(device: &DeviceProperties, data_type: DataType, width: usize) -> usize {
    usize::from(data_type.bytes() == 2 && ComputeUnit::of(device).packs_halves) * width.div_ceil(2)
}

fn cpu_width(device: &DeviceProperties) -> usize {
    device.simd_width.next_power_of_two().clamp(4, 16)
}

/// True if vectors, and a GPU's neighbouring work-items, should follow the kept axes.
fn lies_across(kept: &TensorIterator, reduced: &TensorIterator, device: &DeviceProperties) -> bool {
    let (kept, reduced) = (kept.axes[0], reduced.axes[0]);
    // A CPU fills a vector lane by lane unless it is whole and contiguous, and a full one is then the better buy.
    let fills = |length: usize| length >= cpu_width(device);
    if device.class == DeviceClass::Cpu && fills(kept.length) != fills(reduced.length) {
        return fills(kept.length);
    }
    kept.length > 1 && (reduced.length <= 1 || kept.strides[0] < reduced.strides[0])
}
