//! The program itself in C: its parameters, `compute_one` for an element and `compute_pack` for
//! `LANES` of them. Both write the stores and hand the ending's values to the skeleton.

use super::{Shape, emit, functions};
use crate::dtype::DType;
use crate::program::{Code, Ending, Instr, Layout, Program};

/// The parameters that follow a view's buffer.
const VIEW_FIELDS: [(&str, &str); 3] = [("long", "at"), ("long", "step"), ("ulong", "len")];

/// How many of [`VIEW_FIELDS`] the kernel takes for an instruction that reads a view.
pub(in crate::opencl) fn view_fields(code: &Code, layout: Layout) -> Option<usize> {
    match code {
        Code::Load if layout == Layout::Strided => Some(2),
        Code::Load | Code::Broadcast => Some(1),
        Code::Source => Some(VIEW_FIELDS.len()),
        _ => None,
    }
}

fn view_parameters(element: &str, name: &str, fields: usize) -> Vec<(String, String)> {
    let fields =
        VIEW_FIELDS[..fields].iter().map(|(kind, field)| (format!("{kind} "), format!("{name}_{field}")));
    std::iter::once((format!("global {element} *"), name.to_owned())).chain(fields).collect()
}

/// The types and names of an instruction's parameters.
fn inputs(id: usize, instr: &Instr, layout: Layout) -> Vec<(String, String)> {
    let element = instr.dtype.c_name();
    if let Some(fields) = view_fields(&instr.code, layout) {
        return view_parameters(&format!("const {element}"), &format!("in{id}"), fields);
    }
    if instr.code == Code::Constant {
        return vec![(format!("{element} "), format!("x{id}"))];
    }
    let words = ["start", "step", "seed"].into_iter().take(instr.code.inputs());
    words.map(|word| ("ulong ".to_owned(), format!("in{id}_{word}"))).collect()
}

fn names(parameters: Vec<(String, String)>) -> String {
    parameters.into_iter().map(|(_, name)| name).collect::<Vec<_>>().join(", ")
}

/// An unsigned type that covers `lanes` elements.
fn pack_type(dtype: DType, lanes: usize) -> String {
    match dtype.size() * lanes {
        1 => "uchar".to_owned(),
        2 => "ushort".to_owned(),
        4 => "uint".to_owned(),
        bytes => format!("uint{}", bytes / 4),
    }
}

pub(super) fn write(source: &mut String, program: &Program, shape: &Shape) {
    let instrs = program.instrs.iter().enumerate();
    let mut parameters: Vec<_> = instrs.flat_map(|(id, instr)| inputs(id, instr, program.layout)).collect();
    for &id in &program.stores {
        parameters.extend(view_parameters(program.dtype(id).c_name(), &format!("store{id}"), 0));
    }
    if program.ending == Ending::Assign {
        parameters.extend(view_parameters(program.value_dtype(0).c_name(), "target", VIEW_FIELDS.len()));
    }
    let declarations: Vec<_> = parameters.iter().map(|(kind, name)| format!("{kind}{name}")).collect();
    emit!(source, "\n#define PARAMETERS {}", declarations.join(", "));
    emit!(source, "#define ARGUMENTS {}", names(parameters));

    for (n, &id) in program.values.iter().enumerate() {
        emit!(source, "typedef {} Value{n};", program.dtype(id).c_name());
    }
    if let Ending::Scan(_) = program.ending {
        emit!(source, "typedef {} Value0Pack;", pack_type(program.value_dtype(0), shape.lanes));
    }
    Function { program, lanes: 1, packed: false }.write(source, "compute_one");
    if !matches!(program.ending, Ending::Scatter | Ending::Distribute) {
        Function { program, lanes: shape.lanes, packed: shape.packed }.write(source, "compute_pack");
    }
}

struct Function<'a> {
    program: &'a Program,
    lanes: usize,
    packed: bool,
}

