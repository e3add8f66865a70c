//! The host's side of `team.h`.

use crate::runtime::{DeviceProperties, Launch, Program};

pub const TEAM_H: &str = include_str!("team.h");

/// A launch with a team for each of `rows` rows of this length. Its first argument is the team's size.
pub fn launch(program: Program, entry: &'static str, device: &DeviceProperties, rows: usize, length: usize) -> Launch {
    let (size, team) = (device.group_size(), size_for(device, length));
    program.define("GROUP_SIZE", size).launch(entry, rows.div_ceil(size / team), size).value(team as u32)
}

pub fn size_for(device: &DeviceProperties, length: usize) -> usize {
    length.div_ceil(4).min(device.group_size()).next_power_of_two()
}
