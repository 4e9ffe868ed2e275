//! One array in NumPy's format, read to the host.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use npyz::Order;

use super::{header, type_code};
use crate::dtype::DType;
use crate::error::{ensure, error};
use crate::graph::Expr;
use crate::shape::Shape;
use crate::vec::Handle;
use crate::{Context, Element, GpuArray, Result};

/// Which shapes the caller can take.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shapes {
    Any,
    /// `(n,)`, `(n, 1)` and `(1, n)`.
    Vectors,
}

pub(super) struct Contents {
    shape: Shape,
    order: Order,
    /// In this machine's byte order.
    bytes: Vec<u8>,
}

pub(super) fn open(path: &Path) -> Result<BufReader<File>> {
    File::open(path)
        .map(BufReader::new)
        .map_err(|cause| error!(Io, "cannot open {}: {cause}", path.display()))
}

impl Contents {
    pub fn load(path: &Path, dtype: DType, shapes: Shapes) -> Result<Self> {
        Self::read(open(path)?, &path.display().to_string(), dtype, shapes)
    }

    /// `name` names the input in errors.
    pub fn read(mut reader: impl Read, name: &str, dtype: DType, shapes: Shapes) -> Result<Self> {
        let wanted = type_code(dtype)?;
        let header = header::read(&mut reader, name)?;
        let (found, extents) = (header.dtype().descr().replace('\'', ""), header.shape());
        ensure!(
            found.get(1..) == Some(&wanted),
            Io,
            "{name} holds the type {found}, but {} needs {wanted}",
            dtype.name()
        );
        ensure!(
            shapes == Shapes::Any || matches!(extents, [_] | [_, 1] | [1, _]),
            Io,
            "{name} has the shape {extents:?}, but a vector needs one dimension, row or column. Load it as a GpuArray"
        );
        let narrowed = extents.iter().map(|&extent| usize::try_from(extent)).collect::<Result<Vec<_>, _>>();
        let narrowed =
            narrowed.map_err(|_| error!(Io, "{name} has the shape {extents:?}, which is too large"))?;
        let shape = Shape::new(&narrowed).map_err(|cause| error!(Io, "cannot load {name}: {cause}"))?;

        // Memory grows only with what is really there, whatever the header claims.
        let (len, mut bytes) = (shape.count(), Vec::new());
        let claimed = len as u128 * dtype.size() as u128;
        let limit = u64::try_from(claimed).unwrap_or(u64::MAX);
        reader
            .take(limit)
            .read_to_end(&mut bytes)
            .map_err(|cause| error!(Io, "cannot read {name}: {cause}"))?;
        ensure!(
            bytes.len() as u128 == claimed,
            Io,
            "{name} is cut off: its header claims {len} elements ({claimed} bytes), but {} bytes follow",
            bytes.len()
        );
        if found.starts_with(if cfg!(target_endian = "little") { '>' } else { '<' }) {
            bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
        }
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(Self { shape, order: header.order(), bytes })
    }

    /// `T` is the type that was read.
    pub fn upload<T: Element>(&self, ctx: &Context) -> Result<GpuArray<T>> {
        let elements = Expr::from_bytes(ctx, T::DTYPE, &self.bytes)?;
        Ok(GpuArray::wrap(match self.order {
            Order::C => elements.reshape(&self.shape),
            Order::Fortran => {
                let backwards: Vec<_> = (0..self.shape.rank()).rev().collect();
                elements.reshape(&Shape::of(self.shape.iter().rev().copied())).permute(&backwards)
            }
        }))
    }
}
