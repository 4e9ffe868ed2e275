//! The program of the suite's teams, under `mpiexec`. `scripts/mpi` runs it.
//!
//! Usage: `mpi FOLDER [large]`. Odd ranks compute on the host, and the rest on the chosen device.

#[path = "suite/teams/program.rs"]
#[allow(unused_imports)]
mod program;

use gpuvec::mpi::traits::{Communicator, Destination, Source};
use gpuvec::{Context, Result, ShardedVec, Team};

use crate::program::{assert_blames, host};

fn main() -> Result<()> {
    let universe = gpuvec::mpi::initialize().expect("MPI starts once");
    let (world, arguments) = (universe.world(), std::env::args().collect::<Vec<_>>());
    let (rank, last) = (world.rank(), world.size() - 1);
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

    let team = Team::mpi(&world, &host())?;
    if arguments.get(2).is_some_and(|argument| argument == "large") {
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
