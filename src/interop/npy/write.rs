//! One array, written in NumPy's format.

use std::io::{self, BufWriter, Write};

use npyz::{AutoSerialize, WriterBuilder};

use super::type_code;
use crate::dtype::DType;
use crate::error::error;
use crate::{Element, GpuArray, Result};

/// Calls `open` only once the elements are on the host. `name` names the output in errors.
pub(super) fn write<T: Element, W: Write>(
    array: &GpuArray<T>,
    name: &str,
    open: impl FnOnce() -> io::Result<W>,
) -> Result<()> {
    let write = writer_for(T::DTYPE)?;
    let shape: Vec<_> = array.shape().iter().map(|&extent| extent as u64).collect();
    let elements = array.to_vec()?;
    open()
        .and_then(|writer| write(&shape, bytemuck::cast_slice(&elements), &mut BufWriter::new(writer)))
        .map_err(|cause| error!(Io, "cannot write {name}: {cause}"))
}

/// What a file has before a vector's elements, which are in this machine's byte order.
pub(super) fn header(dtype: DType, len: usize) -> Result<Vec<u8>> {
    let mut header = Vec::new();
    // It writes that much before it misses the elements.
    let _ = writer_for(dtype)?(&[len as u64], &[], &mut header);
    Ok(header)
}

type Writer = fn(&[u64], &[u8], &mut dyn Write) -> io::Result<()>;

fn writer_for(dtype: DType) -> Result<Writer> {
    type_code(dtype)?;
    Ok(match dtype {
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
    })
}

fn write_elements<E: AutoSerialize + bytemuck::CheckedBitPattern>(
    shape: &[u64],
    bytes: &[u8],
    writer: &mut dyn Write,
) -> io::Result<()> {
    let options = npyz::WriteOptions::new().default_dtype().shape(shape);
    let mut file = options.writer(writer).begin_nd()?;
    file.extend(bytes.chunks_exact(size_of::<E>()).map(bytemuck::checked::pod_read_unaligned::<E>))?;
    file.finish()
}
