//! `Debug` and `Display`.

use std::fmt;

use super::{Element, GpuScalar, GpuVec, Handle};
use crate::array::GpuArray;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::Expr;

/// Elements shown at each end of a long vector.
const EDGE: usize = 4;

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

fn is_long(extent: usize) -> bool {
    extent > 3 * EDGE
}

/// The elements to show, in row-major order: of a long axis, only both ends.
fn excerpt<T: Element>(expr: &Expr) -> Result<Vec<T>> {
    let mut shown = expr.clone();
    for (axis, &extent) in expr.shape().iter().enumerate().filter(|&(_, &extent)| is_long(extent)) {
        let ends: Vec<_> = (0..EDGE).chain(extent - EDGE..extent).map(|index| index as u64).collect();
        let ends = Expr::from_bytes(expr.ctx(), DType::U64, bytemuck::cast_slice(&ends))?;
        shown = shown.pick(axis, ends, shown.shape().spliced(axis..axis + 1, &[2 * EDGE])?);
    }
    GpuVec::wrap(shown.flatten()).to_vec()
}

/// Writes the axes from `depth` on, each row on a line of its own.
fn write_nested<T: Element>(
    f: &mut fmt::Formatter<'_>,
    shape: &[usize],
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
    for n in 0..if is_long(extent) { 2 * EDGE } else { extent } {
        f.write_str(if n == 0 { "" } else { &separator })?;
        if is_long(extent) && n == EDGE {
            write!(f, "... {} more ...{separator}", extent - 2 * EDGE)?;
        }
        write_nested(f, shape, depth + 1, elements)?;
    }
    f.write_str("]")
}

macro_rules! display {
    ($($handle:ident),*) => {$(
        /// Evaluates, and shows the elements: only both ends of a long axis, and the error if it fails.
        impl<T: Element> fmt::Display for $handle<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match excerpt::<T>(&self.expr) {
                    Ok(elements) => write_nested(f, self.expr.shape(), 0, &mut elements.into_iter()),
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
