//! Contexts, command queues and events.

use std::ptr::{null, null_mut};

use opencl_sys::*;

use super::error::{check, create, Result};
use super::{icd, info, Device, Kernel};

#[derive(Debug, PartialEq, Eq)]
pub struct Context(cl_context);

#[derive(Debug)]
pub struct Queue {
    raw: cl_command_queue,
    context: Context,
    device: Device,
    properties: cl_command_queue_properties,
}

#[derive(Debug)]
pub struct Event(cl_event);

// SAFETY: OpenCL's calls on a context are thread-safe.
unsafe impl Send for Context {}
unsafe impl Sync for Context {}

impl Context {
    pub fn new(device: Device) -> Result<Self> {
        create("clCreateContext", |code| unsafe { clCreateContext(null(), 1, &device.0, None, null_mut(), code) })
            .map(Self)
    }

    pub fn raw(&self) -> cl_context {
        self.0
    }

    pub fn try_clone(&self) -> Result<Self> {
        unsafe { Self::retained(self.0) }
    }

    unsafe fn retained(raw: cl_context) -> Result<Self> {
        check("clRetainContext", clRetainContext(raw)).map(|()| Self(raw))
    }
}

impl Queue {
    /// An in-order queue with profiling.
    pub fn new(context: &Context, device: Device) -> Result<Self> {
        let context = context.try_clone()?;
        let properties = CL_QUEUE_PROFILING_ENABLE;
        let raw = create("clCreateCommandQueue", |code| unsafe {
            clCreateCommandQueue(context.0, device.0, properties, code)
        })?;
        Ok(Self { raw, context, device, properties })
    }

    /// Takes a reference of our own to a caller's queue, and to its context.
    ///
    /// # Safety
    /// `raw` is a live queue, or points to memory that is no OpenCL object.
    pub unsafe fn retained(raw: cl_command_queue) -> Result<Self> {
        const CALL: &str = "clGetCommandQueueInfo";
        icd::require_object(raw)?;
        let query = |name| move |size, to, got| clGetCommandQueueInfo(raw, name, size, to, got);
        let device = Device(info::value(CALL, query(CL_QUEUE_DEVICE))?);
        let properties = info::value(CALL, query(CL_QUEUE_PROPERTIES))?;
        let context = Context::retained(info::value(CALL, query(CL_QUEUE_CONTEXT))?)?;
        check("clRetainCommandQueue", clRetainCommandQueue(raw))?;
        Ok(Self { raw, context, device, properties })
    }

    pub fn raw(&self) -> cl_command_queue {
        self.raw
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn has_profiling(&self) -> bool {
        self.properties & CL_QUEUE_PROFILING_ENABLE != 0
    }

    /// Makes later commands wait for earlier ones, which an in-order queue does by itself.
    pub fn keep_order(&self) -> Result<()> {
        if self.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0 {
            return Ok(());
        }
        check("clEnqueueBarrierWithWaitList", unsafe { clEnqueueBarrierWithWaitList(self.raw, 0, null(), null_mut()) })
    }

    pub fn launch(
        &self,
        kernel: &Kernel,
        global: &[usize; 3],
        local: &[usize; 3],
        want_event: bool,
    ) -> Result<Option<Event>> {
        let mut event = null_mut();
        let event_out = if want_event { &raw mut event } else { null_mut() };
        check("clEnqueueNDRangeKernel", unsafe {
            clEnqueueNDRangeKernel(
                self.raw,
                kernel.raw(),
                3,
                null(),
                global.as_ptr(),
                local.as_ptr(),
                0,
                null(),
                event_out,
            )
        })?;
        Ok(want_event.then(|| Event(event)))
    }

    pub fn flush(&self) -> Result<()> {
        check("clFlush", unsafe { clFlush(self.raw) })
    }

    pub fn finish(&self) -> Result<()> {
        check("clFinish", unsafe { clFinish(self.raw) })
    }
}

impl Event {
    pub fn wait(&self) -> Result<()> {
        check("clWaitForEvents", unsafe { clWaitForEvents(1, &self.0) })
    }

    /// True once the command has ended, well or badly.
    pub fn has_ended(&self) -> Result<bool> {
        let status: cl_int = info::value("clGetEventInfo", |size, to, got| unsafe {
            clGetEventInfo(self.0, CL_EVENT_COMMAND_EXECUTION_STATUS, size, to, got)
        })?;
        Ok(status <= CL_COMPLETE)
    }

    /// Device time from the start of this command to the end of `last`. Both have ended on a profiling queue.
    pub fn milliseconds_until(&self, last: &Event) -> Result<f64> {
        let nanoseconds = |event: &Event, name| {
            info::value::<u64>("clGetEventProfilingInfo", |size, to, got| unsafe {
                clGetEventProfilingInfo(event.0, name, size, to, got)
            })
        };
        let start = nanoseconds(self, CL_PROFILING_COMMAND_START)?;
        Ok(nanoseconds(last, CL_PROFILING_COMMAND_END)?.saturating_sub(start) as f64 / 1e6)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        unsafe { clReleaseContext(self.0) };
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        unsafe { clReleaseCommandQueue(self.raw) };
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        unsafe { clReleaseEvent(self.0) };
    }
}
