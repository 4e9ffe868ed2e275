//! The kernel that sorts whole lanes: `kernels/sort.cl`, and a function for each part of the program.

use super::body::{Writer, put};
use super::template::count;
use crate::dtype::DType;
use crate::ir::schedule::SortBatch;

impl Writer<'_> {
    pub fn write_sort(&mut self, batch: SortBatch) {
        let program = self.program;
        let (sort, _, contracted) = program.contraction().expect("the program has a sort");
        let kept = program.transformed().next();
        let constants = [
            ("LEVELS", batch.keys.ilog2() as usize),
            ("LOADS", batch.loads.into()),
            ("IS_PAIR", (sort.dtype == DType::Pair).into()),
            ("READS_ACROSS", batch.reads_across.into()),
            ("WRITES_ACROSS", batch.writes_across.into()),
        ];
        self.write_definitions(constants, contracted);
        put!(
            self,
            "#define LANES {}\n#define KEPT {}",
            count(program.lane_axes()),
            count(program.transformed())
        );
        put!(self, "typedef {} Key;", sort.dtype.c_name());
        self.write_part("compute_key", sort.operands(), &[Some(contracted)], None, 1);
        self.write_part("finish", &[], &[kept], None, 1);
        put!(self, "\n{}", include_str!("../../../../kernels/sort.cl"));
    }
}
