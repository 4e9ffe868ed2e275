//! Matrices in compressed sparse rows.

use super::{Segments, Sort};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::ir::Op;
use crate::runtime::{Expr, eval_together};
use crate::shape::Shape;

/// Its parts are in memory, and have been checked.
#[derive(Clone)]
pub(crate) struct Csr {
    pub shape: [usize; 2],
    pub offsets: Expr,
    pub columns: Expr,
    pub values: Expr,
    rows: Segments,
}

impl Csr {
    /// The narrowest type for positions up to this, as they are much of a product's traffic.
    pub fn index_type(largest: usize) -> DType {
        if u32::try_from(largest).is_ok() { DType::U32 } else { DType::U64 }
    }

    /// From parts whose columns are known to be right.
    pub fn new(shape: [usize; 2], offsets: Expr, columns: Expr, values: Expr) -> Result<Self> {
        let entries = values.len();
        let (offsets, columns) =
            (offsets.cast(Self::index_type(entries)), columns.cast(Self::index_type(shape[1])));
        eval_together([&offsets, &columns, &values])?;
        // Each level of pieces has a slot to spare for each row.
        let index = Self::index_type(entries.max(entries / 8 + 2 * shape[0]));
        let rows = Segments::between(&offsets, entries)?.stored(index)?;
        Ok(Self { shape, offsets, columns, values, rows })
    }

    pub fn checked(shape: [usize; 2], offsets: &Expr, columns: &Expr, values: &Expr) -> Result<Self> {
        let ([rows, width], entries) = (shape, values.len());
        Expr::check_fit("make a sparse matrix of", [columns, values])?;
        offsets.check_context("make a sparse matrix of", values.ctx())?;
        ensure!(
            Some(offsets.len()) == rows.checked_add(1),
            InvalidInput,
            "a sparse matrix of shape {shape:?} needs one offset more than it has rows, but got {}",
            offsets.len()
        );
        Segments::between(offsets, entries)?;
        let [first, last] = [offsets.integer_at(0)?, offsets.integer_at(rows)?];
        ensure!(
            (first, last) == (0, entries as i128),
            InvalidInput,
            "the offsets must go from 0 to the {entries} entries, but go from {first} to {last}"
        );
        columns.check_range("column", width, width)?;
        let matrix = Self::new(shape, offsets.clone(), columns.clone(), values.clone())?;
        if matrix.first_disorder()?.is_none() { Ok(matrix) } else { matrix.with_sorted_rows() }
    }

    /// The first position whose column is not above the one before it in its row.
    fn first_disorder(&self) -> Result<Option<usize>> {
        let Some(pairs) = self.columns.len().checked_sub(1).filter(|&pairs| pairs > 0) else {
            return Ok(None);
        };
        let [earlier, later] = [0, 1].map(|start| self.columns.part(start, 1, pairs));
        let [first_row, next_row] = [0, 1].map(|start| self.rows_of(start, pairs));
        let is_wrong =
            later.binary(Op::LessEqual, earlier).binary(Op::And, first_row.binary(Op::Equal, next_row));
        if is_wrong.clone().total(Op::Maximum)?.to_bits() == 0 {
            return Ok(None);
        }
        Ok(Some(is_wrong.first_true()? + 1))
    }

    /// Fails if a row has a column twice.
    fn with_sorted_rows(self) -> Result<Self> {
        let [rows, width] = self.shape;
        let moved = |part: &Expr, order: &Expr| part.gather_or_zero(order.clone().cast(DType::U64));
        // A stable sort by row keeps the order of the sort by column.
        let positions = self.columns.positions_as(self.offsets.dtype())?;
        let (_, order) = Sort::by_indices(self.columns.clone(), width as u64 - 1).pairs(positions)?;
        let owners = moved(&self.rows_of(0, order.len()).cast(Self::index_type(rows)), &order);
        let (_, order) = Sort::by_indices(owners, rows as u64 - 1).pairs(order)?;
        let sorted =
            Self { columns: moved(&self.columns, &order), values: moved(&self.values, &order), ..self };
        eval_together([&sorted.columns, &sorted.values])?;

        let Some(place) = sorted.first_disorder()? else { return Ok(sorted) };
        let (column, position) = (sorted.columns.integer_at(place)?, order.integer_at(place)?);
        let row = sorted.rows_of(place, 1).integer_at(0)?;
        Err(error!(
            InvalidInput,
            "a row may have a column only once, but {column} (at position {position}) follows {column} in row {row}. \
             from_triplets adds such entries"
        ))
    }

