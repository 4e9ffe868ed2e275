//! A team of MPI's ranks.

mod departure;

use std::mem::ManuallyDrop;
use std::sync::Arc;

use mpi::datatype::PartitionMut;
use mpi::environment::{is_finalized, threading_support};
use mpi::raw::{AsRaw, FromRaw};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use mpi::{Threading, ffi};

use self::departure::Round;
use super::Team;
use super::head::Head;
use super::link::{Body, Link, Post, Room, Transport};
use crate::backend::device::Device;
use crate::error::{Result, ensure};
use crate::os::collected;
use crate::runtime::Context;

/// MPI counts in 32 bits, so a longer body goes in pieces.
const PIECE_BYTES: usize = 1 << 30;

struct Ranks {
    /// [`departure`] frees it.
    communicator: ManuallyDrop<SimpleCommunicator>,
}

// SAFETY: the communicator is a handle, which a link uses only on a thread that MPI allows.
unsafe impl Send for Ranks {}

impl Transport for Ranks {
    fn announce(&mut self, heads: &[Head]) -> Result<Vec<Head>> {
        ensure!(!is_finalized(), Unsupported, "cannot make a collective call: MPI has been finalised");
        departure::advance_all();
        // SAFETY: no member has left, so the communicator is alive, and the round is awaited at once.
        let heard = unsafe { Round::start(self.communicator.as_raw(), heads) }.wait();
        if heard.iter().any(Head::has_left) {
            departure::end(self.communicator.as_raw());
        }
        Ok(heard)
    }

    fn make_room(&self, lens: &[usize]) -> Result<Room> {
        lens.iter().map(|&len| collected(len, std::iter::repeat_n(0, len))).collect::<Result<_>>().map(Some)
    }

    fn deliver(&mut self, post: Post, lens: &[usize], room: Room) -> Result<Vec<Body>> {
        let (communicator, total) = (&*self.communicator, lens.iter().sum::<usize>());
        if let (Post::ToAll(body), 1..=PIECE_BYTES, None) = (&post, total, &room) {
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
        let mut bodies = room.unwrap_or_else(|| lens.iter().map(|&len| vec![0u8; len]).collect());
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

    fn leave(&mut self, head: Head, _: Option<&str>) {
        departure::leave(self.communicator.as_raw(), head);
    }
}

/// A duplicate on which any error ends the job. The `mpi` crate ignores return codes, so under the program's
/// own `MPI_ERRORS_RETURN` a failed round would look like agreement. `action` completes "cannot".
fn duplicate(communicator: &impl Communicator, action: &str) -> Result<SimpleCommunicator> {
    ensure!(!is_finalized(), Unsupported, "cannot {action}: MPI has been finalised");
    let mut is_main = 0;
    // SAFETY: any thread may ask this.
    unsafe { ffi::MPI_Is_thread_main(&mut is_main) };
    ensure!(
        is_main != 0 || threading_support() >= Threading::Serialized,
        Unsupported,
        "cannot {action} on this thread: with Threading::{:?}, only the one that started MPI may call it",
        threading_support()
    );
    ensure!(!communicator.test_inter(), InvalidInput, "cannot {action} from an intercommunicator");
    departure::advance_all();
    // SAFETY: the communicator is alive, and its duplicate is used only if it has been made.
    unsafe {
        let mut raw = ffi::RSMPI_COMM_NULL;
        let status = ffi::MPI_Comm_dup(communicator.as_raw(), &mut raw);
        ensure!(
            status == ffi::MPI_SUCCESS as i32,
            Other,
            "cannot {action}: MPI_Comm_dup gave the error {status}"
        );
        ffi::MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_ARE_FATAL);
        Ok(SimpleCommunicator::from_raw(raw))
    }
}

/// With the `mpi` feature. The crate has threads of its own, so start MPI with at least `Threading::Funneled`.
impl Team {
    /// This rank as a member, with its parts in `ctx`. All ranks call this together. The team talks on a
    /// duplicate of the communicator, so the program's own messages are not disturbed. Any error of MPI's on
    /// that duplicate ends the job.
    ///
    /// Below `Threading::Multiple`, collective calls must come from this thread. A member leaves when the
    /// last handle to its team or its sharded values is dropped, on any thread, or else when MPI is finalised.
    ///
    /// # Errors
    ///
    /// If MPI has been finalised, does not let this thread call it, or cannot duplicate the communicator.
    pub fn mpi(communicator: &impl Communicator, ctx: &Context) -> Result<Self> {
        let communicator = ManuallyDrop::new(duplicate(communicator, "make a team")?);
        let only_thread = (threading_support() < Threading::Multiple).then(|| std::thread::current().id());
        let [rank, size] = [communicator.rank(), communicator.size()].map(|number| number as usize);
        // SAFETY: the duplicate is new, and is freed nowhere else.
        unsafe { departure::join(communicator.as_raw(), size, only_thread) };
        let ranks = Box::new(Ranks { communicator });
        Self::new(ctx, Link::new([rank, size], ctx.device(), ranks, only_thread))
    }

    /// One of the devices that [match](Device::find) `query`. Ranks on one machine take them in turn, so
    /// each gets its own while there are enough. An integrated GPU is handed out only if no discrete one
    /// matches. All ranks call this together.
    ///
    /// # Errors
    ///
    /// If nothing on this machine matches, or as for [`mpi`](Self::mpi).
    pub fn mpi_device(communicator: &impl Communicator, query: &str) -> Result<Device> {
        let turn = duplicate(communicator, "pick a device")?.split_shared(0).rank() as usize;
        Device::find_all(query).map(|devices| Device::in_turn(devices, turn))
    }
}
