//! Copies between the host and the device.
//!
//! A driver copies ordinary memory at a fraction of the bus's speed. So a large copy is cut into
//! chunks, which several threads pass through pinned memory.

use std::ptr::{NonNull, null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use ocl::ffi;

use super::OpenCl;
use super::api::{DeviceMemory, Event, Mem, Queue, check};
use super::driver::{self, call};
use crate::backend::{Direction, Download, Pinned, Signal};
use crate::error::{ErrorKind, Result};
use crate::os::threads::{in_parallel, lock};

const THREADS: usize = 16;
const LARGEST_CHUNK: usize = 2 << 20;
const MAILBOX_BYTES: usize = 64 << 10;

/// One direction's queue, and its staging memory: a block of two chunks for each thread, and a small one.
#[derive(Default)]
pub(super) struct Channel {
    queue: OnceLock<Arc<Queue>>,
    staging: Mutex<Vec<Mapped>>,
    mailbox: Mutex<Option<Mapped>>,
}

/// Pinned memory: a buffer that the driver allocated on the host, mapped for its whole life.
pub(super) struct Mapped {
    memory: Mem,
    start: NonNull<u8>,
    queue: Arc<Queue>,
}

// SAFETY: the mapping is ordinary memory that this value owns.
unsafe impl Send for Mapped {}
// SAFETY: as above.
unsafe impl Sync for Mapped {}

impl Pinned for Mapped {
    fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        let (queue, memory) = (self.queue.raw(), self.memory.raw());
        // SAFETY: this is the mapping that `map` made, and no copy uses it any more.
        unsafe {
            call!(clEnqueueUnmapMemObject(queue, memory, self.start.as_ptr().cast(), 0, null(), null_mut()))
        };
        let _ = self.queue.finish();
    }
}

/// A copy between host memory and a buffer.
#[derive(Clone, Copy)]
pub(super) struct Transfer<'a> {
    pub direction: Direction,
    pub host: NonNull<[u8]>,
    pub memory: &'a DeviceMemory,
    pub offset: usize,
}

// SAFETY: threads that share a transfer take disjoint chunks of it.
unsafe impl Sync for Transfer<'_> {}

impl<'a> From<&mut Download<'a>> for Transfer<'a> {
    fn from(Download { from, offset, data }: &mut Download<'a>) -> Self {
        let (bytes, start) = (data.len(), NonNull::from(&mut **data).cast());
        let host = NonNull::slice_from_raw_parts(start, bytes);
        Self { direction: Direction::Download, host, memory: from.memory(), offset: *offset }
    }
}

impl Transfer<'_> {
    /// # Safety
    ///
    /// `host` stays valid, and is left alone, until the copy has ended.
    unsafe fn enqueue(
        self,
        queue: ffi::cl_command_queue,
        blocking: bool,
        after: Option<&Event>,
        event: *mut ffi::cl_event,
    ) -> i32 {
        let (memory, blocking) = (self.memory.mem.raw(), u32::from(blocking));
        let (host, bytes) = (self.host.as_ptr().cast(), self.host.len());
        let after = after.map(Event::raw);
        let (waits, list) = after.as_ref().map_or((0, null()), |event| (1, std::ptr::from_ref(event)));
        // SAFETY: the caller lends the host's side, and the driver checks the buffer's range.
        unsafe {
            match self.direction {
                Direction::Upload => call!(clEnqueueWriteBuffer(
                    queue,
                    memory,
                    blocking,
                    self.offset,
                    bytes,
                    host,
                    waits,
                    list,
                    event,
                )),
                Direction::Download => call!(clEnqueueReadBuffer(
                    queue,
                    memory,
                    blocking,
                    self.offset,
                    bytes,
                    host,
                    waits,
                    list,
                    event,
                )),
            }
        }
    }

    /// # Safety
    ///
    /// As for `enqueue`. After an error the copy is not running.
    unsafe fn start(self, queue: &Queue, after: Option<&Event>) -> Result<Event> {
        // SAFETY: passed on to the caller.
        let event = unsafe {
            Event::of(ErrorKind::ContextLost, "copy memory", |event| {
                self.enqueue(queue.raw(), false, after, event)
            })
        }?;
        queue.flush().inspect_err(|_| drop(event.wait()))?;
        Ok(event)
    }
}

