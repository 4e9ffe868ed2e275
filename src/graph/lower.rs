//! Turns a snapshot into instructions, and decides which of its nodes must be stored first.

use std::sync::Arc;

use super::body::Body;
use super::node::{Node, Recipe};
use super::position::Variable;
use super::snapshot::{Budget, Member, Snapshot, TooLarge};
use super::space::Space;
use crate::backend::{Input, View};
use crate::dtype::{DType, Scalar};
use crate::program::order::{SHORT, TILE};
use crate::program::{Axes, Code, Ending, Id, Instr, Loop, MAX_OPERANDS, Role};
use crate::shape::{Affine, Few, MAX_AXES, Map, Shape, Term};

/// What weighs no more than this is computed again for each element of a broadcast.
const LIGHT: usize = 12;

/// A kernel over so few elements takes less time than another launch.
const FEW_ELEMENTS: usize = 1 << 16;

/// So many lanes keep a device busy, with a group of work-items for each.
const MANY_LANES: usize = 256;

/// The totals of tiles are stored up to this many, even if that is more than their inputs. Folding
/// them in the same kernel would leave too few work-items.
const STORED_TOTALS: usize = 1 << 22;

/// Which element of a node the kernel wants, as a function of where the kernel is.
#[derive(PartialEq)]
pub(super) struct Cursor {
    /// Its variables are the program's axes, and from [`MAX_AXES`] on the computed ones.
    pub map: Map,
    /// The axes that it moves along.
    pub axes: Axes,
    /// Whether the kernel comes to each element exactly once, as a store needs.
    pub covers: bool,
}

struct Visit {
    cursor: u8,
    id: Id,
    /// The member's visit before this one, counted from 1.
    earlier: u16,
}

pub(super) struct Lowering<'a> {
    pub space: Space<'a>,
    /// Nodes that must be stored first. If there are any, the program means nothing.
    pub needs: Vec<Arc<Node>>,
    /// The loop whose outcomes the kernel is for. It runs no other, but for those inside that.
    pub own_loop: Option<usize>,
    /// The program's loop whose body is being lowered.
    current_loop: Option<u8>,
    pub(super) cursors: Vec<Cursor>,
    pub(super) variables: Vec<Variable>,
    /// The axes that choose a segment, or count a transform's results. The kernel comes to each of
    /// their terms only once.
    pub(super) segment_axes: Axes,
    pub(super) members: &'a [Member],
    result_len: usize,
    /// Whether only stored members can be reached twice, so that no other visit needs a record.
    is_tree: bool,
    visits: Few<Visit, 16>,
    last_visits: [u16; Budget::MAX_NODES],
    /// Folded axes that others may share, with the number of folds under and at theirs.
    shared_axes: Few<(usize, usize), 1>,
}

impl<'a> Lowering<'a> {
    /// The cursors of the result, and of any scalar.
    pub const RESULT: usize = 0;
    const SCALAR: usize = 1;
    /// In place of a cursor, for a source of lookups.
    const WHOLE: usize = u8::MAX as usize;

    #[inline(always)]
    pub fn new(snapshot: &'a Snapshot, shape: &Shape, ending: Option<Ending>) -> Self {
        let mut space = Space::new(shape, snapshot.members.len());
        space.program.ending = ending;
        let result =
            Cursor { map: Map::identity(shape.rank()), axes: Axes::first(shape.rank()), covers: true };
        Self {
            space,
            needs: Vec::new(),
            own_loop: None,
            current_loop: None,
            cursors: vec![result, Cursor { map: Map::default(), axes: Axes::NONE, covers: false }],
            variables: Vec::new(),
            segment_axes: Axes::NONE,
            members: &snapshot.members,
            result_len: shape.count(),
            is_tree: !snapshot.has_shared_work,
            visits: Few::new(),
            last_visits: [0; Budget::MAX_NODES],
            shared_axes: Few::new(),
        }
    }

