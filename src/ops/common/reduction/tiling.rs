//! How a reduction's outputs and elements are shared out among work-groups.

use crate::gemm::arch::ComputeUnit;
use crate::runtime::{DeviceClass, DeviceProperties, Program};
use crate::tensor::Dims;

/// The most terms that one accumulator takes in a row. It bounds the rounding error of a long sum.
const LONGEST_CHAIN: usize = 4096;

/// A GPU's work-group size, and the registers in which each of its items holds data, from the smallest pair up.
const RESIDENT_GROUPS: [(usize, usize); 3] = [(256, 32), (256, 64), (512, 64)];
/// The most of one input that a GPU's work-group rewrites. The stores of longer ones drift apart in memory.
const GPU_APPLIED_BYTES: usize = 256 << 10;

const CPU_MOST_COLUMNS: usize = 64;
/// Up to so many outputs across, it is faster to read memory in order than to keep a state in registers.
const CPU_COLUMNS_IN_ORDER: usize = 32;
const CPU_ITEMS_PER_UNIT: usize = 4;
/// What a core can expect to find again in its own cache.
const CPU_CACHED_BYTES: usize = 256 << 10;
/// Work that hides the cost of starting a work-item.
const CPU_LEAST_BYTES: usize = 32 << 10;

/// A reduction counted in vectors.
pub struct Work {
    pub across: bool,
    pub outputs: usize,
    /// Of the reduced axes, the fastest first.
    pub lengths: Dims,
    pub vector_bytes: usize,
    pub inputs: usize,
    /// Registers that one loaded vector takes on a GPU.
    pub held_words: usize,
    pub partial_bytes: usize,
    pub gathers: bool,
    pub applies: bool,
}

impl Work {
    /// The reduced axis along which batches of this many vectors waste least, and the spacing of a batch's vectors.
    pub fn batch_axis(&self, batch: usize) -> (usize, usize) {
        let spacing = |axis: usize| {
            let spacing = self.lengths[axis].div_ceil(batch);
            // Along a row, neighbouring items should read whole lines, or sectors at least.
            let run_bytes = if self.lengths.len() > 1 || spacing * self.vector_bytes > 128 { 128 } else { 32 };
            let granule = if axis == 0 && !self.across { (run_bytes / self.vector_bytes).max(1) } else { 1 };
            (axis, spacing.next_multiple_of(granule).min(self.lengths[axis]))
        };
        let choices = (0..self.lengths.len()).rev().map(spacing);
        choices.min_by_key(|&choice| self.steps_with(choice)).expect("a iterator has an axis")
    }

    /// Batches behind each output.
    fn steps(&self, batch: usize) -> usize {
        self.steps_with(self.batch_axis(batch))
    }

    fn steps_with(&self, (batch_axis, spacing): (usize, usize)) -> usize {
        self.lengths.iter().enumerate().map(|(axis, &l)| if axis == batch_axis { spacing } else { l }).product()
    }
}

/// How a GPU goes through more than its registers hold.
struct Streaming {
    /// For the data of one batch.
    registers: usize,
    occupancy: usize,
    groups_per_unit: usize,
    /// Of each work-item.
    least_batches: usize,
    /// That a work-group reads side by side, across.
    run_bytes: usize,
}

