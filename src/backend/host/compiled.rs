//! A kernel as the host runs it: with its loops looked up and its registers assigned.

use super::loops::{self, Loop};
use crate::backend::{Input, Launch};
use crate::dtype::DType;
use crate::error::{Result, error};
use crate::ir::order::ROW;
use crate::ir::schedule::KernelKey;
use crate::ir::{Access, Axes, Code, Id, Nest, Op, Program, Sink, Statement};

/// The most elements in a block. A few blocks fit in the first-level cache.
pub(super) const BLOCK: usize = ROW;

/// A map's block of its widest stream: little enough that prefetching one does not stall.
const MAP_BYTES: usize = 2048;

/// The same where columns are reduced side by side. Rows are not taken in order, so each stretch of
/// one must be long enough for the processor to start prefetching.
const ACROSS_BYTES: usize = 16 << 10;

/// A block of a loop with a test, which runs as long as its slowest element.
const TESTED: usize = 256;

/// A block of a scan whose lanes each have a cache line of their own in use.
const STRIDED_LANES: usize = 64;

/// A reduction's registers: a total for each halving of a row's columns, and one to spare.
pub(super) const SUMS: usize = ROW.ilog2() as usize + 2;

pub(super) struct Compiled {
    pub program: Program,
    /// What a thread computes once, and what for each cell.
    pub invariant: Vec<Statement>,
    pub root: Vec<Statement>,
    pub bodies: Vec<Vec<Statement>>,
    pub iterations: Vec<Vec<Statement>>,
    /// The axes along which instructions run a block at a time: one parallel axis, or else the
    /// outermost loops. No value varies along two of them.
    pub blocked: Axes,
    /// Elements to compute at a time.
    pub block: usize,
    /// The size of the widest element.
    pub widest: usize,
    pub steps: Vec<Step>,
    /// The first are those of the program's loops: one each, for the mask of the elements that go on.
    pub registers: usize,
    /// A scan's operation, and what its results pass through.
    pub scan: Option<(Loop, Option<Loop>)>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    pub apply: Option<Loop>,
    /// Which of the launch's inputs it takes.
    input: Option<usize>,
    /// For a reduction or a carried value, the first of several.
    pub register: usize,
    /// The blocked axis that it varies along. Without one it is a single element.
    pub along: Option<usize>,
    /// Whether that element is repeated through its register, for an instruction that takes a block.
    pub is_spread: bool,
    /// A store in the same body, whose buffer it may be computed into.
    pub store: Option<usize>,
}

impl Step {
    pub fn input<'a>(&self, launch: &'a Launch<'a>) -> Option<&'a Input<'a>> {
        self.input.map(|n| &launch.inputs[n])
    }
}

impl Compiled {
    pub fn new(KernelKey { program, schedule }: &KernelKey) -> Result<Self> {
        let blocked = Axes::first(program.axes.len()).that(|axis| schedule.width(axis) > 1);
        let Nest { varies, root, bodies, iterations, .. } = Nest::new(program, program.nested());
        let (invariant, root) = split_invariant(program, &varies, root);
        let mut compiled = Self {
            program: program.clone(),
            invariant,
            root,
            bodies,
            iterations,
            blocked,
            block: block_len(program, blocked),
            widest: program.instrs.iter().map(|instr| instr.dtype.size()).max().unwrap_or(1),
            steps: steps(program, &varies, blocked)?,
            registers: program.loops.len(),
            scan: scan_loops(program)?,
        };
        compiled.mark_spread(&varies);
        for body in [compiled.invariant.clone(), compiled.root.clone()]
            .into_iter()
            .chain(compiled.bodies.clone())
            .chain(compiled.iterations.clone())
        {
            compiled.assign_registers(&body);
        }
        Ok(compiled)
    }

    /// The value of an unsigned constant.
    pub fn constant(&self, launch: &Launch<'_>, id: Id) -> u64 {
        let Some(Input::Constant(value)) = self.steps[usize::from(id)].input(launch) else {
            unreachable!("it is a constant")
        };
        value.to_bits()
    }

    /// Marks each single element that something takes as a block.
    fn mark_spread(&mut self, varies: &[Axes]) {
        let (program, all) = (&self.program, Axes::first(self.program.axes.len()));
        let takes = program.instrs.iter().enumerate().flat_map(|(id, instr)| {
            let axes = if let Code::Reduce(_, axis) = instr.code {
                varies[id] | Axes::one(axis.into())
            } else {
                varies[id]
            };
            instr.operands().iter().filter(|_| !instr.takes_input()).map(move |&operand| (operand, axes))
        });
        let stores = program.stores.iter().map(|store| (store.value, store.access.moving));
        let carried = program.loops.iter().flat_map(|own| {
            let tested = own.test.map(|test| {
                (test, own.state.iter().fold(Axes::NONE, |axes, &(id, _)| axes | varies[usize::from(id)]))
            });
            own.state.iter().map(|&(id, next)| (next, varies[usize::from(id)])).chain(tested)
        });
        for (id, axes) in takes.chain(stores).chain(carried).chain(program.values.iter().map(|&id| (id, all)))
        {
            let step = &mut self.steps[usize::from(id)];
            step.is_spread |= step.along.is_none() && axes.meets(self.blocked);
        }
    }

