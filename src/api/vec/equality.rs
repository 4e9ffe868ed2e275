//! `==`, and a note of where it last found a difference, which a failed `assert_eq!` then shows.

use std::cell::RefCell;

use super::{Element, GpuVec, Handle};
use crate::api::array::GpuArray;
use crate::error::or_panic;
use crate::runtime::{Expr, Identity};

thread_local!(static DIFFERENCE: RefCell<Vec<(Identity, String)>> = const { RefCell::new(Vec::new()) });

/// The first element at which this value differed in the thread's last comparison.
pub(super) fn last_difference(value: &Expr) -> Option<String> {
    let find = |sides: &RefCell<Vec<(Identity, String)>>| {
        sides.borrow().iter().find(|(side, _)| side.is(value)).map(|(_, element)| element.clone())
    };
    DIFFERENCE.try_with(find).ok()?
}

/// Whether the shapes are equal, and each pair of elements is alike.
#[track_caller]
pub(crate) fn matches<T: Element>(sides: [&Expr; 2], are_alike: impl Fn(&T, &T) -> bool) -> bool {
    let (shape, mut notes) = (sides[0].shape(), Vec::new());
    if shape == sides[1].shape() {
        let left = or_panic(GpuVec::<T>::wrap(sides[0].detached().flatten()).to_vec());
        let right = or_panic(GpuVec::<T>::wrap(sides[1].detached().flatten()).to_vec());
        if let Some(first) = left.iter().zip(&right).position(|(a, b)| !are_alike(a, b)) {
            let along = |axis: usize| first / shape[axis + 1..].iter().product::<usize>() % shape[axis];
            let index: Vec<_> = (0..shape.rank()).map(along).collect();
            let note = |(side, element): (&Expr, T)| (side.identity(), format!("{index:?} = {element:?}"));
            notes.extend(sides.into_iter().zip([left[first], right[first]]).map(note));
        }
    }
    let is_match = shape == sides[1].shape() && notes.is_empty();
    let _ = DIFFERENCE.try_with(|last| last.replace(notes));
    is_match
}

macro_rules! equality {
    ($($handle:ident),*) => {$(
        /// Reads both sides, unless their shapes differ: nothing is broadcast. If they are unequal, `Debug`
        /// then shows each one's first element that differs.
        ///
        /// # Panics
        ///
        /// If [evaluation fails](GpuVec#errors).
        impl<T: Element> PartialEq for $handle<T> {
            #[track_caller]
            fn eq(&self, other: &Self) -> bool {
                matches([&self.expr, &other.expr], T::eq)
            }
        }
    )*};
}
equality!(GpuVec, GpuArray);
