//! What MIOpen exports but leaves out of its installed headers: `miopen_internal.h`.

/// cbindgen:ignore
mod cxx;
pub mod find_mode;
pub mod tensor;
