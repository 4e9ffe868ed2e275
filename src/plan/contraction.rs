//! The place of a product, a sum of segments, a sort or passes of a Fourier transform in a kernel.

use super::lower::{Cursor, Lowering};
use super::space::TooLarge;
use crate::ir::{Axes, Code, Contraction, Id, Role};
use crate::shape::{Few, MAX_AXES, Map, Term};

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
        let operands = self.values[id].inputs().zip(maps).map(|(input, map)| {
            let cursor = self.cursor(map, false)?;
            self.visit(input, cursor)
        });
        let operands = operands.collect::<Result<Few<_, 3>, _>>()?;
        self.push(Code::Contract(contraction), self.values[id].node.dtype, &operands)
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
