//! A program's statements in C.
//!
//! Instruction 5 is `x5`. Where a work-item holds several elements of it, they lie in `x5_elements`, with a
//! subscript `k2` for each such axis 2, and `x5` is one of them inside a loop over those subscripts.
//! `i2` is the index of the first element along that axis, and `n2` its extent.

use std::rc::Rc;

use super::functions::{self, Use};
use crate::dtype::DType;
use crate::ir::schedule::{Cached, Schedule, Template};
use crate::ir::{Axes, Code, Id, Nest, Op, Program, Statement};
use crate::shape::MAX_AXES;
use crate::sorting::sort_by_number;

/// From this width on, a loop over the elements repays a request for a CPU's widest vectors.
const VECTORISED: usize = 8;

pub(super) struct Writer<'a> {
    pub program: &'a Program,
    pub schedule: &'a Schedule,
    pub nest: Rc<Nest>,
    /// The width of each axis in the code being written. At a ragged end it is 1.
    pub widths: [usize; MAX_AXES],
    /// For each instruction with several elements, the expression for the current one.
    pub element_names: Vec<String>,
    /// The operations that a template calls.
    pub called: Vec<Use>,
    /// What leads to the arrays in local memory.
    pub local_prefix: &'static str,
    text: String,
    depth: usize,
}

/// Appends a formatted line to a [`Writer`].
macro_rules! put {
    ($writer:expr, $($line:tt)+) => {{
        let line = $crate::backend::opencl::codegen::line(format_args!($($line)+));
        $writer.push_line(line);
    }};
}
pub(super) use put;

impl<'a> Writer<'a> {
    pub fn new(program: &'a Program, schedule: &'a Schedule) -> Self {
        let serial = program.contraction().filter(|_| matches!(schedule.template, Template::Loops(_)));
        let loops = schedule.loops(program) | serial.map(|(.., axis)| axis).into_iter().collect();
        Self {
            program,
            schedule,
            nest: Rc::new(Nest::new(program, loops)),
            widths: std::array::from_fn(|axis| schedule.width(axis)),
            element_names: vec![String::new(); program.instrs.len()],
            called: Vec::new(),
            local_prefix: "",
            text: String::new(),
            depth: 0,
        }
    }

    /// Indents by the braces at the ends of lines.
    #[inline(never)]
    pub fn push_line(&mut self, line: String) {
        self.depth -= usize::from(line.starts_with('}'));
        self.text.extend(["    ".repeat(self.depth).as_str(), &line]);
        self.depth += usize::from(line.ends_with("{\n"));
    }

    pub fn finish(self) -> String {
        self.text
    }

    /// The name of an operation's function, for a template to call.
    pub fn operation(&mut self, op: Op, dtype: DType, arity: usize) -> String {
        let used = Use::on(op, dtype, arity);
        let name = used.name();
        self.called.push(used);
        name
    }

    pub fn varies(&self, id: Id) -> Axes {
        self.nest.varies[usize::from(id)]
    }

    /// Those of these axes that are wider than 1, outermost first.
    pub fn dimensions(&self, axes: Axes) -> Vec<usize> {
        let mut dimensions: Vec<_> = axes.filter(|&axis| self.widths[axis] > 1).collect();
        sort_by_number(&mut dimensions, |&axis| {
            (self.schedule.is_for_cpu() && self.widths[axis] > VECTORISED).into()
        });
        dimensions
    }

    /// Loops over the elements of these axes, to put before a statement.
    pub fn each(&self, axes: Axes) -> String {
        let dimensions = self.dimensions(axes);
        let each = |&axis: &usize| {
            let is_long = self.widths[axis] > VECTORISED;
            let hint = if !is_long {
                "UNROLL_FEW"
            } else if Some(&axis) == dimensions.last() {
                "EACH_ELEMENT"
            } else {
                "UNROLL"
            };
            format!("{hint} for (int k{axis} = 0; k{axis} < {}; k{axis}++) ", self.widths[axis])
        };
        dimensions.iter().map(each).collect()
    }

    pub fn sizes(&self, axes: Axes) -> String {
        self.dimensions(axes).iter().map(|&axis| format!("[{}]", self.widths[axis])).collect()
    }

    pub fn subscripts(&self, axes: Axes) -> String {
        self.dimensions(axes).iter().map(|axis| format!("[k{axis}]")).collect()
    }

    pub fn is_wide(&self, axes: Axes) -> bool {
        axes.into_iter().any(|axis| self.widths[axis] > 1)
    }

    /// An instruction's value in the current elements.
    pub fn name(&self, id: Id) -> String {
        if self.is_wide(self.varies(id)) {
            self.element_names[usize::from(id)].clone()
        } else {
            format!("x{id}")
        }
    }

    /// Declares a variable for an instruction's elements, or for its one value.
    pub fn declare(&mut self, id: Id) {
        let (element, axes) = (self.program.dtype(id).c_name(), self.varies(id));
        let suffix = if self.is_wide(axes) { "_elements" } else { "" };
        put!(self, "{element} x{id}{suffix}{};", self.sizes(axes));
        self.element_names[usize::from(id)] = format!("x{id}{suffix}{}", self.subscripts(axes));
    }

