//! A program's own loops in C, which carry a state from iteration to iteration.

use super::body::{Writer, put};
use crate::ir::{Axes, Id, Loop, Statement};

/// An element that has passed so many tests is likely to pass many more.
const PROBATION: usize = 16;

impl Writer<'_> {
    /// With several elements, those whose test has failed wait for the others.
    pub fn write_iterations(&mut self, number: usize) {
        let (program, nest) = (self.program, self.nest.clone());
        let Loop { iterations, state, test, .. } = &program.loops[number];
        let axes = state.iter().fold(Axes::NONE, |axes, &(id, _)| axes | self.varies(id));
        let (each, waits) = (self.each(axes), test.is_some() && self.is_wide(axes));
        let (is_on, any) = (format!("is_on{number}{}", self.subscripts(axes)), format!("any{number}"));
        if waits {
            put!(self, "int {any} = 1, is_on{number}{};", self.sizes(axes));
            put!(self, "{each}{is_on} = 1;");
        }
        let is_innermost =
            !nest.iterations[number].iter().any(|statement| matches!(statement, Statement::Repeat(_)));
        let unrolled = if is_innermost { self.schedule.loop_nest().unrolled_iterations } else { 1 };
        put!(
            self,
            "IN_ORDER UNROLL_BY({}) for ({} left{number} = x{iterations}; left{number} != 0{}; left{number}--) {{",
            if test.is_some() { 1 } else { unrolled },
            program.dtype(*iterations).c_name(),
            if waits { format!(" && {any}") } else { String::new() }
        );
        if let Some(test) = test.filter(|_| unrolled > 1 && !waits) {
            self.write_hopeful_iterations(number, test, unrolled);
        }
        self.write_body(&nest.iterations[number]);
        match *test {
            Some(test) if waits => {
                put!(self, "{any} = 0;");
                put!(self, "{each}{any} |= {is_on} &= {};", self.name(test));
            }
            Some(test) => put!(self, "if (!{}) break;", self.name(test)),
            None => {}
        }
        self.write_next_state(state, axes, waits.then_some(&is_on));
        put!(self, "}}");
    }

    /// A way out of each iteration costs a light body half its speed. So iterations run in blocks that have
    /// none, and a block in which a test has failed is taken back.
    fn write_hopeful_iterations(&mut self, number: usize, test: Id, block: usize) {
        let (program, nest, left) = (self.program, self.nest.clone(), format!("left{number}"));
        let Loop { iterations, state, .. } = &program.loops[number];
        put!(
            self,
            "if (x{iterations} - {left} == {PROBATION}) IN_ORDER ROLLED for (; {left} > {block}; {left} -= {block}) {{"
        );
        state.iter().for_each(|&(id, _)| put!(self, "const {} old{id} = x{id};", program.dtype(id).c_name()));
        put!(self, "bool has_held = true;");
        put!(self, "UNROLL for (int iteration = 0; iteration < {block}; iteration++) {{");
        self.write_body(&nest.iterations[number]);
        put!(self, "has_held &= x{test} != 0;");
        self.write_next_state(state, Axes::NONE, None);
        put!(self, "}}");
        put!(self, "if (!has_held) {{");
        state.iter().for_each(|(id, _)| put!(self, "x{id} = old{id};"));
        put!(self, "break;");
        put!(self, "}}");
        put!(self, "}}");
    }

    /// All the next values are read first. A scalar's cannot be a vector's.
    pub fn write_next_state(&mut self, state: &[(Id, Id)], axes: Axes, is_on: Option<&str>) {
        for is_wide in [true, false] {
            let parts: Vec<_> =
                state.iter().filter(|&&(id, _)| self.is_wide(self.varies(id)) == is_wide).collect();
            put!(self, "{}{{", if is_wide { self.each(axes) } else { String::new() });
            for &&(id, next) in &parts {
                let kept = is_on.filter(|_| is_wide).map(|is_on| format!("!{is_on} ? {} : ", self.name(id)));
                let (kind, kept) = (self.program.dtype(id).c_name(), kept.unwrap_or_default());
                put!(self, "const {kind} next{id} = {kept}{};", self.name(next));
            }
            parts.iter().for_each(|(id, _)| put!(self, "{} = next{id};", self.name(*id)));
            put!(self, "}}");
        }
    }
}
