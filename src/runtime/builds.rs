//! One program's build, from the disk cache or from source. All the handles on a context share it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Once, OnceLock, Weak};
use std::thread::JoinHandle;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::disk::Folder;
use super::{dump, settings, DeviceClass, DeviceProperties, Program};
use crate::backend::{Context, Module, FLAVOUR};
use crate::error::{Error, Failure, Result};

const FORMAT_VERSION: u32 = 1;

/// Compilers recurse deeply on unrolled kernels; this is the usual size of a main thread's stack, doubled.
const STACK_BYTES: usize = 16 << 20;

/// By the context's identity. It owns nothing, so an OpenCL context can still be destroyed.
type Registry = HashMap<([usize; 2], Program), Weak<Build>>;
static BUILDS: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

/// On streams, builds outlive their handles: frameworks make one for each thread, and a graph may hold the kernels.
static KEPT_FOR_GOOD: Mutex<Vec<Arc<Build>>> = Mutex::new(Vec::new());

const AGREES: &[u8] = b"agrees";

static COMPILED: AtomicUsize = AtomicUsize::new(0);

/// The programs that this process has built from source.
pub fn compiled() -> usize {
    COMPILED.load(Ordering::Relaxed)
}

/// It has a subfolder for each device.
pub fn kernel_folder() -> Option<std::path::PathBuf> {
    settings::get().cache_folder.as_ref().map(|root| root.join("kernels"))
}

/// What the builds for one device have in common.
pub struct Compiler {
    disk: Option<Folder>,
    /// Defines that every kernel gets.
    prelude: String,
    /// What a binary depends on beside its source.
    toolchain: String,
    compute_capability: Option<(u32, u32)>,
}

/// A build cannot be cancelled, so it runs on a thread of its own, and callers wait for it within a time limit.
pub struct Build {
    program: Program,
    /// Keeps the registry's key from being reused.
    context: Arc<dyn Context>,
    started: Instant,
    thread: Mutex<Option<JoinHandle<()>>>,
    outcome: Mutex<Option<Result<Built>>>,
    ended: Condvar,
    reported: Once,
    /// Whether its probe agreed with the portable kernel.
    verdict: OnceLock<bool>,
}

#[derive(Clone)]
struct Built {
    program: Arc<dyn Module>,
    was_cached: bool,
}

impl Compiler {
    pub fn new(device: &DeviceProperties) -> Arc<Self> {
        let folder = kernel_folder().map(|folder| folder.join(device.storage_name()));
        let prelude = format!(
            // Users can do nothing about a loop that the optimiser would not unroll.
            "#pragma clang diagnostic ignored \"-Wpass-failed\"\n\
             #define DEVICE_CPU {}\n#define DEVICE_DOUBLE {}\n#define DEVICE_PTX {}\n",
            u8::from(device.class == DeviceClass::Cpu),
            u8::from(device.has_double),
            device.compute_capability.map_or(0, |(major, minor)| major * 10 + minor),
        );
        Arc::new(Self {
            disk: (!settings::get().disable_cache).then(|| Folder::new(folder, FORMAT_VERSION).of_code()),
            prelude,
            toolchain: device.toolchain.clone(),
            compute_capability: device.compute_capability,
        })
    }

    /// Joins another handle's build of the program, or starts one.
    pub fn start(self: &Arc<Self>, context: &Arc<dyn Context>, program: &Program) -> Result<Arc<Build>> {
        let (key, mut builds) = ((context.identity(), program.clone()), BUILDS.lock());
        if let Some(build) = builds.get(&key).and_then(Weak::upgrade).filter(|build| !build.deserves_another_try()) {
            return Ok(build);
        }
        let build = Arc::new(Build {
            program: program.clone(),
            context: Arc::clone(context),
            started: Instant::now(),
            thread: Mutex::default(),
            outcome: Mutex::default(),
            ended: Condvar::new(),
            reported: Once::new(),
            verdict: OnceLock::new(),
        });
        let (compiler, shared, source) = (Arc::clone(self), Arc::clone(&build), self.source(program));
        dump::source(program, &source);
        let work = move || {
            let outcome = compiler.build(&shared, &source);
            *shared.outcome.lock() = Some(outcome);
            shared.ended.notify_all();
        };
        let thread = std::thread::Builder::new().name("miopen-build".into()).stack_size(STACK_BYTES).spawn(work);
        let no_thread = |error| Error::new(Failure::Runtime, format_args!("no thread for a build: {error}"));
        *build.thread.lock() = Some(thread.map_err(no_thread)?);
        builds.retain(|_, build| build.strong_count() > 0);
        builds.insert(key, Arc::downgrade(&build));
        KEPT_FOR_GOOD.lock().extend(FLAVOUR.has_pointers.then(|| Arc::clone(&build)));
        Ok(build)
    }

