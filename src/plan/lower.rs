//! Turns the fused values into instructions, and finds those that must be stored first.

use super::cost::Purchase;
use super::position::Variable;
use super::space::{Space, TooLarge};
use super::values::{Ids, Value, Values};
use super::{Argument, Line};
use crate::dtype::{DType, Scalar};
use crate::graph::{Body, Recipe};
use crate::ir::order::{SHORT, TILE};
use crate::ir::{Axes, Code, Id, Instr, Loop, MAX_OPERANDS, Role, Sink};
use crate::shape::{Affine, Few, MAX_AXES, Map, Shape, Term};

/// A parallel axis this short is unrolled, so what does not vary along it is computed once.
const TINY: usize = 4;

/// A product computes an element of a factor once for about so many of its results.
const PRODUCT_TILE: usize = 64;

/// A kernel may go over a cheap value this often, as a softmax or a variance does, and find it in the cache.
const CACHED_PASSES: u16 = 3;

/// A kernel over so few elements takes less time than another launch.
const FEW_ELEMENTS: usize = 1 << 16;

/// So many lanes keep a device busy, with a group of work-items for each.
const MANY_LANES: usize = 256;

/// The totals of tiles are stored up to this many, even if that is more than their inputs. Reducing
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
    /// The value's visit before this one, counted from 1.
    earlier: u16,
}

pub(super) struct Lowering<'a, 'b> {
    pub values: &'b mut Values<'a>,
    pub space: Space,
    /// Values that must be stored first. If there are any, the program means nothing.
    pub needs: Ids,
    /// The loop whose outcomes the kernel is for. It runs no other, but for those inside that.
    pub own_loop: Option<usize>,
    /// The value that is the program's contraction.
    pub(super) contracted: Option<usize>,
    /// The program's loop whose body is being lowered.
    current_loop: Option<u8>,
    pub(super) cursors: Vec<Cursor>,
    pub(super) variables: Vec<Variable>,
    /// The axes that choose a segment, or count a transform's results. The kernel comes to each of
    /// their terms only once.
    pub(super) segment_axes: Axes,
    result_len: usize,
    /// Whether the value that is being lowered lies under a generator.
    is_generating: bool,
    visits: Few<Visit, 16>,
    sources: Few<(usize, Id), 2>,
    /// Reduced axes that others may share, with the number of reductions under and at theirs.
    shared_axes: Few<(usize, u32), 1>,
}

impl Value<'_> {
    /// How many of its elements have been computed, with this kernel's. An evaluation's first repeat is left
    /// out: it is mostly an algorithm's last pass, after which a store would be of no use.
    pub fn elements_so_far(&self) -> u64 {
        let now = self.computed.saturating_add(self.visits.elements);
        let len = self.node.len() as u64;
        self.computed_before.saturating_add(now.saturating_sub(len).max(now.min(len)))
    }
}

impl<'a, 'b> Lowering<'a, 'b> {
    /// The cursors of the result, and of any scalar.
    pub const RESULT: usize = 0;
    const SCALAR: usize = 1;

    #[inline(always)]
    pub fn new(values: &'b mut Values<'a>, shape: &Shape, sink: Option<Sink>) -> Self {
        let mut space = Space::new(shape, values.fused.len());
        space.program.sink = sink;
        let result =
            Cursor { map: Map::identity(shape.rank()), axes: Axes::first(shape.rank()), covers: true };
        Self {
            values,
            space,
            needs: Ids::new(),
            own_loop: None,
            contracted: None,
            current_loop: None,
            cursors: vec![result, Cursor { map: Map::default(), axes: Axes::NONE, covers: false }],
            variables: Vec::new(),
            segment_axes: Axes::NONE,
            result_len: shape.count(),
            is_generating: false,
            visits: Few::new(),
            sources: Few::new(),
            shared_axes: Few::new(),
        }
    }

