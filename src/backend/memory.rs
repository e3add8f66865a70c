//! Device memory: borrowed from the caller, or made through an allocator.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use super::{Context, FLAVOUR};
use crate::error::{Error, Failure, Result};

/// A borrowed `cl_mem` or device pointer, or null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mem(*mut c_void);

// SAFETY: device memory belongs to no thread. Callers' allocators are documented to run on any.
unsafe impl Send for Mem {}
unsafe impl Send for Allocator {}

/// Where a buffer's bytes lie.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// The same for a buffer and its sub-buffers, and 0 wherever `offset` is an address.
    pub allocation: usize,
    pub offset: usize,
    /// From there on, as far as is known.
    pub bytes: usize,
}

impl Mem {
    pub const NULL: Self = Self(null_mut());

    /// # Safety
    /// `raw` is null, or stays alive while the result is used. Unless it is device memory, it only goes to `locate`.
    pub unsafe fn from_raw(raw: *const c_void) -> Self {
        Self(raw.cast_mut())
    }

    pub fn raw(self) -> *mut c_void {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// A `cl_mem` always is.
    pub fn is_aligned(self, bytes: usize) -> bool {
        !FLAVOUR.has_pointers || self.0.addr().is_multiple_of(bytes)
    }

    /// A pointer further into the same allocation.
    pub fn after(self, bytes: usize) -> Self {
        assert!(FLAVOUR.has_pointers || bytes == 0);
        Self(self.0.wrapping_byte_add(bytes))
    }
}

type AllocateFn = unsafe extern "C" fn(context: *mut c_void, bytes: usize) -> *mut c_void;
type FreeFn = unsafe extern "C" fn(context: *mut c_void, memory: *mut c_void);

/// The caller's callbacks. Each one that is absent means the runtime's plain call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allocator {
    allocate: Option<AllocateFn>,
    free: Option<FreeFn>,
    user_context: *mut c_void,
}

/// Memory that goes back to the deallocator that was set when it was made.
pub struct Allocation {
    whole: Mem,
    /// A caller's pointer may be aligned to nothing.
    skipped: usize,
    allocator: Allocator,
    context: Arc<dyn Context>,
}

impl Allocator {
    /// Of what it gives: enough for any vector access, and for a tensor map.
    pub const ALIGNMENT: usize = 256;

    /// # Safety
    /// The callbacks may be called with `user_context` for as long as this value, or memory from it, lives.
    pub unsafe fn new(allocate: Option<AllocateFn>, free: Option<FreeFn>, user_context: *mut c_void) -> Self {
        Self { allocate, free, user_context }
    }

    /// A caller's pool would reuse memory at once, so it must not get any back that queued work uses.
    pub fn is_callers(&self) -> bool {
        self.allocate.is_some() || self.free.is_some()
    }

    pub fn allocate(mut self, context: &Arc<dyn Context>, bytes: usize) -> Result<Allocation> {
        if self.user_context.is_null() {
            self.user_context = context.raw();
        }
        let made = |whole, skipped| Allocation { whole, skipped, allocator: self, context: Arc::clone(context) };
        let Some(allocate) = self.allocate else { return Ok(made(context.allocate(bytes)?, 0)) };
        let bytes = bytes + if FLAVOUR.has_pointers { Self::ALIGNMENT } else { 0 };
        let refusal =
            |found: &str| Error::new(Failure::AllocFailed, format!("the allocator returned {found} for {bytes} bytes"));
        let whole = Mem(unsafe { allocate(self.user_context, bytes) });
        if whole.is_null() {
            return Err(refusal("null"));
        }
        let made =
            made(whole, if FLAVOUR.has_pointers { whole.0.cast::<u8>().align_offset(Self::ALIGNMENT) } else { 0 });
        match context.locate(whole, bytes) {
            Ok(found) if found.bytes >= bytes => Ok(made),
            Ok(found) => Err(refusal(&format!("a buffer of {} bytes", found.bytes))),
            Err(error) if error.failure == Failure::BadParm => {
                if self.free.is_none() {
                    made.leak(); // the runtime cannot free it
                }
                Err(refusal(&format!("something that {error},")))
            }
            Err(error) => Err(error),
        }
    }
}

impl Allocation {
    pub fn mem(&self) -> Mem {
        self.whole.after(self.skipped)
    }

    pub fn is_callers(&self) -> bool {
        self.allocator.is_callers()
    }

    pub fn waits_to_free(&self) -> bool {
        self.allocator.free.is_none() && self.context.waits_to_free()
    }

    fn leak(mut self) {
        self.whole = Mem::NULL;
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match self.allocator.free {
            _ if self.whole.is_null() => {}
            Some(free) => unsafe { free(self.allocator.user_context, self.whole.0) },
            None => unsafe { self.context.free(self.whole) },
        }
    }
}
