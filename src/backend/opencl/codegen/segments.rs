//! The kernel for sums of segments: `kernels/segments.cl`, and a function for each part of the program.

use super::body::{Writer, put};

impl Writer<'_> {
    pub fn write_segments(&mut self) {
        let (sum, _, contracted) = self.program.contraction().expect("the program has segments");
        self.write_sum_definitions();
        self.write_part("compute_term", &sum.operands()[..1], &[Some(contracted)], None, 1);
        self.write_part("compute_bounds", &sum.operands()[1..], &[], None, 1);
        self.write_part("finish", &[], &[], None, 1);
        put!(self, "\n{}", include_str!("../../../../kernels/segments.cl"));
    }
}
