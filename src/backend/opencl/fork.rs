//! A forked child has OpenCL's objects but none of its threads, so whatever it enqueues never ends.

use std::sync::atomic::{AtomicBool, Ordering};

use super::error::{Error, Result};

static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

extern "C" fn enter_child() {
    IS_CHILD.store(true, Ordering::Relaxed);
}

/// Comes before every use of OpenCL. It fails in a process that was forked after an earlier one.
pub fn require_same_process() -> Result<()> {
    if IS_CHILD.load(Ordering::Relaxed) {
        return Err(Error::Forked);
    }
    // No lock, which a child could find taken. Two threads may both register the handler, which does no harm.
    if !IS_WATCHED.load(Ordering::Relaxed) {
        IS_WATCHED.store(unsafe { libc::pthread_atfork(None, None, Some(enter_child)) } == 0, Ordering::Relaxed);
    }
    Ok(())
}
