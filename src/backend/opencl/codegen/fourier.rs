//! The kernel for passes of a Fourier transform: `kernels/fourier.cl` once for each.

use super::body::{Writer, put};
use super::functions::with_types;
use super::inexact;
use super::template::count;
use crate::ir::Op;
use crate::ir::schedule::{FftBatch, SECTOR_BYTES};

impl Writer<'_> {
    pub fn write_fft(&mut self, batch: FftBatch) {
        let (contraction, _, contracted) = self.program.contraction().expect("the program has passes");
        let passes = batch.passes;
        let (points, lanes, dtype) = (passes.points(), usize::from(batch.lanes), contraction.dtype);
        self.write_definitions([("POINTS", points), ("LANES", lanes), ("PITCH", batch.pitch())], contracted);
        let untangle = self.operation(Op::Untangle, dtype, 3);
        put!(self, "typedef {} Value;\n#define UNTANGLE {untangle}", dtype.c_name());
        let mut butterflies = String::new();
        with_types(&mut butterflies, dtype.real(), |source| {
            inexact::write_butterflies(source, passes, dtype)
        });
        put!(self, "{butterflies}");
        let results = usize::from(passes.axis);
        let parts =
            [("compute_point", contracted), ("compute_twiddle", contracted), ("compute_factor", results)];
        for (&operand, (name, axis)) in contraction.operands().iter().zip(parts) {
            self.write_part(name, &[operand], &[Some(axis)], None, 1);
        }
        self.write_part("finish", &[], &[Some(results)], None, 1);

        // Where a lane has too few butterflies to touch a whole sector, the points go through local memory
        // first or last.
        let mut all: Vec<_> = passes.each().collect();
        let is_sparse = |(radix, _): (usize, usize), is_across: bool| {
            !self.schedule.is_for_cpu() && !is_across && points / radix * dtype.size() < SECTOR_BYTES
        };
        let moves_last = passes.are_paired || is_sparse(all[all.len() - 1], batch.writes_across);
        all.splice(..0, is_sparse(all[0], batch.reads_across).then_some((1, 1)));
        all.extend(moves_last.then_some((1, points)));

        put!(self, "\nKERNEL fourier(PARAMETERS, long first_group) {{");
        put!(self, "local Value cached[{}];", if all.len() > 1 { "LANES * PITCH" } else { "1" });
        put!(self, "if (IS_CPU && get_local_id(0) != 0) return;");
        let all_lanes = count(self.program.lane_axes());
        put!(self, "const Index first_lane = GROUP_ID * LANES, last_lane = {all_lanes} - 1;");
        for (n, &(radix, done)) in all.iter().enumerate() {
            let is_last = n + 1 == all.len();
            let constants = [
                ("RADIX", radix),
                ("DONE", done),
                ("DONE_BEFORE", all[n.saturating_sub(1)].1),
                ("IS_FIRST", (n == 0).into()),
                ("IS_LAST", is_last.into()),
                ("ACROSS", if is_last { batch.writes_across } else { batch.reads_across }.into()),
                ("HAS_TWIDDLES", (done > 1 || !passes.are_first).into()),
                ("UNTANGLES", (is_last && passes.are_paired).into()),
            ];
            constants.iter().for_each(|(name, value)| put!(self, "#undef {name}\n#define {name} {value}"));
            put!(self, "{}", include_str!("../../../../kernels/fourier.cl"));
        }
        put!(self, "}}");
    }
}
