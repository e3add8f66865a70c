//! The HIP flavour: pointers and streams, through AMD's runtime or NVIDIA's driver, or else on a CPU.

mod binary;
mod comgr;
mod context;
mod device;
mod graph;
mod module;
mod ptx;
mod runtime;
mod scope;
mod stream;

use std::ptr::null_mut;

use super::opencl::host;
use super::{require_same_process, Device, Flavour, Queue, RawQueue};
use crate::error::Result;
use context::Context;
use runtime::{Runtime, Vendor};
use stream::Stream;

pub const FLAVOUR: Flavour = Flavour {
    name: "HIP",
    has_pointers: true,
    memory: "device memory",
    advice: "no device is available; install NVIDIA's driver (libcuda.so.1), ROCm's runtime (hip-runtime-amd), \
             or PoCL (pocl-opencl-icd) to run on the CPU",
};

/// The GPUs are the first platform, and the CPUs follow.
pub fn devices() -> Result<Vec<Device>> {
    require_same_process()?;
    let mut devices = Vec::new();
    if let Some(runtime) = Runtime::get().inspect_err(|why| log::warn!("there is no GPU: {why}")).unwrap_or(None) {
        let current = scope::current_ordinal(runtime)?;
        for ordinal in 0..runtime.device_count {
            devices.push(Device {
                position: (0, ordinal as usize),
                properties: device::properties(runtime, ordinal)?,
                is_current: ordinal == current,
                open: Box::new(move || Stream::open(Context::of_device(runtime, ordinal)?, null_mut())),
            });
        }
        if matches!(runtime.vendor, Vendor::Amd(_)) && comgr::get(runtime).is_ok_and(|it| it.shares_llvm) {
            log::info!("there is no CPU device: this build of ROCm's compiler cannot share a process with PoCL");
            return Ok(devices);
        }
    }
    let first_platform = usize::from(!devices.is_empty());
    let cpus = host::devices().inspect_err(|why| log::info!("there is no CPU device: {why}")).unwrap_or_default();
    devices.extend(
        cpus.into_iter().map(|cpu| Device { position: (first_platform + cpu.position.0, cpu.position.1), ..cpu }),
    );
    Ok(devices)
}

/// The default stream of the calling thread's GPU, if there is any GPU.
pub fn current_queue() -> Result<Option<Box<dyn Queue>>> {
    require_same_process()?;
    let open = |runtime| Stream::open(Context::of_device(runtime, scope::current_ordinal(runtime)?)?, null_mut());
    Runtime::get()?.map(open).transpose()
}

/// `None` for the streams that every device has, and where there is no GPU.
///
/// # Safety
/// `raw` is null or a live stream.
pub unsafe fn queue_on(raw: RawQueue) -> Result<Option<Box<dyn Queue>>> {
    require_same_process()?;
    let runtime = if stream::is_built_in(raw) { None } else { Runtime::get()? };
    runtime.map(|runtime| Stream::open(Context::of_stream(runtime, raw)?, raw)).transpose()
}
