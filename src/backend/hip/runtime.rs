//! NVIDIA's driver or AMD's runtime, as one table of functions. Their calls and their codes match one for one.

use std::ffi::{c_char, c_int, c_uint, c_void, CStr};
use std::path::PathBuf;
use std::ptr::null;
use std::sync::LazyLock;

use crate::backend::library::{functions, Library};
use crate::error::{Error, Failure, Result};

/// A context, stream, event, module, function, graph or device pointer.
pub type Raw = *mut c_void;
pub type Code = c_int;

pub const NOT_READY: Code = 600;
const OUT_OF_MEMORY: Code = 2;
/// No device; a driver that is only a stub, or is not loaded; an invalid device, which is what ROCm 5 says of none.
const NO_DEVICE: [Code; 4] = [100, 34, 35, 101];
/// An invalid image, no binary for the GPU, invalid or too new PTX, and a launch that needs too many resources.
const REFUSALS: [Code; 5] = [200, 209, 218, 222, 701];

const NVIDIA_NAMES: &[&str] = &["libcuda.so.1"];
pub const NVIDIA_ADVICE: &str = "install NVIDIA's driver, 525 or later";
const AMD_NAMES: &[&str] = &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];
const AMD_ADVICE: &str = "install the package hip-runtime-amd of ROCm 5.2 or later";

pub struct Function<F> {
    pub name: &'static str,
    pub call: F,
}

macro_rules! table {
    ($($field:ident: $cuda:literal, $hip:literal, fn($($parameter:ty),*);)+) => {
        pub struct Table {
            $(pub $field: Function<unsafe extern "C" fn($($parameter),*) -> Code>,)+
        }

        impl Table {
            fn load(library: &Library, is_amd: bool) -> Result<Self> {
                Ok(Self {
                    $($field: {
                        let name = if is_amd { $hip } else { $cuda };
                        Function { name, call: unsafe { library.function(name) }? }
                    },)+
                })
            }
        }
    };
}

table! {
    version: "cuDriverGetVersion", "hipRuntimeGetVersion", fn(*mut c_int);
    attribute: "cuDeviceGetAttribute", "hipDeviceGetAttribute", fn(*mut c_int, c_int, c_int);
    name: "cuDeviceGetName", "hipDeviceGetName", fn(*mut c_char, c_int, c_int);
    total_memory: "cuDeviceTotalMem_v2", "hipDeviceTotalMem", fn(*mut usize, c_int);
    load_module: "cuModuleLoadDataEx", "hipModuleLoadDataEx", fn(*mut Raw, *const u8, c_uint, *mut c_int, *mut Raw);
    function: "cuModuleGetFunction", "hipModuleGetFunction", fn(*mut Raw, Raw, *const c_char);
    function_attribute: "cuFuncGetAttribute", "hipFuncGetAttribute", fn(*mut c_int, c_int, Raw);
    launch: "cuLaunchKernel", "hipModuleLaunchKernel",
        fn(Raw, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Raw, *mut Raw, *mut Raw);
    allocate: "cuMemAlloc_v2", "hipMalloc", fn(*mut Raw, usize);
    free: "cuMemFree_v2", "hipFree", fn(Raw);
    pointer_attribute: "cuPointerGetAttribute", "hipPointerGetAttribute", fn(*mut usize, c_int, Raw);
    upload: "cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", fn(Raw, *const u8, usize, Raw);
    download: "cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync", fn(*mut u8, Raw, usize, Raw);
    fill: "cuMemsetD8Async", "hipMemsetD8Async", fn(Raw, u8, usize, Raw);
    finish: "cuStreamSynchronize", "hipStreamSynchronize", fn(Raw);
    capture_info: "cuStreamGetCaptureInfo_v2", "hipStreamGetCaptureInfo_v2",
        fn(Raw, *mut c_int, *mut u64, *mut Raw, *mut Raw, *mut usize);
    capture_mode: "cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode", fn(*mut c_int);
    create_event: "cuEventCreate", "hipEventCreateWithFlags", fn(*mut Raw, c_uint);
    record_event: "cuEventRecord", "hipEventRecord", fn(Raw, Raw);
    query_event: "cuEventQuery", "hipEventQuery", fn(Raw);
    wait_event: "cuEventSynchronize", "hipEventSynchronize", fn(Raw);
    elapsed: "cuEventElapsedTime", "hipEventElapsedTime", fn(*mut f32, Raw, Raw);
    destroy_event: "cuEventDestroy_v2", "hipEventDestroy", fn(Raw);
}

