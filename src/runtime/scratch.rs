//! The handle's scratch memory, and the buffers that wait to go back to their deallocators.

use crate::backend::opencl::{self as cl, Allocation, Allocator, Event, Mem};

/// A buffer and the last launch that uses it.
struct Held {
    allocation: Allocation,
    last_use: Option<Event>,
}

#[derive(Default)]
pub struct Scratch {
    allocator: Allocator,
    current: Option<Held>,
    retired: Vec<Held>,
}

impl Scratch {
    pub fn set_allocator(&mut self, allocator: Allocator) {
        self.retire();
        self.allocator = allocator;
    }

    /// A buffer for one search. Its user waits for the device before dropping it.
    pub fn allocate(&self, context: &cl::Context, bytes: usize) -> cl::Result<Allocation> {
        self.allocator.allocate(context, bytes)
    }

    pub fn reserve(&mut self, queue: &cl::Queue, bytes: usize) -> cl::Result<Mem> {
        if let Some(held) = self.current.as_ref().filter(|held| held.allocation.bytes() >= bytes) {
            return Ok(held.allocation.mem());
        }
        queue.flush()?; // or the work that holds the old buffer might never start
        self.retire();
        self.free_idle();
        // Growth in steps of at least a quarter keeps a rising series of sizes from allocating at every call.
        let step = (bytes.next_power_of_two() / 8).max(4096);
        let allocation = self.allocate(queue.context(), bytes.next_multiple_of(step))?;
        Ok(self.current.insert(Held { allocation, last_use: None }).allocation.mem())
    }

    /// True if launches that use the buffer must be reported through `used_by`.
    pub fn tracks_use(&self) -> bool {
        self.current.as_ref().is_some_and(|held| held.allocation.must_outlive_its_work())
    }

    pub fn used_by(&mut self, launch: Event) {
        if let Some(held) = &mut self.current {
            held.last_use = Some(launch);
        }
    }

    /// Stops using the current buffer, so that no later work shares it with work already queued.
    pub fn retire(&mut self) {
        self.retired.extend(self.current.take());
    }

    /// Returns the retired buffers whose work has ended. It never waits.
    pub fn free_idle(&mut self) {
        self.retired.retain(|held| held.last_use.as_ref().is_some_and(|launch| !launch.has_ended().unwrap_or(false)));
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.retire();
        for launch in self.retired.iter().filter_map(|held| held.last_use.as_ref()) {
            if let Err(error) = launch.wait() {
                log::warn!("while freeing scratch memory: {error}");
            }
        }
    }
}
