//! A persistent kernel in C: a function for each phase, and the loops that call them.
//!
//! The numbers that a phase's own kernel would take as arguments lie in a table of words. Each loop has two there,
//! its iterations and how many lie between its tests. Each phase has one for its groups, and then its arguments.

use super::body::{Writer, put};
use super::functions::Use;
use super::{emit, functions, preamble};
use crate::dtype::DType;
use crate::ir::schedule::{Item, KernelKey, Limits, PersistentKey};
use crate::ir::{Code, Op};

pub(crate) fn generate_persistent(key: &PersistentKey, limits: Limits) -> String {
    let mut phases: Vec<&KernelKey> = Vec::new();
    key.phases().for_each(|phase| phases.extend((!phases.contains(&phase)).then_some(phase)));
    let programs: Vec<_> = phases.iter().map(|phase| &phase.program).collect();
    let mut source = preamble(&programs, &phases[0].schedule, limits);
    let products = programs.iter().filter_map(|program| program.contraction());
    functions::write_operations(
        &mut source,
        &programs,
        products.map(|(product, ..)| mul_add(product.dtype)).collect(),
    );
    emit!(source, "#define RESIDENT {}", u8::from(key.is_resident));
    source += include_str!("../../../../kernels/persistent.cl");

    let (mut words, mut members) = (Vec::new(), String::new());
    for (n, KernelKey { program, schedule }) in phases.iter().enumerate() {
        let mut writer = Writer::new(program, schedule);
        words.push(writer.write_phase(n));
        members += &format!(" Local{n} of{n};");
        source += &writer.finish();
    }
    let mut writer = Writer::new(&phases[0].program, &phases[0].schedule);
    let buffers: String = (0..key.buffers).map(|n| format!("global char *b{n}, ")).collect();
    put!(
        writer,
        "\nKERNEL loop({buffers}constant long *words, volatile global uint *control, ulong iterations) {{"
    );
    put!(writer, "local union {{{members} }} shared;");
    writer.write_items(key, |phase| phases.iter().position(|known| *known == phase).map(|n| (n, words[n])));
    put!(writer, "}}");
    source + &writer.finish()
}

fn mul_add(dtype: DType) -> Use {
    Use::on(Op::MulAdd, dtype, 3)
}

/// Where a number of this many bytes starts, after so many words of the table.
pub(crate) fn aligned(words: usize, bytes: usize) -> usize {
    words.next_multiple_of(bytes.div_ceil(8))
}

impl Writer<'_> {
    /// Gives how many words the phase has in the table.
    fn write_phase(&mut self, number: usize) -> usize {
        let (program, nest, mut parameters) = (self.program, self.nest.clone(), self.parameters());
        if program.sink.is_some() {
            parameters.push((format!("global {} *", program.value_dtype(1).c_name()), "out".to_owned()));
            parameters
                .extend(["out_at", "out_step", "out_len"].map(|name| ("long ".to_owned(), name.to_owned())));
        }
        let (pointers, numbers): (Vec<_>, Vec<_>) =
            parameters.into_iter().partition(|(kind, _)| kind.ends_with('*'));
        put!(self, "\ntypedef struct {{ {} int unused; }} Local{number};", self.local_arrays().join(" "));
        let untyped: String =
            pointers.iter().map(|(_, name)| format!("global char *{name}_bytes, ")).collect();
        put!(
            self,
            "FUNCTION void phase{number}({untyped}constant long *words, int group, local Local{number} *shared) {{"
        );
        pointers.iter().for_each(|(kind, name)| put!(self, "{kind}{name} = ({kind}){name}_bytes;"));
        let mut words = 1;
        for (kind, name) in numbers {
            let bytes = if matches!(kind.trim(), "double2" | "ulong2") { 16 } else { 8 };
            words = aligned(words, bytes);
            put!(self, "const {kind}{name} = *(constant {kind}*)(words + {words});");
            words += bytes / 8;
        }
        self.local_prefix = "shared->";
        self.write_cells(|writer| {
            writer.write_body(&nest.root);
            if let [index, element] = program.values[..] {
                put!(writer, "if (x{index} < (ulong)out_len) AT(out, x{index}) = x{element};");
            }
        });
        put!(self, "}}");
        aligned(words, 16)
    }

    /// One element of a product of one run.
    pub fn write_serial_product(&mut self, axis: usize) {
        let (program, nest) = (self.program, self.nest.clone());
        let id = program
            .instrs
            .iter()
            .position(|instr| matches!(instr.code, Code::Contract(_)))
            .expect("it has a product");
        let (dtype, factors) = (program.instrs[id].dtype, program.instrs[id].operands());
        put!(self, "{} x{id} = 0;", dtype.c_name());
        put!(self, "IN_ORDER UNROLL_BY(16) for (Index i{axis} = 0; i{axis} < (Index)n{axis}; i{axis}++) {{");
        self.write_body(&nest.bodies[axis]);
        put!(self, "x{id} = {}(x{}, x{}, x{id});", mul_add(dtype).name(), factors[0], factors[1]);
        put!(self, "}}");
    }

    /// `function` gives a phase's number, and its words.
    fn write_items(&mut self, key: &PersistentKey, function: impl Fn(&KernelKey) -> Option<(usize, usize)>) {
        self.write_cpu_guard();
        put!(self, "REGISTER();");
        let (mut at, mut loops) = (0, Vec::new());
        for item in &key.items {
            match item {
                Item::Phase { key: phase, buffers } => {
                    let (number, words) = function(phase).expect("each phase has a function");
                    let inputs = phase.program.instrs.iter().filter_map(|instr| match instr.code {
                        Code::Load(access) => Some(access.first_of_buffer.is_none()),
                        Code::Source { .. } => Some(true),
                        _ => None,
                    });
                    let passed =
                        buffers.iter().zip(inputs.chain(std::iter::repeat(true))).filter(|pair| pair.1);
                    let passed: String = passed.map(|(buffer, _)| format!("b{buffer}, ")).collect();
                    put!(self, "EACH_GROUP(words[{at}]) {{");
                    put!(self, "phase{number}({passed}words + {at}, group, &shared.of{number});");
                    if phase.schedule.reducers() > 1 {
                        put!(self, "BARRIER();");
                    }
                    put!(self, "}}");
                    put!(self, "SYNC();");
                    at += words;
                }
                Item::Barrier => put!(self, "MEET();"),
                Item::Begin => {
                    let count =
                        if at == 0 { "rank < 0 ? 0 : iterations".to_owned() } else { format!("words[{at}]") };
                    put!(
                        self,
                        "IN_ORDER ROLLED for (ulong left{at} = {count}, untested{at} = left{at} % (uint)words[{}]; left{at} != 0; left{at}--) {{",
                        at + 1
                    );
                    loops.push(at);
                    at += 2;
                }
                Item::End { swaps, test } => {
                    let own = loops.pop().expect("a loop has begun");
                    for [a, b] in swaps {
                        put!(self, "{{ global char *other = b{a}; b{a} = b{b}; b{b} = other; }}");
                    }
                    if let Some(test) = test {
                        put!(
                            self,
                            "untested{own} = (untested{own} == 0 ? words[{}] : untested{own}) - 1;",
                            own + 1
                        );
                        put!(self, "if (untested{own} == 0) {{");
                        put!(self, "const bool goes_on = *b{test};");
                        // Nothing may overwrite the test until all have read it.
                        put!(self, "SYNC(); MEET();");
                        put!(self, "if (!goes_on) break;");
                        put!(self, "}}");
                    }
                    put!(self, "}}");
                }
            }
        }
        put!(self, "DEPART();");
    }
}
