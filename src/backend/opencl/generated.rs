//! Compiles and launches generated kernels.

use std::time::Duration;

use super::OpenCl;
use super::build::Text;
use super::codegen;
use super::entry::EntryPoint;
use crate::backend::pool::Buffer;
use crate::backend::{Executable, Input, Launch, Origin, Targets, View};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::ir::schedule::{KernelKey, Work};
use crate::ir::{Access, Program};
use crate::shape::Affine;

pub(super) struct Generated {
    entry: EntryPoint,
    key: KernelKey,
    parameters: Parameters,
    work: Work,
}

/// What a program's kernel takes of a launch.
pub(super) struct Parameters {
    /// The access of each input that has one, and then of each store.
    accesses: Vec<Access>,
    axes: usize,
}

pub(super) enum Argument<'a> {
    Buffer(&'a Buffer),
    /// It has its parameter's type.
    Number(Scalar),
}

impl Generated {
    pub fn compile(backend: &OpenCl, key: &KernelKey) -> Result<(Self, Origin)> {
        let (KernelKey { program, mut schedule }, mut limits) = (key.clone(), backend.device.limits);
        ensure!(
            limits.has_f64 || !codegen::needs_f64(&program),
            Unsupported,
            "{} has no f64, which {program} needs; use f32 or another device",
            backend.device.name
        );
        if codegen::uses_tensor_cores(&program, &schedule, limits) {
            limits.has_tensor_cores = backend.tensor_cores_are_exact();
        }
        loop {
            let source = codegen::generate(&program, &schedule, limits);
            if backend.dumps_sources {
                eprintln!("// {program}\n{source}");
            }
            // Without warnings, which some drivers print.
            let options = match schedule.registers {
                Some(registers) if limits.ptx => format!("-w -cl-nv-maxrregcount={registers}"),
                _ => "-w".to_owned(),
            };
            let built = backend.build(Text::Source(&source), &options, &program, |_| String::new())?;
            let entry = EntryPoint::new(&built.program, program.name(), backend.queue.clone())?;
            // A kernel that needs many registers may allow a smaller group than its device does. NVIDIA
            // reports 256 even for one that it has compiled for more.
            if schedule.group.min(limits.group) <= entry.largest_group(backend.device.id.0).max(1) {
                let parameters = Parameters::new(&program);
                let key = KernelKey { program, schedule };
                let work = Work::new(&key, limits);
                return Ok((Self { entry, key, parameters, work }, built.origin));
            }
            schedule = schedule.halved();
        }
    }
}

impl Parameters {
    pub fn new(program: &Program) -> Self {
        let loads = program.instrs.iter().filter_map(|instr| instr.code.access());
        let accesses = loads.chain(program.stores.iter().map(|store| store.access)).collect();
        Self { accesses, axes: program.axes.len() }
    }

    /// Hands on a launch's arguments, in the order in which the parameters were generated.
    #[inline]
    pub fn pass<F: FnMut(Argument<'_>) -> Result<()>>(&self, launch: &Launch<'_>, mut take: F) -> Result<()> {
        let (take, mut accesses) = (&mut take, self.accesses.iter());
        let word = |take: &mut F, word: i64| take(Argument::Number((word as u64).into()));
        let mut positions = |take: &mut F, buffer: Option<&Buffer>, positions: &Affine| {
            let Some(access) = accesses.next().filter(|access| access.twin.is_none()) else { return Ok(()) };
            buffer
                .filter(|_| access.first_of_buffer.is_none())
                .map_or(Ok(()), |buffer| take(Argument::Buffer(buffer)))?;
            access.words(positions).try_for_each(|value| word(take, value))
        };
        let view = |take: &mut F, view: &View| {
            take(Argument::Buffer(&view.buffer))?;
            [view.offset as i64, view.stride as i64, view.len as i64]
                .into_iter()
                .try_for_each(|value| word(take, value))
        };
        for input in launch.inputs {
            match input {
                Input::Load(buffer, at) => positions(take, Some(buffer), at),
                Input::Index(at) => positions(take, None, at),
                Input::Random { positions: at, seed } => {
                    positions(take, None, at).and_then(|()| word(take, *seed as i64))
                }
                Input::Source(source) => view(take, source),
                Input::Constant(_) => Ok(()),
            }?;
        }
        for store in launch.stores {
            positions(take, Some(&store.buffer), &store.positions)?;
        }
        launch.extents[..self.axes].iter().try_for_each(|&extent| word(take, extent as i64))?;
        for input in launch.inputs {
            if let Input::Constant(value) = input {
                take(Argument::Number(*value))?;
            }
        }
        launch.targets.into_iter().flat_map(Targets::views).try_for_each(|target| view(take, target))?;
        launch.targets.into_iter().flat_map(Targets::numbers).try_for_each(|number| word(take, number as i64))
    }
}

impl Executable for Generated {
    fn launch(&self, launch: &Launch<'_>) -> Result<Option<Duration>> {
        let groups = self.key.groups(launch.extents);
        let constant = |input: usize| match launch.inputs.get(input) {
            Some(Input::Constant(value)) => Some(value.to_bits()),
            _ => None,
        };
        let most = self.work.groups_per_piece(groups, launch.extents, constant);
        // SAFETY: the launch is one of this kernel's. That reaches only the positions that its extents give, checks
        // every index that it computes, and writes only stores and targets.
        unsafe {
            self.entry.launch_in_pieces([groups, most, self.key.schedule.group], launch.timed, |call| {
                self.parameters.pass(launch, |argument| match argument {
                    Argument::Buffer(buffer) => call.buffer(Some(buffer)),
                    Argument::Number(number) => call.scalar(number),
                })
            })
        }
    }
}
