//! From a source to what a module is loaded from, and is cached as: the code, and after it its `Traits`.

use bytemuck::{Pod, Zeroable};

use super::runtime::{Runtime, Vendor};
use super::{comgr, ptx};
use crate::backend::{assembler, nvvm, PtxEdits};
use crate::error::{Error, Failure, Result};

/// What launches must know of a module's kernels.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Traits {
    pub dynamic_local_bytes: u32,
    /// Unless it is 0, they may start before the kernel in front of them has ended.
    pub overlaps: u32,
}

impl Traits {
    pub fn of(binary: &[u8]) -> Result<Self> {
        let end = binary.last_chunk::<{ size_of::<Self>() }>().map(|end| bytemuck::pod_read_unaligned(end));
        end.ok_or_else(|| Error::new(Failure::KernelRefused, "the binary is cut short"))
    }
}

/// Also gives the compiler's log.
pub fn build(runtime: &Runtime, target: &str, source: &str, edits: Option<PtxEdits>) -> Result<(Vec<u8>, String)> {
    let (code, traits, log) = match runtime.vendor {
        Vendor::Amd(_) => {
            let (code, log) = comgr::get(runtime).map_err(Clone::clone)?.compile(source, target)?;
            (code, Traits::default(), log)
        }
        Vendor::Nvidia(_) => {
            let (text, log) = nvvm::get(runtime.folder.as_slice()).map_err(Clone::clone)?.compile(source, target)?;
            let (text, dynamic_local_bytes) = ptx::for_cuda(text, edits)?;
            let overlapping = runtime.launch_with_attributes.and_then(|_| ptx::overlapping(&text));
            let traits = Traits { dynamic_local_bytes, overlaps: overlapping.is_some().into() };
            let (text, suffix) =
                (overlapping.unwrap_or(text), if edits.is_some_and(|it| it.is_sm90a) { "a" } else { "" });
            let code = match assembler::get(runtime.folder.as_slice()) {
                Some(assembler) => assembler.assemble(&text, &format!("{target}{suffix}"), &[])?,
                None => (text + "\0").into_bytes(),
            };
            (code, traits, log)
        }
    };
    Ok(([&code, bytemuck::bytes_of(&traits)].concat(), log))
}
