//! A team of MPI's ranks.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::thread::ThreadId;

use mpi::Threading;
use mpi::datatype::PartitionMut;
use mpi::environment::{is_finalized, threading_support};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};

use super::Team;
use super::link::{Body, Head, Post, Transport};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Result, ensure};

/// MPI counts in 32 bits, so a longer body goes in pieces.
const PIECE_BYTES: usize = 1 << 30;

struct Ranks {
    communicator: ManuallyDrop<SimpleCommunicator>,
    /// The thread that made the team, unless MPI lets any thread call it at any time.
    only_thread: Option<ThreadId>,
}

// SAFETY: the communicator is a handle, which is used only on a thread that MPI allows.
unsafe impl Send for Ranks {}

impl Ranks {
    fn communicator(&self) -> Result<&SimpleCommunicator> {
        ensure!(
            self.only_thread.is_none_or(|only| only == std::thread::current().id()),
            Unsupported,
            "a team's collective calls must come from the thread that made it, unless MPI has Threading::Multiple"
        );
        ensure!(!is_finalized(), Unsupported, "MPI has been finalised; drop the team before the universe");
        Ok(&self.communicator)
    }
}

impl Transport for Ranks {
    fn announce(&mut self, heads: Vec<Head>) -> Result<Vec<Head>> {
        let mut heard = heads.clone();
        self.communicator()?.all_to_all_into(heads.as_flattened(), heard.as_flattened_mut());
        Ok(heard)
    }

    fn deliver(&mut self, post: Post, lens: &[usize]) -> Result<Vec<Body>> {
        let (communicator, total) = (self.communicator()?, lens.iter().sum::<usize>());
        if let (Post::ToAll(body), 1..=PIECE_BYTES) = (&post, total) {
            let counts: Vec<_> = lens.iter().map(|&len| len as i32).collect();
            let starts: Vec<_> =
                counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))).collect();
            let mut all = vec![0u8; total];
            communicator.all_gather_varcount_into(
                &body[..],
                &mut PartitionMut::new(&mut all[..], counts, &starts[..]),
            );
            return Ok(starts
                .iter()
                .zip(lens)
                .map(|(&start, &len)| Arc::new(all[start as usize..][..len].into()))
                .collect());
        }
        let mut bodies: Vec<_> = lens.iter().map(|&len| vec![0u8; len]).collect();
        mpi::request::scope(|scope| {
            let (mut receives, mut sends) = (Vec::new(), Vec::new());
            for (rank, body) in bodies.iter_mut().enumerate() {
                let other = communicator.process_at_rank(rank as i32);
                receives.extend(
                    body.chunks_mut(PIECE_BYTES).map(|piece| other.immediate_receive_into(scope, piece)),
                );
                sends.extend(
                    post.to(rank).chunks(PIECE_BYTES).map(|piece| other.immediate_send(scope, piece)),
                );
            }
            receives.into_iter().chain(sends).for_each(|request| request.wait_without_status());
        });
        Ok(bodies.into_iter().map(Arc::new).collect())
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        if self.communicator().is_ok() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.communicator) }
        }
    }
}

/// With the `mpi` feature.
impl Team {
    /// This rank as a member, with its parts in `ctx`. All ranks call this together. The team talks on a
    /// duplicate of the communicator, so the program's own messages are not disturbed.
    ///
    /// A member leaves when the last handle to its team or its sharded values is dropped. That waits for
    /// the others' next collective call or drop, and must come before the universe is dropped.
    ///
    /// # Errors
    ///
    /// If MPI has been finalised.
    pub fn mpi(communicator: &impl Communicator, ctx: &Context) -> Result<Self> {
        ensure!(!is_finalized(), Unsupported, "cannot make a team: MPI has been finalised");
        let only_thread = (threading_support() < Threading::Multiple).then(|| std::thread::current().id());
        let ranks = Ranks { communicator: ManuallyDrop::new(communicator.duplicate()), only_thread };
        Self::new(communicator.rank() as usize, communicator.size() as usize, ctx, Box::new(ranks))
    }

    /// One of the devices that [match](Device::find) `query`. Ranks on one machine take them in turn, so
    /// each gets its own while there are enough. All ranks call this together.
    ///
    /// # Errors
    ///
    /// If nothing on this machine matches, or MPI has been finalised.
    pub fn mpi_device(communicator: &impl Communicator, query: &str) -> Result<Device> {
        ensure!(!is_finalized(), Unsupported, "cannot pick a device: MPI has been finalised");
        let turn = communicator.split_shared(0).rank() as usize;
        Device::find_all(query).map(|devices| devices[turn % devices.len()].clone())
    }
}
