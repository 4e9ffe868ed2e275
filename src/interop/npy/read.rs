//! One array in NumPy's format, read to the host.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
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

/// What a header says, once it has been checked.
pub(super) struct Layout {
    pub shape: Shape,
    order: Order,
    dtype: DType,
    is_swapped: bool,
}

pub(super) struct Contents {
    layout: Layout,
    /// In this machine's byte order.
    bytes: Vec<u8>,
}

pub(super) fn open(path: &Path) -> Result<BufReader<File>> {
    File::open(path)
        .map(BufReader::new)
        .map_err(|cause| error!(Io, "cannot open {}: {cause}", path.display()))
}

impl Layout {
    /// `name` names the input in errors, here and below.
    pub fn read(reader: &mut impl Read, name: &str, dtype: DType, shapes: Shapes) -> Result<Self> {
        let wanted = type_code(dtype)?;
        let header = header::read(reader, name)?;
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
        let is_swapped = found.starts_with(if cfg!(target_endian = "little") { '>' } else { '<' });
        Ok(Self { shape, order: header.order(), dtype, is_swapped })
    }

    fn check_size(&self, name: &str, found: u64) -> Result<()> {
        let (len, claimed) = (self.shape.count(), self.shape.count() as u128 * self.dtype.size() as u128);
        ensure!(
            u128::from(found) >= claimed,
            Io,
            "{name} is cut off: its header claims {len} elements ({claimed} bytes), but {found} bytes follow"
        );
        Ok(())
    }

    fn read_elements(self, reader: impl Read, name: &str) -> Result<Contents> {
        // Memory grows only with what is really there, whatever the header claims.
        let (limit, mut bytes) =
            ((self.shape.count() as u64).saturating_mul(self.dtype.size() as u64), Vec::new());
        reader
            .take(limit)
            .read_to_end(&mut bytes)
            .map_err(|cause| error!(Io, "cannot read {name}: {cause}"))?;
        self.check_size(name, bytes.len() as u64)?;
        if self.is_swapped {
            bytes.chunks_exact_mut(self.dtype.real().size()).for_each(<[u8]>::reverse);
        }
        if self.dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(Contents { layout: self, bytes })
    }

    /// Some elements of a vector, from a file that stands at the first.
    pub fn read_part(self, mut file: impl Read + Seek, name: &str, part: Range<usize>) -> Result<Contents> {
        let refused = |cause| error!(Io, "cannot read {name}: {cause}");
        let first = file.stream_position().map_err(refused)?;
        self.check_size(name, file.seek(SeekFrom::End(0)).map_err(refused)?.saturating_sub(first))?;
        file.seek(SeekFrom::Start(first + (part.start * self.dtype.size()) as u64)).map_err(refused)?;
        Self { shape: Shape::vector(part.len()), ..self }.read_elements(file, name)
    }
}

impl Contents {
    pub fn load(path: &Path, dtype: DType, shapes: Shapes) -> Result<Self> {
        Self::read(open(path)?, &path.display().to_string(), dtype, shapes)
    }

    pub fn read(mut reader: impl Read, name: &str, dtype: DType, shapes: Shapes) -> Result<Self> {
        Layout::read(&mut reader, name, dtype, shapes)?.read_elements(reader, name)
    }

    /// `T` is the type that was read.
    pub fn upload<T: Element>(&self, ctx: &Context) -> Result<GpuArray<T>> {
        let Layout { shape, order, .. } = self.layout;
        let elements = Expr::from_bytes(ctx, T::DTYPE, &self.bytes)?;
        Ok(GpuArray::wrap(match order {
            Order::C => elements.reshape(&shape),
            Order::Fortran => {
                let backwards: Vec<_> = (0..shape.rank()).rev().collect();
                elements.reshape(&Shape::of(shape.iter().rev().copied())).permute(&backwards)
            }
        }))
    }
}
