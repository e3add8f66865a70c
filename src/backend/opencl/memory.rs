//! Device buffers: borrowed from the caller, or made through an allocator.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use opencl_sys::*;

use super::error::{check, create, Error, Result};
use super::{icd, info, Context, Queue};

/// A borrowed buffer, or null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mem(cl_mem);

/// Where a buffer's bytes lie.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// The same for a buffer and its sub-buffers, and for all buffers in the caller's host memory.
    pub allocation: usize,
    pub offset: usize,
    pub bytes: usize,
}

impl Mem {
    pub const NULL: Self = Self(null_mut());

    /// # Safety
    /// `raw` is null, or stays alive while the result is used. Unless it is a buffer, only `locate` is called.
    pub unsafe fn from_raw(raw: *const c_void) -> Self {
        Self(raw.cast_mut())
    }

    /// A buffer that lives until `free`.
    pub fn new(queue: &Queue, bytes: usize) -> Result<Self> {
        create_buffer(queue.context(), bytes).map(Self)
    }

    /// # Safety
    /// It came from `new`, and is not used again.
    pub unsafe fn free(self, _: &Queue) -> Result<()> {
        check("clReleaseMemObject", clReleaseMemObject(self.0))
    }

    pub fn raw(self) -> cl_mem {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    fn info<T: Copy + Default>(self, name: cl_mem_info) -> Result<T> {
        info::value("clGetMemObjectInfo", |size, to, got| unsafe { clGetMemObjectInfo(self.0, name, size, to, got) })
    }

    /// Fails if this, which is not null, is no buffer.
    pub fn locate(self) -> Result<Location> {
        unsafe { icd::require_object(self.0) }?;
        let (bytes, parent) = (self.info(CL_MEM_SIZE)?, Self(self.info(CL_MEM_ASSOCIATED_MEMOBJECT)?));
        let (whole, offset) = if parent.is_null() { (self, 0) } else { (parent, self.info(CL_MEM_OFFSET)?) };
        Ok(match whole.info::<usize>(CL_MEM_HOST_PTR)? {
            0 => Location { allocation: whole.0 as usize, offset, bytes },
            address => Location { allocation: 0, offset: address + offset, bytes },
        })
    }

    pub fn belongs_to(self, context: &Context) -> Result<bool> {
        Ok(self.info::<cl_context>(CL_MEM_CONTEXT)? == context.raw())
    }

    /// Copies host bytes to `offset`, after all earlier work on the queue, and waits.
    pub fn write(self, queue: &Queue, offset: usize, from: &[u8]) -> Result<()> {
        queue.keep_order()?;
        let (raw, bytes, from) = (queue.raw(), from.len(), from.as_ptr().cast());
        check("clEnqueueWriteBuffer", unsafe {
            clEnqueueWriteBuffer(raw, self.0, CL_TRUE, offset, bytes, from, 0, null(), null_mut())
        })?;
        queue.finish()
    }

    pub fn fill(self, queue: &Queue, offset: usize, bytes: usize, value: u8) -> Result<()> {
        queue.keep_order()?;
        // Some implementations copy the pattern once for each time that it fits.
        let pattern = [value; 128];
        let width = 1 << (offset | bytes | pattern.len()).trailing_zeros();
        check("clEnqueueFillBuffer", unsafe {
            let pattern = pattern.as_ptr().cast();
            clEnqueueFillBuffer(queue.raw(), self.0, pattern, width, offset, bytes, 0, null(), null_mut())
        })?;
        queue.keep_order()
    }

    /// Copies `to.len()` bytes from `offset` to the host, after all earlier work on the queue.
    pub fn read(self, queue: &Queue, offset: usize, to: &mut [u8]) -> Result<()> {
        queue.keep_order()?;
        check("clEnqueueReadBuffer", unsafe {
            clEnqueueReadBuffer(
                queue.raw(),
                self.0,
                CL_TRUE,
                offset,
                to.len(),
                to.as_mut_ptr().cast(),
                0,
                null(),
                null_mut(),
            )
        })
    }
}

fn create_buffer(context: &Context, bytes: usize) -> Result<cl_mem> {
    create("clCreateBuffer", |code| unsafe {
        clCreateBuffer(context.raw(), CL_MEM_READ_WRITE, bytes, null_mut(), code)
    })
}

type AllocateFn = unsafe extern "C" fn(context: *mut c_void, bytes: usize) -> *mut c_void;
type FreeFn = unsafe extern "C" fn(context: *mut c_void, memory: *mut c_void);

/// The caller's callbacks. Each one that is absent means the plain OpenCL call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allocator {
    allocate: Option<AllocateFn>,
    free: Option<FreeFn>,
    user_context: *mut c_void,
}

/// A buffer that goes back to the deallocator that was set when it was made.
#[derive(Debug)]
pub struct Allocation {
    mem: Mem,
    bytes: usize,
    free: Option<FreeFn>,
    free_context: *mut c_void,
    from_caller: bool,
}

impl Allocator {
    /// # Safety
    /// The callbacks may be called with `user_context` for as long as this value, or a buffer from it, lives.
    pub unsafe fn new(allocate: Option<AllocateFn>, free: Option<FreeFn>, user_context: *mut c_void) -> Self {
        Self { allocate, free, user_context }
    }

    pub fn allocate(&self, context: &Context, bytes: usize) -> Result<Allocation> {
        let callback_context = if self.user_context.is_null() { context.raw() } else { self.user_context };
        let raw = match self.allocate {
            Some(allocate) => unsafe { allocate(callback_context, bytes) },
            None => create_buffer(context, bytes)?,
        };
        let refusal = |found: &str| Error::Allocator { bytes, found: found.into() };
        if raw.is_null() {
            return Err(refusal("null"));
        }
        let from_caller = self.allocate.is_some() || self.free.is_some();
        let made = Allocation { mem: Mem(raw), bytes, free: self.free, free_context: callback_context, from_caller };
        if self.allocate.is_none() {
            return Ok(made);
        }
        match made.mem.locate() {
            Err(Error::NoObject(address)) => {
                if self.free.is_none() {
                    std::mem::forget(made); // OpenCL cannot release it
                }
                Err(refusal(&format!("{address:#x}, which is no cl_mem,")))
            }
            Err(error) => Err(error),
            Ok(found) if found.bytes < bytes => Err(refusal(&format!("a buffer of {} bytes", found.bytes))),
            Ok(_) if !made.mem.belongs_to(context)? => Err(refusal("a buffer of another cl_context than the handle's")),
            Ok(_) => Ok(made),
        }
    }
}

impl Allocation {
    pub fn mem(&self) -> Mem {
        self.mem
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// OpenCL keeps a released buffer until queued work is done with it; a caller's pool would reuse it at once.
    pub fn must_outlive_its_work(&self) -> bool {
        self.from_caller
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match self.free {
            Some(free) => unsafe { free(self.free_context, self.mem.0) },
            None => _ = unsafe { clReleaseMemObject(self.mem.0) },
        }
    }
}
