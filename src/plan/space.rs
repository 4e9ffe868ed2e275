//! The axes of a program that is being made, and the positions that move along them.

use super::{Argument, Kernel};
use crate::dtype::DType;
use crate::ir::schedule::Workload;
use crate::ir::{Access, Axes, Code, Extents, Id, Offsets, Program, Role, Store, VECTOR_BYTES};
use crate::shape::{Affine, Few, MAX_AXES, Shape};

/// A stencil over so many elements repays a kernel of its own, with the offsets between its loads compiled in.
const LARGE_STENCIL: usize = 1 << 18;

/// The values do not fit one kernel.
#[derive(Debug)]
pub(super) struct TooLarge;

/// A program, and the extents and arguments of its launch. Its accesses are filled in last.
pub(super) struct Space {
    pub program: Program,
    pub extents: Extents,
    pub arguments: Vec<Argument>,
    /// The positions of each store.
    pub stores: Few<Affine, 1>,
}

impl Space {
    #[inline(always)]
    pub fn new(shape: &Shape, instrs: usize) -> Self {
        let mut extents = Extents::default();
        extents.iter_mut().zip(shape.iter()).for_each(|(extent, &own)| *extent = own);
        let program = Program {
            axes: Few::from_elem(Role::Parallel, shape.rank()),
            instrs: Vec::with_capacity(instrs),
            ..Program::default()
        };
        Self {
            program,
            extents,
            arguments: Vec::with_capacity(instrs.div_ceil(2).max(4)),
            stores: Few::new(),
        }
    }

    pub fn add_axis(&mut self, role: Role, extent: usize) -> Result<usize, TooLarge> {
        let axis = self.program.axes.len();
        *self.extents.get_mut(axis).ok_or(TooLarge)? = extent;
        self.program.axes.push(role);
        Ok(axis)
    }

    pub fn count(&self, axes: Axes) -> usize {
        self.program.count(axes, &self.extents)
    }

    pub fn store(&mut self, value: Id, positions: Affine) {
        self.program.stores.push(Store { value, access: Access::default() });
        self.stores.push(positions);
    }

    /// Takes back the last store.
    pub fn unstore(&mut self) {
        self.program.stores.pop();
        self.stores.pop();
    }

    fn positions(&mut self) -> impl Iterator<Item = &mut Affine> {
        let read = self.arguments.iter_mut().filter_map(|argument| match argument {
            Argument::Load(_, positions)
            | Argument::Index(positions)
            | Argument::Random { positions, .. } => Some(positions),
            _ => None,
        });
        read.chain(&mut self.stores)
    }

    /// Drops parallel axes of extent 1, and merges those that everything walks alike. A contiguous
    /// array then runs a vector's kernel.
    fn collapse(&mut self) {
        let plain = |program: &Program| {
            let mut plain = program.lane_axes() - program.tiles_of(program.reduced());
            // A sink works along the last axis.
            if program.sink.is_some() {
                plain.next_back();
            }
            plain
        };
        for axis in plain(&self.program).rev() {
            if self.extents[axis] == 1 && self.program.parallel().count() > 1 {
                self.remove_axis(axis);
            }
        }
        for axis in plain(&self.program).rev() {
            let (next, pair) = (axis + 1, Axes::one(axis) | Axes::one(axis + 1));
            if !plain(&self.program).has(next) {
                continue;
            }
            let extent = self.extents[next];
            let reductions_agree =
                self.program.reduced().all(|reduced| (self.program.within(reduced) & pair).count() != 1);
            if reductions_agree
                && self.positions().all(|at| at.steps[axis] == at.steps[next].wrapping_mul(extent as i64))
            {
                self.extents[next] *= self.extents[axis];
                self.remove_axis(axis);
            }
        }
    }

    fn remove_axis(&mut self, gone: usize) {
        let renumbered = |axis: usize| axis - usize::from(axis > gone);
        self.extents.copy_within(gone + 1.., gone);
        for positions in self.positions() {
            positions.steps.copy_within(gone + 1.., gone);
            positions.steps[MAX_AXES - 1] = 0;
        }
        self.program.axes.remove(gone);
        for role in &mut self.program.axes {
            if let Role::Reduced { within, tiles } = role {
                *within = (*within - Axes::one(gone)).map(renumbered).collect();
                *tiles = tiles.map(|axis| renumbered(axis.into()) as u8);
            }
        }
        for instr in &mut self.program.instrs {
            let axis = match &mut instr.code {
                Code::Reduce(_, axis) => Some(axis),
                Code::Contract(contraction) => contraction.results_axis(),
                _ => None,
            };
            axis.into_iter().for_each(|axis| *axis = renumbered((*axis).into()) as u8);
        }
    }

