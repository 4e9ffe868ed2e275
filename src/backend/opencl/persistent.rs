//! Compiles and launches persistent kernels.

use std::sync::Arc;
use std::time::Duration;

use super::OpenCl;
use super::build::Text;
use super::codegen::{aligned, generate_persistent, needs_f64};
use super::entry::{EntryPoint, WorkItems};
use super::generated::{Argument, Parameters};
use crate::backend::pool::Buffer;
use crate::backend::{Launch, Origin};
use crate::error::{Result, ensure};
use crate::ir::schedule::{KernelKey, PersistentKey};

pub(crate) struct PersistentKernel {
    entry: EntryPoint,
    group: usize,
}

/// The numbers that such a kernel reads, in the order of its items.
#[derive(Default)]
pub(crate) struct Table(pub Vec<u64>);

impl Table {
    pub fn add_loop(&mut self, counts: [usize; 2]) {
        self.0.extend(counts.map(|count| count as u64));
    }

    pub fn add_phase(&mut self, key: &KernelKey, first_rank: usize, launch: &Launch<'_>) -> Result<()> {
        self.0.push(key.groups(launch.extents) as u64 | (first_rank as u64) << 32);
        Parameters::new(&key.program).pass(launch, |argument| {
            if let Argument::Number(number) = argument {
                let (bytes, start) = (number.bytes(), aligned(self.0.len(), number.bytes().len()));
                self.0.resize(start + bytes.len().div_ceil(8), 0);
                bytemuck::cast_slice_mut(&mut self.0[start..])[..bytes.len()].copy_from_slice(bytes);
            }
            Ok(())
        })?;
        self.0.resize(aligned(self.0.len(), 16), 0);
        Ok(())
    }
}

impl OpenCl {
    pub(crate) fn build_persistent(&self, key: &PersistentKey) -> Result<(PersistentKernel, Origin)> {
        let (limits, name) = (self.device.limits, &self.device.name);
        ensure!(
            limits.has_f64 || !key.phases().any(|phase| needs_f64(&phase.program)),
            Unsupported,
            "{name} has no f64"
        );
        let source = generate_persistent(key, limits);
        if self.dumps_sources {
            eprintln!("// {key}\n{source}");
        }
        let built = self.build(Text::Source(&source), "-w", key, |_| String::new())?;
        let entry = EntryPoint::new(&built.program, "loop", self.queue.clone())?;
        let fits = key.group.min(limits.group) <= entry.largest_group(self.device.id.0).max(1);
        ensure!(fits, Unsupported, "{name} has too few registers for a {key}");
        Ok((PersistentKernel { entry, group: key.group }, built.origin))
    }
}

impl PersistentKernel {
    /// The buffers are those of its key, then the table, and then zeros that its groups meet at.
    ///
    /// # Safety
    ///
    /// Each phase would be a sound [`Launch`] with the table's numbers, and with these buffers after any swaps.
    pub unsafe fn launch<'a>(
        &self,
        buffers: impl Iterator<Item = &'a Arc<Buffer>>,
        [groups, iterations]: [usize; 2],
        timed: bool,
    ) -> Result<Option<Duration>> {
        let mut call = self.entry.call();
        buffers.into_iter().try_for_each(|buffer| call.buffer(Some(buffer)))?;
        // SAFETY: the last parameter is a `ulong`, and the caller vouches for the rest.
        unsafe {
            call.scalar(iterations.into())?;
            call.enqueue(WorkItems { global: &[groups * self.group], local: Some(&[self.group]) }, timed)
        }
    }
}
