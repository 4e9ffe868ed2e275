//! The place of a product, a sum of segments, a sort or passes of a Fourier transform in a kernel.

use super::lower::{Cursor, Lowering};
use super::space::TooLarge;
use super::values::Ids;
use crate::ir::order::TILE;
use crate::ir::{Axes, Code, Contraction, Id, Role};
use crate::shape::{Few, MAX_AXES, Map, Term};

/// A work-item takes one result of a product with so few rows or columns, and 16 of any other.
const THIN: usize = 4;

impl Lowering<'_, '_> {
    /// A contraction joins only a plain map that comes to each of its elements once.
    pub(super) fn contraction(
        &mut self,
        mut contraction: Contraction,
        id: usize,
        cursor: usize,
    ) -> Result<Id, TooLarge> {
        let (Cursor { map, covers, .. }, program) = (&self.cursors[cursor], &self.space.program);
        let is_map = program.sink.is_none()
            && self.own_loop.is_none()
            && program.axes.iter().all(|&role| role == Role::Parallel);
        if !(is_map && *covers && map.0.iter().all(|term| term.by < Some(MAX_AXES))) {
            return self.need(id);
        }
        if let Some(&mut axis) = contraction.results_axis() {
            return self.whole_lanes(contraction, axis.into(), id, cursor);
        }
        let (map, last) = (map.clone(), self.values[id].node.shape.rank() - 1);
        let along = if contraction == Contraction::Gemm { last } else { 0 };
        let own =
            self.space.add_axis(Role::Contracted, self.values[self.values[id].input(0)].node.shape[along])?;
        let contracted = |axis: usize| {
            Map::new(map.0.iter().copied().filter(|term| term.axis != axis).chain([Term::follows(axis, own)]))
        };
        let maps = if contraction == Contraction::Gemm {
            vec![contracted(last), contracted(last - 1)]
        } else {
            let segment = Map::new(map.moved(0, 0, 1));
            self.segment_axes = self.axes_of(&segment);
            vec![contracted(0), segment.clone(), segment]
        };
        self.push_contraction(contraction, id, maps)
    }

    /// With a map for each of the value's inputs.
    fn push_contraction(
        &mut self,
        contraction: Contraction,
        id: usize,
        maps: Vec<Map>,
    ) -> Result<Id, TooLarge> {
        self.contracted = Some(id);
        let operands = self.values[id].inputs().zip(maps).map(|(input, map)| {
            let cursor = self.cursor(map, false)?;
            if contraction == Contraction::Gemm {
                self.factor(id, input, cursor)
            } else {
                self.visit(input, cursor)
            }
        });
        let operands = operands.collect::<Result<Few<_, 3>, _>>()?;
        self.push(Code::Contract(contraction), self.values[id].node.dtype, &operands)
    }

    /// If what must be stored first needs the kernel's contraction too, that alone is stored first. The rest may fuse
    /// without it, as a softmax of a product does.
    pub(super) fn put_contraction_first(&mut self) {
        let Some(contracted) = self.contracted else { return };
        let (values, mut under) = (&*self.values, Ids::new());
        for &id in values.fused.iter().rev() {
            if self.needs.contains(&id) || under.contains(&id) {
                under.extend(values[id].inputs());
            }
        }
        if under.contains(&contracted) {
            self.needs = [contracted].into_iter().collect();
        }
    }

    fn factor(&mut self, product: usize, id: usize, cursor: usize) -> Result<Id, TooLarge> {
        let values = &*self.values;
        let under_views =
            std::iter::successors(Some(id), |&id| values[id].is_free_view().then(|| values[id].input(0)));
        let (base, shape) = (under_views.last().unwrap_or(id), &values[product].node.shape);
        let (value, is_thin) =
            (&values[base], shape[shape.rank() - 2..].iter().any(|&extent| extent <= THIN));
        // A softmax or a normalisation is one kernel of its own, but one for each reduction here.
        let is_staged = value.summary.reductions > 1 && value.summary.longest_reduction <= TILE;
        if is_staged
            && !is_thin
            && value.is_work()
            && !value.is_broadcast()
            && value.node.len() <= values[id].node.len()
        {
            return self.need(base);
        }
        self.operand(id, cursor, shape.count() / if is_thin { 1 } else { 16 })
    }

    /// For a cursor that covers the value. One of the program's axes must count a lane's results.
    fn whole_lanes(
        &mut self,
        mut contraction: Contraction,
        axis: usize,
        id: usize,
        cursor: usize,
    ) -> Result<Id, TooLarge> {
        let (map, value) = (self.cursors[cursor].map.clone(), &self.values[id]);
        let [count, len] = [value.node, self.values[value.input(0)].node].map(|node| node.shape[axis]);
        let [Term { by: Some(results), step: 1, .. }] = map.moved(axis, axis, 1).collect::<Few<_, 2>>()[..]
        else {
            return self.need(id);
        };
        let others = || map.0.iter().copied().filter(|term| term.axis != axis);
        if self.space.extents[results] != count || others().any(|term| term.by == Some(results)) {
            return self.need(id);
        }
        let points = self.space.add_axis(Role::Contracted, len)?;
        self.segment_axes = Axes::one(results);
        let contracted = Map::new(others().chain([Term::follows(axis, points)]));
        contraction.results_axis().into_iter().for_each(|axis| *axis = results as u8);
        self.push_contraction(contraction, id, vec![contracted.clone(), contracted, map.clone()])
    }
}
