//! Dense linear algebra, composed of array operations and of [routines](Routine).
//!
//! Inside, all works on *stacks*: arrays whose three axes are the flattened batch, the rows and the columns.

mod checks;
mod eigh;
mod gradients;
mod lu;
mod qr;
mod solve;
mod svd;

pub(crate) use self::lu::Factors;
pub use self::solve::Triangle;
pub use self::svd::Norm;
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::graph::Callee;
use crate::ir::Op;
use crate::ir::routine::{Routine, RoutineKind};
use crate::runtime::Expr;
use crate::shape::{Shape, Span};

/// Kernels count rows and columns in 32 bits.
const MAX_SIDE: usize = 1 << 30;

/// A call's operand, with the shape of its batch.
#[derive(Clone)]
pub(crate) struct Matrices {
    /// It completes "cannot".
    action: &'static str,
    batch: Shape,
    stack: Expr,
}

impl Matrices {
    pub fn new(action: &'static str, array: &Expr) -> Result<Self> {
        let shape = array.shape();
        let [batch @ .., rows, columns] = &**shape else {
            return Err(error!(
                InvalidInput,
                "cannot {action} an array of shape {shape:?}: it needs two axes"
            ));
        };
        ensure!(
            *rows.max(columns) <= MAX_SIDE,
            Unsupported,
            "cannot {action} an array of shape {shape:?}: a side is at most {MAX_SIDE}"
        );
        // It is read several times.
        array.eval()?;
        let batch = Shape::new(batch)?;
        Ok(Self { action, batch, stack: array.reshape(&Shape::new(&[batch.count(), *rows, *columns])?) })
    }

    pub fn square(action: &'static str, array: &Expr) -> Result<Self> {
        if let [.., rows, columns] = **array.shape() {
            let shape = array.shape();
            ensure!(
                rows == columns,
                InvalidInput,
                "cannot {action} an array of shape {shape:?}: it must be square"
            );
        }
        Self::new(action, array)
    }

    /// Others in the same batch.
    fn with(&self, stack: Expr) -> Self {
        Self { stack, ..*self }
    }

    /// A result with the batch's axes in place of its first.
    fn unstacked(&self, result: Expr) -> Expr {
        result.reshape(&Shape::of(self.batch.iter().chain(&result.shape()[1..]).copied()))
    }

    fn detached(&self) -> Self {
        self.with(self.stack.detached())
    }

    fn array(&self) -> Expr {
        self.unstacked(self.stack.clone())
    }

    /// The stack for a batch that this one broadcasts to.
    fn spread(&self, batch: &Shape) -> Result<Expr> {
        let [_, rows, columns] = self.stack.sides();
        let whole = batch.spliced(batch.rank()..batch.rank(), &[rows, columns])?;
        Ok(self.array().broadcast_to(&whole).reshape(&Shape::of([batch.count(), rows, columns])))
    }

    /// Right-hand sides for these matrices, and the batch that both broadcast to.
    fn right_sides(&self, b: &Expr) -> Result<(Self, Shape)> {
        b.check_context(self.action, self.stack.ctx())?;
        let (own, other, rows) = (*self.array().shape(), b.shape(), self.stack.shape()[1]);
        let mistake = |reason: &str| {
            error!(InvalidInput, "cannot {} shapes {own:?} and {other:?}: {reason}", self.action)
        };
        match **other {
            [.., len, _] if len == rows => {}
            [.., len, _] => return Err(mistake(&format!("the first has {rows} rows, and the second {len}"))),
            _ => return Err(mistake("the right-hand side needs two axes. Try insert_axis, or a GpuVec")),
        }
        let b = Self::new(self.action, b)?;
        let batch =
            self.batch.joined(&b.batch).ok_or_else(|| mistake("their leading axes do not broadcast"))??;
        Ok((b, batch))
    }
}

/// The results of a routine on stacks, which are detached.
fn pending(kind: RoutineKind, inputs: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    // A copy that nothing else holds can be worked on in place.
    let is_view =
        |input: &Expr| input.place().is_some_and(|(_, positions)| !positions.is_row_major(input.shape()));
    let inputs: Vec<_> = inputs
        .into_iter()
        .map(|input| if is_view(&input) { input.detached().copied() } else { input.detached() })
        .collect();
    let (ctx, routine) =
        (inputs[0].ctx().clone(), Routine { kind, dtype: inputs[0].dtype(), shape: inputs[0].sides() });
    if inputs[0].len() == 0 {
        let zeros = |(dtype, shape)| Expr::filled(&ctx, shape, Scalar::zero(dtype));
        routine.results().into_iter().map(zeros).collect()
    } else {
        Expr::results_of(Callee::Routine(routine), inputs, &ctx)
    }
}

/// The same, evaluated.
fn run<const N: usize>(kind: RoutineKind, inputs: impl IntoIterator<Item = Expr>) -> Result<[Expr; N]> {
    let results = pending(kind, inputs);
    results[0].eval()?;
    Ok(results.try_into().unwrap_or_else(|_| unreachable!("the routine has so many results")))
}

impl Expr {
    /// Those of a stack.
    fn sides(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.shape()[axis])
    }

    fn stored(self) -> Result<Self> {
        self.eval().map(|()| self)
    }

    /// These rows and columns of a stack.
    fn block(&self, rows: std::ops::Range<usize>, columns: std::ops::Range<usize>) -> Self {
        self.slice(&[0..self.shape()[0], rows, columns].map(Span::of))
    }

    /// A row of each matrix of a stack, as a stack.
    fn row(&self, row: usize) -> Self {
        self.block(row..row + 1, 0..self.shape()[2])
    }

    /// A stack of rows, as a matrix.
    fn rows_together(&self) -> Self {
        self.reshape(&self.shape().without(1))
    }

    /// A stack of this one's batch and type.
    fn identity_like(&self, [rows, columns]: [usize; 2]) -> Self {
        let ones = Self::diagonal_mask(self.ctx(), [rows, columns]).cast(self.dtype()).into_generator();
        ones.broadcast_to(&Shape::of([self.shape()[0], rows, columns]))
    }

    /// The diagonal of a stack from one value, and the rest from another.
    fn with_diagonal(&self, diagonal: Self) -> Self {
        Self::diagonal_mask(self.ctx(), [self.shape()[1], self.shape()[2]]).select(diagonal, self.clone())
    }

    /// The size of each number's larger part, which cannot overflow.
    fn larger_part(self) -> Self {
        match self.is_complex() {
            true => Self::apply(Op::Maximum, self.parts().map(|part| part.unary(Op::Abs))),
            false => self.unary(Op::Abs),
        }
    }

    /// The largest element of each matrix of a real stack, as a stack.
    fn largest_in_each(self) -> Self {
        let shape = Shape::of([self.shape()[0], 1, 1]);
        self.reduce(Op::Maximum, 2).reduce(Op::Maximum, 1).reshape(&shape)
    }

    /// This stack over a power of two near each matrix's largest element, and those.
    fn scaled(self) -> Result<[Self; 2]> {
        let units = self.detached().larger_part().largest_in_each().unary(Op::Binade).stored()?;
        // In a trace, an input that is not finite is reported only later.
        let finite = self.clone().finite_mask().select(self.clone(), self.zeros_like(Shape::SCALAR));
        Ok([finite.by_real(Op::Div, &units), units])
    }
}