    fn source(&self, program: &Program) -> String {
        self.prelude.clone() + &program.text()
    }

    /// Of its binary in the cache.
    fn key(&self, source: &str) -> String {
        self.toolchain.clone() + source
    }

    /// Whether a build would add the program to the cache.
    pub fn would_cache(&self, context: &dyn Context, program: &Program) -> bool {
        !BUILDS.lock().contains_key(&(context.identity(), program.clone()))
            && self.disk.as_ref().is_some_and(|disk| disk.lacks(&self.key(&self.source(program))))
    }

    fn verdict_key(&self, build: &Build) -> String {
        format!("verdict|{}", self.key(&self.source(&build.program)))
    }

    pub fn verdict(&self, build: &Build) -> Option<bool> {
        if build.verdict.get().is_none() {
            _ = build.verdict.set(self.disk.as_ref()?.read(&self.verdict_key(build))? == AGREES);
        }
        build.verdict.get().copied()
    }

    pub fn keep_verdict(&self, build: &Build, agrees: bool) {
        _ = build.verdict.set(agrees);
        self.disk
            .iter()
            .for_each(|disk| disk.write(&self.verdict_key(build), if agrees { AGREES } else { b"differs" }));
    }

    fn build(&self, build: &Build, source: &str) -> Result<Built> {
        let key = self.key(source);
        if let Some(Ok(cached)) = self.disk.as_ref().and_then(|disk| disk.read(&key)).map(|it| build.context.load(&it))
        {
            return Ok(Built { program: cached.into(), was_cached: true });
        }
        let edits = self.compute_capability.and(build.program.ptx_edits);
        let built = match self.compute_capability.filter(|_| settings::parallel_builds() > 1) {
            Some(capability) => build.context.compile_in_parallel(source, edits, capability)?,
            None => build.context.compile(source, edits)?,
        };
        COMPILED.fetch_add(1, Ordering::Relaxed);
        // Within the time limit, because some implementations do most of their compiling when asked for the binary.
        match self.disk.as_ref().map(|disk| (disk, built.binary())) {
            Some((disk, Ok(binary))) if !binary.is_empty() => {
                disk.write(&key, &binary);
                disk.trim(settings::get().cache_limit_bytes);
            }
            Some(_) => log::info!("the driver gives no binary to cache"),
            None => {}
        }
        Ok(Built { program: built.into(), was_cached: false })
    }
}

impl Build {
    /// It has failed for a reason that may pass, such as a lack of memory.
    pub fn deserves_another_try(&self) -> bool {
        matches!(&*self.outcome.lock(), Some(Err(error)) if error.failure != Failure::KernelRefused)
    }

    /// A build that is past its time counts as refused for as long as it goes on.
    pub fn wait(&self) -> Result<Arc<dyn Module>> {
        let (limit, mut outcome) = (settings::get().build_timeout, self.outcome.lock());
        self.ended.wait_while_for(&mut outcome, |it| it.is_none(), limit.saturating_sub(self.started.elapsed()));
        let ended = outcome.clone();
        drop(outcome);
        let blame = |failure, why| Error::new(failure, format_args!("kernel {}: {why}", self.program));
        let Some(ended) = ended else {
            let why = format!("the build has not ended after {limit:?} (MIOPEN_BUILD_TIMEOUT sets the limit)");
            return Err(blame(Failure::KernelRefused, why));
        };
        // The thread's references to the context must be gone before the caller can destroy the handle.
        _ = self.thread.lock().take().map(JoinHandle::join);
        let built = ended.map_err(|error| blame(error.failure, error.message))?;
        self.reported.call_once(|| self.report(&built));
        Ok(built.program)
    }

    fn report(&self, built: &Built) {
        let (program, how) = (&self.program, if built.was_cached { "loaded from the cache" } else { "compiled" });
        log::info!("kernel {program}: {how} in {:.3} s", self.started.elapsed().as_secs_f64());
        let log = built.program.log();
        // NVIDIA's compiler says this of every kernel.
        for line in log.lines().filter(|it| !it.trim().is_empty() && !it.contains("overriding noinline attribute")) {
            // Intel's compiler for CPUs ignores the prelude's pragma.
            let is_warning = line.to_lowercase().contains("warning") && !line.contains("loop not unrolled");
            log::log!(if is_warning { log::Level::Warn } else { log::Level::Info }, "kernel {program}: {line}");
        }
    }
}
