//! The rounds of collective calls.
//!
//! In each round every member first tells every other what it is doing. All therefore learn at once of a
//! failure or a disagreement, and data moves only if there is none. A member that fails or leaves takes
//! one more round to say so, which is the one that the others are waiting in.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, TryLockError};
use std::thread::ThreadId;

use super::fingerprint::Fingerprint;
use super::head::{Head, State, Words};
use crate::backend::device::Device;
use crate::error::{Error, Result, ensure, error};
use crate::os::concatenated;
use crate::os::threads::lock;

/// Before a longer body moves, the members take a round to confirm that they have room for it.
const LONG_BODY: usize = 1 << 20;

pub(crate) type Body = Arc<Vec<u8>>;

/// A buffer for each body that will arrive.
pub(super) type Room = Option<Vec<Vec<u8>>>;

pub(crate) fn joined(bodies: &[Body]) -> Result<Vec<u8>> {
    concatenated(bodies.iter().map(|body| &body[..]))
}

/// What a member sends in a round.
pub(crate) enum Post {
    ToAll(Vec<u8>),
    /// By rank.
    ToEach(Vec<Vec<u8>>),
}

impl Post {
    const NOTHING: Self = Self::ToAll(Vec::new());

    pub(super) fn to(&self, rank: usize) -> &[u8] {
        match self {
            Self::ToAll(body) => body,
            Self::ToEach(bodies) => &bodies[rank],
        }
    }
}

/// What all members must have in common in a call.
pub(crate) struct Subject {
    pub text: String,
    /// Of the call's vectors.
    pub fingerprint: Fingerprint,
}

impl<S: Into<String>> From<S> for Subject {
    fn from(text: S) -> Self {
        Self { text: text.into(), fingerprint: Fingerprint::default() }
    }
}

/// Carries the bytes of rounds. Lists go by rank, and include the member's own.
pub(super) trait Transport: Send {
    /// All members call this together, or [`leave`](Self::leave) in its place.
    fn announce(&mut self, heads: &[Head]) -> Result<Vec<Head>>;

    /// The buffers that a delivery of long bodies needs, if it needs any.
    fn make_room(&self, _lens: &[usize]) -> Result<Room> {
        Ok(None)
    }

    /// All post together and in the same form, and `lens` is what they have announced. All or none bring room.
    fn deliver(&mut self, post: Post, lens: &[usize], room: Room) -> Result<Vec<Body>>;

    /// Announces the head to all, and waits for nobody.
    fn leave(&mut self, head: Head, last_words: Option<&str>);

    /// Those of a member whose head has just said that it left.
    fn last_words(&mut self, _rank: usize) -> Option<String> {
        None
    }
}

/// One member's end of a team.
pub(super) struct Link {
    pub rank: usize,
    pub size: usize,
    device: Device,
    arithmetic: u32,
    /// The one thread that may use the transport, if not all may.
    only_thread: Option<ThreadId>,
    pub allows_different_bits: AtomicBool,
    pub sent: AtomicU64,
    /// Locked for a whole call.
    line: Mutex<Line>,
}

struct Line {
    transport: Box<dyn Transport>,
    calls: u64,
    /// Set once any member has left. There are no more rounds then.
    ended: Option<Error>,
}

/// One collective call, in progress.
pub(crate) struct Call<'a> {
    link: &'a Link,
    line: &'a mut Line,
    subject: Subject,
    /// Set once a round has failed, which it did for all.
    is_over: bool,
}

impl Link {
    pub fn new(
        [rank, size]: [usize; 2],
        device: &Device,
        transport: Box<dyn Transport>,
        only_thread: Option<ThreadId>,
    ) -> Self {
        let own_ways = device.info().filter(|_| !device.is_reproducible());
        let model = own_ways.map(|info| Fingerprint::of(&info.name).then(&info.versions));
        Self {
            rank,
            size,
            device: device.clone(),
            arithmetic: model.map_or(0, |model| model.bits() as u32 | 1),
            only_thread,
            allows_different_bits: false.into(),
            sent: 0.into(),
            line: Mutex::new(Line { transport, calls: 0, ended: None }),
        }
    }

