//! Builds programs from source or SPIR-V, through the disk cache.

use std::ffi::CString;
use std::ptr::null_mut;

use ocl::ffi;

use super::api::{Program, check, query};
use super::codegen::USERS_TEXT;
use super::disk_cache::Record;
use super::driver::call;
use super::{OpenCl, exit};
use crate::backend::Origin;
use crate::error::{ErrorKind, Result, error};

/// The host memory that a driver's compiler may need: PoCL's first kernel takes 115 MiB. A compiler aborts the
/// process if it cannot allocate.
pub(super) const COMPILER_BYTES: usize = 128 << 20;

/// What a program is built from.
#[derive(Clone, Copy)]
pub(super) enum Text<'a> {
    Source(&'a str),
    SpirV(&'a [u8]),
}

impl Text<'_> {
    /// Whether it has an `#include`, whose file may change while the text stays the same.
    fn includes_files(self) -> bool {
        let Self::Source(source) = self else { return false };
        source.split('#').skip(1).any(|directive| directive.trim_start().starts_with("include"))
    }
}

pub(super) struct Built {
    pub program: Program,
    /// What `take_notes` said when the program was built from its text.
    pub notes: String,
    pub origin: Origin,
}

impl OpenCl {
    /// `what` names the program in an error.
    pub(super) fn build(
        &self,
        text: Text<'_>,
        extra_options: &str,
        what: &dyn std::fmt::Display,
        take_notes: impl FnOnce(&Program) -> String,
    ) -> Result<Built> {
        crate::os::check_room(COMPILER_BYTES as u128, 0)
            .map_err(|cause| error!(OutOfMemory, "out of memory for compiling {what}: {cause}"))?;
        let device = &self.device;
        // OpenCL lets `/` and `sqrt` be a few ulps off, and Rust does not.
        let division = if device.has_exact_division { "-cl-fp32-correctly-rounded-divide-sqrt" } else { "" };
        let (language, bytes) = match text {
            Text::Source(source) => ("-cl-std=CL1.2", source.as_bytes()),
            Text::SpirV(module) => ("", module),
        };
        let options = format!("{language} {division} {extra_options}");
        let header = format!("{}\n{}\n{}\n{options}\n", device.platform_name, device.name, device.versions);
        let key = [header.as_bytes(), bytes].concat();
        let options = CString::new(options).unwrap_or_default();
        let disk_cache = self.disk_cache.as_ref().filter(|_| !text.includes_files());

        if let Some(entry) = disk_cache.and_then(|cache| cache.load(&key))
            && let Ok(program) = self.create_from_binary(&entry.binary)
            && self.compile_program(&program, &options, text, what).is_ok()
        {
            return Ok(Built { program, notes: entry.notes, origin: Origin::Disk });
        }

        let program = self.create(text)?;
        self.compile_program(&program, &options, text, what)?;
        let notes = take_notes(&program);
        if let Some(cache) = disk_cache
            && let Some(binary) = binary(&program, device.id.0)
        {
            // A cache that cannot be written costs only time.
            let _ = cache.store(&key, &Record { notes: notes.clone(), binary });
        }
        Ok(Built { program, notes, origin: Origin::Source })
    }

    fn create(&self, text: Text<'_>) -> Result<Program> {
        let context = self.context.handle.raw();
        // SAFETY: each pointer comes with its length, which is not 0.
        unsafe {
            Program::create(ErrorKind::Compile, "load a program", |status| match text {
                Text::Source(source) => {
                    ffi::clCreateProgramWithSource(context, 1, &source.as_ptr().cast(), &source.len(), status)
                }
                #[cfg(target_vendor = "apple")]
                Text::SpirV(_) => {
                    *status = ffi::CL_INVALID_OPERATION;
                    null_mut()
                }
                #[cfg(not(target_vendor = "apple"))]
                Text::SpirV(module) => {
                    ffi::clCreateProgramWithIL(context, module.as_ptr().cast(), module.len(), status)
                }
            })
        }
    }

    fn create_from_binary(&self, binary: &[u8]) -> Result<Program> {
        let (context, device) = (self.context.handle.raw(), self.device.id.0);
        // SAFETY: one device and one binary, which this driver wrote, as its key and checksum show.
        unsafe {
            Program::create(ErrorKind::Compile, "load a binary", |status| {
                ffi::clCreateProgramWithBinary(
                    context,
                    1,
                    &device,
                    &binary.len(),
                    &binary.as_ptr(),
                    null_mut(),
                    status,
                )
            })
        }
    }

    fn compile_program(
        &self,
        program: &Program,
        options: &CString,
        text: Text<'_>,
        what: &dyn std::fmt::Display,
    ) -> Result<()> {
        let device = self.device.id.0;
        // SAFETY: one device, a terminated string and no callback.
        let status =
            unsafe { call!(clBuildProgram(program.raw(), 1, &device, options.as_ptr(), None, null_mut())) };
        exit::note_compile();
        if status == ffi::CL_BUILD_PROGRAM_FAILURE {
            let log = query!(clGetProgramBuildInfo(program.raw(), device, ffi::CL_PROGRAM_BUILD_LOG)).text();
            let log = if let Text::Source(source) = text { with_users_lines(&log, source) } else { log };
            return Err(error!(Compile, "cannot compile {what} for {}:\n{log}", self.device.name));
        }
        check(status, ErrorKind::Compile, "compile a program")
    }
}

/// The program's binary for one device. A user's context may have several.
fn binary(program: &Program, device: ffi::cl_device_id) -> Option<Vec<u8>> {
    let list = |name| query!(clGetProgramInfo(program.raw(), name)).list::<usize>();
    let ours = list(ffi::CL_PROGRAM_DEVICES).iter().position(|&id| id == device as usize)?;
    let mut binaries: Vec<_> =
        list(ffi::CL_PROGRAM_BINARY_SIZES).into_iter().map(|size| vec![0u8; size]).collect();
    let mut places: Vec<_> = binaries.iter_mut().map(|binary| binary.as_mut_ptr()).collect();
    let (size, places) = (size_of_val(&places[..]), places.as_mut_ptr().cast());
    // SAFETY: there is a place of the stated size for each device's binary.
    let status =
        unsafe { call!(clGetProgramInfo(program.raw(), ffi::CL_PROGRAM_BINARIES, size, places, null_mut())) };
    binaries.into_iter().nth(ours).filter(|binary| status == ffi::CL_SUCCESS && !binary.is_empty())
}

/// NVIDIA's log ignores `#line`, and counts from the start of the whole source.
fn with_users_lines(log: &str, source: &str) -> String {
    let renumbered = |line: &str| {
        let (number, rest) = line.strip_prefix("<kernel>:")?.split_once(':')?;
        let earlier: Vec<_> = source.lines().take(number.parse().ok()?).collect();
        let number = earlier.iter().rev().position(|&line| line == USERS_TEXT)?;
        Some(format!("source:{number}:{rest}"))
    };
    log.lines().map(|line| renumbered(line).unwrap_or_else(|| line.to_owned())).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_ignores_line_directives_is_renumbered() {
        let source = format!("ours\n{USERS_TEXT}\nfirst\nsecond\n");
        let log = "<kernel>:4:10: error: here\n  second\n<kernel>:1:1: note: there";
        assert_eq!(
            with_users_lines(log, &source),
            "source:2:10: error: here\n  second\n<kernel>:1:1: note: there"
        );
    }
}
