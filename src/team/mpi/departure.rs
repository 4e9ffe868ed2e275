//! Leaving an MPI team. A drop may come on a thread that must not call MPI, so it only notes the departure.
//!
//! A permitted thread announces that at its next team call, and never waits for the other ranks, which may be
//! in the program's own MPI calls. What is still open when MPI is finalised ends then.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, Once};
use std::thread::ThreadId;

use mpi::ffi::{self, MPI_Comm, MPI_Request};

use crate::os::threads::lock;
use crate::team::head::{Head, Words};

static MEMBERSHIPS: Mutex<Vec<Membership>> = Mutex::new(Vec::new());

struct Membership {
    /// The team's duplicate, which is freed here.
    communicator: MPI_Comm,
    size: usize,
    only_thread: Option<ThreadId>,
    stage: Stage,
}

// SAFETY: its handles are used only on a thread that MPI allows.
unsafe impl Send for Membership {}

enum Stage {
    Member,
    Leaving(Head),
    Announced(Round),
    /// There will be no more rounds.
    Ended,
}

/// An exchange of heads that has started. MPI uses its buffers until it has ended.
pub(super) struct Round {
    request: MPI_Request,
    _sent: Vec<Words>,
    heard: Vec<Words>,
}

impl Round {
    /// Every round is nonblocking, as a blocking one would not match that of a member which leaves.
    ///
    /// # Safety
    ///
    /// The communicator is alive, with a rank for each head, and this thread may call MPI. The round must not be
    /// dropped before it has ended.
    pub unsafe fn start(communicator: MPI_Comm, heads: &[Head]) -> Self {
        let sent: Vec<_> = heads.iter().map(|head| head.to_words()).collect();
        let (mut heard, count) = (sent.clone(), Words::default().len() as c_int);
        // SAFETY: each buffer has so many words for each rank, and stays in place when its vector moves.
        unsafe {
            let (mut request, word) = (ffi::RSMPI_REQUEST_NULL, ffi::RSMPI_UINT64_T);
            let (from, to) = (sent.as_ptr().cast(), heard.as_mut_ptr().cast());
            ffi::MPI_Ialltoall(from, count, word, to, count, word, communicator, &mut request);
            Self { request, _sent: sent, heard }
        }
    }

    pub fn wait(&mut self) -> Vec<Head> {
        // SAFETY: the request is this round's, or null once that has ended.
        unsafe { ffi::MPI_Wait(&mut self.request, ffi::RSMPI_STATUS_IGNORE) };
        self.heard.iter().copied().map(Head::from_words).collect()
    }

    fn has_ended(&mut self) -> bool {
        let mut has_ended = 0;
        // SAFETY: as above.
        unsafe { ffi::MPI_Test(&mut self.request, &mut has_ended, ffi::RSMPI_STATUS_IGNORE) };
        has_ended != 0
    }
}

impl Membership {
    /// Takes a departure as far as it goes without waiting. False once the communicator has been freed.
    ///
    /// # Safety
    ///
    /// This thread may call MPI.
    unsafe fn advance(&mut self) -> bool {
        if let Stage::Leaving(head) = self.stage {
            // SAFETY: the round is kept until it has ended.
            self.stage = Stage::Announced(unsafe { Round::start(self.communicator, &vec![head; self.size]) });
        }
        let has_ended = match &mut self.stage {
            Stage::Announced(round) => round.has_ended(),
            stage => matches!(stage, Stage::Ended),
        };
        if has_ended {
            // SAFETY: no member starts another round.
            unsafe { ffi::MPI_Comm_free(&mut self.communicator) };
        }
        !has_ended
    }
}

/// Takes over a new team's communicator.
///
/// # Safety
///
/// It is alive and has this size, and `only_thread` is this thread unless MPI lets any thread call it.
pub(super) unsafe fn join(communicator: MPI_Comm, size: usize, only_thread: Option<ThreadId>) {
    static WATCHING: Once = Once::new();
    // SAFETY: the callbacks have MPI's signatures. MPI_Finalize first deletes this communicator's attributes.
    WATCHING.call_once(|| unsafe {
        let mut key = 0;
        ffi::MPI_Comm_create_keyval(Some(copy_nothing), Some(end_all), &mut key, null_mut());
        ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, null_mut());
    });
    lock(&MEMBERSHIPS).push(Membership { communicator, size, only_thread, stage: Stage::Member });
}

pub(super) fn leave(communicator: MPI_Comm, head: Head) {
    move_on(communicator, Stage::Leaving(head));
}

/// After another member has left.
pub(super) fn end(communicator: MPI_Comm) {
    move_on(communicator, Stage::Ended);
}

fn move_on(communicator: MPI_Comm, stage: Stage) {
    if let Some(own) = lock(&MEMBERSHIPS).iter_mut().find(|own| own.communicator == communicator) {
        own.stage = stage;
    }
    advance_all();
}

/// Advances the departures that this thread may. There are none once MPI has been finalised.
pub(super) fn advance_all() {
    let is_allowed =
        |own: &Membership| own.only_thread.is_none_or(|only| only == std::thread::current().id());
    // SAFETY: it is allowed.
    lock(&MEMBERSHIPS)
        .retain_mut(|own| matches!(own.stage, Stage::Member) || !is_allowed(own) || unsafe { own.advance() });
}

extern "C" fn end_all(_: MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    let mut memberships = lock(&MEMBERSHIPS);
    for own in memberships.iter_mut().filter(|own| matches!(own.stage, Stage::Member)) {
        own.stage = Stage::Leaving(Head::leaving());
    }
    // All are announced before any is awaited, as the ranks may hold their teams in different orders.
    while !memberships.is_empty() {
        // SAFETY: the thread that finalises may call MPI, and is the only one that does.
        memberships.retain_mut(|own| unsafe { own.advance() });
        std::thread::yield_now();
    }
    ffi::MPI_SUCCESS as c_int
}

unsafe extern "C" fn copy_nothing(
    _: MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    is_copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a place for the answer.
    unsafe { *is_copied = 0 };
    ffi::MPI_SUCCESS as c_int
}
