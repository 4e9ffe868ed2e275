//! The program itself in C: its parameters, `compute_one` for an element and `compute_pack` for
//! `LANES` of them. Both write the stores and hand the ending's values to the skeleton.

use super::{Shape, emit, functions};
use crate::backend::PACK_BYTES;
use crate::dtype::DType;
use crate::program::order::RUN;
use crate::program::{Code, Ending, Instr, Layout, Program, Step};

/// The parameters that follow a view's buffer.
const VIEW_FIELDS: [(&str, &str); 3] = [("long", "at"), ("long", "step"), ("ulong", "len")];

/// How many of [`VIEW_FIELDS`] the kernel takes for an instruction that reads a view.
pub(in crate::opencl) fn view_fields(code: &Code, layout: Layout) -> Option<usize> {
    match code {
        Code::Load => Some(match layout {
            Layout::Whole => 0,
            Layout::Consecutive => 1,
            Layout::Strided => 2,
        }),
        Code::Broadcast => Some(1),
        Code::Source(_) => Some(VIEW_FIELDS.len()),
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
    let names: Vec<_> = parameters.into_iter().map(|(_, name)| name).collect();
    emit!(source, "#define ARGUMENTS {}", names.join(", "));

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
        let (assigned, handed_on) = program.values.split_at(usize::from(program.ending == Ending::Assign));
        let values: String = (0..handed_on.len()).map(|n| format!(", Value{n} *value{n}")).collect();
        emit!(source, "\nFUNCTION void {name}(PARAMETERS, long i{values}) {{");

        for (id, instr) in program.instrs.iter().enumerate() {
            self.write_input(source, id, instr);
        }
        let stores = program.stores.iter().map(|&id| (id, format!("store{id}"), Layout::Whole));
        let targets = assigned.iter().map(|&id| (id, "target".to_owned(), program.layout));
        let outputs: Vec<_> = stores.chain(targets).collect();
        for (id, buffer, _) in &outputs {
            self.declare_pack(source, program.dtype(*id), buffer);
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

        for (id, buffer, layout) in &outputs {
            if self.packed && *layout == Layout::Consecutive {
                let bits = pack_type(program.dtype(*id), self.lanes);
                emit!(
                    source,
                    "    if ({buffer}_at % LANES == 0) *(global {bits} *)({buffer} + {buffer}_at + i) = {buffer}_pack.bits; else"
                );
            }
            let (repeat, memory, pack) = self.access(program.dtype(*id), buffer, *layout);
            emit!(source, "    {repeat}{memory} = {pack};");
        }
        emit!(source, "}}");
    }

    fn write_input(&self, source: &mut String, id: usize, instr: &Instr) {
        let (name, element, lanes) = (format!("in{id}"), instr.dtype.c_name(), self.lanes);
        if matches!(instr.code, Code::Load | Code::Random) {
            self.declare_pack(source, instr.dtype, &name);
        }
        let is_shifted = self.packed && self.program.layout == Layout::Consecutive;
        match instr.code {
            Code::Load if is_shifted && lanes * instr.dtype.size() == PACK_BYTES => {
                emit!(
                    source,
                    "    {name}_pack.bits = load_unaligned({name}, {name}_at + i, sizeof({element}));"
                );
            }
            Code::Load => {
                let (repeat, memory, pack) = self.access(instr.dtype, &name, self.program.layout);
                emit!(source, "    {repeat}{pack} = {memory};");
                if lanes > 1 && !self.packed && self.program.layout != Layout::Strided {
                    let offset = if self.program.layout == Layout::Whole {
                        String::new()
                    } else {
                        format!(" + {name}_at")
                    };
                    emit!(source, "    PREFETCH({name}{offset} + i);");
                }
            }
            Code::Broadcast => emit!(source, "    const {element} x{id} = {name}[{name}_at];"),
            Code::Random => {
                let positions = format!("{name}_start + i * {name}_step, SPACING * {name}_step");
                emit!(source, "    draw_{element}({name}_pack.lane, {lanes}, {positions}, {name}_seed);");
            }
            _ => {}
        }
    }

    /// An instruction's value in lane `k`, unless it is the same in all.
    fn value(&self, id: usize, instr: &Instr) -> Option<String> {
        let program = self.program;
        let step = |id: usize, step| if step == Step::One { "1".to_owned() } else { format!("in{id}_step") };
        let operand = |&id: &u8| match program.instrs[usize::from(id)].code {
            Code::Source(stride) => format!("in{id}, in{id}_at, {}, in{id}_len", step(id.into(), stride)),
            _ => format!("x{id}"),
        };
        match instr.code {
            Code::Broadcast | Code::Constant | Code::Source(_) => None,
            Code::Load | Code::Random => Some(format!("in{id}_pack.lane[k]")),
            Code::Index(stride) => Some(format!("in{id}_start + (i + k * SPACING) * {}", step(id, stride))),
            Code::Apply(_) | Code::User(_) => {
                let operands: Vec<_> = instr.operands().iter().map(operand).collect();
                Some(format!("{}({})", functions::name(program, instr), operands.join(", ")))
            }
        }
    }

    fn each_lane(&self) -> String {
        // Only a CPU's full packs repay a request for its widest vectors.
        let hint = if self.lanes > RUN { "EACH_LANE" } else { "UNROLL" };
        format!("{hint} for (int k = 0; k < {}; k++)", self.lanes)
    }

    fn declare_pack(&self, source: &mut String, dtype: DType, buffer: &str) {
        let bits =
            if self.packed { format!(" {} bits;", pack_type(dtype, self.lanes)) } else { String::new() };
        emit!(source, "    union {{ {} lane[{}];{bits} }} {buffer}_pack;", dtype.c_name(), self.lanes);
    }

    /// A load or store: any loop around it, its side in memory, and its side in the buffer's pack.
    fn access(&self, dtype: DType, buffer: &str, layout: Layout) -> (String, String, String) {
        let position = |element: &str| match layout {
            Layout::Whole => element.to_owned(),
            Layout::Consecutive => format!("{buffer}_at + {element}"),
            Layout::Strided => format!("{buffer}_at + {element} * {buffer}_step"),
        };
        if self.packed && layout == Layout::Whole {
            let memory =
                format!("*(global {} *)({buffer} + {})", pack_type(dtype, self.lanes), position("i"));
            return (String::new(), memory, format!("{buffer}_pack.bits"));
        }
        let memory = format!("{buffer}[{}]", position("(i + k * SPACING)"));
        (self.each_lane() + " ", memory, format!("{buffer}_pack.lane[k]"))
    }
}
