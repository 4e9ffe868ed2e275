//! The kernel for a dense product: `kernels/gemm.cl` or `gemm_cpu.cl`, its constants, and a function for each
//! part of the program.

use super::body::{Writer, put};
use super::template::count;
use super::{ENABLE_F64, PRELUDE};
use crate::dtype::DType;
use crate::ir::schedule::{Blocking, LINE_BYTES, Limits, REGISTER_ROWS, Schedule, Side, Template};
use crate::ir::{Code, Program};

const TENSOR: &str = include_str!("../../../../kernels/tensor.cl");

/// Up to this weight, what follows a product is written out for each of a work-item's results.
const UNROLLED: usize = 1024;

pub(in crate::backend::opencl) fn uses_tensor_cores(
    program: &Program,
    schedule: &Schedule,
    limits: Limits,
) -> bool {
    let (Template::Gemm(blocking), Some((product, _, contracted))) =
        (schedule.template, program.contraction())
    else {
        return false;
    };
    let [[row_width, row_items], [column_width, column_items]] =
        blocking.sides.map(|side| side.share(schedule));
    limits.has_tensor_cores
        && product.dtype == DType::F64
        && row_width.min(column_width) >= 2
        && row_items >= 8
        && column_items >= 4
        && schedule.width(contracted) >= 8
}

/// The source of the kernel `check`.
pub(in crate::backend::opencl) fn tensor_check(limits: Limits) -> String {
    let check = include_str!("../../../../kernels/tensor_check.cl");
    format!("{ENABLE_F64}#define GROUP 32\n#define PTX {}\n{PRELUDE}{TENSOR}{check}", u8::from(limits.ptx))
}

impl Writer<'_> {
    pub fn write_gemm(&mut self, blocking: Blocking, limits: Limits) {
        let (program, schedule, mul_add) = (self.program, self.schedule, self.write_sum_definitions());
        let (product, _, contracted) = program.contraction().expect("the program has a product");
        let (dtype, is_cpu) = (product.dtype, schedule.is_for_cpu());
        let (depth, axes) = (schedule.width(contracted), blocking.sides.map(Side::axis));
        let (mut results, mut stored) = (1, 1);
        for (side, prefix) in blocking.sides.into_iter().zip(["ROW", "COLUMN"]) {
            let [width, items] = side.share(schedule);
            let [vector_width, pitch, room] = Side::staging([width, items], depth, dtype);
            let fetched = usize::from(side.fetched).min(if side.reads_terms { depth } else { width * items });
            let fetched = if is_cpu { 1 } else { fetched };
            let names = ["WIDTH", "ITEMS", "VECTOR", "PITCH", "ROOM", "FETCHED", "READS_TERMS"];
            let values = [width, items, vector_width, pitch, room, fetched, side.reads_terms.into()];
            names.iter().zip(values).for_each(|(name, value)| put!(self, "#define {prefix}_{name} {value}"));
            put!(self, "#define {prefix}_LEN ((Index){})", count(side.axis().into_iter().collect()));
            let (name, named) =
                (format!("compute_{}", prefix.to_lowercase()), [axes[0], axes[1], Some(contracted)]);
            self.write_part(&name, &[side.factor], &named, Some(side.read_axis(contracted)), fetched);
            (results, stored) =
                (results * width, if is_cpu { 1 } else { vector_width.min(blocking.stored.into()) });
        }
        let start = &product.operands()[2..];
        if !start.is_empty() {
            self.write_part("compute_start", start, &axes, axes[1], stored);
        }
        self.write_part("finish", &[], &axes, axes[1], stored);

        let after = program
            .instrs
            .iter()
            .zip(program.needed_for(program.outputs()))
            .filter(|&(_, is_needed)| is_needed);
        let weigh = |code: &Code| match code {
            Code::Reduce(..) | Code::User(_) => 64,
            _ => code.weight(),
        };
        let is_light = results * after.map(|(instr, _)| weigh(&instr.code)).sum::<usize>() <= UNROLLED;
        let uses_tensor_cores = uses_tensor_cores(program, schedule, limits);
        for (name, value) in [
            ("STORED", stored),
            ("HELPERS", blocking.helpers.into()),
            ("HAS_START", start.len()),
            ("IS_LONG", blocking.is_long.into()),
            ("IS_LIGHT", is_light.into()),
            ("SUM_BYTES", dtype.size()),
            ("REGISTER_ROWS", REGISTER_ROWS),
            ("LINE_BYTES", LINE_BYTES),
            ("TENSOR", uses_tensor_cores.into()),
        ] {
            put!(self, "#define {name} {value}");
        }
        let factors = if blocking.is_swapped(program) { "column, row" } else { "row, column" };
        put!(self, "#define MUL_ADD(row, column, sum) {mul_add}({factors}, sum)");
        put!(
            self,
            "#define BATCH {}\n{}",
            count(blocking.batch(program)),
            if uses_tensor_cores { TENSOR } else { "" }
        );
        let template = if is_cpu {
            include_str!("../../../../kernels/gemm_cpu.cl")
        } else {
            include_str!("../../../../kernels/gemm.cl")
        };
        put!(self, "{template}");
    }
}
