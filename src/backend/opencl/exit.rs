//! Brings the driver to rest before the process ends. A driver crashes if it is still compiling
//! when `exit` destroys its static data, and PoCL also compiles queued kernels, on its own threads.
//!
//! `exit` first drops its own thread's locals, and then runs handlers, the latest first. A compiler
//! adds handlers as it goes, so only a thread-local is sure to come before them all.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::driver;
use super::queue::KernelQueue;
use crate::backend::Signal;
use crate::os;
use crate::os::threads::lock;

/// The longest that the exit waits. Work may be endless, or wait for a user's event.
const PATIENCE: Duration = Duration::from_secs(60);

static ALL: Mutex<Queues> = Mutex::new(Queues(Vec::new()));
static HAS_COMPILED_LATELY: AtomicBool = AtomicBool::new(false);

thread_local!(static USED: UsedByThread = const { UsedByThread(RefCell::new(Queues(Vec::new()))) });

/// Runs before `main`, as that may return without ever having used this crate itself.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static WATCH_MAIN_THREAD: extern "C" fn() = {
    extern "C" fn watch() {
        USED.with(|_| ());
    }
    watch
};

struct Queues(Vec<Weak<KernelQueue>>);

impl Queues {
    fn insert(&mut self, queue: &Arc<KernelQueue>) {
        if !self.0.iter().any(|known| known.as_ptr() == Arc::as_ptr(queue)) {
            self.0.retain(|known| known.strong_count() > 0);
            self.0.push(Arc::downgrade(queue));
        }
    }

    /// Signals for the work so far. `finish` might never return while other threads add more.
    fn markers(&self) -> Vec<impl Signal + use<>> {
        self.0.iter().filter_map(|queue| queue.upgrade()?.marker().ok()).collect()
    }
}

struct UsedByThread(RefCell<Queues>);

impl Drop for UsedByThread {
    fn drop(&mut self) {
        if !destructors_may_call_driver() {
            return;
        }
        if os::is_main_thread() {
            return bring_to_rest();
        }
        // This may be `exit` too, but there is no telling, so other threads must not be held up.
        self.0.get_mut().markers().iter().for_each(|marker| drop(marker.wait()));
        precede_compilers_handlers();
    }
}

/// Windows runs a thread's destructors under the loader's lock, which the driver's threads may need, and at the
/// exit after it has ended those threads. A wait there would never end.
fn destructors_may_call_driver() -> bool {
    #[cfg(feature = "__seams")]
    if super::seams::ENDS_AS_ON_WINDOWS.get() {
        return false;
    }
    !cfg!(windows)
}

pub(super) fn note_new_queue(queue: &Arc<KernelQueue>) {
    lock(&ALL).insert(queue);
    note_use(queue);
}

pub(super) fn note_use(queue: &Arc<KernelQueue>) {
    // This fails only while the thread ends.
    let _ = USED.try_with(|used| used.0.borrow_mut().insert(queue));
}

pub(super) fn note_compile() {
    HAS_COMPILED_LATELY.store(true, Ordering::Relaxed);
}

/// For an `exit` on another thread than the main one. Call it once kernels have run: to wait for a
/// compiler whose own handlers came first would only give it time to crash.
pub(super) fn precede_compilers_handlers() {
    // Windows has ended the other threads by the time that a library's handlers run.
    if cfg!(unix) && HAS_COMPILED_LATELY.swap(false, Ordering::Relaxed) {
        os::at_exit(bring_to_rest);
    }
}

extern "C" fn bring_to_rest() {
    driver::shut(|| {
        let start = Instant::now();
        let wait_while = |is_busy: &dyn Fn() -> bool| {
            while is_busy() && start.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_micros(200));
            }
        };
        wait_while(&driver::has_calls_running);
        let markers = lock(&ALL).markers();
        wait_while(&|| markers.iter().any(|marker| marker.is_done().is_ok_and(|is_done| !is_done)));
    });
}
