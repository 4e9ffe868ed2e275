//! Runs a [command list](CommandList). All its kernels are compiled and all its buffers taken before the first launch.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rustc_hash::FxHashSet;

use super::context::{KernelSlot, MatrixSlot, Slot};
use super::execute::{Operands, check_work};
use super::{Context, Poster};
use crate::backend::opencl::{PersistentKernel, Table};
use crate::backend::pool::Buffer;
use crate::backend::{Download, Region};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::{Binding, Call, Callee};
use crate::ir::routine::Routine;
use crate::ir::schedule::{Item, LoopName};
use crate::os::threads::{lock, share};
use crate::plan::{Command, CommandList, Kernel, Persistent};
use crate::shape::{Affine, Few};

/// An iteration that moves so many bytes takes far longer than a wait for its test.
const LONG_ITERATION_BYTES: u64 = 1 << 28;

/// A loop waits for its test after an eighth of its iterations so far, but within these bounds.
const UNTESTED_ITERATIONS: [usize; 2] = [4, 64];

/// The `u32`s at which a persistent kernel's groups meet.
const CONTROL_LEN: usize = 64;

/// So many routines of at least so many launches keep their plans.
const KEPT_ROUTINES: usize = 16;
const LONG_ROUTINE: usize = 6;

pub(crate) struct Replay {
    list: CommandList,
    /// One for each command.
    ways: Vec<Way>,
}

/// How a command runs.
enum Way {
    Launch(Arc<KernelSlot>),
    Matrix(Arc<MatrixSlot>),
    /// A loop that runs its commands one by one. If it `is_eager`, it waits for its test in each iteration.
    Commands {
        is_eager: bool,
    },
    /// A short loop on the host, which is one launch there too.
    Together,
    Persistent(Box<Persistent>, Arc<Slot<PersistentKernel>>, OnceLock<Arc<Buffer>>),
    /// It is a part of a loop's way.
    Within,
}

/// An input of a function.
pub(crate) enum Given {
    Constant(Scalar),
    Buffer { buffer: Arc<Buffer>, is_donated: bool },
}

impl Given {
    pub fn binding(&self) -> Binding {
        match *self {
            Self::Constant(_) => Binding::Constant,
            Self::Buffer { ref buffer, is_donated } => {
                Binding::Buffer { capacity: buffer.capacity(), is_donated }
            }
        }
    }
}

/// A replay under way. A launch that fails has written nothing, so it can go on from there.
pub(crate) struct Run {
    replay: Arc<Replay>,
    slots: Slots,
    next: usize,
    /// For each loop that it is in: the command that begins it, and its iterations so far.
    loops: Few<[usize; 2], 2>,
}

struct Slots(Vec<Given>);

impl Operands for Slots {
    #[inline]
    fn buffer(&self, slot: usize) -> &Arc<Buffer> {
        let Given::Buffer { buffer, .. } = &self.0[slot] else {
            unreachable!("a plan reads only buffers so")
        };
        buffer
    }

    #[inline]
    fn constant(&self, slot: usize) -> Scalar {
        let Given::Constant(value) = self.0[slot] else { unreachable!("a plan names only constants so") };
        value
    }
}

impl Slots {
    #[inline]
    fn regions(&self, outputs: &[(usize, Affine)]) -> Few<Region, 2> {
        outputs
            .iter()
            .map(|&(slot, positions)| Region { buffer: self.buffer(slot).clone(), positions })
            .collect()
    }
}

