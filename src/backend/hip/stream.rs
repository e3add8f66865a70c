//! A stream, and its events.

use std::ffi::{c_int, c_uint};
use std::ptr::null_mut;
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::context::Context;
use super::graph;
use super::module::Kernel;
use super::runtime::{call, LaunchConfig, Raw, Vendor, NOT_READY};
use crate::backend::{self, own, Argument, Dispatch, Mem, Order, Queue, RawQueue};
use crate::error::{Error, Failure, Result};

/// Both runtimes' limit.
const MOST_ARGUMENT_BYTES: usize = 4096;
const PER_THREAD_STREAM: usize = 2;
const DISABLE_TIMING: c_uint = 2;
/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`, set to 1.
static MAY_OVERLAP: [u64; 9] = [6, 1, 0, 0, 0, 0, 0, 0, 0];

/// The default stream, the legacy one and the one of each thread belong to whichever device is current.
pub fn is_built_in(raw: Raw) -> bool {
    raw.addr() <= PER_THREAD_STREAM
}

pub struct Stream {
    context: Arc<Context>,
    shared: Arc<dyn backend::Context>,
    raw: usize,
}

impl Stream {
    pub fn open(context: Arc<Context>, raw: Raw) -> Result<Box<dyn Queue>> {
        graph::free_what_is_orphaned();
        Ok(Box::new(Self { shared: context.clone(), context, raw: raw.addr() }))
    }

    fn with(&self, raw: usize) -> Box<dyn Queue> {
        Box::new(Self { context: Arc::clone(&self.context), shared: Arc::clone(&self.shared), raw })
    }

    /// The capture's id and its graph.
    fn capture(&self) -> Result<Option<(u64, Raw)>> {
        let (mut status, mut id, mut graph): (c_int, _, _) = (0, 0, null_mut());
        self.context.within(|| {
            call!(
                self.context.runtime,
                capture_info(self.raw(), &mut status, &mut id, &mut graph, null_mut(), null_mut())
            )
        })?;
        Ok((status != 0).then_some((id, graph)))
    }

    /// Waiting would spoil the caller's graph.
    fn require_no_capture(&self) -> Result<()> {
        let why =
            "the stream is being captured into a graph, but this call must wait for it: make it before the capture";
        self.capture()?.map_or(Ok(()), |_| Err(Error::new(Failure::UnsupportedOp, why)))
    }

    /// The context is current.
    fn record(&self, flags: c_uint) -> Result<Marker> {
        let (runtime, mut raw) = (self.context.runtime, null_mut());
        call!(runtime, create_event(&mut raw, flags))?;
        let marker = Marker { context: Arc::clone(&self.context), raw: raw.addr() };
        call!(runtime, record_event(raw, self.raw())).map(|()| marker)
    }
}

impl Queue for Stream {
    fn raw(&self) -> RawQueue {
        self.raw as Raw
    }

    fn context(&self) -> &Arc<dyn backend::Context> {
        &self.shared
    }

    unsafe fn redirected(&self, raw: RawQueue) -> Result<Box<dyn Queue>> {
        if !is_built_in(raw) {
            self.context.require_stream(raw)?;
        }
        Ok(self.with(raw.addr()))
    }

    fn for_timing(&self) -> Result<Box<dyn Queue>> {
        Ok(self.with(self.raw))
    }

    fn order(&self) -> Result<Order> {
        let queue = if self.raw == PER_THREAD_STREAM { unsafe { libc::gettid() as usize * 2 + 1 } } else { self.raw };
        Ok(Order { queue, capture: self.capture()?.map(|(id, _)| id) })
    }

    fn launch(
        &self,
        kernel: &dyn backend::Kernel,
        Dispatch { groups, group_size, arguments }: Dispatch,
        is_timed: bool,
    ) -> Result<Option<Box<dyn backend::Event>>> {
        // The arguments go as one block, each at its own alignment.
        let mut block = ArrayVec::<u8, MOST_ARGUMENT_BYTES>::new();
        let mut append = |bytes: &[u8], alignment: usize| {
            while block.len() & (alignment - 1) != 0 {
                block.try_extend_from_slice(&[0])?;
            }
            // Nearly all are words, for which a call of `memcpy` would take longer.
            match *bytes {
                [a, b, c, d] => block.try_extend_from_slice(&[a, b, c, d]),
                [a, b, c, d, e, f, g, h] => block.try_extend_from_slice(&[a, b, c, d, e, f, g, h]),
                _ => block.try_extend_from_slice(bytes),
            }
        };
        for argument in arguments {
            match argument {
                Argument::Buffer(mem) => append(&mem.raw().addr().to_ne_bytes(), align_of::<Raw>()),
                Argument::Value { bytes, alignment } => append(bytes, alignment),
            }
            .expect("no kernel has so many arguments");
        }
        let (runtime, kernel, mut size) = (self.context.runtime, own::<Kernel>(kernel), block.len());
        let end = if matches!(runtime.vendor, Vendor::Amd(_)) { 3 } else { 0 };
        let mut extra: [Raw; 5] = [1 as _, block.as_mut_ptr().cast(), 2 as _, (&raw mut size).cast(), end as _];
        let ([x, y, z], threads) = (groups.map(|count| count as c_uint), group_size as c_uint);
        let (function, local_bytes, extra) = (kernel.raw as Raw, kernel.dynamic_local_bytes, extra.as_mut_ptr());
        if is_timed {
            self.require_no_capture()?;
        }
        self.context.within(|| {
            let start = is_timed.then(|| self.record(0)).transpose()?;
            if let Some(launch) = runtime.launch_with_attributes.filter(|_| kernel.overlaps) {
                let (grid, block, stream) = ([x, y, z], [threads, 1, 1], self.raw());
                let config =
                    LaunchConfig { grid, block, local_bytes, stream, attributes: &MAY_OVERLAP, attribute_count: 1 };
                runtime.check("cuLaunchKernelEx", unsafe { launch(&config, function, null_mut(), extra) })?;
            } else {
                call!(runtime, launch(function, x, y, z, threads, 1, 1, local_bytes, self.raw(), null_mut(), extra))?;
            }
            start.map(|start| Ok(Box::new(Event { start: Some(start), end: self.record(0)? }) as _)).transpose()
        })
    }

    fn end_call(&self) -> Result<()> {
        Ok(())
    }

    fn fence(&self) -> Result<Option<Box<dyn backend::Event>>> {
        Ok(Some(Box::new(Event { start: None, end: self.context.within(|| self.record(DISABLE_TIMING))? })))
    }

    fn finish(&self) -> Result<()> {
        self.require_no_capture()?;
        self.context.beside_capture(|| call!(self.context.runtime, finish(self.raw())))
    }

    fn write(&self, mem: Mem, offset: usize, from: &[u8]) -> Result<()> {
        self.require_no_capture()?;
        self.upload(mem.after(offset), from).and_then(|()| self.finish())
    }

    fn read(&self, mem: Mem, offset: usize, to: &mut [u8]) -> Result<()> {
        self.require_no_capture()?;
        let from = mem.after(offset).raw();
        self.context.within(|| call!(self.context.runtime, download(to.as_mut_ptr(), from, to.len(), self.raw())))?;
        self.finish()
    }

    /// Both runtimes have copied pageable memory by the time that they return. A graph reads it at each replay.
    fn upload(&self, mem: Mem, from: &[u8]) -> Result<()> {
        let (copy, runtime) = (from.to_vec(), self.context.runtime);
        self.context.within(|| call!(runtime, upload(mem.raw(), copy.as_ptr(), copy.len(), self.raw())))?;
        self.capture()?.map_or(Ok(()), |(_, graph)| graph::give(&self.context, graph, Box::new(copy)))
    }

    fn fill(&self, mem: Mem, offset: usize, bytes: usize, value: u8) -> Result<()> {
        self.context.within(|| call!(self.context.runtime, fill(mem.after(offset).raw(), value, bytes, self.raw())))
    }

    fn allocate_for_graph(&self, bytes: usize) -> Result<Mem> {
        graph::free_what_is_orphaned();
        let allocation = backend::Allocator::default().allocate(&self.shared, bytes)?;
        let (mem, (_, graph)) = (allocation.mem(), self.capture()?.expect("it is being captured"));
        graph::give(&self.context, graph, Box::new(allocation)).map(|()| mem)
    }
}

struct Marker {
    context: Arc<Context>,
    raw: usize,
}

impl Drop for Marker {
    fn drop(&mut self) {
        _ = self.context.within(|| call!(self.context.runtime, destroy_event(self.raw as Raw)));
    }
}

struct Event {
    start: Option<Marker>,
    end: Marker,
}

impl backend::Event for Event {
    fn wait(&self) -> Result<()> {
        let Marker { context, raw } = &self.end;
        context.beside_capture(|| call!(context.runtime, wait_event(*raw as Raw)))
    }

    fn has_ended(&self) -> Result<bool> {
        let Marker { context, raw } = &self.end;
        let code = context.beside_capture(|| Ok(unsafe { (context.runtime.table.query_event.call)(*raw as Raw) }))?;
        if code == NOT_READY {
            context.runtime.forget_error();
        }
        Ok(code != NOT_READY)
    }

    fn milliseconds_until(&self, last: &dyn backend::Event) -> Result<f64> {
        let (Marker { context, raw }, mut time) = (self.start.as_ref().expect("a timed launch"), 0f32);
        let end = own::<Self>(last).end.raw as Raw;
        context.within(|| call!(context.runtime, elapsed(&mut time, *raw as Raw, end))).map(|()| time.into())
    }
}
