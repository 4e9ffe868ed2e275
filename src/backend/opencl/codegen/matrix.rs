//! The source of a kernel on matrices: its constants, and its files from `kernels/linalg`.

use super::functions::{literal, with_types};
use super::{ENABLE_F64, PRELUDE, emit};
use crate::dtype::{DType, Scalar};
use crate::ir::routine::{FARTHEST_ROOT, MAX_SWEEPS, MatrixKernel};
use crate::ir::schedule::{Limits, MatrixKey};

macro_rules! file {
    ($name:literal) => {
        include_str!(concat!("../../../../kernels/", $name, ".cl"))
    };
}

pub(in crate::backend::opencl) fn generate_matrix_kernel(key: MatrixKey, limits: Limits) -> String {
    // The permutation has no numbers of its own.
    let dtype = if key.dtype == DType::U32 { DType::F32 } else { key.dtype };
    let (real, mut source) = (dtype.real(), String::new());
    source += if real == DType::F64 { ENABLE_F64 } else { "" };
    for (name, value) in [
        ("GROUP", key.group),
        ("PTX", limits.ptx.into()),
        ("HEIGHT", key.height),
        ("WIDTH", key.width),
        ("PITCH", key.pitch()),
        ("ROOM", key.room()),
        ("LANES", key.lanes),
        ("ITEMS", key.items),
        ("SLOTS", key.slots),
        ("WAITS", key.waits.into()),
        ("IS_COMPLEX", (dtype != real).into()),
        ("MAX_SWEEPS", MAX_SWEEPS),
    ] {
        emit!(source, "#define {name} {value}");
    }
    for (name, value) in [
        ("EPSILON", real.epsilon()),
        ("SMALLEST_NORMAL", real.smallest_normal()),
        ("NEGLIGIBLE_SQUARE", real.negligible_square()),
        ("FARTHEST_ROOT", FARTHEST_ROOT),
    ] {
        emit!(source, "#define {name} {}", literal(Scalar::float(real, value)));
    }
    emit!(source, "typedef {} Number;\ntypedef {} Real;", dtype.c_name(), real.c_name());
    emit!(source, "#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void");
    let kernel = match key.kernel {
        MatrixKernel::Cholesky => file!("linalg/cholesky"),
        MatrixKernel::Symmetry => file!("linalg/symmetry"),
        MatrixKernel::Substitute => file!("linalg/substitute"),
        MatrixKernel::Lu => file!("linalg/lu"),
        MatrixKernel::Swap => file!("linalg/swap"),
        MatrixKernel::Permutation => file!("linalg/permutation"),
        MatrixKernel::Householder => file!("linalg/householder"),
        MatrixKernel::Jacobi => file!("linalg/jacobi"),
        MatrixKernel::Tridiagonal => file!("linalg/tridiagonal"),
        MatrixKernel::Secular => file!("linalg/secular"),
    };
    with_types(&mut source, real, |source| {
        source.extend([PRELUDE, file!("scaled"), file!("linalg/matrix"), kernel]);
    });
    source
}
