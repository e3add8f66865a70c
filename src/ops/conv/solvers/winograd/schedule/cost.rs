//! What a schedule takes to run and to build.

use super::{fastest, Schedule};
use crate::gemm::arch::{ComputeUnit, Rates};
use crate::gemm::contraction::Contraction;
use crate::ops::conv::problem::Direction;
use crate::ops::conv::solvers::winograd::points::Points;
use crate::runtime::{Buffer, DeviceClass, DeviceProperties};

impl Schedule {
    pub fn microseconds(&self, device: &DeviceProperties) -> f64 {
        let (rates, layout) = (Rates::of(device), self.layout(Buffer::Null.into()));
        // A transform moves the points, and about a third as much of the tensor. A CPU's cache holds the points.
        let thirds = if device.class == DeviceClass::Cpu { 2 } else { 4 };
        let transform = |points: &Points, lanes: usize| {
            let cpu_cycles = if device.class == DeviceClass::Cpu { 4.0 / lanes as f64 } else { 0.0 };
            let arithmetic = points.elements() as f64 * cpu_cycles / (device.compute_units as f64 * rates.cycles);
            rates.pass(points.elements() * size_of::<f32>() * thirds / 3).hypot(arithmetic)
        };
        let images = transform(&layout[1], self.images[0].lanes) + transform(&layout[2], self.images[1].lanes);
        let gemm = |c: Contraction| fastest(c, Buffer::Null.into(), device).microseconds(device);
        let chunk =
            |rows| if rows > 0 { gemm(self.products(self.operands(Buffer::Null.into()), rows, true)) } else { 0.0 };
        let gemms = (self.rows / self.chunk_rows) as f64 * chunk(self.chunk_rows) + chunk(self.rows % self.chunk_rows);
        // Filters that do not stay in the cache come from memory for each chunk, and their gradient also goes back.
        let cache_bytes = device.compute_units * ComputeUnit::of(device).cache_bytes;
        let trips = usize::from(layout[0].end().offset > cache_bytes)
            * (1 + usize::from(self.direction == Direction::BackwardWeights));
        let filters = transform(&layout[0], 2) * (1 + trips * self.chunks()) as f64;
        // The guard reads the inputs. Its judge is a launch, and so is the implicit GEMM that does not run.
        let measures = self.measures(Buffer::Null.into());
        let inputs = &measures[1..=1 + usize::from(self.direction == Direction::BackwardWeights)];
        let reading = |input: &Points| rates.pass(input.point_stride * self.method.tile.pow(2) * size_of::<f32>());
        let guard = inputs.iter().map(reading).sum::<f64>()
            + gemm(self.guard_gemm(measures).contraction())
            + 2.0 * rates.launch;
        // A GPU runs partly empty at the end of each of these many launches. The factor for halves is fitted on an H200,
        // with a tenth to spare for the calls that give way.
        let fit = match device.class {
            DeviceClass::Cpu => 1.0,
            DeviceClass::Gpu if self.method.in_halves => 0.8,
            DeviceClass::Gpu => 1.12,
        };
        fit * (guard + filters + images * self.rows as f64 / self.chunk_rows as f64 + gemms)
    }

    /// Three transforms, and perhaps the GEMM of a chunk.
    pub fn builds(&self, device: &DeviceProperties) -> f64 {
        let layout = self.operands(Buffer::Null.into());
        let builds = |rows| fastest(self.products(layout, rows, true), Buffer::Null.into(), device).builds(device);
        3.0 + builds(self.chunk_rows).max(builds(self.last_rows()))
    }
}
