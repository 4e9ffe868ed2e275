//! Carries out a plan whose nodes the thread has claimed: allocates, compiles, launches, and gives the nodes
//! their buffers. A node changes only after its launch, so a failure leaves it pending.

use std::borrow::Cow;
use std::sync::Arc;

use crate::backend::pool::Buffer;
use crate::backend::{Executable, Input, Launch, Region, Targets, View};
use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure};
use crate::graph::{Claim, Entry, Graph, Node, Recipe};
use crate::ir::order::{SORT_STATUS_LEN, TILE, status_len};
use crate::ir::schedule::Workload;
use crate::ir::{Axes, Carries, Code, Contraction, Counts, Sink, VECTOR_BYTES};
use crate::plan::{Argument, Fate, Kernel, Line, Output, Step, Task};
use crate::runtime::context::KernelSlot;
use crate::runtime::{Context, Given, Poster};
use crate::shape::{Affine, Few, Span};

/// The most that one kernel goes through, with all that it reduces.
const MAX_WORK: u64 = 1 << 44;

/// The most terms of one dense product, each of which costs far less.
const MAX_TERMS: u64 = 1 << 48;

/// What a kernel's arguments name by number.
pub(super) trait Operands {
    fn buffer(&self, number: usize) -> &Arc<Buffer>;
    fn constant(&self, number: usize) -> Scalar;
}

impl Operands for [Entry] {
    #[inline]
    fn buffer(&self, entry: usize) -> &Arc<Buffer> {
        self[entry].buffer.as_ref().expect("a plan reads only what is stored")
    }

    #[inline]
    fn constant(&self, entry: usize) -> Scalar {
        let Recipe::Constant(value) = self[entry].node.recipe else {
            unreachable!("a plan names only constants so")
        };
        value
    }
}

impl Context {
    pub(super) fn execute(&self, graph: &mut Graph, steps: &[Step]) -> Result<()> {
        let entries = &mut graph.0[..];
        self.refuse_hopeless(entries, steps)?;
        let count = steps.len();
        for (n, Step { task, outputs, dead }) in steps.iter().enumerate() {
            let regions = match task {
                Task::Keep => self.regions(entries, outputs)?,
                Task::Launch(kernel) => {
                    // Before compiling, which is wasted if there is no room for the result.
                    let regions = self.regions(entries, outputs)?;
                    self.with_launch(kernel, entries, &regions, |launch| {
                        let workload = adapted(&kernel.workload, &launch);
                        let slot = self.kernel(&workload)?;
                        self.launch_kernel(&workload, &**slot.get().expect("it has been built"), launch)
                    })?;
                    regions
                }
                Task::Call { entry, inputs } => self.results_of_call(entries, *entry, inputs, outputs)?,
            };
            publish(entries, outputs, &regions);
            for &id in dead {
                let entry = &mut entries[id];
                if !entry.is_inner {
                    entry.node.set_claim(Claim::DEAD);
                    // The graph is about to be dropped after the last step.
                    (n + 1 < count).then(|| (entry.node.clear(), entry.buffer.take()));
                }
            }
        }
        Ok(())
    }

    /// Fails before any launch if a later one would.
    fn refuse_hopeless(&self, entries: &[Entry], steps: &[Step]) -> Result<()> {
        steps.iter().filter_map(Step::kernel).try_for_each(|kernel| check_work(&kernel.workload))?;
        for output in steps.iter().skip(1).flat_map(|step| &step.outputs) {
            if let Err(len) = output.buffer {
                self.refuse_larger(len.saturating_mul(entries[output.entry].node.dtype.size()))?;
            }
        }
        Ok(())
    }

    /// Fails if the context could not hold a buffer of this size even if it were empty.
    pub(super) fn refuse_larger(&self, bytes: usize) -> Result<()> {
        let (live, room) = self.pool().live_and_room();
        if bytes > live.saturating_add(room) { self.allocate(DType::U8, bytes).map(drop) } else { Ok(()) }
    }

    #[inline]
    fn regions(&self, entries: &[Entry], outputs: &[Output]) -> Result<Few<Region, 2>> {
        let mut regions = Few::new();
        for output in outputs {
            let buffer = match output.buffer {
                Ok(taken) => entries.buffer(taken).clone(),
                Err(len) => self.allocate(entries[output.entry].node.dtype, len)?,
            };
            regions.push(Region { buffer, positions: output.positions });
        }
        Ok(regions)
    }