    /// Lets loads share arguments, so that a compiler sees where they meet. In a reduction, one node that is read
    /// along two short axes, as N-body's gaps are, is then computed once. A stencil loads each element once for
    /// several results.
    fn share_arguments(&mut self) {
        let has_reductions = !self.program.reduced().is_empty();
        let is_large = self.program.axes.len() > 1
            && self.program.contraction().is_none()
            && self.program.loops.is_empty()
            && self.count(Axes::first(self.program.axes.len())) >= LARGE_STENCIL;
        let leaves = self.program.instrs.iter_mut().zip(0..).filter(|(instr, _)| instr.takes_input());
        let mut earlier: Few<(Id, Access, (usize, DType), &Affine), 8> = Few::new();
        for ((instr, id), argument) in leaves.zip(&self.arguments) {
            if let (Code::Load(access), &Argument::Load(entry, ref at)) = (&mut instr.code, argument) {
                let mut alike = earlier.iter().filter(|load| load.2 == (entry, instr.dtype));
                access.first_of_buffer = alike.clone().next().map(|&(id, ..)| id);
                let twin = alike.find_map(|&(id, other, _, its_at)| {
                    let is_same = has_reductions
                        && (other.is_shifted, other.strided()) == (access.is_shifted, access.strided())
                        && other.words(its_at).eq(access.words(at));
                    let offsets = match is_same {
                        true => Offsets::default(),
                        false => is_large.then(|| at.offsets_from(its_at, &self.extents))??,
                    };
                    Some((id, other.is_shifted, offsets))
                });
                match twin {
                    Some((id, is_shifted, offsets)) => {
                        *access = Access { twin: Some(id), is_shifted, offsets, ..*access }
                    }
                    None => earlier.push((id, *access, (entry, instr.dtype), at)),
                }
            }
        }
    }

    pub fn into_kernel(self) -> Kernel {
        let workload = Workload::new(self.program, self.extents);
        Kernel { workload, arguments: self.arguments, table: None, inner: 1, targets: Few::new() }
    }

    /// Merges axes and fills in the accesses, from the capacity of each entry's buffer. Gives the most space that
    /// the arguments, stores and extents take.
    pub fn finish(&mut self, capacity: impl Fn(usize) -> usize) -> usize {
        if self.program.axes_that(|role| matches!(role, Role::Parallel | Role::Walked)).count() > 1 {
            self.collapse();
        }
        let axes = self.program.axes.len();
        let (mut arguments, mut words) = (self.arguments.iter(), axes);
        for instr in self.program.instrs.iter_mut().filter(|instr| instr.takes_input()) {
            let size = instr.dtype.size();
            (instr.code, words) = match arguments.next().expect("each leaf has an argument") {
                Argument::Load(entry, at) => {
                    (Code::Load(Access::of_buffer(at, axes, size, capacity(*entry))), words + 1)
                }
                Argument::Source(line) => {
                    (Code::Source { is_consecutive: line.is_none_or(|line| line.stride == 1) }, words + 4)
                }
                Argument::Index(at) => (Code::Index(Access::of(at, axes)), words),
                Argument::Random { positions, .. } => (Code::Random(Access::of(positions, axes)), words + 1),
                Argument::Constant(_) | Argument::Literal(_) => {
                    (Code::Constant, words + if size > 8 { 3 } else { 1 })
                }
            };
            words += instr.code.access().map_or(0, |access| 1 + access.strided().count());
        }
        self.share_arguments();
        for (n, at) in self.stores.iter().enumerate() {
            let access = Access::of_buffer(
                at,
                axes,
                self.program.dtype(self.program.stores[n].value).size(),
                VECTOR_BYTES,
            );
            self.program.stores[n].access = access;
            words += 2 + access.strided().count();
        }
        8 * words
    }
}