    /// The instruction for a member at a cursor of its shape. A scalar fits any.
    pub fn visit(&mut self, member: usize, cursor: usize) -> Result<Id, TooLarge> {
        let cursor = self.cursor_for(member, cursor);
        if self.is_tree && !self.members[member].is_used_twice() {
            return self.compute(member, cursor);
        }
        if let Some(visit) = self.visits_of(member).find(|visit| usize::from(visit.cursor) == cursor) {
            return Ok(visit.id);
        }
        self.first_visit(member, cursor)
    }

    #[inline(always)]
    fn cursor_for(&self, member: usize, cursor: usize) -> usize {
        let Member { node, is_inner, .. } = &self.members[member];
        if node.shape.rank() == 0 && (*is_inner || !self.cursors[cursor].map.0.is_empty()) {
            Self::SCALAR
        } else {
            cursor
        }
    }

    #[inline(never)]
    fn first_visit(&mut self, member: usize, cursor: usize) -> Result<Id, TooLarge> {
        let id = self.compute(member, cursor)?;
        self.note_visit(member, cursor, id);
        Ok(id)
    }

    fn note_visit(&mut self, member: usize, cursor: usize, id: Id) {
        self.visits.push(Visit { cursor: cursor as u8, id, earlier: self.last_visits[member] });
        self.last_visits[member] = self.visits.len() as u16;
    }

    pub fn has_visited(&self, member: usize) -> bool {
        self.last_visits[member] > 0
    }

    #[inline]
    fn visits_of(&self, member: usize) -> impl Iterator<Item = &Visit> {
        let visit = |number: u16| self.visits.get(usize::from(number.checked_sub(1)?));
        std::iter::successors(visit(self.last_visits[member]), move |later| visit(later.earlier))
    }

    /// The instruction and the positions with which the kernel could store a member too.
    pub fn store_for(&self, member: usize) -> Option<(Id, Affine)> {
        let visit = self
            .visits_of(member)
            .find(|visit| self.cursors.get(usize::from(visit.cursor)).is_some_and(|cursor| cursor.covers))?;
        let (positions, computed) =
            self.locate(&Affine::row_major(&self.members[member].node.shape), visit.cursor.into());
        computed.is_empty().then_some((visit.id, positions))
    }

    /// The same for a member that the kernel may not need, if it has no folds and the kernel goes
    /// through its shape anyway.
    pub fn store_in_passing(&mut self, member: usize) -> Result<Option<(Id, Affine)>, TooLarge> {
        let Member { node, folds, .. } = &self.members[member];
        if *folds > 0 {
            return Ok(self.store_for(member));
        }
        if node.shape.rank() == 0 {
            let is_possible = self.space.program.ending.is_none();
            return is_possible
                .then(|| Ok((self.visit(member, Self::RESULT)?, Affine::row_major(&node.shape))))
                .transpose();
        }
        let alike = (0..self.members.len()).filter(|&other| self.members[other].node.shape == node.shape);
        let mut cursors =
            alike.flat_map(|other| self.visits_of(other)).map(|visit| usize::from(visit.cursor));
        let covering = cursors.find(|&cursor| self.cursors.get(cursor).is_some_and(|cursor| cursor.covers));
        drop(cursors);
        if let Some(cursor) = covering.filter(|_| self.store_for(member).is_none()) {
            self.visit(member, cursor)?;
        }
        Ok(self.store_for(member))
    }

    #[inline(always)]
    fn compute(&mut self, id: usize, cursor: usize) -> Result<Id, TooLarge> {
        let member = &self.members[id];
        if cursor == Self::WHOLE {
            return self.source(member);
        }
        let Some(recipe) = member.recipe() else { return self.load(member, cursor) };
        let is_view = matches!(recipe, Recipe::View { .. } | Recipe::Reshape);
        if !self.cursors[cursor].covers
            && !is_view
            && !member.is_inner
            && self.is_better_stored(member, cursor)
        {
            return self.need(member);
        }
        match *recipe {
            Recipe::Apply(op) => self.apply(Code::Apply(op), member, cursor),
            _ => self.follow(recipe, member, cursor),
        }
    }

