//! The commands of each [`Routine`]: kernels on panels, and products that update the rest of a matrix in place.

use std::ops::Range;

use super::commands::Input;
use super::space::Space;
use super::{Argument, Command, CommandList, Kernel};
use crate::backend::pool::size_class;
use crate::dtype::{Class, DType, Scalar};
use crate::ir::routine::{Routine, RoutineKind, Sizes};
use crate::ir::schedule::{MatrixKey, MatrixLaunch, Tiling};
use crate::ir::{Code, Contraction, Id, Instr, Op, Role};
use crate::shape::{Affine, Shape};

/// Cholesky's updates come in strips of so many columns, each from its own diagonal down: on the host, and on a device.
const STRIPS: [usize; 2] = [128, 1024];

/// LU's shorter panels keep the tiles of so many rows, which saves compiling.
const LEAST_PANEL_ROWS: usize = 1024;

/// A batch of matrices in a slot, or its part from some row and column on.
#[derive(Clone, Copy)]
struct Matrix {
    slot: usize,
    start: usize,
    batch_step: usize,
    pitch: usize,
}

impl Matrix {
    fn new(slot: usize, [rows, columns]: [usize; 2]) -> Self {
        Self { slot, start: 0, batch_step: rows * columns, pitch: columns }
    }

    fn at(self, row: usize, column: usize) -> Self {
        Self { start: self.start + row * self.pitch + column, ..self }
    }

    /// With the batch as the first axis, and these as those of the rows and the columns.
    fn positions(self, [row, column]: [usize; 2]) -> Affine {
        let mut positions = Affine::line(self.start as i64, self.batch_step as i64);
        (positions.steps[row], positions.steps[column]) = (self.pitch as i64, 1);
        positions
    }
}

/// A routine whose commands are being added.
struct Expansion<'a> {
    list: &'a mut CommandList,
    tiling: Tiling,
    /// The slots that are its own to free.
    owned: Vec<usize>,
}

impl CommandList {
    /// Gives the slots of the results. It frees those of donated inputs.
    pub(super) fn add_routine(&mut self, routine: Routine, inputs: &[Input]) -> Vec<usize> {
        let Routine { kind, dtype, shape: [batch, rows, columns] } = routine;
        let owned =
            inputs.iter().filter(|input| input.binding.is_donated()).map(|input| input.slot).collect();
        let mut this = Expansion { tiling: Tiling { dtype, batch, limits: self.limits }, list: self, owned };
        let input = |n: usize, shape| Matrix::new(inputs[n].slot, shape);
        let (a, sizes) = (input(0, [rows, columns]), Sizes { batch, rows, columns, first: 0, stage: 0 });
        let results = match kind {
            RoutineKind::Symmetry => {
                let [maxima] = this.new_results(routine);
                this.launch(this.tiling.symmetry(rows), sizes, &[a, maxima]);
                vec![maxima]
            }
            RoutineKind::Cholesky => vec![this.cholesky(a, sizes)],
            RoutineKind::Lu => this.lu(a, sizes).into(),
            RoutineKind::Permutation { rows } => {
                let origins = this.new_matrix(DType::U32, [1, rows]);
                this.launch(this.tiling.permutation(rows), Sizes { rows, ..sizes }, &[a, origins]);
                vec![origins]
            }
            RoutineKind::SolveLower { is_unit, is_shared } => {
                let triangle = input(1, [if is_shared { 0 } else { rows }, rows]);
                let [source, x] = this.target(a, rows <= this.tiling.substitute(rows, columns).width);
                this.solve_lower(triangle, [source, x], Sizes { stage: is_unit.into(), ..sizes });
                vec![x]
            }
            RoutineKind::Householder => {
                let (key, steps) = (this.tiling.householder([rows, columns]), rows.min(columns));
                let ([source, a], factors) =
                    (this.target(a, key.takes_one_launch(columns)), this.new_matrix(dtype, [2, steps]));
                let [published, status] = this.exchange(key, sizes, [a, factors]);
                this.factorise_panel(key, sizes, &[source, a, factors, published, status]);
                vec![a, factors]
            }
            RoutineKind::Jacobi { is_hermitian } => {
                let [values, vectors] = this.new_results(routine);
                this.launch(this.tiling.jacobi(rows, is_hermitian), sizes, &[a, values, vectors]);
                vec![values, vectors]
            }
            RoutineKind::Tridiagonalise => {
                let ([_, a], [reflectors, taus, bands]) = (this.target(a, false), this.new_results(routine));
                let (key, products) = (this.tiling.tridiagonal(rows), this.new_matrix(dtype, [2, rows]));
                for first in 0..rows {
                    this.launch(key, Sizes { first, ..sizes }, &[a, reflectors, taus, bands, products]);
                }
                vec![reflectors, taus, bands]
            }
            RoutineKind::Merge { whole } => {
                let [values, vectors] = this.new_results(routine);
                let scratch = [(dtype, 4), (DType::U32, 2)];
                let [reals, indices] = scratch.map(|(dtype, rows)| this.new_matrix(dtype, [rows, columns]));
                let (halves, couplings) = (input(1, [columns, columns / 2]), input(2, [1, columns]));
                for stage in 0..4 {
                    let sizes = Sizes { rows: columns, columns: whole, stage, ..sizes };
                    let matrices = [a, halves, couplings, values, vectors, reals, indices];
                    this.launch(this.tiling.secular(), sizes, &matrices);
                }
                vec![values, vectors]
            }
        };
        let (results, owned): (Vec<_>, _) =
            (results.into_iter().map(|result| result.slot).collect(), this.owned);
        self.free.extend(owned.into_iter().filter(|slot| !results.contains(slot)));
        results
    }
}

