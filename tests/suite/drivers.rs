//! What OpenCL does not promise, though the drivers at hand may do it.

use gpuvec::ocl::{self, ffi};
use gpuvec::seams::driver_calls;
use gpuvec::{Context, ErrorKind, GpuVec, Module, PinnedVec, Result};

use crate::support::*;

const LAUNCH: &str = "clEnqueueNDRangeKernel";
const MARKER: &str = "clEnqueueMarkerWithWaitList";
const READ: &str = "clEnqueueReadBuffer";
const WRITE: &str = "clEnqueueWriteBuffer";

/// A context whose launches do not wait, as a profiled one's do. `None` on the host.
fn opencl_context() -> Option<Context> {
    (!on_host()).then(|| builder().profile(false).build().unwrap())
}

#[test]
fn work_starts_without_a_later_call() {
    let Some(ctx) = opencl_context() else { return };
    let starts_unasked = cfg!(target_os = "linux") && ctx.device().platform_name() == "NVIDIA CUDA";
    let mut v = GpuVec::from_slice(&ctx, &[1, 2, 3]).unwrap();
    let (a, b) = (&v + 1, &v + 2);
    for calls in [
        driver_calls(&[], || a.eval().unwrap()),
        driver_calls(&[], || gpuvec::eval_together(&[&b]).unwrap()),
        driver_calls(&[], || v.assign(..1, 7)),
    ] {
        let launch = calls.iter().rposition(|&call| call == LAUNCH).unwrap();
        assert_eq!(calls[launch + 1..], *if starts_unasked { &[][..] } else { &["clFlush"] });
    }
}

#[test]
fn contexts_share_their_devices_opencl_context_until_one_is_lost() {
    if child_role().is_none() {
        // Other tests lose contexts too.
        return drop(pass(&mut child("alone")));
    }
    let Some(ctx) = opencl_context() else { return };
    let address = |ctx: &Context| ctx.ocl_queue().unwrap().context().as_ptr();
    let sibling = fresh_context();
    assert_eq!(address(&sibling), address(&ctx));
    driver_calls(&[("clFinish", ffi::CL_OUT_OF_RESOURCES)], || {
        assert_error(ctx.finish(), ErrorKind::ContextLost, &[])
    });
    assert_ne!(address(&fresh_context()), address(&sibling));
}

/// A blocking write may only be queued when it returns.
#[test]
fn a_pinned_copy_follows_an_upload() {
    let Some(ctx) = opencl_context() else { return };
    let mut host = PinnedVec::zeros(&ctx, 3).unwrap();
    let v = GpuVec::from_slice(&ctx, &[1, 2, 3]).unwrap();
    let mut follows_a_marker =
        || driver_calls(&[], || drop(v.download(&mut host).unwrap())).contains(&MARKER);
    assert!(follows_a_marker());
    ctx.finish().unwrap();
    assert!(!follows_a_marker());
    assert_eq!(host.as_slice().unwrap(), [1, 2, 3]);
}

/// What a failed event does to the commands behind it is up to the driver. PoCL fails them, and
/// then goes on as if nothing had happened.
#[test]
fn a_kernel_that_fails_after_its_launch_loses_the_context() {
    if device().platform_name() != "Portable Computing Language" {
        return;
    }
    type Wait = fn(&GpuVec<i32>) -> Result<()>;
    let waits: [Wait; 5] = [
        |v| v.to_vec().map(drop),
        |v| v.context().finish(),
        |v| v.context().event()?.wait(),
        |v| v.context().event()?.is_done().map(drop),
        |v| v.download(&mut PinnedVec::zeros(v.context(), 3)?)?.wait(),
    ];
    for wait in waits {
        let ctx = opencl_context().unwrap();
        let mut v = GpuVec::from_slice(&ctx, &[1, 2, 3]).unwrap();
        let queue = ctx.ocl_queue().unwrap();
        let doomed = ocl::Event::user(&queue.context()).unwrap();
        let _marker = queue.enqueue_marker(Some(&doomed)).unwrap();
        v += 1;
        v.eval().unwrap();
        // SAFETY: the event is alive, and is a user's.
        assert_eq!(unsafe { ffi::clSetUserEventStatus(*doomed.as_ptr_ref(), -1) }, ffi::CL_SUCCESS);

        assert_error(wait(&v), ErrorKind::ContextLost, &["is lost"]);
        assert_error(v.to_vec(), ErrorKind::ContextLost, &["is lost"]);
    }
}

