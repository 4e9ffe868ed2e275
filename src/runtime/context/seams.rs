//! For this crate's own tests: failures on demand, and devices that pretend to have other limits.
//! Nothing here is part of the interface.

#![allow(missing_docs, clippy::missing_errors_doc)]

use std::any::Any;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use super::{Context, ContextBuilder};
use crate::backend::device::Device;
pub use crate::backend::opencl::seams::{driver_calls, end_thread_as_on_windows};
use crate::backend::pool::{Buffer, Memory};
use crate::backend::{Backend, Direction, Download, Executable, MatrixExecutable, Origin, Pinned, Signal};
use crate::error::{Error, ErrorKind, Result};
use crate::ir::schedule::{KernelKey, Limits, MatrixKey, Speed};
use crate::ir::{Axes, Code, Contraction, Extents, Op, Program, Role};
use crate::os::threads::lock;

/// A device with the named limits in place of its own. The host stays as it is.
pub fn with_limits(device: &Device, name: &str) -> Device {
    let Some(mut info) = device.info().cloned() else { return device.clone() };
    // So that small shapes reach every schedule.
    let gpu = Limits { general_elements: 0, ..Limits::GPU };
    info.limits = match name {
        "" => info.limits,
        "updated" => {
            info.versions += " and a later driver";
            info.limits
        }
        "inexact" => {
            info.has_exact_division = false;
            info.limits
        }
        "gpu" => gpu,
        "general" => Limits::GPU,
        "small" => Limits {
            group: 16,
            widest_group: 16,
            busy_items: 64,
            cores: 1,
            launch_items: 1 << 12,
            local_bytes: 24 << 10,
            argument_bytes: 512,
            matrix_block: 8,
            ..gpu
        },
        "tensor" => Limits { has_tensor_cores: true, busy_items: 64, cores: 1, local_bytes: 48 << 10, ..gpu },
        "cuda" => Limits {
            can_wait: true,
            widest_group: 1024,
            busy_items: 1 << 11,
            cores: 2,
            local_bytes: 64 << 10,
            ..gpu
        },
        "blocks" => Limits { matrix_block: 8, ..info.limits },
        "tuned" => Limits { general_elements: 0, ..info.limits },
        "launches" => Limits { group_elements: 0, can_wait: false, ..info.limits },
        "resident" => {
            Limits { group: 16, widest_group: 16, group_elements: 0, can_wait: true, matrix_block: 4, ..gpu }
        }
        "cpu" => Limits { group: 1, widest_group: 1, busy_items: 1, speed: Speed::UNWATCHED, ..gpu },
        "slow" => Limits { speed: Speed::of_gpu(1, 16, 32), ..info.limits },
        "staged" => Limits { staged_from: 64 << 10, ..info.limits },
        "no-f64" => Limits { has_f64: false, ..info.limits },
        _ => panic!("there are no limits named {name:?}"),
    };
    Device::opencl(info)
}

/// The verdict on the device's tensor cores, if it has any.
pub fn tensor_cores_are_exact(ctx: &Context) -> Option<bool> {
    ctx.opencl("")
        .ok()
        .filter(|_| ctx.limits().has_tensor_cores)
        .map(|backend| backend.tensor_cores_are_exact())
}

/// Makes every new buffer end with its last element, so that a checker sees any access past it.
pub fn stop_rounding_buffers() {
    crate::backend::pool::EXACT_SIZES.store(true, std::sync::atomic::Ordering::Relaxed);
}

/// Counts a context's calls into its back end, and fails some of them.
#[derive(Debug, Default)]
pub struct Faults(Mutex<Schedule>, Mutex<Costs>);

/// What a context has spent, in counts that no clock affects.
#[derive(Clone, Copy, Debug, Default)]
pub struct Costs {
    /// The elements that kernels have computed, loaded and stored.
    pub work: u64,
    /// The nodes that planning has walked or fused.
    pub visits: u64,
}

#[derive(Debug, Default)]
struct Schedule {
    calls: u64,
    failing: std::ops::Range<u64>,
    failure: Option<ErrorKind>,
}

impl Faults {
    pub fn attach(builder: ContextBuilder) -> (ContextBuilder, Arc<Self>) {
        let (mut builder, faults) = (builder, Arc::<Self>::default());
        builder.faults = Some(Arc::clone(&faults));
        (builder, faults)
    }

    /// Makes these calls fail, counted from the next one.
    pub fn fail(&self, calls: std::ops::Range<u64>) {
        *lock(&self.0) = Schedule { failing: calls, ..Default::default() };
    }

    /// The kind of the last failure since `fail`.
    pub fn injected(&self) -> Option<ErrorKind> {
        lock(&self.0).failure
    }

