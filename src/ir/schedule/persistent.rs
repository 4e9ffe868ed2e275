//! A *persistent kernel* runs a whole loop. Each launch that it replaces is a *phase*, with the same program.
//!
//! Its work-groups take turns at the phase's own groups, and meet at a barrier where the next phase depends on others.

use std::fmt;

use super::{Fit, KernelKey, Limits, LoopNest, Schedule, Template, Workload, choice};
use crate::ir::{Code, Contraction, Program, Sink};

/// In a phase, one work-item takes all the terms of an element of a product.
const SERIAL_TERMS: usize = 128;

/// All that such a kernel is generated from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PersistentKey {
    /// The first begins the loop, and the last ends it.
    pub items: Vec<Item>,
    pub buffers: usize,
    pub group: usize,
    /// Whether it has several groups, which must then [wait for each other](Limits::can_wait).
    pub is_resident: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "nearly all are phases")]
pub(crate) enum Item {
    /// With a buffer for each load, source, store and target.
    Phase {
        key: KernelKey,
        buffers: Vec<usize>,
    },
    /// All groups see what any has written before.
    Barrier,
    Begin,
    /// Ends an iteration, after a barrier. The `test` is the buffer of a `bool`, after the swaps.
    End {
        swaps: Vec<[usize; 2]>,
        test: Option<usize>,
    },
}

impl PersistentKey {
    pub fn phases(&self) -> impl Iterator<Item = &KernelKey> + Clone {
        self.items.iter().filter_map(|item| if let Item::Phase { key, .. } = item { Some(key) } else { None })
    }
}

/// A loop over these programs as one line of text.
pub(crate) struct LoopName<'a>(pub Vec<&'a Program>);

impl fmt::Display for LoopName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separators = std::iter::once("loop of ").chain(std::iter::repeat("; "));
        self.0.iter().zip(separators).try_for_each(|(program, separator)| write!(f, "{separator}{program}"))
    }
}

impl fmt::Display for PersistentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        LoopName(self.phases().map(|key| &key.program).collect()).fmt(f)
    }
}

impl Workload {
    /// Whether it is a map, a reduction, a scatter or a short product, whose time follows from its extents.
    pub fn can_be_a_phase(&self) -> bool {
        let program = &self.program;
        matches!(program.sink, None | Some(Sink::Scatter))
            && program.loops.is_empty()
            && program.contraction().is_none_or(|(product, contraction, axis)| {
                let is_plain = product.operands().len() == 2 && program.reduced().is_empty();
                contraction == Contraction::Gemm && is_plain && self.extents[axis] <= SERIAL_TERMS
            })
            && !program.uses(|instr| matches!(instr.code, Code::User(_)))
    }

    /// Its key as a phase for whole groups of the limits' size. `None` if they lack local memory for that.
    pub fn phase_key(&self, limits: Limits, is_narrow: bool) -> Option<KernelKey> {
        let (program, group) = (self.program.clone(), limits.group);
        let own = match program.contraction() {
            Some(_) => Schedule::SERIAL,
            None => choice::for_device(&program, &self.extents, true, limits),
        };
        let mut schedule = Schedule { group, is_narrow, registers: None, ..own };
        if program.sink.is_some() {
            program.parallel().for_each(|axis| schedule.shares[axis].fit = Fit::Any);
        }
        schedule.template = Template::Loops(LoopNest { cached: None, ..schedule.loop_nest() });
        let fits = schedule.reducers() == 1 || schedule.column_bytes(&program) <= limits.usable_local_bytes();
        fits.then_some(KernelKey { program, schedule })
    }
}
