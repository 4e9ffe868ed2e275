//! Runs a program's statements over one block of elements at a time.

use std::ptr::{self, slice_from_raw_parts_mut};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::block::{Block, CACHE_LINE};
use super::compiled::{BLOCK, Compiled};
use super::loops::Operands;
use super::random;
use super::scalar::Source;
use crate::backend::pool::Buffer;
use crate::backend::{Input, Launch, View};
use crate::dtype::with_bits;
use crate::ir::{Axes, Code, Extents, Id, Statement};
use crate::shape::{Affine, Few};

/// A view's elements, for a launch that only reads it.
pub(super) fn source<B: Pod>(view: &View) -> Source<'_, B> {
    let block: &Block = view.buffer.memory();
    // SAFETY: a launch writes to an input only if that is a load, which does not come here.
    Source { buffer: unsafe { block.slice(0..block.len::<B>()) }, view }
}

#[inline]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch(address: *const i8) {
    // SAFETY: every x86-64 processor has this hint, which accepts any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address)
    };
}

/// Evenly spaced elements, all of which lie inside their block.
struct Strided<B> {
    first: *mut B,
    step: isize,
}

impl<B: Pod> Strided<B> {
    fn new(block: &Block, start: i64, step: i64, len: usize) -> Self {
        let last = start + step * (len as i64 - 1);
        let lowest = block.locate::<B>(start.min(last) as usize..start.max(last) as usize + 1).cast::<B>();
        Self { first: lowest.wrapping_add((start - start.min(last)) as usize), step: step as isize }
    }

    fn at(&self, i: usize) -> *mut B {
        self.first.wrapping_offset(self.step * i as isize)
    }

    /// Asks for what lies so many elements beyond each of these.
    fn prefetch(&self, len: usize, ahead: Option<isize>) {
        ahead
            .into_iter()
            .for_each(|ahead| (0..len).for_each(|i| prefetch(self.at(i).wrapping_offset(ahead).cast())));
    }
}

/// One thread's registers, and its place among the axes.
pub(super) struct Machine<'a> {
    pub(super) compiled: &'a Compiled,
    pub(super) launch: &'a Launch<'a>,
    registers: Block,
    /// The most elements in a block of this launch, and the bytes of a register.
    capacity: usize,
    spacing: usize,
    /// Along a blocked axis, that of the block's first element.
    pub index: Extents,
    /// The elements in the current block.
    pub(super) len: usize,
    /// Where each instruction's current elements start: in its register, or in a buffer.
    pub(super) places: Few<*mut u8, 16>,
    /// The current elements of the program's contraction.
    contracted: *const u8,
    /// For each store, its memory, and whether an input has it too.
    stores: Few<(&'a Block, bool), 2>,
    /// The instructions whose places are in a long buffer, to be prefetched.
    streams: Vec<Id>,
}

impl<'a> Machine<'a> {
    pub fn new(compiled: &'a Compiled, launch: &'a Launch<'a>) -> Self {
        let capacity =
            compiled.blocked.map(|axis| launch.extents[axis]).max().unwrap_or(1).min(compiled.block);
        // Not a multiple of a page apart, or they would compete for the same places in the cache.
        let spacing =
            (capacity * compiled.widest).next_multiple_of(CACHE_LINE) + CACHE_LINE * (capacity / 256);
        let is_read = |store: &Buffer| {
            launch.inputs.iter().any(|input| matches!(input, Input::Load(read, _) if ptr::eq(*read, store)))
        };
        let mut machine = Self {
            compiled,
            launch,
            registers: Block::new(compiled.registers * spacing).expect("registers are small"),
            capacity,
            spacing,
            index: Extents::default(),
            len: 1,
            places: Few::from_elem(ptr::null_mut(), compiled.steps.len()),
            contracted: ptr::null(),
            stores: launch
                .stores
                .iter()
                .map(|store| (store.buffer.memory(), is_read(&store.buffer)))
                .collect(),
            streams: Vec::new(),
        };
        // SAFETY: these statements store nothing unless there is one cell, and so one machine.
        unsafe { machine.run_body(&compiled.invariant) };
        if compiled.block < BLOCK
            && compiled.iterations.is_empty()
            && compiled.blocked.into_iter().any(|axis| launch.extents[axis] > BLOCK)
        {
            let is_stream = |&id: &Id| {
                let step = &compiled.steps[usize::from(id)];
                let load = matches!(step.input(launch), Some(Input::Load(..)))
                    .then(|| compiled.program.instr(id).code.access());
                let access = load.flatten().or(step.store.map(|n| compiled.program.stores[n].access));
                access.is_some_and(|access| access.unit.meets(compiled.blocked))
            };
            machine.streams = (0..compiled.steps.len() as Id).filter(is_stream).collect();
        }
        machine
    }

