//! Builds users' own programs, checks their arguments and launches their kernels.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ocl::ffi;

use super::OpenCl;
use super::api::{Program, query};
use super::build::Text;
use super::codegen::{ENABLE_F64, USERS_TEXT};
use super::entry::{EntryPoint, WorkItems};
use super::signature::{self, Parameter};
use crate::backend::Origin;
use crate::backend::pool::Buffer;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure, error};

/// A user's program.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum UserCode {
    Source(String),
    SpirV(Vec<u8>),
}

/// What a user passes for one parameter. An empty vector has no buffer.
pub(crate) enum UserArgument {
    Vector { buffer: Option<Arc<Buffer>>, dtype: DType, written: bool },
    Scalar(Scalar),
    Local { dtype: DType, len: usize },
}

/// A user's program, built for one type `T`.
pub(crate) struct UserProgram {
    kernels: HashMap<String, UserKernel>,
}

pub(crate) struct UserKernel {
    name: String,
    entry: EntryPoint,
    parameters: Vec<Parameter>,
    /// The local size that the kernel's source demands, or zeros.
    required_group: [usize; 3],
    largest_group: usize,
    declared_local_bytes: u64,
    device_local_bytes: usize,
    is_on_cpu: bool,
}

impl OpenCl {
    pub fn build_user_program(
        &self,
        code: &UserCode,
        dtype: DType,
        label: &str,
    ) -> Result<(UserProgram, Origin)> {
        let device = &self.device;
        let source;
        let (text, options) = match code {
            UserCode::Source(text) => {
                let has_f64 = device.limits.has_f64;
                ensure!(has_f64 || dtype.real() != DType::F64, Unsupported, "{} has no f64", device.name);
                let pragma = if has_f64 { ENABLE_F64 } else { "" };
                source = format!("{pragma}typedef {} T;\n{USERS_TEXT}\n{text}\n", dtype.c_name());
                (Text::Source(&source), "-cl-kernel-arg-info")
            }
            UserCode::SpirV(module) => {
                ensure!(
                    device.takes_spirv,
                    Unsupported,
                    "{} ({}) does not take SPIR-V; load {label} as OpenCL C, or use another device",
                    device.name,
                    device.platform_name
                );
                (Text::SpirV(module), "")
            }
        };
        let built = self.build(text, options, &label, |program| self.signatures(program))?;

        let mut kernels = HashMap::new();
        for (name, parameters) in signature::parse(&built.notes, dtype, matches!(code, UserCode::Source(_))) {
            let entry = EntryPoint::new(&built.program, &name, self.queue.clone())?;
            let ask = |name| query!(clGetKernelWorkGroupInfo(entry.kernel().raw(), device.id.0, name));
            let kernel = UserKernel {
                name: name.clone(),
                parameters,
                required_group: ask(ffi::CL_KERNEL_COMPILE_WORK_GROUP_SIZE).get().unwrap_or_default(),
                declared_local_bytes: ask(ffi::CL_KERNEL_LOCAL_MEM_SIZE).get().unwrap_or(0),
                device_local_bytes: device.limits.local_bytes,
                largest_group: entry.largest_group(device.id.0),
                is_on_cpu: device.is_cpu,
                entry,
            };
            kernels.insert(name, kernel);
        }
        Ok((UserProgram { kernels }, built.origin))
    }

    fn signatures(&self, program: &Program) -> String {
        let names = query!(clGetProgramInfo(program.raw(), ffi::CL_PROGRAM_KERNEL_NAMES)).text();
        let describe = |name| {
            Some(signature::describe(name, EntryPoint::new(program, name, self.queue.clone()).ok()?.kernel()))
        };
        names.split(';').filter_map(describe).collect()
    }
}

impl UserProgram {
    pub fn kernel(&self, name: &str) -> Result<&UserKernel> {
        self.kernels.get(name).ok_or_else(|| {
            let mut names: Vec<_> = self.kernels.keys().collect();
            names.sort();
            error!(InvalidInput, "the module has no kernel {name:?}; found: {names:?}")
        })
    }
}

impl UserKernel {
    pub fn check(&self, arguments: &[UserArgument]) -> Result<()> {
        signature::check(&self.name, &self.parameters, arguments)?;
        // Drivers leave this check until the kernel runs, or make none.
        let local_bytes = arguments.iter().map(|argument| match *argument {
            UserArgument::Local { dtype, len } => len as u128 * dtype.size() as u128,
            _ => 0,
        });
        let local_bytes = local_bytes.sum::<u128>() + u128::from(self.declared_local_bytes);
        ensure!(
            local_bytes <= self.device_local_bytes as u128,
            InvalidInput,
            "cannot run {} with {local_bytes} bytes of local memory: this device has {}",
            self.name,
            self.device_local_bytes
        );
        Ok(())
    }

    /// Checks the caller's local size, or chooses one. `None` leaves the choice to the driver.
    pub fn local_size(&self, global: &[usize], local: Option<&[usize]>) -> Result<Option<Vec<usize>>> {
        let name = &self.name;
        let local = match local {
            Some(local) => local.to_vec(),
            None if self.required_group[0] > 0 => self.required_group[..global.len()].to_vec(),
            // PoCL compiles again for each new local size, so keep to powers of two.
            None if self.is_on_cpu => {
                let mut local = vec![1; global.len()];
                local[0] = 1 << global[0].trailing_zeros().min(self.largest_group.clamp(1, 256).ilog2());
                local
            }
            None => return Ok(None),
        };
        let divides = |(&global, &local): (&usize, &usize)| local > 0 && global.is_multiple_of(local);
        ensure!(
            local.len() == global.len() && global.iter().zip(&local).all(divides),
            InvalidInput,
            "cannot run {name}: the global size {global:?} is not a multiple of the local size {local:?}"
        );
        let items = local.iter().fold(1, |items: usize, &size| items.saturating_mul(size));
        ensure!(
            items <= self.largest_group,
            InvalidInput,
            "cannot run {name} with the local size {local:?}: this device allows it {} work-items in a group",
            self.largest_group
        );
        Ok(Some(local))
    }

    /// # Safety
    ///
    /// The arguments fit the parameters, and the kernel keeps the contract of `KernelCall::launch`.
    pub unsafe fn launch(
        &self,
        arguments: &[UserArgument],
        global: &[usize],
        local: Option<&[usize]>,
        timed: bool,
    ) -> Result<Option<Duration>> {
        let mut call = self.entry.call();
        // SAFETY: passed on to the caller.
        unsafe {
            for argument in arguments {
                match argument {
                    UserArgument::Vector { buffer, .. } => call.buffer(buffer.as_deref())?,
                    UserArgument::Scalar(scalar) => call.scalar(*scalar)?,
                    UserArgument::Local { dtype, len } => call.local_memory(len * dtype.size())?,
                }
            }
            call.enqueue(WorkItems { global, local }, timed)
        }
    }
}