    pub fn call<R>(&self, subject: Subject, work: impl FnOnce(&mut Call<'_>) -> Result<R>) -> Result<R> {
        // The others never hear of this call, so it must not be counted.
        ensure!(
            self.only_thread.is_none_or(|only| only == std::thread::current().id()),
            Unsupported,
            "a team's collective calls must come from the thread that made it, unless MPI has Threading::Multiple"
        );
        let (mut line, overlaps) = match self.line.try_lock() {
            Ok(line) => (line, false),
            Err(TryLockError::Poisoned(line)) => (line.into_inner(), false),
            Err(TryLockError::WouldBlock) => (lock(&self.line), true),
        };
        line.calls += 1;
        let subject = Subject { text: format!("call {}, {}", line.calls, subject.text), ..subject };
        let mut call = Call { link: self, line: &mut line, subject, is_over: false };
        let result = if overlaps {
            Err(error!(
                InvalidInput,
                "two threads of member {} made collective calls at once, so other members may see them in \
                 another order; make them from one thread, or give each thread its own team",
                self.rank
            ))
        } else {
            work(&mut call)
        };
        if let (Err(cause), false) = (&result, call.is_over) {
            call.subject.text = format!("failed in {}: {cause}", call.subject.text);
            let _ = call.meet(State::Failed, &Post::NOTHING);
        }
        result
    }

    /// The last words follow the member's name in the others' errors.
    pub fn leave(&self, last_words: Option<&str>) {
        let line = &mut *lock(&self.line);
        if line.ended.is_none() {
            line.ended = Some(error!(Member, "member {} has left the team", self.rank));
            line.transport.leave(Head::leaving(), last_words);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.leave(None);
    }
}

impl Call<'_> {
    /// Gives what each member has posted to this one.
    pub fn exchange(&mut self, post: Post) -> Result<Vec<Body>> {
        let heads = self.meet(State::Going, &post)?;
        let mut room = None;
        if heads.iter().any(|head| head.has_long_body) {
            room = self.line.transport.make_room(&lens(&heads))?;
            self.agree()?;
        }
        self.deliver(post, &heads, room).inspect_err(|_| self.is_over = true)
    }

    /// The same, end to end.
    pub fn collect(&mut self, post: Post) -> Result<Vec<u8>> {
        joined(&self.exchange(post)?)
    }

    /// Succeeds if all have come this far. It ends a call whose last step could fail for one member alone.
    pub fn agree(&mut self) -> Result<()> {
        self.meet(State::Going, &Post::NOTHING).map(drop)
    }

    /// The same on every member, and for no other call.
    pub fn number(&self) -> u64 {
        self.line.calls
    }

    /// Starts a round, and gives the members' heads if all can go on.
    fn meet(&mut self, state: State, post: &Post) -> Result<Vec<Head>> {
        self.is_over = true;
        let heads = self.announce(state, post)?;
        if state != State::Going || !heads.iter().all(|head| head.agrees_with(&heads[0])) {
            return Err(self.disagreement(&heads)?);
        }
        if let Some(other) = heads.iter().position(|head| head.arithmetic != heads[0].arithmetic)
            && let Some(unwilling) = heads.iter().position(|head| !head.allows_different_bits)
        {
            let devices = self.tell_all(self.link.device.to_string())?;
            let [odd, other] = if heads[0].arithmetic == 0 { [other, 0] } else { [0, other] };
            return Err(error!(
                Unsupported,
                "member {odd} is on {}, which is not reproducible, so its bits may differ from those of member \
                 {other} on {}; use other devices, or call `allow_different_bits` on every member, as member \
                 {unwilling} has not",
                devices[odd],
                devices[other]
            ));
        }
        self.is_over = false;
        Ok(heads)
    }

    /// The error for all, after a member has failed or is in another call.
    fn disagreement(&mut self, heads: &[Head]) -> Result<Error> {
        let texts = self.tell_all(self.subject.text.clone())?;
        if let Some(rank) = heads.iter().position(|head| head.state == State::Failed) {
            return Ok(error!(Member, "member {rank} {}", texts[rank]));
        }
        let other = heads.iter().position(|head| !head.agrees_with(&heads[0])).unwrap_or(0);
        let (first, others) = (&texts[0], &texts[other]);
        Ok(if first == others {
            error!(
                Member,
                "the members disagree in {first}: members 0 and {other} bring vectors that were made differently. \
                 Operations, seeds, scalars, fills and the data of `from_slice` must be the same on all; bring \
                 different values with `from_local` or a `GpuScalar`"
            )
        } else {
            error!(Member, "the members disagree: member 0 is in {first}, but member {other} is in {others}")
        })
    }

    /// Gives each member's text.
    fn tell_all(&mut self, text: String) -> Result<Vec<String>> {
        let post = Post::ToAll(text.into());
        let texts = self.announce(State::Going, &post).and_then(|heads| self.deliver(post, &heads, None))?;
        Ok(texts.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect())
    }

    /// Fails if a member has left.
    fn announce(&mut self, state: State, post: &Post) -> Result<Vec<Head>> {
        let Self { link, line, subject, .. } = self;
        line.ended.clone().map_or(Ok(()), Err)?;
        let own = Head {
            state,
            allows_different_bits: link.allows_different_bits.load(Ordering::Relaxed),
            has_long_body: (0..link.size).any(|rank| post.to(rank).len() > LONG_BODY),
            arithmetic: link.arithmetic,
            call: line.calls,
            subject: subject.fingerprint.then(&subject.text).bits(),
            len: 0,
        };
        link.sent.fetch_add(((link.size - 1) * size_of::<Words>()) as u64, Ordering::Relaxed);
        let heads: Vec<_> = (0..link.size).map(|rank| Head { len: post.to(rank).len(), ..own }).collect();
        let heads = line.transport.announce(&heads)?;
        let Some(rank) = heads.iter().position(Head::has_left) else { return Ok(heads) };
        let how = if heads[rank].state == State::Panicked { "panicked" } else { "has left the team" };
        let last_words = line.transport.last_words(rank);
        Err(line
            .ended
            .insert(error!(Member, "member {rank} {}", last_words.as_deref().unwrap_or(how)))
            .clone())
    }

    fn deliver(&mut self, post: Post, heads: &[Head], room: Room) -> Result<Vec<Body>> {
        let others = (0..self.link.size).filter(|&rank| rank != self.link.rank);
        self.link.sent.fetch_add(others.map(|rank| post.to(rank).len() as u64).sum(), Ordering::Relaxed);
        self.line.transport.deliver(post, &lens(heads), room)
    }
}

fn lens(heads: &[Head]) -> Vec<usize> {
    heads.iter().map(|head| head.len).collect()
}