impl Replay {
    pub fn new(ctx: &Context, callee: &Callee, bindings: &[Binding]) -> Result<Arc<Self>> {
        let limits = ctx.device().info().map(|info| info.limits);
        let mut list = CommandList::new(callee, bindings, ctx.budget(ctx.pool().room()), limits)?;
        for command in &mut list.commands {
            if let Command::Launch(kernel, outputs) = command {
                check_work(&kernel.workload)?;
                let read = kernel.reads().map(|slot| *slot).chain(outputs.iter().map(|&(slot, _)| slot));
                let largest = read.map(|slot| list.slots[slot]).max();
                kernel.workload.allow_for(largest.unwrap_or(0));
            }
        }
        // Compiling is wasted if there is no room.
        ctx.refuse_larger(list.slots[bindings.len()..].iter().copied().max().unwrap_or(0))?;
        if let Callee::Routine(_) = callee {
            Self::compile_together(ctx, &list);
        }
        let mut ways = Vec::new();
        while let Some(command) = list.commands.get(ways.len()) {
            let way = match *command {
                Command::Launch(ref kernel, _) => Way::Launch(ctx.kernel(&kernel.workload)?),
                Command::Matrix(launch, _) => Way::Matrix(ctx.matrix_kernel(launch.key)?),
                Command::Begin { .. } => Self::way_of_loop(ctx, &list, ways.len()),
                Command::End { .. } => Way::Within,
            };
            let is_one_kernel = matches!(way, Way::Persistent(..));
            ways.push(way);
            if let (Command::Begin { end, .. }, true) = (command, is_one_kernel) {
                ways.resize_with(end + 1, || Way::Within);
            }
        }
        Ok(Arc::new(Self { list, ways }))
    }

    /// A routine has several kernels, and a driver compiles them side by side. A failure comes up again afterwards.
    fn compile_together(ctx: &Context, list: &CommandList) {
        let Some(info) =
            ctx.device().info().filter(|info| info.is_gpu && list.commands.len() >= LONG_ROUTINE)
        else {
            return;
        };
        let (mut programs, mut matrix_keys) = (FxHashSet::default(), FxHashSet::default());
        let is_new = |command: &&Command| match command {
            Command::Launch(kernel, _) => programs.insert(kernel.workload.kernel_key(Some(info.limits))),
            Command::Matrix(launch, _) => matrix_keys.insert(launch.key),
            _ => false,
        };
        let distinct: Vec<_> = list.commands.iter().filter(is_new).collect();
        share(
            distinct.len(),
            usize::MAX,
            || (),
            |(), n| match distinct[n] {
                Command::Launch(kernel, _) => drop(ctx.kernel(&kernel.workload)),
                Command::Matrix(launch, _) => drop(ctx.matrix_kernel(launch.key)),
                _ => {}
            },
        );
    }

    fn way_of_loop(ctx: &Context, list: &CommandList, begin: usize) -> Way {
        let is_host = ctx.device().info().is_none();
        if is_host
            && list.phase_elements(begin).is_some_and(|elements| elements <= ctx.limits().group_elements)
        {
            return Way::Together;
        }
        // If a driver refuses the large kernel, the small ones may still do.
        if let Some(plan) = (!is_host).then(|| list.persistent(begin, ctx.limits())).flatten()
            && let Ok(kernel) = ctx.persistent_kernel(&plan.key)
        {
            return Way::Persistent(Box::new(plan), kernel, OnceLock::new());
        }
        Way::Commands { is_eager: is_host || list.bytes_of_iteration(begin) >= LONG_ITERATION_BYTES }
    }

    /// Takes the buffers that it needs beside these inputs.
    pub fn start(self: &Arc<Self>, ctx: &Context, mut inputs: Vec<Given>) -> Result<Run> {
        for &capacity in &self.list.slots[inputs.len()..] {
            inputs.push(Given::Buffer { buffer: ctx.allocate(DType::U8, capacity)?, is_donated: true });
        }
        Ok(Run { replay: self.clone(), slots: Slots(inputs), next: 0, loops: Few::new() })
    }
}

impl Run {
    /// Runs all the commands that are left, and gives the buffers of the results.
    pub fn finish(&mut self, ctx: &Context) -> Result<Vec<Arc<Buffer>>> {
        self.run_until(ctx, self.replay.list.commands.len(), false)?;
        Ok(self.replay.list.results.iter().map(|&slot| self.slots.buffer(slot).clone()).collect())
    }

