//! `Debug` and `Display`.

use std::fmt;

use super::{Element, GpuScalar, GpuVec};
use crate::error::Result;
use crate::graph::Array;

/// Elements shown at each end of a long vector.
const EDGE: usize = 4;

fn debug(f: &mut fmt::Formatter<'_>, name: &str, array: &Array) -> fmt::Result {
    let mut fields = f.debug_struct(&format!("{name}<{}>", array.dtype().name()));
    if !array.is_scalar() {
        fields.field("len", &array.len());
    }
    fields.field("pending", &array.is_pending()).field("device", &array.ctx().device().name()).finish()
}

/// The type, length and device. It runs nothing.
impl<T: Element> fmt::Debug for GpuVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug(f, "GpuVec", &self.array)
    }
}

/// The type and device. It runs nothing.
impl<T: Element> fmt::Debug for GpuScalar<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        debug(f, "GpuScalar", &self.array)
    }
}

impl<T: Element> GpuVec<T> {
    /// The elements to show, with `None` for those left out.
    fn excerpt(&self) -> Result<Vec<Option<T>>> {
        let read = |part: Self| part.to_vec().map(|elements| elements.into_iter().map(Some));
        if self.len() <= 3 * EDGE {
            return read(self.clone()).map(Iterator::collect);
        }
        Ok(read(self.slice(..EDGE))?.chain([None]).chain(read(self.slice(self.len() - EDGE..))?).collect())
    }
}

/// Evaluates, and shows the elements: only both ends of a long vector, and the error if it fails.
impl<T: Element> fmt::Display for GpuVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let excerpt = match self.excerpt() {
            Ok(excerpt) => excerpt,
            Err(error) => return write!(f, "<{error}>"),
        };
        f.write_str("[")?;
        for (n, element) in excerpt.iter().enumerate() {
            f.write_str(if n == 0 { "" } else { ", " })?;
            match element {
                Some(element) => fmt::Display::fmt(element, f)?,
                None => write!(f, "... {} more ...", self.len() - 2 * EDGE)?,
            }
        }
        f.write_str("]")
    }
}

/// Waits for the value and shows it, or the error.
impl<T: Element> fmt::Display for GpuScalar<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get() {
            Ok(value) => fmt::Display::fmt(&value, f),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}
