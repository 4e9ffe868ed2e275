//! Sets of axes, and what a kernel knows about how a position moves along them.

use std::ops::{BitAnd, BitOr, Sub};

use super::{Extents, Id};
use crate::shape::Affine;

/// The widest access that a GPU makes in one instruction.
pub(crate) const VECTOR_BYTES: usize = 16;

/// How many indices one load lies from another, along each of the first axes.
pub(crate) type Offsets = [i8; 4];

/// The farthest that a stencil's loads lie apart, and the least extent of an axis along which they do.
const STENCIL_REACH: i64 = 16;
const STENCIL_EXTENT: usize = 32;

/// A set of a program's axes. It iterates in ascending order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Axes(u16);

impl Axes {
    pub const NONE: Self = Self(0);

    pub fn one(axis: usize) -> Self {
        Self(1 << axis)
    }

    pub fn first(count: usize) -> Self {
        Self((1 << count) - 1)
    }

    pub fn bits(self) -> u16 {
        self.0
    }

    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    /// Those for which a condition holds.
    pub fn that(self, wanted: impl Fn(usize) -> bool) -> Self {
        self.filter(|&axis| wanted(axis)).collect()
    }
}

// A set is its own iterator, as a range is.
impl Iterator for Axes {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let lowest = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(lowest)
    }
}

impl DoubleEndedIterator for Axes {
    fn next_back(&mut self) -> Option<usize> {
        let highest = self.0.checked_ilog2()?;
        self.0 ^= 1 << highest;
        Some(highest as usize)
    }
}

impl FromIterator<usize> for Axes {
    #[inline]
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | 1 << axis))
    }
}

macro_rules! set_operators {
    ($($trait:ident $method:ident |$a:ident, $b:ident| $bits:expr;)*) => {$(
        impl $trait for Axes {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                let ($a, $b) = (self.0, other.0);
                Self($bits)
            }
        }
    )*};
}
set_operators! {
    BitAnd bitand |a, b| a & b;
    BitOr bitor |a, b| a | b;
    Sub sub |a, b| a & !b;
}

/// The part of an [`Affine`] that is compiled in. The rest are a kernel's arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Access {
    /// The axes whose step is not 0, and those whose step is 1.
    pub moving: Axes,
    pub unit: Axes,
    /// Whether the start may be other than 0.
    pub is_shifted: bool,
    /// Whether the start, and every step but 1, is a whole number of vector accesses.
    pub is_aligned: bool,
    /// Whether the buffer ends with a whole vector access, which a buffer from elsewhere may not.
    pub is_padded: bool,
    /// An earlier load whose arguments it shares, so that a compiler sees where the two meet.
    pub twin: Option<Id>,
    /// How far it lies from its twin.
    pub offsets: Offsets,
    /// The first load from the same buffer, if that is another. A driver takes long for each buffer that it is passed.
    pub first_of_buffer: Option<Id>,
}

impl Access {
    /// For a generator's positions, whose start never makes another program.
    #[inline]
    pub fn of(affine: &Affine, axes: usize) -> Self {
        let that = |wanted: fn(i64) -> bool| (0..axes).filter(|&axis| wanted(affine.steps[axis])).collect();
        Self {
            moving: that(|step| step != 0),
            unit: that(|step| step == 1),
            is_shifted: true,
            ..Self::default()
        }
    }

    /// For elements of `size` in a buffer of `capacity` bytes.
    #[inline]
    pub fn of_buffer(affine: &Affine, axes: usize, size: usize, capacity: usize) -> Self {
        let access = Self::of(affine, axes);
        if access.unit.is_empty() {
            return access;
        }
        let is_whole_vectors = |elements: i64| elements.wrapping_mul(size as i64) % VECTOR_BYTES as i64 == 0;
        let others = access.moving - access.unit;
        // All slices of a vector share one program.
        let starts_aligned = affine.start == 0 || !others.is_empty() && is_whole_vectors(affine.start);
        Self {
            is_shifted: affine.start != 0,
            is_aligned: starts_aligned && others.into_iter().all(|axis| is_whole_vectors(affine.steps[axis])),
            is_padded: capacity.is_multiple_of(VECTOR_BYTES),
            ..access
        }
    }

    /// The axes whose steps are arguments, after any start.
    pub fn strided(self) -> Axes {
        self.moving - self.unit
    }

    /// Those arguments.
    #[inline]
    pub fn words(self, affine: &Affine) -> impl Iterator<Item = i64> {
        self.is_shifted
            .then_some(affine.start)
            .into_iter()
            .chain(self.strided().map(|axis| affine.steps[axis]))
    }
}

impl Affine {
    /// If these are another's positions a few indices further on, along two axes or more.
    pub fn offsets_from(&self, other: &Self, extents: &Extents) -> Option<Offsets> {
        (self.steps == other.steps && self.steps.iter().filter(|&&step| step != 0).count() > 1)
            .then_some(())?;
        let (mut offsets, mut rest) = (Offsets::default(), self.start - other.start);
        for ((offset, &step), &extent) in offsets.iter_mut().zip(&self.steps).zip(extents) {
            if step > 0 && extent >= STENCIL_EXTENT {
                let nearest =
                    Some((rest + step / 2).div_euclid(step)).filter(|n| n.abs() <= STENCIL_REACH)?;
                (*offset, rest) = (nearest as i8, rest - nearest * step);
            }
        }
        (rest == 0).then_some(offsets)
    }
}
