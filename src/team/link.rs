//! The rounds of collective calls.
//!
//! In each round every member first tells every other what it is doing. All therefore learn at once of a
//! failure or a disagreement, and data moves only if there is none. A member that fails or leaves takes
//! one more round to say so, which is the one that the others are waiting in.

use std::sync::Arc;

use twox_hash::XxHash64;

use crate::error::{Error, Result, error};

pub(crate) type Body = Arc<Vec<u8>>;

pub(super) fn joined(bodies: &[Body]) -> Vec<u8> {
    bodies.iter().map(|body| &body[..]).collect::<Vec<_>>().concat()
}

/// What a member sends in a round.
pub(crate) enum Post {
    ToAll(Vec<u8>),
    /// By rank.
    ToEach(Vec<Vec<u8>>),
}

impl Post {
    pub(super) fn to(&self, rank: usize) -> &[u8] {
        match self {
            Self::ToAll(body) => body,
            Self::ToEach(bodies) => &bodies[rank],
        }
    }
}

/// A [`State`], the number of the call, a hash of its text, and the length of the body.
pub(super) type Head = [u64; 4];

/// All members make each of these calls together. Lists go by rank, and include the member's own.
pub(super) trait Transport: Send {
    fn announce(&mut self, heads: Vec<Head>) -> Result<Vec<Head>>;

    /// All post in the same form, and `lens` is what they have announced.
    fn deliver(&mut self, post: Post, lens: &[usize]) -> Result<Vec<Body>>;
}

#[derive(Clone, Copy)]
enum State {
    Going,
    Failed,
    Left,
}

pub(super) struct Link {
    rank: usize,
    size: usize,
    transport: Box<dyn Transport>,
    calls: u64,
    /// Set once any member has left. There are no more rounds then.
    ended: Option<Error>,
    pub sent: u64,
}

/// One collective call, in progress.
pub(crate) struct Call<'a> {
    link: &'a mut Link,
    text: String,
    /// Set once a round has failed, which it did for all.
    is_over: bool,
}

impl Link {
    pub fn new(rank: usize, size: usize, transport: Box<dyn Transport>) -> Self {
        Self { rank, size, transport, calls: 0, ended: None, sent: 0 }
    }

    pub fn call<R>(&mut self, text: String, work: impl FnOnce(&mut Call<'_>) -> Result<R>) -> Result<R> {
        self.calls += 1;
        let mut call = Call { text: format!("call {}, {text}", self.calls), link: self, is_over: false };
        let result = work(&mut call);
        if let (Err(cause), false) = (&result, call.is_over) {
            let _ = call.link.round(
                State::Failed,
                &format!("failed in {}: {cause}", call.text),
                Post::ToAll(Vec::new()),
            );
        }
        result
    }

    /// `how` follows the member's name.
    pub fn leave(&mut self, how: &str) {
        let _ = self.round(State::Left, how, Post::ToAll(Vec::new()));
    }

    fn round(&mut self, state: State, text: &str, post: Post) -> Result<Vec<Body>> {
        self.ended.clone().map_or(Ok(()), Err)?;
        let own = [state as u64, self.calls, XxHash64::oneshot(0, text.as_bytes())];
        let heads = self.announce(own, &post)?;
        if matches!(state, State::Going) && heads.iter().all(|head| head[..3] == own) {
            return self.deliver(post, &heads);
        }

        let post = Post::ToAll(text.into());
        let texts = self.announce(own, &post).and_then(|heads| self.deliver(post, &heads))?;
        let text = |rank: usize| String::from_utf8_lossy(&texts[rank]);
        let first = |state: State| heads.iter().position(|head| head[0] == state as u64);
        let blame = |rank: usize| error!(Member, "member {rank} {}", text(rank));
        self.ended = first(State::Left).map(blame);
        Err(first(State::Failed).map(blame).or(self.ended.clone()).unwrap_or_else(|| {
            let other = heads.iter().position(|head| head[..3] != heads[0][..3]).unwrap_or(0);
            error!(
                Member,
                "the members disagree: member 0 is in {}, but member {other} is in {}",
                text(0),
                text(other)
            )
        }))
    }

    fn announce(&mut self, [state, call, hash]: [u64; 3], post: &Post) -> Result<Vec<Head>> {
        self.sent += ((self.size - 1) * size_of::<Head>()) as u64;
        self.transport
            .announce((0..self.size).map(|rank| [state, call, hash, post.to(rank).len() as u64]).collect())
    }

    fn deliver(&mut self, post: Post, heads: &[Head]) -> Result<Vec<Body>> {
        self.sent += (0..self.size)
            .filter(|&rank| rank != self.rank)
            .map(|rank| post.to(rank).len() as u64)
            .sum::<u64>();
        self.transport.deliver(post, &heads.iter().map(|head| head[3] as usize).collect::<Vec<_>>())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.leave(if std::thread::panicking() { "panicked" } else { "has left the team" });
    }
}

impl Call<'_> {
    /// Gives what each member has posted to this one.
    pub fn exchange(&mut self, post: Post) -> Result<Vec<Body>> {
        self.link.round(State::Going, &self.text, post).inspect_err(|_| self.is_over = true)
    }

    /// The same, end to end.
    pub fn collect(&mut self, post: Post) -> Result<Vec<u8>> {
        self.exchange(post).map(|bodies| joined(&bodies))
    }

    /// Succeeds if all have come this far. It ends a call whose last step could fail for one member alone.
    pub fn agree(&mut self) -> Result<()> {
        self.exchange(Post::ToAll(Vec::new())).map(drop)
    }

    /// The same on every member, and for no other call.
    pub fn number(&self) -> u64 {
        self.link.calls
    }
}
