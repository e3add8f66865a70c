//! Command queues and events.

use std::ptr::{null, null_mut};

use super::api::*;
use super::context::Context;
use super::error::{check, create};
use super::info;
use super::program::Kernel;
use crate::backend::{self, own, Argument, Dispatch};
use crate::error::Result;

/// It holds one reference.
pub struct CommandQueue {
    pub raw: cl_command_queue,
    pub properties: cl_command_queue_properties,
}

pub struct Event(pub cl_event);

// SAFETY: OpenCL's calls on both are thread-safe.
unsafe impl Send for CommandQueue {}
unsafe impl Send for Event {}

impl CommandQueue {
    /// In order, with profiling.
    pub fn new(context: &Context) -> Result<Self> {
        let properties = CL_QUEUE_PROFILING_ENABLE;
        let raw = create("clCreateCommandQueue", |code| unsafe {
            clCreateCommandQueue(context.raw, context.device.0, properties, code)
        })?;
        Ok(Self { raw, properties })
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
        kernel: &dyn backend::Kernel,
        Dispatch { groups, group_size, arguments }: Dispatch,
        is_timed: bool,
    ) -> Result<Option<Box<dyn backend::Event>>> {
        let kernel = own::<Kernel>(kernel).raw;
        for (argument, index) in arguments.zip(0..) {
            let code = match argument {
                #[cfg(feature = "hip")]
                Argument::Buffer(mem) if !mem.is_null() => unsafe {
                    clSetKernelArgSVMPointer(kernel, index, mem.raw())
                },
                Argument::Buffer(mem) => unsafe {
                    clSetKernelArg(kernel, index, size_of::<cl_mem>(), std::ptr::from_ref(&mem.raw()).cast())
                },
                Argument::Value { bytes, .. } => unsafe {
                    clSetKernelArg(kernel, index, bytes.len(), bytes.as_ptr().cast())
                },
            };
            check("clSetKernelArg", code)?;
        }
        self.keep_order()?;
        let (global, local) = ([groups[0] * group_size, groups[1], groups[2]], [group_size, 1, 1]);
        let (is_timed, mut event) = (is_timed && self.properties & CL_QUEUE_PROFILING_ENABLE != 0, null_mut());
        let event_out = if is_timed { &raw mut event } else { null_mut() };
        check("clEnqueueNDRangeKernel", unsafe {
            clEnqueueNDRangeKernel(self.raw, kernel, 3, null(), global.as_ptr(), local.as_ptr(), 0, null(), event_out)
        })?;
        Ok(is_timed.then(|| Box::new(Event(event)) as _))
    }

    pub fn finish(&self) -> Result<()> {
        check("clFinish", unsafe { clFinish(self.raw) })
    }
}

impl backend::Event for Event {
    fn wait(&self) -> Result<()> {
        check("clWaitForEvents", unsafe { clWaitForEvents(1, &self.0) })
    }

    fn has_ended(&self) -> Result<bool> {
        let status: cl_int = info::value("clGetEventInfo", |size, to, got| unsafe {
            clGetEventInfo(self.0, CL_EVENT_COMMAND_EXECUTION_STATUS, size, to, got)
        })?;
        Ok(status <= CL_COMPLETE)
    }

    fn milliseconds_until(&self, last: &dyn backend::Event) -> Result<f64> {
        let nanoseconds = |event: &Self, name| {
            info::value::<u64>("clGetEventProfilingInfo", |size, to, got| unsafe {
                clGetEventProfilingInfo(event.0, name, size, to, got)
            })
        };
        let start = nanoseconds(self, CL_PROFILING_COMMAND_START)?;
        Ok(nanoseconds(own(last), CL_PROFILING_COMMAND_END)?.saturating_sub(start) as f64 / 1e6)
    }
}

impl Drop for CommandQueue {
    fn drop(&mut self) {
        unsafe { clReleaseCommandQueue(self.raw) };
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        unsafe { clReleaseEvent(self.0) };
    }
}
