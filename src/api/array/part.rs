//! What says which indices of an axis are meant.

use std::ops::{self, Bound, RangeBounds};

use crate::error::{Result, ensure};
use crate::shape::Span;

/// Every so many indices of a range, from its start. See [`step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step(Bounds);

/// Every `by`th index of `range`, as in NumPy's `start:end:by`. To go backwards, `flip` the result.
///
/// ```
/// # use gpuvec::{Context, GpuVec, step};
/// let mut v = GpuVec::<i32>::zeros(&Context::new()?, 5);
/// v.assign(step(1.., 2), 7);
/// assert_eq!(v.to_vec()?, [0, 7, 0, 7, 0]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
pub fn step(range: impl RangeBounds<usize>, by: usize) -> Step {
    Step(Bounds { by, ..Bounds::of(&range) })
}

/// Wider than `usize`, so that `..=usize::MAX` is refused like any other range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    start: u128,
    end: Option<u128>,
    by: usize,
    /// Whether it is one index, which drops its axis.
    pub is_index: bool,
}

impl Bounds {
    pub const ALL: Self = Self { start: 0, end: None, by: 1, is_index: false };

    fn of(range: &impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&start) => start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => Some(end as u128 + 1),
            Bound::Excluded(&end) => Some(end as u128),
            Bound::Unbounded => None,
        };
        Self { start, end, ..Self::ALL }
    }

    /// Along an axis of this extent, which `place` names in an error.
    pub fn resolve(self, extent: usize, place: impl Fn() -> String) -> Result<Span> {
        let (start, end) = (self.start, self.end.unwrap_or(extent as u128));
        let fits = start <= end && end <= extent as u128;
        ensure!(fits || !self.is_index, IndexOutOfRange, "index {start} is out of range for {}", place());
        ensure!(fits, InvalidInput, "the range {start}..{end} does not fit {}", place());
        ensure!(self.by > 0, InvalidInput, "cannot step by 0 through {}", place());
        let len = ((end - start) as usize).div_ceil(self.by);
        Ok(Span { start: start as usize, step: if len > 1 { self.by as isize } else { 1 }, len })
    }
}

/// Seals the traits below. `Use` keeps their impls apart.
pub(crate) trait ToBounds<Use> {
    fn to_bounds(&self) -> Use;
}

/// A part of a vector: any range of `usize`, or a [`step`].
#[allow(private_bounds)]
pub trait VecPart: ToBounds<[Bounds; 1]> {}

/// A part of one axis: a range of `usize`, a [`step`], or an index, which drops the axis.
#[allow(private_bounds)]
pub trait AxisPart: ToBounds<Bounds> {}

/// A tuple with an [`AxisPart`] for each of an array's first axes, or one alone. Later axes stay whole.
#[allow(private_bounds)]
pub trait Parts: ToBounds<Vec<Bounds>> {}

impl<R: RangeBounds<usize>> VecPart for R {}
impl<R: RangeBounds<usize>> ToBounds<[Bounds; 1]> for R {
    fn to_bounds(&self) -> [Bounds; 1] {
        [Bounds::of(self)]
    }
}

impl VecPart for Step {}
impl ToBounds<[Bounds; 1]> for Step {
    fn to_bounds(&self) -> [Bounds; 1] {
        [self.0]
    }
}

macro_rules! axis_parts {
    ($($($part:ty),+ => |$this:ident| $bounds:expr;)*) => {$($(
        impl AxisPart for $part {}
        impl ToBounds<Bounds> for $part {
            fn to_bounds(&self) -> Bounds {
                let $this = self;
                $bounds
            }
        }

        impl Parts for $part {}
        impl ToBounds<Vec<Bounds>> for $part {
            fn to_bounds(&self) -> Vec<Bounds> {
                vec![ToBounds::<Bounds>::to_bounds(self)]
            }
        }
    )+)*};
}
axis_parts! {
    ops::Range<usize>, ops::RangeFrom<usize>, ops::RangeTo<usize>, ops::RangeFull, ops::RangeInclusive<usize>,
    ops::RangeToInclusive<usize> => |range| Bounds::of(range);
    Step => |step| step.0;
    usize => |index| Bounds { is_index: true, ..Bounds::of(&(*index..=*index)) };
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => { tuples!(@one $first $($rest)*); tuples!($($rest)*); };
    (@one $($part:ident)*) => {
        impl<$($part: AxisPart),*> Parts for ($($part,)*) {}
        impl<$($part: AxisPart),*> ToBounds<Vec<Bounds>> for ($($part,)*) {
            #[allow(non_snake_case)]
            fn to_bounds(&self) -> Vec<Bounds> {
                let ($($part,)*) = self;
                vec![$($part.to_bounds()),*]
            }
        }
    };
}
tuples!(A B C D E F G H);
