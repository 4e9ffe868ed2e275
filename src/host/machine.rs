//! Runs a program's instructions over one block of elements at a time.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::block::Block;
use super::loops::{self, Loop, Operands};
use super::random;
use super::scalar::Source;
use crate::backend::{Input, Launch, View};
use crate::dtype::with_bits;
use crate::error::{Result, error};
use crate::program::order::ROW;
use crate::program::{Code, Ending, Id, Instr, Program};

/// The most elements in a block. A few blocks fit in the first-level cache.
pub(super) const BLOCK: usize = ROW;

/// A program with its loops looked up and its registers assigned.
pub(super) struct Compiled {
    pub program: Program,
    /// The operation of a reduction or scan.
    pub fold: Option<Loop>,
    steps: Vec<Step>,
    registers: usize,
}

struct Step {
    apply: Option<Loop>,
    first_input: usize,
    register: usize,
}

impl Compiled {
    pub fn new(program: &Program) -> Result<Self> {
        let find = |op, first, result| {
            loops::find(op, first, result)
                .ok_or_else(|| error!(Unsupported, "{} is not defined for {}", op.name(), first.name()))
        };
        let mut compiled = Self { program: program.clone(), fold: None, steps: Vec::new(), registers: 0 };
        if let Ending::Reduce(op) | Ending::Scan(op) = program.ending {
            compiled.fold = Some(find(op, program.value_dtype(0), program.value_dtype(0))?);
        }
        let (mut free, mut first_input) = (Vec::new(), 0);
        for (id, instr) in program.instrs.iter().enumerate() {
            let apply = match &instr.code {
                Code::Apply(op) => Some(find(*op, program.dtype(instr.operands()[0]), instr.dtype)?),
                Code::User(function) => {
                    return Err(error!(
                        Unsupported,
                        "the function {:?} is OpenCL C, which the host cannot run", function.name
                    ));
                }
                _ => None,
            };
            let reused = if is_constant(instr) { None } else { free.pop() };
            let register = reused.unwrap_or(compiled.registers);
            compiled.registers += usize::from(reused.is_none());
            compiled.steps.push(Step { apply, first_input, register });
            first_input += instr.code.inputs();
            for &operand in instr.operands() {
                let register = compiled.steps[usize::from(operand)].register;
                if !is_needed_after(program, operand, id) && !free.contains(&register) {
                    free.push(register);
                }
            }
        }
        Ok(compiled)
    }
}

/// Whether the instruction's register is filled once and serves every block.
fn is_constant(instr: &Instr) -> bool {
    matches!(instr.code, Code::Constant | Code::Broadcast)
}

fn is_needed_after(program: &Program, id: Id, step: usize) -> bool {
    is_constant(&program.instrs[usize::from(id)])
        || program.stores.contains(&id)
        || program.values.contains(&id)
        || program.instrs[step + 1..].iter().any(|instr| instr.operands().contains(&id))
}

/// A view's elements, for a launch that only reads it.
pub(super) fn source<B: Pod>(view: &View) -> Source<'_, B> {
    let block: &Block = view.buffer.memory();
    // SAFETY: a launch writes to an input only if that is a whole `Load`, which does not come here.
    Source { buffer: unsafe { block.slice(0..block.len::<B>()) }, view }
}

/// One thread's registers.
pub(super) struct Machine<'a> {
    compiled: &'a Compiled,
    launch: &'a Launch<'a>,
    registers: Block,
    /// Where each instruction's elements are computed, if not in its register.
    direct: Vec<Option<&'a Block>>,
    /// Where each instruction's elements of the current block lie.
    results: Vec<*const [u8]>,
    /// Bytes from one register to the next.
    spacing: usize,
}

impl<'a> Machine<'a> {
    pub fn new(compiled: &'a Compiled, launch: &'a Launch<'a>) -> Self {
        let program = &compiled.program;
        let widest = program.instrs.iter().map(|instr| instr.dtype.size()).max().unwrap_or(1);
        let spacing = (launch.len.min(BLOCK) * widest).next_multiple_of(64);
        let registers = Block::new(compiled.registers * spacing).expect("registers are small");
        let mut direct = vec![None; program.instrs.len()];
        for (&id, store) in program.stores.iter().zip(launch.stores) {
            let is_read = launch
                .inputs
                .iter()
                .any(|input| matches!(input, Input::View(view) if std::ptr::eq(&*view.buffer, &**store)));
            if !is_read && !is_constant(&program.instrs[usize::from(id)]) {
                direct[usize::from(id)] = Some(store.memory());
            }
        }
        let results = vec![&[] as *const [u8]; program.instrs.len()];
        let machine = Self { compiled, launch, registers, direct, results, spacing };
        machine.fill_constants();
        machine
    }

