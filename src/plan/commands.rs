//! A function's plan as a list of commands over numbered buffers, to be replayed with no planning and no allocation.
//!
//! A *slot* holds one buffer at a time. A loop's iteration ends by swapping slots, so that its results are the next
//! one's state. The loops and calls inside a function become part of its list.

use super::{Argument, Budget, Kernel, Pass, Request, Step, Task, plan};
use crate::backend::pool::size_class;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Binding, Callee, Function, Graph, Recipe, Repeat};
use crate::ir::schedule::{Limits, MatrixLaunch};
use crate::shape::{Affine, Few, Shape};

#[derive(Default)]
pub(crate) struct CommandList {
    /// The capacity of each slot's buffers. The first slots are the function's inputs, and a constant's has none.
    pub slots: Vec<usize>,
    pub commands: Vec<Command>,
    /// The slot of each result. No other result and no caller has its buffer, which is just large enough.
    pub results: Vec<usize>,
    pub(super) free: Vec<usize>,
    /// The device's. The host has none.
    pub(super) limits: Option<Limits>,
}

#[expect(clippy::large_enum_variant, reason = "nearly all are launches")]
pub(crate) enum Command {
    /// The kernel's arguments name slots. Its outputs are slots too, with their positions.
    Launch(Kernel, Few<(usize, Affine), 1>),
    /// Each matrix is a slot, with its positions.
    Matrix(MatrixLaunch, Vec<(usize, Affine)>),
    /// Repeats the commands up to the one with the number `end`.
    Begin { iterations: usize, end: usize },
    /// After the swaps, a `bool` in the slot `test` says whether further iterations can change anything.
    End { swaps: Vec<[usize; 2]>, test: Option<usize> },
}

/// A function's input.
#[derive(Clone, Copy)]
pub(super) struct Input {
    pub slot: usize,
    pub binding: Binding,
}

impl CommandList {
    pub fn new(
        callee: &Callee,
        bindings: &[Binding],
        budget: Budget,
        limits: Option<Limits>,
    ) -> Result<Self> {
        let capacity =
            |binding: &Binding| if let Binding::Buffer { capacity, .. } = *binding { capacity } else { 0 };
        let mut list = Self { slots: bindings.iter().map(capacity).collect(), limits, ..Self::default() };
        let inputs = bindings.iter().enumerate().map(|(slot, &binding)| Input { slot, binding }).collect();
        list.results = list.add_call(callee, inputs, Budget { is_replayed: true, ..budget })?;
        Ok(list)
    }

    pub(super) fn take_slot(&mut self, bytes: usize) -> usize {
        let capacity = size_class(bytes);
        match self.free.iter().rposition(|&slot| self.slots[slot] == capacity) {
            Some(place) => self.free.remove(place),
            None => {
                self.slots.push(capacity);
                self.slots.len() - 1
            }
        }
    }

    /// Gives a new slot with these elements of another in row-major order.
    pub(super) fn add_copy(&mut self, dtype: DType, shape: &Shape, from: usize, positions: Affine) -> usize {
        let to = self.take_slot(shape.count().saturating_mul(dtype.size()));
        let (kernel, positions) = Kernel::copy(dtype, shape, from, positions, self.slots[from]);
        self.commands.push(Command::Launch(kernel, [(to, positions)].into_iter().collect()));
        to
    }

    /// Gives the slots of the results. It frees those of donated inputs.
    fn add_call(&mut self, callee: &Callee, mut inputs: Vec<Input>, budget: Budget) -> Result<Vec<usize>> {
        let (function, Repeat { iterations, state }) = match *callee {
            Callee::Routine(routine) => return Ok(self.add_routine(routine, &inputs)),
            Callee::Function(ref function, None) => return self.add_function(function, &inputs, budget),
            Callee::Function(ref function, Some(repeat)) => (function, repeat),
        };
        // The loop overwrites its state, and reads the rest again and again.
        let mut borrowed = Vec::new();
        for (n, (input, (node, _))) in inputs.iter_mut().zip(&function.values).enumerate() {
            let is_snug = self.slots[input.slot] == size_class(node.bytes());
            if n >= state || !(is_snug && input.binding.is_donated()) {
                borrowed.extend(input.binding.is_donated().then_some(input.slot));
                if n < state {
                    input.slot =
                        self.add_copy(node.dtype, &node.shape, input.slot, Affine::row_major(&node.shape));
                }
            }
            input.binding = Binding::Buffer { capacity: self.slots[input.slot], is_donated: n < state };
        }

        let begin = self.commands.len();
        self.commands.push(Command::Begin { iterations, end: 0 });
        let (mut results, mut swaps) = (self.add_function(function, &inputs, budget)?, Vec::new());
        for n in 0..state {
            let [own, next] = [inputs[n].slot, results[n]];
            for slot in results.iter_mut().chain(&mut self.free).filter(|slot| [own, next].contains(slot)) {
                *slot = if *slot == own { next } else { own };
            }
            swaps.extend((own != next).then_some([own, next]));
        }
        let test = results.drain(state..).next();
        self.commands[begin] = Command::Begin { iterations, end: self.commands.len() };
        self.commands.push(Command::End { swaps, test });
        self.free.extend(borrowed.into_iter().chain(test));
        Ok(results)
    }

