//! Shapes, and the index arithmetic that views, generators and kernels share.

use std::fmt;
use std::ops::{Deref, Range};

use crate::error::{Result, ensure, error};
use crate::sorting::sort_by_number;

/// A list that allocates only past `N` items, as allocations are a large part of a small launch's cost.
pub(crate) type Few<T, const N: usize> = smallvec::SmallVec<[T; N]>;

/// The most axes of an array.
pub(crate) const MAX_RANK: usize = 8;

/// The most axes of a kernel, which has those of its result and those that it reduces.
pub(crate) const MAX_AXES: usize = 12;

/// The extent of each axis. Their product fits a `usize`, also without the zeros.
#[derive(Clone, Copy, Eq)]
pub(crate) struct Shape {
    extents: [usize; MAX_RANK],
    rank: usize,
    count: usize,
}

impl Shape {
    pub const SCALAR: Self = Self { extents: [0; MAX_RANK], rank: 0, count: 1 };

    pub fn vector(len: usize) -> Self {
        let mut extents = [0; MAX_RANK];
        extents[0] = len;
        Self { extents, rank: 1, count: len }
    }

    pub fn new(extents: &[usize]) -> Result<Self> {
        let rank = extents.len();
        ensure!(
            rank <= MAX_RANK,
            InvalidInput,
            "the shape {extents:?} has {rank} axes: the limit is {MAX_RANK}"
        );
        let product = extents.iter().try_fold(1usize, |product, &extent| product.checked_mul(extent.max(1)));
        ensure!(
            product.is_some(),
            InvalidInput,
            "the shape {extents:?} has more elements than a usize can count"
        );
        let mut shape = Self { rank, count: extents.iter().product(), ..Self::SCALAR };
        shape.extents[..rank].copy_from_slice(extents);
        Ok(shape)
    }

    /// For extents that come from a shape, and are no more and no larger.
    pub fn of(extents: impl IntoIterator<Item = usize>) -> Self {
        Self::new(&extents.into_iter().collect::<Few<_, MAX_RANK>>()).expect("a part of a shape is a shape")
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.count
    }

    /// With `extents` in place of some axes.
    pub fn spliced(&self, axes: Range<usize>, extents: &[usize]) -> Result<Self> {
        Self::new(
            &self[..axes.start]
                .iter()
                .chain(extents)
                .chain(&self[axes.end..])
                .copied()
                .collect::<Few<_, MAX_RANK>>(),
        )
    }

    /// With another extent along one axis, which the caller knows to fit.
    pub fn with(&self, axis: usize, extent: usize) -> Self {
        self.spliced(axis..axis + 1, &[extent]).expect("its elements can be counted")
    }

    /// As three axes: all before this one, this one, and all after it.
    pub fn around(&self, axis: usize) -> Self {
        Self::of([self[..axis].iter().product(), self[axis], self[axis + 1..].iter().product()])
    }

    /// Checks that it has these axes, and that none is named twice. `action` completes "cannot".
    pub fn check_axes(&self, action: &str, axes: &[usize]) -> Result<()> {
        for (n, axis) in axes.iter().enumerate() {
            ensure!(
                *axis < self.rank,
                InvalidInput,
                "cannot {action} axis {axis} of an array of shape {self:?}"
            );
            ensure!(
                !axes[..n].contains(axis),
                InvalidInput,
                "cannot {action} the axes {axes:?}: {axis} comes twice"
            );
        }
        Ok(())
    }

    pub fn without(&self, axis: usize) -> Self {
        Self::of(self[..axis].iter().chain(&self[axis + 1..]).copied())
    }

    /// The shape that both broadcast to, by NumPy's rule. `None` if their axes do not match.
    pub fn joined(&self, other: &Self) -> Option<Result<Self>> {
        let (long, short) = if self.rank < other.rank { (other, self) } else { (self, other) };
        let mut extents = long.to_vec();
        for (extent, &other) in extents.iter_mut().rev().zip(short.iter().rev()) {
            (*extent == other || *extent == 1 || other == 1).then_some(())?;
            *extent = if other == 1 { *extent } else { other };
        }
        Some(Self::new(&extents))
    }

