//! Calls into the C interface.
//!
//! They are safe because each object owns its pointer, each host array has the length that is passed with it, and the
//! library checks every device buffer against what the call needs of it.

use std::ffi::{c_char, c_int, c_void, CStr};
use std::mem::MaybeUninit;
use std::ptr::{from_ref, null_mut};

use MIOpen::capi::ext::diagnostics::miopenExtGetLastError;
use MIOpen::capi::status::miopenStatus_t;

use crate::{Error, Result, Status};

/// Turns a value into the C argument that stands for it.
pub trait Argument<C> {
    fn pass(self) -> C;
}

/// An array that the library fills.
pub struct Outputs<'a, T>(pub &'a mut [T]);

/// A device buffer, or null.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct Pointer(pub *mut c_void);

/// A descriptor or a handle, and how to destroy it.
#[derive(Debug)]
pub struct Object {
    pub raw: *mut c_void,
    pub destroy: fn(*mut c_void),
}

// SAFETY: handles take turns, and descriptors and buffers may be used from any thread. Whatever changes a descriptor
// after it is made takes `&mut`.
unsafe impl Send for Object {}
unsafe impl Sync for Object {}
unsafe impl Send for Pointer {}
unsafe impl Sync for Pointer {}

impl Drop for Object {
    fn drop(&mut self) {
        (self.destroy)(self.raw);
    }
}

pub const NULL: Pointer = Pointer(null_mut());

macro_rules! arguments {
    ($([$($generic:tt)*] |$value:ident: $rust:ty| -> $c:ty $body:block)+) => {
        $(impl<$($generic)*> Argument<$c> for $rust {
            fn pass(self) -> $c {
                let $value = self;
                $body
            }
        })+
    };
}

arguments! {
    [] |flag: bool| -> bool { flag }
    [] |number: u8| -> u8 { number }
    [] |number: f32| -> f32 { number }
    [] |number: f64| -> f64 { number }
    [] |number: u64| -> u64 { number }
    [] |size: usize| -> usize { size }
    // A size that does not fit becomes one that the library refuses by name.
    [] |size: usize| -> u32 { size.try_into().unwrap_or(0) }
    [] |size: usize| -> c_int { size.try_into().unwrap_or(-1) }
    [E] |value: usize| -> MaybeUninit<E> { unsafe { std::mem::transmute_copy(&(value as c_int)) } }
    [E] |flag: bool| -> MaybeUninit<E> { usize::from(flag).pass() }
    [T] |object: &Object| -> *mut T { object.raw.cast() }
    [T] |pointer: Pointer| -> *mut T { pointer.0.cast() }
    [T] |pointer: Pointer| -> *const T { pointer.0.cast() }
    [] |scalar: &f32| -> *const c_void { from_ref(scalar).cast() }
    [] |scalar: &f32| -> *mut c_void { from_ref(scalar).cast_mut().cast() }
    [] |bytes: &[u8]| -> *const c_void { bytes.as_ptr().cast() }
    [] |bytes: &mut [u8]| -> *mut c_void { bytes.as_mut_ptr().cast() }
    [] |text: &CStr| -> *const c_char { text.as_ptr() }
    [] |numbers: &Vec<c_int>| -> *const c_int { numbers.as_ptr() }
    [T] |descriptors: &Vec<Pointer>| -> *const *mut T { descriptors.as_ptr().cast() }
    [] |buffers: &Vec<Pointer>| -> *const *const c_void { buffers.as_ptr().cast() }
    [] |number: i64| -> i64 { number }
    [T] |output: &mut T| -> *mut T { output }
    [T] |outputs: Outputs<'_, T>| -> *mut T { outputs.0.as_mut_ptr() }
}

/// Calls an export. `[tensor]` stands for two arguments, its descriptor and its buffer, and `{buffer}` for the buffer
/// and its size.
macro_rules! call {
    ($function:path; $($rest:tt)*) => { $crate::ffi::call!(@$function, [] $($rest)*) };
    (@$function:path, [$($done:expr),*]) => {{
        let function = $function;
        #[allow(clippy::macro_metavars_in_unsafe)]
        $crate::ffi::check(unsafe { function($($crate::ffi::Argument::pass($done)),*) })
    }};
    (@$function:path, [$($done:expr),*] [$tensor:expr] $(, $($rest:tt)*)?) => {
        $crate::ffi::call!(@$function, [$($done,)* $tensor.described(), $tensor.pointer()] $($($rest)*)?)
    };
    (@$function:path, [$($done:expr),*] {$buffer:expr} $(, $($rest:tt)*)?) => {
        $crate::ffi::call!(@$function, [$($done,)* $buffer.pointer(), $buffer.bytes()] $($($rest)*)?)
    };
    (@$function:path, [$($done:expr),*] $next:expr $(, $($rest:tt)*)?) => {
        $crate::ffi::call!(@$function, [$($done,)* $next] $($($rest)*)?)
    };
}

/// Calls an export whose last argument receives the result.
macro_rules! query {
    ($function:path; $($rest:tt)*) => {{
        let mut result = unsafe { std::mem::zeroed() };
        $crate::ffi::call!($function; $($rest)* &mut result).map(|()| result)
    }};
}

/// Calls a `Create` export, whose first argument receives the object.
macro_rules! create {
    ($create:path, $destroy:path; $($rest:tt)*) => {{
        let mut raw = std::ptr::null_mut();
        let destroy: fn(*mut std::ffi::c_void) = |raw| _ = $crate::ffi::call!($destroy; $crate::ffi::Pointer(raw));
        $crate::ffi::call!($create; &mut raw, $($rest)*).map(|()| $crate::ffi::Object { raw: raw.cast(), destroy })
    }};
}

/// An enum with the values of one in the C interface.
macro_rules! enumeration {
    ($(#[$about:meta])* $name:ident { $($(#[$note:meta])* $variant:ident = $value:literal,)+ }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$note])* $variant = $value,)+
        }

        impl $name {
            /// The one that has this value in the C interface.
            pub fn from_value(value: usize) -> Option<Self> {
                [$(Self::$variant),+].into_iter().find(|known| *known as usize == value)
            }
        }

        impl<E> $crate::ffi::Argument<std::mem::MaybeUninit<E>> for $name {
            fn pass(self) -> std::mem::MaybeUninit<E> {
                (self as usize).pass()
            }
        }
    };
}
pub(crate) use {call, create, enumeration, query};

pub fn check(status: miopenStatus_t) -> Result<()> {
    let failure = |status| Err(Error { status, message: unsafe { text(miopenExtGetLastError()) } });
    Status::from_value(status as usize).map_or(Ok(()), failure)
}

/// # Safety
/// The pointer is to a string of the library's.
pub unsafe fn text(pointer: *const c_char) -> String {
    CStr::from_ptr(pointer).to_string_lossy().into_owned()
}

pub fn ints(sizes: &[usize]) -> Vec<c_int> {
    sizes.iter().map(|&size| size.pass()).collect()
}

pub fn sizes(ints: &[c_int]) -> Vec<usize> {
    ints.iter().map(|&int| int as usize).collect()
}
