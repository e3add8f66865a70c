//! The sizes of the allocations that the library has made. A pointer carries none, but these can still be checked.

use std::collections::BTreeMap;
use std::ffi::c_void;

use parking_lot::RwLock;

use crate::backend::Mem;

/// Where each ends, by where it starts.
#[derive(Default)]
pub struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    /// The bytes from an address to the end of the range that holds it.
    pub fn left_after(&self, address: usize) -> Option<usize> {
        self.0.range(..=address).next_back()?.1.checked_sub(address).filter(|&left| left > 0)
    }

    /// It replaces those that it overlaps, and forgets all when there are too many.
    pub fn insert(&mut self, start: usize, end: usize) {
        self.0.retain(|&first, &mut last| last <= start || end <= first);
        if self.0.len() >= 1024 {
            self.0.clear();
        }
        self.0.insert(start, end);
    }
}

static OURS: RwLock<Ranges> = RwLock::new(Ranges(BTreeMap::new()));

/// `raw` is a new allocation.
pub fn add(raw: *mut c_void, bytes: usize) -> Mem {
    OURS.write().0.insert(raw.addr(), raw.addr() + bytes);
    unsafe { Mem::from_raw(raw) }
}

pub fn remove(mem: Mem) {
    OURS.write().0.remove(&mem.raw().addr());
}

pub fn left_after(mem: Mem) -> Option<usize> {
    OURS.read().left_after(mem.raw().addr())
}