    /// The same, with advice if they do not match. `action` completes "cannot".
    pub fn broadcast_with(&self, action: &str, other: &Self) -> Result<Self> {
        self.joined(other).unwrap_or_else(|| {
            let (long, short) = if self.rank < other.rank { (other, self) } else { (self, other) };
            let mends = |&axis: &usize| short.spliced(axis..axis, &[1]).is_ok_and(|mended| mended.joined(long).is_some());
            let advice = (0..=short.rank).rfind(mends).filter(|_| short.rank < long.rank);
            let advice = advice.map(|axis| format!(". Try insert_axis({axis})")).unwrap_or_default();
            Err(error!(
                InvalidInput,
                "cannot {action} arrays of shapes {self:?} and {other:?}: axes are matched from the last{advice}"
            ))
        })
    }

    pub fn broadcasts_to(&self, other: &Self) -> bool {
        matches!(self.joined(other), Some(Ok(joint)) if joint == *other)
    }

    /// Pairs up the runs of this shape's axes and of another's that hold the same elements in
    /// row-major order. Axes of extent 1 are in none. The shapes have the same count, which is not 0.
    pub fn matching_runs(&self, other: &Self) -> Vec<[Vec<usize>; 2]> {
        let mut rests = [self, other].map(|shape| (0..shape.rank).filter(|&axis| shape[axis] > 1));
        let (mut runs, mut run, mut counts) = (Vec::new(), [Vec::new(), Vec::new()], [1, 1]);
        loop {
            let side = usize::from(counts[1] < counts[0]);
            let Some(axis) = rests[side].next() else { return runs };
            run[side].push(axis);
            counts[side] *= [self, other][side][axis];
            if counts[0] == counts[1] {
                runs.push(std::mem::take(&mut run));
            }
        }
    }

    /// Each of these axes from the last, with how far it moves through them in row-major order.
    pub fn place_values<'a>(&'a self, axes: &'a [usize]) -> impl Iterator<Item = (usize, i64)> + 'a {
        axes.iter().rev().scan(1i64, |place, &axis| {
            Some((axis, std::mem::replace(place, place.wrapping_mul(self[axis] as i64))))
        })
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.extents[..self.rank]
    }
}

impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.rank, self.count) == (other.rank, other.count)
            && (self.rank < 2 || self.extents == other.extents)
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}

/// `start` plus each index times its axis's step, wrapping: a position in a buffer or in a stream
/// of random numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Affine {
    pub start: i64,
    pub steps: [i64; MAX_AXES],
}

impl Affine {
    pub fn line(start: i64, step: i64) -> Self {
        let mut line = Self { start, ..Self::default() };
        line.steps[0] = step;
        line
    }

    #[inline]
    pub fn row_major(shape: &Shape) -> Self {
        let (mut affine, mut step) = (Self::default(), 1i64);
        for axis in (0..shape.rank).rev() {
            affine.steps[axis] = step;
            step = step.wrapping_mul(shape[axis] as i64);
        }
        affine
    }

    /// Whether these are a whole buffer's positions, from its start.
    #[inline]
    pub fn is_row_major(&self, shape: &Shape) -> bool {
        let own = Self::row_major(shape);
        self.start == 0 && (0..shape.rank).all(|axis| shape[axis] == 1 || self.steps[axis] == own.steps[axis])
    }

    /// The positions of the part that has one span along each axis.
    #[inline]
    pub fn part(mut self, spans: &[Span]) -> Self {
        for (span, step) in spans.iter().zip(&mut self.steps) {
            self.start = self.start.wrapping_add(step.wrapping_mul(span.start as i64));
            *step = step.wrapping_mul(if span.len > 1 { span.step as i64 } else { 1 });
        }
        self
    }

    #[inline]
    pub fn at(&self, index: &[usize]) -> i64 {
        let terms = index.iter().zip(&self.steps);
        terms.fold(self.start, |sum, (&index, step)| sum.wrapping_add(step.wrapping_mul(index as i64)))
    }

    /// The same positions, as a function of the map's variables. Those past the last axis are left out.
    #[inline]
    pub fn through(&self, map: &Map) -> Self {
        let mut affine = Self { start: self.start, ..Self::default() };
        for term in &map.0 {
            if let Some(sum) = term.by.map_or(Some(&mut affine.start), |by| affine.steps.get_mut(by)) {
                *sum = sum.wrapping_add(term.step.wrapping_mul(self.steps[term.axis]));
            }
        }
        affine
    }

