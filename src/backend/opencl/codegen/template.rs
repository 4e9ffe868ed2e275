//! What every template in `kernels/` builds on: its constants, the launch's parameters, and functions that
//! compute parts of the program. A template calls each where it needs it, so views, a bias or a residual cost
//! no pass over memory.

use super::body::{Writer, put};
use super::functions::literal;
use crate::ir::order::{PIECE, PRODUCT_RUN};
use crate::ir::schedule::KernelKey;
use crate::ir::{Axes, Contraction, Id, Op};

impl Writer<'_> {
    /// `LEN` is the extent of the axis that the template works along, and `OUTER` counts the lanes.
    pub fn write_definitions(
        &mut self,
        constants: impl IntoIterator<Item = (&'static str, usize)>,
        along: usize,
    ) {
        for (name, value) in constants {
            put!(self, "#define {name} {value}");
        }
        let parameters = self.parameters();
        let declarations: Vec<_> = parameters.iter().map(|(kind, name)| format!("{kind}{name}")).collect();
        let names: Vec<_> = parameters.into_iter().map(|(_, name)| name).collect();
        put!(self, "#define PARAMETERS {}\n#define ARGUMENTS {}", declarations.join(", "), names.join(", "));
        put!(
            self,
            "#define LEN n{along}\n#define OUTER {}",
            count(self.program.parallel() - Axes::one(along))
        );
    }

    /// The same for a product or for segments, with their `Sum` type. Gives the name of its `mul_add`.
    pub fn write_sum_definitions(&mut self) -> String {
        let (program, schedule) = (self.program, self.schedule);
        let (sum, contraction, contracted) = program.contraction().expect("the program has a sum");
        let constants = [
            ("DEPTH", schedule.width(contracted)),
            ("RUN", if contraction == Contraction::Gemm { PRODUCT_RUN } else { PIECE }),
            ("IN_PIECES", usize::from(contraction == Contraction::SegmentedSum)),
            ("COARSENING", schedule.coarsening),
        ];
        self.write_definitions(constants, contracted);
        let add = self.operation(Op::Add, sum.dtype, 2);
        put!(self, "typedef {} Sum;\n#define ADD {add}", sum.dtype.c_name());
        put!(self, "#define IDENTITY {}", literal(Op::Add.identity(sum.dtype)));
        self.operation(Op::MulAdd, sum.dtype, 3)
    }

    /// A function for a [part](KernelKey::part) of a program with a contraction.
    pub fn write_part(
        &mut self,
        name: &str,
        values: &[Id],
        named: &[Option<usize>],
        along: Option<usize>,
        width: usize,
    ) {
        let whole = KernelKey { program: self.program.clone(), schedule: *self.schedule };
        let KernelKey { program, schedule } = whole.part(values, along, width);
        let mut writer = Writer::new(&program, &schedule);
        writer.write_function(name, named);
        put!(self, "{}", writer.finish().trim_end());
    }

    /// The function takes an index for each of the `named` axes, which may be missing. `outer` counts
    /// through the other parallel axes in row-major order.
    pub fn write_function(&mut self, name: &str, named: &[Option<usize>]) {
        let (program, nest) = (self.program, self.nest.clone());
        let indices = named.iter().enumerate().map(|(n, axis)| match axis {
            Some(axis) => format!(", Index i{axis}"),
            None => format!(", Index unused{n}"),
        });
        let values =
            (0..program.values.len()).map(|n| format!(", {} *value{n}", program.value_dtype(n).c_name()));
        let contracted = program.contraction().filter(|_| program.values.is_empty());
        let contracted =
            contracted.map(|(contraction, ..)| format!(", const {} *contracted", contraction.dtype.c_name()));
        let rest: String = indices.chain(values).chain(contracted).collect();
        put!(self, "\nFUNCTION void {name}(PARAMETERS, Index outer{rest}) {{");
        self.write_whole_axes();
        let mut others = program.lane_axes().that(|axis| !named.contains(&Some(axis)));
        while let Some(axis) = others.next_back() {
            if others.is_empty() {
                put!(self, "const Index i{axis} = outer;");
            } else {
                put!(self, "const Index i{axis} = outer % (Index)n{axis};");
                put!(self, "outer /= (Index)n{axis};");
            }
        }
        self.write_body(&nest.root);
        let along = named.iter().flatten().copied().collect::<Axes>().that(|axis| self.widths[axis] > 1);
        let subscript = along.max().map_or("0".to_owned(), |axis| format!("k{axis}"));
        for (n, &id) in program.values.iter().enumerate() {
            put!(self, "{}value{n}[{subscript}] = {};", self.each(along), self.name(id));
        }
        put!(self, "}}");
    }
}

/// The product of some axes' extents.
pub(super) fn count(axes: Axes) -> String {
    format!("({}1L)", axes.map(|axis| format!("n{axis} * ")).collect::<String>())
}
