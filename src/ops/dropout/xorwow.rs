//! The random generator's states, and the masks drawn from them.

use super::jump;
use crate::error::{require, Result};
use crate::kernel::TYPES_H;
use crate::ops::common::elementwise::item_width;
use crate::runtime::{BufferOffset, DeviceProperties, Launch, Operation, Plan, Program, Source};

static SOURCE: Source = Source { name: "xorwow", parts: &[TYPES_H, include_str!("xorwow.cl")] };

pub const STATE_BYTES: usize = 24;

/// States are put to use in blocks of this many.
const BLOCK: usize = 256;
const MOST_STATES: usize = 16384;

/// The seeding kernel reaches 2^JUMPS states, and its arguments stay within OpenCL's guaranteed 1,024 bytes.
const JUMPS: usize = 40;

/// Callers check masks against their own copy of the generator, so this follows MIOpen's odd choice of device limit.
pub fn state_count(device: &DeviceProperties) -> usize {
    if device.max_image3d_width < BLOCK {
        return MOST_STATES;
    }
    device.max_image3d_width.min(MOST_STATES)
}

/// The program, its work-group size and its lanes. Groups are small, so that the few states fill every compute unit.
fn program(device: &DeviceProperties) -> (Program, usize, usize) {
    let (group_size, lanes) = (device.group_size().min(64), item_width(device));
    let program = Program::new(&SOURCE).define("GROUP_SIZE", group_size).define("LANES", lanes).define("JUMPS", JUMPS);
    (program, group_size, lanes)
}

/// Fills the operand `states` from the scalar `seed`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Seeding {
    pub states: usize,
    /// Neighbouring states are one draw apart, as in MIOpen 2.1.0, and not 2^67.
    pub overlapping: bool,
}

impl Operation for Seeding {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let states = self.states;
        require!(states <= 1 << JUMPS, "stateSizeInBytes", "holds {states} states, but may hold at most 2^{JUMPS}");
        let jumps: Vec<_> = jump::doublings(if self.overlapping { 0 } else { 67 }).take(JUMPS).collect();
        let (program, group_size, _) = program(device);
        let launch = program.launch("xorwow_seed", states.div_ceil(group_size), group_size);
        Ok(launch
            .buffer("states")
            .value(states as u64)
            .scalar("seed")
            .bytes(bytemuck::cast_slice(&jumps).into())
            .into())
    }
}

/// Draws masks from the operand `states` at the scalar `rate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Generator {
    pub states: usize,
    /// Each mask leaves the states advanced.
    pub evolves: bool,
}

impl Generator {
    /// `argument` is blamed if there are too few states.
    pub fn draw(self, argument: &str, device: &DeviceProperties, mask: BufferOffset, count: usize) -> Result<Launch> {
        let streams = state_count(device) / BLOCK * BLOCK;
        let (found, needed) = (self.states, count.min(streams).next_multiple_of(BLOCK));
        require!(
            found >= needed,
            argument,
            "has {found} dropout states, but a mask of {count} elements needs {needed}, of {STATE_BYTES} bytes each"
        );
        let (program, group_size, lanes) = program(device);
        let launch = program.launch("xorwow_mask", count.min(streams).div_ceil(group_size * lanes), group_size);
        let launch = launch.buffer("states").location(mask).value(count as u64).value(streams as u64);
        Ok(launch.scalar("rate").value(i32::from(self.evolves)))
    }
}