    /// The instruction for a value at a cursor of its shape. A scalar fits any.
    pub fn visit(&mut self, id: usize, cursor: usize) -> Result<Id, TooLarge> {
        let cursor = self.cursor_for(id, cursor);
        let mut alike = None;
        for visit in self.visits_of(id) {
            if usize::from(visit.cursor) == cursor {
                return Ok(visit.id);
            }
            alike = alike
                .or((self.cursors[usize::from(visit.cursor)].map == self.cursors[cursor].map)
                    .then_some(visit.id));
        }
        // Uses at the same index share one computation.
        let is_shared = |_: &Id| !self.values[id].summary.has_contraction && self.own_loop.is_none();
        let instr = alike.filter(is_shared).map_or_else(|| self.compute(id, cursor), Ok)?;
        self.note_visit(id, cursor, instr);
        Ok(instr)
    }

    #[inline(always)]
    fn cursor_for(&self, id: usize, cursor: usize) -> usize {
        let Value { node, entry, .. } = &self.values[id];
        if node.shape.rank() == 0 && (entry.is_inner || !self.cursors[cursor].map.0.is_empty()) {
            Self::SCALAR
        } else {
            cursor
        }
    }

    #[inline(always)]
    fn note_visit(&mut self, id: usize, cursor: usize, instr: Id) {
        let visits = &mut self.values[id].visits;
        self.visits.push(Visit { cursor: cursor as u8, id: instr, earlier: visits.last });
        visits.last = self.visits.len() as u16;
    }

    #[inline]
    fn visits_of(&self, id: usize) -> impl Iterator<Item = &Visit> {
        let visit = |number: u16| self.visits.get(usize::from(number.checked_sub(1)?));
        let last = if self.values.is_fused(id) { self.values[id].visits.last } else { 0 };
        std::iter::successors(visit(last), move |later| visit(later.earlier))
    }

    /// The instruction and the positions with which the kernel could store a value too.
    pub fn store_for(&self, id: usize) -> Option<(Id, Affine)> {
        let visit = self.visits_of(id).find(|visit| self.cursors[usize::from(visit.cursor)].covers)?;
        let (positions, computed) =
            self.locate(&Affine::row_major(&self.values[id].node.shape), visit.cursor.into());
        (computed.is_empty() && !self.values[id].is_stored).then_some((visit.id, positions))
    }

    /// The same for a value that the kernel may not need, if it has no reductions and the kernel goes
    /// through its shape anyway.
    pub fn store_in_passing(&mut self, id: usize) -> Result<Option<(Id, Affine)>, TooLarge> {
        let shape = &self.values[id].node.shape;
        let alike = self.values.fused.iter().filter(|&&other| self.values[other].node.shape == *shape);
        let mut cursors =
            alike.flat_map(|&other| self.visits_of(other)).map(|visit| usize::from(visit.cursor));
        let is_plain = |&cursor: &usize| {
            self.cursors[cursor].covers && self.locate(&Affine::row_major(shape), cursor).1.is_empty()
        };
        let cursor = match shape.rank() {
            0 => self.space.program.sink.is_none().then_some(Self::RESULT),
            _ => cursors.find(is_plain),
        };
        drop(cursors);
        let Some(cursor) = cursor.filter(|_| self.store_for(id).is_none()) else {
            return Ok(self.store_for(id));
        };
        self.values.fuse_stored(id)?;
        if self.values[id].summary.reductions > 0 {
            return Ok(None);
        }
        let instr = self.visit(id, cursor)?;
        Ok(Some((instr, self.locate(&Affine::row_major(shape), cursor).0)))
    }

    #[inline(always)]
    fn compute(&mut self, id: usize, cursor: usize) -> Result<Id, TooLarge> {
        let value = &self.values[id];
        let (recipe, was_generating) = (value.recipe, self.is_generating);
        if value.is_stored || matches!(recipe, Recipe::Strided(_)) || self.values.is_placed_reshape(id) {
            return self.load(id, cursor);
        }
        self.is_generating |= value.node.is_generator();
        let instr = match *recipe {
            _ if value.is_work() && self.is_better_stored(id, cursor) => self.need(id),
            Recipe::Apply(_) if self.is_generating && self.is_scattered_draw(id, cursor) => self.need(id),
            Recipe::Apply(op) => self.apply(Code::Apply(op), id, cursor),
            Recipe::Constant(value) => self.leaf(value.dtype, Argument::Constant(id)),
            _ => self.follow(recipe, id, cursor),
        };
        self.is_generating = was_generating;
        instr
    }

