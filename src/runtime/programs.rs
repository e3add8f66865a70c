//! A handle's programs and kernels.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;

use super::builds::{Build, Compiler};
use super::{settings, DeviceProperties, Launch, Program};
use crate::backend::{Context, Kernel};
use crate::error::{Error, Failure, Result};

const KEPT_PROGRAMS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

struct Kept {
    /// A compiler's refusal is kept too, so that a solver that does not build is tried only once.
    build: Arc<Build>,
    /// Not shared with other handles, since a kernel holds its arguments.
    kernels: Vec<(&'static str, Arc<dyn Kernel>)>,
}

pub struct Programs {
    kept: LruCache<Program, Kept>,
    compiler: Arc<Compiler>,
}

impl Programs {
    pub fn new(device: &DeviceProperties) -> Self {
        Self { kept: LruCache::new(KEPT_PROGRAMS), compiler: Compiler::new(device) }
    }

    /// Builds those that are not yet on the handle, several at a time. `kernel` reports any that were refused.
    pub fn build<'a>(&mut self, context: &Arc<dyn Context>, programs: impl Iterator<Item = &'a Program>) -> Result<()> {
        let mut missing: Vec<&Program> = Vec::new();
        for program in programs {
            if self.kept.get(program).is_none_or(|it| it.build.deserves_another_try()) && !missing.contains(&program) {
                missing.push(program);
            }
        }
        let (mut missing, mut running, mut outcome) = (missing.into_iter(), VecDeque::new(), Ok(()));
        loop {
            // A failure is reported only once the other builds have ended, so that none outlives the call.
            let room =
                if outcome.is_ok() && missing.len() > 0 { settings::parallel_builds() - running.len() } else { 0 };
            running.extend(missing.by_ref().take(room).map(|program| (program, self.compiler.start(context, program))));
            let Some((program, build)) = running.pop_front() else { return outcome };
            outcome = outcome.and(build.and_then(|build| self.keep(program, build)));
        }
    }

    fn keep(&mut self, program: &Program, build: Arc<Build>) -> Result<()> {
        let failure = build.wait().err().filter(|error| error.failure != Failure::KernelRefused);
        self.kept.put(program.clone(), Kept { build, kernels: Vec::new() });
        failure.map_or(Ok(()), Err)
    }

    pub fn would_cache(&self, context: &Arc<dyn Context>, program: &Program) -> bool {
        !self.kept.contains(program) && self.compiler.would_cache(&**context, program)
    }

    /// Whether a program that has been through `build` agreed with the portable kernel, if they have been compared.
    pub fn verdict(&mut self, program: &Program) -> Option<bool> {
        self.compiler.verdict(&self.kept.get(program).expect("built first").build)
    }

    pub fn keep_verdict(&mut self, program: &Program, agrees: bool) {
        self.compiler.keep_verdict(&self.kept.get(program).expect("built first").build, agrees);
    }

    /// The launch's program has been through `build`.
    pub fn kernel(&mut self, launch: &Launch, device: &DeviceProperties) -> Result<Arc<dyn Kernel>> {
        let kept = self.kept.get_mut(&launch.program).expect("built first");
        if let Some((_, kernel)) = kept.kernels.iter().find(|(name, _)| *name == launch.entry) {
            return Ok(Arc::clone(kernel));
        }
        let kernel = Arc::<dyn Kernel>::from(kept.build.wait()?.kernel(launch.entry)?);
        check_limits(launch, &*kernel, device)?;
        kept.kernels.push((launch.entry, Arc::clone(&kernel)));
        Ok(kernel)
    }
}

fn check_limits(launch: &Launch, kernel: &dyn Kernel, device: &DeviceProperties) -> Result<()> {
    let within = |failure, what, needed: usize, limit: usize| {
        let Launch { entry, program, .. } = launch;
        let why = format_args!("kernel {entry} of {program} needs {needed} {what}, but the device allows it {limit}");
        (needed <= limit).then_some(()).ok_or_else(|| Error::new(failure, why))
    };
    // NVIDIA's OpenCL reports 256 work-items and 48 KiB for every kernel, and runs more of both.
    if device.compute_capability.is_some() {
        return Ok(());
    }
    let [group_size, local_bytes] = kernel.limits()?;
    within(Failure::GroupTooLarge(group_size), "work-items in a group", launch.group_size, group_size)?;
    within(Failure::KernelRefused, "bytes of local memory", local_bytes, device.local_memory_bytes)
}