    pub fn write_body(&mut self, statements: &[Statement]) {
        let program = self.program;
        let is_computed = |statement: &Statement| match *statement {
            Statement::Value(id) => {
                matches!(program.instr(id).code, Code::Apply(_) | Code::User(_)).then_some(id)
            }
            _ => None,
        };
        let mut rest = statements;
        while let Some(&statement) = rest.first() {
            let dimensions_of = |id| self.dimensions(self.varies(id));
            let mut run: Vec<_> = rest.iter().map_while(is_computed).collect();
            run.truncate(run.iter().take_while(|&&id| dimensions_of(id) == dimensions_of(run[0])).count());
            rest = &rest[run.len().max(1)..];
            match statement {
                _ if !run.is_empty() => self.write_run(&run),
                Statement::Value(id) => match program.instr(id).code {
                    Code::Load(access) => self.write_load(id, access),
                    Code::Index(access) => self.write_index(id, access),
                    Code::Random(access) => self.write_draw(id, access),
                    Code::Reduce(op, axis) => self.write_unrolled_reduction(id, op, axis.into()),
                    Code::Contract(_) => {
                        let subscript = self
                            .dimensions(self.varies(id))
                            .pop()
                            .map_or("0".to_owned(), |axis| format!("k{axis}"));
                        self.declare(id);
                        put!(
                            self,
                            "{}{} = contracted[{subscript}];",
                            self.each(self.varies(id)),
                            self.name(id)
                        );
                    }
                    Code::Carried { .. } | Code::Last(_) => {
                        self.declare(id);
                        put!(
                            self,
                            "{}{} = {};",
                            self.each(self.varies(id)),
                            self.name(id),
                            self.name(program.instr(id).operands()[0])
                        );
                    }
                    // The rest are parameters.
                    _ => {}
                },
                Statement::Store(n) => self.write_store(n),
                Statement::Loop(axis) => self.write_loop(axis),
                Statement::Repeat(number) => match program.scanned().filter(|_| number == 0) {
                    Some(axis) => self.write_scan(axis),
                    None => self.write_iterations(number),
                },
            }
        }
    }

    /// Operations with the same widths share a loop, and only what is used after it gets an array. With loops
    /// of their own for `/` and `sqrt`, NVIDIA's compiler makes an Adam step 2.6 times as slow.
    fn write_run(&mut self, run: &[Id]) {
        let (program, axes) = (self.program, self.varies(run[0]));
        let is_used_later = |id: &Id| {
            let users = (0..=Id::MAX).zip(&program.instrs).filter(|(user, _)| !run.contains(user));
            users
                .flat_map(|(_, user)| user.operands())
                .copied()
                .chain(program.outputs())
                .any(|used| used == *id)
        };
        let (is_wide, mut named) = (self.is_wide(axes), run.to_vec());
        let kept: Vec<_> = run.iter().copied().filter(|id| is_wide && is_used_later(id)).collect();
        kept.iter().for_each(|&id| self.declare(id));
        if is_wide {
            put!(self, "{}{{", self.each(axes));
        }
        for &id in run {
            let instr = program.instr(id);
            for &operand in instr.operands() {
                if is_wide && self.is_wide(self.varies(operand)) && !named.contains(&operand) {
                    named.push(operand);
                    put!(
                        self,
                        "const {} x{operand} = {};",
                        program.dtype(operand).c_name(),
                        self.name(operand)
                    );
                }
            }
            let argument = |&id: &Id| match program.instr(id).code {
                Code::Source { is_consecutive: true } => format!("in{id}, in{id}_at, 1, in{id}_len"),
                Code::Source { .. } => format!("in{id}, in{id}_at, in{id}_step, in{id}_len"),
                _ if is_wide => format!("x{id}"),
                _ => self.name(id),
            };
            let arguments: Vec<_> = instr.operands().iter().map(argument).collect();
            let computed = format!("{}({})", functions::name(program, instr), arguments.join(", "));
            let place =
                |axis: u8, room| format!("cached[slot * {room} + i{axis} + {}]", self.subscript(axis.into()));
            let value = match self.schedule.loop_nest().cached {
                Some(Cached { written, room, .. }) if written.0 == id => {
                    format!("{} = {computed}", place(written.1, room))
                }
                Some(Cached { read, room, .. }) if read.0 == id => place(read.1, room),
                _ => computed,
            };
            put!(self, "const {} x{id} = {value};", instr.dtype.c_name());
        }
        kept.iter().for_each(|&id| put!(self, "{} = x{id};", self.name(id)));
        if is_wide {
            put!(self, "}}");
        }
    }

    /// Writes code in which these axes have a width of 1.
    pub fn with_width_one(&mut self, axes: Axes, write: impl FnOnce(&mut Self)) {
        let widths = self.widths;
        axes.for_each(|axis| self.widths[axis] = 1);
        write(self);
        self.widths = widths;
    }
}
