//! A strategy for views, and their meaning in plain Rust.

use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::{Just, Strategy};

use super::shapes::index_at;
use crate::error::or_panic;
use crate::shape::Shape;
use crate::{Element, GpuArray, step};

/// Each cut axis multiplies the size of the source.
const MAX_CUT_AXES: usize = 2;

/// An awkward way to come by an array: from a source whose axes are permuted, sliced with a step,
/// flipped and broadcast. It is plain data, which applies to [an array](Self::of_array) and to
/// [its reference](Self::of_slice) alike. See [`view`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    shape: Vec<usize>,
    source_shape: Vec<usize>,
    axes: Vec<Axis>,
}

/// Where an axis of a view comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Axis {
    source: usize,
    start: usize,
    step: usize,
    /// 1 if the axis is broadcast.
    len: usize,
    is_flipped: bool,
}

/// A [`View`] that gives this shape. Its source is a few dozen times as large at most, with empty axes
/// counted as 1. It shrinks towards the source itself.
///
/// # Panics
///
/// If no array can have this shape.
pub fn view(shape: Vec<usize>) -> impl Strategy<Value = View> + Clone {
    let rank = or_panic(Shape::new(&shape)).rank();
    let order = Just((0..rank).collect::<Vec<_>>()).prop_shuffle();
    let turns = vec((weighted(0.3), weighted(0.15)), rank);
    let cuts = vec((0..rank.max(1), 0..=2usize, 1..=3usize, 0..=1usize), 0..=MAX_CUT_AXES);
    (order, turns, cuts).prop_map(move |(order, turns, cuts)| {
        let (mut source_shape, mut axes) = (vec![0; rank], Vec::new());
        for (axis, (source, (is_flipped, is_broadcast))) in order.into_iter().zip(turns).enumerate() {
            let (_, start, step, after) =
                cuts.iter().copied().find(|cut| cut.0 == axis).unwrap_or((axis, 0, 1, 0));
            let len = if is_broadcast { 1 } else { shape[axis] };
            source_shape[source] = start + len * step + after;
            axes.push(Axis { source, start, step, len, is_flipped });
        }
        View { shape: shape.clone(), source_shape, axes }
    })
}

impl View {
    /// The shape that it gives.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The shape that it applies to.
    pub fn source_shape(&self) -> &[usize] {
        &self.source_shape
    }

    /// This view of an array.
    ///
    /// # Panics
    ///
    /// If the array does not have the [source's shape](Self::source_shape).
    #[track_caller]
    pub fn of_array<T: Element>(&self, source: &GpuArray<T>) -> GpuArray<T> {
        let (wanted, found) = (self.source_shape(), source.shape());
        assert!(
            wanted == found,
            "cannot apply a view of the shape {wanted:?} to an array of shape {found:?}"
        );
        let mut array = source.permute(self.axes.iter().map(|axis| axis.source).collect::<Vec<_>>());
        for (n, axis) in self.axes.iter().enumerate() {
            array = array.slice_axis(n, step(axis.start..axis.start + axis.len * axis.step, axis.step));
            if axis.is_flipped {
                array = array.flip(n);
            }
        }
        array.broadcast_to(&self.shape)
    }

    /// The elements of this view, from those of its source, both in row-major order. It uses no device.
    ///
    /// # Panics
    ///
    /// If the slice does not fill the [source's shape](Self::source_shape).
    #[track_caller]
    pub fn of_slice<T: Clone>(&self, source: &[T]) -> Vec<T> {
        let (wanted, len) = (self.source_shape(), source.len());
        assert!(
            len == wanted.iter().product::<usize>(),
            "cannot apply a view of the shape {wanted:?} to a slice of length {len}"
        );
        let offset = |(index, axis): (usize, &Axis)| {
            let index = index % axis.len;
            let index = if axis.is_flipped { axis.len - 1 - index } else { index };
            (axis.start + index * axis.step) * wanted[axis.source + 1..].iter().product::<usize>()
        };
        let origin =
            |position| index_at(&self.shape, position).into_iter().zip(&self.axes).map(offset).sum::<usize>();
        (0..self.shape.iter().product()).map(|position| source[origin(position)].clone()).collect()
    }
}
