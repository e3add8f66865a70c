//! The OpenCL C compiler in NVIDIA's driver, called directly. So CUDA needs no OpenCL vendor file, and builds can overlap.

use std::ffi::{c_char, c_int, c_uint, CStr, CString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::OnceLock;

use parking_lot::{Condvar, Mutex};
use rustix::fs::{memfd_create, MemfdFlags};

use crate::backend::library::{functions, Library};
use crate::error::{Error, Failure, Result};

functions! {
    Table, "NvCli":
    fn CompileProgram(*const *const u8, c_uint, *const usize, *const c_char, *mut *mut c_char, *mut *mut c_char) -> c_int;
    fn CompileLogFree(*mut c_char);
    fn CompiledProgramFree(*mut c_char);
}

/// The compiler builds one program at a time, but copies of it run side by side. Each takes some 90 MB.
const MOST_COPIES: usize = 5;

const ADVICE: &str = "install the compiler in NVIDIA's driver (Debian: libnvidia-nvvm4; Ubuntu: libnvidia-compute), \
                      which a container gets with the capability \"compute\"";

pub struct Compiler {
    idle: Mutex<Vec<Table>>,
    has_idle: Condvar,
    /// How often a build has found none idle.
    shortages: AtomicUsize,
    /// The library's path.
    pub identity: String,
}

/// The first call may name folders to look in.
pub fn get(folders: &[PathBuf]) -> std::result::Result<&'static Compiler, &'static Error> {
    static COMPILER: OnceLock<Result<Compiler>> = OnceLock::new();
    COMPILER.get_or_init(|| Compiler::new("libnvidia-nvvm.so.4", folders)).as_ref()
}

/// The loader gives a file only one set of variables, so a further set needs a file of its own.
fn copy_of(path: &str) -> std::io::Result<Table> {
    let mut copy = File::from(memfd_create("libnvidia-nvvm", MemfdFlags::CLOEXEC)?);
    std::io::copy(&mut File::open(path)?, &mut copy)?;
    let library = Library::open(&[&format!("/proc/self/fd/{}", copy.as_raw_fd())], &[], ADVICE);
    let table = library.and_then(|it| Table::load(&it)).map_err(|error| std::io::Error::other(error.message))?;
    // The loader knows it by that name, which must not come again.
    std::mem::forget(copy);
    Ok(table)
}

impl Compiler {
    fn new(name: &str, folders: &[PathBuf]) -> Result<Self> {
        let library = Library::open(&[name], folders, ADVICE)?;
        let identity = library.path_of("NvCliCompileProgram").unwrap_or_default().display().to_string();
        let idle = vec![Table::load(&library)?].into();
        Ok(Self { idle, has_idle: Condvar::new(), shortages: 0.into(), identity })
    }

    fn take(&self) -> Table {
        if let Some(table) = self.idle.lock().pop() {
            return table;
        }
        if self.shortages.fetch_add(1, Ordering::Relaxed) < MOST_COPIES {
            match copy_of(&self.identity) {
                Ok(table) => return table,
                Err(error) => log::info!("builds take turns, since {} cannot be copied: {error}", self.identity),
            }
        }
        let mut idle = self.idle.lock();
        self.has_idle.wait_while(&mut idle, |idle| idle.is_empty());
        idle.pop().expect("it has waited for one")
    }

    /// Gives PTX and the log.
    pub fn compile(&self, source: &str, target: &str) -> Result<(String, String)> {
        let options = format!("-cl-std=CL1.2 -cl-nv-cstd=CL1.2 -nv-m64 -cl-nv-arch {target}");
        let (options, source) = (CString::new(options).expect("plain text"), CString::new(source).expect("plain text"));
        let (table, mut log, mut ptx) = (self.take(), null_mut(), null_mut());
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
        let outcome = (code, take(log, table.CompileLogFree), take(ptx, table.CompiledProgramFree));
        self.idle.lock().push(table);
        self.has_idle.notify_one();
        match outcome {
            (0, log, ptx) => Ok((ptx, log)),
            (_, log, _) => Err(Error::new(Failure::KernelRefused, format_args!("NVIDIA's compiler failed: {log}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_give_the_same_code_and_are_bounded() {
        let unpacked = concat!(env!("CARGO_MANIFEST_DIR"), "/build/nvvm/libnvidia-nvvm.so");
        let compiler = Compiler::new(unpacked, &[]).expect("scripts/test unpacks it");
        let compile = || compiler.compile("kernel void twice(global float *x) { *x *= 2; }", "sm_90").unwrap().0;
        let (want, mut held) = (compile(), Vec::new());
        for _ in 0..MOST_COPIES {
            held.push(compiler.take());
            assert!(want.contains(".entry twice") && compile() == want);
        }
        compiler.idle.lock().append(&mut held);
        std::thread::scope(|scope| (0..12).for_each(|_| _ = scope.spawn(|| assert_eq!(compile(), want))));
        let entries = compiler.idle.lock().iter().map(|it| it.CompileProgram as usize).collect::<Vec<_>>();
        assert_eq!(std::collections::HashSet::<usize>::from_iter(entries).len(), MOST_COPIES + 1);
    }
}
