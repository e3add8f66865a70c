//! The shapes of answer that the `clGet…Info` calls give.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::api::cl_int;
use super::error::check;
use crate::error::Result;

/// A `clGet…Info` call with its object and name bound: takes the size, the value and the size returned.
pub(super) trait Query: Fn(usize, *mut c_void, *mut usize) -> cl_int {}
impl<F: Fn(usize, *mut c_void, *mut usize) -> cl_int> Query for F {}

/// `T` is an integer or a raw pointer, for which every bit pattern is valid.
pub(super) fn value<T: Copy + Default>(call: &'static str, query: impl Query) -> Result<T> {
    let mut value = T::default();
    check(call, query(size_of::<T>(), (&raw mut value).cast(), null_mut())).map(|()| value)
}

pub(super) fn list<T: Copy + Default>(call: &'static str, query: impl Query) -> Result<Vec<T>> {
    let mut bytes = 0;
    check(call, query(0, null_mut(), &mut bytes))?;
    let mut values = vec![T::default(); bytes.div_ceil(size_of::<T>())];
    if bytes > 0 {
        check(call, query(bytes, values.as_mut_ptr().cast(), null_mut()))?;
    }
    Ok(values)
}

pub(super) fn text(call: &'static str, query: impl Query) -> Result<String> {
    Ok(String::from_utf8_lossy(&list::<u8>(call, query)?).trim_end_matches('\0').trim().to_owned())
}
