//! Carries out a plan whose nodes the thread has claimed: allocates, compiles, launches, and gives the nodes
//! their buffers. A node changes only after its launch, so a failure leaves it pending.

use std::borrow::Cow;
use std::sync::Arc;

use crate::backend::pool::Buffer;
use crate::backend::{Input, Launch, Region, Targets, View};
use crate::error::{Result, ensure};
use crate::graph::{Claim, Entry, Graph, Node, Recipe};
use crate::ir::order::{SORT_STATUS_LEN, TILE, status_len};
use crate::ir::schedule::Workload;
use crate::ir::{Axes, Carries, Code, Contraction, Counts, Sink, VECTOR_BYTES};
use crate::plan::{Argument, Fate, Kernel, Line, Output, Step};
use crate::runtime::{Context, Poster};
use crate::shape::{Affine, Few, Span};

/// The most that one kernel goes through, with all that it reduces.
const MAX_WORK: u64 = 1 << 44;

/// The most terms of one dense product, each of which costs far less.
const MAX_TERMS: u64 = 1 << 48;

fn buffer(entry: &Entry) -> &Arc<Buffer> {
    entry.buffer.as_ref().expect("a plan reads only what is stored")
}

impl Context {
    pub(super) fn execute(&self, graph: &mut Graph, steps: &[Step]) -> Result<()> {
        let entries = &mut graph.0[..];
        self.refuse_hopeless(entries, steps)?;
        let count = steps.len();
        for (n, Step { kernel, outputs, dead }) in steps.iter().enumerate() {
            // Before compiling, which is wasted if there is no room for the result.
            let mut regions = Few::<_, 2>::new();
            for output in outputs {
                let buffer = match output.buffer {
                    Ok(taken) => buffer(&entries[taken]).clone(),
                    Err(len) => self.allocate(entries[output.entry].node.dtype, len)?,
                };
                regions.push(Region { buffer, positions: output.positions });
            }
            kernel.iter().try_for_each(|kernel| self.run(kernel, entries, outputs, &regions))?;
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
        for step in steps {
            step.kernel.iter().try_for_each(|kernel| check_work(&kernel.workload))?;
        }
        for output in steps.iter().skip(1).flat_map(|step| &step.outputs) {
            let ((live, room), dtype) = (self.pool().live_and_room(), entries[output.entry].node.dtype);
            if let Err(len) = output.buffer
                && len.saturating_mul(dtype.size()) > live.saturating_add(room)
            {
                self.allocate(dtype, len)?;
            }
        }
        Ok(())
    }

    fn run(&self, kernel: &Kernel, entries: &[Entry], outputs: &[Output], regions: &[Region]) -> Result<()> {
        let &Kernel { ref workload, ref arguments, table, inner } = kernel;
        let view = |line: Line| {
            let (buffer, Line { offset, stride, .. }) = (buffer(&entries[line.entry]).clone(), line);
            let len = line.len.unwrap_or(buffer.capacity() / line.size);
            View { buffer, offset, stride, len }
        };
        let nothing = || View::whole(regions[0].buffer.clone(), 0);
        let (stores, rest) = regions.split_at(workload.program.stores.len());
        let mut inputs = Vec::with_capacity(arguments.len());
        inputs.extend(arguments.iter().map(|argument| match *argument {
            Argument::Load(entry, positions) => Input::Load(buffer(&entries[entry]), positions),
            Argument::Source(line) => Input::Source(line.map_or_else(nothing, view)),
            Argument::Constant(entry) => match entries[entry].node.recipe {
                Recipe::Constant(value) => Input::Constant(value),
                _ => unreachable!("a plan names only constants so"),
            },
            Argument::Literal(value) => Input::Constant(value),
            Argument::Index(positions) => Input::Index(positions),
            Argument::Random { positions, seed } => Input::Random { positions, seed },
        }));
        let workload = &*adapted(workload, &inputs, stores);
        let (program, extents) = (&workload.program, &workload.extents);

        let (mut views, mut epoch) = (Few::<View, 3>::new(), 0);
        if let Some(sink) = program.sink {
            let table = table.map(view);
            (views, epoch) = self.views_for(
                sink,
                workload,
                table,
                rest.iter().zip(&outputs[stores.len()..]).map(|(region, output)| {
                    let node = &entries[output.entry].node;
                    let (start, stride) = (
                        region.positions.start as usize,
                        region.positions.steps[node.shape.rank().max(1) - 1],
                    );
                    let skipped = if sink.updates() { 0 } else { start };
                    let stride = if sink.updates() { stride as isize } else { 1 };
                    View { buffer: region.buffer.clone(), offset: start, stride, len: node.len() - skipped }
                }),
            )?;
        }
        let targets = program.sink.map(|sink| Targets::new(sink, &views, inner, epoch));
        assert!(targets.is_none_or(|targets| {
            let (lanes, len) = lanes_and_len(workload);
            targets.fit(lanes, len, program.value_dtype(0).size())
        }));

        let kernel_key = || workload.kernel_key(self.device().info().map(|info| info.limits));
        let slot = self.kernels().slot(workload, kernel_key).clone();
        let executable = slot.get().map_or_else(|| slot.get_or_build(|| self.compile(&kernel_key())), Ok)?;
        #[cfg(feature = "__seams")]
        self.count_work(program, extents);
        self.launch(
            program,
            || program.bytes(extents),
            |timed| executable.launch(&Launch { extents, inputs: &inputs, stores, targets, timed }),
        )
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
fn adapted<'a>(workload: &'a Workload, inputs: &[Input<'_>], stores: &[Region]) -> Cow<'a, Workload> {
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

fn check_work(Workload { program, extents, .. }: &Workload) -> Result<()> {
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
