//! MIOpen gives the tensor readers C++ linkage, so programs that were built for it ask for these symbols.

use std::ffi::c_int;

use super::tensor;
use crate::capi::status::miopenStatus_t;
use crate::capi::tensor::miopenTensorDescriptor_t;

macro_rules! mangled {
    ($($symbol:literal $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {$(
        #[export_name = $symbol]
        unsafe extern "C" fn $name(tensorDesc: miopenTensorDescriptor_t, $($argument: $type),*) -> $result {
            tensor::$name(tensorDesc, $($argument),*)
        }
    )+};
}

type Out = *mut c_int;

mangled! {
    "_Z34miopenGet4dTensorDescriptorLengthsP22miopenTensorDescriptorPiS1_S1_S1_"
    miopenGet4dTensorDescriptorLengths(n: Out, c: Out, h: Out, w: Out) -> miopenStatus_t;
    "_Z34miopenGet4dTensorDescriptorStridesP22miopenTensorDescriptorPiS1_S1_S1_"
    miopenGet4dTensorDescriptorStrides(n: Out, c: Out, h: Out, w: Out) -> miopenStatus_t;
    "_Z34miopenGet5dTensorDescriptorLengthsP22miopenTensorDescriptorPiS1_S1_S1_S1_"
    miopenGet5dTensorDescriptorLengths(n: Out, c: Out, d: Out, h: Out, w: Out) -> miopenStatus_t;
    "_Z34miopenGet5dTensorDescriptorStridesP22miopenTensorDescriptorPiS1_S1_S1_S1_"
    miopenGet5dTensorDescriptorStrides(n: Out, c: Out, d: Out, h: Out, w: Out) -> miopenStatus_t;
    "_Z39miopenGetNdTensorDescriptorVectorLengthP22miopenTensorDescriptorPm"
    miopenGetNdTensorDescriptorVectorLength(length: *mut usize) -> miopenStatus_t;
    "_Z36miopenGetTensorDescriptorElementSizeP22miopenTensorDescriptor"
    miopenGetTensorDescriptorElementSize() -> c_int;
    // A std::initializer_list travels as a pointer and a length.
    "_Z20miopenGetTensorIndexP22miopenTensorDescriptorSt16initializer_listIiE"
    miopenGetTensorIndex(indices: *const c_int, count: usize) -> c_int;
}