    /// A register serves again once all its users, if they are in the same body, have run.
    fn assign_registers(&mut self, body: &[Statement]) {
        let (program, mut free) = (&self.program, Vec::new());
        for (n, &statement) in body.iter().enumerate() {
            match statement {
                Statement::Value(id) if matches!(program.instr(id).code, Code::Carried { .. }) => {
                    self.steps[usize::from(id)].register = self.registers;
                    self.registers += 2;
                }
                Statement::Value(id) => {
                    let reused = free.pop();
                    self.steps[usize::from(id)].register = reused.unwrap_or(self.registers);
                    self.registers += usize::from(reused.is_none());
                    let has_run = |id: Id| body[..=n].contains(&Statement::Value(id));
                    for &operand in program.instr(id).operands() {
                        let mut users = (0..=Id::MAX)
                            .zip(&program.instrs)
                            .filter(|(_, user)| user.operands().contains(&operand));
                        let is_kept = program.outputs().any(|output| output == operand);
                        let register = self.steps[usize::from(operand)].register;
                        if has_run(operand)
                            && !is_kept
                            && users.all(|(user, _)| has_run(user))
                            && !free.contains(&register)
                        {
                            free.push(register);
                        }
                    }
                }
                Statement::Loop(axis) => {
                    for (id, ..) in program.reductions(axis) {
                        self.steps[usize::from(id)].register = self.registers;
                        self.registers += if self.blocked.has(axis) { 2 } else { SUMS };
                    }
                }
                Statement::Store(_) | Statement::Repeat(_) => {}
            }
        }
    }
}

fn find_loop(op: Op, first: DType, result: DType) -> Result<Loop> {
    loops::find(op, first, result)
        .ok_or_else(|| error!(Unsupported, "{} is not defined for {}", op.name(), first.name()))
}

/// A step for each instruction, as yet without its register.
fn steps(program: &Program, varies: &[Axes], blocked: Axes) -> Result<Vec<Step>> {
    let (mut steps, mut inputs) = (Vec::with_capacity(program.instrs.len()), 0);
    for (id, instr) in program.instrs.iter().enumerate() {
        let apply = match &instr.code {
            Code::Apply(op) | Code::Reduce(op, _) => {
                Some(find_loop(*op, program.dtype(instr.operands()[0]), instr.dtype)?)
            }
            Code::Carried { .. } => Some(find_loop(Op::Select, instr.dtype, instr.dtype)?),
            Code::Last(_) => Some(find_loop(Op::Cast, instr.dtype, instr.dtype)?),
            Code::User(function) => {
                return Err(error!(
                    Unsupported,
                    "the function {:?} is OpenCL C, which the host cannot run", function.name
                ));
            }
            _ => None,
        };
        // A state's registers take turns, so it stays in them.
        let scanned =
            program.scanned().filter(|_| !matches!(instr.code, Code::Carried { .. } | Code::Last(_)));
        let store = program.stores.iter().position(|store| {
            usize::from(store.value) == id
                && store.access.moving == varies[id] | scanned.into_iter().collect()
        });
        let input = instr.takes_input().then_some(inputs);
        steps.push(Step { apply, input, along: (varies[id] & blocked).next(), store, ..Step::default() });
        inputs += usize::from(instr.takes_input());
    }
    Ok(steps)
}

fn scan_loops(program: &Program) -> Result<Option<(Loop, Option<Loop>)>> {
    let Some(Sink::Scan { op, finish, .. }) = program.sink else { return Ok(None) };
    let sum = program.value_dtype(0);
    let finish = finish.map(|finish| find_loop(finish, sum, finish.result(sum)));
    Ok(Some((find_loop(op, sum, sum)?, finish.transpose()?)))
}

/// The statements that are the same in every cell, such as work on scalars, and the others.
fn split_invariant(
    program: &Program,
    varies: &[Axes],
    root: Vec<Statement>,
) -> (Vec<Statement>, Vec<Statement>) {
    let is_looped = program.looped();
    root.into_iter().partition(|statement| match *statement {
        Statement::Value(id) => varies[usize::from(id)].is_empty() && !is_looped[usize::from(id)],
        Statement::Loop(axis) => program.within(axis).is_empty() && program.reduced().has(axis),
        Statement::Store(_) | Statement::Repeat(_) => false,
    })
}

fn block_len(program: &Program, blocked: Axes) -> usize {
    let is_scattered = |(access, _): (Access, _)| {
        access.unit.meets(blocked & program.parallel()) && access.strided().meets(program.reduced())
    };
    let widest_stream = program.streams().map(|(_, dtype)| dtype.size()).max().unwrap_or(1);
    if program.loops.iter().any(|own| own.test.is_some()) {
        TESTED
    } else if program.streams().any(|(access, _)| program.runs_along_lanes(access)) {
        STRIDED_LANES
    } else if program.sink.is_some() {
        BLOCK
    } else if program.parallel() == Axes::first(program.axes.len()) {
        BLOCK.min(MAP_BYTES / widest_stream)
    } else if program.streams().any(is_scattered) {
        ACROSS_BYTES / widest_stream.max(4)
    } else {
        BLOCK
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::schedule::Workload;
    use crate::runtime::Expr;
    use crate::{Context, Device};

    #[test]
    fn work_on_scalars_is_done_once_and_on_one_element() {
        let ctx = Context::on(&Device::host()).unwrap();
        let stored = Expr::scalar(&ctx, crate::dtype::Scalar::float(DType::F32, 1.0));
        stored.eval().unwrap();
        let scale = stored.unary(Op::Exp);
        let scaled = Expr::sequence(&ctx, 1 << 16, 0, 1).cast(scale.dtype()).binary(Op::Mul, scale);
        let program = scaled.next_kernel_key(crate::ir::schedule::Limits::GPU).unwrap().program;
        let exp = program.instrs.iter().position(|instr| instr.code == Code::Apply(Op::Exp)).unwrap();
        let key = Workload::new(program, [1 << 16; crate::shape::MAX_AXES]).kernel_key(None);
        let compiled = Compiled::new(&key).unwrap();
        assert!(compiled.invariant.contains(&Statement::Value(exp as Id)));
        assert_eq!((compiled.steps[exp].along, compiled.steps[exp].is_spread), (None, true));
    }
}
