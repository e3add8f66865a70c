//! NVIDIA's OpenCL compiler will not target sm_90a, but its driver takes such PTX. So a Hopper kernel hides its
//! `wgmma` and TMA instructions in comments, and its PTX is then edited.

use crate::error::{Error, Failure, Result};

/// Also bounds the registers so that `occupancy` work-groups fit an SM, which OpenCL C has no way to say.
pub fn enable(ptx: &str, occupancy: usize) -> Result<String> {
    let bounded = format!(".minnctapersm {occupancy}\n.reqntid");
    let edits = [(".target sm_90", ".target sm_90a"), ("exit; //WG", ""), ("//WG ", ""), (".reqntid", &bounded)];
    edits.iter().try_fold(ptx.to_owned(), |ptx, &(old, new)| {
        let missing = || Error::new(Failure::KernelRefused, format_args!("the compiler's PTX lacks {old:?}"));
        ptx.contains(old).then(|| ptx.replace(old, new)).ok_or_else(missing)
    })
}
