//! Finds a costly value that a reduction and a later walk both compute, such as a softmax's `exp`.

use super::Schedule;
use crate::ir::{Access, Axes, Code, Extents, Id, Op, Program};

/// A value of which the reducers cache one lane in local memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cached {
    /// Its instruction and axis in the reduction, and in the walk.
    pub written: (Id, u8),
    pub read: (Id, u8),
    /// A power of two that covers the lane.
    pub room: u16,
}

impl Cached {
    /// The one that saves most, if it fits into so many bytes. The schedule has several reducers.
    pub(super) fn find(
        program: &Program,
        extents: &Extents,
        schedule: &Schedule,
        bytes: usize,
    ) -> Option<Self> {
        let (outer, parallel) = (schedule.outer_loops(program), program.parallel());
        let walk = (outer - program.reduced()).next()?;
        if schedule.cell_items() * schedule.elements(parallel) > 1 {
            return None;
        }
        let (varies, room) = (program.varies(), extents[walk].checked_next_power_of_two()?);
        let computed_along = |axis: usize| {
            let varies = &varies;
            (0..program.instrs.len() as Id).filter(move |&id| {
                varies[usize::from(id)] - parallel == Axes::one(axis)
                    && matches!(program.instr(id).code, Code::Apply(_))
                    && schedule.cells_in_group().saturating_mul(room) <= bytes / program.dtype(id).size()
            })
        };
        let reductions = (outer & program.reduced())
            .that(|reduced| extents[reduced] == extents[walk] && program.tiles(reduced).is_none());
        let candidates = reductions.flat_map(|reduced| {
            let savings = savings(program, &varies, reduced, walk);
            let pairs =
                computed_along(reduced).flat_map(|early| computed_along(walk).map(move |late| (early, late)));
            pairs.filter_map(move |(early, late)| {
                let cached = Self {
                    written: (early, reduced as u8),
                    read: (late, walk as u8),
                    room: room.try_into().ok()?,
                };
                Some((savings[usize::from(early)][usize::from(late)]?, cached))
            })
        });
        candidates
            .filter(|&(saved, _)| saved > 2 * Op::Div.weight())
            .max_by_key(|&(saved, _)| saved)
            .map(|(_, cached)| cached)
    }
}

/// For two instructions, if the first is along the reduction what the second is along the walk, about its
/// weight.
fn savings(program: &Program, varies: &[Axes], reduced: usize, walk: usize) -> Vec<Vec<Option<usize>>> {
    let count = program.instrs.len();
    let mut all = vec![vec![None; count]; count];
    let moved = |axes: Axes| axes.map(|axis| if axis == reduced { walk } else { axis }).collect::<Axes>();
    // Twins have the same arguments, in the order of their axes.
    let is_alike = |(a, early): (usize, Access), (b, late): (usize, Access)| {
        early.twin.map_or(a, usize::from) == late.twin.map_or(b, usize::from)
            && (moved(early.moving), moved(early.unit)) == (late.moving, late.unit)
            && (early.strided(), early.offsets) == (late.strided(), late.offsets)
    };
    for (a, early) in program.instrs.iter().enumerate() {
        for (b, late) in program.instrs.iter().enumerate().filter(|(_, late)| late.dtype == early.dtype) {
            let operands = early.operands().iter().zip(late.operands());
            all[a][b] = match (&early.code, &late.code) {
                _ if a == b => (!varies[a].has(reduced) && !varies[a].has(walk)).then_some(0),
                (&Code::Load(early), &Code::Load(late)) => is_alike((a, early), (b, late)).then_some(0),
                (Code::Apply(op), Code::Apply(other)) if op == other => operands
                    .map(|(&a, &b)| all[usize::from(a)][usize::from(b)])
                    .try_fold(op.weight(), |sum, weight| Some(sum.saturating_add(weight?))),
                _ => None,
            };
        }
    }
    all
}
