//! The OpenCL C compiler in NVIDIA's driver, called directly. That needs no OpenCL vendor file, and no second context.

use std::ffi::{c_char, c_int, c_uint, CStr, CString};
use std::ptr::null_mut;
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::runtime::Runtime;
use crate::backend::library::{functions, Library};
use crate::error::{Error, Failure, Result};

functions! {
    Table, "NvCli":
    fn CompileProgram(*const *const u8, c_uint, *const usize, *const c_char, *mut *mut c_char, *mut *mut c_char) -> c_int;
    fn CompileLogFree(*mut c_char);
    fn CompiledProgramFree(*mut c_char);
}

pub struct Compiler {
    /// It is not known to be thread-safe.
    table: Mutex<Table>,
    pub identity: String,
}

pub fn get(runtime: &Runtime) -> std::result::Result<&'static Compiler, &'static Error> {
    static COMPILER: OnceLock<Result<Compiler>> = OnceLock::new();
    let load = || {
        let advice = "install the compiler in NVIDIA's driver (Debian: libnvidia-nvvm4; Ubuntu: libnvidia-compute), \
                      which a container gets with the capability \"compute\"";
        let library = Library::open(&["libnvidia-nvvm.so.4"], runtime.folder.as_slice(), advice)?;
        let identity = library.path_of("NvCliCompileProgram").unwrap_or_default().display().to_string();
        Ok(Compiler { table: Table::load(&library)?.into(), identity })
    };
    COMPILER.get_or_init(load).as_ref()
}

impl Compiler {
    /// Gives PTX and the log.
    pub fn compile(&self, source: &str, target: &str) -> Result<(String, String)> {
        let options = format!("-cl-std=CL1.2 -cl-nv-cstd=CL1.2 -nv-m64 -cl-nv-arch {target}");
        let (options, source) = (CString::new(options).expect("plain text"), CString::new(source).expect("plain text"));
        let (table, mut log, mut ptx) = (self.table.lock(), null_mut(), null_mut());
        let take = |text: *mut c_char, free: unsafe extern "C" fn(*mut c_char)| {
            let copy = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
            copy.inspect(|_| unsafe { free(text) }).unwrap_or_default()
        };
        let code = unsafe {
            (table.CompileProgram)(
                &source.as_ptr().cast(),
                1,
                &source.count_bytes(),
                options.as_ptr(),
                &mut log,
                &mut ptx,
            )
        };
        match (code, take(log, table.CompileLogFree), take(ptx, table.CompiledProgramFree)) {
            (0, log, ptx) => Ok((ptx, log)),
            (_, log, _) => Err(Error::new(Failure::KernelRefused, format_args!("NVIDIA's compiler failed: {log}"))),
        }
    }
}
