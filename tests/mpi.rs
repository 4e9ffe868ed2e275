//! The program of the suite's teams, under `mpiexec`. `scripts/mpi` runs it.
//!
//! Usage: `mpi FOLDER [large | fatal]`. Odd ranks compute on the host, and the rest on the chosen device.

#[path = "suite/teams/program.rs"]
#[allow(unused_imports)]
mod program;

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use gpuvec::mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Request};
use gpuvec::mpi::raw::AsRaw;
use gpuvec::mpi::topology::SimpleCommunicator;
use gpuvec::mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use gpuvec::mpi::{Threading, initialize_with_threading};
use gpuvec::{Context, ErrorKind, Result, ShardedVec, Team};

use crate::program::{TILE, assert_blames, host};

static SPOILS_ROUNDS: AtomicBool = AtomicBool::new(false);
static FREED: AtomicUsize = AtomicUsize::new(0);

/// Stands before MPI's own function, through its profiling interface. Each round of a team starts here.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Ialltoall(
    from: *const c_void,
    count: c_int,
    sent: MPI_Datatype,
    to: *mut c_void,
    _: c_int,
    received: MPI_Datatype,
    communicator: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    let (mut is_main, count) = (0, if SPOILS_ROUNDS.load(Ordering::Relaxed) { -1 } else { count });
    // SAFETY: the arguments are the caller's, and MPI checks the count.
    unsafe {
        ffi::MPI_Is_thread_main(&mut is_main);
        assert!(is_main != 0, "MPI was called on another thread");
        ffi::PMPI_Ialltoall(from, count, sent, to, count, received, communicator, request)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Comm_free(communicator: *mut MPI_Comm) -> c_int {
    FREED.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the argument is the caller's.
    unsafe { ffi::PMPI_Comm_free(communicator) }
}

fn on_another_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

fn main() -> Result<()> {
    let (universe, _) = initialize_with_threading(Threading::Funneled).expect("MPI starts once");
    let (world, arguments) = (universe.world(), std::env::args().collect::<Vec<_>>());
    let (rank, last) = (world.rank(), world.size() - 1);
    let mode = arguments.get(2).map_or("", String::as_str);
    if mode == "fatal" {
        return a_failed_round_ends_the_job(&world, arguments[1].as_ref());
    }
    let ctx = if rank % 2 == 0 { Context::new()? } else { host() };
    assert_eq!(Team::mpi_device(&world, "host")?.name(), "host");

    let team = Team::mpi(&world, &ctx)?;
    // The program's own message is under way all the while.
    gpuvec::mpi::request::scope(|scope| {
        let sent = world.process_at_rank((rank + 1) % world.size()).immediate_send(scope, &rank);
        let result = program::everything(&team, arguments[1].as_ref());
        assert_eq!(world.any_process().receive::<i32>().0, (rank + last) % world.size());
        sent.wait();
        result
    })?;
    drop(team);
    other_threads(&world)?;
    #[cfg(target_os = "linux")]
    no_room_for_a_long_body(&world)?;

    departures_free_their_communicators(&world)?;

    // These ranks leave only when MPI is finalised.
    let (deferred, kept) = (Team::mpi(&world, &host())?, Team::mpi(&world, &host())?);
    let kept = (rank == 0).then_some(kept);

    let team = Team::mpi(&world, &host())?;
    if mode == "large" {
        messages_past_32_bits(&team)?;
    }
    if rank == last {
        std::panic::set_hook(Box::new(|_| ()));
        assert!(
            std::panic::catch_unwind(move || team.size().checked_sub(usize::MAX).expect("a mistake"))
                .is_err()
        );
        println!("{} ranks passed", last + 1);
    } else {
        assert_blames(ShardedVec::full(&team, 9, 1u8).sum(), &[&format!("member {last} panicked")]);
    }
    if rank == last {
        on_another_thread(|| drop(deferred))
    } else {
        drop(deferred)
    }
    world.barrier();
    drop(universe);
    for team in kept.iter() {
        assert_eq!(ShardedVec::full(team, 9, 1u8).sum().unwrap_err().kind(), ErrorKind::Unsupported);
    }
    Ok(())
}

/// Rank 0 makes a call and drops its team on a thread that must not call MPI.
fn other_threads(world: &SimpleCommunicator) -> Result<()> {
    let (team, next) = (Team::mpi(world, &host())?, Team::mpi(world, &host())?);
    let ones = |team: &Team| ShardedVec::full(team, 3 * TILE, 1u32).sum();
    if world.rank() == 0 {
        let refusals =
            on_another_thread(|| [ones(&team).err(), Team::mpi(&SimpleCommunicator::world(), &host()).err()]);
        assert_eq!(refusals.map(|refusal| refusal.unwrap().kind()), [ErrorKind::Unsupported; 2]);
    }
    assert_eq!(ones(&team)?, 3 * TILE as u32);

    if world.rank() == 0 {
        on_another_thread(|| drop(team));
    } else {
        assert_blames(ones(&team), &["member 0 has left"]);
    }
    assert_eq!(ones(&next)?, 3 * TILE as u32);
    Ok(())
}

/// MPICH has only 2,048 of them.
fn departures_free_their_communicators(world: &SimpleCommunicator) -> Result<()> {
    let before = FREED.load(Ordering::Relaxed);
    for _ in 0..20 {
        drop(Team::mpi(world, &host())?);
    }
    // The last few may still be under way.
    assert!(FREED.load(Ordering::Relaxed) - before >= 15);
    Ok(())
}

/// The last rank has room for the whole vector and its own part, but not for the parts that arrive.
#[cfg(target_os = "linux")]
fn no_room_for_a_long_body(world: &SimpleCommunicator) -> Result<()> {
    const LEN: usize = 120 << 20;
    let (team, is_last) = (Team::mpi(world, &host())?, world.rank() == world.size() - 1);
    let x = ShardedVec::full(&team, LEN, 1u8);
    x.eval()?;
    let limit = |rlim_cur| {
        let limits = libc::rlimit { rlim_cur, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the call only reads the structure.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limits) }, 0);
    };
    if is_last {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kilobytes = status.split_whitespace().skip_while(|&word| word != "VmData:").nth(1).unwrap();
        limit(
            (kilobytes.parse::<usize>().unwrap() * 1024 + LEN + x.local().len() + LEN / 2 + 1)
                as libc::rlim_t,
        );
        assert_eq!(x.to_vec().unwrap_err().kind(), ErrorKind::OutOfMemory);
        limit(libc::RLIM_INFINITY);
    } else {
        assert_blames(x.to_vec(), &["to_vec", "cannot allocate"]);
    }
    x.cast::<u32>().sum().map(|total| assert_eq!(total as usize, LEN))
}