    /// Out of line, as the common cases are a large part of a small launch's cost.
    #[inline(never)]
    fn follow(&mut self, recipe: &Recipe, id: usize, cursor: usize) -> Result<Id, TooLarge> {
        let Value { node, entry, .. } = self.values[id];
        let (dtype, input) = (node.dtype, |n: usize| entry.inputs[n] as usize);
        match *recipe {
            Recipe::Index { start, step } => self.index(&Affine::line(start, step), cursor),
            Recipe::Random { start, seed } => match self.locate(&Affine::line(start, 1), cursor) {
                (positions, computed) if computed.is_empty() => {
                    let operands = (0..entry.inputs.len()).map(|n| self.visit(input(n), cursor));
                    let operands = operands.collect::<Result<Few<_, 2>, _>>()?;
                    self.space.arguments.push(Argument::Random { positions, seed });
                    self.push(Code::Constant, dtype, &operands)
                }
                _ => self.need(id),
            },
            Recipe::User(ref function) => self.apply(Code::User(function.clone()), id, cursor),
            Recipe::Carried(_) => self.visit(input(0), cursor),
            Recipe::Slice => {
                let (outer, scanned) = (&self.cursors[cursor], self.space.program.scanned().ok_or(TooLarge)?);
                let map =
                    Map::new(outer.map.0.iter().copied().chain([Term::follows(node.shape.rank(), scanned)]));
                let inner = self.cursor(map, outer.covers)?;
                self.visit(input(0), inner)
            }
            Recipe::Loop(ref body) => self.repeat(body, id, cursor),
            Recipe::Outcome(part)
                if matches!(self.values[input(0)].recipe, Recipe::Loop(_))
                    && (entry.is_inner || self.own_loop == Some(input(0)) && cursor == Self::RESULT) =>
            {
                let number = self.visit(input(0), cursor)?;
                self.last_state(number, part, dtype)
            }
            // A kernel has either loops or reductions.
            Recipe::Reduce { op, axis } if self.own_loop.is_none() => {
                match self.reduction_cursor(id, axis, cursor)? {
                    Some((axis, inner)) => {
                        let lane = self.space.extents[axis].min(self.values.budget.group);
                        let operand = self.operand(input(0), inner, node.len().saturating_mul(lane))?;
                        self.push(Code::Reduce(op, axis as u8), dtype, &[operand])
                    }
                    None => self.need(id),
                }
            }
            Recipe::Contract(contraction) => self.contraction(contraction, id, cursor),
            Recipe::View { ref map, is_bijection } => {
                let outer = &self.cursors[cursor];
                let inner = self.cursor(map.through(&outer.map), outer.covers && is_bijection)?;
                self.visit(input(0), inner)
            }
            Recipe::Reshape { .. } => self.reshape(id, cursor),
            Recipe::Pick { axis } => {
                let (map, is_vector) =
                    (&self.cursors[cursor].map, self.values[input(1)].node.shape.rank() == 1);
                let along = self
                    .cursor(if is_vector { Map::new(map.moved(axis, 0, 1)) } else { map.clone() }, false)?;
                let index = self.visit(input(1), along)?;
                let map = self.picked(cursor, axis, index, self.cursors[along].axes);
                let inner = self.cursor(map, false)?;
                self.visit(input(0), inner)
            }
            Recipe::Blank => self.constant(Scalar::zero(dtype)),
            Recipe::Lost(_) => Err(TooLarge),
            _ => self.need(id),
        }
    }

