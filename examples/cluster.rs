//! Conjugate gradients on a 3-D Poisson matrix, over threads or MPI's ranks, with checkpoints. Whatever
//! the members and their reproducible devices, the solution has the bits that one vector on the host gets.
//!
//! Usage:
//!
//! - `cluster [DEVICE]...` runs one leg on a thread for each device, such as `gpu cpu host`, and the next
//!   without the last. With no device it takes the best, four times.
//! - `mpiexec -n 4 cluster --mpi FOLDER`, with the feature `mpi`, runs one leg from the last checkpoint there.

use std::ops::Range;
use std::path::Path;

use gpuvec::{Context, Device, Error, GpuCsr, GpuVec, Result, ShardedCsr, ShardedVec, SolverVec, Team};

const SIDE: usize = 40;
const LEN: usize = SIDE * SIDE * SIDE;

/// Iterations between checkpoints.
const LEG: usize = 40;

fn poisson(rows: Range<usize>) -> Vec<(usize, usize, f64)> {
    let mut triplets = Vec::new();
    for row in rows {
        triplets.push((row, row, 6.0));
        for step in [1, SIDE, SIDE * SIDE] {
            let place = row / step % SIDE;
            triplets.extend((place > 0).then(|| (row, row - step, -1.0)));
            triplets.extend((place + 1 < SIDE).then(|| (row, row + step, -1.0)));
        }
    }
    triplets
}

/// Advances the solution, the residual and the direction. It gives the residual's norm.
fn solve<V: SolverVec<f64>>(
    [x, r, p]: &mut [V; 3],
    iterations: usize,
    times: impl Fn(&V) -> Result<V>,
) -> Result<f64> {
    let mut squares = r.dot(r)?;
    for _ in 0..iterations {
        let ap = times(p)?;
        let alpha = squares / p.dot(&ap)?;
        x.saxpy(alpha, p);
        r.saxpy(-alpha, &ap);
        let earlier = std::mem::replace(&mut squares, r.dot(r)?);
        *p = p.clone() * (squares / earlier) + r;
    }
    Ok(squares.sqrt())
}

fn digest(solution: &[f64]) -> u64 {
    twox_hash::XxHash64::oneshot(0, bytemuck::cast_slice(solution))
}

fn alone(iterations: usize) -> Result<u64> {
    let ctx = Context::on(&Device::host())?;
    let a = GpuCsr::from_triplets(&ctx, [LEN; 2], &poisson(0..LEN))?;
    let mut state = [0.0, 1.0, 1.0].map(|value| GpuVec::full(&ctx, LEN, value));
    solve(&mut state, iterations, |p| Ok(a.matvec(p)))?;
    Ok(digest(&state[0].to_vec()?))
}

fn one_leg(team: &Team, folder: &Path) -> Result<()> {
    println!("member {} of {}: {}", team.rank(), team.size(), team.context().device());
    // The direction is saved last, so a checkpoint that has one is whole.
    let files =
        |iterations: usize| ["x", "r", "p"].map(|name| folder.join(format!("{name}-{iterations}.npy")));
    let done =
        (LEG..).step_by(LEG).take_while(|&iterations| files(iterations)[2].exists()).last().unwrap_or(0);
    let mut state = [0.0, 1.0, 1.0].map(|value| ShardedVec::full(team, LEN, value));
    for (vector, file) in state.iter_mut().zip(files(done)).filter(|_| done > 0) {
        *vector = ShardedVec::load_npy(team, file)?;
    }

    let a = ShardedCsr::from_triplets(team, [LEN; 2], &poisson(team.range(LEN)))?;
    let (residual, iterations) = (solve(&mut state, LEG, |p| a.matvec(p))?, done + LEG);
    state.iter().zip(files(iterations)).try_for_each(|(vector, file)| vector.save_npy(file))?;
    let found = digest(&state[0].to_vec()?);
    if team.rank() == 0 {
        println!("after {iterations} iterations the residual is {residual:.3e}, and the digest {found:016x}");
        assert_eq!(found, alone(iterations)?);
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let contexts = match &arguments[..] {
        #[cfg(feature = "mpi")]
        [flag, folder] if flag == "--mpi" => {
            use gpuvec::mpi::{Threading, initialize_with_threading};
            let (universe, _) = initialize_with_threading(Threading::Funneled).expect("MPI starts once");
            let query = std::env::var("GPUVEC_DEVICE").unwrap_or("gpu".into());
            let ctx = Context::on(&Team::mpi_device(&universe.world(), &query)?)?;
            return one_leg(&Team::mpi(&universe.world(), &ctx)?, folder.as_ref());
        }
        [flag, ..] if flag.starts_with('-') => {
            return Err(Error::other(
                "usage: cluster [DEVICE]..., or with the feature mpi, cluster --mpi FOLDER",
            ));
        }
        [] => (0..4).map(|_| Context::new()).collect::<Result<Vec<_>>>()?,
        queries => queries.iter().map(|query| Context::on(&Device::find(query)?)).collect::<Result<_>>()?,
    };
    let folder = tempfile::tempdir().map_err(Error::other)?;
    for size in [contexts.len(), (contexts.len() - 1).max(1)] {
        Team::run(&contexts[..size], |team| one_leg(team, folder.path()))?;
    }
    Ok(())
}
