//! Sorts whole lanes of unsigned keys, each on one thread.

use bytemuck::Pod;

use super::compiled::BLOCK;
use super::contraction::Parts;
use super::executable;
use super::machine::Machine;
use crate::backend::{Executable, Launch};
use crate::error::Result;
use crate::ir::schedule::KernelKey;
use crate::os::threads::share;

/// About what sorting costs for each key, in instructions.
const KEY_WORK: usize = 64;

pub(super) fn compile(key: &KernelKey) -> Result<Box<dyn Executable>> {
    let (sort, _, axis) = key.program.contraction().expect("the program has a sort");
    let parts = Parts::new(key, &[(sort.operands(), Some(axis))], key.program.transformed().next())?;
    let run = match sort.dtype.size() {
        4 => run::<u32>,
        8 => run::<u64>,
        _ => run::<[u64; 2]>,
    };
    Ok(executable(move |launch| run(&parts, axis, launch)))
}

fn run<K: Pod + Ord>(parts: &Parts, axis: usize, launch: &Launch<'_>) {
    let (program, extents) = (&parts.program, launch.extents);
    let (lanes, results) = (program.lane_axes(), program.transformed().next().expect("an axis counts them"));
    let (count, len, kept) = (program.count(lanes, extents), extents[axis], extents[results]);
    let start =
        || ([&parts.operands[0], &parts.finish].map(|part| Machine::new(part, launch)), Vec::<K>::new());
    share(count, (count * len).saturating_mul(KEY_WORK), start, |(machines, keys), lane| {
        machines.iter_mut().for_each(|machine| machine.move_to(lanes, lane));
        let [reader, finish] = machines;
        keys.clear();
        for first in (0..len).step_by(BLOCK) {
            reader.index[axis] = first;
            keys.extend_from_slice(reader.look(BLOCK.min(len - first)).value(0));
        }
        keys.sort_unstable();
        for (n, block) in keys[..kept].chunks(BLOCK).enumerate() {
            finish.index[results] = n * BLOCK;
            // SAFETY: lanes do not overlap, and `K` holds the keys' type.
            unsafe { finish.finish(block) };
        }
    });
}
