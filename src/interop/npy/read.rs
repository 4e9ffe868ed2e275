//! One array in NumPy's format, read to the host.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use super::header::Header;
use super::type_code;
use crate::api::vec::Handle;
use crate::dtype::DType;
use crate::error::{ensure, error};
use crate::interop::file::{open, unreadable};
use crate::runtime::Expr;
use crate::shape::Shape;
use crate::{Context, Element, GpuArray, Result};

/// Which shapes the caller can take.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shapes {
    Any,
    /// `(n,)`, `(n, 1)` and `(1, n)`.
    Vectors,
}

/// So much is read before a header's claim is weighed, so that a stub of a file is called cut off.
const PROBED_BYTES: u128 = 1 << 16;

/// What a header says, once it has been checked.
pub(super) struct Layout {
    pub shape: Shape,
    pub is_fortran_order: bool,
    pub dtype: DType,
    is_swapped: bool,
}

pub(super) struct Contents {
    pub layout: Layout,
    /// In this machine's byte order.
    bytes: Vec<u8>,
}

impl Layout {
    /// The elements must have one of `dtypes`. `name` names the input in errors, here and below.
    pub fn read(reader: &mut dyn Read, name: &str, dtypes: &[DType], shapes: Shapes) -> Result<Self> {
        let codes = dtypes.iter().map(|&dtype| type_code(dtype)).collect::<Result<Vec<_>>>()?;
        let header = Header::read(reader, name)?;
        let (found, extents) = (&header.descr, &header.extents[..]);
        let dtype = codes.iter().position(|code| header.holds(code)).map(|n| dtypes[n]).ok_or_else(|| {
            error!(Io, "{name} holds the type {found}, but {} needs {}", dtypes[0].name(), codes[0])
        })?;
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
        Ok(Self { shape, is_fortran_order: header.is_fortran_order, dtype, is_swapped })
    }

    fn claimed_bytes(&self) -> u128 {
        self.shape.count() as u128 * self.dtype.size() as u128
    }

    fn check_size(&self, name: &str, found: u64) -> Result<()> {
        let (len, claimed) = (self.shape.count(), self.claimed_bytes());
        ensure!(
            u128::from(found) >= claimed,
            Io,
            "{name} is cut off: its header claims {len} elements ({claimed} bytes), but {found} bytes follow"
        );
        Ok(())
    }

    /// Refuses elements that `ctx` has no room for, without reading them.
    pub fn read_elements(self, ctx: &Context, reader: &mut dyn Read, name: &str) -> Result<Contents> {
        let (claimed, mut bytes) = (self.claimed_bytes(), Vec::new());
        let mut fill = |bytes: &mut Vec<u8>, len: u128| {
            let rest = len as u64 - bytes.len() as u64;
            reader.take(rest).read_to_end(bytes).map_err(|cause| unreadable(name, cause))
        };
        if fill(&mut bytes, claimed.min(PROBED_BYTES))? as u128 == PROBED_BYTES {
            let room = ctx.check_room(&[claimed]).and_then(|()| crate::os::room_for(claimed as usize));
            let mut all = room.map_err(|cause| {
                cause.during(format_args!("load {name}, which claims {} elements", self.shape.count()))
            })?;
            all.append(&mut bytes);
            bytes = all;
            fill(&mut bytes, claimed)?;
        }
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
    pub fn read_part(
        self,
        ctx: &Context,
        mut file: impl Read + Seek,
        name: &str,
        part: Range<usize>,
    ) -> Result<Contents> {
        let refused = |cause| unreadable(name, cause);
        let first = file.stream_position().map_err(refused)?;
        self.check_size(name, file.seek(SeekFrom::End(0)).map_err(refused)?.saturating_sub(first))?;
        file.seek(SeekFrom::Start(first + (part.start * self.dtype.size()) as u64)).map_err(refused)?;
        Self { shape: Shape::vector(part.len()), ..self }.read_elements(ctx, &mut file, name)
    }
}

impl Contents {
    pub fn load(ctx: &Context, path: &Path, dtype: DType, shapes: Shapes) -> Result<Self> {
        Self::read(ctx, &mut open(path)?, &path.display().to_string(), &[dtype], shapes)
    }

    pub fn read(
        ctx: &Context,
        reader: &mut dyn Read,
        name: &str,
        dtypes: &[DType],
        shapes: Shapes,
    ) -> Result<Self> {
        Layout::read(reader, name, dtypes, shapes)?.read_elements(ctx, reader, name)
    }

    /// In the file's order. `T` is the type that was read, here and below.
    pub fn elements<T: Element>(&self) -> impl Iterator<Item = T> {
        self.bytes.chunks_exact(size_of::<T>()).map(bytemuck::checked::pod_read_unaligned)
    }

    pub fn upload<T: Element>(&self, ctx: &Context) -> Result<GpuArray<T>> {
        let (shape, elements) = (self.layout.shape, Expr::from_bytes(ctx, T::DTYPE, &self.bytes)?);
        if !self.layout.is_fortran_order {
            return Ok(GpuArray::wrap(elements.reshape(&shape)));
        }
        let backwards: Vec<_> = (0..shape.rank()).rev().collect();
        Ok(GpuArray::wrap(elements.reshape(&Shape::of(shape.iter().rev().copied())).permute(&backwards)))
    }
}
