//! What `miopenHandle_t` points to.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::ReentrantMutex;

use super::{Call, Engine, Hooks, Operation};
use crate::backend::{self, Queue};
use crate::error::{Error, Result};

/// Threads may share a handle.
pub struct Handle {
    /// Outside the lock, because an allocator's callback may ask for it.
    queue: AtomicPtr<c_void>,
    /// Re-entrant, so that a callback that calls back in gets an error and not a deadlock.
    engine: ReentrantMutex<RefCell<Engine>>,
}

// C passes a handle between threads where the compiler cannot see it. This keeps an `Rc` out of the engine.
const _: fn(Handle) -> Box<dyn Send + Sync> = |handle| Box::new(handle);

impl Handle {
    pub fn new(queue: Box<dyn Queue>, hooks: Hooks) -> Result<Self> {
        let raw = AtomicPtr::new(queue.raw());
        Ok(Self { queue: raw, engine: ReentrantMutex::new(RefCell::new(Engine::new(queue, hooks)?)) })
    }

    pub fn raw_queue(&self) -> *mut c_void {
        self.queue.load(Ordering::Acquire)
    }

    /// `redirect` gives the queue that is to follow the present one.
    pub fn set_queue(&self, redirect: impl FnOnce(&dyn Queue) -> Result<Box<dyn Queue>>) -> Result<()> {
        self.with(|engine| {
            engine.set_queue(redirect(engine.queue())?)?;
            self.queue.store(engine.queue().raw(), Ordering::Release);
            Ok(())
        })
    }

    /// Takes this thread's turn on the handle.
    pub fn with<T>(&self, work: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        backend::require_same_process()?;
        let turn = self.engine.lock();
        let mut engine = turn.try_borrow_mut().map_err(|_| {
            Error::bad_parm("handle", "is in a call; an allocator's callback may call only miopenGetStream")
        })?;
        work(&mut engine)
    }

    pub fn run(&self, operation: &impl Operation, call: &Call) -> Result<()> {
        self.with(|engine| engine.run(operation, call))
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "handle on queue {:?}", self.raw_queue())
    }
}
