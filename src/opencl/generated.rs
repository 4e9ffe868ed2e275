//! Compiles and launches generated kernels.

use std::time::Duration;

use super::OpenCl;
use super::build::Text;
use super::codegen::{self, Shape};
use super::entry::{Call, Entry, Grid};
use super::limits::Limits;
use crate::backend::{Input, Kernel, Launch, Origin, View};
use crate::error::{Result, ensure};
use crate::program::Program;

pub(super) struct Generated {
    entry: Entry,
    group: usize,
    group_elements: Option<usize>,
    /// For each input that is a view, how many of its fields the kernel takes.
    view_fields: Vec<usize>,
}

/// The OpenCL C that a program becomes on a device with these limits.
pub(crate) fn source(program: &Program, limits: Limits) -> String {
    codegen::generate(program, &Shape::new(program, limits))
}

impl Generated {
    pub fn compile(backend: &OpenCl, program: &Program) -> Result<(Self, Origin)> {
        let mut limits = backend.device.limits;
        ensure!(
            limits.has_f64 || !codegen::needs_f64(program),
            Unsupported,
            "{} has no f64, which {program} needs; use f32 or another device",
            backend.device.name
        );
        loop {
            let shape = Shape::new(program, limits);
            let source = codegen::generate(program, &shape);
            if backend.dumps_sources {
                eprintln!("// {program}\n{source}");
            }
            // Without warnings, which some drivers print.
            let built = backend.build(Text::Source(&source), "-w", program, |_| String::new())?;
            let entry = Entry::new(&built.program, program.ending.name(), backend.queue.clone())?;
            // A kernel that needs many registers may allow a smaller group than its device does.
            if shape.group > entry.largest_group(backend.device.id.0).max(1) {
                limits.group = shape.group / 2;
                continue;
            }
            let views =
                program.instrs.iter().filter_map(|instr| codegen::view_fields(&instr.code, program.layout));
            let kernel = Self {
                entry,
                group: shape.group,
                group_elements: shape.group_elements(program.ending),
                view_fields: views.collect(),
            };
            return Ok((kernel, built.origin));
        }
    }
}

/// # Safety
///
/// The kernel's next parameters are a buffer and that many of a view's fields.
unsafe fn pass_view(call: &mut Call<'_>, view: &View, fields: usize) -> Result<()> {
    call.buffer(Some(&view.buffer))?;
    let words = [view.offset as u64, view.stride as u64, view.len as u64];
    // SAFETY: the fields are scalars.
    words.into_iter().take(fields).try_for_each(|word| unsafe { call.scalar(word.into()) })
}

impl Kernel for Generated {
    fn launch(&self, launch: &Launch<'_>) -> Result<Option<Duration>> {
        let span = || launch.setting.map_or(launch.len, |span| span.get::<u64>() as usize);
        let groups = launch.len.div_ceil(self.group_elements.unwrap_or_else(span));
        let mut call = self.entry.call();
        let mut view_fields = self.view_fields.iter().copied();
        // SAFETY: this is the order in which the parameters were generated. A kernel touches only
        // the first `len` elements of its views, checks every other index, and writes only stores
        // and targets.
        unsafe {
            for input in launch.inputs {
                match input {
                    Input::View(view) => pass_view(&mut call, view, view_fields.next().unwrap_or(0))?,
                    Input::Scalar(scalar) => call.scalar(*scalar)?,
                }
            }
            launch.stores.iter().try_for_each(|store| call.buffer(Some(store)))?;
            launch.targets.iter().try_for_each(|target| pass_view(&mut call, target, usize::MAX))?;
            call.scalar(launch.len.into())?;
            launch.setting.map_or(Ok(()), |setting| call.scalar(setting))?;
            // Always with a local size: PoCL compiles again for each one that it chooses.
            call.enqueue(Grid { global: &[groups * self.group], local: Some(&[self.group]) }, launch.timed)
        }
    }
}
