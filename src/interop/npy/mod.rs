//! NumPy's `.npy` and `.npz` files.

mod archive;
mod header;
mod read;
mod sharded;
mod sparse;

use std::io::{self, Read, Write};
use std::path::Path;

use self::archive::Archive;
pub use self::archive::save_npz;
use self::read::{Contents, Shapes};
use super::file;
use crate::dtype::{Class, DType};
use crate::error::{ensure, error};
use crate::runtime::Expr;
use crate::{Context, Element, GpuArray, GpuVec, Result};

/// NumPy's name for a type, without the byte order: `f4`.
fn type_code(dtype: DType) -> Result<String> {
    ensure!(dtype != DType::BF16, Unsupported, "NumPy has no bf16; cast to f32");
    let letter = match dtype.class() {
        Class::Bool => 'b',
        Class::Signed => 'i',
        Class::Unsigned | Class::Pair => 'u',
        Class::Float | Class::Half => 'f',
        Class::Complex => 'c',
    };
    Ok(format!("{letter}{}", dtype.size()))
}

/// Brings the elements to the host, so that only writing them can fail afterwards.
fn npy_writer(array: &Expr) -> Result<impl FnOnce(&mut dyn Write) -> io::Result<()> + use<>> {
    let (header, elements) = (header::encode(array.dtype(), array.shape())?, array.to_bytes()?);
    Ok(move |writer: &mut dyn Write| {
        writer.write_all(&header)?;
        writer.write_all(&elements)?;
        writer.flush()
    })
}

impl<T: Element> GpuArray<T> {
    /// Reads an array in NumPy's format, of any version and either byte order, from Python 2 too. One
    /// in Fortran order becomes a permuted view. It reads no further than the array's end. With the
    /// `npy` feature.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuArray};
    /// # let ctx = Context::new()?;
    /// let mut file = Vec::new();
    /// GpuArray::<f32>::eye(&ctx, 3).write_npy(&mut file)?;
    /// assert_eq!(GpuArray::<f32>::read_npy(&ctx, &file[..])?.shape(), [3, 3]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the data is malformed or cut off, has another type than `T` or more than 8 axes, or does not
    /// fit on the device. A header is refused unparsed if it has over 10,000 bytes, over 1 MiB with its
    /// padding, or more than 3 opening brackets.
    pub fn read_npy(ctx: &Context, mut reader: impl Read) -> Result<Self> {
        Contents::read(ctx, &mut reader, "the input", &[T::DTYPE], Shapes::Any)?.upload(ctx)
    }

    /// [`read_npy`](Self::read_npy) from a file.
    ///
    /// # Errors
    ///
    /// As for [`read_npy`](Self::read_npy), or if the file cannot be opened.
    pub fn load_npy(ctx: &Context, path: impl AsRef<Path>) -> Result<Self> {
        Contents::load(ctx, path.as_ref(), T::DTYPE, Shapes::Any)?.upload(ctx)
    }

    /// Reads one array of an archive from `numpy.savez` or `savez_compressed`. `name` may end in `.npy`
    /// or not. With the `npy` feature.
    ///
    /// # Errors
    ///
    /// As for [`load_npy`](Self::load_npy), or if the archive is damaged or has no such array. The
    /// message then lists those that it has.
    pub fn load_npz(ctx: &Context, path: impl AsRef<Path>, name: &str) -> Result<Self> {
        let read =
            |file: &mut dyn Read, name: &str| Contents::read(ctx, file, name, &[T::DTYPE], Shapes::Any);
        Archive::open(path.as_ref())?.read(name, read)?.upload(ctx)
    }

    /// Evaluates, and writes the array in NumPy's format, in row-major order. With the `npy` feature.
    ///
    /// # Errors
    ///
    /// If [evaluation](GpuVec#errors) or writing fails, or `T` is `bf16`, which NumPy lacks.
    pub fn write_npy(&self, mut writer: impl Write) -> Result<()> {
        npy_writer(&self.expr)?(&mut writer).map_err(|cause| error!(Io, "cannot write the output: {cause}"))
    }

    /// [`write_npy`](Self::write_npy) to a file. An old one is
    /// [replaced only by a whole one](crate::manual::semantics#files).
    ///
    /// # Errors
    ///
    /// As for [`write_npy`](Self::write_npy).
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        file::save(path.as_ref(), npy_writer(&self.expr)?)
    }
}

impl<T: Element> GpuVec<T> {
    /// [`GpuArray::read_npy`], for data of shape `(n,)`, `(n, 1)` or `(1, n)`. With the `npy` feature.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuVec};
    /// # let ctx = Context::new()?;
    /// let mut file = Vec::new();
    /// GpuVec::<f32>::iota(&ctx, 3).write_npy(&mut file)?;
    /// assert_eq!(GpuVec::<f32>::read_npy(&ctx, &file[..])?.to_vec()?, [0.0, 1.0, 2.0]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for an array, or if the data has another shape.
    pub fn read_npy(ctx: &Context, mut reader: impl Read) -> Result<Self> {
        Ok(Contents::read(ctx, &mut reader, "the input", &[T::DTYPE], Shapes::Vectors)?
            .upload(ctx)?
            .flatten())
    }

    /// [`read_npy`](Self::read_npy) from a file.
    ///
    /// # Errors
    ///
    /// As for [`read_npy`](Self::read_npy), or if the file cannot be opened.
    pub fn load_npy(ctx: &Context, path: impl AsRef<Path>) -> Result<Self> {
        Ok(Contents::load(ctx, path.as_ref(), T::DTYPE, Shapes::Vectors)?.upload(ctx)?.flatten())
    }

    /// Evaluates, and writes the elements in NumPy's format. With the `npy` feature.
    ///
    /// # Errors
    ///
    /// If [evaluation](Self#errors) or writing fails, or `T` is `bf16`, which NumPy lacks.
    pub fn write_npy(&self, writer: impl Write) -> Result<()> {
        self.reshape([self.len()]).write_npy(writer)
    }

    /// [`write_npy`](Self::write_npy) to a file. An old one is
    /// [replaced only by a whole one](crate::manual::semantics#files).
    ///
    /// # Errors
    ///
    /// As for [`write_npy`](Self::write_npy).
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        self.reshape([self.len()]).save_npy(path)
    }
}
