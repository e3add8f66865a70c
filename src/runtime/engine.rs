//! Caches plans and runs them on a queue.

use std::any::{Any, TypeId};
use std::ffi::CString;
use std::fmt::{Debug, Display};
use std::hash::{BuildHasher, Hash};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use super::alignment::{self, Copier};
use super::plan::Arg;
use super::programs::Programs;
use super::settings::FindEnforce;
use super::temporaries::{Reuse, Temporaries};
use super::{choice, dump, settings, Buffer, Call, DeviceProperties, Launch, MatrixUnits, Plan, Probe, Program};
use crate::backend::{Allocator, Argument, Dispatch, Event, Kernel, Mem, Queue, FLAVOUR};
use crate::error::{Error, Failure, Result};

const KEPT_PLANS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// A recurrent network's plan has launches for each time step, and each batch of lengths has a plan of its own.
const KEPT_LAUNCHES: usize = 1 << 15;

/// Each piece of a launch costs a build. No device has the memory for tensors that need this many.
const MOST_PIECES: usize = 256;

/// PyTorch asks for a search of every layer, whatever its user would have wanted.
const SEARCH_LIMIT: Duration = Duration::from_secs(10);

const LEAST_CORES_TO_BUILD_AHEAD: usize = 6;

const KEPT_VARIANTS: usize = 8;

pub static FIRST_REFUSAL: OnceLock<CString> = OnceLock::new();

/// How loudly to say that a plan was refused. Where one matrix kernel fails on an untried GPU all are likely to.
pub fn refusal_level(plan: &Plan) -> impl Fn() -> log::Level {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let is_untried = plan.launches.iter().any(|launch| launch.probe.is_some());
    move || if is_untried && HAS_WARNED.swap(true, Ordering::Relaxed) { log::Level::Info } else { log::Level::Warn }
}

/// A checked problem. It holds all that its plan depends on, and nothing that a `Call` carries.
pub trait Operation: Any + Clone + Debug + Eq + Hash + Send {
    /// A pure function: no call to a runtime and no state.
    fn plan(&self, device: &DeviceProperties) -> Result<Plan>;

    /// The plan of an operation that is likely to follow, such as its gradient.
    fn likely_next(&self, _: &DeviceProperties) -> Option<Plan> {
        None
    }
}

/// A plan whose kernels are built.
pub struct Ready {
    launches: Vec<(Launch, Arc<dyn Kernel>)>,
    scratch_bytes: usize,
    /// For calls with misaligned operands.
    variants: Mutex<Vec<(alignment::Key, Arc<Ready>)>>,
}

/// What the runtime needs of operations, of which it knows nothing.
#[derive(Clone, Copy)]
pub struct Hooks {
    /// Executes a plan in the engine's place, to look at the call's tensors with kernels of its own.
    pub execute: fn(&mut Engine, &Ready, &Call) -> Result<()>,
    pub copy: Copier,
    pub agrees: fn(&mut Engine, Probe) -> Result<bool>,
}

/// A handle's state. Only one call at a time has it.
pub struct Engine {
    // First, so that it is freed while the queue and its context still live.
    temporaries: Temporaries,
    /// By the hash of their keys, so that one cache with one bound serves every type of key.
    plans: LruCache<u64, (Box<dyn Any + Send>, Arc<Ready>), FxBuildHasher>,
    /// Of all those plans together.
    kept_launches: usize,
    /// At most one of each type.
    memos: Vec<Box<dyn Any + Send>>,
    programs: Programs,
    device: Arc<DeviceProperties>,
    queue: Box<dyn Queue>,
    hooks: Hooks,
    /// For one exhaustive search.
    pub search_limit: Duration,
    /// Unless it is `None`, it takes the place of `MIOPEN_FIND_ENFORCE`.
    pub tuning_policy: FindEnforce,
    pub profiling: bool,
    pub kernel_milliseconds: f32,
}

fn describe(queue: &dyn Queue) -> Result<DeviceProperties> {
    let device = choice::with_settings(queue.context().properties()?);
    let DeviceProperties { name, platform, compute_units, class, matrix_units, .. } = &device;
    log::info!(
        "device {name} ({platform}), {compute_units} compute units, class {class:?}, matrix units {matrix_units:?}"
    );
    match device.unusable {
        Some(why) if FLAVOUR.has_pointers => Err(Error::new(Failure::NotInitialized, format!("{name}: {why}"))),
        Some(why) => Err(Error::bad_parm("stream", format_args!("its device, {name}, cannot be used: {why}"))),
        None => Ok(device),
    }
}

