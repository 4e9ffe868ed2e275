//! A loop along an axis in C. It goes in blocks of steps: all their loads, the steps one by one, and all their stores.
//!
//! Where a lane's elements are neighbours in memory, as many work-items as a block has steps share their lanes. Each
//! moves one step of all of them, which coalesces, and they transpose that square in local memory.

use super::body::{Writer, put};
use crate::dtype::DType;
use crate::ir::{Access, Axes, Code, Statement};

/// A load or a store that goes through local memory.
struct Transposed {
    /// What its arguments start with.
    name: String,
    access: Access,
    dtype: DType,
}

impl Writer<'_> {
    fn transposed(&self, statement: Statement) -> Option<Transposed> {
        let (name, access, id) = match statement {
            Statement::Value(id) => match self.program.instr(id).code {
                Code::Load(access) => (format!("in{id}"), access, id),
                _ => return None,
            },
            Statement::Store(n) => {
                (format!("out{n}"), self.program.stores[n].access, self.program.stores[n].value)
            }
            Statement::Loop(_) | Statement::Repeat(_) => return None,
        };
        let steps = self.widths[self.program.scanned()?];
        let is_wanted = self.schedule.loop_nest().transposes && self.program.runs_along_lanes(access);
        (is_wanted && (2..=self.schedule.group).contains(&steps)).then(|| Transposed {
            name,
            access,
            dtype: self.program.dtype(id),
        })
    }

    /// For each transposed stream, where each lane starts, and its squares. A row's spare element avoids bank conflicts.
    pub fn transposing_arrays(&self) -> Vec<String> {
        let Some(axis) = self.program.scanned() else { return Vec::new() };
        let arrays = |Transposed { name, dtype, .. }| {
            [
                format!("Index {name}_starts[GROUP];"),
                format!("{} {name}_squares[GROUP][{}];", dtype.c_name(), self.widths[axis] + 1),
            ]
        };
        self.nest.bodies[axis]
            .iter()
            .filter_map(|&statement| self.transposed(statement))
            .flat_map(arrays)
            .collect()
    }

    pub fn write_scan(&mut self, axis: usize) {
        let (nest, steps) = (self.nest.clone(), self.widths[axis]);
        put!(self, "Index i{axis} = 0;");
        let streams: Vec<_> =
            nest.bodies[axis].iter().filter_map(|&statement| self.transposed(statement)).collect();
        for Transposed { name, access, .. } in &streams {
            // An idle work-item reads the first lane, and stores nothing.
            let idle = if name.starts_with("out") { "!is_live ? -1 : " } else { "" };
            put!(
                self,
                "{name}_starts[ITEM] = {idle}{};",
                self.position(name, *access, access.moving, "Index")
            );
        }
        if !streams.is_empty() {
            put!(self, "const int step = ITEM % {steps}, first_lane = ITEM - step;");
            put!(self, "BARRIER();");
        }
        if steps > 1 {
            put!(self, "IN_ORDER ROLLED for (; i{axis} + {steps} <= (Index)n{axis}; i{axis} += {steps}) {{");
            self.write_block(axis);
            put!(self, "}}");
        }
        put!(self, "IN_ORDER ROLLED for (; i{axis} < (Index)n{axis}; i{axis}++) {{");
        self.with_width_one(Axes::one(axis), |writer| writer.write_block(axis));
        put!(self, "}}");
    }

    fn write_block(&mut self, axis: usize) {
        let (program, nest, each_step) = (self.program, self.nest.clone(), self.each(Axes::one(axis)));
        let body = &nest.bodies[axis];
        let (values, stores) =
            body.split_at(body.partition_point(|statement| !matches!(statement, Statement::Store(_))));
        let element = |Transposed { name, access, .. }: &Transposed| {
            let apart =
                if access.unit.has(axis) { String::new() } else { format!(" * (Index){name}_step{axis}") };
            let buffer = access.first_of_buffer.map_or(name.clone(), |first| format!("in{first}"));
            format!("{buffer}[{name}_starts[first_lane + k{axis}] + (i{axis} + step){apart}]")
        };
        let (shared, own) =
            (format!("_squares[first_lane + k{axis}][step]"), format!("_squares[ITEM][k{axis}]"));

        let (mut loads, mut others) = (Vec::new(), Vec::new());
        for &statement in values {
            match (statement, self.transposed(statement)) {
                (Statement::Value(id), Some(load)) => loads.push((id, load)),
                _ => others.push(statement),
            }
        }
        for (id, load) in &loads {
            self.declare(*id);
            put!(self, "{each_step}{} = {};", self.name(*id), element(load));
        }
        let has_squares = body.iter().any(|&statement| self.transposed(statement).is_some());
        if has_squares {
            put!(self, "BARRIER();");
        }
        if !loads.is_empty() {
            loads
                .iter()
                .for_each(|(id, load)| put!(self, "{each_step}{}{shared} = {};", load.name, self.name(*id)));
            put!(self, "BARRIER();");
            loads
                .iter()
                .for_each(|(id, load)| put!(self, "{each_step}{} = {}{own};", self.name(*id), load.name));
        }
        self.write_body(&others);

        let mut outputs = Vec::new();
        for &statement in stores {
            let Statement::Store(n) = statement else { continue };
            let (store, transposed) = (program.stores[n], self.transposed(statement));
            let place = if transposed.is_some() {
                format!("out{n}{own}")
            } else {
                put!(
                    self,
                    "{} stacked{n}{};",
                    program.dtype(store.value).c_name(),
                    self.sizes(store.access.moving)
                );
                format!("stacked{n}{}", self.subscripts(store.access.moving))
            };
            outputs.push((n, place, transposed));
        }
        put!(self, "{each_step}{{");
        self.write_body(&nest.iterations[0]);
        for (n, place, _) in &outputs {
            put!(self, "{}{place} = {};", self.each(program.parallel()), self.name(program.stores[*n].value));
        }
        self.write_next_state(&program.loops[0].state, program.parallel(), None);
        put!(self, "}}");

        if outputs.iter().any(|(.., transposed)| transposed.is_some()) {
            put!(self, "BARRIER();");
        }
        for (n, place, transposed) in &outputs {
            match transposed {
                Some(store) => put!(
                    self,
                    "{each_step}if (out{n}_starts[first_lane + k{axis}] >= 0) {} = out{n}{shared};",
                    element(store)
                ),
                None => self.write_store_of(*n, place),
            }
        }
    }
}