impl OpenCl {
    fn channel(&self, direction: Direction) -> Result<(&Channel, &Arc<Queue>)> {
        let channel = &self.channels[direction as usize];
        if let Some(queue) = channel.queue.get() {
            return Ok((channel, queue));
        }
        let queue = Arc::new(self.context.handle.queue(self.device.id.0, false)?);
        Ok((channel, channel.queue.get_or_init(|| queue)))
    }

    pub(super) fn map(&self, direction: Direction, bytes: usize) -> Result<Mapped> {
        crate::os::check_room(bytes as u128, 0)?;
        let queue = self.channel(direction)?.1.clone();
        let memory = self.context.handle.buffer(ffi::CL_MEM_ALLOC_HOST_PTR, bytes)?;
        let (access, mut start) = (ffi::CL_MAP_READ | ffi::CL_MAP_WRITE, null_mut());
        let status = driver::enter("clEnqueueMapBuffer", || {
            let (queue, memory, mut status) = (queue.raw(), memory.raw(), ffi::CL_SUCCESS);
            // SAFETY: a blocking map of the whole buffer.
            start = unsafe {
                ffi::clEnqueueMapBuffer(
                    queue,
                    memory,
                    1,
                    access,
                    0,
                    bytes,
                    0,
                    null(),
                    null_mut(),
                    &mut status,
                )
            };
            status
        });
        check(status, ErrorKind::OutOfMemory, "pin host memory")?;
        let start = NonNull::new(start.cast()).expect("a successful map has an address");
        Ok(Mapped { memory, start, queue })
    }

    /// Starts a copy beside the kernel queue. It follows what is queued there, which may still be
    /// using the buffer, even for a vector that has been dropped.
    ///
    /// # Safety
    ///
    /// `host` stays valid, and is left alone, until the event is done.
    pub(super) unsafe fn start_transfer(&self, transfer: Transfer<'_>) -> Result<Event> {
        let queue = self.channel(transfer.direction)?.1;
        // NVIDIA's driver completes a marker only after the copies before it, on any queue. So two
        // copies overlap only if the second needs none.
        let after = (!self.queue.is_idle()).then(|| self.queue.marker()).transpose()?;
        // SAFETY: passed on to the caller.
        unsafe { transfer.start(queue, after.as_ref()) }
    }

