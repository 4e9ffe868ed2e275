//! The axes of a program that is being made, and the positions that move along them.

use super::snapshot::TooLarge;
use crate::backend::Input;
use crate::pool::Buffer;
use crate::program::fourier::Passes;
use crate::program::{Access, Axes, Code, Extents, Id, PACK_BYTES, Program, Role, Sweep};
use crate::shape::{Affine, Few, MAX_AXES, Shape};

/// A program, and the extents and inputs of its launch. Its accesses are filled in last.
pub(super) struct Space<'a> {
    pub program: Program,
    pub extents: Extents,
    pub inputs: Vec<Input<'a>>,
    /// The positions of each store.
    pub stores: Few<Affine, 1>,
}

impl<'a> Space<'a> {
    #[inline(always)]
    pub fn new(shape: &Shape, instrs: usize) -> Self {
        let mut extents = Extents::default();
        extents.iter_mut().zip(shape.iter()).for_each(|(extent, &own)| *extent = own);
        let program = Program {
            axes: Few::from_elem(Role::Parallel, shape.rank()),
            instrs: Vec::with_capacity(instrs),
            ..Program::default()
        };
        Self { program, extents, inputs: Vec::with_capacity(instrs.div_ceil(2).max(4)), stores: Few::new() }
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

    fn positions(&mut self) -> impl Iterator<Item = &mut Affine> + use<'_, 'a> {
        let inputs = self.inputs.iter_mut().filter_map(|input| match input {
            Input::Load(_, positions) | Input::Index(positions) | Input::Random { positions, .. } => {
                Some(positions)
            }
            Input::Source(_) | Input::Constant(_) => None,
        });
        inputs.chain(&mut self.stores)
    }

    /// Drops parallel axes of extent 1, and merges those that everything walks alike. A contiguous
    /// array then runs a vector's kernel.
    pub fn collapse(&mut self) {
        let plain = |program: &Program| {
            let mut plain = program.lane_axes() - program.tiles_of(program.folded());
            // An ending works along the last axis.
            if program.ending.is_some() {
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
            let folds_agree =
                self.program.folded().all(|fold| (self.program.within(fold) & pair).count() != 1);
            if folds_agree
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
            if let Role::Folded { within, tiles } = role {
                *within = (*within - Axes::one(gone)).map(renumbered).collect();
                *tiles = tiles.map(|axis| renumbered(axis.into()) as u8);
            }
        }
        for instr in &mut self.program.instrs {
            if let Code::Fold(_, axis) | Code::Sweep(Sweep::Fourier(Passes { axis, .. })) = &mut instr.code {
                *axis = renumbered((*axis).into()) as u8;
            }
        }
    }

    /// One node that is read along two short axes, as N-body's gaps are, is then computed once.
    fn find_twins(&mut self) {
        let leaves = self.program.instrs.iter_mut().zip(0..).filter(|(instr, _)| instr.takes_input());
        let mut earlier: Vec<(Id, Access, &Buffer, &Affine)> = Vec::new();
        for ((instr, id), input) in leaves.zip(&self.inputs) {
            if let (Code::Load(access), Input::Load(buffer, at)) = (&mut instr.code, input) {
                let is_twin = |&&(_, other, its_buffer, its_at): &&(Id, Access, &Buffer, &Affine)| {
                    std::ptr::eq(its_buffer, *buffer)
                        && (other.is_shifted, other.strided()) == (access.is_shifted, access.strided())
                        && other.words(its_at).eq(access.words(at))
                };
                access.twin = earlier.iter().find(is_twin).map(|&(id, ..)| id);
                earlier.push((id, *access, buffer, at));
            }
        }
    }

    /// Fills in the accesses. Gives the most argument space that the inputs, stores and extents take.
    pub fn classify(&mut self) -> usize {
        let axes = self.program.axes.len();
        let (mut inputs, mut words) = (self.inputs.iter(), axes);
        for instr in self.program.instrs.iter_mut().filter(|instr| instr.takes_input()) {
            let size = instr.dtype.size();
            (instr.code, words) = match inputs.next().expect("each leaf has an input") {
                Input::Load(buffer, at) => {
                    (Code::Load(Access::of_buffer(at, axes, size, buffer.capacity())), words + 1)
                }
                Input::Index(at) => (Code::Index(Access::of(at, axes)), words),
                Input::Random { positions, .. } => (Code::Random(Access::of(positions, axes)), words + 1),
                Input::Source(view) => (Code::Source { is_consecutive: view.stride == 1 }, words + 4),
                Input::Constant(_) => (Code::Constant, words + if size > 8 { 3 } else { 1 }),
            };
            words += instr.code.access().map_or(0, |access| 1 + access.strided().count());
        }
        if !self.program.folded().is_empty() {
            self.find_twins();
        }
        for (n, at) in self.stores.iter().enumerate() {
            let access = Access::of_buffer(
                at,
                axes,
                self.program.dtype(self.program.stores[n].value).size(),
                PACK_BYTES,
            );
            self.program.stores[n].access = access;
            words += 2 + access.strided().count();
        }
        8 * words
    }
}
