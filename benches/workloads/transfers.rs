//! Copies between the host and the device.

use gpuvec::{Context, DeviceKind, GpuVec, PinnedVec, ocl};

use crate::Result;
use crate::check::elements;
use crate::timer::Timer;

pub fn run(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["from_slice", "to_vec", "read_into", "pinned upload", "pinned download", "stream"]) {
        return Ok(());
    }
    let (ctx, [v]) = (&timer.ctx, timer.inputs::<f32, 1>()?);
    let data = v.to_vec()?;
    timer.vector("from_slice", 4, || GpuVec::from_slice(ctx, &data), |i| Ok(data[i]))?;
    timer.checked("to_vec", 4, || v.to_vec(), |got| elements("to_vec", &v, |i| Ok(got[i])).map(|()| true))?;
    let mut copy = vec![0.0; data.len()];
    timer.time("read_into", 4, || v.read_into(&mut copy))?;
    assert!(!timer.wants(&["read_into"]) || copy == data);

    let mut pinned = PinnedVec::from_slice(ctx, &data)?;
    timer.checked("pinned upload", 4, || pinned.upload()?.wait(), |got| Ok(got == v))?;
    pinned = PinnedVec::zeros(ctx, data.len())?;
    timer.time("pinned download", 4, || v.download(&mut pinned)?.wait())?;
    assert!(!timer.wants(&["pinned download"]) || pinned.as_slice()? == data);
    drop(pinned);
    if ctx.device().kind() != DeviceKind::Host {
        let buffer = v.into_ocl_buffer()?;
        let flags = ocl::flags::MEM_ALLOC_HOST_PTR;
        let host =
            ocl::Buffer::<f32>::builder().queue(ctx.ocl_queue()?).flags(flags).len(timer.len()).build()?;
        // SAFETY: this is the buffer's only mapping.
        let mut mapped = unsafe { host.map().enq() }?;
        mapped.copy_from_slice(&data);
        timer.time_as("raw", "pinned upload", 4, || Ok(buffer.write(&mapped[..]).enq()?))?;
        timer.time_as("raw", "pinned download", 4, || Ok(buffer.read(&mut mapped[..]).enq()?))?;
    }
    stream(timer, &data)
}

/// Two vectors go up and one comes down, in sixteen parts.
fn stream(timer: &Timer<'_>, data: &[f32]) -> Result {
    const PARTS: usize = 16;
    // A context whose queue the raw kernels have not shared.
    let timer = &Timer { ctx: Context::on(timer.ctx.device())?, ..*timer };
    let part = || PinnedVec::from_slice(&timer.ctx, &data[..data.len() / PARTS]);
    let (mut a, mut b, mut out) = (part()?, part()?, part()?);
    for (who, multiplies) in [("gpuvec", true), ("transfers alone", false)] {
        timer.time_as(who, "stream", 12, || {
            let mut next = Some((a.upload()?, b.upload()?));
            for turn in 1..=PARTS {
                let (x, y) = next.take().expect("an upload was started");
                let (x, y) = (x.wait()?, y.wait()?);
                let result = if multiplies { x * y } else { x };
                result.eval()?;
                timer.ctx.finish()?;
                if turn < PARTS {
                    next = Some((a.upload()?, b.upload()?));
                }
                result.download(&mut out)?;
            }
            assert_eq!(out.as_slice()?[1], if multiplies { data[1] * data[1] } else { data[1] });
            Ok(())
        })?;
    }
    Ok(())
}
