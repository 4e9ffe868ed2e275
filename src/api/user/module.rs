//! Programs that users write, and their kernels.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::{KernelCall, normalised};
use crate::api::vec::Element;
use crate::backend::opencl::UserCode;
use crate::error::{Result, ensure, error};
use crate::runtime::Context;

const SPIRV_MAGIC: u32 = 0x0723_0203;

/// OpenCL C or SPIR-V of your own, with one or more kernels.
///
/// OpenCL C is version 1.2, and may use the type `T`. It is compiled at its first call for each type
/// and context, and kept in the context and, unless it has an `#include`, on disk.
///
/// ```
/// # use gpuvec::{Context, DeviceKind, GpuVec, Module};
/// # let ctx = Context::new()?;
/// # if ctx.device().kind() == DeviceKind::Host { return Ok(()); }
/// let module = Module::from_source(
///     "kernel void scale(global T *out, global const T *x, T factor) {
///          out[get_global_id(0)] = factor * x[get_global_id(0)];
///      }",
/// );
/// let x = GpuVec::from_slice(&ctx, &[1, 2, 3])?;
/// let mut out = GpuVec::<i32>::zeros(&ctx, 3);
/// let call = module.kernel("scale").call::<i32>(&ctx).write(&mut out).read(&x).scalar(10);
/// // SAFETY: there is one work-item for each element of both vectors.
/// unsafe { call.launch() }?;
/// assert_eq!(out.to_vec()?, [10, 20, 30]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[derive(Clone)]
pub struct Module {
    pub(super) code: Arc<UserCode>,
    /// Names the module in errors.
    pub(super) label: Arc<str>,
}

impl Module {
    /// OpenCL C from a string.
    pub fn from_source(source: &str) -> Self {
        Self { code: Arc::new(UserCode::Source(normalised(source))), label: "the module".into() }
    }

    /// A SPIR-V module, for a device that [takes them](crate::Device::has_spirv). It has no `T`.
    ///
    /// # Errors
    ///
    /// If the bytes do not start with SPIR-V's header, or are not whole instructions.
    pub fn from_spirv(bytes: &[u8]) -> Result<Self> {
        Self::spirv(bytes, "the module")
    }

    fn spirv(bytes: &[u8], label: &str) -> Result<Self> {
        const HEADER_WORDS: usize = 5;
        let (words, rest) = bytes.as_chunks();
        let words: Vec<_> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
        ensure!(
            words.first() == Some(&SPIRV_MAGIC),
            InvalidInput,
            "{label} is not SPIR-V: it lacks the magic number"
        );
        // Drivers crash on a module that was cut short. Each instruction starts with its length.
        let starts = std::iter::successors(Some(HEADER_WORDS), |&at| {
            Some(at + (*words.get(at)? >> 16) as usize).filter(|&next| next > at)
        });
        let is_whole = rest.is_empty() && words.len() > HEADER_WORDS && starts.last() == Some(words.len());
        ensure!(
            is_whole,
            InvalidInput,
            "{label} is SPIR-V that is damaged or cut short at {} bytes",
            bytes.len()
        );
        Ok(Self { code: Arc::new(UserCode::SpirV(bytes.to_vec())), label: label.into() })
    }

    /// A file of OpenCL C in UTF-8, or of SPIR-V, whatever its name.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is neither.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let label = path.as_ref().display().to_string();
        let bytes = std::fs::read(path).map_err(|cause| error!(Io, "cannot read {label}: {cause}"))?;
        if bytes.starts_with(&SPIRV_MAGIC.to_le_bytes()) {
            return Self::spirv(&bytes, &label);
        }
        let source = str::from_utf8(&bytes).ok().filter(|source| !source.contains('\0'));
        let source =
            source.ok_or_else(|| error!(Io, "{label} is neither SPIR-V nor UTF-8 text; save it as UTF-8"))?;
        Ok(Self { label: label.into(), ..Self::from_source(source) })
    }

    /// The kernel of this name. Whether there is one shows at its first launch.
    pub fn kernel(&self, name: &str) -> Kernel {
        Kernel { module: self.clone(), name: name.into() }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&self.label).finish()
    }
}

/// One kernel of a [`Module`].
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(super) module: Module,
    pub(super) name: Arc<str>,
}

impl Kernel {
    /// Starts a call in which the source's `T` is this `T`. A `bool` is a `uchar`, a half is its bits
    /// as a `ushort`, and a complex number is a `float2` or `double2`.
    pub fn call<'a, T: Element>(&self, ctx: &Context) -> KernelCall<'a> {
        KernelCall::new(self.clone(), ctx.clone(), T::DTYPE)
    }
}
