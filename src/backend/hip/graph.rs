//! Memory that a captured graph owns. It lives until the graph and all its executable forms are destroyed, even if the
//! handle does not.

use std::ptr::null_mut;

use parking_lot::Mutex;

use super::context::Context;
use super::runtime::Raw;
use crate::error::Result;

type Owned = Box<dyn Send>;

/// A graph's destructor may not call the runtime, so what it leaves waits here.
static ORPHANED: Mutex<Vec<Owned>> = Mutex::new(Vec::new());

extern "C" fn orphan(owned: Raw) {
    ORPHANED.lock().push(*unsafe { Box::<Owned>::from_raw(owned.cast()) });
}

/// A runtime that has no user objects keeps it for good.
pub fn give(context: &Context, graph: Raw, owned: Owned) -> Result<()> {
    const NO_DESTRUCTOR_SYNC: u32 = 1;
    const MOVE: u32 = 1;
    let (runtime, owned, mut object) = (context.runtime, Box::into_raw(Box::new(owned)), null_mut());
    let Some(functions) = &runtime.user_objects else { return Ok(()) };
    let (create, give) = (&functions.create, &functions.give);
    context.within(|| unsafe {
        runtime.check(create.name, (create.call)(&mut object, owned.cast(), orphan, 1, NO_DESTRUCTOR_SYNC))?;
        runtime.check(give.name, (give.call)(graph, object, 1, MOVE))
    })
}

pub fn free_what_is_orphaned() {
    // Outside the lock: freeing waits for the device, which may be about to run a destructor.
    let orphaned = std::mem::take(&mut *ORPHANED.lock());
    drop(orphaned);
}
