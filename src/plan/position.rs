//! Positions in a kernel. Most are affine in its axes. A reshape that merges axes, and a pick, bring
//! indices that the kernel has to compute.

use super::lower::Lowering;
use super::space::TooLarge;
use super::{Argument, Line};
use crate::dtype::{DType, Scalar};
use crate::ir::{Axes, Code, Id, Op};
use crate::shape::{Affine, MAX_AXES, Map, Shape, Term};

/// A computed index.
pub(super) struct Variable {
    axes: Axes,
    /// A digit gets its instruction only if something needs it.
    id: Option<Id>,
    digit: Option<Digit>,
    /// The weight of its divisions, and of the lookups that it causes.
    cost: usize,
}

/// `number / place % extent`. The digits of one number are neighbours, lowest first.
#[derive(Clone)]
struct Digit {
    number: Map,
    /// One more than the largest that the number gets.
    limit: u64,
    place: i64,
    extent: u64,
}

impl Lowering<'_, '_> {
    pub(super) fn axes_of(&self, map: &Map) -> Axes {
        let of =
            |by: usize| by.checked_sub(MAX_AXES).map_or_else(|| Axes::one(by), |n| self.variables[n].axes);
        map.0.iter().filter_map(|term| term.by).map(of).fold(Axes::NONE, |all, axes| all | axes)
    }

    fn add_variable(&mut self, variable: Variable) -> usize {
        self.variables.push(variable);
        MAX_AXES + self.variables.len() - 1
    }

    /// The cursor's map, with an instruction's value as the index along one axis.
    pub(super) fn picked(&mut self, cursor: usize, axis: usize, index: Id, axes: Axes) -> Map {
        let variable = self.add_variable(Variable { axes, id: Some(index), digit: None, cost: 0 });
        let others = self.cursors[cursor].map.0.iter().copied().filter(|term| term.axis != axis);
        Map::new(others.chain([Term::follows(axis, variable)]))
    }

    /// Lowers a reshape, unless finding its elements costs more than storing them.
    pub(super) fn reshape(&mut self, id: usize, cursor: usize) -> Result<Id, TooLarge> {
        let (node, input, first) = (self.values[id].node, self.values[id].input(0), self.variables.len());
        let map = self.reshaped(cursor, &node.shape, &self.values[input].node.shape);
        let (digits, inner) = (first..self.variables.len(), self.cursor(map, self.cursors[cursor].covers)?);
        let (had_needs, instr) = (!self.needs.is_empty(), self.visit(input, inner)?);
        // Random numbers at computed indices must be stored. Storing this smaller reshape instead makes them affine.
        let is_larger_draw = |&need: &usize| self.is_draw(need) && self.values[need].node.len() > node.len();
        if !had_needs && !digits.is_empty() && matches!(&self.needs[..], [need] if is_larger_draw(need)) {
            self.needs.clear();
            return self.need(id);
        }
        let cost: usize = self.variables[digits].iter().map(|digit| digit.cost).sum();
        if cost == 0
            || !self.needs.is_empty()
            || self.values[id].entry.is_inner
            || self.values.place(id).is_some()
        {
            return Ok(instr);
        }
        let elements =
            self.space.count(self.space.program.around(self.cursors[cursor].axes) - self.segment_axes);
        if self.values.budget.should_buy_reshape(&self.values[id], elements as u64, cost) {
            self.need(id)
        } else {
            Ok(instr)
        }
    }

    /// The map that gives, in the shape `to`, the elements that the cursor gives in the shape `from`.
    fn reshaped(&mut self, cursor: usize, from: &Shape, to: &Shape) -> Map {
        let mut terms = Vec::new();
        for [outer, inner] in from.matching_runs(to) {
            let map = &self.cursors[cursor].map;
            let number =
                Map::new(from.place_values(&outer).flat_map(|(axis, place)| map.moved(axis, 0, place)));
            if let [only] = inner[..] {
                terms.extend(number.moved(0, only, 1));
                continue;
            }
            let (axes, limit) = (self.axes_of(&number), inner.iter().map(|&axis| to[axis] as u64).product());
            for (axis, place) in to.place_values(&inner) {
                let digit = Digit { number: number.clone(), limit, place, extent: to[axis] as u64 };
                terms.push(Term::follows(
                    axis,
                    self.add_variable(Variable { axes, id: None, digit: Some(digit), cost: 0 }),
                ));
            }
        }
        Map::new(terms)
    }

    /// A node's positions at a cursor: the part that is affine, and the terms in computed indices.
    #[inline(always)]
    pub(super) fn locate(&self, positions: &Affine, cursor: usize) -> (Affine, Vec<Term>) {
        let map = &self.cursors[cursor].map;
        if self.variables.is_empty() {
            (positions.through(map), Vec::new())
        } else {
            self.split(positions, map)
        }
    }