    fn results_of_call(
        &self,
        entries: &[Entry],
        entry: usize,
        inputs: &[(usize, bool)],
        outputs: &[Output],
    ) -> Result<Few<Region, 2>> {
        let Recipe::Call(call) = &entries[entry].node.recipe else { unreachable!("the step is a call's") };
        let given = |&(base, is_donated): &(usize, bool)| Given::Buffer {
            buffer: entries.buffer(base).clone(),
            is_donated,
        };
        let results = self.run_call(call, inputs.iter().map(given).collect())?;
        let region = |output: &Output| Region {
            buffer: results[entries[output.entry].node.recipe.part()].clone(),
            positions: output.positions,
        };
        Ok(outputs.iter().map(region).collect())
    }

    /// A slot that holds a workload's kernel.
    #[inline]
    pub(super) fn kernel(&self, workload: &Workload) -> Result<Arc<KernelSlot>> {
        let kernel_key = || workload.kernel_key(self.device().info().map(|info| info.limits));
        let slot = self.kernels().slot(workload, kernel_key).clone();
        slot.get().map_or_else(|| slot.get_or_build(|| self.compile(&kernel_key())), Ok)?;
        Ok(slot)
    }

    #[inline]
    pub(super) fn launch_kernel(
        &self,
        workload: &Workload,
        executable: &dyn Executable,
        launch: Launch<'_>,
    ) -> Result<()> {
        let (program, extents) = (&workload.program, &workload.extents);
        #[cfg(feature = "__seams")]
        self.count_work(program, extents);
        self.launch(
            program,
            || program.bytes(extents).min(launch.buffer_bytes()),
            |timed| executable.launch(&launch.with_timing(timed)),
        )
    }

