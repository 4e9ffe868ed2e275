//! Compiles and launches the kernels on matrices.

use std::time::Duration;

use super::OpenCl;
use super::build::Text;
use super::codegen::generate_matrix_kernel;
use super::entry::EntryPoint;
use crate::backend::{MatrixExecutable, Origin, Region};
use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure};
use crate::ir::routine::Sizes;
use crate::ir::schedule::{Limits, MatrixKey, MatrixLaunch};

struct Built {
    entry: EntryPoint,
    limits: Limits,
}

impl OpenCl {
    pub(super) fn build_matrix_kernel(&self, key: MatrixKey) -> Result<(Box<dyn MatrixExecutable>, Origin)> {
        let (limits, name) = (self.device.limits, &self.device.name);
        ensure!(
            limits.has_f64 || key.dtype.real() != DType::F64,
            Unsupported,
            "{name} has no f64, which {key} needs; use f32 or another device"
        );
        let source = generate_matrix_kernel(key, limits);
        if self.dumps_sources {
            eprintln!("// {key}\n{source}");
        }
        let built = self.build(Text::Source(&source), "-w", &key, |_| String::new())?;
        let entry = EntryPoint::new(&built.program, &key.name(), self.queue.clone())?;
        Ok((Box::new(Built { entry, limits }), built.origin))
    }
}

impl MatrixExecutable for Built {
    fn launch(&self, launch: MatrixLaunch, matrices: &[Region], timed: bool) -> Result<Option<Duration>> {
        let Sizes { batch, rows, columns, first, stage } = launch.sizes;
        let pieces = [launch.groups(), launch.groups_per_piece(self.limits), launch.key.group];
        // SAFETY: these are the parameters of `kernels/linalg/matrix.cl`, and a routine's launches stay inside
        // matrices that are its own to write.
        unsafe {
            self.entry.launch_in_pieces(pieces, timed, |call| {
                for Region { buffer, positions } in matrices {
                    call.buffer(Some(buffer))?;
                    let words = [positions.start, positions.steps[0], positions.steps[1]];
                    words.into_iter().try_for_each(|word| call.scalar((word as u64).into()))?;
                }
                call.scalar(batch.into())?;
                [rows, columns, first, stage]
                    .into_iter()
                    .try_for_each(|size| call.scalar(Scalar::new(DType::U32, size as u32)))
            })
        }
    }
}
