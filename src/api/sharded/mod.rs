//! Vectors and sparse matrices that a [`Team`](crate::Team) shares.

mod elements;
mod moves;
mod solver;
mod sparse;
mod totals;
mod vec;

pub use self::solver::SolverVec;
pub use self::sparse::ShardedCsr;
pub(crate) use self::vec::of_the_part;
pub use self::vec::{ShardedOperand, ShardedVec};
