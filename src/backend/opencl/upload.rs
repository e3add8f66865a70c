//! Sends host data to a buffer without waiting for the device.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use opencl_sys::*;

use super::error::{check, Result};
use super::{Mem, Queue};

extern "C" fn free_copy(_: cl_event, _: cl_int, copy: *mut c_void) {
    drop(unsafe { Box::<Vec<u8>>::from_raw(copy.cast()) });
}

impl Mem {
    /// Writes `bytes` to the buffer's start, after all earlier work on the queue. OpenCL reads a copy of them, which
    /// lives until the write has ended.
    pub fn upload(self, queue: &Queue, bytes: &[u8]) -> Result<()> {
        queue.keep_order()?;
        let (copy, mut event) = (bytes.to_vec(), null_mut());
        check("clEnqueueWriteBuffer", unsafe {
            let from = copy.as_ptr().cast();
            clEnqueueWriteBuffer(queue.raw(), self.raw(), CL_FALSE, 0, copy.len(), from, 0, null(), &mut event)
        })?;
        let copy = Box::into_raw(Box::new(copy)).cast();
        unsafe {
            let outcome = check("clSetEventCallback", clSetEventCallback(event, CL_COMPLETE, Some(free_copy), copy));
            if outcome.is_err() {
                clWaitForEvents(1, &event);
                free_copy(event, CL_COMPLETE, copy);
            }
            clReleaseEvent(event);
            outcome
        }
    }
}
