//! Libraries that are loaded at run time, so that building needs none of them.

use std::ffi::c_void;
use std::path::PathBuf;

use libloading::os::unix::{Library as Loaded, RTLD_LAZY, RTLD_LOCAL};

use crate::error::{Error, Failure, Result};

/// It is never unloaded.
pub struct Library {
    loaded: &'static Loaded,
    /// How to get it, for messages.
    advice: &'static str,
}

impl Library {
    /// The first of these that the process has loaded already.
    pub fn in_process(names: &[&str], advice: &'static str) -> Option<Self> {
        let loaded =
            names.iter().find_map(|name| unsafe { Loaded::open(Some(*name), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok());
        Some(Self { loaded: Box::leak(loaded?.into()), advice })
    }

    /// Or else the first in one of these folders, or where the loader looks.
    pub fn open(names: &[&str], folders: &[PathBuf], advice: &'static str) -> Result<Self> {
        let in_folders = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        let mut paths = in_folders.filter(|path| path.exists()).chain(names.iter().map(PathBuf::from));
        let mut first_failure = None;
        let opened = || {
            let loaded = paths.find_map(|path| {
                let opened = unsafe { Loaded::open(Some(&path), RTLD_LAZY | RTLD_LOCAL) };
                opened.map_err(|error| _ = first_failure.get_or_insert(error)).ok()
            });
            Some(Self { loaded: Box::leak(loaded?.into()), advice })
        };
        Self::in_process(names, advice).or_else(opened).ok_or_else(|| {
            let why = first_failure.expect("there is a name");
            let why = std::error::Error::source(&why).map_or(why.to_string(), ToString::to_string);
            Error::new(Failure::NotInitialized, format_args!("{why}; {advice}"))
        })
    }

    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn optional<F: Copy>(&self, name: &str) -> Option<F> {
        self.loaded.get::<F>(name).ok().map(|function| *function)
    }

    /// # Safety
    /// `F` is the function's type.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        let too_old = || format!("the library that should have {name} is too old; {}", self.advice);
        self.optional(name).ok_or_else(|| Error::new(Failure::NotInitialized, too_old()))
    }

    /// The real path of the file that has this symbol. It ends in the library's version.
    pub fn path_of(&self, symbol: &str) -> Option<PathBuf> {
        let mut found: libc::Dl_info = unsafe { std::mem::zeroed() };
        let is_found = unsafe { libc::dladdr(self.optional::<*const c_void>(symbol)?, &mut found) } != 0;
        let name = is_found.then(|| unsafe { std::ffi::CStr::from_ptr(found.dli_fname) })?;
        std::fs::canonicalize(name.to_str().ok()?).ok()
    }
}

/// A struct of C functions, each loaded by its own name after a prefix.
macro_rules! functions {
    ($table:ident, $prefix:literal: $(fn $name:ident($($parameter:ty),*) $(-> $result:ty)?;)+) => {
        #[allow(non_snake_case)]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)+
        }

        impl $table {
            fn load(library: &$crate::backend::library::Library) -> $crate::error::Result<Self> {
                Ok(Self { $($name: unsafe { library.function(concat!($prefix, stringify!($name))) }?,)+ })
            }
        }
    };
}
pub(super) use functions;
