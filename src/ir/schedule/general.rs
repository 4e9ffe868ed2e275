//! A small launch on arrays gets a kernel that serves many shapes, so that a new extent rarely costs a compile.
//!
//! Its schedule is chosen for stand-ins of the extents. They are odd, so it assumes nothing about the real ones.

use super::Limits;
use crate::ir::order::{ROW, SHORT, TILE};
use crate::ir::{Axes, Code, Contraction, Extents, Program, Role};

/// Each is a power of two that covers the lanes of a class. Many reducers would idle on a short lane.
const CLASSES: [usize; 4] = [SHORT, 128, ROW, TILE];

/// A vector's kernel serves every length already, and the other templates are made for one length of lanes.
pub(super) fn applies(program: &Program, extents: &Extents, limits: Limits) -> bool {
    let axes = Axes::first(program.axes.len());
    let is_small =
        |axis: usize| program.count(program.around(Axes::one(axis)), extents) <= limits.general_elements;
    (axes - program.tiles_of(program.reduced())).count() > 1
        && axes.into_iter().all(is_small)
        && program.sink.is_none()
        && program.loops.is_empty()
        && program
            .contraction()
            .is_none_or(|(_, contraction, _)| contraction == Contraction::Gemm && axes.count() <= 3)
}

pub(super) fn forget_alignment(program: &mut Program) {
    let loads = program.instrs.iter_mut().filter_map(|instr| match &mut instr.code {
        Code::Load(access) => Some(access),
        _ => None,
    });
    for access in loads.chain(program.stores.iter_mut().map(|store| &mut store.access)) {
        (access.is_shifted, access.is_aligned, access.is_padded) = (true, false, false);
    }
}

pub(super) fn extents(program: &Program, extents: &Extents, limits: Limits) -> Extents {
    let mut own = *extents;
    for axis in Axes::first(program.axes.len()) - program.parallel() {
        let classes = &CLASSES[if program.axes[axis] == Role::Contracted { 2 } else { 0 }..];
        own[axis] =
            classes.iter().find(|&&class| extents[axis] <= class).map_or(extents[axis], |class| class - 1);
    }
    // Lanes enough to fill the device, and all along the last axis. A product's sides are those of a small block.
    let longest = program.nested().map(|axis| own[axis]).max().unwrap_or(1);
    let mut lanes = (4 * limits.general_elements / longest) | 1;
    for axis in (program.parallel() - program.tiles_of(program.reduced())).rev() {
        own[axis] = match program.contraction() {
            Some(_) if extents[axis] == 1 => 1,
            Some(_) => 63,
            None => std::mem::replace(&mut lanes, 1),
        };
    }
    own
}
