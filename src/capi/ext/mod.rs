//! What MIOpen lacks: `miopen_ext.h`. Whatever is released here stays for good.

pub mod attention;
pub mod cache;
pub mod device;
pub mod diagnostics;
pub mod gemm;
pub mod memory;
pub mod norms;
pub mod scaling;
pub mod solvers;
pub mod upsample;