#[test]
fn an_enqueue_that_lacks_resources_trims_and_loses_nothing() {
    let Some(ctx) = opencl_context() else { return };
    let mut pinned = PinnedVec::zeros(&ctx, 3).unwrap();
    let mut v = GpuVec::from_slice(&ctx, &[0, 0, 0]).unwrap();
    type Step<'a> = &'a mut dyn FnMut(&mut GpuVec<i32>) -> Result<()>;
    let steps: [(_, Step); 4] = [
        (WRITE, &mut |v| v.write(&[1, 2, 3])),
        (LAUNCH, &mut |v| (&*v + 1).to_vec().map(|sum| assert_eq!(sum, [2, 3, 4]))),
        (READ, &mut |v| v.to_vec().map(drop)),
        (READ, &mut |v| v.download(&mut pinned)?.wait()),
    ];
    for (function, step) in steps {
        let refusal = (function, ffi::CL_OUT_OF_RESOURCES);
        let before = v.to_vec().unwrap();
        driver_calls(&[refusal; 2], || {
            assert_error(step(&mut v), ErrorKind::OutOfMemory, &["CL_OUT_OF_RESOURCES"]);
        });
        assert_same_bits(&v, &before);

        drop(GpuVec::from_slice(&ctx, &[0u8; 4096]).unwrap());
        driver_calls(&[refusal], || step(&mut v).unwrap());
        assert!(ctx.stats().bytes_pooled < 4096, "{function}");
        assert_same_bits(&v, &[1, 2, 3]);
    }
    assert_eq!(pinned.as_slice().unwrap(), [1, 2, 3]);
}

/// An error would ask the caller to repeat a kernel that has been queued.
#[test]
fn a_refused_marker_does_not_fail_the_launch_before_it() {
    let Some(ctx) = opencl_context() else { return };
    let bump = Module::from_source("kernel void bump(global T *v) { v[0] += 1; }").kernel("bump");
    let mut v = GpuVec::from_slice(&ctx, &[1]).unwrap();
    let calls = driver_calls(&[(MARKER, ffi::CL_OUT_OF_RESOURCES); 2], || {
        // SAFETY: one work-item writes the only element.
        let event = unsafe { bump.call::<i32>(&ctx).write(&mut v).launch() }.unwrap();
        assert!(event.is_done().unwrap());
    });
    assert!(calls.contains(&"clFinish"));
    assert_same_bits(&v, &[2]);
}

/// That is how NVIDIA's driver reports a kernel that went out of bounds.
#[test]
fn a_read_that_lacks_resources_on_a_broken_queue_loses_the_context() {
    let Some(ctx) = opencl_context() else { return };
    let v = GpuVec::from_slice(&ctx, &[1, 2, 3]).unwrap();
    driver_calls(&[(READ, ffi::CL_OUT_OF_RESOURCES), ("clFinish", ffi::CL_INVALID_COMMAND_QUEUE)], || {
        assert_error(v.to_vec(), ErrorKind::ContextLost, &["is lost"]);
    });
}

/// The driver might need the loader's lock, which Windows holds while a thread ends.
#[test]
fn on_windows_a_thread_ends_without_waiting_for_the_driver() {
    let Some(ctx) = opencl_context() else { return };
    let mut v = GpuVec::from_slice(&ctx, &[1, 2, 3]).unwrap();
    let queue = ctx.ocl_queue().unwrap();
    let gate = ocl::Event::user(&queue.context()).unwrap();
    let _marker = queue.enqueue_marker(Some(&gate)).unwrap();
    let (sender, ended) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        let worker = scope.spawn(|| {
            gpuvec::seams::end_thread_as_on_windows();
            v += 1;
            v.eval().unwrap();
        });
        scope.spawn(move || sender.send(worker.join().is_ok()));
        // The limit only turns a hang into a failure.
        let outcome = ended.recv_timeout(std::time::Duration::from_secs(120));
        gate.set_complete().unwrap();
        assert_eq!(outcome, Ok(true));
    });
    assert_same_bits(&v, &[2, 3, 4]);
}
