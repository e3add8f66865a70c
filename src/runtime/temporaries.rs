//! All temporary device memory. A block serves call after call on one queue, and goes to another queue, or back to its
//! allocator, only once its work has run.

use crate::backend::{Allocation, Allocator, Event, Mem, Order, Queue};
use crate::error::Result;

/// Where freeing waits for the device, outgrown blocks are kept up to this total.
const MOST_SPARE_BYTES: usize = 64 << 20;

/// A caller who has kept to one queue for this many calls is taken to stay there.
const FENCES_AFTER_A_CHANGE: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    /// For what each call needs again.
    Likely,
    /// For a search's copies of whole tensors.
    Never,
}

struct Block {
    mem: Mem,
    bytes: usize,
    /// `None` if a graph owns it.
    allocation: Option<Allocation>,
    order: Order,
    last_use: LastUse,
    is_taken: bool,
    /// It only waits to be freed.
    is_retired: bool,
}

enum LastUse {
    /// A fence costs time, so one is set only where another queue or a caller's pool is likely to get the block.
    Unknown,
    Before(Box<dyn Event>),
    Ended,
}

#[derive(Default)]
pub struct Temporaries {
    allocator: Allocator,
    blocks: Vec<Block>,
    /// The memory that is in use, in the order in which it was taken.
    taken: Vec<Mem>,
    latest_queue: Option<usize>,
    fences_left: usize,
}

impl Block {
    fn is_idle(&mut self) -> bool {
        if matches!(&self.last_use, LastUse::Before(fence) if fence.has_ended().unwrap_or(false)) {
            self.last_use = LastUse::Ended;
        }
        matches!(self.last_use, LastUse::Ended)
    }

    fn is_callers(&self) -> bool {
        self.allocation.as_ref().is_some_and(Allocation::is_callers)
    }

    fn may_be_dropped(&mut self) -> bool {
        !self.is_taken && (!self.is_callers() || self.is_idle())
    }
}

impl Temporaries {
    pub fn set_allocator(&mut self, allocator: Allocator) {
        self.retire_all();
        self.allocator = allocator;
    }

    pub fn retire_all(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.is_retired = true);
    }

    /// For `give_back`.
    pub fn mark(&self) -> usize {
        self.taken.len()
    }

    pub fn take(&mut self, queue: &dyn Queue, bytes: usize, reuse: Reuse) -> Result<Mem> {
        let order = queue.order()?;
        if order.capture.is_none() && self.latest_queue.replace(order.queue).is_some_and(|it| it != order.queue) {
            self.fences_left = FENCES_AFTER_A_CHANGE;
        }
        let mut best: Option<(usize, usize)> = None;
        for (index, block) in self.blocks.iter_mut().enumerate() {
            let is_foreign = block.order != order;
            // The caller's pool can do more with it than we can.
            block.is_retired |= is_foreign && order.capture.is_none() && block.is_callers();
            let fits = !block.is_taken && !block.is_retired && block.bytes >= bytes && reuse == Reuse::Likely;
            let is_better = fits && best.is_none_or(|(_, least)| block.bytes < least);
            if is_better && (!is_foreign || (order.capture.is_none() && block.is_idle())) {
                best = Some((index, block.bytes));
            }
        }
        let index = best.map_or_else(|| self.add(queue, order, bytes, reuse), |(index, _)| Ok(index))?;
        let block = &mut self.blocks[index];
        (block.order, block.is_taken) = (order, true);
        self.taken.push(block.mem);
        Ok(block.mem)
    }

    fn add(&mut self, queue: &dyn Queue, order: Order, mut bytes: usize, reuse: Reuse) -> Result<usize> {
        if reuse == Reuse::Likely {
            // Growth in steps of at least an eighth keeps a rising series of sizes from allocating at every call.
            bytes = bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(4096));
            self.shed(order);
        }
        let (mem, allocation) = match order.capture {
            Some(_) => (queue.allocate_for_graph(bytes)?, None),
            None => self.allocator.allocate(queue.context(), bytes).map(|it| (it.mem(), Some(it)))?,
        };
        let (last_use, is_retired) = (LastUse::Unknown, reuse == Reuse::Never);
        self.blocks.push(Block { mem, bytes, allocation, order, last_use, is_taken: false, is_retired });
        Ok(self.blocks.len() - 1)
    }

    /// No free block would do, so those that are not busy on another queue are of little use.
    fn shed(&mut self, order: Order) {
        self.blocks
            .retain(|block| block.is_taken || block.allocation.is_some() || block.order.capture == order.capture);
        if order.capture.is_some() {
            return;
        }
        let waits = |block: &Block| block.allocation.as_ref().is_some_and(Allocation::waits_to_free);
        let spare_bytes: usize = self.blocks.iter().filter(|block| waits(block)).map(|block| block.bytes).sum();
        for block in self.blocks.iter_mut().filter(|block| !block.is_taken) {
            let is_busy = block.order != order && matches!(block.last_use, LastUse::Before(_)) && !block.is_idle();
            block.is_retired |= !is_busy && (!waits(block) || spare_bytes > MOST_SPARE_BYTES);
        }
        self.free_retired();
    }

    /// All work that uses what was taken since `mark` has been enqueued.
    pub fn give_back(&mut self, queue: &dyn Queue, mark: usize) -> Result<()> {
        let mut outcome = Ok(());
        for mem in self.taken.drain(mark..) {
            let block = self.blocks.iter_mut().find(|block| block.mem == mem && block.is_taken).expect("it was taken");
            (block.is_taken, block.last_use) = (false, LastUse::Unknown);
            if block.allocation.is_some() && (block.is_callers() || self.fences_left > 0) {
                self.fences_left = self.fences_left.saturating_sub(1);
                let fence = queue.fence().unwrap_or_else(|error| {
                    outcome = Err(error);
                    _ = queue.finish();
                    None
                });
                // A search waits anyway, and the caller's pool should have its large blocks back when that returns.
                let fence = fence.filter(|fence| !(block.is_retired && fence.wait().is_ok()));
                block.last_use = fence.map_or(LastUse::Ended, LastUse::Before);
            }
        }
        self.free_retired();
        outcome
    }

    fn free_retired(&mut self) {
        self.blocks.retain_mut(|block| !(block.is_retired && block.may_be_dropped()));
    }
}

impl Drop for Temporaries {
    fn drop(&mut self) {
        for block in self.blocks.iter().filter(|block| block.is_callers()) {
            if let LastUse::Before(fence) = &block.last_use {
                _ = fence.wait().inspect_err(|error| log::warn!("while freeing scratch memory: {error}"));
            }
        }
    }
}
