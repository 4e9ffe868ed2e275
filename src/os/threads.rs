//! Locks and worker threads.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// Instructions times elements that repay waking a thread.
pub(crate) const WORK_PER_THREAD: usize = 1 << 18;

/// Locks, ignoring poison: no lock here is held while user code runs or an invariant is broken.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    *CORES
}

/// Not rayon's global pool: its threads may all be waiting for a result that our caller has claimed.
fn workers() -> Option<&'static ThreadPool> {
    /// A fork leaves the threads behind, so the child starts a pool of its own.
    #[derive(Default)]
    struct Generation {
        pool: OnceLock<Option<ThreadPool>>,
        child: OnceLock<Box<Generation>>,
    }
    static FIRST: Generation = Generation { pool: OnceLock::new(), child: OnceLock::new() };
    let ours = (0..crate::os::forks()).fold(&FIRST, |parent, _| parent.child.get_or_init(Box::default));
    let builder = || ThreadPoolBuilder::new().thread_name(|i| format!("gpuvec-{i}")).num_threads(cores());
    ours.pool.get_or_init(|| builder().build().ok()).as_ref()
}

/// Runs `work` on up to `threads` threads at once, and at least once. The calls share out the
/// job among themselves.
pub(crate) fn in_parallel(threads: usize, work: impl Fn() + Sync) {
    on_workers(threads.min(cores()), &work)
}

/// Not generic, or each caller's work would be compiled once for each call of it here.
fn on_workers(threads: usize, work: &(dyn Fn() + Sync)) {
    let Some(workers) = (threads > 1).then(workers).flatten() else {
        return work();
    };
    let run = || {
        workers.in_place_scope(|scope| {
            (1..threads).for_each(|_| scope.spawn(|_| work()));
            work();
        })
    };
    if rayon_core::current_thread_index().is_none() {
        return run();
    }
    // A waiting rayon thread runs its own pool's jobs, and one might want the lock that it holds.
    std::thread::scope(|scope| {
        if std::thread::Builder::new().spawn_scoped(scope, run).is_err() {
            work();
        }
    });
}

/// Hands out each of `count` pieces of an `amount` of work once. A thread's state lasts from piece to piece.
pub(crate) fn share<S>(
    count: usize,
    amount: usize,
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, usize) + Sync,
) {
    let (threads, next) = ((amount / WORK_PER_THREAD).min(count), AtomicUsize::new(0));
    let batch = if threads > 1 { WORK_PER_THREAD.div_ceil((amount / count).max(1)) } else { count };
    in_parallel(threads, || {
        let state = &mut start();
        let claimed = std::iter::repeat_with(|| next.fetch_add(batch, Ordering::Relaxed));
        for first in claimed.take_while(|&first| first < count) {
            (first..count.min(first + batch)).for_each(|piece| work(state, piece));
        }
    });
}