    /// If it `is_within` a launch on the host, its kernels are not launches of their own.
    fn run_until(&mut self, ctx: &Context, end: usize, is_within: bool) -> Result<()> {
        let replay = self.replay.clone();
        while self.next < end {
            match (&replay.list.commands[self.next], &replay.ways[self.next]) {
                (Command::Launch(kernel, outputs), Way::Launch(slot)) => {
                    self.launch(ctx, kernel, outputs, slot, is_within)?;
                    self.next += 1;
                }
                (&Command::Matrix(launch, ref matrices), Way::Matrix(slot)) => {
                    let (kernel, matrices) =
                        (slot.get().expect("it has been built"), self.slots.regions(matrices));
                    ctx.launch(
                        &launch.key,
                        || launch.bytes(),
                        |timed| kernel.launch(launch, &matrices, timed),
                    )?;
                    self.next += 1;
                }
                (&Command::Begin { iterations, end }, Way::Persistent(plan, kernel, table)) => {
                    self.run_persistent(ctx, [iterations, end], plan, kernel, table)?;
                }
                (&Command::Begin { end, .. }, Way::Together) if !is_within => self.run_together(ctx, end)?,
                (Command::Begin { .. }, _) => {
                    self.loops.push([self.next, 0]);
                    self.next += 1;
                }
                (Command::End { swaps, test }, _) => {
                    swaps.iter().for_each(|&[a, b]| self.slots.0.swap(a, b));
                    self.end_iteration(ctx, *test)?;
                }
                (Command::Launch(..) | Command::Matrix(..), _) => unreachable!("a launch has a kernel"),
            }
        }
        ctx.pace()
    }

    fn launch(
        &self,
        ctx: &Context,
        kernel: &Kernel,
        outputs: &[(usize, Affine)],
        slot: &KernelSlot,
        is_within: bool,
    ) -> Result<()> {
        let executable = slot.get().expect("it has been built");
        ctx.with_launch(kernel, &self.slots, &self.slots.regions(outputs), |launch| match is_within {
            true => executable.launch(&launch).map(drop),
            false => ctx.launch_kernel(&kernel.workload, &**executable, launch),
        })
    }

    /// It moves on before it waits, which may fail. To go on after a failed test changes nothing.
    fn end_iteration(&mut self, ctx: &Context, test: Option<usize>) -> Result<()> {
        let ([begin, done], end) = (self.loops.pop().expect("a loop has begun"), self.next);
        let (Command::Begin { iterations, .. }, done) = (&self.replay.list.commands[begin], done + 1) else {
            unreachable!("a loop starts so")
        };
        if done == *iterations {
            self.next += 1;
            return Ok(());
        }
        self.loops.push([begin, done]);
        self.next = begin + 1;
        let [fewest, most] = UNTESTED_ITERATIONS;
        let is_due = !matches!(self.replay.ways[begin], Way::Commands { is_eager: false })
            || done.is_multiple_of((done / 8).next_power_of_two().clamp(fewest, most));
        if is_due && !self.holds(ctx, test)? {
            self.loops.pop();
            self.next = end + 1;
        }
        ctx.pace()
    }

    fn holds(&self, ctx: &Context, test: Option<usize>) -> Result<bool> {
        let (Some(test), mut byte) = (test, [MaybeUninit::new(0)]) else { return Ok(true) };
        ctx.download(&mut [Download { from: self.slots.buffer(test), offset: 0, data: &mut byte }])?;
        // SAFETY: it was initialised above.
        Ok(unsafe { byte[0].assume_init() } != 0)
    }

    fn run_together(&mut self, ctx: &Context, end: usize) -> Result<()> {
        let (replay, begin, this) = (self.replay.clone(), self.next, RefCell::new(self));
        let name =
            LoopName(replay.list.launches_in(begin).map(|(kernel, _)| &kernel.workload.program).collect());
        let Command::Begin { iterations, .. } = replay.list.commands[begin] else {
            unreachable!("a loop starts so")
        };
        let bytes = || replay.list.bytes_of_iteration(begin).saturating_mul(iterations as u64);
        ctx.launch(&name, bytes, |timed| {
            let start = timed.then(Instant::now);
            this.borrow_mut().run_until(ctx, end + 1, true).map(|()| start.map(|start| start.elapsed()))
        })
    }

