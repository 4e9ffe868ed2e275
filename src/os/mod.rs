//! What the crate asks of the operating system directly.

#[cfg(target_os = "linux")]
mod limits;
mod memory;
pub(crate) mod threads;

use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use self::memory::{
    check_room, collected, concatenated, memory_limit, physical_memory, prefer_huge_pages, room_for,
};

// `mul_add` calls these, and MinGW's own round twice. The linker finds the system's first.
#[cfg(all(windows, target_env = "gnu"))]
#[link(name = "ucrtbase", kind = "raw-dylib")]
#[allow(dead_code)]
unsafe extern "C" {
    fn fma(a: f64, b: f64, c: f64) -> f64;
    fn fmaf(a: f32, b: f32, c: f32) -> f32;
}

/// A count that is higher in the child of a `fork` than it ever was in the parent.
pub(crate) fn forks() -> usize {
    static FORKS: AtomicUsize = AtomicUsize::new(0);
    #[cfg(unix)]
    {
        extern "C" fn count() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        // Not a `Once`, which a fork could leave locked. Threads that race here only count twice.
        static IS_COUNTING: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
        if !IS_COUNTING.load(Ordering::Acquire) {
            // SAFETY: the handler only changes an atomic, which a new child may do.
            unsafe { libc::pthread_atfork(None, None, Some(count)) };
            IS_COUNTING.store(true, Ordering::Release);
        }
    }
    FORKS.load(Ordering::Relaxed)
}

/// Whether this is known to be the thread whose end is the end of the process.
pub(crate) fn is_main_thread() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: the call has no arguments and cannot fail.
    return u32::try_from(unsafe { libc::syscall(libc::SYS_gettid) }) == Ok(std::process::id());
    #[cfg(not(target_os = "linux"))]
    false
}

/// Makes `exit` call `handler`, before all the handlers that it has now.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: this is C's signature, and `std` links the library.
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    atexit(handler);
}