    fn split(&self, positions: &Affine, map: &Map) -> (Affine, Vec<Term>) {
        let scaled = map.0.iter().map(|term| Term {
            axis: 0,
            step: term.step.wrapping_mul(positions.steps[term.axis]),
            ..*term
        });
        let (affine, computed) = self.simplified(Map::new(scaled));
        (Affine { start: affine.start.wrapping_add(positions.start), ..affine }, computed)
    }

    /// Where a number's digits are only put together again, as in a contiguous array, the number
    /// itself serves.
    fn simplified(&self, mut sum: Map) -> (Affine, Vec<Term>) {
        let digits = || {
            self.variables
                .iter()
                .enumerate()
                .filter_map(|(n, variable)| Some((MAX_AXES + n, variable.digit.as_ref()?)))
        };
        for (lowest, first) in digits().rev().filter(|(_, digit)| digit.place == 1) {
            let step_of = |by| sum.0.iter().find(|term| term.by == Some(by)).map_or(0, |term| term.step);
            let own = || {
                digits()
                    .skip_while(|&(by, _)| by < lowest)
                    .take_while(|&(by, digit)| by == lowest || digit.place > 1)
            };
            let step = step_of(lowest);
            if own().all(|(by, digit)| step_of(by) == step.wrapping_mul(digit.place)) {
                let others = sum.0.iter().copied().filter(|term| !own().any(|(by, _)| term.by == Some(by)));
                sum = Map::new(others.chain(first.number.moved(0, 0, step)));
            }
        }
        (
            Affine::line(0, 1).through(&sum),
            sum.0.into_iter().filter(|term| term.by >= Some(MAX_AXES)).collect(),
        )
    }

    #[inline(never)]
    pub(super) fn load(&mut self, id: usize, cursor: usize) -> Result<Id, TooLarge> {
        let Some((entry, positions)) = self.values.place(id) else {
            return self.need(self.values.next_to_store(id));
        };
        let (dtype, (positions, computed)) = (self.values[id].node.dtype, self.locate(&positions, cursor));
        if computed.is_empty() {
            return self.leaf(dtype, Argument::Load(entry, positions));
        }
        let whole = self.leaf(
            dtype,
            Argument::Source(Some(Line { entry, size: dtype.size(), offset: 0, stride: 1, len: None })),
        )?;
        let operands = [whole, self.position(positions, &computed)?, self.constant(Scalar::zero(dtype))?];
        self.push(Code::Apply(Op::Gather), dtype, &operands)
    }

    pub(super) fn index(&mut self, positions: &Affine, cursor: usize) -> Result<Id, TooLarge> {
        let (positions, computed) = self.locate(positions, cursor);
        self.position(positions, &computed)
    }

    /// A position that is not affine keeps a kernel from vector accesses, which its computed index pays for.
    fn position(&mut self, affine: Affine, computed: &[Term]) -> Result<Id, TooLarge> {
        if let Some(by) = computed.first().and_then(|term| term.by) {
            self.variables[by - MAX_AXES].cost += Op::Gather.weight();
        }
        self.sum(affine, computed)
    }

    fn sum(&mut self, affine: Affine, computed: &[Term]) -> Result<Id, TooLarge> {
        computed.iter().try_fold(self.leaf(DType::U64, Argument::Index(affine))?, |sum, term| {
            let mut addend = self.variable(term.by.map_or(0, |by| by - MAX_AXES))?;
            if term.step != 1 {
                addend = self.with(addend, Op::Mul, DType::U64, term.step as u64)?;
            }
            self.push(Code::Apply(Op::Add), DType::U64, &[sum, addend])
        })
    }

    fn variable(&mut self, n: usize) -> Result<Id, TooLarge> {
        let Variable { id: None, digit: Some(digit), .. } = &self.variables[n] else {
            return self.variables[n].id.ok_or(TooLarge);
        };
        let Digit { number, limit, place, extent } = digit.clone();
        // A GPU divides 64-bit numbers several times as slowly.
        let dtype = DType::index_for(limit.saturating_sub(1));
        let (affine, computed) = self.simplified(number);
        let number = self.sum(affine, &computed)?;
        let mut id = self.push(Code::Apply(Op::Cast), dtype, &[number])?;
        if place > 1 {
            id = self.with(id, Op::Div, dtype, place as u64)?;
            self.variables[n].cost += Op::Div.weight();
        }
        if place as u64 * extent < limit {
            id = self.with(id, Op::Rem, dtype, extent)?;
            self.variables[n].cost += Op::Div.weight();
        }
        let id = self.push(Code::Apply(Op::Cast), DType::U64, &[id])?;
        Ok(*self.variables[n].id.insert(id))
    }

    fn with(&mut self, id: Id, op: Op, dtype: DType, constant: u64) -> Result<Id, TooLarge> {
        let constant = self.constant(Scalar::from_bits(dtype, constant))?;
        self.push(Code::Apply(op), dtype, &[id, constant])
    }
}