    /// Computes the cell at the current index, with `len` elements along a blocked parallel axis,
    /// and writes the program's stores.
    ///
    /// # Safety
    ///
    /// No other machine of this launch may run any of the same elements.
    pub unsafe fn run(&mut self, len: usize) {
        assert!(len <= self.capacity);
        self.len = len;
        // SAFETY: passed on to the caller.
        unsafe { self.run_body(&self.compiled.root) }
    }

    /// The same for the part of a program that comes after its contraction, which gave these elements.
    ///
    /// # Safety
    ///
    /// As for `run`. The elements have the contraction's type.
    pub unsafe fn finish<T: Pod>(&mut self, contracted: &[T]) {
        self.contracted = contracted.as_ptr().cast();
        // SAFETY: passed on to the caller.
        unsafe { self.run(contracted.len()) }
    }

    /// Computes a block of a part that stores nothing.
    pub fn look(&mut self, len: usize) -> &Self {
        assert!(self.compiled.program.stores.is_empty());
        // SAFETY: it writes only to its own registers.
        unsafe { self.run(len) };
        self
    }

    /// Moves to an index of some axes, counted in row-major order.
    pub fn move_to(&mut self, axes: Axes, number: usize) {
        axes.rev().fold(number, |rest, axis| {
            self.index[axis] = rest % self.launch.extents[axis];
            rest / self.launch.extents[axis]
        });
    }

    /// The current block of the sink's `n`th value.
    pub fn value<B: Pod>(&self, n: usize) -> &[B] {
        // SAFETY: it stays unchanged until the next `run`, which needs `&mut self`.
        cast_slice(unsafe { &*self.elements(self.compiled.program.values[n], self.len) })
    }

    pub(super) fn size(&self, id: Id) -> usize {
        self.compiled.program.dtype(id).size()
    }

    pub(super) fn register(&self, number: usize) -> *mut u8 {
        self.registers.locate::<u8>(number * self.spacing..(number + 1) * self.spacing).cast()
    }

    /// The first `len` of an instruction's current elements. It has that many, or is spread.
    pub(super) fn elements(&self, id: Id, len: usize) -> *mut [u8] {
        slice_from_raw_parts_mut(self.places[usize::from(id)], len * self.size(id))
    }

    /// The current position, and its step along a blocked axis.
    fn walk(&self, positions: &Affine, along: Option<usize>) -> (i64, i64) {
        (
            positions.at(&self.index[..self.compiled.program.axes.len()]),
            along.map_or(1, |axis| positions.steps[axis]),
        )
    }

    /// # Safety
    ///
    /// As for `run`. The same holds for the functions below.
    pub(super) unsafe fn run_body(&mut self, body: &[Statement]) {
        let share = if self.streams.is_empty() {
            0
        } else {
            self.len.div_ceil(body.len() - self.streams.len().min(body.len() - 1))
        };
        let mut ahead = 2 * self.len;
        for &statement in body {
            // SAFETY: passed on to the caller.
            unsafe {
                match statement {
                    Statement::Value(id) => {
                        // A loop reads at most three streams. With a share of the prefetching before
                        // each, all of them keep arriving while it computes.
                        if share > 0 && self.compiled.steps[usize::from(id)].apply.is_some() {
                            self.prefetch(ahead, share);
                            ahead += share;
                        }
                        self.compute(id);
                    }
                    Statement::Store(n) => self.store(n),
                    Statement::Loop(axis) => self.run_loop(axis),
                    Statement::Repeat(number) => self.repeat(number),
                }
            }
        }
        if share > 0 {
            self.prefetch(ahead, (3 * self.len).saturating_sub(ahead));
        }
    }

    fn prefetch(&self, ahead: usize, len: usize) {
        for &id in &self.streams {
            let (start, size) = (self.places[usize::from(id)].cast::<i8>(), self.size(id));
            (ahead * size..(ahead + len) * size)
                .step_by(CACHE_LINE)
                .for_each(|line| prefetch(start.wrapping_add(line)));
        }
    }

    /// Once for each cache line of a scan's lanes, how far on the next lines lie. A processor follows only a few
    /// streams by itself.
    fn next_lines(&self, positions: &Affine, size: usize) -> Option<isize> {
        let (axis, line) = (self.compiled.program.scanned()?, CACHE_LINE / size);
        let step = Some(positions.steps[axis] as isize).filter(|step| step.abs() == 1)?;
        self.index[axis].is_multiple_of(line).then_some(2 * step * line as isize)
    }

