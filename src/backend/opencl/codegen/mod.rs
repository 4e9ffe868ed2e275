//! Turns a kernel key into OpenCL C: sizes, the prelude, a function for each operation, and the program's
//! own statements. Those are the kernel, or functions for a template in `kernels/` to call.

mod body;
mod fourier;
mod functions;
mod gemm;
mod inexact;
mod iterations;
mod loops;
mod matrix;
mod memory;
mod persistent;
mod scan;
mod segments;
mod sink;
mod sort;
mod template;
#[cfg(test)]
mod tests;

use self::body::Writer;
pub(super) use self::gemm::{tensor_check, uses_tensor_cores};
pub(super) use self::matrix::generate_matrix_kernel;
pub(super) use self::persistent::{aligned, generate_persistent};
use crate::dtype::DType;
use crate::ir::Program;
use crate::ir::order::REACH;
use crate::ir::schedule::{Limits, Schedule, Template};

/// Appends a formatted line.
macro_rules! emit {
    ($source:expr, $($line:tt)+) => {{
        let line = $crate::backend::opencl::codegen::line(format_args!($($line)+));
        $source.push_str(&line);
    }};
}
use emit;

/// Out of line, as `format!` in hundreds of places is a large part of the crate's build.
#[inline(never)]
fn line(text: std::fmt::Arguments<'_>) -> String {
    text.to_string() + "\n"
}

const PRELUDE: &str = include_str!("../../../../kernels/prelude.cl");

pub(super) const ENABLE_F64: &str = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";

/// The line before a user's own text, which makes a compiler count lines as the user does.
pub(super) const USERS_TEXT: &str = "#line 1 \"source\"";

pub(super) fn needs_f64(program: &Program) -> bool {
    program.uses(|instr| instr.dtype.real() == DType::F64)
}

/// All that comes before the functions of the programs' operations.
fn preamble(programs: &[&Program], schedule: &Schedule, limits: Limits) -> String {
    let (mut source, has_f64) = (String::new(), programs.iter().any(|program| needs_f64(program)));
    if has_f64 {
        source += ENABLE_F64;
    }
    // Before our macros, whose names a user's variables might have.
    programs.iter().for_each(|program| functions::write_users(&mut source, program));
    emit!(
        source,
        "#define GROUP {}\n#define REACH {REACH}\n#define PTX {}\n#define RECENT_PTX {}\ntypedef {} Index;",
        schedule.group,
        u8::from(limits.ptx),
        u8::from(limits.ptx && limits.has_tensor_cores),
        if schedule.is_narrow { "int" } else { "long" }
    );
    // NVIDIA's compiler takes a known group for a demand to use few registers.
    let size = if schedule.registers.is_some() && limits.ptx {
        ""
    } else {
        "__attribute__((reqd_work_group_size(GROUP, 1, 1)))"
    };
    emit!(source, "#define KERNEL kernel {size} void");
    source += PRELUDE;
    if limits.ptx {
        source += include_str!("../../../../kernels/ptx.cl");
        source += if has_f64 { include_str!("../../../../kernels/ptx_f64.cl") } else { "" };
    }
    functions::write_generators(&mut source, programs);
    source
}

pub(crate) fn generate(program: &Program, schedule: &Schedule, limits: Limits) -> String {
    let (mut source, mut writer) = (preamble(&[program], schedule, limits), Writer::new(program, schedule));
    match schedule.template {
        Template::Loops(_) => writer.write_kernel(),
        Template::Sink { sink, scans_serially } => writer.write_sink(sink, scans_serially, limits),
        Template::Gemm(blocking) => writer.write_gemm(blocking, limits),
        Template::Segments => writer.write_segments(),
        Template::Sort(batch) => writer.write_sort(batch),
        // The condition keeps the butterflies' printer out of a build that cannot use it.
        Template::Fft(batch) if cfg!(feature = "complex") => writer.write_fft(batch),
        Template::Fft(_) => unreachable!("a transform needs complex numbers"),
    }
    functions::write_operations(&mut source, &[program], std::mem::take(&mut writer.called));
    source + &writer.finish()
}