impl Engine {
    pub(super) fn new(queue: Box<dyn Queue>, hooks: Hooks) -> Result<Self> {
        let (device, settings) = (describe(&*queue)?, settings::get());
        let is_limited = FLAVOUR.has_pointers && settings.find_enforce == FindEnforce::None;
        Ok(Self {
            temporaries: Temporaries::default(),
            plans: LruCache::with_hasher(KEPT_PLANS, FxBuildHasher),
            kept_launches: 0,
            memos: Vec::new(),
            programs: Programs::new(&device),
            device: Arc::new(device),
            queue,
            hooks,
            search_limit: settings.search_limit.unwrap_or(if is_limited { SEARCH_LIMIT } else { Duration::MAX }),
            tuning_policy: FindEnforce::None,
            profiling: false,
            kernel_milliseconds: 0.0,
        })
    }

    pub(super) fn set_queue(&mut self, queue: Box<dyn Queue>) -> Result<()> {
        if queue.context().identity() != self.queue.context().identity() {
            let device = DeviceProperties { allows_tf32: self.device.allows_tf32, ..describe(&*queue)? };
            self.temporaries.retire_all();
            self.programs = Programs::new(&device);
            self.plan_anew_for(device);
        }
        self.queue = queue;
        Ok(())
    }

    fn plan_anew_for(&mut self, device: DeviceProperties) {
        self.plans.clear();
        self.kept_launches = 0;
        self.memos.clear();
        self.device = Arc::new(device);
    }

    pub fn allow_tf32(&mut self, allows_tf32: bool) {
        if allows_tf32 != self.device.allows_tf32 {
            self.plan_anew_for(DeviceProperties { allows_tf32, ..(*self.device).clone() });
        }
    }

    pub fn set_allocator(&mut self, allocator: Allocator) {
        self.temporaries.set_allocator(allocator);
    }

    pub fn device(&self) -> Arc<DeviceProperties> {
        Arc::clone(&self.device)
    }

    pub fn find_enforce(&self) -> FindEnforce {
        match self.tuning_policy {
            FindEnforce::None => settings::get().find_enforce,
            policy => policy,
        }
    }

    pub fn operand_alignment(&self) -> usize {
        self.device.operand_alignment()
    }

    pub fn queue(&self) -> &dyn Queue {
        &*self.queue
    }

    /// What a family of operations remembers on this handle, for as long as it stays on one device.
    pub fn memo<T: Any + Default + Send>(&mut self) -> &mut T {
        if !self.memos.iter().any(|memo| memo.is::<T>()) {
            self.memos.push(Box::new(T::default()));
        }
        self.memos.iter_mut().find_map(|memo| memo.downcast_mut()).expect("just added")
    }