    /// The row of each of `len` entries, as a `u64`.
    fn rows_of(&self, start: usize, len: usize) -> Expr {
        let next = Expr::sequence(self.values.ctx(), len, start as u64 + 1, 1).cast(self.offsets.dtype());
        self.offsets.clone().binary(Op::Search, next).with(Op::Sub, 1u64)
    }

    /// The product with a vector or an array, whose first axis has a place for each column.
    pub fn times(&self, dense: &Expr) -> Result<Expr> {
        let (shape, found) = (self.shape, dense.shape());
        dense.check_context("multiply", self.values.ctx())?;
        ensure!(
            found.first() == Some(&shape[1]),
            InvalidInput,
            "cannot multiply a sparse matrix of shape {shape:?} by the shape {found:?}, whose first axis must be {}",
            shape[1]
        );
        let [result, terms] = [shape[0], self.values.len()].map(|len| found.spliced(0..1, &[len]));
        let (result, terms) = (result?, terms?);
        Ok(self.times_picked(result, |columns| {
            if dense.rank() == 1 { dense.gather_or_zero(columns) } else { dense.pick(0, columns, terms) }
        }))
    }

    /// A product of this shape. `pick` gives the other factor at each entry's column, a `u64`.
    pub fn times_picked(&self, result: Shape, pick: impl FnOnce(Expr) -> Expr) -> Expr {
        if self.values.len() == 0 || result.count() == 0 {
            return self.values.zeros_like(result);
        }
        let picked = pick(self.columns.clone().cast(DType::U64));
        self.rows.sums(self.values.along(0, result.rank()).binary(Op::Mul, picked)).cast(self.values.dtype())
    }

    pub fn transposed(&self) -> Result<Self> {
        let ([rows, width], ctx, entries) = (self.shape, self.values.ctx(), self.values.len());
        let boundaries = Shape::new(&[width.saturating_add(1)])?.count();
        if entries == 0 {
            let offsets = self.offsets.zeros_like(Shape::vector(boundaries));
            return Self::new([width, rows], offsets, self.columns.clone(), self.values.clone());
        }
        let positions = self.columns.positions_as(self.offsets.dtype())?;
        let (columns, order) = Sort::by_indices(self.columns.clone(), width as u64 - 1).pairs(positions)?;
        let starts = Expr::sequence(ctx, boundaries, 0, 1).cast(columns.dtype());
        let moved = |part: Expr| part.gather_or_zero(order.clone().cast(DType::U64));
        let old_rows = self.rows_of(0, entries).cast(Self::index_type(rows));
        old_rows.eval()?;
        Self::new(
            [width, rows],
            columns.binary(Op::Search, starts),
            moved(old_rows),
            moved(self.values.clone()),
        )
    }

    pub fn diagonal(&self) -> Expr {
        let (len, entries) = (self.shape[0].min(self.shape[1]), self.values.len());
        if entries == 0 {
            return self.values.zeros_like(Shape::vector(len));
        }
        // It follows the entries that lie to its left, if it is stored at all.
        let is_left = self.columns.clone().cast(DType::U64).binary(Op::Less, self.rows_of(0, entries));
        let [start, end] = [0, 1].map(|first| self.offsets.part(first, 1, self.shape[0]).cast(DType::U64));
        let places = self.rows.sums(is_left.cast(DType::U64)).binary(Op::Add, start);
        let columns = self.columns.gather_or_zero(places.clone()).cast(DType::U64);
        let is_stored = columns
            .binary(Op::Equal, places.positions())
            .binary(Op::And, places.clone().binary(Op::Less, end));
        let nowhere = Expr::scalar(self.values.ctx(), u64::MAX.into());
        self.values.gather_or_zero(is_stored.select(places, nowhere)).part(0, 1, len)
    }
}
