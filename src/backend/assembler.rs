//! The PTX assembler in NVIDIA's driver, called directly. Through the driver it would take one program at a time.

use std::ffi::{c_char, c_int, c_void, CStr, CString};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::backend::library::{functions, Library};
use crate::error::{Error, Failure, Result};

type Raw = *mut c_void;

functions! {
    Assembler, "nvPTXCompiler":
    fn Create(*mut Raw, usize, *const u8) -> c_int;
    fn Destroy(*mut Raw) -> c_int;
    fn Compile(Raw, c_int, *const *const c_char) -> c_int;
    fn GetCompiledProgramSize(Raw, *mut usize) -> c_int;
    fn GetCompiledProgram(Raw, *mut u8) -> c_int;
    fn GetErrorLogSize(Raw, *mut usize) -> c_int;
    fn GetErrorLog(Raw, *mut u8) -> c_int;
}

const OUT_OF_MEMORY: c_int = 5;

/// `None` under an older driver, which is then given PTX. The first call may name folders to look in.
pub fn get(folders: &[PathBuf]) -> Option<&'static Assembler> {
    static ASSEMBLER: OnceLock<Option<Assembler>> = OnceLock::new();
    let open = || Assembler::open("libnvidia-ptxjitcompiler.so.1", folders);
    ASSEMBLER.get_or_init(|| open().inspect_err(|error| log::info!("{error}")).ok()).as_ref()
}

impl Assembler {
    fn open(name: &str, folders: &[PathBuf]) -> Result<Self> {
        Self::load(&Library::open(&[name], folders, "so the driver assembles the kernels, one at a time")?)
    }

    /// Gives a cubin.
    pub fn assemble(&self, ptx: &str, target: &str, options: &[&CStr]) -> Result<Vec<u8>> {
        let (target, mut job) = (CString::new(format!("--gpu-name={target}")).expect("plain text"), null_mut());
        let options: Vec<_> = [&*target].iter().chain(options).map(|it| it.as_ptr()).collect();
        let text = CString::new(ptx).expect("plain text");
        unsafe {
            let mut code = (self.Create)(&mut job, ptx.len(), text.as_ptr().cast());
            if code == 0 {
                code = (self.Compile)(job, options.len() as c_int, options.as_ptr());
            }
            let (get_size, get) = match code {
                0 => (self.GetCompiledProgramSize, self.GetCompiledProgram),
                _ => (self.GetErrorLogSize, self.GetErrorLog),
            };
            let mut size = 0;
            get_size(job, &mut size);
            // The log's size leaves out its last zero.
            let mut bytes = vec![0; size + 1];
            get(job, bytes.as_mut_ptr());
            (self.Destroy)(&mut job);
            if code == 0 {
                return Ok(bytes);
            }
            let log = CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy();
            let failure = if code == OUT_OF_MEMORY { Failure::AllocFailed } else { Failure::KernelRefused };
            Err(Error::new(failure, format_args!("NVIDIA's assembler failed with {code}: {log}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_a_cubin_or_names_the_fault() {
        let unpacked = concat!(env!("CARGO_MANIFEST_DIR"), "/build/nvvm/libnvidia-ptxjitcompiler.so");
        let assembler = Assembler::open(unpacked, &[]).expect("scripts/test unpacks it");
        let assemble = |instruction: &str| {
            let ptx = format!(".version 8.0\n.target sm_90\n.address_size 64\n.entry k() {{ {instruction}; }}\n");
            assembler.assemble(&ptx, "sm_90", &[c"-pic=false"])
        };
        std::thread::scope(|scope| {
            (0..8).for_each(|_| _ = scope.spawn(|| assert!(assemble("ret").unwrap().starts_with(b"\x7fELF"))));
        });
        let error = assemble("frobnicate").unwrap_err();
        assert!(error.failure == Failure::KernelRefused && error.message.contains("frobnicate"), "{error}");
    }
}
