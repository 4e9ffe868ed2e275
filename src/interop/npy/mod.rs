//! NumPy's `.npy` files.

mod header;

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use npyz::{AutoSerialize, WriterBuilder};

use crate::dtype::{Class, DType};
use crate::error::{ensure, error};
use crate::graph::Expr;
use crate::vec::Handle;
use crate::{Context, Element, GpuVec, Result};

/// NumPy's name for a type, without the byte order: `f4`.
fn type_code(dtype: DType) -> Result<String> {
    ensure!(dtype != DType::BF16, Unsupported, "NumPy has no bf16; cast the vector to f32");
    let letter = match dtype.class() {
        Class::Bool => 'b',
        Class::Signed => 'i',
        Class::Unsigned | Class::Pair => 'u',
        Class::Float | Class::Half => 'f',
        Class::Complex => 'c',
    };
    Ok(format!("{letter}{}", dtype.size()))
}

/// The elements' bytes, in this machine's order. `name` names the input in errors.
fn read_elements(mut reader: impl Read, dtype: DType, name: &str) -> Result<Vec<u8>> {
    let wanted = type_code(dtype)?;
    let header = header::read(&mut reader, name)?;
    let found = header.dtype().descr().replace('\'', "");
    ensure!(
        found.get(1..) == Some(&wanted),
        Io,
        "{name} holds the type {found}, but a vector of {} needs {wanted}",
        dtype.name()
    );
    let &[len] = header.shape() else {
        return Err(error!(
            Io,
            "{name} has the shape {:?}, but a vector needs one dimension",
            header.shape()
        ));
    };

    // Memory grows only with what is really there, whatever the header claims.
    let (claimed, mut bytes) = (u128::from(len) * dtype.size() as u128, Vec::new());
    let limit = u64::try_from(claimed).unwrap_or(u64::MAX);
    reader.take(limit).read_to_end(&mut bytes).map_err(|cause| error!(Io, "cannot read {name}: {cause}"))?;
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
    Ok(bytes)
}

fn write_elements<E: AutoSerialize + bytemuck::CheckedBitPattern>(
    bytes: &[u8],
    writer: &mut dyn Write,
) -> io::Result<()> {
    let elements: &[E] = bytemuck::checked::cast_slice(bytes);
    let options = npyz::WriteOptions::new().default_dtype().shape(&[elements.len() as u64]);
    let mut file = options.writer(writer).begin_nd()?;
    file.extend(elements.iter().copied())?;
    file.finish()
}

impl<T: Element> GpuVec<T> {
    /// Reads a one-dimensional array in NumPy's format, of any version and either byte order, from
    /// Python 2 too. It reads no further than the array's end. With the `npy` feature.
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
    /// If the data is malformed or cut off, has another type than `T` or another number of
    /// dimensions, or does not fit on the device. A header is refused unparsed if it has over 10,000
    /// bytes, over 1 MiB with its padding, or more than 3 opening brackets.
    pub fn read_npy(ctx: &Context, reader: impl Read) -> Result<Self> {
        Expr::from_bytes(ctx, T::DTYPE, &read_elements(reader, T::DTYPE, "the input")?).map(Self::wrap)
    }

    /// [`read_npy`](Self::read_npy) from a file.
    ///
    /// # Errors
    ///
    /// As for [`read_npy`](Self::read_npy), or if the file cannot be opened.
    pub fn load_npy(ctx: &Context, path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let file = File::open(path).map_err(|cause| error!(Io, "cannot open {name}: {cause}"))?;
        Expr::from_bytes(ctx, T::DTYPE, &read_elements(BufReader::new(file), T::DTYPE, &name)?)
            .map(Self::wrap)
    }

    /// Evaluates, and writes the elements in NumPy's format. With the `npy` feature.
    ///
    /// # Errors
    ///
    /// If [evaluation](Self#errors) or writing fails, or `T` is `bf16`, which NumPy lacks.
    pub fn write_npy(&self, writer: impl Write) -> Result<()> {
        self.write_npy_to("the output", || Ok(writer))
    }

    /// [`write_npy`](Self::write_npy) to a file, which is replaced only once the elements are on the host.
    ///
    /// # Errors
    ///
    /// As for [`write_npy`](Self::write_npy).
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write_npy_to(&path.as_ref().display().to_string(), || File::create(&path))
    }

    fn write_npy_to<W: Write>(&self, name: &str, open: impl FnOnce() -> io::Result<W>) -> Result<()> {
        type_code(T::DTYPE)?;
        let elements = self.to_vec()?;
        let write = match T::DTYPE {
            DType::Bool => write_elements::<bool>,
            DType::I8 => write_elements::<i8>,
            DType::I16 => write_elements::<i16>,
            DType::I32 => write_elements::<i32>,
            DType::I64 => write_elements::<i64>,
            DType::U8 => write_elements::<u8>,
            DType::U16 => write_elements::<u16>,
            DType::U32 => write_elements::<u32>,
            DType::U64 => write_elements::<u64>,
            DType::F32 => write_elements::<f32>,
            DType::F64 => write_elements::<f64>,
            #[cfg(feature = "half")]
            DType::F16 => write_elements::<half::f16>,
            #[cfg(feature = "complex")]
            DType::C32 => write_elements::<num_complex::Complex32>,
            #[cfg(feature = "complex")]
            DType::C64 => write_elements::<num_complex::Complex64>,
            other => unreachable!("{other:?} is not an element with a NumPy type"),
        };
        let written =
            open().and_then(|writer| write(bytemuck::cast_slice(&elements), &mut BufWriter::new(writer)));
        written.map_err(|cause| error!(Io, "cannot write {name}: {cause}"))
    }
}
