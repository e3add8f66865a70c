//! The ways to build and launch kernels. A [`Queue`] is all that the runtime sees of one.
#![allow(unsafe_code)]

mod assembler;
#[cfg(feature = "hip")]
mod extents;
mod fork;
#[cfg(feature = "hip")]
mod hip;
mod library;
mod memory;
mod nvvm;
mod opencl;
mod properties;
mod ptx_edits;

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

pub use fork::require_same_process;
#[cfg(feature = "hip")]
pub use hip::{current_queue, devices, queue_on, FLAVOUR};
pub use memory::{Allocation, Allocator, Location, Mem};
#[cfg(not(feature = "hip"))]
pub use opencl::flavour::{current_queue, devices, queue_on, FLAVOUR};
pub use properties::{DeviceClass, DeviceProperties, Layout, MatrixUnits};
pub use ptx_edits::PtxEdits;

use crate::error::Result;

/// What tells the library's two builds apart.
pub struct Flavour {
    pub name: &'static str,
    /// Tensors are addresses, and queues are streams. Otherwise both are objects.
    pub has_pointers: bool,
    /// What a tensor must be, and what to install if there is no device.
    pub memory: &'static str,
    pub advice: &'static str,
}

/// A `cl_command_queue`, or a stream.
pub type RawQueue = *mut c_void;

/// A device on which a queue can be opened.
pub struct Device {
    /// Its platform's index, and its own within that.
    pub position: (usize, usize),
    pub properties: DeviceProperties,
    /// The calling thread has chosen it through its runtime.
    pub is_current: bool,
    pub open: Box<dyn Fn() -> Result<Box<dyn Queue>>>,
}

/// One device's memory and compiler. Handles share it.
pub trait Context: Send + Sync {
    /// Equal where modules can be shared, for as long as this lives.
    fn identity(&self) -> [usize; 2];
    /// What an allocator's callbacks get if the caller has no context of their own.
    fn raw(&self) -> *mut c_void;
    fn properties(&self) -> Result<DeviceProperties>;
    /// Builds OpenCL C.
    fn compile(&self, source: &str, edits: Option<PtxEdits>) -> Result<Box<dyn Module>>;
    /// The same for an NVIDIA GPU, in a way that lets other builds go on meanwhile.
    fn compile_in_parallel(
        &self,
        source: &str,
        edits: Option<PtxEdits>,
        _capability: (u32, u32),
    ) -> Result<Box<dyn Module>> {
        self.compile(source, edits)
    }
    fn load(&self, binary: &[u8]) -> Result<Box<dyn Module>>;
    fn allocate(&self, bytes: usize) -> Result<Mem>;
    /// Queued work may still use the memory.
    ///
    /// # Safety
    /// It came from `allocate`, and no later call uses it.
    unsafe fn free(&self, mem: Mem);
    /// Whether `free` waits for the device.
    fn waits_to_free(&self) -> bool;
    /// `mem` is not null. `BadParm` tells, with no subject, why it is no memory of this context.
    fn locate(&self, mem: Mem, needed: usize) -> Result<Location>;
}

/// Work runs in the order in which it was enqueued.
pub trait Queue: Send {
    fn raw(&self) -> RawQueue;
    fn context(&self) -> &Arc<dyn Context>;
    /// The queue that `miopenSetStream` asks for. `BadParm` has no subject.
    ///
    /// # Safety
    /// `raw` is a live queue or stream, or null.
    unsafe fn redirected(&self, raw: RawQueue) -> Result<Box<dyn Queue>>;
    /// A queue whose launches can be timed, for use once this one has finished.
    fn for_timing(&self) -> Result<Box<dyn Queue>>;
    fn order(&self) -> Result<Order>;

    /// Gives an event if one is wanted, and if the queue can time it.
    fn launch(&self, kernel: &dyn Kernel, launch: Dispatch, is_timed: bool) -> Result<Option<Box<dyn Event>>>;
    /// Follows a call's last launch.
    fn end_call(&self) -> Result<()>;
    /// It ends once the work that has been enqueued so far has. `None` if that is so already.
    fn fence(&self) -> Result<Option<Box<dyn Event>>>;
    fn finish(&self) -> Result<()>;

    /// These two wait.
    fn write(&self, mem: Mem, offset: usize, from: &[u8]) -> Result<()>;
    fn read(&self, mem: Mem, offset: usize, to: &mut [u8]) -> Result<()>;
    /// These two do not.
    fn upload(&self, mem: Mem, from: &[u8]) -> Result<()>;
    fn fill(&self, mem: Mem, offset: usize, bytes: usize, value: u8) -> Result<()>;
    /// Memory that lives as long as the graph that is being captured.
    fn allocate_for_graph(&self, _bytes: usize) -> Result<Mem> {
        unreachable!("only a stream is captured")
    }
}

/// Work that is enqueued under equal values never runs side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    pub queue: usize,
    /// The graph into which the work is captured, if it is.
    pub capture: Option<u64>,
}

pub struct Dispatch<'a> {
    pub groups: [usize; 3],
    pub group_size: usize,
    pub arguments: &'a mut dyn Iterator<Item = Argument<'a>>,
}

pub enum Argument<'a> {
    Buffer(Mem),
    Value { bytes: &'a [u8], alignment: usize },
}

pub trait Module: Send + Sync {
    /// What `Context::load` takes; empty if there is none.
    fn binary(&self) -> Result<Vec<u8>>;
    fn log(&self) -> String;
    fn kernel(&self, name: &str) -> Result<Box<dyn Kernel>>;
}

/// Only one thread at a time launches it.
pub trait Kernel: Any + Send + Sync {
    /// The most work-items in a group, and the bytes of local memory that it takes.
    fn limits(&self) -> Result<[usize; 2]>;
}

pub trait Event: Any + Send {
    fn wait(&self) -> Result<()>;
    /// Well or badly.
    fn has_ended(&self) -> Result<bool>;
    /// From the start of this timed launch to the end of `last`. Both have ended.
    fn milliseconds_until(&self, last: &dyn Event) -> Result<f64>;
}

/// A back end only ever gets its own kernels and events back.
fn own<T: Any>(object: &dyn Any) -> &T {
    object.downcast_ref().expect("made by this back end")
}
