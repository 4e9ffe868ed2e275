//! For this crate's own tests: a record of one thread's calls into the driver, and refusals on demand.

use std::cell::{Cell, RefCell};

struct Script {
    calls: Vec<&'static str>,
    refusals: Vec<(&'static str, i32)>,
}

thread_local!(static SCRIPT: RefCell<Option<Script>> = const { RefCell::new(None) });

thread_local!(pub(super) static ENDS_AS_ON_WINDOWS: Cell<bool> = const { Cell::new(false) });

/// Makes this thread's destructors keep the rules of Windows.
pub fn end_thread_as_on_windows() {
    ENDS_AS_ON_WINDOWS.set(true);
}

/// The OpenCL functions that `work` calls on this thread, in order. Each of `refusals` names a
/// function, and a status that one call of it gives in the driver's place.
pub fn driver_calls(refusals: &[(&'static str, i32)], work: impl FnOnce()) -> Vec<&'static str> {
    SCRIPT.set(Some(Script { calls: Vec::new(), refusals: refusals.to_vec() }));
    work();
    SCRIPT.take().map(|script| script.calls).unwrap_or_default()
}

pub(super) fn refusal(name: &'static str) -> Option<i32> {
    let follow = |script: &mut Script| {
        script.calls.push(name);
        let due = script.refusals.iter().position(|&(refused, _)| refused == name)?;
        Some(script.refusals.remove(due).1)
    };
    SCRIPT.try_with(|script| script.borrow_mut().as_mut().and_then(follow)).ok()?
}
