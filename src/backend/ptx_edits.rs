//! What OpenCL C cannot say to NVIDIA's compiler, and is therefore edited into its PTX.

use crate::error::{Error, Failure, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PtxEdits {
    /// Bounds the registers so that this many work-groups fit an SM.
    pub occupancy: usize,
    /// The compiler will not target sm_90a, but the driver takes such PTX. So a Hopper kernel hides its `wgmma` and TMA
    /// instructions in comments.
    pub is_sm90a: bool,
}

impl PtxEdits {
    pub fn apply(self, ptx: &str) -> Result<String> {
        let bounded = format!(".minnctapersm {}\n.reqntid", self.occupancy);
        let edits = [(".reqntid", &*bounded), (".target sm_90", ".target sm_90a"), ("exit; //WG", ""), ("//WG ", "")];
        edits[..if self.is_sm90a { edits.len() } else { 1 }].iter().try_fold(ptx.to_owned(), |ptx, &(old, new)| {
            let missing = || Error::new(Failure::KernelRefused, format_args!("the compiler's PTX lacks {old:?}"));
            ptx.contains(old).then(|| ptx.replace(old, new)).ok_or_else(missing)
        })
    }
}