impl Function<'_> {
    /// All loads come before all stores, so that they are in flight together, and so that a store
    /// may be the buffer of a load.
    fn write(&self, source: &mut String, name: &str) {
        let program = self.program;
        let assigned = program.ending == Ending::Assign;
        let handed_on = if assigned { &[][..] } else { &program.values };
        let values: String = (0..handed_on.len()).map(|n| format!(", Value{n} *value{n}")).collect();
        emit!(source, "\nFUNCTION void {name}(PARAMETERS, long i{values}) {{");

        for (id, instr) in program.instrs.iter().enumerate() {
            self.write_input(source, id, instr);
        }
        let mut outputs: Vec<_> =
            program.stores.iter().map(|&id| (id, format!("store{id}"), self.element().to_owned())).collect();
        if assigned {
            outputs.push((program.values[0], "target".to_owned(), self.position("target")));
        }
        for (id, buffer, _) in &outputs {
            emit!(source, "    {} {buffer}_pack;", self.pack(program.dtype(*id)));
        }

        emit!(source, "    {} {{", self.each_lane());
        for (id, instr) in program.instrs.iter().enumerate() {
            if let Some(value) = self.value(id, instr) {
                emit!(source, "        const {} x{id} = {value};", instr.dtype.c_name());
            }
        }
        outputs.iter().for_each(|(id, buffer, _)| emit!(source, "        {buffer}_pack.lane[k] = x{id};"));
        handed_on.iter().enumerate().for_each(|(n, id)| emit!(source, "        value{n}[k] = x{id};"));
        emit!(source, "    }}");

        for (id, buffer, position) in &outputs {
            let (memory, pack) = self.access(program.dtype(*id), buffer, position);
            self.write_move(source, &memory, &pack);
        }
        emit!(source, "}}");
    }

    fn write_input(&self, source: &mut String, id: usize, instr: &Instr) {
        let (name, element, lanes) = (format!("in{id}"), instr.dtype.c_name(), self.lanes);
        match instr.code {
            Code::Load => {
                emit!(source, "    {} {name}_pack;", self.pack(instr.dtype));
                let (memory, pack) = self.access(instr.dtype, &name, &self.position(&name));
                self.write_move(source, &pack, &memory);
            }
            Code::Broadcast => emit!(source, "    const {element} x{id} = {name}[{name}_at];"),
            Code::Random => {
                emit!(source, "    {} {name}_pack;", self.pack(instr.dtype));
                let positions = format!("{name}_start + i * {name}_step, SPACING * {name}_step");
                emit!(source, "    draw_{element}({name}_pack.lane, {lanes}, {positions}, {name}_seed);");
            }
            _ => {}
        }
    }

    /// An instruction's value in lane `k`, unless it is the same in all.
    fn value(&self, id: usize, instr: &Instr) -> Option<String> {
        let program = self.program;
        let operand = |&id: &u8| match &program.instrs[usize::from(id)] {
            source if source.code == Code::Source => names(inputs(id.into(), source, program.layout)),
            _ => format!("x{id}"),
        };
        match instr.code {
            Code::Broadcast | Code::Constant | Code::Source => None,
            Code::Load | Code::Random => Some(format!("in{id}_pack.lane[k]")),
            Code::Index => Some(format!("in{id}_start + (i + k * SPACING) * in{id}_step")),
            Code::Apply(_) | Code::User(_) => {
                let operands: Vec<_> = instr.operands().iter().map(operand).collect();
                Some(format!("{}({})", functions::name(program, instr), operands.join(", ")))
            }
        }
    }

    fn each_lane(&self) -> String {
        format!("UNROLL for (int k = 0; k < {}; k++)", self.lanes)
    }

    fn pack(&self, dtype: DType) -> String {
        let bits =
            if self.packed { format!(" {} bits;", pack_type(dtype, self.lanes)) } else { String::new() };
        format!("union {{ {} lane[{}];{bits} }}", dtype.c_name(), self.lanes)
    }

    /// The element that a load or store starts at.
    fn element(&self) -> &'static str {
        if self.packed { "i" } else { "(i + k * SPACING)" }
    }

    /// Where that element of a view lies in its buffer.
    fn position(&self, view: &str) -> String {
        match self.program.layout {
            Layout::Strided => format!("{view}_at + {} * {view}_step", self.element()),
            _ => format!("{view}_at + {}", self.element()),
        }
    }

    /// The two sides of a load or store: in memory, and in the buffer's pack.
    fn access(&self, dtype: DType, buffer: &str, position: &str) -> (String, String) {
        if self.packed {
            let bits = pack_type(dtype, self.lanes);
            (format!("*(global {bits} *)({buffer} + {position})"), format!("{buffer}_pack.bits"))
        } else {
            (format!("{buffer}[{position}]"), format!("{buffer}_pack.lane[k]"))
        }
    }

    fn write_move(&self, source: &mut String, to: &str, from: &str) {
        let repeat = if self.packed { String::new() } else { self.each_lane() + " " };
        emit!(source, "    {repeat}{to} = {from};");
    }
}