    /// Memory that `temporary` gives within `work` lasts until what is enqueued there has run.
    pub fn with_temporaries<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mark = self.temporaries.mark();
        // Even after a failure, the launches that were enqueued still use the memory.
        let outcome = work(self);
        let given_back = self.temporaries.give_back(&*self.queue, mark);
        outcome.and_then(|result| given_back.map(|()| result))
    }

    pub fn temporary(&mut self, bytes: usize, reuse: Reuse) -> Result<Mem> {
        match bytes {
            0 => Ok(Mem::NULL),
            _ => self.temporaries.take(&*self.queue, bytes, reuse),
        }
    }

    /// A buffer that the caller frees.
    pub fn allocate_for_caller(&self, bytes: usize) -> Result<Mem> {
        let most = self.device.max_allocation_bytes;
        if bytes > most {
            let why = format_args!("bytes: is {bytes}, but the device allows a buffer at most {most}");
            return Err(Error::new(Failure::AllocFailed, why));
        }
        Ok(if bytes == 0 { Mem::NULL } else { self.queue.context().allocate(bytes)? })
    }

    /// Checks the call's buffers, then plans the operation if it is new, and enqueues it.
    pub fn run(&mut self, operation: &impl Operation, call: &Call) -> Result<()> {
        self.check(call)?;
        let ready = self.ready(operation)?;
        self.execute(&ready, call)
    }

    /// Runs the plans that make up one call, once all have passed their checks.
    pub fn run_all(&mut self, steps: &[(Arc<Ready>, Call)]) -> Result<()> {
        steps.iter().try_for_each(|(_, call)| self.check(call))?;
        let mut milliseconds = 0.0;
        for (ready, call) in steps {
            self.execute(ready, call)?;
            milliseconds += self.kernel_milliseconds;
        }
        if self.profiling {
            self.kernel_milliseconds = milliseconds;
        }
        Ok(())
    }

    pub fn check(&self, call: &Call) -> Result<()> {
        call.check(&**self.queue.context())
    }

    /// Plans and builds the operation, unless that has been done.
    pub fn ready(&mut self, operation: &impl Operation) -> Result<Arc<Ready>> {
        self.cached(operation, |engine| {
            log::debug!("planning {operation:?}");
            engine.within_kernel_limits(|engine| {
                let device = engine.device();
                let best = operation.plan(&device)?;
                engine.build_ahead(&best, |_| Vec::from_iter(operation.likely_next(&device)))?;
                let programs: Vec<Program> = best.programs().cloned().collect();
                let plain =
                    || operation.plan(&DeviceProperties { matrix_units: MatrixUnits::Off, ..(*device).clone() });
                let plain =
                    std::iter::once_with(plain).filter(|it| !it.as_ref().is_ok_and(|it| it.programs().eq(&programs)));
                let plans = [Ok(best)].into_iter().chain(plain).map(|plan| Ok(("the plan for matrix units", plan?)));
                Ok(engine.prepare_first(plans)?.1)
            })
        })
    }

    /// The first of these plans whose kernels the device takes. There is at least one.
    pub fn prepare_first<T: Display>(&mut self, plans: impl Iterator<Item = Result<(T, Plan)>>) -> Result<(T, Ready)> {
        let mut refused: Option<(T, Error, log::Level)> = None;
        for candidate in plans {
            refused.inspect(|(name, why, level)| {
                log::log!(*level, "{name} does not build, and gives way to the next: {why}")
            });
            let (name, plan) = candidate?;
            let level = refusal_level(&plan);
            match self.prepare(plan) {
                // A failure that may pass must not leave a slower plan on the handle for good.
                Err(error) if error.failure == Failure::KernelRefused => refused = Some((name, error, level())),
                outcome => return Ok((name, outcome?)),
            }
        }
        Err(refused.expect("there was a plan").1)
    }

    /// A kernel's own limit on its work-groups is known only once it is built. While `attempt` meets one, it runs
    /// again as if that were the device's.
    pub fn within_kernel_limits<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let actual = self.device();
        loop {
            match attempt(self) {
                Err(Error { failure: Failure::GroupTooLarge(limit @ 1..), message })
                    if limit < self.device.max_group_size =>
                {
                    log::info!("planning again, because {message}");
                    self.device = Arc::new(DeviceProperties { max_group_size: limit, ..(*actual).clone() });
                }
                outcome => {
                    self.device = actual;
                    return outcome;
                }
            }
        }
    }

    /// The plan kept under `key`; if there is none, the one that `make` returns, which is then kept.
    pub fn cached<K: Any + Clone + Eq + Hash + Send>(
        &mut self,
        key: &K,
        make: impl FnOnce(&mut Self) -> Result<Ready>,
    ) -> Result<Arc<Ready>> {
        let hash = FxBuildHasher.hash_one((TypeId::of::<K>(), key));
        if let Some((_, ready)) = self.plans.get(&hash).filter(|(known, _)| known.downcast_ref() == Some(key)) {
            return Ok(Arc::clone(ready));
        }
        let ready = Arc::new(make(self)?);
        self.kept_launches += ready.launches.len();
        if let Some((_, (_, dropped))) = self.plans.push(hash, (Box::new(key.clone()), Arc::clone(&ready))) {
            self.kept_launches -= dropped.launches.len();
        }
        self.drop_surplus_launches();
        Ok(ready)
    }

    /// However long they are, the latest few plans stay, so that a training loop finds its passes again.
    fn drop_surplus_launches(&mut self) {
        const ALWAYS_KEPT: usize = 16;
        while self.kept_launches > KEPT_LAUNCHES && self.plans.len() > ALWAYS_KEPT {
            self.kept_launches -= self.plans.pop_lru().map_or(0, |(_, (_, ready))| ready.launches.len());
        }
    }

    /// Drops the plans whose keys a search has outdated.
    pub fn forget<K: Any>(&mut self, outdated: impl Fn(&K) -> bool) {
        let is_outdated = |key: &dyn Any| key.downcast_ref().is_some_and(&outdated);
        let hashes: Vec<u64> =
            self.plans.iter().filter(|(_, (key, _))| is_outdated(&**key)).map(|(hash, _)| *hash).collect();
        for hash in hashes {
            self.kept_launches -= self.plans.pop(&hash).map_or(0, |(_, ready)| ready.launches.len());
        }
    }

    /// Builds the kernels of several plans side by side. `prepare` then reports any that the compiler refused.
    pub fn build<'a>(&mut self, plans: impl IntoIterator<Item = &'a Plan>) -> Result<()> {
        let launches = plans.into_iter().flat_map(|plan| &plan.launches).filter(|launch| !launch.groups.contains(&0));
        self.programs.build(self.queue.context(), launches.map(|launch| &launch.program))
    }

    /// Where a program of the plan must be compiled and cores are idle, those of the `likely` plans are built beside it.
    /// The call waits for them all, since a compiler that runs on while the process exits may crash.
    pub fn build_ahead(&mut self, plan: &Plan, likely: impl FnOnce(&mut Self) -> Vec<Plan>) -> Result<()> {
        // Other makers' OpenCL compilers are not known to build side by side.
        let builds_overlap = (FLAVOUR.has_pointers && self.device.is_gpu) || self.device.compute_capability.is_some();
        let has_idle_cores = builds_overlap && settings::parallel_builds() >= LEAST_CORES_TO_BUILD_AHEAD;
        if has_idle_cores && plan.programs().any(|it| self.programs.would_cache(self.queue.context(), it)) {
            let likely = likely(self);
            self.build([plan].into_iter().chain(&likely))?;
        }
        Ok(())
    }

    pub fn prepare(&mut self, plan: Plan) -> Result<Ready> {
        self.try_to_prepare(plan).inspect_err(|error| {
            if error.failure == Failure::KernelRefused {
                FIRST_REFUSAL.get_or_init(|| CString::new(error.message.as_bytes()).unwrap_or_default());
            }
        })
    }

    fn try_to_prepare(&mut self, plan: Plan) -> Result<Ready> {
        let most_items = self.device.max_launch_size;
        let mut launches = Vec::with_capacity(plan.launches.len());
        for launch in &plan.launches {
            let pieces = launch.pieces(most_items);
            if pieces.len() > MOST_PIECES {
                let why = format_args!("{} needs over {MOST_PIECES} times {most_items} work-items", launch.entry);
                return Err(Error::new(Failure::KernelRefused, why));
            }
            launches.extend(pieces);
        }
        self.programs.build(self.queue.context(), launches.iter().map(|launch| &launch.program))?;
        dump::launches(&launches);
        let with_kernel = |launch| self.programs.kernel(&launch, &self.device).map(|kernel| (launch, kernel));
        let launches = launches.into_iter().map(with_kernel).collect::<Result<_>>()?;
        plan.launches.iter().filter(|it| !it.groups.contains(&0)).try_for_each(|it| self.require_agreement(it))?;
        Ok(Ready { launches, scratch_bytes: plan.scratch_bytes, variants: Mutex::default() })
    }

    fn require_agreement(&mut self, Launch { program, probe, .. }: &Launch) -> Result<()> {
        let Some(make) = probe else { return Ok(()) };
        if self.programs.verdict(program).is_none() {
            let agrees = (self.hooks.agrees)(self, (make.0)(&self.device(), program.clone()))?;
            log::info!("kernel {program}: {} the portable kernel", if agrees { "agrees with" } else { "differs from" });
            self.programs.keep_verdict(program, agrees);
        }
        let why = format_args!("kernel {program}: its results differ from the portable kernel's on this device");
        (self.programs.verdict(program) == Some(true))
            .then_some(())
            .ok_or_else(|| Error::new(Failure::KernelRefused, why))
    }

    /// Enqueues a plan whose call has passed `check`.
    pub fn execute(&mut self, ready: &Ready, call: &Call) -> Result<()> {
        (self.hooks.execute)(self, ready, call)
    }

    pub fn execute_uninspected(&mut self, ready: &Ready, call: &Call) -> Result<()> {
        self.with_scratch(ready, call, |engine, ready, scratch| {
            let mut events = Vec::new();
            enqueue(&*engine.queue, ready, call, scratch, |_| engine.profiling, &mut events)?;
            if engine.profiling {
                engine.queue.finish()?;
                let times = events.iter().map(|event| event.milliseconds_until(&**event));
                engine.kernel_milliseconds = times.sum::<Result<f64>>()?.abs() as f32;
            }
            Ok(())
        })
    }

    /// The mean milliseconds of `runs` runs back to back. It waits, and works whatever the queue's properties.
    pub fn measure(&mut self, ready: &Ready, call: &Call, runs: usize) -> Result<f64> {
        self.queue.finish()?;
        self.with_scratch(ready, call, |engine, ready, scratch| {
            let (queue, mut events) = (engine.queue.for_timing()?, Vec::new());
            let enqueued = (0..runs).try_for_each(|run| {
                let is_end = |launch| (run, launch) == (0, 0) || (run + 1, launch + 1) == (runs, ready.launches.len());
                enqueue(&*queue, ready, call, scratch, is_end, &mut events)
            });
            queue.finish().and(enqueued)?;
            let Some((first, last)) = events.first().zip(events.last()) else { return Ok(0.0) };
            Ok(first.milliseconds_until(&**last)? / runs as f64)
        })
    }

    /// Gives `work` the plan's variant for the call's alignment, and the scratch memory of that.
    fn with_scratch<T>(
        &mut self,
        ready: &Ready,
        call: &Call,
        work: impl FnOnce(&mut Self, &Ready, Mem) -> Result<T>,
    ) -> Result<T> {
        let key = alignment::key(call, self.device.operand_alignment());
        let variant = (!key.is_empty()).then(|| self.variant(ready, call, key)).transpose()?;
        let ready = variant.as_deref().unwrap_or(ready);
        self.with_temporaries(|engine| {
            let scratch =
                engine.temporary(if ready.launches.is_empty() { 0 } else { ready.scratch_bytes }, Reuse::Likely)?;
            work(engine, ready, scratch)
        })
    }

    fn variant(&mut self, ready: &Ready, call: &Call, key: alignment::Key) -> Result<Arc<Ready>> {
        let mut variants = ready.variants.lock();
        if let Some((_, variant)) = variants.iter().find(|(known, _)| *known == key) {
            return Ok(Arc::clone(variant));
        }
        log::info!(
            "{:?} are not aligned to {} bytes",
            Vec::from_iter(key.iter().map(|it| it.0)),
            self.device.operand_alignment()
        );
        let plan =
            Plan::resumed(ready.launches.iter().map(|(launch, _)| launch.clone()).collect(), ready.scratch_bytes);
        let variant = Arc::new(self.prepare(alignment::variant(plan, call, &key, &self.device, self.hooks.copy))?);
        variants.truncate(KEPT_VARIANTS - 1);
        variants.insert(0, (key, Arc::clone(&variant)));
        Ok(variant)
    }
}

