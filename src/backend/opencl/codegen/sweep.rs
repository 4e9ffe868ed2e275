//! What the skeletons of products and segments build on: their constants, and a function for each part
//! of the program.

use super::body::{Writer, put};
use super::functions::{fold_name, literal};
use super::skeleton::count;
use super::{ENABLE_F64, PRELUDE};
use crate::dtype::DType;
use crate::ir::order::{PIECE, PRODUCT_RUN};
use crate::ir::schedule::{BLOCK_ROWS, LINE_BYTES, Limits, Routine, Schedule, Side, Tiling};
use crate::ir::{Code, Id, Op, Program, Sweep};

const TENSOR: &str = include_str!("../../../../kernels/tensor.cl");

/// Up to this weight, what follows a product is written out for each of a work-item's results.
const UNROLLED: usize = 1024;

pub(in crate::backend::opencl) fn uses_tensor_cores(
    program: &Program,
    schedule: &Schedule,
    limits: Limits,
) -> bool {
    let (Some(tiling), Some((product, _, swept))) = (schedule.tiling, program.sweep()) else { return false };
    let [[row_lanes, row_items], [column_lanes, column_items]] =
        tiling.sides.map(|side| side.share(schedule));
    limits.has_tensor_cores
        && product.dtype == DType::F64
        && row_lanes.min(column_lanes) >= 2
        && row_items >= 8
        && column_items >= 4
        && schedule.lanes(swept) >= 8
}

/// The source of the kernel `check`.
pub(in crate::backend::opencl) fn tensor_check(limits: Limits) -> String {
    let check = include_str!("../../../../kernels/tensor_check.cl");
    format!("{ENABLE_F64}#define GROUP 32\n#define PTX {}\n{PRELUDE}{TENSOR}{check}", u8::from(limits.ptx))
}

impl Writer<'_> {
    pub fn write_sweep(&mut self, limits: Limits) {
        let (program, schedule) = (self.program, self.schedule);
        let Some((sum, sweep, swept)) = program.sweep() else { return };
        if cfg!(feature = "complex")
            && let (Sweep::Fourier(passes), Some(bundle)) = (sweep, schedule.bundle)
        {
            return self.write_passes(sum, passes, bundle, swept);
        }
        let constants = [
            ("DEPTH", schedule.lanes(swept)),
            ("RUN", if sweep == Sweep::Product { PRODUCT_RUN } else { PIECE }),
            ("IN_PIECES", usize::from(sweep == Sweep::Segment)),
            ("TURNS", schedule.turns),
        ];
        self.write_definitions(constants, swept);
        put!(self, "typedef {} Sum;\n#define ADD {}", sum.dtype.c_name(), fold_name(Op::Add, sum.dtype));
        put!(self, "#define IDENTITY {}", literal(Op::Add.identity(sum.dtype)));
        if let Some(tiling) = schedule.tiling {
            return self.write_product(tiling, sum.dtype, swept, limits);
        }
        self.write_part("compute_term", &sum.operands()[..1], &[Some(swept)], None, 1);
        self.write_part("compute_bounds", &sum.operands()[1..], &[], None, 1);
        self.write_part("finish", &[], &[], None, 1);
        put!(self, "\n{}", include_str!("../../../../kernels/segments.cl"));
    }

    pub fn write_part(
        &mut self,
        name: &str,
        values: &[Id],
        named: &[Option<usize>],
        along: Option<usize>,
        lanes: usize,
    ) {
        let whole = Routine { program: self.program.clone(), schedule: *self.schedule };
        let Routine { program, schedule } = whole.part(values, along, lanes);
        let mut writer = Writer::new(&program, &schedule);
        writer.write_function(name, named);
        put!(self, "{}", writer.finish().trim_end());
    }

    fn write_product(&mut self, tiling: Tiling, dtype: DType, swept: usize, limits: Limits) {
        let (program, schedule) = (self.program, self.schedule);
        let (is_cpu, depth, axes) =
            (schedule.group == 1, schedule.lanes(swept), tiling.sides.map(Side::axis));
        let (mut results, mut stored) = (1, 1);
        for (side, prefix) in tiling.sides.into_iter().zip(["ROW", "COLUMN"]) {
            let [lanes, items] = side.share(schedule);
            let [pack, pitch, room] = Side::staging([lanes, items], depth, dtype);
            let fetched = usize::from(side.fetched).min(if side.reads_terms { depth } else { lanes * items });
            let fetched = if is_cpu { 1 } else { fetched };
            let names = ["LANES", "ITEMS", "PACK", "PITCH", "ROOM", "FETCHED", "READS_TERMS"];
            let values = [lanes, items, pack, pitch, room, fetched, side.reads_terms.into()];
            names.iter().zip(values).for_each(|(name, value)| put!(self, "#define {prefix}_{name} {value}"));
            put!(self, "#define {prefix}_LEN ((Index){})", count(side.axis().into_iter().collect()));
            let (name, named) =
                (format!("compute_{}", prefix.to_lowercase()), [axes[0], axes[1], Some(swept)]);
            self.write_part(&name, &[side.factor], &named, Some(side.read_axis(swept)), fetched);
            (results, stored) = (results * lanes, if is_cpu { 1 } else { pack.min(tiling.stored.into()) });
        }
        self.write_part("finish", &[], &axes, axes[1], stored);

        let after = program
            .instrs
            .iter()
            .zip(program.needed_for(program.outputs()))
            .filter(|&(_, is_needed)| is_needed);
        let weigh = |code: &Code| match code {
            Code::Fold(..) | Code::User(_) => 64,
            _ => code.weight(),
        };
        let is_light = results * after.map(|(instr, _)| weigh(&instr.code)).sum::<usize>() <= UNROLLED;
        let uses_tensor_cores = uses_tensor_cores(program, schedule, limits);
        for (name, value) in [
            ("STORED", stored),
            ("IS_LONG", tiling.is_long.into()),
            ("IS_LIGHT", is_light.into()),
            ("SUM_BYTES", dtype.size()),
            ("BLOCK_ROWS", BLOCK_ROWS),
            ("LINE_BYTES", LINE_BYTES),
            ("TENSOR", uses_tensor_cores.into()),
        ] {
            put!(self, "#define {name} {value}");
        }
        let factors = if tiling.is_swapped(program) { "column, row" } else { "row, column" };
        put!(self, "#define MUL_ADD(row, column, sum) {}({factors}, sum)", fold_name(Op::MulAdd, dtype));
        put!(
            self,
            "#define BATCH {}\n{}",
            count(tiling.batch(program)),
            if uses_tensor_cores { TENSOR } else { "" }
        );
        let skeleton = if is_cpu {
            include_str!("../../../../kernels/product_cpu.cl")
        } else {
            include_str!("../../../../kernels/product.cl")
        };
        put!(self, "{skeleton}");
    }
}