    /// Visits what a reduction or a product goes through with so many work-items. If they are few and it is costly, the
    /// whole device computes it first.
    pub(super) fn operand(&mut self, id: usize, cursor: usize, items: usize) -> Result<Id, TooLarge> {
        let values = &*self.values;
        if !values.budget.should_spread(&values[id], items)
            || values[id].entry.is_inner
            || values.place(id).is_some()
        {
            return self.visit(id, cursor);
        }
        // What holds all the cost and has other users serves those too.
        let costly = |&id: &usize| {
            let is_all = |&input: &usize| values[input].summary.arithmetic >= values[id].summary.arithmetic;
            values[id]
                .inputs()
                .find(is_all)
                .filter(|&input| values[input].node.len() == values[id].node.len())
        };
        let mut chain = std::iter::successors(Some(id), costly).filter(|&id| values[id].is_work());
        match chain
            .clone()
            .find(|&id| values[id].users > 1)
            .or_else(|| chain.find(|&id| !values[id].recipe.is_view()))
        {
            Some(stored) => self.need(stored),
            None => self.visit(id, cursor),
        }
    }

    /// A part of the state of the program's loop with this number, after all its iterations.
    pub(super) fn last_state(&mut self, number: u8, part: usize, dtype: DType) -> Result<Id, TooLarge> {
        let (carried, _) = self.space.program.loops[usize::from(number)].state[part];
        self.push(Code::Last(number), dtype, &[carried])
    }

    /// Adds a loop to the program, and gives its number in place of an instruction's.
    pub(super) fn repeat(&mut self, body: &Body, id: usize, cursor: usize) -> Result<Id, TooLarge> {
        let inputs = self.values[id].inputs();
        let ends: Vec<_> = inputs.clone().skip(inputs.len() - body.ends()).collect();
        let (carried, (next, others)) = (&ends[..body.state], ends[body.state..].split_at(body.state));
        let iterations = self.visit(self.values[id].input(0), cursor)?;
        let first = carried
            .iter()
            .map(|&part| self.visit(self.values[part].input(0), cursor))
            .collect::<Result<Vec<_>, _>>()?;

        let (number, outer) = (self.space.program.loops.len() as u8, self.current_loop);
        self.space.program.loops.push(Loop { iterations, outer, state: Vec::new(), test: None });
        self.current_loop = Some(number);
        let mut state = Vec::new();
        for (&part, first) in carried.iter().zip(first) {
            let node = self.values[part].node;
            let id = self.push(
                Code::Carried { by: number, is_scalar: node.shape.rank() == 0 },
                node.dtype,
                &[first],
            )?;
            self.note_visit(part, self.cursor_for(part, cursor), id);
            state.push((id, id));
        }
        let others = others.iter().map(|&other| self.visit(other, cursor)).collect::<Result<Vec<_>, _>>()?;
        let test = others.first().copied().filter(|_| matches!(self.values[id].recipe, Recipe::Loop(_)));
        for ((_, id), &next) in state.iter_mut().zip(next) {
            *id = self.visit(next, cursor)?;
        }
        self.space.program.loops[usize::from(number)] = Loop { iterations, outer, state, test };
        self.current_loop = outer;
        Ok(number)
    }

    #[inline(always)]
    fn apply(&mut self, code: Code, id: usize, cursor: usize) -> Result<Id, TooLarge> {
        let (mut operands, mut arity) = ([0; MAX_OPERANDS], 0);
        for input in self.values[id].inputs() {
            let is_source = arity == 0 && matches!(code, Code::Apply(op) if op.looks_up());
            operands[arity] = if is_source { self.source(input) } else { self.visit(input, cursor) }?;
            arity += 1;
        }
        self.push(code, self.values[id].node.dtype, &operands[..arity])
    }

    /// A whole vector to look elements up in. Each is passed once.
    #[inline(never)]
    fn source(&mut self, id: usize) -> Result<Id, TooLarge> {
        if let Some(&(_, instr)) = self.sources.iter().find(|&&(known, _)| known == id) {
            return Ok(instr);
        }
        let node = self.values[id].node;
        let instr = match self.values.place(id) {
            None if node.len() > 0 => self.need(id),
            place => {
                self.leaf(node.dtype, Argument::Source(place.map(|(base, at)| Line::new(base, &at, node))))
            }
        }?;
        self.sources.push((id, instr));
        Ok(instr)
    }