functions! {
    Cuda, "cu":
    fn GetErrorName(Code, *mut *const c_char) -> Code;
    fn CtxGetCurrent(*mut Raw) -> Code;
    fn CtxGetDevice(*mut c_int) -> Code;
    fn CtxGetId(Raw, *mut u64) -> Code;
    fn CtxPushCurrent_v2(Raw) -> Code;
    fn CtxPopCurrent_v2(*mut Raw) -> Code;
    fn DevicePrimaryCtxRetain(*mut Raw, c_int) -> Code;
    fn StreamGetCtx(Raw, *mut Raw) -> Code;
    fn FuncSetAttribute(Raw, c_int, c_int) -> Code;
}

functions! {
    Hip, "hip":
    fn GetErrorName(Code) -> *const c_char;
    fn GetLastError() -> Code;
    fn GetDevice(*mut c_int) -> Code;
    fn SetDevice(c_int) -> Code;
    fn GetStreamDeviceId(Raw) -> c_int;
    fn GetDeviceProperties(*mut u8, c_int) -> Code;
}

/// What the two do in their own ways.
pub enum Vendor {
    Nvidia(Cuda),
    Amd(Hip),
}

/// Ties an object's life to a graph's. ROCm has it from 5.3 on.
pub struct UserObjects {
    pub create: Function<unsafe extern "C" fn(*mut Raw, Raw, extern "C" fn(Raw), c_uint, c_uint) -> Code>,
    pub give: Function<unsafe extern "C" fn(Raw, Raw, c_uint, c_uint) -> Code>,
}

/// CUDA's `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub local_bytes: c_uint,
    pub stream: Raw,
    /// Each is an id, and a value of up to 64 bytes.
    pub attributes: *const [u64; 9],
    pub attribute_count: c_uint,
}

/// The first version of CUDA that can capture a programmatic dependent launch.
const CAPTURES_OVERLAP: c_int = 12030;

pub struct Runtime {
    pub table: Table,
    pub vendor: Vendor,
    pub user_objects: Option<UserObjects>,
    pub launch_with_attributes: Option<unsafe extern "C" fn(*const LaunchConfig, Raw, *mut Raw, *mut Raw) -> Code>,
    pub device_count: c_int,
    /// Its compiler is looked for beside it.
    pub folder: Option<PathBuf>,
}

/// Calls a function of the table, and checks its code.
macro_rules! call {
    ($runtime:expr, $function:ident($($argument:expr),*)) => {{
        let function = &$runtime.table.$function;
        #[allow(clippy::macro_metavars_in_unsafe)]
        $runtime.check(function.name, unsafe { (function.call)($($argument),*) })
    }};
}
pub(super) use call;

