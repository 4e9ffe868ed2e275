//! A program as nested loops, with each value in the outermost body that can compute it.

use super::{Axes, Code, Id, Program, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Statement {
    Value(Id),
    /// The store with this number.
    Store(usize),
    /// Runs through an axis's body, after which that axis's reductions have their values.
    Loop(usize),
    /// Runs the iterations of the program's loop with this number.
    Repeat(usize),
}

pub(crate) struct Nest {
    /// For each instruction, the axes along which its value can change.
    pub varies: Vec<Axes>,
    /// What runs for each index of the parallel axes. In each body, loads come first and stores last.
    pub root: Vec<Statement>,
    /// For each axis that is a loop. A scanned one has what comes before each iteration, and the stores after it.
    pub bodies: Vec<Vec<Statement>>,
    /// What runs in each iteration of each of the program's loops.
    pub iterations: Vec<Vec<Statement>>,
    /// For each instruction, the innermost of those loops in which its value changes.
    homes: Vec<Option<u8>>,
    loops: Axes,
    is_placed: Vec<bool>,
}

impl Program {
    /// For each instruction, whether it depends on a loop's state or on the contraction.
    pub fn looped(&self) -> Vec<bool> {
        self.instrs.iter().fold(Vec::new(), |mut earlier, instr| {
            let follows = instr.operands().iter().any(|&operand| earlier[usize::from(operand)]);
            earlier.push(follows || matches!(instr.code, Code::Carried { .. } | Code::Contract(_)));
            earlier
        })
    }

    /// For each instruction, the axes along which its value can change. One that depends on a scan's state has a
    /// value for each iteration instead.
    pub fn varies(&self) -> Vec<Axes> {
        let mut varies: Vec<Axes> = Vec::with_capacity(self.instrs.len());
        for instr in &self.instrs {
            let own = instr.code.access().map_or(Axes::NONE, |access| access.moving);
            varies.push(match instr.code {
                Code::Reduce(_, axis) => self.within(axis.into()),
                Code::Contract(_) => self.parallel(),
                Code::Carried { is_scalar, .. } => {
                    if is_scalar {
                        Axes::NONE
                    } else {
                        self.parallel()
                    }
                }
                _ => instr.operands().iter().fold(own, |axes, &id| axes | varies[usize::from(id)]),
            });
        }
        if let Some(axis) = self.scanned() {
            let in_loop = varies.iter_mut().zip(self.looped()).filter(|&(_, is_looped)| is_looped);
            in_loop.for_each(|(axes, _)| *axes = *axes - Axes::one(axis));
        }
        varies
    }

    /// Whether each instruction is needed for these, other than through a contraction.
    pub fn needed_for(&self, wanted: impl IntoIterator<Item = Id>) -> Vec<bool> {
        let mut is_needed = vec![false; self.instrs.len()];
        wanted.into_iter().for_each(|id| is_needed[usize::from(id)] = true);
        for (id, instr) in self.instrs.iter().enumerate().rev() {
            if is_needed[id] && !matches!(instr.code, Code::Contract(_)) {
                instr.operands().iter().for_each(|&operand| is_needed[usize::from(operand)] = true);
            }
        }
        is_needed
    }
}

impl Nest {
    /// A reduced or walked axis that is not among the `loops` is unrolled into its surrounding body. A contracted one is
    /// left to its template.
    pub fn new(program: &Program, loops: Axes) -> Self {
        let mut nest = Self {
            varies: program.varies(),
            root: Vec::new(),
            bodies: vec![Vec::new(); program.axes.len()],
            iterations: vec![Vec::new(); program.loops.len()],
            homes: vec![None; program.instrs.len()],
            loops: loops | program.scanned().into_iter().collect(),
            is_placed: vec![false; program.instrs.len()],
        };
        let is_needed = program
            .contraction()
            .filter(|&(.., axis)| !loops.has(axis))
            .map(|_| program.needed_for(program.outputs()));
        let is_needed = |&id: &usize| is_needed.as_ref().is_none_or(|is_needed| is_needed[id]);
        let ids = || (0..program.instrs.len()).filter(is_needed).map(|id| id as Id);
        // Loads are then in flight together, and a store may overwrite the buffer of one.
        ids()
            .filter(|&id| program.instr(id).operands().is_empty())
            .chain(ids())
            .for_each(|id| nest.place(program, id));
        if program.scanned().is_some() && !nest.root.contains(&Statement::Repeat(0)) {
            nest.root.push(Statement::Repeat(0));
        }
        nest.root.extend((loops & program.axes_that(|role| role == Role::Walked)).map(Statement::Loop));
        for (n, store) in program.stores.iter().enumerate() {
            nest.body_for(store.access.moving | nest.varies[usize::from(store.value)])
                .push(Statement::Store(n));
        }
        nest
    }

    fn body_for(&mut self, axes: Axes) -> &mut Vec<Statement> {
        (axes & self.loops).next_back().map_or(&mut self.root, |innermost| &mut self.bodies[innermost])
    }

    fn place(&mut self, program: &Program, id: Id) {
        if self.is_placed[usize::from(id)] {
            return;
        }
        let statement = match program.instr(id).code {
            Code::Reduce(_, axis) if self.loops.has(axis.into()) => {
                // What the loop only stores may need values from before it too.
                for store in program.stores.iter().filter(|store| store.access.moving.has(axis.into())) {
                    self.place(program, store.value);
                }
                for (reduction, _, operand) in program.reductions(axis.into()) {
                    self.place(program, operand);
                    self.is_placed[usize::from(reduction)] = true;
                }
                Statement::Loop(axis.into())
            }
            Code::Contract(_) => {
                let axis = program.contraction().map(|(.., axis)| axis).filter(|&axis| self.loops.has(axis));
                for &operand in program.instr(id).operands().iter().filter(|_| axis.is_some()) {
                    self.place(program, operand);
                }
                self.is_placed[usize::from(id)] = true;
                axis.map_or(Statement::Value(id), Statement::Loop)
            }
            _ => {
                program.instr(id).operands().iter().for_each(|&operand| self.place(program, operand));
                self.is_placed[usize::from(id)] = true;
                Statement::Value(id)
            }
        };
        let (instr, outer) = (program.instr(id), |own: u8| program.loops[usize::from(own)].outer);
        let inherited = instr.operands().iter().filter_map(|&operand| self.homes[usize::from(operand)]).max();
        let (home, stands_in) = match instr.code {
            Code::Carried { by, .. } => (Some(by), outer(by)),
            Code::Last(by) => (outer(by), outer(by)),
            _ => (inherited, inherited),
        };
        self.homes[usize::from(id)] = home;
        let body = match stands_in {
            Some(own) => &mut self.iterations[usize::from(own)],
            None => self.body_for(self.varies[usize::from(id)]),
        };
        // A loop's whole body comes before its first outcome.
        if let Code::Last(by) = instr.code
            && !body.contains(&Statement::Repeat(by.into()))
        {
            body.push(Statement::Repeat(by.into()));
        }
        body.push(statement);
    }
}