    /// Out of line, as the common cases are a large part of a small launch's cost.
    #[inline(never)]
    fn follow(&mut self, recipe: &Recipe, member: &Member, cursor: usize) -> Result<Id, TooLarge> {
        let dtype = member.node.dtype;
        match *recipe {
            Recipe::Constant(value) => self.constant(value),
            Recipe::Index { start, step } => self.index(&Affine::line(start, step), cursor),
            Recipe::Random { start, seed } => match self.locate(&Affine::line(start, 1), cursor) {
                (positions, computed) if computed.is_empty() => {
                    let offset = member.inputs().map(|input| self.visit(input, cursor)).collect::<Result<
                        Few<_, 1>,
                        _,
                    >>(
                    )?;
                    self.space.inputs.push(Input::Random { positions, seed });
                    self.push(Code::Constant, dtype, &offset)
                }
                _ => self.need(member),
            },
            Recipe::Apply(op) => self.apply(Code::Apply(op), member, cursor),
            Recipe::User(ref function) => self.apply(Code::User(function.clone()), member, cursor),
            Recipe::Carried(_) => self.visit(member.input(0), cursor),
            Recipe::Loop(ref body) => self.repeat(body, member, cursor),
            Recipe::Outcome(part)
                if member.is_inner || self.own_loop == Some(member.input(0)) && cursor == Self::RESULT =>
            {
                let number = self.visit(member.input(0), cursor)?;
                let (carried, _) = self.space.program.loops[usize::from(number)].state[part];
                self.push(Code::Last(number), dtype, &[carried])
            }
            Recipe::Outcome(_) => self.need(member),
            // A kernel has either loops or folds.
            Recipe::Fold { .. } if self.own_loop.is_some() => self.need(member),
            Recipe::Fold { op, axis } => match self.fold_cursor(member, axis, cursor)? {
                Some((axis, inner)) => {
                    let operand = self.visit(member.input(0), inner)?;
                    self.push(Code::Fold(op, axis as u8), dtype, &[operand])
                }
                None => self.need(member),
            },
            Recipe::Sweep(sweep) => self.sweep(sweep, member, cursor),
            Recipe::View { ref map, is_bijection } => {
                let outer = &self.cursors[cursor];
                let inner = self.cursor(map.through(&outer.map), outer.covers && is_bijection)?;
                self.visit(member.input(0), inner)
            }
            Recipe::Reshape => {
                let map =
                    self.reshaped(cursor, &member.node.shape, &self.members[member.input(0)].node.shape);
                let inner = self.cursor(map, self.cursors[cursor].covers)?;
                self.visit(member.input(0), inner)
            }
            Recipe::Pick { axis } => {
                let along = self.cursor(Map::new(self.cursors[cursor].map.moved(axis, 0, 1)), false)?;
                let index = self.visit(member.input(1), along)?;
                let map = self.picked(cursor, axis, index, self.cursors[along].axes);
                let inner = self.cursor(map, false)?;
                self.visit(member.input(0), inner)
            }
        }
    }

