//! A sparse matrix whose rows are spread over a team.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::vec::ShardedVec;
use crate::api::sparse::check_triplets;
use crate::api::vec::Handle;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::ir::Op;
use crate::ops::Csr;
use crate::os::{collected, concatenated};
use crate::runtime::Expr;
use crate::shape::Shape;
use crate::team::{Post, Team};
use crate::team::{Subject, joined};
use crate::{GpuCsr, GpuVec, Number};

/// A [`GpuCsr`] of which each member of a [`Team`] holds the rows in its [range](Team::range).
#[derive(Clone)]
pub struct ShardedCsr<T: Number> {
    plan: Arc<Plan>,
    element: PhantomData<T>,
}

struct Plan {
    team: Team,
    shape: [usize; 2],
    /// The collective call that made it, which tells it from other matrices.
    number: u64,
    /// Its columns count this member's part of a vector, and then the *ghosts*: the other members' elements
    /// that its rows need. A row's entries stay in the order of their true columns.
    rows: Csr,
    /// The positions in this member's part that the others need, and how many of them each one does.
    wanted: Expr,
    counts: Vec<usize>,
}

impl<T: Number> ShardedCsr<T> {
    /// As [`GpuCsr::from_triplets`]. Each member brings at least the rows in its range, and others are
    /// skipped. It is collective, as the members plan here what each product will send.
    ///
    /// # Errors
    ///
    /// If a place is outside the shape, or [the collective call fails](ShardedVec#errors).
    pub fn from_triplets(team: &Team, shape: [usize; 2], triplets: &[(usize, usize, T)]) -> Result<Self> {
        team.collective(format!("from_triplets of shape {shape:?} and {}", T::DTYPE.name()), |call| {
            check_triplets(shape, triplets)?;
            let (ctx, [rows, own]) = (team.context(), shape.map(|extent| team.range(extent)));
            let kept = triplets.iter().copied().filter(|(row, ..)| rows.contains(row));
            let mut kept = collected(kept.clone().count(), kept)?;
            let ghosts = kept.iter().map(|&(_, column, _)| column).filter(|column| !own.contains(column));
            let mut ghosts = collected(ghosts.clone().count(), ghosts)?;
            ghosts.sort_unstable();
            ghosts.dedup();

            // First numbered in their true order, by which the entries are sorted.
            let ghosts_before = |column: usize| ghosts.partition_point(|&ghost| ghost < column);
            let (below, width) = (ghosts_before(own.start), own.len() + ghosts.len());
            for (row, column, _) in &mut kept {
                let earlier = if own.contains(column) { below } else { ghosts_before(*column) };
                (*row, *column) =
                    (*row - rows.start, earlier + column.saturating_sub(own.start).min(own.len()));
            }
            let mut local = GpuCsr::from_triplets(ctx, [rows.len(), width], &kept)?.untyped().clone();
            let columns = local.columns.clone().cast(DType::U64);
            let is_before = |place: usize| columns.clone().with(Op::Less, place);
            let unless_below =
                is_before(below + own.len()).select(columns.clone().with(Op::Sub, below), columns.clone());
            let renumbered = is_before(below).select(columns.clone().with(Op::Add, own.len()), unless_below);
            local.columns = renumbered.cast(local.columns.dtype());
            local.columns.eval()?;

            let requests = team.ranges(shape[1]).map(|theirs| {
                let needed = &ghosts[ghosts_before(theirs.start)..ghosts_before(theirs.end)];
                let places = needed.iter().flat_map(|ghost| ((ghost - theirs.start) as u64).to_ne_bytes());
                collected(needed.len() * size_of::<u64>(), places)
            });
            let requests = call.exchange(Post::ToEach(requests.collect::<Result<_>>()?))?;
            let counts = requests.iter().map(|request| request.len() / size_of::<u64>()).collect();
            let wanted = Expr::from_bytes(ctx, DType::U64, &joined(&requests)?)?;
            let plan = Plan { team: team.clone(), shape, number: call.number(), rows: local, wanted, counts };
            call.agree().map(|()| Self { plan: Arc::new(plan), element: PhantomData })
        })
    }

    /// The rows and the columns of the whole matrix.
    pub fn shape(&self) -> [usize; 2] {
        self.plan.shape
    }

    /// The whole matrix's [`matvec`](GpuCsr::matvec). It sends only the elements that another member's rows
    /// need, and the result fuses with what uses it.
    ///
    /// # Errors
    ///
    /// If the vector is not as long as a row, the teams differ, or [the collective call fails](ShardedVec#errors).
    pub fn matvec(&self, vector: &ShardedVec<T>) -> Result<ShardedVec<T>> {
        let Plan { team, shape, number, rows, wanted, counts } = &*self.plan;
        let text = format!("matvec by the matrix from call {number}");
        team.collective(Subject { text, fingerprint: vector.made }, |call| {
            let (own, len) = (&vector.local.expr, vector.len());
            ensure!(
                len == shape[1],
                InvalidInput,
                "cannot multiply a sparse matrix of shape {shape:?} by a vector of length {len}"
            );
            ensure!(
                vector.team == *team,
                InvalidInput,
                "cannot multiply a matrix of {team:?} by a vector of {:?}",
                vector.team
            );
            own.eval()?;
            let outgoing = own.gather_or_zero(wanted.clone()).to_bytes()?;
            let mut rest = &outgoing[..];
            let parts = counts.iter().map(|count| rest.split_off(..count * size_of::<T>()));
            let bodies = parts.map(|part| concatenated(part.into_iter())).collect::<Result<_>>()?;
            let ghosts = Expr::from_bytes(team.context(), T::DTYPE, &call.collect(Post::ToEach(bodies))?)?;
            let product = rows.times_picked(Shape::vector(rows.shape[0]), |columns| match ghosts.len() {
                0 => own.gather_or_zero(columns),
                _ => own.gather_or(columns.clone(), ghosts.gather_or_zero(columns.with(Op::Sub, own.len()))),
            });
            ShardedVec::from_local(team, shape[0], GpuVec::wrap(product))?.result_of(call)
        })
    }
}

impl<T: Number> fmt::Debug for ShardedCsr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan { team, shape, .. } = &*self.plan;
        write!(
            f,
            "ShardedCsr<{}> of shape {shape:?}, with rows {:?} on member {}",
            T::DTYPE.name(),
            team.range(shape[0]),
            team.rank()
        )
    }
}