    fn run_persistent(
        &mut self,
        ctx: &Context,
        [iterations, end]: [usize; 2],
        plan: &Persistent,
        kernel: &Slot<PersistentKernel>,
        table: &OnceLock<Arc<Buffer>>,
    ) -> Result<()> {
        let (begin, list, kernel) = (self.next, &self.replay.list, kernel.get().expect("it has been built"));
        let table = match table.get() {
            Some(table) => table,
            None => self.table(ctx, plan).map(|new| table.get_or_init(|| new))?,
        };
        let (control, _) = ctx.status_array(Poster::Loop, CONTROL_LEN)?;
        let done = self.loops.last().filter(|own| own[0] == begin).map_or(0, |own| own[1]);
        let now = plan.iterations.min(iterations - done);
        let buffers =
            || plan.slots.iter().map(|&slot| self.slots.buffer(slot)).chain([table, &control.buffer]);
        let bytes = || list.bytes_of_iteration(begin).saturating_mul(now as u64);
        // SAFETY: the table has the numbers of the plan's launches, and swaps exchange buffers of equal capacity.
        ctx.launch(&plan.key, bytes, |timed| unsafe { kernel.launch(buffers(), [plan.groups, now], timed) })?;

        let mut old: Vec<_> = self.slots.0.drain(..).map(Some).collect();
        self.slots.0.extend(list.moves(begin, now).into_iter().filter_map(|slot| old[slot].take()));
        self.loops.retain(|own| own[0] != begin);
        let Command::End { test, .. } = list.commands[end] else { unreachable!("a loop ends so") };
        if done + now < iterations {
            self.loops.push([begin, done + now]);
            if self.holds(ctx, test)? {
                return ctx.pace();
            }
            self.loops.pop();
        }
        self.next = end + 1;
        Ok(())
    }

    /// That of the persistent kernel for the loop that begins with the next command.
    fn table(&self, ctx: &Context, plan: &Persistent) -> Result<Arc<Buffer>> {
        let (mut table, mut counts, mut ranks) =
            (Table::default(), plan.counts.iter(), plan.first_ranks.iter());
        let items = plan.key.items.iter().filter(|item| **item != Item::Barrier);
        for (item, command) in items.zip(&self.replay.list.commands[self.next..]) {
            match (item, command) {
                (Item::Phase { key, .. }, Command::Launch(kernel, outputs)) => {
                    let (regions, rank) =
                        (self.slots.regions(outputs), *ranks.next().expect("each phase has a rank"));
                    ctx.with_launch(kernel, &self.slots, &regions, |launch| {
                        table.add_phase(key, rank, &launch)
                    })?;
                }
                (Item::Begin, _) => table.add_loop(*counts.next().expect("each loop has its counts")),
                _ => {}
            }
        }
        let buffer = ctx.allocate(DType::U64, table.0.len())?;
        ctx.upload(bytemuck::cast_slice(&table.0), &buffer, 0).map(|()| buffer)
    }
}

/// The latest routines of many launches, whose planning would keep the device waiting.
#[derive(Default)]
pub(crate) struct Routines(VecDeque<(Routine, Vec<Binding>, Arc<Replay>)>);

impl Context {
    fn replay_of(&self, callee: &Callee, bindings: &[Binding]) -> Result<Arc<Replay>> {
        let &Callee::Routine(routine) = callee else { return Replay::new(self, callee, bindings) };
        if let Some((.., known)) = self.routines().0.iter().find(|own| own.0 == routine && own.1 == bindings)
        {
            return Ok(known.clone());
        }
        let new = Replay::new(self, callee, bindings)?;
        if new.ways.len() >= LONG_ROUTINE {
            let mut routines = self.routines();
            routines.0.push_front((routine, bindings.to_vec(), new.clone()));
            routines.0.truncate(KEPT_ROUTINES);
        }
        Ok(new)
    }

    /// The buffers of the results of a call's node.
    pub(super) fn run_call(&self, call: &Call, inputs: Vec<Given>) -> Result<Vec<Arc<Buffer>>> {
        let mut suspended = lock(&call.suspended);
        // It stays there, as an outcome that is not evaluated now can no longer be computed from the inputs.
        if let Some(run) = suspended.as_mut().and_then(|run| run.downcast_mut::<Run>()) {
            return run.finish(self);
        }
        let bindings: Vec<_> = inputs.iter().map(Given::binding).collect();
        let mut run = self.replay_of(&call.callee, &bindings)?.start(self, inputs)?;
        run.finish(self).inspect_err(|_| {
            if bindings.iter().any(|binding| binding.is_donated()) {
                *suspended = Some(Box::new(run));
            }
        })
    }
}