    fn fill_constants(&self) {
        for (instr, step) in self.compiled.program.instrs.iter().zip(&self.compiled.steps) {
            if is_constant(instr) {
                // SAFETY: the register is this instruction's alone, and nothing has read it yet.
                let register = unsafe { &mut *self.register(step, self.spacing) };
                with_bits!(instr.dtype, {
                    cast_slice_mut::<u8, B>(register).fill(match &self.launch.inputs[step.first_input] {
                        Input::Scalar(scalar) => scalar.get(),
                        Input::View(view) => source(view).at(0),
                    })
                });
            }
        }
    }

    fn register(&self, step: &Step, bytes: usize) -> *mut [u8] {
        self.registers.locate(step.register * self.spacing..step.register * self.spacing + bytes)
    }

    fn view(&self, step: &Step) -> Option<&'a View> {
        match self.launch.inputs.get(step.first_input)? {
            Input::View(view) => Some(view),
            Input::Scalar(_) => None,
        }
    }

    fn word(&self, step: &Step, n: usize) -> u64 {
        match &self.launch.inputs[step.first_input + n] {
            Input::Scalar(scalar) => scalar.get(),
            Input::View(_) => unreachable!("generators take scalars"),
        }
    }

    /// Computes at most [`BLOCK`] elements, and writes the program's stores.
    ///
    /// # Safety
    ///
    /// No other machine of this launch may run any of the same elements.
    pub unsafe fn run(&mut self, elements: Range<usize>) {
        let program = &self.compiled.program;
        let bytes = |id: usize, offset: usize| {
            let size = program.instrs[id].dtype.size();
            (elements.start + offset) * size..(elements.end + offset) * size
        };
        for (id, (instr, step)) in program.instrs.iter().zip(&self.compiled.steps).enumerate() {
            let register = self.register(step, bytes(id, 0).len());
            self.results[id] = match (&instr.code, self.view(step)) {
                (Code::Constant | Code::Broadcast, _) => register,
                (Code::Source(_), Some(view)) => source::<u8>(view).buffer,
                (Code::Load, Some(view)) if view.stride == 1 => {
                    view.buffer.memory::<Block>().locate(bytes(id, view.offset))
                }
                _ => {
                    let out = self.direct[id].map_or(register, |store| store.locate(bytes(id, 0)));
                    // SAFETY: a register holds no live value when it is assigned, and these
                    // elements of a direct store belong to this machine and to no input.
                    self.compute(instr, step, elements.start, unsafe { &mut *out });
                    out
                }
            };
        }
        for (&id, store) in program.stores.iter().zip(self.launch.stores) {
            let id = usize::from(id);
            if self.direct[id].is_none() {
                // SAFETY: the result is in a register, and every instruction has read the store's
                // old elements. The plan overwrites no input that the ending reads.
                unsafe {
                    store.memory::<Block>().slice_mut(bytes(id, 0)).copy_from_slice(&*self.results[id])
                };
            }
        }
    }

    fn compute(&self, instr: &Instr, step: &Step, start: usize, out: &mut [u8]) {
        if let Some(apply) = step.apply {
            let mut operands = Operands::default();
            for (block, &id) in operands.blocks.iter_mut().zip(instr.operands()) {
                *block = self.result(id);
            }
            operands.source = self.view(&self.compiled.steps[usize::from(instr.operands()[0])]);
            return apply(&operands, out);
        }
        if let Some(view) = self.view(step) {
            return with_bits!(instr.dtype, {
                let source = source::<B>(view);
                cast_slice_mut(out).iter_mut().zip(start..).for_each(|(out, i)| *out = source.at(i))
            });
        }
        let stride = self.word(step, 1);
        let first = self.word(step, 0).wrapping_add(stride.wrapping_mul(start as u64));
        if instr.code == Code::Random {
            return random::draw(instr.dtype, out, first, stride, self.word(step, 2));
        }
        let mut index = first;
        for out in cast_slice_mut(out) {
            *out = index;
            index = index.wrapping_add(stride);
        }
    }

    fn result(&self, id: Id) -> &[u8] {
        // SAFETY: it stays unchanged until the next `run`, which needs `&mut self`.
        unsafe { &*self.results[usize::from(id)] }
    }

    /// The current block of the ending's `n`th value.
    pub fn value<B: Pod>(&self, n: usize) -> &[B] {
        cast_slice(self.result(self.compiled.program.values[n]))
    }
}