fn enqueue(
    queue: &dyn Queue,
    ready: &Ready,
    call: &Call,
    scratch: Mem,
    is_timed: impl Fn(usize) -> bool,
    events: &mut Vec<Box<dyn Event>>,
) -> Result<()> {
    let mut enqueue_all = || {
        for operand in call.operands.iter().filter(|operand| !operand.upload.is_empty()) {
            queue.upload(operand.mem, operand.upload)?;
        }
        for (position, (launch, kernel)) in ready.launches.iter().enumerate() {
            let Launch { entry, groups, group_size, program, args, .. } = launch;
            let arguments = &mut args.iter().map(|arg| match arg {
                Arg::Buffer(Buffer::Operand(role)) => Argument::Buffer(call.buffer(role)),
                Arg::Buffer(Buffer::Scratch) => Argument::Buffer(scratch),
                Arg::Buffer(Buffer::Null) => Argument::Buffer(Mem::NULL),
                Arg::Staged(offset) => Argument::Buffer(scratch.after(*offset)),
                Arg::Scalar(name) => call.scalar(name),
                Arg::Bytes(bytes, alignment) => Argument::Value { bytes, alignment: *alignment },
            });
            log::debug!("launch {entry}: {groups:?} work-groups of {group_size}, from {program}");
            let dispatch = Dispatch { groups: *groups, group_size: *group_size, arguments };
            events.extend(queue.launch(&**kernel, dispatch, is_timed(position))?);
            if settings::get().gpu_sync {
                queue.finish()?;
            }
        }
        Ok(())
    };
    enqueue_all().and(queue.end_call())
}