/// After each block of columns but the last, the range of columns that is applied to a range of later ones. It is the
/// order of a recursion that halves the matrix, so most of the work is in few large products.
fn updates(len: usize, block: usize) -> impl Iterator<Item = [Range<usize>; 2]> {
    (1..len.div_ceil(block)).map(move |count| {
        let (done, span) = (count * block, block << count.trailing_zeros());
        [done - span..done, done..len.min(done + span)]
    })
}

impl Expansion<'_> {
    fn new_matrix(&mut self, dtype: DType, shape: [usize; 2]) -> Matrix {
        let slot = self
            .list
            .take_slot(shape.into_iter().fold(self.tiling.batch * dtype.size(), usize::saturating_mul));
        self.owned.push(slot);
        Matrix::new(slot, shape)
    }

    fn new_results<const N: usize>(&mut self, routine: Routine) -> [Matrix; N] {
        let results = routine.results();
        std::array::from_fn(|n| self.new_matrix(results[n].0, [results[n].1[1], results[n].1[2]]))
    }

    /// Where to read an input first, and where to work on it. If one launch `reads_all` of it, it needs no copy.
    fn target(&mut self, input: Matrix, reads_all: bool) -> [Matrix; 2] {
        let (dtype, len) = (self.tiling.dtype, self.tiling.batch * input.batch_step);
        if self.owned.contains(&input.slot) && self.list.slots[input.slot] == size_class(len * dtype.size()) {
            return [input; 2];
        }
        if reads_all {
            return [input, self.new_matrix(dtype, [input.batch_step / input.pitch, input.pitch])];
        }
        let slot = self.list.add_copy(dtype, &Shape::vector(len), input.slot, Affine::line(0, 1));
        self.owned.push(slot);
        [Matrix { slot, ..input }; 2]
    }

    fn launch(&mut self, key: MatrixKey, sizes: Sizes, matrices: &[Matrix]) {
        let matrices = matrices.iter().map(|matrix| (matrix.slot, matrix.positions([1, 2]))).collect();
        self.list.commands.push(Command::Matrix(MatrixLaunch { key, sizes }, matrices));
    }

    fn add_kernel(&mut self, mut space: Space, slot: usize) {
        space.finish(|slot| self.list.slots[slot]);
        // One kernel serves all parts of a matrix, the first too.
        for instr in &mut space.program.instrs {
            if let Code::Load(access) = &mut instr.code {
                access.is_shifted = true;
            }
        }
        let outputs = [(slot, space.stores[0])].into_iter().collect();
        self.list.commands.push(Command::Launch(space.into_kernel(), outputs));
    }

    /// `c -= a b`, or with the adjoint of `b`, term by term from the elements of `c`.
    fn subtract_product(
        &mut self,
        [c, a, b]: [Matrix; 3],
        [rows, columns, terms]: [usize; 3],
        is_adjoint: bool,
    ) {
        let Tiling { dtype, batch, .. } = self.tiling;
        let mut space = Space::new(&Shape::of([batch, rows, columns]), 9);
        let term = space.add_axis(Role::Contracted, terms).expect("there is room for a fourth axis");
        let loads = [(a, [1, term]), (b, if is_adjoint { [2, term] } else { [term, 2] }), (c, [1, 2])];
        space
            .arguments
            .extend(loads.map(|(matrix, axes)| Argument::Load(matrix.slot, matrix.positions(axes))));
        let mut push = |code, dtype, operands: &[Id]| {
            space.program.instrs.push(Instr::new(code, dtype, operands));
            (space.program.instrs.len() - 1) as Id
        };
        let [x, mut y, start] = [(); 3].map(|()| push(Code::Constant, dtype, &[]));
        if is_adjoint && dtype.class() == Class::Complex {
            let [re, im] = [Op::Re, Op::Im].map(|part| push(Code::Apply(part), dtype.real(), &[y]));
            let im = push(Code::Apply(Op::Neg), dtype.real(), &[im]);
            y = push(Code::Apply(Op::FromParts), dtype, &[re, im]);
        }
        let x = push(Code::Apply(Op::Neg), dtype, &[x]);
        let sum = push(Code::Contract(Contraction::Gemm), dtype, &[x, y, start]);
        space.store(sum, c.positions([1, 2]));
        self.add_kernel(space, c.slot);
    }

    fn cholesky(&mut self, a: Matrix, sizes: Sizes) -> Matrix {
        let (side, block) = (sizes.rows, self.tiling.block());
        let ([source, a], strip) =
            (self.target(a, side <= block), STRIPS[usize::from(self.tiling.limits.is_some())]);
        for [terms, columns] in updates(side, block) {
            let corner = terms.end - block;
            let sizes = Sizes { rows: side - corner, ..sizes };
            self.launch(self.tiling.cholesky_below(), sizes, &[a.at(corner, corner); 2]);
            for left in columns.clone().step_by(strip) {
                let (factors, shape) =
                    (a.at(left, terms.start), [side - left, strip.min(columns.end - left), terms.len()]);
                self.subtract_product([a.at(left, left), factors, factors], shape, true);
            }
        }
        self.launch(self.tiling.cholesky(side), sizes, &[source, a]);
        a
    }

    fn solve_lower(&mut self, triangle: Matrix, [source, x]: [Matrix; 2], sizes: Sizes) {
        let Sizes { rows, columns, .. } = sizes;
        let key = self.tiling.substitute(rows, columns);
        let (block, mut updates) = (key.width, updates(rows, key.width));
        for top in (0..rows).step_by(block) {
            let sizes = Sizes { rows: block.min(rows - top), ..sizes };
            self.launch(key, sizes, &[triangle.at(top, top), source.at(top, 0), x.at(top, 0)]);
            if let Some([terms, later]) = updates.next() {
                let matrices =
                    [x.at(later.start, 0), triangle.at(later.start, terms.start), x.at(terms.start, 0)];
                self.subtract_product(matrices, [later.len(), columns, terms.len()], false);
            }
        }
    }

    /// Where the blocks of such a panel publish their columns and their progress. These stand in for what is not used.
    fn exchange(
        &mut self,
        key: MatrixKey,
        panel: Sizes,
        [mut published, mut status]: [Matrix; 2],
    ) -> [Matrix; 2] {
        if key.parts(panel) > 1 || key.height == 0 {
            published = self.new_matrix(key.dtype, [panel.columns, panel.rows]);
        }
        if key.waits {
            status = self.new_matrix(DType::U32, [1, 2]);
            let kernel = Kernel::fill(Scalar::zero(DType::U32), panel.batch + 1);
            self.list
                .commands
                .push(Command::Launch(kernel, [(status.slot, Affine::line(0, 1))].into_iter().collect()));
        }
        [published, status]
    }

    fn factorise_panel(&mut self, key: MatrixKey, sizes: Sizes, matrices: &[Matrix]) {
        let last = if key.waits { 0 } else { sizes.rows.min(sizes.columns).div_ceil(key.width) };
        for stage in 0..key.parts(sizes).min(last + 1) {
            self.launch(key, Sizes { stage, ..sizes }, matrices);
        }
    }

    fn lu(&mut self, a: Matrix, sizes: Sizes) -> [Matrix; 2] {
        let (Sizes { rows, columns, .. }, tiling) = (sizes, self.tiling);
        let (steps, width) = (rows.min(columns), tiling.panel().min(columns));
        let key_for = |left: usize| tiling.lu([left.max(rows.min(LEAST_PANEL_ROWS)), width]);
        let [source, a] = self.target(a, columns == width && key_for(rows).takes_one_launch(width));
        let pivots = self.new_matrix(DType::U32, [1, steps]);
        let [published, status] =
            self.exchange(key_for(rows), Sizes { columns: width, ..sizes }, [a, pivots]);
        let places =
            if key_for(rows).height == 0 { self.new_matrix(DType::U32, [width, rows]) } else { pivots };
        for first in (0..steps).step_by(width) {
            let (key, end) = (key_for(rows - first), columns.min(first + width));
            let panel = Sizes { rows: rows - first, columns: end - first, first, ..sizes };
            self.factorise_panel(key, panel, &[source, a, pivots, published, status, places]);
            let swaps = steps.min(end) - first;
            if columns > key.width.min(width) {
                self.launch(
                    tiling.swap(),
                    Sizes { rows: swaps, first, stage: key.width, ..sizes },
                    &[a, pivots],
                );
            }
            if end < columns {
                let (right, sizes) =
                    (a.at(first, end), Sizes { rows: swaps, columns: columns - end, stage: 1, ..sizes });
                self.solve_lower(a.at(first, first), [right; 2], sizes);
                if end < rows {
                    let shape = [rows - end, columns - end, swaps];
                    self.subtract_product([a.at(end, end), a.at(end, first), right], shape, false);
                }
            }
        }
        [a, pivots]
    }
}