    /// Whether it only converts random draws.
    pub(super) fn is_draw(&self, id: usize) -> bool {
        let values = &*self.values;
        let first = |&id: &usize| {
            values[id].inputs().next().filter(|_| matches!(values[id].recipe, Recipe::Apply(_)))
        };
        std::iter::successors(Some(id), first)
            .any(|id| !values[id].is_stored && matches!(values[id].recipe, Recipe::Random { .. }))
    }

    /// A kernel draws only evenly spaced numbers, so those at computed indices must be stored. Storing what
    /// converts them may serve its other users too.
    #[inline(never)]
    fn is_scattered_draw(&self, id: usize, cursor: usize) -> bool {
        let value = &self.values[id];
        !value.entry.is_inner
            && !self.locate(&Affine::row_major(&value.node.shape), cursor).1.is_empty()
            && self.is_draw(id)
    }

    /// Counts the elements of a value that a new cursor computes, and decides whether to store it first instead.
    #[inline(always)]
    fn is_better_stored(&mut self, id: usize, cursor: usize) -> bool {
        let value = &mut self.values[id];
        value.visits.count += 1;
        if value.node.shape.rank() == 0 || value.visits.count == 1 && self.cursors[cursor].covers {
            value.visits.elements = value.node.len() as u64;
            return false;
        }
        self.is_rent_due(id, cursor)
    }

    #[inline(never)]
    fn is_rent_due(&mut self, id: usize, cursor: usize) -> bool {
        let (len, covers) = (self.values[id].node.len(), self.cursors[cursor].covers);
        let times = if covers { len } else { self.times_computed(id, cursor) };
        let (budget, value) = (self.values.budget, &mut self.values[id]);
        value.visits.elements = value.visits.elements.saturating_add(times as u64);
        // Until all that it needs is stored, its cost is too high.
        let is_cheap = value.summary.cost < budget.costly() || !self.needs.is_empty();
        if times == len && value.viewed <= len as u64 && value.visits.count <= CACHED_PASSES && is_cheap {
            return false;
        }
        // A stencil's other slices are still to come, here or in other kernels.
        let elements = value.visits.elements.max(value.viewed).max(if value.is_released {
            0
        } else {
            value.elements_so_far()
        });
        budget.should_buy(value, elements, self.is_generating || value.is_generator(), Purchase::OwnLaunch)
    }

    /// How many elements a value is computed for, at a cursor that does not cover it.
    fn times_computed(&mut self, id: usize, cursor: usize) -> usize {
        let (space, axes, value) = (&self.space, self.cursors[cursor].axes, &self.values[id]);
        let (program, len) = (&space.program, value.node.len());
        let is_term = axes.meets(program.axes_that(|role| role == Role::Contracted));
        let times = space.count(program.around(axes) - self.segment_axes.that(|_| is_term));
        if is_term && self.segment_axes.is_empty() && value.summary.reductions == 0 {
            (times / PRODUCT_TILE).max(times.min(len))
        } else if self.is_oversized(id) {
            let unrolled =
                (program.parallel() - axes).map(|axis| space.extents[axis]).filter(|&extent| extent <= TINY);
            times / unrolled.max().unwrap_or(1)
        } else if value.summary.reductions > 0 && times > len && self.walks_after(id, cursor, times) {
            len
        } else {
            times
        }
    }

    /// Whether it is larger than its inputs and than the result, as the terms of an all-pairs sum are.
    fn is_oversized(&self, id: usize) -> bool {
        self.values[id].is_broadcast() && self.values[id].node.len() > self.result_len
    }

    /// Makes the one axis along which a value's reductions are broadcast into a walked one, if that pays:
    /// whoever reduces a lane then goes on to write it.
    fn walks_after(&mut self, id: usize, cursor: usize, times: usize) -> bool {
        let (space, axes, value) = (&mut self.space, self.cursors[cursor].axes, &self.values[id]);
        let lanes = value.node.len();
        let (program, extents) = (&space.program, &space.extents);
        let mut missing = (program.parallel() - axes).that(|axis| extents[axis] > 1);
        let (Some(axis), None) = (missing.next(), missing.next()) else { return false };
        let has_own_reduction = |reduced| program.within(reduced).has(axis) && extents[reduced] > SHORT;
        let walks = program.sink.is_none()
            && (axes - program.parallel()).is_empty()
            && !program.axes.iter().any(|role| matches!(role, Role::Walked | Role::Contracted))
            && !program.reduced().any(has_own_reduction)
            && times == lanes * extents[axis]
            && (extents[axis] / 4..=TILE).contains(&value.summary.longest_reduction)
            && (lanes >= MANY_LANES || times <= FEW_ELEMENTS);
        if walks {
            space.program.axes[axis] = Role::Walked;
        }
        walks
    }