    /// Small reads go to pinned memory without blocking, and share one wait. NVIDIA's blocking reads are
    /// quicker only for a few bytes, and take turns within an OpenCL context.
    pub(super) fn read_through_mailbox(&self, downloads: &mut [Download<'_>]) -> Option<Result<()>> {
        let bytes: usize = downloads.iter().map(|download| download.data.len()).sum();
        let pays = bytes > 64 || downloads.len() > 1 || Arc::strong_count(&self.context) > 1;
        let has_bus = self.device.limits.staged_from < usize::MAX;
        if bytes > MAILBOX_BYTES || !has_bus || !pays {
            return None;
        }
        let mut mailbox = self.channels[Direction::Download as usize].mailbox.try_lock().ok()?;
        if mailbox.is_none() {
            *mailbox = self.map(Direction::Download, MAILBOX_BYTES).ok();
        }
        let [mut written, mut read] = [mailbox.as_ref()?.start; 2];
        // SAFETY: the mailbox is large enough, lives as long as the queue, and is read once that has finished.
        unsafe {
            let outcome = downloads.iter_mut().try_for_each(|download| {
                let host = NonNull::slice_from_raw_parts(written, download.data.len());
                written = written.add(host.len());
                let copy = Transfer { host, ..download.into() };
                let start = |event| copy.enqueue(self.queue.raw(), false, None, event);
                self.queue.submit(ErrorKind::ContextLost, "copy memory", start)
            });
            Some(self.queue.finish().and(outcome).map(|()| {
                for Download { data, .. } in downloads {
                    data.as_mut_ptr().copy_from(read.as_ptr().cast(), data.len());
                    read = read.add(data.len());
                }
            }))
        }
    }

    /// Copies after all queued work, and waits.
    ///
    /// # Safety
    ///
    /// `host` is valid, and for a download writable and not otherwise in use.
    pub(super) unsafe fn transfer(&self, transfer: Transfer<'_>) -> Result<()> {
        let bytes = transfer.host.len();
        if bytes < self.device.limits.staged_from {
            // SAFETY: the call blocks until it is done with the host's side.
            let copy = |event| unsafe { transfer.enqueue(self.queue.raw(), true, None, event) };
            let (failure, action) = (ErrorKind::ContextLost, "copy memory");
            return match transfer.direction {
                // A blocking write may return as soon as the driver has a copy of the data.
                // SAFETY: the call writes one event, if asked to.
                Direction::Upload => unsafe { self.queue.submit(failure, action, copy) },
                Direction::Download => self.queue.outlast(|_| check(copy(null_mut()), failure, action)),
            };
        }

        self.queue.finish()?;
        let (channel, queue) = self.channel(transfer.direction)?;
        let threads = THREADS.min(crate::os::threads::cores());
        let chunk = (bytes / (2 * threads)).next_multiple_of(4096).clamp(4096, LARGEST_CHUNK);
        let mut staging = lock(&channel.staging);
        while staging.len() < threads {
            staging.push(self.map(transfer.direction, 2 * LARGEST_CHUNK)?);
        }
        let (unclaimed, next) = (Mutex::new(staging.iter()), AtomicUsize::new(0));
        let failure = OnceLock::new();
        in_parallel(threads, || {
            let Some(block) = lock(&unclaimed).next() else { return };
            let starts = std::iter::repeat_with(|| next.fetch_add(chunk, Ordering::Relaxed));
            let chunks =
                starts.take_while(|&start| start < bytes).map(|start| (start, chunk.min(bytes - start)));
            // SAFETY: the block and the chunks are this thread's alone, and the queue is drained below.
            if let Err(error) = unsafe { stage(transfer, queue, block, chunks) } {
                let _ = failure.set(error);
            }
        });
        queue.finish()?;
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// Passes chunks of a transfer, each a start and a length, through the two halves of a block in
/// turn, so that the bus moves one while the processor copies the other.
///
/// # Safety
///
/// The block and the chunks belong to this call. After an error a copy may still be running.
unsafe fn stage(
    whole: Transfer<'_>,
    queue: &Queue,
    block: &Mapped,
    chunks: impl Iterator<Item = (usize, usize)>,
) -> Result<()> {
    let mut moving = None;
    for (turn, chunk) in chunks.map(Some).chain([None]).enumerate() {
        let previous = moving.take();
        // SAFETY: a chunk fits in a half, and the half's last copy was awaited a turn ago.
        unsafe {
            if let Some((start, bytes)) = chunk {
                let (half, user) =
                    (block.start.add(turn % 2 * LARGEST_CHUNK), whole.host.cast::<u8>().add(start));
                if whole.direction == Direction::Upload {
                    half.copy_from_nonoverlapping(user, bytes);
                }
                let host = NonNull::slice_from_raw_parts(half, bytes);
                let event = Transfer { host, offset: whole.offset + start, ..whole }.start(queue, None)?;
                moving = Some((event, half, user, bytes));
            }
            if let Some((event, half, user, bytes)) = previous {
                event.wait()?;
                if whole.direction == Direction::Download {
                    user.copy_from_nonoverlapping(half, bytes);
                }
            }
        }
    }
    Ok(())
}