    unsafe fn compute(&mut self, id: Id) {
        let (instr, step) = (self.compiled.program.instr(id), &self.compiled.steps[usize::from(id)]);
        let (len, size) = (if step.along.is_some() { self.len } else { 1 }, instr.dtype.size());
        let input = step.input(self.launch);
        let in_buffer = |block: &Block, positions: &Affine| {
            let (start, stride) = self.walk(positions, step.along);
            (stride == 1 && !step.is_spread)
                .then(|| block.locate::<u8>(start as usize * size..(start as usize + len) * size).cast())
        };
        let place = match (input, step.store) {
            _ if matches!(instr.code, Code::Contract(_)) => {
                return self.places[usize::from(id)] = self.contracted.cast_mut();
            }
            (Some(Input::Source(_)), _) => return,
            (Some(Input::Load(buffer, positions)), _) => match in_buffer(buffer.memory(), positions) {
                Some(place) => return self.places[usize::from(id)] = place,
                None => None,
            },
            // A store that overwrites an input waits until all have read that.
            (_, Some(n)) if !self.stores[n].1 && step.along.is_some() => {
                in_buffer(self.stores[n].0, &self.launch.stores[n].positions)
            }
            _ => None,
        };
        self.places[usize::from(id)] = place.unwrap_or_else(|| self.register(step.register));

        // SAFETY: a register holds no live value when it is assigned, and these elements of a store
        // belong to this machine and to no input.
        let out = unsafe { &mut *self.elements(id, len) };
        match (input, step.apply) {
            _ if matches!(instr.code, Code::Carried { .. }) => {
                // SAFETY: the first value has been computed, and has as many elements.
                out.copy_from_slice(unsafe { &*self.elements(instr.operands()[0], len) })
            }
            (_, Some(apply)) => {
                let mut operands = Operands::default();
                for (block, &id) in operands.blocks.iter_mut().zip(instr.operands()) {
                    let step = &self.compiled.steps[usize::from(id)];
                    *block = match step.input(self.launch) {
                        Some(Input::Source(view)) => source(operands.source.insert(view)).buffer,
                        // SAFETY: it has been computed, elsewhere than in `out`.
                        _ => unsafe { &*self.elements(id, len) },
                    };
                }
                apply(&operands, out);
            }
            (Some(Input::Load(buffer, positions)), _) => with_bits!(instr.dtype, {
                let (start, stride) = self.walk(positions, step.along);
                let from = Strided::<B>::new(buffer.memory(), start, stride, len);
                from.prefetch(len, self.next_lines(positions, size));
                for (i, out) in cast_slice_mut::<u8, B>(out).iter_mut().enumerate() {
                    // SAFETY: only this machine may write these elements, and it does so later.
                    *out = unsafe { *from.at(i) };
                }
            }),
            (Some(Input::Index(positions)), _) => {
                let (mut index, stride) = self.walk(positions, step.along);
                for out in cast_slice_mut(out) {
                    *out = index;
                    index = index.wrapping_add(stride);
                }
            }
            (Some(Input::Random { positions, seed }), _) => {
                let (start, stride) = self.walk(positions, step.along);
                // SAFETY: each operand is a `u64` that has been computed.
                let mut operands =
                    instr.operands().iter().map(|&id| unsafe { *self.places[usize::from(id)].cast() });
                let (offset, seed): (u64, _) =
                    (operands.next().unwrap_or(0), operands.next().unwrap_or(*seed));
                random::draw(instr.dtype, out, offset.wrapping_add(start as u64), stride as u64, seed);
            }
            (Some(Input::Constant(value)), _) => out.copy_from_slice(value.bytes()),
            (Some(Input::Source(_)) | None, None) => {
                unreachable!("an instruction has an operation or an input")
            }
        }
        self.spread(id);
    }

    pub(super) fn spread(&mut self, id: Id) {
        if self.compiled.steps[usize::from(id)].is_spread {
            with_bits!(self.compiled.program.dtype(id), {
                // SAFETY: what is spread lies in a register of its own.
                let elements = cast_slice_mut::<u8, B>(unsafe { &mut *self.elements(id, self.capacity) });
                elements.fill(elements[0]);
            });
        }
    }

    unsafe fn store(&mut self, n: usize) {
        let store = self.compiled.program.stores[n];
        // A scalar is the same in every cell.
        if store.access.moving.is_empty() && self.compiled.program.parallel().any(|axis| self.index[axis] > 0)
        {
            return;
        }
        let along = (store.access.moving & self.compiled.blocked).next();
        let ((start, stride), len) =
            (self.walk(&self.launch.stores[n].positions, along), along.map_or(1, |_| self.len));
        with_bits!(self.compiled.program.dtype(store.value), {
            let (from, to) = (
                self.places[usize::from(store.value)].cast::<B>(),
                Strided::<B>::new(self.stores[n].0, start, stride, len),
            );
            // SAFETY: these elements of the store belong to this machine. The value has as many, and
            // lies elsewhere unless it was computed into them.
            unsafe {
                match stride {
                    _ if from == to.first => {}
                    1 => to.first.copy_from_nonoverlapping(from, len),
                    _ => {
                        to.prefetch(len, self.next_lines(&self.launch.stores[n].positions, size_of::<B>()));
                        (0..len).for_each(|i| *to.at(i) = *from.add(i));
                    }
                }
            }
        });
    }
}
