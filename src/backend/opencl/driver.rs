//! The one way into the driver. It is shut in the child of a `fork`, which lacks the driver's
//! threads, and while the process exits, which destroys the driver's data.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, Once};
use std::time::Duration;

use ocl::ffi::cl_int;

use crate::error::{Result, ensure};
use crate::os;
use crate::os::threads::lock;

/// The status of a call that was not made. No driver gives it.
pub(super) const SHUT_OUT: cl_int = cl_int::MIN;

pub(super) const FORKED: &str = "OpenCL does not work after `fork`, as the parent process had used it: \
                                 fork before listing devices or making a context, or use Device::host()";

/// How long the exit may take before the threads that it holds back go on, with errors. They
/// cannot stay for ever, as an exit handler may be waiting for one.
const GRACE: Duration = Duration::from_secs(5);

static FORKS_AT_FIRST_CALL: AtomicUsize = AtomicUsize::new(usize::MAX);
static CALLS_RUNNING: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static SHUTTING: Mutex<()> = Mutex::new(());

// Set inside a call, whose callbacks may make more, and in the thread that exits.
thread_local!(static IS_ADMITTED: Cell<bool> = const { Cell::new(false) });

/// Calls a function of `ocl::ffi` that returns a status.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::backend::opencl::driver::enter(stringify!($function), || ocl::ffi::$function($($argument),*))
    };
}
pub(super) use call;

/// The status of `call`, or [`SHUT_OUT`].
#[cfg_attr(not(feature = "__seams"), allow(unused_variables))]
pub(super) fn enter(name: &'static str, call: impl FnOnce() -> cl_int) -> cl_int {
    #[cfg(feature = "__seams")]
    if let Some(status) = super::seams::refusal(name) {
        return status;
    }
    if FORKS_AT_FIRST_CALL.load(Relaxed) == usize::MAX {
        FORKS_AT_FIRST_CALL.store(os::forks(), Relaxed);
    }
    if is_forked() {
        return SHUT_OUT;
    }
    if IS_ADMITTED.replace(true) {
        return call();
    }
    // Counted first, so that either the exit sees this call, or this call sees the exit.
    CALLS_RUNNING.fetch_add(1, SeqCst);
    let status = (!IS_EXITING.load(SeqCst)).then(call);
    CALLS_RUNNING.fetch_sub(1, SeqCst);
    IS_ADMITTED.set(false);
    status.unwrap_or_else(|| {
        static HELD_BACK: Once = Once::new();
        HELD_BACK.call_once(|| {
            drop(lock(&SHUTTING));
            std::thread::sleep(GRACE);
        });
        SHUT_OUT
    })
}

pub(super) fn is_forked() -> bool {
    FORKS_AT_FIRST_CALL.load(Relaxed) < os::forks()
}

/// For what touches the driver's objects or memory without a [`call!`].
pub(crate) fn check_not_forked() -> Result<()> {
    ensure!(!is_forked(), Unsupported, "{FORKED}");
    Ok(())
}

/// Admits only this thread from now on, and lets it `settle` what the others have started.
pub(super) fn shut(settle: impl FnOnce()) {
    if !is_forked() && !IS_ADMITTED.replace(true) {
        let _shutting = lock(&SHUTTING);
        IS_EXITING.store(true, SeqCst);
        settle();
    }
}

pub(super) fn has_calls_running() -> bool {
    CALLS_RUNNING.load(SeqCst) > 0
}
