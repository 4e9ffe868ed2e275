//! The kernels of `raw.cl` through `ocl`, with their buffers and arguments set beforehand.

use gpuvec::{DeviceKind, ocl};

use crate::Result;
use crate::timer::Timer;

/// A workload, its kernel, its bytes for each element, and whether it is a reduction.
const KERNELS: [(&str, &str, usize, bool); 7] = [
    ("add", "add", 12, false),
    ("saxpy", "saxpy", 12, false),
    ("polynomial", "polynomial", 8, false),
    ("chain", "chain", 20, false),
    ("sum", "sum", 4, true),
    ("dot", "dot_", 8, true),
    ("squared distance", "squared_distance", 8, true),
];

pub fn run(timer: &Timer<'_>) -> Result {
    if !timer.wants(&KERNELS.map(|row| row.0)) {
        return Ok(());
    }
    let (lanes, group, rows) =
        if timer.ctx.device().kind() == DeviceKind::Gpu { (4, 256, 16) } else { (16, 1, 1024) };
    let (queue, vectors) = (timer.ctx.ocl_queue()?, timer.len() / lanes);
    let rows = rows.min(vectors / group);
    let source = format!(
        "#define V float{lanes}\n#define GROUP {group}\n#define ROWS {rows}\n{}",
        include_str!("raw.cl")
    );
    let program = ocl::Program::builder().src(source).devices(queue.device()).build(&queue.context())?;
    let buffers = timer
        .inputs::<f32, 5>()?
        .into_iter()
        .map(|v| v.into_ocl_buffer())
        .collect::<gpuvec::Result<Vec<_>>>()?;

    for (name, kernel, bytes, is_reduction) in KERNELS {
        let (global, local) =
            if is_reduction { (vectors / rows, group) } else { (vectors, vectors.min(256)) };
        let mut builder = ocl::Kernel::builder();
        builder
            .program(&program)
            .name(kernel)
            .queue(queue.clone())
            .global_work_size(global)
            .local_work_size(local);
        // SAFETY: the buffers hold floats, which the kernels take as vectors.
        unsafe { builder.disable_arg_type_check() };
        buffers.iter().for_each(|buffer| _ = builder.arg(buffer));
        let kernel = builder.build()?;
        timer.time_as("raw", name, bytes, || {
            // SAFETY: every buffer has `vectors` vectors.
            unsafe { kernel.enq() }?;
            if is_reduction {
                buffers[0].read(&mut [0.0][..]).enq()?;
            }
            Ok(())
        })?;
    }
    Ok(())
}