impl Runtime {
    /// `None` if there is no GPU. A runtime that is installed but broken is an error: the CPU would be a surprise.
    pub fn get() -> Result<Option<&'static Self>> {
        static FOUND: LazyLock<Result<Option<Runtime>>> = LazyLock::new(|| {
            let rocm = [PathBuf::from(std::env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into())).join("lib")];
            // What the program has loaded comes first. That may be both, where a libcuda is built on HIP.
            let start = |library: Option<Library>, is_amd| Runtime::start(&library?, is_amd).transpose();
            start(Library::in_process(AMD_NAMES, AMD_ADVICE), true)
                .or_else(|| start(absent_is_none(Library::open(NVIDIA_NAMES, &[], NVIDIA_ADVICE)), false))
                .or_else(|| start(absent_is_none(Library::open(AMD_NAMES, &rocm, AMD_ADVICE)), true))
                .transpose()
        });
        FOUND.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn start(library: &Library, is_amd: bool) -> Result<Option<Self>> {
        let [init, count, create, give] = match is_amd {
            true => ["hipInit", "hipGetDeviceCount", "hipUserObjectCreate", "hipGraphRetainUserObject"],
            false => ["cuInit", "cuDeviceGetCount", "cuUserObjectCreate", "cuGraphRetainUserObject"],
        };
        let mut device_count = 0;
        let code = unsafe {
            match library.function::<unsafe extern "C" fn(c_uint) -> Code>(init)?(0) {
                0 => library.function::<unsafe extern "C" fn(*mut c_int) -> Code>(count)?(&mut device_count),
                code => code,
            }
        };
        if NO_DEVICE.contains(&code) || (code == 0 && device_count == 0) {
            log::info!("{init} finds no GPU ({code})");
            return Ok(None);
        }
        let (table, mut version) = (Table::load(library, is_amd)?, 0);
        unsafe { (table.version.call)(&mut version) };
        let runtime = Self {
            table,
            launch_with_attributes: unsafe { library.optional("cuLaunchKernelEx") }
                .filter(|_| !is_amd && version >= CAPTURES_OVERLAP),
            vendor: if is_amd { Vendor::Amd(Hip::load(library)?) } else { Vendor::Nvidia(Cuda::load(library)?) },
            user_objects: unsafe { library.optional(create).zip(library.optional(give)) }.map(|(first, second)| {
                UserObjects {
                    create: Function { name: create, call: first },
                    give: Function { name: give, call: second },
                }
            }),
            device_count,
            folder: library.path_of(init).and_then(|path| Some(path.parent()?.into())),
        };
        let broken = |error| format!("{error}; mend the GPU's driver, or set MIOPEN_DEVICE=cpu to run on the CPU");
        runtime.check(init, code).map_err(|error| Error::new(Failure::NotInitialized, broken(error)))?;
        Ok(Some(runtime))
    }

    #[inline]
    pub fn check(&self, function: &str, code: Code) -> Result<()> {
        (code == 0).then_some(()).ok_or_else(|| self.failure(function, code))
    }

    #[cold]
    fn failure(&self, function: &str, code: Code) -> Error {
        let failure = match code {
            OUT_OF_MEMORY => Failure::AllocFailed,
            _ if REFUSALS.contains(&code) => Failure::KernelRefused,
            _ => Failure::Runtime,
        };
        let mut name = null();
        match &self.vendor {
            Vendor::Nvidia(cuda) => _ = unsafe { (cuda.GetErrorName)(code, &mut name) },
            Vendor::Amd(hip) => name = unsafe { (hip.GetErrorName)(code) },
        }
        self.forget_error();
        let name = if name.is_null() { c"an unknown code" } else { unsafe { CStr::from_ptr(name) } };
        Error::new(failure, format_args!("{function} failed with {} ({code})", name.to_string_lossy()))
    }

    /// HIP would give our failure to the caller's next `hipGetLastError`.
    pub fn forget_error(&self) {
        if let Vendor::Amd(hip) = &self.vendor {
            unsafe { (hip.GetLastError)() };
        }
    }

    /// Runs calls that are no part of any stream, such as an allocation, without spoiling a capture on any thread.
    pub fn beside_capture<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        const RELAXED: c_int = 2;
        let mut mode = RELAXED;
        call!(self, capture_mode(&mut mode))?;
        let outcome = work();
        call!(self, capture_mode(&mut mode)).and(outcome)
    }
}

fn absent_is_none(library: Result<Library>) -> Option<Library> {
    library.inspect_err(|why| log::debug!("{why}")).ok()
}