impl Streaming {
    /// The best of a sweep over ResNet-50's norms and those of diffusion models, on an H100.
    fn of(work: &Work) -> Self {
        // A few waves, so that the last one matters little.
        let plain = Self { registers: 32, occupancy: 1, groups_per_unit: 16, least_batches: 2, run_bytes: 256 };
        let (is_alone, is_wide) = (work.inputs == 1, work.partial_bytes >= 64);
        // Across, states are slow to merge, so they come from few work-groups.
        match (work.gathers, work.applies) {
            _ if !work.across => plain,
            (false, _) => {
                let run_bytes = if is_alone { 128 } else { 256 };
                Self { registers: 16, occupancy: 4, groups_per_unit: 64, least_batches: 1, run_bytes }
            }
            (_, true) if is_alone || is_wide => Self { occupancy: 2, groups_per_unit: 2, ..plain },
            (_, true) => Self { registers: 16, occupancy: 3, groups_per_unit: 3, ..plain },
            _ if !is_alone => Self { registers: 24, occupancy: 2, groups_per_unit: 4, ..plain },
            _ if is_wide => Self { registers: 16, occupancy: 3, groups_per_unit: 3, run_bytes: 128, ..plain },
            _ => plain,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub group_size: usize,
    /// Outputs of one work-group. On a GPU it is a power of two, and `group_size / columns` items share each.
    pub columns: usize,
    /// Steps of one work-group.
    pub slice: usize,
    pub splits: usize,
    /// Vectors in a step.
    pub batch: usize,
    /// The work-groups that must fit a GPU's compute unit together.
    occupancy: usize,
}

impl Tiling {
    pub fn new(work: &Work, device: &DeviceProperties) -> Self {
        match device.class {
            DeviceClass::Cpu => Self::on_cpu(work, device),
            DeviceClass::Gpu => Self::resident(work, device).unwrap_or_else(|| Self::streaming(work, device)),
        }
    }

    pub fn define(&self, program: Program, work: &Work, device: &DeviceProperties) -> Program {
        let program = program.define("GROUP_SIZE", self.group_size);
        match device.class {
            DeviceClass::Cpu => {
                let rows = if work.across && work.outputs > CPU_COLUMNS_IN_ORDER { 4 } else { 1 };
                program.define("MOST_COLUMNS", CPU_MOST_COLUMNS).define("RUN_ROWS", rows)
            }
            DeviceClass::Gpu if self.occupancy == 1 => program.define("BATCH", self.batch),
            DeviceClass::Gpu => program.define("BATCH", self.batch).with_occupancy(self.occupancy),
        }
    }

    /// True if the slices are so few that each can merge all their states itself, which saves a launch.
    pub fn merges_while_applying(&self, device: &DeviceProperties) -> bool {
        self.splits <= if device.class == DeviceClass::Cpu { 16 } else { 2 * self.group_size / self.columns }
    }

    /// For a launch of the same kernel that only merges this tiling's states.
    pub fn for_merging(&self, work: &Work, device: &DeviceProperties) -> Self {
        let columns = match device.class {
            DeviceClass::Cpu => self.columns.min(work.outputs.div_ceil(device.compute_units)),
            DeviceClass::Gpu => self.group_size / self.splits.div_ceil(2).next_power_of_two().min(self.group_size),
        };
        Self { columns, splits: 1, ..*self }
    }

    /// For a launch that only applies states which have been merged.
    pub fn for_applying(&self, work: &Work, device: &DeviceProperties) -> Self {
        let bytes = self.slice * self.batch * self.columns * work.vector_bytes;
        let parts = if device.class == DeviceClass::Gpu { bytes.div_ceil(GPU_APPLIED_BYTES) } else { 1 };
        Self::sliced(work, self.group_size, self.columns, self.batch, self.splits * parts)
    }

    /// About `splits` slices, or more where the sums would grow too long.
    fn sliced(work: &Work, group_size: usize, columns: usize, batch: usize, splits: usize) -> Self {
        let (team, steps) = ((group_size / columns).max(1), work.steps(batch));
        let slice = steps.div_ceil(splits.max(1)).clamp(1, team * LONGEST_CHAIN / batch);
        // Along a row, the items of a team read whole cache lines together.
        let slice = if work.across { slice } else { slice.next_multiple_of(team) };
        Self { group_size, columns, slice, splits: steps.div_ceil(slice).max(1), batch, occupancy: 1 }
    }

    fn on_cpu(work: &Work, device: &DeviceProperties) -> Self {
        let items = CPU_ITEMS_PER_UNIT * device.compute_units;
        let output_bytes = work.steps(1).max(1).saturating_mul(work.vector_bytes * work.inputs);
        let cached_columns = CPU_CACHED_BYTES / output_bytes;
        // Across, narrow tiles would read scraps of each row; slices then make up the work-items.
        let columns = if work.across && (cached_columns < 4 || !work.applies || !work.gathers) {
            CPU_MOST_COLUMNS
        } else {
            cached_columns.min(work.outputs.div_ceil(items).max(CPU_LEAST_BYTES / output_bytes))
        };
        let columns = columns.clamp(1, CPU_MOST_COLUMNS.min(work.outputs));
        let columns = work.outputs.div_ceil(work.outputs.div_ceil(columns));
        let splits = items.div_ceil(work.outputs.div_ceil(columns));
        let splits = splits.min(output_bytes.saturating_mul(columns) / CPU_LEAST_BYTES);
        Self::sliced(work, 1, columns, 1, splits)
    }

    /// Whole outputs for each work-group, if it can keep their elements at hand until it applies: in registers, and
    /// for the largest group partly in the caches.
    fn resident(work: &Work, device: &DeviceProperties) -> Option<Self> {
        if !work.gathers || !work.applies {
            return None;
        }
        let groups =
            &RESIDENT_GROUPS[..if ComputeUnit::of(device).item_registers >= 128 { RESIDENT_GROUPS.len() } else { 1 }];
        groups.iter().enumerate().find_map(|(index, &(group_size, registers))| {
            let group_size = fitting_group_size(group_size, work, device);
            let most_batch = batch_within(registers, 32, work, device);
            let largest_team = group_size / least_columns(work, 128).min(group_size);
            let team = team_for(work, most_batch, largest_team, group_size, device);
            let batches = if index + 1 == groups.len() { 3 } else { 1 };
            let fills_device = work.outputs.div_ceil(group_size / team) >= device.compute_units * 3 / 4;
            let suffices = |&batch: &usize| batch < most_batch && work.steps(batch) <= team;
            let batch = [4, 8, 16].into_iter().find(suffices).unwrap_or(most_batch);
            (work.steps(batch) <= team * batches && (index == 0 || fills_device))
                .then(|| Self::sliced(work, group_size, group_size / team, batch, 1))
        })
    }

    fn streaming(work: &Work, device: &DeviceProperties) -> Self {
        let group_size = fitting_group_size(device.group_size(), work, device);
        let Streaming { registers, occupancy, groups_per_unit, least_batches, run_bytes } = Streaming::of(work);
        let batch = batch_within(registers, 16, work, device);
        let team =
            team_for(work, batch, group_size / least_columns(work, run_bytes).min(group_size), group_size, device);
        let tiles = work.outputs.div_ceil(group_size / team);
        let groups = groups_per_unit * device.compute_units;
        let splits = if 2 * tiles >= groups { 1 } else { groups / tiles };
        let splits = match splits.min(work.steps(batch).div_ceil(least_batches * team)) {
            // Each compute unit gets as many.
            splits if work.across && splits > 1 => (splits * tiles).next_multiple_of(device.compute_units) / tiles,
            splits => splits,
        };
        Self { occupancy, ..Self::sliced(work, group_size, group_size / team, batch, splits) }
    }
}

/// The largest power of two up to `wanted` that the device allows, and whose states fit its local memory.
fn fitting_group_size(wanted: usize, work: &Work, device: &DeviceProperties) -> usize {
    let by_memory = device.local_memory_bytes * 3 / 4 / work.partial_bytes;
    1 << wanted.min(device.max_group_size).min(by_memory).max(1).ilog2()
}

/// A CPU that runs the GPU's kernels gains nothing from deep batches, and compiles them slowly.
fn batch_within(registers: usize, most: usize, work: &Work, device: &DeviceProperties) -> usize {
    let most = if device.is_gpu { most } else { 2 };
    1 << (registers / (work.held_words * work.inputs)).clamp(1, most).ilog2()
}

/// Outputs that a work-group must take side by side to read runs of `run_bytes`.
fn least_columns(work: &Work, run_bytes: usize) -> usize {
    if work.across {
        (run_bytes / work.vector_bytes).min(32).min(work.outputs).next_power_of_two()
    } else {
        1
    }
}

/// Items for each output: enough to take it in one batch each, and to fill the device.
fn team_for(work: &Work, batch: usize, largest: usize, group_size: usize, device: &DeviceProperties) -> usize {
    let for_device = (2 * device.compute_units * group_size).div_ceil(work.outputs);
    work.steps(batch).max(for_device.min(work.steps(batch.min(4)))).min(largest).next_power_of_two()
}
