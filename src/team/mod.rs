//! One vector over several devices or machines. Every member runs the same program on its own part.

mod fingerprint;
mod head;
mod link;
#[cfg(feature = "mpi")]
mod mpi;
mod threads;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub(crate) use self::fingerprint::Fingerprint;
use self::link::Link;
pub(crate) use self::link::{Call, Post, Subject, joined};
use crate::error::Result;
use crate::ir::order::TILE;
use crate::runtime::Context;

/// One member's place among several that share [`ShardedVec`](crate::ShardedVec)s: threads of one process, or MPI's ranks.
///
/// All members make the same [collective calls](crate::manual::teams) in the same order. A result has
/// the bits of the same call on one [`GpuVec`](crate::GpuVec), for any number of members and any
/// [reproducible](crate::Device::is_reproducible) devices.
///
/// ```
/// use gpuvec::{Context, GpuVec, ShardedVec, Team};
///
/// let contexts = [Context::new()?, Context::new()?];
/// let each = Team::run(&contexts, |team| ShardedVec::<f32>::iota(team, 100_000).sqrt().sum())?;
/// assert_eq!(each, [GpuVec::<f32>::iota(&contexts[0], 100_000).sqrt().sum()?; 2]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[derive(Clone)]
pub struct Team(Arc<Member>);

struct Member {
    ctx: Context,
    /// Totals are few, and here they need no compile and no transfer.
    host: Context,
    link: Link,
}

impl Team {
    /// A failure drops the link, so the others hear of it.
    fn new(ctx: &Context, link: Link) -> Result<Self> {
        Ok(Self(Arc::new(Member { ctx: ctx.clone(), host: Context::private_host()?, link })))
    }

    /// This member's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.link.rank
    }

    /// The number of members.
    pub fn size(&self) -> usize {
        self.0.link.size
    }

    /// The context that holds this member's parts.
    pub fn context(&self) -> &Context {
        &self.0.ctx
    }

    /// This member's part of a vector of `len` elements. Parts are in the order of the ranks, and are cut
    /// at multiples of 16,384, so some are empty if the vector is short.
    pub fn range(&self, len: usize) -> Range<usize> {
        self.range_of(self.rank(), len)
    }

    /// The bytes that this member has sent to the others so far.
    pub fn bytes_sent(&self) -> u64 {
        self.0.link.sent.load(Ordering::Relaxed)
    }

    /// Lets this member work with devices whose bits may differ from its own. If one member's device is not
    /// [reproducible](crate::Device::is_reproducible) and another has a different device, collective calls
    /// fail until every member has called this. Results then depend on which member holds an element.
    pub fn allow_different_bits(&self) {
        self.0.link.allows_different_bits.store(true, Ordering::Relaxed);
    }

    pub(crate) fn host(&self) -> &Context {
        &self.0.host
    }

    pub(crate) fn range_of(&self, rank: usize, len: usize) -> Range<usize> {
        let start = |rank: usize| {
            let tiles = (len.div_ceil(TILE) as u128 * rank as u128).div_ceil(self.size() as u128);
            (tiles as usize).saturating_mul(TILE).min(len)
        };
        start(rank)..start(rank + 1)
    }

    pub(crate) fn ranges(&self, len: usize) -> impl Iterator<Item = Range<usize>> {
        (0..self.size()).map(move |rank| self.range_of(rank, len))
    }

    /// Runs a call that all members make, with the same subject. It takes at least one round.
    pub(crate) fn collective<R>(
        &self,
        subject: impl Into<Subject>,
        work: impl FnOnce(&mut Call<'_>) -> Result<R>,
    ) -> Result<R> {
        self.0.link.call(subject.into(), work)
    }
}

/// Whether the two are the same member of the same team.
impl PartialEq for Team {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Team {}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Team(member {} of {}, on {:?})", self.rank(), self.size(), self.context())
    }
}
