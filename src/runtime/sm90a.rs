//! NVIDIA's OpenCL compiler will not target sm_90a, but its driver takes such PTX as a program binary. So a Hopper
//! kernel hides its `wgmma` and TMA instructions in comments, and is built again from the edited PTX.

use crate::error::{Error, Failure, Result};

/// Also bounds the registers so that `occupancy` work-groups fit an SM, which OpenCL C has no way to say.
pub fn enable(ptx: &[u8], occupancy: usize) -> Result<String> {
    let bounded = format!(".minnctapersm {occupancy}\n.reqntid");
    let edits = [(".target sm_90", ".target sm_90a"), ("exit; //WG", ""), ("//WG ", ""), (".reqntid", &bounded)];
    edits.iter().try_fold(String::from_utf8_lossy(ptx).into_owned(), |ptx, &(old, new)| {
        let missing = || Error::new(Failure::KernelRefused, format_args!("the compiler's PTX lacks {old:?}"));
        ptx.contains(old).then(|| ptx.replace(old, new)).ok_or_else(missing)
    })
}
