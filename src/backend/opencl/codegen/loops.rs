//! A kernel's own loops in C: its cell, its reductions in the fixed order, and a walked axis.
//!
//! A reduction adds up each column of a tile, and then the upper half of the columns onto the lower. So
//! from its highest bits to its lowest, a column's number says which of a work-item's vectors it is in,
//! which block, which reducer, and which element of the vector. Vectors are halved in registers, blocks are
//! visited in bit-reversed order with a stack of totals, and the rest is halved in local memory, or
//! with shuffles.
//! The stack gives the fixed order's tree with at most ten more accumulators.

use super::body::{Writer, put};
use super::functions::{literal, operation_name};
use crate::ir::order::{ROW, TILE};
use crate::ir::schedule::{Cached, Fit, Stack};
use crate::ir::{Axes, Id, Op, Role, VECTOR_BYTES};

/// A loop of `q` over some accumulators.
fn all(len: usize) -> String {
    format!("{} for (int q = 0; q < {len}; q++)", if len > 8 { "EACH_ELEMENT" } else { "UNROLL_FEW" })
}

impl Writer<'_> {
    pub fn write_kernel(&mut self) {
        let parameters: Vec<_> = self.parameters().into_iter().map(|(kind, name)| kind + &name).collect();
        put!(self, "\nKERNEL {}({}, long first_group) {{", self.program.name(), parameters.join(", "));
        self.local_arrays().iter().for_each(|array| put!(self, "local {array}"));
        self.write_cpu_guard();
        let nest = self.nest.clone();
        self.write_cells(|writer| writer.write_body(&nest.root));
        put!(self, "}}");
    }

    /// The declarations of what a group shares in local memory.
    pub fn local_arrays(&self) -> Vec<String> {
        let (program, schedule, mut arrays) = (self.program, self.schedule, self.transposing_arrays());
        // So that a work-item's neighbouring elements move in one access.
        let aligned = format!("__attribute__((aligned({VECTOR_BYTES})))");
        let shares_columns = schedule.reducers() > 1 && !schedule.loop_nest().shuffles;
        for axis in (schedule.outer_loops(program) & program.reduced()).that(|_| shares_columns) {
            let (sizes, len) = (self.sizes(program.within(axis)), schedule.group * self.widths[axis]);
            let columns = |(id, ..): (Id, Op, Id)| {
                format!("{} columns{id}{sizes}[{len}] {aligned};", program.dtype(id).c_name())
            };
            arrays.extend(program.reductions(axis).map(columns));
        }
        if let Some(Cached { written: (id, _), room, .. }) = schedule.loop_nest().cached {
            let (element, len) = (program.dtype(id).c_name(), schedule.cells_in_group() * usize::from(room));
            arrays.push(format!("{element} cached[{len}] {aligned};"));
        }
        arrays
    }

    /// PoCL 7.1 puts barriers of its own into loops that all work-items enter, and then runs some statements
    /// twice. It cannot tell that all pass this.
    pub fn write_cpu_guard(&mut self) {
        if self.schedule.is_for_cpu() {
            put!(self, "if (get_local_id(0) != 0) return;");
        }
    }

    /// Writes what a work-item does for each of its cells.
    pub fn write_cells(&mut self, write_root: impl Fn(&mut Self)) {
        let (program, schedule) = (self.program, self.schedule);
        self.write_whole_axes();
        let free = program.parallel().that(|axis| schedule.shares[axis].fit != Fit::Whole);
        self.write_cell(free);

        let ragged = free.that(|axis| self.widths[axis] > 1 && schedule.shares[axis].fit == Fit::Any);
        let end = |writer: &Self, axis| {
            format!("first{axis} + {}", (writer.widths[axis] - 1) * writer.spacing(axis) + 1)
        };
        let is_full: Vec<_> = ragged.map(|axis| format!("{} <= (Index)n{axis}", end(self, axis))).collect();
        for axis in free - ragged {
            put!(
                self,
                "const Index i{axis} = {}first{axis};",
                if schedule.has_barriers() { "!is_live ? 0 : " } else { "" }
            );
        }
        if !ragged.is_empty() {
            put!(self, "if ({}) {{", is_full.join(" && "));
            ragged.for_each(|axis| put!(self, "const Index i{axis} = first{axis};"));
        }
        write_root(self);
        if !ragged.is_empty() {
            let each = |axis| {
                let (end, spacing) = (end(self, axis), self.spacing(axis));
                format!(
                    "ROLLED for (Index i{axis} = first{axis}; i{axis} < min({end}, (Index)n{axis}); i{axis} += {spacing}) "
                )
            };
            put!(self, "}} else {}{{", ragged.map(each).collect::<String>());
            self.with_width_one(ragged, write_root);
            put!(self, "}}");
        }
        if schedule.coarsening > 1 {
            put!(self, "}}");
        }
    }

    pub fn write_whole_axes(&mut self) {
        for axis in
            Axes::first(self.program.axes.len()).that(|axis| self.schedule.shares[axis].fit == Fit::Whole)
        {
            put!(self, "const Index i{axis} = 0;");
        }
    }

    /// Finds the work-item's first index along each of these axes.
    fn write_cell(&mut self, axes: Axes) {
        let (schedule, cell_items) = (self.schedule, self.schedule.cell_items());
        if schedule.coarsening > 1 {
            // The loop is counted beforehand, as PoCL 7.1 miscompiles a `return` or `continue` in it.
            let cells = |axis| format!(" * (long)((ulong)(n{axis} + {0} - 1) / {0})", self.widths[axis]);
            let (cells, most) = (axes.map(cells).collect::<String>(), schedule.cells_in_group());
            put!(self, "const int slots = min(1L{cells} - GROUP_ID * {most}, {most}L);");
            put!(self, "ROLLED for (int slot = ITEM; slot < slots; slot += GROUP) {{");
        } else if schedule.cells_in_group() == 1 {
            // What a whole group shares then takes none of a work-item's registers.
            put!(self, "const int slot = 0;");
        } else {
            put!(self, "const int slot = ITEM / {};", cell_items * schedule.reducers());
        }
        if schedule.reducers() > 1 {
            put!(self, "const int reducer = ITEM / {cell_items} % {};", schedule.reducers());
        }
        put!(
            self,
            "{} cell = GROUP_ID * {} + slot;",
            if schedule.is_narrow { "uint" } else { "ulong" },
            schedule.cells_in_group()
        );
        let (outermost, mut earlier_items) = (axes.into_iter().next(), 1);
        for axis in axes.rev() {
            let (items, width) = (schedule.items(axis), self.widths[axis]);
            let item = match (items, schedule.loop_nest().is_spaced) {
                (1, _) => String::new(),
                (_, is_spaced) => {
                    format!(" + ITEM / {earlier_items} % {items} * {}", if is_spaced { 1 } else { width })
                }
            };
            earlier_items *= items;
            if Some(axis) == outermost {
                put!(self, "const Index first{axis} = cell * {}{item};", items * width);
            } else {
                put!(self, "const Index cells{axis} = (ulong)(n{axis} + {0} - 1) / {0};", items * width);
                put!(self, "const Index first{axis} = cell % cells{axis} * {}{item};", items * width);
                put!(self, "cell /= cells{axis};");
            }
        }
        if schedule.coarsening > 1 {
            return;
        }
        let has_spare_cells = schedule.cells_in_group() > 1;
        let checked =
            axes.that(|axis| Some(axis) == outermost && has_spare_cells || schedule.items(axis) > 1);
        let checks = checked.map(|axis| format!(" && first{axis} < (Index)n{axis}")).collect::<String>();
        put!(self, "const bool is_live = {}{checks};", if axes.is_empty() { "slot == 0" } else { "true" });
        if !schedule.has_barriers() {
            put!(self, "if (!is_live) return;");
        }
    }

    /// Replaces the first `last` of `len` elements with the totals of all, upper half onto lower.
    fn write_halving(&mut self, id: Id, op: Op, mut len: usize, last: usize) {
        let (within, combine) = (self.varies(id), operation_name(op, self.program.dtype(id)));
        let (each, parts) = (self.each(within), format!("parts{id}{}", self.subscripts(within)));
        // Level by level, as a compiler may not unroll a loop whose bound is another's index.
        while len > last {
            let half = len.next_power_of_two() / 2;
            put!(self, "{each}{} {parts}[q] = {combine}({parts}[q], {parts}[q + {half}]);", all(len - half));
            len = half;
        }
    }

    fn write_total(&mut self, id: Id, op: Op, len: usize) {
        self.write_halving(id, op, len, 1);
        let within = self.varies(id);
        put!(self, "{}{} = parts{id}{}[0];", self.each(within), self.name(id), self.subscripts(within));
    }

    pub fn subscript(&self, axis: usize) -> String {
        if self.widths[axis] > 1 { format!("k{axis}") } else { "0".to_owned() }
    }

    pub fn write_unrolled_reduction(&mut self, id: Id, op: Op, axis: usize) {
        let (within, operand) = (self.varies(id), self.program.instr(id).operands()[0]);
        self.declare(id);
        put!(
            self,
            "{} parts{id}{}[{}];",
            self.program.dtype(id).c_name(),
            self.sizes(within),
            self.widths[axis]
        );
        let each = self.each(within | Axes::one(axis));
        put!(
            self,
            "{each}parts{id}{}[{}] = {};",
            self.subscripts(within),
            self.subscript(axis),
            self.name(operand)
        );
        self.write_total(id, op, self.widths[axis]);
    }

    pub fn write_loop(&mut self, axis: usize) {
        let (program, schedule) = (self.program, self.schedule);
        if program.axes[axis] == Role::Contracted {
            return self.write_serial_product(axis);
        }
        let reducers = schedule.reducers_for(program, axis);
        program.reductions(axis).for_each(|(id, ..)| self.declare(id));
        put!(self, "{{");
        let count = match program.tiles(axis) {
            Some(tiles) => format!("min(n{axis} - (long)i{tiles} * {TILE}, {TILE}L)"),
            None => format!("n{axis}"),
        };
        put!(self, "const int count{axis} = {}{count};", if reducers > 1 { "!is_live ? 0 : " } else { "" });
        put!(self, "const int reducer{axis} = {};", if reducers > 1 { "reducer" } else { "0" });
        if program.axes[axis] == Role::Walked {
            self.write_walk(axis, reducers)
        } else {
            self.write_reductions(axis, reducers)
        }
        put!(self, "}}");
    }

    fn write_walk(&mut self, axis: usize, reducers: usize) {
        let (nest, share, width) = (self.nest.clone(), self.schedule.shares[axis], self.widths[axis]);
        let (i, count) = (format!("i{axis}"), format!("count{axis}"));
        put!(
            self,
            "_Pragma(\"unroll {}\") for (Index {i} = reducer{axis} * {width}; {i} + {width} <= {count}; {i} += {}) {{",
            share.rows,
            reducers * width
        );
        self.write_body(&nest.bodies[axis]);
        put!(self, "}}");
        if share.fit == Fit::Any {
            put!(
                self,
                "ROLLED for (Index {i} = {count} / {width} * {width} + reducer{axis}; {i} < {count}; {i} += {reducers}) {{"
            );
            self.with_width_one(Axes::one(axis), |writer| writer.write_body(&nest.bodies[axis]));
            put!(self, "}}");
        }
    }

    /// Writes a statement for each reduction along an axis, at all the indices that the axis lies within.
    /// The closure is given the reduction's number, identity, function and subscripts.
    fn for_each_reduction(&mut self, axis: usize, statement: impl Fn(Id, &str, &str, &str) -> String) {
        let (program, within) = (self.program, self.program.within(axis));
        for (id, op, _) in program.reductions(axis) {
            let (dtype, at) = (program.dtype(id), self.subscripts(within));
            put!(
                self,
                "{}{}",
                self.each(within),
                statement(id, &literal(op.identity(dtype)), &operation_name(op, dtype), &at)
            );
        }
    }

    /// Declares `len` accumulators for each reduction.
    fn declare_sums(&mut self, axis: usize, name: &str, outer: &str, len: usize) {
        let program = self.program;
        for (id, ..) in program.reductions(axis) {
            put!(
                self,
                "{} {name}{id}{outer}{}[{len}];",
                program.dtype(id).c_name(),
                self.sizes(program.within(axis))
            );
        }
    }

    /// Runs the body at an index, and combines its values into the accumulators from `first` on. If that is
    /// no constant, it is one of `among`.
    fn write_step(&mut self, axis: usize, first: &str, among: Option<usize>) {
        let (program, nest, within) = (self.program, self.nest.clone(), self.program.within(axis));
        self.write_body(&nest.bodies[axis]);
        for (id, op, operand) in program.reductions(axis) {
            let (each, parts) =
                (self.each(within | Axes::one(axis)), format!("parts{id}{}", self.subscripts(within)));
            let (dtype, mut term) = (program.dtype(id), self.name(operand));
            if self.schedule.shares[axis].fit == Fit::Masked {
                term = format!("wanted{axis} < count{axis} ? {term} : {}", literal(op.identity(dtype)));
            }
            let combined = |sum: &str| format!("{}({sum}, {term})", operation_name(op, dtype));
            match among.filter(|_| !self.schedule.is_for_cpu()) {
                // An index that is not constant would keep them out of a GPU's registers.
                Some(len) => put!(
                    self,
                    "{each}{} {parts}[q] = q == {first} ? {} : {parts}[q];",
                    all(len),
                    combined(&format!("{parts}[q]"))
                ),
                None => {
                    let sum = format!("{parts}[{first} + {}]", self.subscript(axis));
                    put!(self, "{each}{sum} = {};", combined(&sum));
                }
            }
        }
    }

    fn write_reductions(&mut self, a: usize, reducers: usize) {
        let (program, share, width) = (self.program, self.schedule.shares[a], self.widths[a]);
        let (vectors, is_long) = (usize::from(share.vectors), share.rows > 0);
        let (sums, levels) = (vectors * width, self.schedule.levels(program, a));
        put!(self, "const int blocks{a} = {}, apart{a} = {};", 1 << levels, share.columns / share.vectors);
        self.declare_sums(a, "parts", "", sums);
        if levels > 0 {
            self.declare_sums(a, "stack", &format!("[{levels}]"), width);
        }
        put!(
            self,
            "IN_ORDER {} for (int block{a} = 0, reversed{a} = 0; block{a} < blocks{a}; block{a}++) {{",
            if share.stack == Stack::Unrolled { "UNROLL" } else { "ROLLED" }
        );
        put!(self, "const int column{a} = (reversed{a} * {reducers} + reducer{a}) * {width};");
        self.for_each_reduction(a, |id, identity, _, at| {
            format!("{} parts{id}{at}[q] = {identity};", all(sums))
        });

        let each_vector = format!("UNROLL for (int vector{a} = 0; vector{a} < {vectors}; vector{a}++) {{");
        let has_full_rows = is_long || share.fit == Fit::Rows;
        if share.fit == Fit::Masked {
            let period = usize::from(share.rows) * ROW;
            put!(
                self,
                "IN_ORDER ROLLED for (int top{a} = column{a}; top{a} < count{a}; top{a} += {period}) {{"
            );
            put!(self, "UNROLL for (int row{a} = 0; row{a} < {}; row{a}++) {each_vector}", share.rows);
            put!(self, "const int wanted{a} = top{a} + row{a} * {ROW} + vector{a} * apart{a};");
            put!(self, "const Index i{a} = min(wanted{a}, count{a} - 1);");
            self.write_step(a, &format!("vector{a}"), None);
            put!(self, "}}");
            put!(self, "}}");
        } else if has_full_rows {
            let rows = if is_long { format!("count{a} / {ROW}") } else { format!("(count{a} > 0)") };
            put!(
                self,
                "IN_ORDER _Pragma(\"unroll {}\") for (int row{a} = 0; row{a} < {rows}; row{a}++) {each_vector}",
                share.rows.max(1)
            );
            put!(self, "const Index i{a} = row{a} * {ROW} + vector{a} * apart{a} + column{a};");
            self.write_step(a, &format!("vector{a} * {width}"), None);
            put!(self, "}}");
        }
        if matches!(share.fit, Fit::Any | Fit::Width) {
            put!(
                self,
                "const int rest{a} = {}column{a};",
                if is_long { format!("count{a} / {ROW} * {ROW} + ") } else { String::new() }
            );
        }
        // Two copies of the body at most: a long lane's ragged last row goes an element at a time.
        let has_vectors = share.fit == Fit::Width || share.fit == Fit::Any && !is_long;
        if has_vectors {
            put!(self, "{each_vector}");
            put!(self, "const Index i{a} = rest{a} + vector{a} * apart{a};");
            put!(self, "if (i{a} + {width} <= count{a}) {{");
            self.write_step(a, &format!("vector{a} * {width}"), None);
            put!(self, "}}");
            put!(self, "}}");
        }
        if share.fit == Fit::Any {
            let start = if has_vectors { format!("count{a} / {width} * {width}") } else { "0".to_owned() };
            put!(self, "IN_ORDER ROLLED for (int tail{a} = 0; tail{a} < {sums}; tail{a}++) {{");
            put!(self, "const Index i{a} = rest{a} + tail{a} / {width} * apart{a} + tail{a} % {width};");
            put!(self, "if (i{a} >= count{a}) break;");
            put!(self, "if (i{a} < {start}) continue;");
            self.with_width_one(Axes::one(a), |writer| writer.write_step(a, &format!("tail{a}"), Some(sums)));
            put!(self, "}}");
        }

        program.reductions(a).for_each(|(id, op, _)| self.write_halving(id, op, sums, width));
        if levels > 0 {
            self.write_stack(a, levels);
        }
        put!(self, "}}");
        let left = match reducers {
            1 => width,
            _ if self.schedule.loop_nest().shuffles => self.write_shuffled_halving(a, reducers),
            _ => self.write_shared_halving(a, reducers),
        };
        program.reductions(a).for_each(|(id, op, _)| self.write_total(id, op, left));
    }

    /// Halves the columns between the work-items of a warp. While they have several, each pair also splits them, so
    /// that fewer are sent. Those splits are halved next. Gives how many columns each work-item is left with.
    fn write_shuffled_halving(&mut self, axis: usize, reducers: usize) -> usize {
        let (program, items, mut len) = (self.program, self.schedule.cell_items(), self.widths[axis]);
        let bits = (0..reducers.ilog2()).rev().map(|bit| 1 << bit);
        for (n, bit) in bits.clone().chain(bits.take(len.ilog2() as usize)).enumerate() {
            let splits = len > 1 && n < reducers.ilog2() as usize;
            len /= if splits { 2 } else { 1 };
            self.for_each_reduction(axis, |id, _, combine, at| {
                let (kind, parts) = (program.dtype(id).c_name(), format!("parts{id}{at}"));
                let (upper, distance) = (if splits { len } else { 0 }, bit * items);
                format!(
                    "{} BUTTERFLY({kind}, {combine}, {parts}[q], {parts}[q + {upper}], {distance})",
                    all(len)
                )
            });
        }
        if self.schedule.loop_nest().cached.is_some() {
            put!(self, "BARRIER();");
        }
        len
    }

    /// Combines a block's total with those before it, as far as they make whole subtrees, and keeps it.
    fn write_stack(&mut self, a: usize, levels: usize) {
        let each = all(self.widths[a]);
        let pop = |writer: &mut Self, level: &str| {
            writer.for_each_reduction(a, |id, _, combine, at| {
                format!("{each} parts{id}{at}[q] = {combine}(stack{id}[{level}]{at}[q], parts{id}{at}[q]);")
            });
        };
        let push = |writer: &mut Self, level: &str| {
            writer.for_each_reduction(a, |id, _, _, at| {
                format!("{each} stack{id}[{level}]{at}[q] = parts{id}{at}[q];")
            });
        };
        put!(self, "const int depth{a} = popcount(block{a} & ~(block{a} + 1));");
        if self.schedule.shares[a].stack != Stack::Memory {
            for level in (0..levels).map(|level| level.to_string()) {
                put!(self, "if (depth{a} > {level}) {{");
                pop(self, &level);
                put!(self, "}} else if (depth{a} == {level}) {{");
                push(self, &level);
                put!(self, "}}");
            }
        } else {
            put!(self, "IN_ORDER ROLLED for (int level = 0; level < depth{a}; level++) {{");
            pop(self, "level");
            put!(self, "}}");
            put!(self, "if (depth{a} < {levels}) {{");
            push(self, &format!("depth{a}"));
            put!(self, "}}");
        }
        put!(self, "reversed{a} ^= blocks{a} - (blocks{a} >> (depth{a} + 1));");
    }

    /// Leaves the total of all the reducers' columns in each one's first accumulator, so it gives 1.
    fn write_shared_halving(&mut self, axis: usize, reducers: usize) -> usize {
        let (width, items) = (self.widths[axis], self.schedule.cell_items());
        put!(self, "const int own = slot * {} + ITEM % {items};", reducers * width * items);
        let prefix = self.local_prefix;
        let column =
            |id: Id, at: &str, index: &str| format!("{prefix}columns{id}{at}[own + ({index}) * {items}]");
        self.for_each_reduction(axis, |id, _, _, at| {
            format!(
                "UNROLL for (int q = 0; q < {width}; q++) {} = parts{id}{at}[q];",
                column(id, at, &format!("reducer * {width} + q"))
            )
        });
        let mut columns = reducers * width;
        while columns > 1 {
            // Two halvings for each barrier.
            let is_twice = columns >= 4;
            columns /= if is_twice { 4 } else { 2 };
            put!(self, "BARRIER();");
            put!(self, "ROLLED for (int c = reducer; c < {columns}; c += {reducers}) {{");
            self.for_each_reduction(axis, |id, _, combine, at| {
                let [a, b, c, d] = [0, 1, 2, 3].map(|n| column(id, at, &format!("c + {}", n * columns)));
                if is_twice {
                    format!("{a} = {combine}({combine}({a}, {c}), {combine}({b}, {d}));")
                } else {
                    format!("{a} = {combine}({a}, {b});")
                }
            });
            put!(self, "}}");
        }
        put!(self, "BARRIER();");
        self.for_each_reduction(axis, |id, _, _, at| format!("parts{id}{at}[0] = {};", column(id, at, "0")));
        1
    }
}
