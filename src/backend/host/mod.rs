//! The back end in pure Rust. It runs each launch to its end before returning.
//!
//! A program runs one instruction at a time, over blocks of one axis that fit the first-level cache. Each
//! instruction is a loop from the operation table, which the compiler vectorises. Large work is shared among
//! threads. Reductions, scans and contractions follow the same order as the kernels.

mod block;
mod compiled;
mod contraction;
#[cfg(feature = "complex")]
mod fourier;
mod gemm;
mod inexact;
mod linalg;
mod loops;
mod machine;
mod matvec;
mod nested;
#[cfg(feature = "complex")]
mod passes;
mod random;
mod reduce;
mod scalar;
mod segments;
mod sinks;
mod sort;

use std::any::Any;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use self::block::Block;
use self::compiled::Compiled;
pub(crate) use self::inexact::root;
pub(crate) use self::loops::apply_once;
pub(crate) use self::reduce::reduce_tile;
use crate::backend::pool::{Buffer, Memory};
use crate::backend::{
    Backend, Direction, Download, Executable, Launch, MatrixExecutable, Origin, Pinned, Signal,
};
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::Op;
use crate::ir::schedule::{KernelKey, MatrixKey, Template};
use crate::os::check_room;

pub(crate) struct Host;

impl Backend for Host {
    fn allocate(&self, bytes: usize) -> Result<Memory> {
        // A launch's own scratch, such as a scan's carries, is at most this part of its buffers.
        check_room(bytes as u128, bytes / 256)?;
        Ok(Box::new(Block::new(bytes)?))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        check_room(bytes as u128, 0)?;
        Ok(Box::new(Block::new(bytes)?))
    }

    fn compile(&self, key: &KernelKey) -> Result<(Box<dyn Executable>, Origin)> {
        let executable = match key.schedule.template {
            Template::Loops(_) | Template::Sink { .. } => {
                let compiled = Compiled::new(key)?;
                executable(move |launch| sinks::run(&compiled, launch))
            }
            Template::Gemm(blocking) => gemm::compile(key, blocking)?,
            Template::Segments => segments::compile(key)?,
            Template::Sort(_) => sort::compile(key)?,
            #[cfg(feature = "complex")]
            Template::Fft(batch) => fourier::compile(key, batch)?,
            #[cfg(not(feature = "complex"))]
            Template::Fft(_) => unreachable!("a transform needs complex numbers"),
        };
        Ok((executable, Origin::Source))
    }

    fn compile_matrix_kernel(&self, _: MatrixKey) -> Result<(Box<dyn MatrixExecutable>, Origin)> {
        Ok((Box::new(linalg::Twin), Origin::Source))
    }

    fn upload(&self, data: &[u8], to: &Buffer, offset: usize) -> Result<()> {
        // SAFETY: nothing else reads the buffer during an upload.
        unsafe { to.memory::<Block>().slice_mut(offset..offset + data.len()) }.copy_from_slice(data);
        Ok(())
    }

    fn download(&self, downloads: &mut [Download<'_>]) -> Result<()> {
        for Download { from, offset, data } in downloads {
            // SAFETY: a buffer that the caller can read is shared, so nothing writes to it. `data` is
            // as long as the slice, and is borrowed mutably.
            unsafe {
                let source = from.memory::<Block>().slice::<u8>(*offset..*offset + data.len());
                source.as_ptr().copy_to_nonoverlapping(data.as_mut_ptr().cast(), data.len());
            }
        }
        Ok(())
    }

    unsafe fn start_copy(
        &self,
        direction: Direction,
        host: NonNull<[u8]>,
        buffer: &Buffer,
        offset: usize,
    ) -> Result<Box<dyn Signal>> {
        // SAFETY: the caller lends `host` for the copy, for writing if it is the destination.
        unsafe {
            match direction {
                Direction::Upload => self.upload(host.as_ref(), buffer, offset)?,
                Direction::Download => self.download(&mut [Download {
                    from: buffer,
                    offset,
                    data: &mut *(host.as_ptr() as *mut _),
                }])?,
            }
        }
        self.marker()
    }

    fn marker(&self) -> Result<Box<dyn Signal>> {
        Ok(Box::new(Done))
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}

/// The kernel that calls a function for each launch.
fn executable(run: impl Fn(&Launch<'_>) + Send + Sync + 'static) -> Box<dyn Executable> {
    struct Twin<F>(F);

    impl<F: Fn(&Launch<'_>) + Send + Sync> Executable for Twin<F> {
        fn launch(&self, launch: &Launch<'_>) -> Result<Option<Duration>> {
            let start = launch.timed.then(Instant::now);
            self.0(launch);
            Ok(start.map(|start| start.elapsed()))
        }
    }
    Box::new(Twin(run))
}

struct Done;

impl Signal for Done {
    fn is_done(&self) -> Result<bool> {
        Ok(true)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn on_done(&self, callback: Box<dyn FnOnce() + Send>) -> Result<()> {
        callback();
        Ok(())
    }
}

/// An operation on single elements, whose result has their type.
pub(crate) fn apply<T: bytemuck::Pod, const N: usize>(op: Op, dtype: DType, operands: [T; N]) -> T {
    let (blocks, mut out) =
        (std::array::from_fn(|n| bytemuck::bytes_of(&operands[n.min(N - 1)])), T::zeroed());
    let run = loops::find(op, dtype, dtype).expect("the operation is defined for the type");
    run(&loops::Operands { blocks, source: None }, bytemuck::bytes_of_mut(&mut out));
    out
}