    /// The same positions in row-major order for another shape, if steps can describe that.
    pub fn reshaped(&self, from: &Shape, to: &Shape) -> Option<Self> {
        let mut affine = Self { start: self.start, ..Self::row_major(to) };
        if (Self { start: 0, ..*self }).is_row_major(from) {
            return Some(affine);
        }
        for [old, new] in from.matching_runs(to) {
            let step = self.steps[*old.last()?];
            from.place_values(&old).all(|(axis, place)| self.steps[axis] == place * step).then_some(())?;
            to.place_values(&new).for_each(|(axis, place)| affine.steps[axis] = place * step);
        }
        Some(affine)
    }

    /// How many positions it reaches, at most. For the views that arrays have, this is below the
    /// shape's count just if some position is reached twice.
    pub fn footprint(&self, shape: &Shape) -> usize {
        if shape.rank == 1 && self.steps[0] != 0 {
            return shape.count;
        }
        let mut axes: [_; MAX_RANK] =
            std::array::from_fn(|axis| (self.steps[axis].unsigned_abs() as usize, axis));
        let axes = &mut axes[..shape.rank];
        sort_by_number(axes, |&(step, _)| step as u128);
        let (mut span, mut count) = (1usize, 1usize);
        for &(step, axis) in &*axes {
            let added = step.saturating_mul(shape[axis].saturating_sub(1));
            let overlaps = step < span && shape[axis] > 1;
            span = span.saturating_add(added);
            count = if overlaps { span.min(count * shape[axis] - 1) } else { count * shape[axis] };
        }
        count
    }
}

/// The index along each axis of a value, as a sum of terms in other variables: a view's own
/// indices, or a kernel's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Map(pub Few<Term, 2>);

/// Adds `step` to the index along `axis`, times the variable `by` if there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    pub axis: usize,
    pub by: Option<usize>,
    pub step: i64,
}

impl Term {
    /// The index along `axis` is the variable `by`.
    pub fn follows(axis: usize, by: usize) -> Self {
        Self { axis, by: Some(by), step: 1 }
    }
}

impl Map {
    /// In a normal form, so that equal maps compare equal.
    pub fn new(terms: impl IntoIterator<Item = Term>) -> Self {
        let mut terms: Few<_, 2> = terms.into_iter().collect();
        sort_by_number(&mut terms, |term| (term.axis as u128) << 64 | term.by.map_or(0, |by| by as u128 + 1));
        terms.dedup_by(|next, kept| {
            let is_alike = (next.axis, next.by) == (kept.axis, kept.by);
            kept.step = kept.step.wrapping_add(if is_alike { next.step } else { 0 });
            is_alike
        });
        terms.retain(|term| term.step != 0);
        Self(terms)
    }

    pub fn identity(rank: usize) -> Self {
        Self((0..rank).map(|axis| Term::follows(axis, axis)).collect())
    }

    /// The terms of one axis, times `factor`, as those of the axis `to`.
    pub fn moved(&self, axis: usize, to: usize, factor: i64) -> impl Iterator<Item = Term> {
        let terms = self.0.iter().filter(move |term| term.axis == axis);
        terms.map(move |term| Term { axis: to, by: term.by, step: term.step.wrapping_mul(factor) })
    }

    /// With each of its variables replaced by that axis of `outer`.
    pub fn through(&self, outer: &Self) -> Self {
        let constants = self.0.iter().filter(|term| term.by.is_none()).copied();
        let replaced = self.0.iter().filter_map(|term| Some(outer.moved(term.by?, term.axis, term.step)));
        Self::new(constants.chain(replaced.flatten()))
    }
}

/// `len` evenly spaced indices along an axis, all of which exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub start: usize,
    pub step: isize,
    pub len: usize,
}

impl Span {
    pub fn of(range: Range<usize>) -> Self {
        Self { start: range.start, step: 1, len: range.len() }
    }

    /// The shape of the part that has one span along each axis.
    pub fn shape(spans: &[Self]) -> Shape {
        if let [only] = spans {
            Shape::vector(only.len)
        } else {
            Shape::of(spans.iter().map(|span| span.len))
        }
    }

    /// The map from that part to the whole.
    pub fn map(spans: &[Self]) -> Map {
        let terms = spans.iter().enumerate().flat_map(|(axis, span)| {
            let step = if span.len > 1 { span.step as i64 } else { 1 };
            [Term { axis, by: None, step: span.start as i64 }, Term { axis, by: Some(axis), step }]
        });
        Map::new(terms)
    }
}
