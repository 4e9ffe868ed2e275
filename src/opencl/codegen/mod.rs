//! Turns a program into OpenCL C: sizes, the prelude, a function for each operation, the
//! program's own functions, and a skeleton from `kernels/` that calls them.

mod body;
mod functions;
mod shape;
#[cfg(test)]
mod tests;

pub(super) use body::view_fields;
pub(super) use shape::Shape;

use crate::dtype::DType;
use crate::program::{Ending, Program};

/// Appends a formatted line.
macro_rules! emit {
    ($source:expr, $($line:tt)+) => {{
        $source.push_str(&format!($($line)+));
        $source.push('\n');
    }};
}
use emit;

pub(super) const ENABLE_F64: &str = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";

/// The line before a user's own text, which makes a compiler count lines as the user does.
pub(super) const USERS_TEXT: &str = "#line 1 \"source\"";

pub(super) fn needs_f64(program: &Program) -> bool {
    program.uses(|instr| instr.dtype.real() == DType::F64)
}

pub(super) fn generate(program: &Program, shape: &Shape) -> String {
    let mut source = String::new();
    if needs_f64(program) {
        source += ENABLE_F64;
    }
    // Before our macros, whose names a user's variables might have.
    functions::write_users(&mut source, program);
    for (name, value) in shape.macros(program) {
        emit!(source, "#define {name} {value}");
    }
    source += include_str!("../../../kernels/prelude.cl");
    functions::write_generators(&mut source, program);
    functions::write_operations(&mut source, program);
    body::write(&mut source, program, shape);
    source.push('\n');
    source
        + match program.ending {
            Ending::Store | Ending::Assign => include_str!("../../../kernels/map.cl"),
            Ending::Reduce(_) => include_str!("../../../kernels/reduce.cl"),
            Ending::Scan(_) | Ending::Compact => include_str!("../../../kernels/scan.cl"),
            Ending::Scatter => include_str!("../../../kernels/scatter.cl"),
            Ending::Count | Ending::Tally => include_str!("../../../kernels/count.cl"),
            Ending::Distribute => include_str!("../../../kernels/distribute.cl"),
        }
}
