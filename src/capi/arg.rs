//! Turns C arguments into safe values. Each function takes the argument's name in the header, for the error message
//! and for `MIOPEN_ENABLE_LOGGING`, so every argument of an export passes through exactly one of them.
//!
//! The unsafe functions need their pointer to obey the rules in `capi`'s documentation.

use std::ffi::{c_int, c_void};
use std::fmt::Debug;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::error::{require, Error, Failure, Result};
use crate::runtime::Mem;
use crate::runtime::{logging, settings, Operand};
use crate::tensor::{Dims, Tensor, MAX_RANK};

/// An argument for which every value is valid.
pub fn value<T: Debug>(name: &str, value: T) -> T {
    if settings::get().log_calls {
        logging::unlevelled(format_args!("\t{name} = {value:?}"));
    }
    value
}

fn non_null<T>(name: &str, pointer: *const T, needed: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| {
        value(name, pointer);
        Error::bad_parm(name, format_args!("is null, but must {needed}"))
    })
}

pub unsafe fn object<'a, T: Debug>(name: &str, pointer: *const T) -> Result<&'a T> {
    Ok(value(name, non_null(name, pointer, "come from its Create call")?.as_ref()))
}

pub unsafe fn object_mut<'a, T: Debug>(name: &str, pointer: *mut T) -> Result<&'a mut T> {
    Ok(value(name, non_null(name, pointer, "come from its Create call")?.as_mut()))
}

pub unsafe fn optional_object<'a, T: Debug>(name: &str, pointer: *const T) -> Option<&'a T> {
    value(name, pointer.as_ref())
}

/// Gives the caller a new object.
pub unsafe fn create<T>(name: &str, pointer: *mut *mut T, object: T) -> Result<()> {
    out(name, pointer)?.set_object(object);
    Ok(())
}

/// Destroying null succeeds.
pub unsafe fn destroy<T>(name: &str, pointer: *mut T) -> Result<()> {
    if !value(name, pointer).is_null() {
        drop(Box::from_raw(pointer));
    }
    Ok(())
}

/// A descriptor that has been set, in any layout.
pub unsafe fn any_tensor<'a>(name: &str, pointer: *const Tensor) -> Result<&'a Tensor> {
    let tensor = object(name, pointer)?;
    require!(tensor.rank() > 0, name, "has rank 0, but must have been set");
    Ok(tensor)
}

/// A descriptor that has been set, and not to a vector layout.
pub unsafe fn tensor<'a>(name: &str, pointer: *const Tensor) -> Result<&'a Tensor> {
    let tensor = any_tensor(name, pointer)?;
    tensor.require_plain_layout(name)?;
    Ok(tensor)
}

/// A device buffer. The runtime checks it, null included, against what the operation needs.
pub unsafe fn mem(name: &str, pointer: *const c_void) -> Mem {
    Mem::from_raw(value(name, pointer))
}

/// A workspace or reserve space that the call cannot do without, and the size that the caller declares for it.
pub unsafe fn space(
    [name, size_name]: [&'static str; 2],
    pointer: *const c_void,
    declared: usize,
    needed: usize,
) -> Result<Operand<'static>> {
    let (mem, declared) = (mem(name, pointer), value(size_name, declared));
    require!(declared >= needed, size_name, "is {declared}, but the size query gives {needed}");
    Ok(Operand::bytes(name, needed, mem).written(true))
}

/// One value in host memory.
pub unsafe fn scalar<T: Copy + Debug>(name: &str, pointer: *const c_void) -> Result<T> {
    Ok(value(name, non_null(name, pointer.cast::<T>(), "point to a value in host memory")?.read_unaligned()))
}

/// With a count of 0, null is allowed.
pub unsafe fn array<'a, T: Debug>(name: &str, pointer: *const T, count: usize) -> Result<&'a [T]> {
    let start = if count == 0 { NonNull::dangling() } else { non_null(name, pointer, "point to an array")? };
    Ok(value(name, std::slice::from_raw_parts(start.as_ptr(), count)))
}

pub fn at_least(name: &str, number: c_int, least: usize) -> Result<usize> {
    within(name, number, least..=c_int::MAX as usize)
}

pub fn within(name: &str, number: c_int, range: std::ops::RangeInclusive<usize>) -> Result<usize> {
    let (number, least, most) = (value(name, number), *range.start(), *range.end());
    require!(i64::from(number) >= least as i64, name, "is {number}, but must be at least {least}");
    require!(number as usize <= most, name, "is {number}, but must be at most {most}");
    Ok(number as usize)
}

