//! Device buffers, the count of their bytes, and their reuse.
//!
//! Freed buffers are pooled, because a fresh one costs many launches' time. The bytes are counted here, as
//! PoCL aborts when it cannot allocate. A pooled buffer may still be in use on the kernel queue, so copies on
//! other queues wait for a marker there.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::error::{Result, ensure};
use crate::os::threads::lock;

/// A block of device memory, whose type only its back end knows.
pub(crate) type Memory = Box<dyn Any + Send + Sync>;

const SMALLEST_BUFFER: usize = 256;

/// The pool may keep this much however little is in use.
const ALWAYS_KEPT: usize = 16 << 20;

#[cfg(feature = "__seams")]
pub(crate) static EXACT_SIZES: AtomicBool = AtomicBool::new(false);

pub(crate) struct Pool {
    limit: usize,
    largest_buffer: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Free blocks by size, oldest first, each with the time of its return.
    free: BTreeMap<usize, VecDeque<(u64, Memory)>>,
    clock: u64,
    usage: Usage,
    /// Bytes given back to the driver, which queued work may still hold.
    evicted: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub live: usize,
    pub pooled: usize,
    pub peak: usize,
    pub allocations: u64,
}

/// Memory that goes back to its pool when dropped.
pub(crate) struct Buffer {
    memory: Option<Memory>,
    capacity: usize,
    /// Whether only this crate has ever seen the memory.
    reusable: AtomicBool,
    pool: Arc<Pool>,
}

impl Pool {
    pub fn new(limit: usize, largest_buffer: usize) -> Arc<Self> {
        Arc::new(Self { limit, largest_buffer, state: Mutex::default() })
    }

    pub fn usage(&self) -> Usage {
        lock(&self.state).usage
    }

    /// The bytes that the limit leaves now.
    fn unused(&self) -> usize {
        self.limit.saturating_sub(self.usage().live)
    }

    /// The size of the largest buffer that the limits allow now.
    pub fn room(&self) -> usize {
        self.live_and_room().1
    }

    pub fn live_and_room(&self) -> (usize, usize) {
        let live = self.usage().live;
        (live, self.limit.saturating_sub(live).min(self.largest_buffer))
    }

    /// Fails unless the limits allow further buffers of all these sizes now.
    pub fn check_room(&self, sizes: &[u128]) -> Result<()> {
        self.check_fit(sizes, self.unused())
    }

    #[inline]
    fn check_fit(&self, sizes: &[u128], room: usize) -> Result<()> {
        ensure!(
            sizes.iter().fold(0u128, |total, &bytes| total.saturating_add(bytes)) <= room as u128
                && sizes.iter().all(|&bytes| bytes <= self.largest_buffer as u128),
            OutOfMemory,
            "the limit is {} bytes in all and {} for one vector",
            self.limit,
            self.largest_buffer
        );
        Ok(())
    }

    /// A buffer of at least `bytes`: a free one, or else one from `allocate`. That is told its
    /// size, and whether to wait for queued work first so that released memory is really free.
    pub fn take(
        self: &Arc<Self>,
        bytes: u128,
        allocate: impl FnOnce(usize, bool) -> Result<Memory>,
    ) -> Result<Buffer> {
        let mut state = lock(&self.state);
        let room = self.limit.saturating_sub(state.usage.live);
        self.check_fit(&[bytes], room)?;
        // A capacity between the two could end in a part of an element.
        let (exact, rounded) = (bytes as usize, size_class(bytes as usize));
        let capacity = if rounded <= room.min(self.largest_buffer) { rounded } else { exact };
        let memory = state.take_free(capacity, VecDeque::pop_back);
        state.usage.live += capacity;
        // From here the buffer's drop undoes the count, should the allocation fail.
        let mut buffer = Buffer { memory, capacity, reusable: true.into(), pool: self.clone() };
        if buffer.memory.is_none() {
            let spare = room - capacity;
            state.evict_down_to(spare);
            let must_drain = state.evicted > (spare - state.usage.pooled).min(self.bound(&state));
            if must_drain {
                state.evicted = 0;
            }
            drop(state);
            buffer.memory = Some(allocate(capacity, must_drain)?);
            state = lock(&self.state);
            state.usage.allocations += 1;
        }
        state.usage.peak = state.usage.peak.max(state.usage.live);
        Ok(buffer)
    }

    /// Counts memory from elsewhere as live. It is never reused.
    pub fn adopt(self: &Arc<Self>, memory: Memory, capacity: usize) -> Buffer {
        let usage = &mut lock(&self.state).usage;
        usage.live += capacity;
        usage.peak = usage.peak.max(usage.live);
        Buffer { memory: Some(memory), capacity, reusable: false.into(), pool: self.clone() }
    }

    /// Releases every free buffer.
    pub fn trim(&self) {
        lock(&self.state).evict_down_to(0);
    }

    /// Twice the peak, as a loop's buffers of different sizes are not all live at once.
    fn bound(&self, state: &State) -> usize {
        state.usage.peak.saturating_mul(2).max(ALWAYS_KEPT)
    }
}

/// Rounds up by at most a sixteenth, so that vectors of similar lengths share buffers.
pub(crate) fn size_class(bytes: usize) -> usize {
    #[cfg(feature = "__seams")]
    if EXACT_SIZES.load(Ordering::Relaxed) {
        return bytes;
    }
    let step = (1 << bytes.max(1).ilog2()) / 16;
    bytes.checked_next_multiple_of(SMALLEST_BUFFER.max(step)).unwrap_or(bytes)
}

type Pop = fn(&mut VecDeque<(u64, Memory)>) -> Option<(u64, Memory)>;

impl State {
    fn take_free(&mut self, capacity: usize, pop: Pop) -> Option<Memory> {
        let (_, memory) = pop(self.free.get_mut(&capacity)?)?;
        self.usage.pooled -= capacity;
        Some(memory)
    }

    fn evict_down_to(&mut self, bytes: usize) {
        while self.usage.pooled > bytes {
            self.free.retain(|_, blocks| !blocks.is_empty());
            let oldest = self.free.iter().min_by_key(|(_, blocks)| blocks[0].0);
            let Some((&capacity, _)) = oldest else { return };
            self.take_free(capacity, VecDeque::pop_front);
            self.evicted += capacity;
        }
    }
}

impl Buffer {
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Whether a new buffer for `bytes` would be no smaller than this one.
    pub fn is_snug_for(&self, bytes: usize) -> bool {
        self.capacity <= size_class(bytes)
    }

    /// The memory, as the type that its back end allocated.
    pub fn memory<M: Any>(&self) -> &M {
        let memory = self.memory.as_ref().and_then(|memory| memory.downcast_ref());
        memory.expect("a buffer is used only by the back end that made it")
    }

    /// Keeps the memory out of the pool for good, because others can reach it.
    pub fn forbid_reuse(&self) {
        self.reusable.store(false, Ordering::Relaxed);
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.state);
        state.usage.live -= self.capacity;
        if let Some(memory) = self.memory.take().filter(|_| *self.reusable.get_mut()) {
            state.clock += 1;
            let entry = (state.clock, memory);
            state.free.entry(self.capacity).or_default().push_back(entry);
            state.usage.pooled += self.capacity;
            let bound = self.pool.bound(&state).min(self.pool.limit / 2);
            state.evict_down_to(bound);
        }
    }
}