    /// The program's axis for a reduction, and the cursor of its input. `None` if it is better stored.
    fn reduction_cursor(
        &mut self,
        id: usize,
        axis: usize,
        cursor: usize,
    ) -> Result<Option<(usize, usize)>, TooLarge> {
        let value = &self.values[id];
        let (input, shape, own_reductions) =
            (&self.values[value.input(0)].node.shape, &value.node.shape, value.summary.reductions);
        let (extent, keeps_axis) = (input[axis], input.rank() == shape.rank());
        let Cursor { ref map, axes: within, covers } = self.cursors[cursor];
        let program = &self.space.program;

        let is_read_again = !covers && !keeps_axis && self.space.count(within) >= shape.count();
        if is_read_again && self.values.budget.misses_cache(&self.values[value.input(0)], axis) {
            return Ok(None);
        }

        // Inside another loop, one work-item would reduce the whole lane.
        let is_nested = program.sink.is_some()
            || program.axes.contains(&Role::Contracted)
            || !(within - program.parallel()).is_empty();
        let may_nest =
            extent <= SHORT || self.is_oversized(id) && (extent <= TILE || shape.count() > STORED_TOTALS);
        let tiles = match map.moved(axis, axis, 1).filter(|_| keeps_axis).collect::<Few<_, 2>>()[..] {
            _ if is_nested && !may_nest => return Ok(None),
            [Term { by: Some(by @ ..MAX_AXES), step: 1, .. }] => Some(by as u8),
            _ if extent <= TILE => None,
            _ => return Ok(None),
        };

        // Reductions with as many others under them cannot depend on each other, unless through a computed
        // index.
        let (role, is_plain) =
            (Role::Reduced { within, tiles }, map.0.iter().all(|term| term.by < Some(MAX_AXES)));
        let is_alike = |&&(axis, reductions): &&(usize, u32)| {
            (program.axes[axis], self.space.extents[axis], reductions) == (role, extent, own_reductions)
        };
        let own = match self.shared_axes.iter().find(is_alike).filter(|_| is_plain) {
            Some(&(shared, _)) => shared,
            None => self.space.add_axis(role, extent)?,
        };
        self.shared_axes.extend(is_plain.then_some((own, own_reductions)));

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
        (known <= u8::MAX.into()).then_some(known).ok_or(TooLarge)
    }

    /// Notes that a value must be stored first, and gives an instruction to go on with.
    pub(super) fn need(&mut self, id: usize) -> Result<Id, TooLarge> {
        // Asking again for what has a place would never end.
        if self.values[id].entry.is_inner || self.values.place(id).is_some() {
            return Err(TooLarge);
        }
        if !self.needs.contains(&id) {
            self.needs.push(id);
        }
        self.constant(Scalar::zero(self.values[id].node.dtype))
    }

    #[inline]
    pub(super) fn constant(&mut self, value: Scalar) -> Result<Id, TooLarge> {
        self.leaf(value.dtype, Argument::Literal(value))
    }

    /// Its code comes from its argument, once the axes are final.
    #[inline]
    pub(super) fn leaf(&mut self, dtype: DType, argument: Argument) -> Result<Id, TooLarge> {
        self.space.arguments.push(argument);
        self.push(Code::Constant, dtype, &[])
    }

    #[inline]
    pub(super) fn push(&mut self, code: Code, dtype: DType, operands: &[Id]) -> Result<Id, TooLarge> {
        let instrs = &mut self.space.program.instrs;
        instrs.push(Instr::new(code, dtype, operands));
        Id::try_from(instrs.len()).map(|count| count - 1).map_err(|_| TooLarge)
    }
}
