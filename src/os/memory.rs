//! The host's memory: how much there is, and allocations that fail with an error.

use std::sync::atomic::{AtomicUsize, Ordering};

#[cfg(target_os = "linux")]
use super::limits::headroom;
#[cfg(target_os = "linux")]
pub(crate) use super::limits::memory_limit;
use crate::error::{Result, error};

/// Left free under a limit, for the small allocations whose failure would abort the process.
const ALWAYS_FREE: usize = 16 << 20;

/// A vector up to this size may draw on that reserve.
const SMALL_VECTOR: u128 = 1 << 20;

/// Asking the system takes as long as copying a megabyte, so it is asked again only after this many bytes.
const MOST_UNCHECKED: usize = 64 << 20;

#[cfg(not(target_os = "linux"))]
pub(crate) fn memory_limit() -> Option<usize> {
    None
}

#[cfg(not(target_os = "linux"))]
fn headroom(_wanted: u128) -> Option<usize> {
    None
}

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
        let _alone = crate::os::threads::lock(&ALONE);
        let mut status =
            MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
        // SAFETY: it fills the structure, whose size it is told.
        let has_worked = unsafe { GlobalMemoryStatusEx(&mut status) } != 0;
        usize::try_from(status.ullTotalPhys).ok().filter(|_| has_worked)
    }
    #[cfg(not(any(unix, windows)))]
    None
}

/// Fails if the process's limits would not leave `kept_free` bytes after an allocation of `bytes`. The allocation
/// itself is no test: a container's limit ends the process only when the memory is written.
pub(crate) fn check_room(bytes: u128, kept_free: usize) -> Result<()> {
    static UNCHECKED: AtomicUsize = AtomicUsize::new(0);
    let take_from = |room: usize| room.checked_sub(bytes.try_into().ok()?);
    if UNCHECKED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take_from).is_ok() {
        return Ok(());
    }
    let kept_free = ALWAYS_FREE + kept_free;
    let room = headroom(bytes + kept_free as u128).map(|room| room.saturating_sub(kept_free));
    let left = room.map_or(Ok(usize::MAX), |room| {
        take_from(room).ok_or_else(|| {
            error!(
                OutOfMemory,
                "the host cannot allocate {bytes} bytes: the limits of this process (ulimit, or its container's) leave {room}"
            )
        })
    });
    // Other threads and processes draw on the same room.
    UNCHECKED.store(left.as_ref().map_or(0, |left| (left / 4).min(MOST_UNCHECKED)), Ordering::Relaxed);
    left.map(drop)
}

/// An empty vector with room for `len` elements. Where `Vec` would abort, this is an error.
pub(crate) fn room_for<T>(len: usize) -> Result<Vec<T>> {
    let (bytes, mut room) = (len as u128 * size_of::<T>() as u128, Vec::<T>::new());
    if bytes > SMALL_VECTOR {
        check_room(bytes, 0)?;
    }
    room.try_reserve_exact(len).map_err(|_| error!(OutOfMemory, "the host cannot allocate {bytes} bytes"))?;
    prefer_huge_pages(room.as_mut_ptr().cast(), bytes as usize);
    Ok(room)
}

/// The items, of which there are at most `len`, in a vector from [`room_for`].
pub(crate) fn collected<T>(len: usize, items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut all = room_for(len)?;
    all.extend(items);
    Ok(all)
}

/// The parts end to end, in a vector from [`room_for`].
pub(crate) fn concatenated<'a>(parts: impl Iterator<Item = &'a [u8]> + Clone) -> Result<Vec<u8>> {
    let mut all = room_for(parts.clone().map(<[u8]>::len).sum())?;
    parts.for_each(|part| all.extend_from_slice(part));
    Ok(all)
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
