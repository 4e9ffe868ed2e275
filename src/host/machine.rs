//! Runs a program's instructions over one block of elements at a time.

use std::ops::Range;
use std::ptr::{self, slice_from_raw_parts_mut};
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::block::{Block, CACHE_LINE};
use super::loops::{self, Loop, Operands};
use super::random;
use super::scalar::Source;
use crate::backend::{Input, Launch, View};
use crate::dtype::{DType, with_bits};
use crate::error::{Result, error};
use crate::program::order::ROW;
use crate::program::{Code, Ending, Id, Instr, Program};

/// The most elements in a block. A few blocks fit in the first-level cache.
pub(super) const BLOCK: usize = ROW;

/// A map's block of its widest stream: little enough that prefetching one does not stall.
const MAP_BYTES: usize = 2048;

/// A program with its loops looked up and its registers assigned.
pub(super) struct Compiled {
    pub program: Program,
    /// The operation of a reduction or scan.
    pub fold: Option<Loop>,
    /// Elements to compute at a time.
    pub block: usize,
    /// The size of the widest element.
    widest: usize,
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
        let widest = program.instrs.iter().map(|instr| instr.dtype.size()).max().unwrap_or(1);
        let is_map = matches!(program.ending, Ending::Store | Ending::Assign);
        let widest_stream = program.streamed().map(DType::size).max().unwrap_or(1);
        let block = if is_map { BLOCK.min(MAP_BYTES / widest_stream) } else { BLOCK };
        let mut compiled =
            Self { program: program.clone(), fold: None, block, widest, steps: Vec::new(), registers: 0 };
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

/// Where an instruction's elements lie.
#[derive(Clone, Copy)]
enum Place {
    /// The current block's elements, each of this size.
    Register(*mut u8, usize),
    /// All of the launch's elements, each of this size.
    Stream(*mut u8, usize),
    Source(*mut [u8]),
}

impl Place {
    fn stream(block: &Block, offset: usize, len: usize, size: usize) -> Self {
        Self::Stream(block.locate::<u8>(offset * size..(offset + len) * size).cast(), size)
    }

    fn of(self, elements: &Range<usize>) -> *mut [u8] {
        match self {
            Self::Register(start, size) => slice_from_raw_parts_mut(start, elements.len() * size),
            Self::Stream(start, size) => {
                slice_from_raw_parts_mut(start.wrapping_add(elements.start * size), elements.len() * size)
            }
            Self::Source(whole) => whole,
        }
    }
}

/// One thread's registers.
pub(super) struct Machine<'a> {
    compiled: &'a Compiled,
    launch: &'a Launch<'a>,
    _registers: Block,
    /// One for each instruction.
    places: Vec<Place>,
    /// The instructions that have something to do for each block.
    work: Vec<usize>,
    /// Stores that overwrite an input, and so are copied from a register once all have been read.
    copies: Vec<(Place, Place)>,
    /// The places in memory, to be prefetched.
    streams: Vec<Place>,
    elements: Range<usize>,
}

impl<'a> Machine<'a> {
    pub fn new(compiled: &'a Compiled, launch: &'a Launch<'a>) -> Self {
        let program = &compiled.program;
        let spacing = (launch.len.min(compiled.block) * compiled.widest).next_multiple_of(CACHE_LINE);
        let registers = Block::new(compiled.registers * spacing).expect("registers are small");
        let (mut places, mut work, mut copies) =
            (Vec::with_capacity(program.instrs.len()), Vec::new(), Vec::new());

        for (id, (instr, step)) in program.instrs.iter().zip(&compiled.steps).enumerate() {
            let (size, input) = (instr.dtype.size(), launch.inputs.get(step.first_input));
            let register = registers.locate::<u8>(step.register * spacing..(step.register + 1) * spacing);
            let mut place = Place::Register(register.cast(), size);
            match (&instr.code, input) {
                (Code::Constant | Code::Broadcast, Some(input)) => with_bits!(instr.dtype, {
                    // SAFETY: the register is this instruction's alone, and nothing has read it yet.
                    cast_slice_mut::<u8, B>(unsafe { &mut *register }).fill(match input {
                        Input::Scalar(scalar) => scalar.get(),
                        Input::View(view) => source(view).at(0),
                    })
                }),
                (Code::Source(_), Some(Input::View(view))) => {
                    place = Place::Source(ptr::from_ref(source(view).buffer).cast_mut())
                }
                (Code::Load, Some(Input::View(view))) if view.stride == 1 => {
                    place = Place::stream(view.buffer.memory(), view.offset, launch.len, size);
                }
                _ => work.push(id),
            }
            if let Some((_, store)) =
                program.stores.iter().zip(launch.stores).find(|(stored, _)| usize::from(**stored) == id)
            {
                let stream = Place::stream(store.memory(), 0, launch.len, size);
                let is_store =
                    |input: &Input| matches!(input, Input::View(view) if Arc::ptr_eq(&view.buffer, store));
                if is_constant(instr) || launch.inputs.iter().any(is_store) {
                    copies.push((place, stream));
                } else {
                    place = stream;
                }
            }
            places.push(place);
        }
        let streams: Vec<_> = places
            .iter()
            .copied()
            .filter(|place| {
                launch.len > BLOCK && compiled.block < BLOCK && matches!(place, Place::Stream(..))
            })
            .collect();
        Self { compiled, launch, _registers: registers, places, work, copies, streams, elements: 0..0 }
    }

    pub fn block(&self) -> usize {
        self.compiled.block
    }

    /// Computes at most a block of the launch's elements, and writes the program's stores.
    ///
    /// # Safety
    ///
    /// No other machine of this launch may run any of the same elements.
    pub unsafe fn run(&mut self, elements: Range<usize>) {
        assert!(elements.len() <= self.compiled.block && elements.end <= self.launch.len);
        self.elements = elements;
        let share = self.elements.len().div_ceil(self.work.len().max(1));
        for (n, &id) in self.work.iter().enumerate() {
            // A loop reads at most three streams. With a share of the prefetching before each, all
            // of them keep arriving while it computes.
            let ahead = self.elements.end + self.elements.len() + n * share;
            self.streams.iter().for_each(|stream| prefetch(stream.of(&(ahead..ahead + share))));
            // SAFETY: a register holds no live value when it is assigned, and these elements of a
            // store belong to this machine and to no input.
            self.compute(id, unsafe { &mut *self.places[id].of(&self.elements) });
        }
        for (register, store) in &self.copies {
            // SAFETY: every instruction has read the store's old elements, and the plan overwrites
            // no input that the ending reads.
            unsafe { (*store.of(&self.elements)).copy_from_slice(&*register.of(&self.elements)) };
        }
    }

    fn compute(&self, id: usize, out: &mut [u8]) {
        let (instr, step, start) =
            (&self.compiled.program.instrs[id], &self.compiled.steps[id], self.elements.start);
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

    fn result(&self, id: Id) -> &[u8] {
        // SAFETY: it stays unchanged until the next `run`, which needs `&mut self`.
        unsafe { &*self.places[usize::from(id)].of(&self.elements) }
    }

    /// The current block of the ending's `n`th value.
    pub fn value<B: Pod>(&self, n: usize) -> &[B] {
        cast_slice(self.result(self.compiled.program.values[n]))
    }
}

#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch(bytes: *const [u8]) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..bytes.len()).step_by(CACHE_LINE) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 processor has this hint, which accepts any address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(bytes.cast::<i8>().wrapping_add(line)) };
    }
}
