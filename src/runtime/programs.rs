//! Built programs: kept on the handle, cached on disk, or compiled.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use lru::LruCache;

use super::disk::Folder;
use super::{dump, settings, DeviceClass, DeviceFacts, Program};
use crate::cl;
use crate::error::{Error, Result};

const FORMAT_VERSION: u32 = 1;
const OPTIONS: &CStr = c"-cl-std=CL1.2";
const KEPT_PROGRAMS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

struct Built {
    program: cl::Program,
    kernels: Vec<(&'static str, Rc<cl::Kernel>)>,
}

pub struct Programs {
    /// A compiler's refusal is kept too, so that a solver that does not build is tried only once.
    kept: LruCache<Program, Result<Built>>,
    disk: Option<Folder>,
    /// Defines that every kernel of this device gets.
    prelude: String,
    /// What a binary depends on beside its source.
    toolchain: String,
}

/// A build under way.
struct Pending<'a> {
    program: &'a Program,
    source: String,
    build: cl::Build,
    stage: Stage,
    started: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Cached,
    /// The first of the two builds of a Hopper program, which yields the PTX to edit.
    ToPtx,
    Final,
}

/// It has a subfolder for each device.
pub fn kernel_folder() -> Option<PathBuf> {
    settings::get().cache_folder.as_ref().map(|root| root.join("kernels"))
}

impl Programs {
    pub fn new(device: &DeviceFacts) -> Self {
        let settings = settings::get();
        let folder = kernel_folder().map(|folder| folder.join(device.storage_name()));
        let prelude = format!(
            // Users can do nothing about a loop that the optimiser would not unroll.
            "#pragma clang diagnostic ignored \"-Wpass-failed\"\n\
             #define DEVICE_CPU {}\n#define DEVICE_DOUBLE {}\n#define DEVICE_PTX {}\n",
            u8::from(device.class == DeviceClass::Cpu),
            u8::from(device.has_double),
            device.compute_capability.map_or(0, |(major, minor)| major * 10 + minor),
        );
        Self {
            kept: LruCache::new(KEPT_PROGRAMS),
            disk: (!settings.disable_cache).then(|| Folder::new(folder, FORMAT_VERSION)),
            prelude,
            toolchain: format!("{}|{}|{}|{OPTIONS:?}|", device.platform, device.device_version, device.driver_version),
        }
    }

