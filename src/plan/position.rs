//! Positions in a kernel. Most are affine in its axes. A reshape that merges axes, and a pick, bring
//! indices that the kernel has to compute.

use super::lower::Lowering;
use super::space::TooLarge;
use super::{Argument, Line};
use crate::dtype::{DType, Scalar};
use crate::ir::{Axes, Code, Id, Op};
use crate::shape::{Affine, MAX_AXES, Map, Shape, Term};

/// Below this, a number is divided by a multiplication and a shift.
const SHORT_NUMBERS: u64 = 1 << 31;

/// A computed index.
pub(super) struct Variable {
    axes: Axes,
    /// A quotient gets its instruction only if something needs it.
    id: Option<Id>,
    quotient: Option<Quotient>,
    /// The weight of its division, and of the lookups that it causes.
    cost: usize,
}

#[derive(Clone)]
struct Quotient {
    number: Map,
    /// One more than the largest that the number gets.
    limit: u64,
    divisor: u64,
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
        let variable = self.add_variable(Variable { axes, id: Some(index), quotient: None, cost: 0 });
        let others = self.cursors[cursor].map.0.iter().copied().filter(|term| term.axis != axis);
        Map::new(others.chain([Term::follows(axis, variable)]))
    }

    /// Lowers a reshape, unless finding its elements costs more than storing them.
    pub(super) fn reshape(&mut self, id: usize, cursor: usize) -> Result<Id, TooLarge> {
        let (node, input, first) = (self.values[id].node, self.values[id].input(0), self.variables.len());
        let map = self.reshaped(cursor, &node.shape, &self.values[input].node.shape);
        let (quotients, inner) =
            (first..self.variables.len(), self.cursor(map, self.cursors[cursor].covers)?);
        let (had_needs, instr) = (!self.needs.is_empty(), self.visit(input, inner)?);
        // Random numbers at computed indices must be stored. Storing this smaller reshape instead makes them affine.
        let is_larger_draw = |&need: &usize| self.is_draw(need) && self.values[need].node.len() > node.len();
        if !had_needs && !quotients.is_empty() && matches!(&self.needs[..], [need] if is_larger_draw(need)) {
            self.needs.clear();
            return self.need(id);
        }
        let cost: usize = self.variables[quotients].iter().map(|quotient| quotient.cost).sum();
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
    ///
    /// A remainder is written as the number less a multiple of its quotient. Where the axes are contiguous after
    /// all, the quotients cancel, and nothing is divided.
    fn reshaped(&mut self, cursor: usize, from: &Shape, to: &Shape) -> Map {
        let mut terms = Vec::new();
        for [outer, inner] in from.matching_runs(to) {
            let map = &self.cursors[cursor].map;
            let number =
                Map::new(from.place_values(&outer).flat_map(|(axis, place)| map.moved(axis, 0, place)));
            let (axes, limit) = (self.axes_of(&number), inner.iter().map(|&axis| to[axis] as u64).product());
            let mut rest = number.clone();
            for (axis, place) in to.place_values(&inner) {
                terms.extend(rest.moved(0, axis, 1));
                if axis != inner[0] {
                    let quotient = Some(Quotient {
                        number: number.clone(),
                        limit,
                        divisor: place as u64 * to[axis] as u64,
                    });
                    let by = self.add_variable(Variable { axes, id: None, quotient, cost: 0 });
                    terms.push(Term { axis, by: Some(by), step: (to[axis] as i64).wrapping_neg() });
                    rest = Map::new([Term::follows(0, by)]);
                }
            }
        }
        Map::new(terms)
    }

    /// A node's positions at a cursor: the part that is affine, and the terms in computed indices.
    #[inline(always)]
    pub(super) fn locate(&self, positions: &Affine, cursor: usize) -> (Affine, Vec<Term>) {
        let map = &self.cursors[cursor].map;
        if self.variables.is_empty() { (positions.through(map), Vec::new()) } else { split(positions, map) }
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
        let is_short = self.values[entry].node.bytes() / dtype.size() <= u32::MAX as usize;
        let operands =
            [whole, self.position(positions, &computed, is_short)?, self.constant(Scalar::zero(dtype))?];
        self.push(Code::Apply(Op::Gather), dtype, &operands)
    }

    pub(super) fn index(&mut self, positions: &Affine, cursor: usize) -> Result<Id, TooLarge> {
        let (positions, computed) = self.locate(positions, cursor);
        self.position(positions, &computed, false)
    }

    /// A position that is not affine keeps a kernel from vector accesses, which its computed index pays for. If it
    /// `is_short`, it fits a `u32`.
    fn position(&mut self, affine: Affine, computed: &[Term], is_short: bool) -> Result<Id, TooLarge> {
        if let Some(by) = computed.first().and_then(|term| term.by) {
            self.variables[by - MAX_AXES].cost += Op::Gather.weight();
        }
        // A GPU multiplies 64-bit numbers several times as slowly.
        let is_quotient =
            |term: &Term| term.by.is_some_and(|by| self.variables[by - MAX_AXES].quotient.is_some());
        let dtype = if is_short && computed.iter().all(is_quotient) { DType::U32 } else { DType::U64 };
        let sum = self.sum(affine, computed, dtype)?;
        self.cast(sum, DType::U64)
    }

    fn sum(&mut self, affine: Affine, computed: &[Term], dtype: DType) -> Result<Id, TooLarge> {
        let start = self.leaf(DType::U64, Argument::Index(affine))?;
        computed.iter().try_fold(self.cast(start, dtype)?, |sum, term| {
            let variable = self.variable(term.by.map_or(0, |by| by - MAX_AXES))?;
            let mut addend = self.cast(variable, dtype)?;
            if term.step != 1 {
                addend = self.with(addend, Op::Mul, dtype, term.step as u64)?;
            }
            self.push(Code::Apply(Op::Add), dtype, &[sum, addend])
        })
    }

    fn variable(&mut self, n: usize) -> Result<Id, TooLarge> {
        let Variable { id: None, quotient: Some(quotient), .. } = &self.variables[n] else {
            return self.variables[n].id.ok_or(TooLarge);
        };
        let Quotient { number, limit, divisor } = quotient.clone();
        let (dtype, (affine, computed)) = (
            if limit <= SHORT_NUMBERS { DType::U32 } else { DType::U64 },
            split(&Affine::line(0, 1), &number),
        );
        let number = self.sum(affine, &computed, dtype)?;
        let id = if dtype == DType::U32 {
            // Granlund and Montgomery's reciprocal (1994), which is exact for 31 bits.
            let shift = (divisor - 1).ilog2();
            let high = self.with(number, Op::MulHigh, dtype, (1u64 << (32 + shift)).div_ceil(divisor))?;
            self.with(high, Op::Shr, dtype, shift.into())
        } else {
            self.with(number, Op::Div, dtype, divisor)
        }?;
        self.variables[n].cost += Op::Div.weight();
        Ok(*self.variables[n].id.insert(id))
    }

    fn cast(&mut self, id: Id, to: DType) -> Result<Id, TooLarge> {
        if self.space.program.dtype(id) == to { Ok(id) } else { self.push(Code::Apply(Op::Cast), to, &[id]) }
    }

    fn with(&mut self, id: Id, op: Op, dtype: DType, constant: u64) -> Result<Id, TooLarge> {
        let constant = self.constant(Scalar::from_bits(dtype, constant))?;
        self.push(Code::Apply(op), dtype, &[id, constant])
    }
}

fn split(positions: &Affine, map: &Map) -> (Affine, Vec<Term>) {
    let scaled =
        |term: &Term| Term { axis: 0, step: term.step.wrapping_mul(positions.steps[term.axis]), ..*term };
    let sum = Map::new(map.0.iter().map(scaled));
    (
        Affine::line(positions.start, 1).through(&sum),
        sum.0.into_iter().filter(|term| term.by >= Some(MAX_AXES)).collect(),
    )
}
