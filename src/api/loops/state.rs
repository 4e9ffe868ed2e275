//! The states of loops, as lists of untyped parts.

use crate::api::array::GpuArray;
use crate::api::vec::{Element, GpuScalar, GpuVec, Handle, Rng};
use crate::ops::Part;

/// Seals [`LoopState`].
pub(crate) trait Parts: Sized {
    fn add_parts(self, parts: &mut Vec<Part>);
    fn take_parts(parts: &mut impl Iterator<Item = Part>) -> Self;

    fn into_parts(self) -> Vec<Part> {
        let mut parts = Vec::new();
        self.add_parts(&mut parts);
        parts
    }

    fn from_parts(parts: Vec<Part>) -> Self {
        Self::take_parts(&mut parts.into_iter())
    }
}

/// What a loop carries from one iteration to the next, and what a [recorded](super::record) function takes and gives:
/// a [`GpuVec`], [`GpuArray`], [`GpuScalar`] or [`Rng`]; a tuple of up to 8 such states; or an array or `Vec` of them.
pub trait LoopState: Parts {}

/// The inputs or the outputs of [`scan_axis`](super::scan_axis): a [`LoopState`] that has only [`GpuArray`]s.
pub trait Arrays: LoopState {}

impl<T: Element> Arrays for GpuArray<T> {}

macro_rules! single_states {
    ($([$($generics:tt)*] $state:ty => $kind:ident, |$this:ident| $inner:expr, $wrap:expr;)*) => {$(
        impl<$($generics)*> Parts for $state {
            fn add_parts(self, parts: &mut Vec<Part>) {
                let $this = self;
                parts.push(Part::$kind($inner));
            }

            fn take_parts(parts: &mut impl Iterator<Item = Part>) -> Self {
                let Some(Part::$kind(inner)) = parts.next() else { unreachable!("a state keeps its kinds") };
                $wrap(inner)
            }
        }

        impl<$($generics)*> LoopState for $state {}
    )*};
}
single_states! {
    [T: Element] GpuVec<T> => Elements, |this| this.expr, Self::wrap;
    [T: Element] GpuArray<T> => Elements, |this| this.expr, Self::wrap;
    [T: Element] GpuScalar<T> => Scalar, |this| this.expr, Self::wrap;
    [] Rng => Stream, |this| this.stream, |stream| Self { stream };
}

macro_rules! tuple_states {
    ($($name:ident)*) => {
        #[allow(non_snake_case, unused_variables, clippy::unused_unit)]
        impl<$($name: LoopState),*> Parts for ($($name,)*) {
            fn add_parts(self, parts: &mut Vec<Part>) {
                let ($($name,)*) = self;
                $($name.add_parts(parts);)*
            }

            fn take_parts(parts: &mut impl Iterator<Item = Part>) -> Self {
                ($($name::take_parts(parts),)*)
            }
        }

        impl<$($name: LoopState),*> LoopState for ($($name,)*) {}
        impl<$($name: Arrays),*> Arrays for ($($name,)*) {}
        tuple_states!(@shorter $($name)*);
    };
    (@shorter) => {};
    (@shorter $first:ident $($rest:ident)*) => { tuple_states!($($rest)*); };
}
tuple_states!(A B C D E F G H);

impl<S: LoopState, const N: usize> Parts for [S; N] {
    fn add_parts(self, parts: &mut Vec<Part>) {
        self.into_iter().for_each(|state| state.add_parts(parts));
    }

    fn take_parts(parts: &mut impl Iterator<Item = Part>) -> Self {
        std::array::from_fn(|_| S::take_parts(parts))
    }
}

impl<S: LoopState> Parts for Vec<S> {
    fn add_parts(self, parts: &mut Vec<Part>) {
        parts.push(Part::Len(self.len()));
        self.into_iter().for_each(|state| state.add_parts(parts));
    }

    fn take_parts(parts: &mut impl Iterator<Item = Part>) -> Self {
        let Some(Part::Len(len)) = parts.next() else { unreachable!("a state keeps its kinds") };
        (0..len).map(|_| S::take_parts(parts)).collect()
    }
}

impl<S: LoopState, const N: usize> LoopState for [S; N] {}
impl<S: LoopState> LoopState for Vec<S> {}
impl<S: Arrays, const N: usize> Arrays for [S; N] {}
impl<S: Arrays> Arrays for Vec<S> {}