    /// Builds those that are not yet on the handle, several at a time.
    pub fn build<'a>(&mut self, queue: &cl::Queue, programs: impl Iterator<Item = &'a Program>) -> Result<()> {
        let mut missing: Vec<&Program> = Vec::new();
        for program in programs {
            if self.kept.get(program).is_none() && !missing.contains(&program) {
                missing.push(program);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        for batch in missing.chunks(std::thread::available_parallelism().map_or(1, usize::from)) {
            let mut pending: VecDeque<_> = batch.iter().map(|program| self.start(queue, program, true)).collect();
            // A failure is reported only once the other builds have ended, so that none outlives the call.
            let mut outcome = Ok(());
            while let Some(build) = pending.pop_front() {
                match build.and_then(|build| self.advance(queue, build)) {
                    Ok(next) => pending.extend(next.map(Ok)),
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
            outcome?;
        }
        Ok(())
    }

    /// The program has been through `build`.
    pub fn kernel(&mut self, program: &Program, entry: &'static str) -> Result<Rc<cl::Kernel>> {
        let built = self.kept.get_mut(program).expect("built first").as_mut().map_err(|error| error.clone())?;
        if let Some((_, kernel)) = built.kernels.iter().find(|(name, _)| *name == entry) {
            return Ok(Rc::clone(kernel));
        }
        let kernel = Rc::new(built.program.kernel(entry)?);
        built.kernels.push((entry, Rc::clone(&kernel)));
        Ok(kernel)
    }

    fn start<'a>(&self, queue: &cl::Queue, program: &'a Program, try_disk: bool) -> Result<Pending<'a>> {
        let (started, source) = (Instant::now(), self.prelude.clone() + &program.text());
        dump::source(program, &source);
        let binary = self.disk.as_ref().filter(|_| try_disk).and_then(|disk| disk.read(&self.key(&source)));
        let cached = binary.and_then(|binary| cl::Program::from_binary(queue.context(), queue.device(), &binary).ok());
        let (unbuilt, stage) = match cached {
            Some(unbuilt) => (unbuilt, Stage::Cached),
            None => (
                cl::Program::from_source(queue.context(), queue.device(), &source)?,
                if program.sm90a_groups.is_some() { Stage::ToPtx } else { Stage::Final },
            ),
        };
        Ok(Pending { program, build: self.start_build(unbuilt, stage, &source)?, source, stage, started })
    }

    fn key(&self, source: &str) -> String {
        self.toolchain.clone() + source
    }

    fn start_build(&self, unbuilt: cl::Program, stage: Stage, source: &str) -> Result<cl::Build> {
        let store = self.disk.clone().filter(|_| stage == Stage::Final).map(|disk| (disk, self.key(source)));
        // On the build's thread, because some implementations do most of their compiling when asked for the binary.
        Ok(unbuilt.start_build(OPTIONS, move |built| {
            let Some((disk, key)) = store else { return };
            match built.binary() {
                Ok(binary) if !binary.is_empty() => {
                    disk.write(&key, &binary);
                    disk.trim(settings::get().cache_limit_bytes);
                }
                _ => log::info!("the OpenCL driver gives no binary to cache"),
            }
        })?)
    }

    /// Waits for a build, and returns the next one if the program needs another.
    fn advance<'a>(&mut self, queue: &cl::Queue, pending: Pending<'a>) -> Result<Option<Pending<'a>>> {
        let Pending { program, source, build, stage, started } = pending;
        let blame = |error: cl::Error| {
            let error = Error::from(error);
            Error::new(error.failure, format_args!("kernel {program}: {error}"))
        };
        let outcome = match build.wait(settings::get().build_timeout) {
            Err(cl::Error::Build { .. }) if stage == Stage::Cached => {
                return self.start(queue, program, false).map(Some)
            }
            Err(
                error @ cl::Error::Build {
                    code: opencl_sys::CL_BUILD_PROGRAM_FAILURE | opencl_sys::CL_INVALID_BINARY,
                    ..
                },
            ) => Err(blame(error)),
            Err(error) => return Err(blame(error)),
            Ok(built) if stage == Stage::ToPtx => {
                let ptx = enable_sm90a(&built.binary()?, program.sm90a_groups.unwrap_or(1));
                let unbuilt = cl::Program::from_binary(queue.context(), queue.device(), ptx.as_bytes())?;
                let build = self.start_build(unbuilt, Stage::Final, &source)?;
                return Ok(Some(Pending { program, source, build, stage: Stage::Final, started }));
            }
            Ok(built) => {
                let how = if stage == Stage::Cached { "loaded from the cache" } else { "compiled" };
                log::info!("kernel {program}: {how} in {:.3} s", started.elapsed().as_secs_f64());
                log_warnings(program, &built);
                Ok(Built { program: built, kernels: Vec::new() })
            }
        };
        self.kept.put(program.clone(), outcome);
        Ok(None)
    }
}

/// NVIDIA's OpenCL compiler will not target sm_90a, but its driver takes such PTX as a program binary. Nor has
/// OpenCL C a way to bound the registers, so that several work-groups fit a compute unit.
fn enable_sm90a(ptx: &[u8], resident_groups: usize) -> String {
    let ptx = String::from_utf8_lossy(ptx)
        .replace(".target sm_90", ".target sm_90a")
        .replace("exit; //WG", "")
        .replace("//WG ", "");
    ptx.replace(".reqntid", &format!(".minnctapersm {resident_groups}\n.reqntid"))
}

fn log_warnings(program: &Program, built: &cl::Program) {
    let log = built.log().unwrap_or_default();
    // NVIDIA's compiler says this of every kernel.
    for line in log.lines().filter(|line| !line.trim().is_empty() && !line.contains("overriding noinline attribute")) {
        // Intel's compiler for CPUs ignores the prelude's pragma.
        let level = if line.to_lowercase().contains("warning") && !line.contains("loop not unrolled") {
            log::Level::Warn
        } else {
            log::Level::Info
        };
        log::log!(level, "kernel {program}: {line}");
    }
}
