//! A CUDA context, or a HIP device.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use parking_lot::Mutex;

use super::module::Module;
use super::runtime::{call, Raw, Runtime, Vendor};
use super::scope::{current_cuda, current_ordinal, Scope};
use super::{binary, device};
use crate::backend::extents::{self, Ranges};
use crate::backend::{self, DeviceProperties, Location, Mem, PtxEdits};
use crate::error::{Error, Failure, Result};

// Attributes of a pointer.
const DEVICE_POINTER: c_int = 3;
const RANGE_START: c_int = 11;
const RANGE_SIZE: c_int = 12;

pub struct Context {
    scope: Scope,
    /// On NVIDIA, one that no other context has had. A reset gives the primary context a new one.
    id: u64,
    /// The device can reach all of the host's memory, and as fast as its own, so no pointer can be refused.
    reaches_host: bool,
    /// Memory that the runtime has vouched for. A stale entry only lets a bad pointer through.
    known: Mutex<Ranges>,
}

impl std::ops::Deref for Context {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl Context {
    /// The thread's current context if that is the device's, or else the primary one, which CUDA's runtime uses.
    pub fn of_device(runtime: &'static Runtime, ordinal: c_int) -> Result<Arc<Self>> {
        let mut raw = current_cuda(runtime)?;
        if let Vendor::Nvidia(cuda) = &runtime.vendor {
            if raw.is_null() || current_ordinal(runtime)? != ordinal {
                // It is never released, since its modules are kept.
                runtime
                    .check("cuDevicePrimaryCtxRetain", unsafe { (cuda.DevicePrimaryCtxRetain)(&mut raw, ordinal) })?;
            }
        }
        Self::new(runtime, ordinal, raw)
    }

    /// # Safety
    /// `stream` is a live stream that the caller has created.
    pub unsafe fn of_stream(runtime: &'static Runtime, stream: Raw) -> Result<Arc<Self>> {
        let (ordinal, raw) = owner(runtime, stream)?;
        let ordinal = match raw.is_null() {
            true => ordinal,
            false => Scope { runtime, ordinal, cuda: raw.addr() }.within(|| current_ordinal(runtime))?,
        };
        Self::new(runtime, ordinal, raw)
    }

    /// # Safety
    /// As for `of_stream`.
    pub unsafe fn require_stream(&self, stream: Raw) -> Result<()> {
        let (ordinal, raw) = owner(self.runtime, stream)?;
        if (raw.is_null() && ordinal == self.ordinal) || (!raw.is_null() && raw.addr() == self.cuda) {
            return Ok(());
        }
        let why =
            format_args!("belongs to another device or context, but must be of the handle's, on GPU {}", self.ordinal);
        Err(Error::new(Failure::BadParm, why))
    }

    fn new(runtime: &'static Runtime, ordinal: c_int, raw: Raw) -> Result<Arc<Self>> {
        let mut id = 0;
        if let Vendor::Nvidia(cuda) = &runtime.vendor {
            runtime.check("cuCtxGetId", unsafe { (cuda.CtxGetId)(raw, &mut id) })?;
        }
        let reaches_host = device::attribute(runtime, ordinal, device::USES_HOST_PAGE_TABLES).is_ok_and(|it| it != 0);
        Ok(Arc::new(Self {
            scope: Scope { runtime, ordinal, cuda: raw.addr() },
            id,
            reaches_host,
            known: Mutex::default(),
        }))
    }

    /// Where the allocation that holds an address starts and ends. `None` if the device cannot reach it.
    fn range_of(&self, address: usize) -> Result<Option<[usize; 2]>> {
        let attribute = |which| {
            let (function, mut value) = (&self.runtime.table.pointer_attribute, 0);
            let code = unsafe { (function.call)(&mut value, which, address as Raw) };
            // Only an invalid value or device pointer is the pointer's fault.
            self.runtime.check(function.name, code).map(|()| value).or_else(|error| match code {
                1 | 17 => Ok(0),
                _ => Err(error),
            })
        };
        if attribute(DEVICE_POINTER)? == 0 {
            return Ok(None);
        }
        let [start, size] = [RANGE_START, RANGE_SIZE].map(|which| attribute(which).unwrap_or(0));
        Ok(Some(if (start..start + size).contains(&address) { [start, start + size] } else { [address, address + 1] }))
    }
}

/// A stream's device on AMD, or its context on NVIDIA.
unsafe fn owner(runtime: &Runtime, stream: Raw) -> Result<(c_int, Raw)> {
    let mut raw = null_mut();
    let found = match &runtime.vendor {
        Vendor::Amd(hip) => Some((hip.GetStreamDeviceId)(stream)).filter(|&ordinal| ordinal >= 0),
        Vendor::Nvidia(cuda) => ((cuda.StreamGetCtx)(stream, &mut raw) == 0).then_some(0),
    };
    let no_stream = || Error::new(Failure::BadParm, format_args!("is {stream:p}, but must be null or a live stream"));
    Ok((found.ok_or_else(no_stream)?, raw))
}

impl backend::Context for Context {
    fn identity(&self) -> [usize; 2] {
        [self.ordinal as usize, self.id as usize]
    }

    fn raw(&self) -> *mut c_void {
        null_mut()
    }

    fn properties(&self) -> Result<DeviceProperties> {
        device::properties(self.runtime, self.ordinal)
    }

    fn compile(&self, source: &str, edits: Option<PtxEdits>) -> Result<Box<dyn backend::Module>> {
        let (binary, log) = binary::build(self.runtime, &device::target(self.runtime, self.ordinal)?, source, edits)?;
        Module::load(self.scope, binary, log)
    }

    fn load(&self, binary: &[u8]) -> Result<Box<dyn backend::Module>> {
        Module::load(self.scope, binary.to_vec(), String::new())
    }

    fn allocate(&self, bytes: usize) -> Result<Mem> {
        let mut raw = null_mut();
        self.beside_capture(|| call!(self.runtime, allocate(&mut raw, bytes)))?;
        Ok(extents::add(raw, bytes))
    }

    /// Both runtimes first wait for the work that is queued on the device.
    unsafe fn free(&self, mem: Mem) {
        extents::remove(mem);
        // At exit the runtime may be gone already.
        let function = &self.runtime.table.free;
        _ = self.beside_capture(|| self.runtime.check(function.name, (function.call)(mem.raw())));
    }

    fn waits_to_free(&self) -> bool {
        true
    }

    fn locate(&self, mem: Mem, needed: usize) -> Result<Location> {
        let (start, mut known) = (mem.raw().addr(), self.known.lock());
        let located = |bytes| Ok(Location { allocation: 0, offset: start, bytes });
        let vouched = known.left_after(start).filter(|&bytes| bytes >= needed);
        if vouched.is_some() || needed == 0 || self.reaches_host {
            return located(extents::left_after(mem).unwrap_or(needed));
        }
        self.within(|| {
            let Some([first, end]) = self.range_of(start)? else {
                let why =
                    format_args!("is {start:#x}, which GPU {} cannot reach, but must be device memory", self.ordinal);
                return Err(Error::new(Failure::BadParm, why));
            };
            // A tensor may span several mappings of one reserved range.
            let last = start.saturating_add(needed - 1);
            let end = if last < end { end } else { self.range_of(last)?.map_or(end, |[_, end]| end) };
            known.insert(first, end);
            located(extents::left_after(mem).unwrap_or(end - start))
        })
    }
}
