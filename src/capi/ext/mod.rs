//! What MIOpen lacks: `miopen_ext.h`. Whatever is released here stays for good.

pub mod cache;
pub mod device;
pub mod diagnostics;
pub mod gemm;
pub mod memory;
pub mod solvers;