    /// Puts together the launch of a kernel whose outputs are these regions.
    #[inline]
    pub(super) fn with_launch(
        &self,
        Kernel { workload, arguments, table, inner, targets }: &Kernel,
        operands: &(impl Operands + ?Sized),
        regions: &[Region],
        run: impl FnOnce(Launch<'_>) -> Result<()>,
    ) -> Result<()> {
        let view = |buffer: &Arc<Buffer>, line: Line| {
            let len = line.len.unwrap_or(buffer.capacity() / line.size);
            View { buffer: buffer.clone(), offset: line.offset, stride: line.stride, len }
        };
        let read = |line: Line| view(operands.buffer(line.entry), line);
        let nothing = || View::whole(regions[0].buffer.clone(), 0);
        let mut inputs = Vec::with_capacity(arguments.len());
        inputs.extend(arguments.iter().map(|argument| match *argument {
            Argument::Load(entry, positions) => Input::Load(operands.buffer(entry), positions),
            Argument::Source(line) => Input::Source(line.map_or_else(nothing, read)),
            Argument::Constant(entry) => Input::Constant(operands.constant(entry)),
            Argument::Literal(value) => Input::Constant(value),
            Argument::Index(positions) => Input::Index(positions),
            Argument::Random { positions, seed } => Input::Random { positions, seed },
        }));
        let (program, extents) = (&workload.program, &workload.extents);

        let (mut views, mut epoch) = (Few::<View, 3>::new(), 0);
        if let Some(sink) = program.sink {
            let written = targets.iter().map(|&line| view(&regions[line.entry].buffer, line));
            (views, epoch) = self.views_for(sink, workload, table.map(read), written)?;
        }
        let targets = program.sink.map(|sink| Targets::new(sink, &views, *inner, epoch));
        assert!(targets.is_none_or(|targets| {
            let (lanes, len) = lanes_and_len(workload);
            targets.fit(lanes, len, program.value_dtype(0).size())
        }));
        run(Launch {
            extents,
            inputs: &inputs,
            stores: &regions[..program.stores.len()],
            targets,
            timed: false,
        })
    }

    /// A sink's table, or the status array that it posts in, and then its outputs. And the epoch for that
    /// array.
    fn views_for(
        &self,
        sink: Sink,
        workload: &Workload,
        table: Option<View>,
        outputs: impl Iterator<Item = View>,
    ) -> Result<(Few<View, 3>, u16)> {
        let (mut views, (lanes, len)): (Few<_, 3>, _) = (outputs.collect(), lanes_and_len(workload));
        let (table, epoch) = match sink {
            Sink::Scan { carries: Carries::LookBack, .. } => self.status_array(
                Poster::Scan,
                status_len(lanes, len.div_ceil(TILE), workload.program.value_dtype(0).size()),
            )?,
            Sink::Distribute(Counts::Posted) => self.status_array(Poster::Sort, SORT_STATUS_LEN)?,
            _ => (table.unwrap_or_else(|| views[0].clone()), 0),
        };
        // A sort's last pass may leave out the keys.
        if matches!(sink, Sink::Distribute(_)) && views.len() + 1 < workload.program.values.len() {
            views.insert(0, table.part(0, 0));
        }
        views.insert(0, table);
        Ok((views, epoch))
    }
}

/// The workload for buffers that are huge, or smaller than was planned because they fill the last of the memory.
fn adapted<'a>(workload: &'a Workload, Launch { inputs, stores, .. }: &Launch<'_>) -> Cow<'a, Workload> {
    let capacity = |input: &Input<'_>| if let Input::Load(buffer, _) = input { buffer.capacity() } else { 0 };
    let capacities = inputs.iter().map(capacity).chain(stores.iter().map(|store| store.buffer.capacity()));
    let mut workload = Cow::Borrowed(workload);
    if capacities.clone().any(|bytes| bytes > Workload::NARROW || !bytes.is_multiple_of(VECTOR_BYTES)) {
        let workload = workload.to_mut();
        workload.allow_for(capacities.clone().max().unwrap_or(0));
        for (instr, bytes) in
            workload.program.instrs.iter_mut().filter(|instr| instr.takes_input()).zip(capacities)
        {
            if let Code::Load(access) = &mut instr.code {
                access.is_padded &= bytes.is_multiple_of(VECTOR_BYTES);
            }
        }
    }
    workload
}

/// A sink works along the last parallel axis.
fn lanes_and_len(Workload { program, extents, .. }: &Workload) -> (usize, usize) {
    let mut parallel = program.parallel();
    let len = parallel.next_back().map_or(1, |last| extents[last]);
    (program.count(parallel, extents), len)
}

pub(super) fn check_work(Workload { program, extents, .. }: &Workload) -> Result<()> {
    let product = program.contraction().filter(|&(_, contraction, _)| contraction == Contraction::Gemm);
    let reductions = program.reduced().map(|axis| (axis, MAX_WORK));
    for (axis, most) in reductions.chain(product.map(|(.., axis)| (axis, MAX_TERMS))) {
        let work = program.count(program.around(Axes::one(axis)) - program.transformed(), extents);
        ensure!(
            work as u64 <= most,
            OutOfMemory,
            "cannot fold {work} elements in one pass: the limit is {most}"
        );
    }
    Ok(())
}

/// From the last, as a patch refers to the update that follows it.
fn publish(entries: &mut [Entry], outputs: &[Output], regions: &[Region]) {
    for (Output { entry: id, fate, .. }, Region { buffer, .. }) in outputs.iter().zip(regions).rev() {
        let node = &entries[*id].node;
        match fate {
            Fate::Stored(generation) => node.store(buffer.clone(), *generation),
            Fate::Strided(positions) => {
                node.alias(Node::given(node.dtype, node.shape, buffer.clone(), positions))
            }
            Fate::Unfinished => {}
            Fate::Saved => {
                let (updated, whole) =
                    (&entries[outputs[outputs.len() - 1].entry].node, &regions[regions.len() - 1].buffer);
                let Recipe::Update(spans) = &updated.recipe else { unreachable!("only an update is undone") };
                let shape = Span::shape(spans);
                node.patch(
                    updated,
                    Node::given(node.dtype, shape, buffer.clone(), &Affine::row_major(&shape)),
                    whole,
                );
            }
        }
        entries[*id].generation = if let Fate::Stored(generation) = *fate { generation } else { 0 };
        entries[*id].buffer = Some(buffer.clone());
    }
}