    fn add_function(&mut self, function: &Function, inputs: &[Input], budget: Budget) -> Result<Vec<usize>> {
        let (graph, roots) =
            Graph::of_function(function, &inputs.iter().map(|input| input.binding).collect::<Vec<_>>());
        let request =
            Request { roots: &roots, ends: [graph.0.len(); 2], pass: Pass::First, is_unfinished: false };
        let plan = plan(&graph, &request, budget)?;

        // Each entry's slot, and whether that is this function's to overwrite and to free.
        let mut slots: Vec<_> = inputs.iter().map(|input| (input.slot, input.binding.is_donated())).collect();
        slots.resize(graph.0.len(), (usize::MAX, false));
        for step in plan.steps {
            self.add_step(&graph, inputs.len(), step, &mut slots, budget)?;
        }
        let mut results = Vec::new();
        for (&root, place) in roots.iter().zip(plan.places) {
            let (node, (base, positions)) = (&graph.0[root].node, place.expect("a plan stores its roots"));
            let (slot, is_own) = &mut slots[base];
            let is_whole =
                positions.is_row_major(&node.shape) && self.slots[*slot] == size_class(node.bytes());
            results.push(if is_whole && std::mem::take(is_own) {
                *slot
            } else {
                self.add_copy(node.dtype, &node.shape, *slot, positions)
            });
        }
        self.free.extend(slots.iter().filter(|(_, is_own)| *is_own).map(|&(slot, _)| slot));
        Ok(results)
    }

    fn add_step(
        &mut self,
        graph: &Graph,
        inputs: usize,
        step: Step,
        slots: &mut [(usize, bool)],
        budget: Budget,
    ) -> Result<()> {
        match step.task {
            Task::Keep => {}
            Task::Launch(mut kernel) => {
                kernel.reads().for_each(|entry| *entry = slots[*entry].0);
                for argument in &mut kernel.arguments {
                    // A constant that is an input keeps its number.
                    if let Argument::Constant(entry) = *argument
                        && let Recipe::Constant(value) = graph.0[entry].node.recipe
                        && entry >= inputs
                    {
                        *argument = Argument::Literal(value);
                    }
                }
                let mut outputs = Few::new();
                for output in &step.outputs {
                    let slot = match output.buffer {
                        Ok(taken) => std::mem::replace(&mut slots[taken], (usize::MAX, false)).0,
                        Err(len) => {
                            self.take_slot(len.saturating_mul(graph.0[output.entry].node.dtype.size()))
                        }
                    };
                    slots[output.entry] = (slot, true);
                    outputs.push((slot, output.positions));
                }
                self.commands.push(Command::Launch(kernel, outputs));
            }
            Task::Call { entry, inputs } => {
                let Recipe::Call(call) = &graph.0[entry].node.recipe else {
                    unreachable!("the step is a call's")
                };
                let input = |(base, is_donated): (usize, bool)| {
                    let (slot, is_own) = &mut slots[base];
                    *is_own &= !is_donated;
                    Input {
                        slot: *slot,
                        binding: Binding::Buffer { capacity: self.slots[*slot], is_donated },
                    }
                };
                let inputs = inputs.into_iter().map(input).collect();
                let mut results: Vec<_> =
                    self.add_call(&call.callee, inputs, budget)?.into_iter().map(Some).collect();
                for output in &step.outputs {
                    let result = results[graph.0[output.entry].node.recipe.part()].take();
                    slots[output.entry] = (result.expect("a result has one outcome"), true);
                }
                self.free.extend(results.into_iter().flatten());
            }
        }
        for dead in step.dead {
            self.free.extend(std::mem::take(&mut slots[dead].1).then_some(slots[dead].0));
        }
        Ok(())
    }
}