    pub fn costs(&self) -> Costs {
        *lock(&self.1)
    }

    fn call(&self, kind: ErrorKind) -> Result<()> {
        let mut schedule = lock(&self.0);
        schedule.calls += 1;
        if !schedule.failing.contains(&(schedule.calls - 1)) {
            return Ok(());
        }
        schedule.failure = Some(kind);
        Err(Error::new(kind, "an injected failure".to_owned()))
    }
}

impl Context {
    pub(crate) fn count_visits(&self, visits: usize) {
        self.0.faults.iter().for_each(|faults| lock(&faults.1).visits += visits as u64);
    }

    /// Each instruction counts once for every index of the loops around it, and a scalar once. The arithmetic
    /// for the address of a lookup does not count, as that for a load does not.
    pub(crate) fn count_work(&self, program: &Program, extents: &Extents) {
        let Some(faults) = &self.0.faults else { return };
        let (varies, contracted) = (program.varies(), program.axes_that(|role| role == Role::Contracted));
        let count = |axes: Axes| match axes {
            Axes::NONE => 1,
            _ if axes.meets(contracted) => program.count(axes, extents),
            _ => program.count(program.around(axes), extents),
        };
        let mut is_value = vec![false; program.instrs.len()];
        program.outputs().for_each(|id| is_value[usize::from(id)] = true);
        for (id, instr) in program.instrs.iter().enumerate().rev() {
            is_value[id] |= matches!(instr.code, Code::Load(_));
            for (n, &operand) in instr.operands().iter().enumerate() {
                is_value[usize::from(operand)] |=
                    is_value[id] && (n != 1 || instr.code != Code::Apply(Op::Gather));
            }
        }
        let values = program.instrs.iter().zip(&varies).zip(is_value).filter(|&(_, is_value)| is_value);
        let computed = values.map(|((instr, &axes), _)| match instr.code {
            Code::Reduce(_, axis) => count(axes | Axes::one(axis.into())),
            Code::Contract(Contraction::Gemm) => count(axes | contracted),
            _ => count(axes),
        });
        let stored = program.stores.iter().map(|store| count(store.access.moving));
        let written = program.values.iter().map(|_| count(program.parallel()));
        lock(&faults.1).work += computed.chain(stored).chain(written).sum::<usize>() as u64;
    }

    /// Compiles and launches fail here, as users' own kernels do not pass through [`Backend`].
    pub(super) fn inject(&self, kind: ErrorKind) -> Result<()> {
        self.0.faults.as_ref().map_or(Ok(()), |faults| self.guarded(|_| faults.call(kind)))
    }
}

pub(super) fn with_faults(backend: Box<dyn Backend>, faults: Option<Arc<Faults>>) -> Box<dyn Backend> {
    match faults {
        Some(faults) => Box::new(Faulty(backend, faults)),
        None => backend,
    }
}

struct Faulty(Box<dyn Backend>, Arc<Faults>);

impl Backend for Faulty {
    fn allocate(&self, bytes: usize) -> Result<Memory> {
        self.1.call(ErrorKind::OutOfMemory)?;
        self.0.allocate(bytes)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        self.1.call(ErrorKind::OutOfMemory)?;
        self.0.allocate_pinned(bytes)
    }

    fn compile(&self, key: &KernelKey) -> Result<(Box<dyn Executable>, Origin)> {
        self.0.compile(key)
    }

    fn compile_matrix_kernel(&self, key: MatrixKey) -> Result<(Box<dyn MatrixExecutable>, Origin)> {
        self.0.compile_matrix_kernel(key)
    }

    fn upload(&self, data: &[u8], to: &Buffer, offset: usize) -> Result<()> {
        self.1.call(ErrorKind::OutOfMemory)?;
        self.0.upload(data, to, offset)
    }

    fn download(&self, downloads: &mut [Download<'_>]) -> Result<()> {
        self.1.call(ErrorKind::ContextLost)?;
        self.0.download(downloads)
    }

    unsafe fn start_copy(
        &self,
        direction: Direction,
        host: NonNull<[u8]>,
        buffer: &Buffer,
        offset: usize,
    ) -> Result<Box<dyn Signal>> {
        self.1.call(ErrorKind::OutOfMemory)?;
        // SAFETY: passed on to the caller.
        unsafe { self.0.start_copy(direction, host, buffer, offset) }
    }

    fn marker(&self) -> Result<Box<dyn Signal>> {
        self.1.call(ErrorKind::ContextLost)?;
        self.0.marker()
    }

    fn finish(&self) -> Result<()> {
        self.0.finish()
    }

    fn as_any(&self) -> &dyn Any {
        self.0.as_any()
    }
}
