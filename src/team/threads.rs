//! A team of threads in one process.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Team;
use super::head::{Head, Words};
use super::link::{Body, Link, Post, Room, Transport};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::os::threads::lock;
use crate::runtime::Context;

/// How long a member stays awake for a message. Waking would take as long as a kernel, while its GPU idles.
const POLLING: Duration = Duration::from_millis(1);

/// A member's channels to and from each member.
#[derive(Default)]
struct Channels {
    to: Vec<Sender<Body>>,
    from: Vec<Receiver<Body>>,
}

fn wait_for(sender: &Receiver<Body>) -> Option<Body> {
    let start = Instant::now();
    while start.elapsed() < POLLING {
        match sender.try_recv() {
            Err(TryRecvError::Empty) => std::thread::yield_now(),
            outcome => return outcome.ok(),
        }
    }
    sender.recv().ok()
}

impl Channels {
    /// An empty body is not sent, so nobody waits for it.
    fn swap(&mut self, bodies: Vec<Body>, lens: &[usize]) -> Result<Vec<Body>> {
        for (to, body) in self.to.iter().zip(bodies).filter(|(_, body)| !body.is_empty()) {
            // A member that is gone is found out below.
            let _ = to.send(body);
        }
        let receive = |(rank, &len): (usize, &usize)| match len {
            0 => Ok(Body::default()),
            _ => {
                wait_for(&self.from[rank]).ok_or_else(|| error!(Member, "member {rank} could not be started"))
            }
        };
        lens.iter().enumerate().map(receive).collect()
    }
}

fn body_of(head: &Head) -> Body {
    Arc::new(bytemuck::bytes_of(&head.to_words()).into())
}

impl Transport for Channels {
    fn announce(&mut self, heads: &[Head]) -> Result<Vec<Head>> {
        let heard = self.swap(heads.iter().map(body_of).collect(), &vec![size_of::<Words>(); heads.len()])?;
        Ok(heard.iter().map(|body| Head::from_words(bytemuck::pod_read_unaligned(body))).collect())
    }

    fn deliver(&mut self, post: Post, lens: &[usize], _: Room) -> Result<Vec<Body>> {
        let bodies = match post {
            Post::ToAll(body) => std::iter::repeat_n(Arc::new(body), lens.len()).collect(),
            Post::ToEach(bodies) => bodies.into_iter().map(Arc::new).collect(),
        };
        self.swap(bodies, lens)
    }

    fn leave(&mut self, head: Head, last_words: Option<&str>) {
        for body in [body_of(&head), Arc::new(last_words.unwrap_or_default().into())] {
            self.to.iter().for_each(|to| drop(to.send(body.clone())));
        }
    }

    fn last_words(&mut self, rank: usize) -> Option<String> {
        let body = wait_for(&self.from[rank]).filter(|body| !body.is_empty())?;
        Some(String::from_utf8_lossy(&body).into_owned())
    }
}

impl Team {
    /// Runs `work` on a thread for each context, the last of which is the caller's, and gives the results by rank.
    ///
    /// # Errors
    ///
    /// If there is no context, or any member returns an `Err` or panics. The others then get an `Err` from
    /// their next collective call, and this gives the first cause, with the member's rank.
    pub fn run<R: Send>(contexts: &[Context], work: impl Fn(&Self) -> Result<R> + Sync) -> Result<Vec<R>> {
        ensure!(!contexts.is_empty(), InvalidInput, "a team needs at least one context, and got none");
        let size = contexts.len();
        let mut all: Vec<_> = contexts.iter().map(|_| Channels::default()).collect();
        for (from, to) in (0..size).flat_map(|from| (0..size).map(move |to| (from, to))) {
            let (sender, receiver) = channel();
            all[from].to.push(sender);
            all[to].from.push(receiver);
        }

        let failures = Mutex::new(Vec::new());
        let fail = |rank: usize, kind: ErrorKind, how: &str| {
            lock(&failures).push(Error::new(kind, format!("member {rank} {how}")))
        };
        let member = |rank: usize, channels: Channels| {
            let team = Self::new(
                &contexts[rank],
                Link::new([rank, size], contexts[rank].device(), Box::new(channels), None),
            );
            let outcome =
                catch_unwind(AssertUnwindSafe(|| team.as_ref().map_err(Error::clone).and_then(&work)));
            let (result, kind, how) = match outcome {
                Ok(Ok(result)) => (Some(result), None, "has finished its work".to_owned()),
                Ok(Err(cause)) => (None, Some(cause.kind()), format!("failed: {cause}")),
                Err(panic) => {
                    let text =
                        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                    (None, Some(ErrorKind::Other), format!("panicked: {}", text.unwrap_or("with no message")))
                }
            };
            // Before the others hear of it, and fail in turn.
            kind.inspect(|&kind| fail(rank, kind, &how));
            team.iter().for_each(|team| team.0.link.leave(Some(&how)));
            result
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let start = |(rank, channels)| {
                let thread = std::thread::Builder::new().name(format!("gpuvec-member-{rank}"));
                let started = thread.spawn_scoped(scope, move || member(rank, channels));
                started
                    .map_err(|cause| fail(rank, ErrorKind::Other, &format!("could not be started: {cause}")))
                    .ok()
            };
            let own = all.pop();
            let threads: Vec<_> = all.into_iter().enumerate().map(start).collect();
            let last = own.and_then(|channels| member(size - 1, channels));
            let joined = threads
                .into_iter()
                .filter_map(|thread| thread?.join().unwrap_or_else(|panic| resume_unwind(panic)));
            joined.chain(last).collect()
        });
        let cause = lock(&failures).iter().min_by_key(|failure| failure.kind() == ErrorKind::Member).cloned();
        cause.map_or(Ok(results), Err)
    }
}