    /// Adds a loop to the program, and gives its number in place of an instruction's.
    fn repeat(&mut self, body: &Body, member: &Member, cursor: usize) -> Result<Id, TooLarge> {
        let ends: Vec<_> = member.inputs().skip(member.inputs().len() - body.ends().count()).collect();
        let (carried, (next, test)) =
            (&ends[..body.next.len()], ends[body.next.len()..].split_at(body.next.len()));
        let turns = self.visit(member.input(0), cursor)?;
        let first = carried
            .iter()
            .map(|&part| self.visit(self.members[part].input(0), cursor))
            .collect::<Result<Vec<_>, _>>()?;

        let (number, outer) = (self.space.program.loops.len() as u8, self.current_loop);
        self.space.program.loops.push(Loop { turns, outer, state: Vec::new(), test: None });
        self.current_loop = Some(number);
        let mut state = Vec::new();
        for (&part, first) in carried.iter().zip(first) {
            let node = &self.members[part].node;
            let id = self.push(
                Code::Carried { by: number, is_scalar: node.shape.rank() == 0 },
                node.dtype,
                &[first],
            )?;
            self.note_visit(part, self.cursor_for(part, cursor), id);
            state.push((id, id));
        }
        let test = test.first().map(|&test| self.visit(test, cursor)).transpose()?;
        for ((_, id), &next) in state.iter_mut().zip(next) {
            *id = self.visit(next, cursor)?;
        }
        self.space.program.loops[usize::from(number)] = Loop { turns, outer, state, test };
        self.current_loop = outer;
        Ok(number)
    }

    #[inline(always)]
    fn apply(&mut self, code: Code, member: &Member, cursor: usize) -> Result<Id, TooLarge> {
        let (mut operands, mut arity) = ([0; MAX_OPERANDS], 0);
        for input in member.inputs() {
            let is_source = arity == 0 && matches!(code, Code::Apply(op) if op.looks_up());
            operands[arity] = self.visit(input, if is_source { Self::WHOLE } else { cursor })?;
            arity += 1;
        }
        self.push(code, member.node.dtype, &operands[..arity])
    }

    #[inline(never)]
    fn source(&mut self, member: &'a Member) -> Result<Id, TooLarge> {
        let Some(buffer) = member.buffer() else { return self.need(member) };
        let Affine { start, steps } = member.positions();
        let view = View {
            buffer: buffer.clone(),
            offset: start as usize,
            stride: steps[0] as isize,
            len: member.node.shape.count(),
        };
        self.leaf(member.node.dtype, Input::Source(view))
    }

    /// Whether a member would be computed many times over, and is small enough to store instead.
    #[inline(never)]
    fn is_better_stored(&mut self, member: &Member, cursor: usize) -> bool {
        let len = member.node.shape.count();
        if member.folds == 0 && member.weight <= LIGHT
            || member.node.shape.rank() == 0
            || self.is_oversized(member)
        {
            return false;
        }
        let (program, axes) = (&self.space.program, self.cursors[cursor].axes);
        let is_term = axes.meets(program.axes_that(|role| role == Role::Swept));
        let times = self.space.count(program.around(axes) - self.segment_axes.that(|_| is_term));
        times > len
            && if member.folds == 0 { times > FEW_ELEMENTS } else { !self.walks_after(member, cursor, times) }
    }

    /// Whether it is larger than its inputs and than the result, and so never stored unasked.
    fn is_oversized(&self, member: &Member) -> bool {
        member.node.is_oversized() && member.node.shape.count() > self.result_len
    }

    /// Makes the one axis along which a member's folds are broadcast into a walked one, if that pays:
    /// whoever folds a lane then goes on to write it.
    fn walks_after(&mut self, member: &Member, cursor: usize, times: usize) -> bool {
        let (space, axes, lanes) = (&mut self.space, self.cursors[cursor].axes, member.node.shape.count());
        let (program, extents) = (&space.program, &space.extents);
        let mut missing = (program.parallel() - axes).that(|axis| extents[axis] > 1);
        let (Some(axis), None) = (missing.next(), missing.next()) else { return false };
        let has_own_fold = |fold| program.within(fold).has(axis) && extents[fold] > SHORT;
        let walks = program.ending.is_none()
            && (axes - program.parallel()).is_empty()
            && !program.axes.iter().any(|role| matches!(role, Role::Walked | Role::Swept))
            && !program.folded().any(has_own_fold)
            && times == lanes * extents[axis]
            && (extents[axis] / 4..=TILE).contains(&member.longest_fold)
            && (lanes >= MANY_LANES || lanes > 1 && times <= FEW_ELEMENTS);
        if walks {
            space.program.axes[axis] = Role::Walked;
        }
        walks
    }

