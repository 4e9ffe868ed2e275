//! The check of a card's tensor cores, whose order of summation no specification fixes.

use std::mem::MaybeUninit;

use super::build::Text;
use super::entry::{EntryPoint, WorkItems};
use super::{OpenCl, codegen};
use crate::backend::pool::Pool;
use crate::backend::{Backend, Download};
use crate::error::Result;

const WARP: usize = 32;

impl OpenCl {
    /// A driver that cannot build or run the check gets the portable kernel too.
    pub(crate) fn tensor_cores_are_exact(&self) -> bool {
        *self.tensor_verdict.get_or_init(|| self.check_tensor_cores().unwrap_or(false))
    }

    fn check_tensor_cores(&self) -> Result<bool> {
        let source = codegen::tensor_check(self.device.limits);
        let built = self.build(Text::Source(&source), "-w", &"the tensor cores' check", |_| String::new())?;
        let entry = EntryPoint::new(&built.program, "check", self.queue.clone())?;
        let verdicts = Pool::new(WARP, WARP).adopt(self.allocate(WARP)?, WARP);
        let mut call = entry.call();
        call.buffer(Some(&verdicts))?;
        // SAFETY: each work-item writes its own byte.
        unsafe { call.enqueue(WorkItems { global: &[WARP], local: Some(&[WARP]) }, false) }?;
        let mut read = [MaybeUninit::new(0); WARP];
        self.download(&mut [Download { from: &verdicts, offset: 0, data: &mut read }])?;
        // SAFETY: they were initialised above.
        Ok(read.iter().all(|verdict| unsafe { verdict.assume_init() } == 1))
    }
}