/// It must not return, though the program has asked for return codes.
fn a_failed_round_ends_the_job(world: &SimpleCommunicator, folder: &Path) -> Result<()> {
    // SAFETY: both communicators and the handler are MPI's own.
    unsafe {
        ffi::MPI_Comm_set_errhandler(world.as_raw(), ffi::RSMPI_ERRORS_RETURN);
        ffi::MPI_Comm_set_errhandler(ffi::RSMPI_COMM_SELF, ffi::RSMPI_ERRORS_RETURN);
    }
    let team = Team::mpi(world, &host())?;
    // Files, as output may be lost when a job ends.
    std::fs::write(folder.join("before"), "").unwrap();
    SPOILS_ROUNDS.store(true, Ordering::Relaxed);
    let outcome = ShardedVec::full(&team, 9, 1u8).sum();
    std::fs::write(folder.join("after"), format!("{outcome:?}")).unwrap();
    Ok(())
}

/// Each of two members sends its whole part. It needs about 18 GB.
fn messages_past_32_bits(team: &Team) -> Result<()> {
    let half = (1 << 31) + (1 << 14);
    let pattern = |offset: usize| {
        ((ShardedVec::<u64>::iota(team, 2 * half) + offset as u64) % (2 * half as u64) % 251).cast::<u8>()
    };
    assert!(pattern(0).roll(half as isize)?.equal(pattern(half)).all()?);
    assert!(team.bytes_sent() > 1 << 31);
    Ok(())
}
