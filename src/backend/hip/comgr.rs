//! ROCm's compiler library, which turns OpenCL C into a code object.

use std::ffi::{c_char, c_int, CStr, CString};
use std::ptr::null_mut;
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::runtime::Runtime;
use crate::backend::library::{functions, Library};
use crate::error::{Error, Failure, Result};

/// A piece of data, a set of them, or an action's options.
type Object = u64;

functions! {
    Table, "amd_comgr_":
    fn get_version(*mut usize, *mut usize);
    fn create_data(c_int, *mut Object) -> c_int;
    fn set_data(Object, usize, *const u8) -> c_int;
    fn set_data_name(Object, *const c_char) -> c_int;
    fn get_data(Object, *mut usize, *mut u8) -> c_int;
    fn release_data(Object) -> c_int;
    fn create_data_set(*mut Object) -> c_int;
    fn data_set_add(Object, Object) -> c_int;
    fn action_data_get_data(Object, c_int, usize, *mut Object) -> c_int;
    fn destroy_data_set(Object) -> c_int;
    fn create_action_info(*mut Object) -> c_int;
    fn action_info_set_language(Object, c_int) -> c_int;
    fn action_info_set_isa_name(Object, *const c_char) -> c_int;
    fn action_info_set_logging(Object, bool) -> c_int;
    fn action_info_set_option_list(Object, *const *const c_char, usize) -> c_int;
    fn destroy_action_info(Object) -> c_int;
    fn do_action(c_int, Object, Object, Object) -> c_int;
}

const OPENCL_1_2: c_int = 1;
// Kinds of data.
const SOURCE: c_int = 1;
const LOG: c_int = 5;
const EXECUTABLE: c_int = 8;

/// Each action by its number before version 3 and from then on, with its options.
const ACTIONS: [([c_int; 2], &[&CStr]); 4] = [
    // Compile, with the device libraries.
    ([15, 12], &[c"-O3", c"-cl-uniform-work-group-size", c"-Xclang", c"-fdeclare-opencl-builtins"]),
    ([4, 3], &[]),                                               // link the bitcode
    ([6, 4], &[c"-O3", c"-mllvm", c"-amdgpu-early-inline-all"]), // generate code
    ([9, 7], &[]),                                               // link the code object
];

pub struct Compiler {
    table: Table,
    major: usize,
    pub identity: String,
    /// As Debian's build does. LLVM ends the process if PoCL is then loaded too.
    pub shares_llvm: bool,
}

pub fn get(runtime: &Runtime) -> std::result::Result<&'static Compiler, &'static Error> {
    static COMPILER: OnceLock<Result<Compiler>> = OnceLock::new();
    let load = || {
        let names = ["libamd_comgr.so.3", "libamd_comgr.so.2", "libamd_comgr.so"];
        let advice = "install ROCm's package comgr (Debian: libamd-comgr2; conda-forge: rocm-comgr)";
        let library = Library::open(&names, runtime.folder.as_slice(), advice)?;
        let (table, [mut major, mut minor]) = (Table::load(&library)?, [0; 2]);
        unsafe { (table.get_version)(&mut major, &mut minor) };
        let path = library.path_of("amd_comgr_get_version").unwrap_or_default();
        let shares_llvm = library.path_of("LLVMContextCreate").is_some_and(|llvm| llvm != path);
        Ok(Compiler { table, major, shares_llvm, identity: format!("comgr {major}.{minor} {}", path.display()) })
    };
    COMPILER.get_or_init(load).as_ref()
}

/// It is destroyed when it is dropped.
struct Owned(Object, unsafe extern "C" fn(Object) -> c_int);

impl Owned {
    fn new(create: impl FnOnce(*mut Object) -> c_int, destroy: unsafe extern "C" fn(Object) -> c_int) -> Result<Self> {
        let mut object = 0;
        check(create(&mut object)).map(|()| Self(object, destroy))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { self.1(self.0) };
    }
}

fn check(status: c_int) -> Result<()> {
    const OUT_OF_RESOURCES: c_int = 3;
    let failure = if status == OUT_OF_RESOURCES { Failure::Runtime } else { Failure::KernelRefused };
    let failed = || Error::new(failure, format_args!("ROCm's compiler library failed with status {status}"));
    (status == 0).then_some(()).ok_or_else(failed)
}

fn prelude() -> String {
    let types = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double"];
    let types = types.iter().flat_map(|name| ["", "2", "3", "4", "8", "16"].map(|width| format!("{name}{width}")));
    let casts: String = types.map(|it| format!("#define as_{it}(x) __builtin_astype((x), {it})\n")).collect();
    format!("{}#ifndef _OPENCL_BASE_H_\n{casts}#endif\n#line 1\n", include_str!("prelude.h"))
}

impl Compiler {
    /// Gives the code object and the log.
    pub fn compile(&self, source: &str, target: &str) -> Result<(Vec<u8>, String)> {
        // Each action parses LLVM's global options anew. ROCm 5 takes no lock for that, and aborts on a race.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let source = prelude() + source;
        let (t, isa) = (&self.table, CString::new(format!("amdgcn-amd-amdhsa--{target}")).expect("plain text"));
        unsafe {
            let new_set = || Owned::new(|set| (t.create_data_set)(set), t.destroy_data_set);
            let (text, mut set) = (Owned::new(|data| (t.create_data)(SOURCE, data), t.release_data)?, new_set()?);
            check((t.set_data)(text.0, source.len(), source.as_ptr()))?;
            check((t.set_data_name)(text.0, c"kernel.cl".as_ptr()))?;
            check((t.data_set_add)(set.0, text.0))?;
            let info = Owned::new(|info| (t.create_action_info)(info), t.destroy_action_info)?;
            check((t.action_info_set_language)(info.0, OPENCL_1_2))?;
            check((t.action_info_set_logging)(info.0, true))?;
            check((t.action_info_set_isa_name)(info.0, isa.as_ptr()))
                .map_err(|error| Error::new(error.failure, format_args!("{error}: it does not know {target}")))?;

            let mut log = String::new();
            for (action, options) in ACTIONS {
                let (options, result): (Vec<_>, _) =
                    (options.iter().map(|option| option.as_ptr()).collect(), new_set()?);
                check((t.action_info_set_option_list)(info.0, options.as_ptr(), options.len()))?;
                let status = (t.do_action)(action[usize::from(self.major >= 3)], info.0, set.0, result.0);
                log += &String::from_utf8_lossy(&self.contents(&result, LOG).unwrap_or_default());
                check(status).map_err(|error| Error::new(error.failure, format_args!("{error}: {log}")))?;
                set = result;
            }
            Ok((self.contents(&set, EXECUTABLE)?, log))
        }
    }

    unsafe fn contents(&self, set: &Owned, kind: c_int) -> Result<Vec<u8>> {
        let (t, mut size) = (&self.table, 0);
        let data = Owned::new(|data| (t.action_data_get_data)(set.0, kind, 0, data), t.release_data)?;
        check((t.get_data)(data.0, &mut size, null_mut()))?;
        let mut bytes = vec![0; size];
        check((t.get_data)(data.0, &mut size, bytes.as_mut_ptr())).map(|()| bytes)
    }
}
