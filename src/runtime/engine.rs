//! Caches plans and runs them on a queue.

use std::any::{Any, TypeId};
use std::fmt::{Debug, Display};
use std::hash::{BuildHasher, Hash};
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use super::plan::Arg;
use super::programs::Programs;
use super::scratch::Scratch;
use super::{dump, settings, Buffer, Call, DeviceProperties, Launch, MatrixUnits, Plan, Program};
use crate::backend::opencl::{self as cl, Mem};
use crate::error::{Error, Failure, Result};

const KEPT_PLANS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// A recurrent network's plan has launches for each time step, and each batch of lengths has a plan of its own.
const KEPT_LAUNCHES: usize = 1 << 15;

/// Each piece of a launch costs a build. No device has the memory for tensors that need this many.
const MOST_PIECES: usize = 256;

/// A checked problem. It holds all that its plan depends on, and nothing that a `Call` carries.
pub trait Operation: Any + Clone + Debug + Eq + Hash + Send {
    /// A pure function: no OpenCL call and no state.
    fn plan(&self, device: &DeviceProperties) -> Result<Plan>;
}

/// A plan whose kernels are built.
pub struct Ready {
    launches: Vec<(Launch, Arc<cl::Kernel>)>,
    scratch_bytes: usize,
}

/// Executes a plan in the engine's place, to look at the call's tensors with kernels of its own.
pub type Inspector = fn(&mut Engine, &Ready, &Call) -> Result<()>;

/// A handle's state. Only one call at a time has it.
pub struct Engine {
    // First, so that it is freed while the queue and its context still live.
    scratch: Scratch,
    /// By the hash of their keys, so that one cache with one bound serves every type of key.
    plans: LruCache<u64, (Box<dyn Any + Send>, Arc<Ready>), FxBuildHasher>,
    /// Of all those plans together.
    kept_launches: usize,
    /// At most one of each type.
    memos: Vec<Box<dyn Any + Send>>,
    programs: Programs,
    device: Arc<DeviceProperties>,
    queue: cl::Queue,
    pub inspector: Option<Inspector>,
    pub profiling: bool,
    pub kernel_milliseconds: f32,
}

fn describe(queue: &cl::Queue) -> Result<DeviceProperties> {
    let device = DeviceProperties::query(queue.device())?;
    let DeviceProperties { name, platform, compute_units, class, matrix_units, .. } = &device;
    log::info!(
        "device {name} ({platform}), {compute_units} compute units, class {class:?}, matrix units {matrix_units:?}"
    );
    match device.unusable {
        Some(why) => Err(Error::bad_parm("stream", format_args!("its device, {name}, cannot be used: {why}"))),
        None => Ok(device),
    }
}

impl Engine {
    pub(super) fn new(queue: cl::Queue) -> Result<Self> {
        let device = describe(&queue)?;
        Ok(Self {
            scratch: Scratch::default(),
            plans: LruCache::with_hasher(KEPT_PLANS, FxBuildHasher),
            kept_launches: 0,
            memos: Vec::new(),
            programs: Programs::new(&device),
            device: Arc::new(device),
            queue,
            inspector: None,
            profiling: false,
            kernel_milliseconds: 0.0,
        })
    }

    pub(super) fn set_queue(&mut self, queue: cl::Queue) -> Result<()> {
        if queue.raw() == self.queue.raw() {
            return Ok(());
        }
        let moved = queue.context() != self.queue.context() || queue.device() != self.queue.device();
        let device = moved.then(|| describe(&queue)).transpose()?;
        self.queue.flush()?;
        self.scratch.retire();
        self.scratch.free_idle();
        if let Some(device) = device {
            self.plans.clear();
            self.kept_launches = 0;
            self.memos.clear();
            self.programs = Programs::new(&device);
            self.device = Arc::new(device);
        }
        self.queue = queue;
        Ok(())
    }

    pub fn set_allocator(&mut self, allocator: cl::Allocator) {
        self.scratch.set_allocator(allocator);
    }

    pub fn device(&self) -> Arc<DeviceProperties> {
        Arc::clone(&self.device)
    }

    pub fn queue(&self) -> &cl::Queue {
        &self.queue
    }

    /// What a family of operations remembers on this handle, for as long as it stays on one device.
    pub fn memo<T: Any + Default + Send>(&mut self) -> &mut T {
        if !self.memos.iter().any(|memo| memo.is::<T>()) {
            self.memos.push(Box::new(T::default()));
        }
        self.memos.iter_mut().find_map(|memo| memo.downcast_mut()).expect("just added")
    }

    /// A buffer from the allocator. Wait for the queue before dropping it.
    pub fn allocate(&self, bytes: usize) -> Result<cl::Allocation> {
        Ok(self.scratch.allocate(self.queue.context(), bytes.max(1))?)
    }

    /// A buffer that the caller frees.
    pub fn allocate_for_caller(&self, bytes: usize) -> Result<Mem> {
        let most = self.device.max_allocation_bytes;
        if bytes > most {
            let why = format_args!("bytes: is {bytes}, but the device allows a buffer at most {most}");
            return Err(Error::new(Failure::AllocFailed, why));
        }
        Ok(if bytes == 0 { Mem::NULL } else { Mem::new(&self.queue, bytes)? })
    }

    /// Checks the call's buffers, then plans the operation if it is new, and enqueues it.
    pub fn run(&mut self, operation: &impl Operation, call: &Call) -> Result<()> {
        self.check(call)?;
        let ready = self.ready(operation)?;
        self.execute(&ready, call)
    }

