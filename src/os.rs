//! The two things that the crate asks of the operating system directly.

/// The machine's physical memory in bytes, if the system tells.
pub(crate) fn physical_memory() -> Option<usize> {
    #[cfg(unix)]
    {
        // SAFETY: `sysconf` only reads a setting.
        let setting = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok();
        Some(setting(libc::_SC_PHYS_PAGES)?.saturating_mul(setting(libc::_SC_PAGESIZE)?))
    }
    #[cfg(not(unix))]
    None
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
