//! What the crate asks of the operating system directly.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Result, error};

/// The machine's physical memory in bytes, if the system tells.
pub(crate) fn physical_memory() -> Option<usize> {
    #[cfg(unix)]
    {
        // SAFETY: `sysconf` only reads a setting.
        let setting = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok();
        Some(setting(libc::_SC_PHYS_PAGES)?.saturating_mul(setting(libc::_SC_PAGESIZE)?))
    }
    #[cfg(windows)]
    {
        use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
        // Wine gives zeros to a thread that asks while another does.
        static ALONE: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _alone = crate::threads::lock(&ALONE);
        let mut status =
            MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
        // SAFETY: it fills the structure, whose size it is told.
        let has_worked = unsafe { GlobalMemoryStatusEx(&mut status) } != 0;
        usize::try_from(status.ullTotalPhys).ok().filter(|_| has_worked)
    }
    #[cfg(not(any(unix, windows)))]
    None
}

// `mul_add` calls these, and MinGW's own round twice. The linker finds the system's first.
#[cfg(all(windows, target_env = "gnu"))]
#[link(name = "ucrtbase", kind = "raw-dylib")]
#[allow(dead_code)]
unsafe extern "C" {
    fn fma(a: f64, b: f64, c: f64) -> f64;
    fn fmaf(a: f32, b: f32, c: f32) -> f32;
}

/// An empty vector with room for `len` elements. Where `Vec` would abort, this is an error.
pub(crate) fn room_for<T>(len: usize) -> Result<Vec<T>> {
    let (bytes, mut room) = (len as u128 * size_of::<T>() as u128, Vec::<T>::new());
    room.try_reserve_exact(len).map_err(|_| error!(OutOfMemory, "the host cannot allocate {bytes} bytes"))?;
    prefer_huge_pages(room.as_mut_ptr().cast(), bytes as usize);
    Ok(room)
}

/// Asks for huge pages behind new memory. Faulting it in 4 KiB at a time costs more than filling it.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        if bytes >= 2 * HUGE_PAGE {
            let skipped = start.align_offset(HUGE_PAGE);
            let length = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: this advice changes neither contents nor permissions, of any range.
            unsafe { libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
        }
    }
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