/// One number for each of `count` axes, which the caller has checked against `MAX_RANK`.
pub unsafe fn dims(name: &str, pointer: *const c_int, count: usize, least: usize) -> Result<Dims> {
    assert!(count <= MAX_RANK);
    let numbers = array(name, pointer, count)?;
    require!(
        numbers.iter().all(|&n| i64::from(n) >= least as i64),
        name,
        "is {numbers:?}, but each must be at least {least}"
    );
    Ok(numbers.iter().map(|&n| n as usize).collect())
}

/// A size on its way back to C; `name` is blamed if it does not fit.
pub fn to_int(name: &str, size: usize) -> Result<c_int> {
    size.try_into().map_err(|_| Error::bad_parm(name, format_args!("gives {size}, but the result must fit an int")))
}

pub fn to_ints(name: &str, sizes: &[usize]) -> Result<Vec<c_int>> {
    sizes.iter().map(|&size| to_int(name, size)).collect()
}

/// Where a result goes. Get all of a call's outputs before setting any, so that a refusal changes nothing.
pub struct Out<T>(Option<NonNull<T>>);

pub unsafe fn out<T>(name: &str, pointer: *mut T) -> Result<Out<T>> {
    Ok(Out(Some(value(name, non_null(name, pointer, "point to where the result goes")?))))
}

/// Setting a null one does nothing.
pub unsafe fn optional_out<T>(name: &str, pointer: *mut T) -> Out<T> {
    Out(NonNull::new(value(name, pointer)))
}

/// Sets several required outputs of one type, or none if one of them is null.
pub unsafe fn set_each<T, const N: usize>(
    names: [&str; N],
    pointers: [*mut T; N],
    results: impl IntoIterator<Item = T>,
) -> Result<()> {
    let outputs =
        names.into_iter().zip(pointers).map(|(name, pointer)| out(name, pointer)).collect::<Result<Vec<_>>>()?;
    outputs.into_iter().zip(results).for_each(|(output, result)| output.set(result));
    Ok(())
}

impl<T> Out<T> {
    pub unsafe fn set(self, result: T) {
        self.set_all([result]);
    }

    /// The header promises room for this many.
    pub unsafe fn set_all(self, results: impl IntoIterator<Item = T>) {
        let Some(start) = self.0 else { return };
        for (index, result) in results.into_iter().enumerate() {
            start.add(index).write(result);
        }
    }
}

impl<T> Out<*mut T> {
    pub unsafe fn set_object(self, object: T) {
        self.set(Box::into_raw(Box::new(object)));
    }
}

/// A C enum and what its values mean to us; `c_enum!` implements it.
pub trait CEnum {
    type Meaning: Debug;
    const NAME: &'static str;
    /// Values that MIOpen has, and we do not.
    const LACKING: &'static [(c_int, &'static str)] = &[];
    fn decode(raw: c_int) -> Option<Self::Meaning>;
}

/// Reads the enum as an integer: as an `E`, the optimiser would assume it valid and delete the check.
pub unsafe fn enumeration<E: CEnum>(name: &str, raw: MaybeUninit<E>) -> Result<E::Meaning> {
    let raw = raw.as_ptr().cast::<c_int>().read();
    let invalid = || match E::LACKING.iter().find(|(known, _)| *known == raw) {
        Some((_, lacking)) => {
            Error::new(Failure::NotImplemented, format_args!("{name}: is {lacking}, which is not offered"))
        }
        None => Error::bad_parm(name, format_args!("is {}, but must be a value of {}", value(name, raw), E::NAME)),
    };
    Ok(value(name, E::decode(raw).ok_or_else(invalid)?))
}

/// Maps a C enum to a Rust one, in both directions. Values after `also` are only read, and those after `lacking` give
/// `miopenStatusNotImplemented`.
macro_rules! c_enum {
    ($c:ident => $rust:ident { $($from:ident => $to:ident),+ $(,)? } $(also { $($alias:ident => $same:ident),+ $(,)? })?
        $(lacking { $($lacking:ident),+ })?) => {
        impl $crate::capi::arg::CEnum for $c {
            type Meaning = $rust;
            const NAME: &'static str = stringify!($c);
            $(const LACKING: &'static [(std::ffi::c_int, &'static str)] = &[$(($c::$lacking as _, stringify!($lacking))),+];)?
            fn decode(raw: std::ffi::c_int) -> Option<$rust> {
                let known = [$(($c::$from, $rust::$to),)+ $($(($c::$alias, $rust::$same),)+)?];
                known.into_iter().find(|(value, _)| *value as std::ffi::c_int == raw).map(|(_, meaning)| meaning)
            }
        }
        impl From<$rust> for $c {
            fn from(meaning: $rust) -> Self {
                match meaning { $($rust::$to => $c::$from),+ }
            }
        }
    };
}
pub(super) use c_enum;