    pub fn check(&self, call: &Call) -> Result<()> {
        call.check(self.queue.context())
    }

    /// Plans and builds the operation, unless that has been done.
    pub fn ready(&mut self, operation: &impl Operation) -> Result<Arc<Ready>> {
        self.cached(operation, |engine| {
            log::debug!("planning {operation:?}");
            engine.within_kernel_limits(|engine| {
                let device = engine.device();
                let best = operation.plan(&device)?;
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
        let mut refused: Option<(T, Error)> = None;
        for candidate in plans {
            refused.inspect(|(name, why)| log::warn!("{name} does not build, and gives way to the next: {why}"));
            let (name, plan) = candidate?;
            match self.prepare(plan) {
                // A failure that may pass must not leave a slower plan on the handle for good.
                Err(error) if error.failure == Failure::KernelRefused => refused = Some((name, error)),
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
        self.programs.build(&self.queue, launches.map(|launch| &launch.program))
    }

    pub fn prepare(&mut self, plan: Plan) -> Result<Ready> {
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
        self.programs.build(&self.queue, launches.iter().map(|launch| &launch.program))?;
        dump::launches(&launches);
        let with_kernel = |launch| self.programs.kernel(&launch, &self.device).map(|kernel| (launch, kernel));
        let launches = launches.into_iter().map(with_kernel).collect::<Result<_>>()?;
        Ok(Ready { launches, scratch_bytes: plan.scratch_bytes })
    }

    /// Enqueues a plan whose call has passed `check`.
    pub fn execute(&mut self, ready: &Ready, call: &Call) -> Result<()> {
        self.inspector.unwrap_or(Self::execute_uninspected)(self, ready, call)
    }

    pub fn execute_uninspected(&mut self, ready: &Ready, call: &Call) -> Result<()> {
        self.scratch.free_idle();
        let scratch = self.reserve_scratch(ready)?;
        let tracked = !scratch.is_null() && self.scratch.tracks_use();
        let timed = self.profiling && self.queue.has_profiling();
        let mut events = Vec::new();
        let enqueued = enqueue(&self.queue, ready, call, scratch, |_| tracked || timed, &mut events);
        let waited = enqueued.and_then(|()| if self.profiling { self.wait_and_time(&events, timed) } else { Ok(()) });
        // Even after a failure, the launches that were enqueued still use the scratch memory.
        if let Some(last) = events.pop().filter(|_| tracked) {
            self.scratch.used_by(last);
        }
        waited
    }

    fn reserve_scratch(&mut self, ready: &Ready) -> Result<Mem> {
        if ready.scratch_bytes == 0 || ready.launches.is_empty() {
            return Ok(Mem::NULL);
        }
        Ok(self.scratch.reserve(&self.queue, ready.scratch_bytes)?)
    }

    fn wait_and_time(&mut self, events: &[cl::Event], timed: bool) -> Result<()> {
        self.queue.finish()?;
        let times = events.iter().filter(|_| timed).map(|event| event.milliseconds_until(event));
        self.kernel_milliseconds = times.sum::<cl::Result<f64>>()?.abs() as f32;
        Ok(())
    }

    /// The mean milliseconds of `runs` runs back to back. It waits, and works whatever the queue's properties.
    pub fn measure(&mut self, ready: &Ready, call: &Call, runs: usize) -> Result<f64> {
        let scratch = self.reserve_scratch(ready)?;
        self.queue.finish()?;
        let queue = cl::Queue::new(self.queue.context(), self.queue.device())?;
        let mut events = Vec::new();
        let enqueued = (0..runs).try_for_each(|run| {
            let is_end = |launch| (run, launch) == (0, 0) || (run + 1, launch + 1) == (runs, ready.launches.len());
            enqueue(&queue, ready, call, scratch, is_end, &mut events)
        });
        queue.finish()?;
        enqueued?;
        let Some((first, last)) = events.first().zip(events.last()) else { return Ok(0.0) };
        Ok(first.milliseconds_until(last)? / runs as f64)
    }
}

fn enqueue(
    queue: &cl::Queue,
    ready: &Ready,
    call: &Call,
    scratch: Mem,
    wants_event: impl Fn(usize) -> bool,
    events: &mut Vec<cl::Event>,
) -> Result<()> {
    for operand in call.operands.iter().filter(|operand| !operand.upload.is_empty()) {
        operand.mem.upload(queue, operand.upload)?;
    }
    for (position, (launch, kernel)) in ready.launches.iter().enumerate() {
        for (index, arg) in launch.args.iter().enumerate() {
            match arg {
                Arg::Buffer(Buffer::Operand(role)) => kernel.set_buffer(index, call.buffer(role)),
                Arg::Buffer(Buffer::Scratch) => kernel.set_buffer(index, scratch),
                Arg::Buffer(Buffer::Null) => kernel.set_buffer(index, Mem::NULL),
                Arg::Scalar(name) => kernel.set_bytes(index, call.scalar(name)),
                Arg::Bytes(bytes) => kernel.set_bytes(index, bytes),
            }?;
        }
        let Launch { entry, groups, group_size, program, .. } = launch;
        log::debug!("launch {entry}: {groups:?} work-groups of {group_size}, from {program}");
        queue.keep_order()?;
        let global = [groups[0] * group_size, groups[1], groups[2]];
        events.extend(queue.launch(kernel, &global, &[*group_size, 1, 1], wants_event(position))?);
        if settings::get().gpu_sync {
            queue.finish()?;
        }
    }
    Ok(queue.keep_order()?)
}
