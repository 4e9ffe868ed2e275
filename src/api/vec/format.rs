//! `Debug` and `Display`.

use std::fmt;

use super::{Element, GpuScalar, GpuVec, Handle};
use crate::api::array::GpuArray;
use crate::dtype::DType;
use crate::error::Result;
use crate::runtime::Expr;

/// Elements shown at each end of a long vector.
const EDGE: usize = 4;

/// Above this many elements, outer axes show only their first and last place.
const MAX_SHOWN: usize = 2000;

fn debug(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    expr: &Expr,
    size: Option<(&str, &dyn fmt::Debug)>,
) -> fmt::Result {
    let mut fields = f.debug_struct(&format!("{name}<{}>", expr.dtype().name()));
    if let Some((name, size)) = size {
        fields.field(name, size);
    }
    fields.field("pending", &expr.is_pending()).field("device", &expr.ctx().device().name());
    if let Some(element) = super::equality::last_difference(expr) {
        fields.field("first_difference", &format_args!("{element}"));
    }
    fields.finish()
}

/// The type, length and device. It runs nothing.
impl<T: Element> fmt::Debug for GpuVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug(f, "GpuVec", &self.expr, Some(("len", &self.len())))
    }
}

/// The type, shape and device. It runs nothing.
impl<T: Element> fmt::Debug for GpuArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug(f, "GpuArray", &self.expr, Some(("shape", &self.shape())))
    }
}

/// The type and device. It runs nothing.
impl<T: Element> fmt::Debug for GpuScalar<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug(f, "GpuScalar", &self.expr, None)
    }
}

/// How many places to show along each axis. If that is not all, half of them are at each end.
fn shown_extents(shape: &[usize]) -> Vec<usize> {
    let mut shown: Vec<_> =
        shape.iter().map(|&extent| if extent > 3 * EDGE { 2 * EDGE } else { extent }).collect();
    for axis in 0..shown.len() {
        // An empty axis still shows its brackets.
        if shown.iter().map(|&extent| extent.max(1)).product::<usize>() > MAX_SHOWN {
            shown[axis] = shown[axis].min(2);
        }
    }
    shown
}

/// The elements to show, in row-major order.
fn excerpt<T: Element>(expr: &Expr, shown: &[usize]) -> Result<Vec<T>> {
    let mut excerpt = expr.detached();
    for (axis, (&extent, &shown)) in
        expr.shape().iter().zip(shown).enumerate().filter(|(_, (all, shown))| shown < all)
    {
        let ends: Vec<_> =
            (0..shown / 2).chain(extent - shown / 2..extent).map(|index| index as u64).collect();
        let ends = Expr::from_bytes(expr.ctx(), DType::U64, bytemuck::cast_slice(&ends))?;
        excerpt = excerpt.pick(axis, ends, excerpt.shape().spliced(axis..axis + 1, &[shown])?);
    }
    GpuVec::wrap(excerpt.flatten()).to_vec()
}

/// Writes the axes from `depth` on, each row on a line of its own.
fn write_nested<T: Element>(
    f: &mut fmt::Formatter<'_>,
    [shape, shown]: [&[usize]; 2],
    depth: usize,
    elements: &mut dyn Iterator<Item = T>,
) -> fmt::Result {
    let Some(&extent) = shape.get(depth) else {
        return elements.next().map_or(Ok(()), |element| fmt::Display::fmt(&element, f));
    };
    let separator = match shape.len() - depth - 1 {
        0 => ", ".to_owned(),
        inner => format!(",{}{}", "\n".repeat(inner), " ".repeat(depth + 1)),
    };
    f.write_str("[")?;
    for n in 0..shown[depth] {
        f.write_str(if n == 0 { "" } else { &separator })?;
        if shown[depth] < extent && n == shown[depth] / 2 {
            write!(f, "... {} more ...{separator}", extent - shown[depth])?;
        }
        write_nested(f, [shape, shown], depth + 1, elements)?;
    }
    f.write_str("]")
}

macro_rules! display {
    ($($handle:ident),*) => {$(
        /// Evaluates, and shows the elements, or the error if it fails. `{}` shows only both ends of a long
        /// axis, and at most 2,000 elements. `{:#}` shows all.
        impl<T: Element> fmt::Display for $handle<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let shape = &**self.expr.shape();
                let shown = if f.alternate() && !self.is_empty() { shape.to_vec() } else { shown_extents(shape) };
                match excerpt::<T>(&self.expr, &shown) {
                    Ok(elements) => write_nested(f, [shape, &shown], 0, &mut elements.into_iter()),
                    Err(error) => write!(f, "<{error}>"),
                }
            }
        }
    )*};
}
display!(GpuVec, GpuArray);

/// Waits for the value and shows it, or the error.
impl<T: Element> fmt::Display for GpuScalar<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get() {
            Ok(value) => fmt::Display::fmt(&value, f),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}
