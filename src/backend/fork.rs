//! A forked child has the runtime's objects but none of its threads, so whatever it enqueues never ends.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, Failure, Result};

static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

extern "C" fn enter_child() {
    IS_CHILD.store(true, Ordering::Relaxed);
}

/// Comes before every use of a runtime. It fails in a process that was forked after an earlier one.
pub fn require_same_process() -> Result<()> {
    if IS_CHILD.load(Ordering::Relaxed) {
        let why = "this process was forked after the library had used a device, and a fork does not copy the \
                   runtime's threads: fork before the first handle is made, or exec after the fork";
        return Err(Error::new(Failure::NotInitialized, why));
    }
    // No lock, which a child could find taken. Two threads may both register the handler, which does no harm.
    if !IS_WATCHED.load(Ordering::Relaxed) {
        IS_WATCHED.store(unsafe { libc::pthread_atfork(None, None, Some(enter_child)) } == 0, Ordering::Relaxed);
    }
    Ok(())
}
