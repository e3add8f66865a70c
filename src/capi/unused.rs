//! Types that MIOpen's header declares, and programs therefore name, though no function takes them.

pub struct OperatorDescriptor;

/// No function takes this.
pub type miopenOperatorDescriptor_t = *mut OperatorDescriptor;

/// No function takes this: programs use it to work out their own padding.
#[repr(C)]
pub enum miopenPaddingMode_t {
    miopenPaddingDefault = 0,
    miopenPaddingSame = 1,
    miopenPaddingValid = 2,
}

/// No function takes this.
#[repr(C)]
pub enum miopenRNNGEMMalgoMode_t {
    miopenRNNAlgoGEMM = 0,
}