    /// The program's axis for a fold, and the cursor of its input. `None` if it is better stored.
    fn fold_cursor(
        &mut self,
        member: &Member,
        axis: usize,
        cursor: usize,
    ) -> Result<Option<(usize, usize)>, TooLarge> {
        let (input, shape) = (&self.members[member.input(0)].node.shape, &member.node.shape);
        let (extent, keeps_axis) = (input[axis], input.rank() == shape.rank());
        let Cursor { ref map, axes: within, covers } = self.cursors[cursor];
        let program = &self.space.program;

        // Inside another loop, one work-item would fold the whole lane.
        let is_nested = program.ending.is_some()
            || program.axes.contains(&Role::Swept)
            || !(within - program.parallel()).is_empty();
        let may_nest =
            extent <= SHORT || self.is_oversized(member) && (extent <= TILE || shape.count() > STORED_TOTALS);
        let tiles = match map.moved(axis, axis, 1).filter(|_| keeps_axis).collect::<Few<_, 2>>()[..] {
            _ if is_nested && !may_nest => return Ok(None),
            [Term { by: Some(by @ ..MAX_AXES), step: 1, .. }] => Some(by as u8),
            _ if extent <= TILE => None,
            _ => return Ok(None),
        };

        // Folds with as many others under them cannot depend on each other, unless through a computed index.
        let (role, is_plain) =
            (Role::Folded { within, tiles }, map.0.iter().all(|term| term.by < Some(MAX_AXES)));
        let is_alike = |&&(axis, folds): &&(usize, usize)| {
            (program.axes[axis], self.space.extents[axis], folds) == (role, extent, member.folds)
        };
        let own = match self.shared_axes.iter().find(is_alike).filter(|_| is_plain) {
            Some(&(shared, _)) => shared,
            None => self.space.add_axis(role, extent)?,
        };
        self.shared_axes.extend(is_plain.then_some((own, member.folds)));

        let outer = map.0.iter().map(|&term| match keeps_axis {
            true if term.axis == axis => Term { step: term.step * TILE as i64, ..term },
            false if term.axis >= axis => Term { axis: term.axis + 1, ..term },
            _ => term,
        });
        let map = Map::new(outer.chain([Term::follows(axis, own)]));
        Ok(Some((own, self.cursor(map, covers)?)))
    }

    pub(super) fn cursor(&mut self, map: Map, covers: bool) -> Result<usize, TooLarge> {
        let cursor = Cursor { axes: self.axes_of(&map), map, covers };
        let known = self.cursors.iter().position(|known| *known == cursor).unwrap_or_else(|| {
            self.cursors.push(cursor);
            self.cursors.len() - 1
        });
        (known < Self::WHOLE).then_some(known).ok_or(TooLarge)
    }

    pub(super) fn need(&mut self, member: &Member) -> Result<Id, TooLarge> {
        if member.is_inner {
            return Err(TooLarge);
        }
        if !self.needs.iter().any(|node| Arc::ptr_eq(node, &member.node)) {
            self.needs.push(member.node.clone());
        }
        self.constant(Scalar::zero(member.node.dtype))
    }

    #[inline]
    pub(super) fn constant(&mut self, value: Scalar) -> Result<Id, TooLarge> {
        self.leaf(value.dtype, Input::Constant(value))
    }

    /// Its code comes from its input, once the axes are final.
    #[inline]
    pub(super) fn leaf(&mut self, dtype: DType, input: Input<'a>) -> Result<Id, TooLarge> {
        self.space.inputs.push(input);
        self.push(Code::Constant, dtype, &[])
    }

    #[inline]
    pub(super) fn push(&mut self, code: Code, dtype: DType, operands: &[Id]) -> Result<Id, TooLarge> {
        let instrs = &mut self.space.program.instrs;
        instrs.push(Instr::new(code, dtype, operands));
        Id::try_from(instrs.len()).map(|count| count - 1).map_err(|_| TooLarge)
    }
}
