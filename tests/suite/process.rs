//! Sharing a process: its stack, its memory, its forks and its exit.

#![cfg(target_os = "linux")]

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::sync::mpsc;

use gpuvec::{Context, Device, DeviceKind, ErrorKind, GpuVec, Module, PinnedVec};

use crate::support::*;

/// Whether to go on, in a process that runs no other test. Otherwise that process has passed.
fn is_alone() -> bool {
    if child_role().is_none() {
        // Without its own cache, PoCL always has something to compile.
        pass(child("alone").env("POCL_KERNEL_CACHE", "0"));
    }
    child_role().is_some()
}

/// Runs `work` in the child of a fork, where this thread is the main one, and then `exit`.
fn in_fork(work: impl FnOnce()) {
    // SAFETY: the only other threads are idle, or are the ones under test.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            // A hang ends in a signal.
            libc::alarm(300);
            libc::exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        assert!(status == 0, "the child ended with {}", ExitStatus::from_raw(status));
    }
}

/// The call is the first frame of a stack, and the page above it cannot be touched.
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
#[test]
fn a_call_through_the_loader_leaves_its_callers_frame_alone() {
    const STACK: usize = 4 << 20;
    const PAGE: usize = 4096;
    if !is_alone() {
        return;
    }
    // SAFETY: the stack is a new mapping, both contexts outlive the call, and `clFlush` takes one
    // argument, which it refuses if null.
    unsafe {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let stack = libc::mmap(std::ptr::null_mut(), STACK + PAGE, access, flags, -1, 0);
        assert_eq!(libc::mprotect(stack.byte_add(STACK), PAGE, libc::PROT_NONE), 0);
        let [mut caller, mut callee] = std::mem::zeroed::<[libc::ucontext_t; 2]>();
        assert_eq!(libc::getcontext(&mut callee), 0);
        (callee.uc_stack.ss_sp, callee.uc_stack.ss_size, callee.uc_link) = (stack, STACK, &raw mut caller);
        let flush = std::mem::transmute::<*const (), extern "C" fn()>(gpuvec::ocl::ffi::clFlush as *const ());
        libc::makecontext(&mut callee, flush, 1, 0usize);
        assert_eq!(libc::swapcontext(&raw mut caller, &callee), 0);
    }
}

#[test]
fn the_host_computes_after_a_fork() {
    if !is_alone() {
        return;
    }
    let host = || Context::on(&Device::host()).unwrap();
    let data: Vec<i64> = (0..1 << 20).collect();
    let check = |v: &GpuVec<i64>| assert_eq!(v.sum().unwrap(), data.iter().sum::<i64>());
    let v = GpuVec::from_slice(&host(), &data).unwrap();
    check(&v);
    in_fork(|| {
        check(&v);
        std::thread::scope(|scope| drop(scope.spawn(|| check(&v.to_context(&host()).unwrap()))));
        in_fork(|| check(&v));
    });
    check(&v);
}

#[test]
fn after_a_fork_opencl_is_an_error_and_the_child_can_exit() {
    if on_host() || !is_alone() {
        return;
    }
    let ctx = fresh_context();
    let queue = ctx.ocl_queue().unwrap();
    let mut pinned = PinnedVec::from_slice(&ctx, &[1, 2, 3]).unwrap();
    let unused = PinnedVec::<i32>::zeros(&ctx, 3).unwrap();
    let mut v = pinned.upload().unwrap().wait().unwrap();
    v += 1;
    let copy = v.download(&mut pinned).unwrap();
    let mut inherited = Some((ctx, v, pinned, unused, copy));

    in_fork(|| ());
    in_fork(|| {
        let (ctx, mut v, mut pinned, unused, copy) = inherited.take().unwrap();
        let kernel = Module::from_source("kernel void k(global T *v) {}").kernel("k");
        for result in [
            v.to_vec().map(drop),
            v.sum().map(drop),
            v.write(&[0; 3]),
            (&v * 2).eval(),
            // SAFETY: the kernel does nothing.
            unsafe { kernel.call::<i32>(&ctx).write(&mut v).launch() }.map(drop),
            GpuVec::from_slice(&ctx, &[1]).map(drop),
            pinned.upload().map(drop),
            unused.as_slice().map(drop),
            copy.is_done().map(drop),
            copy.wait(),
            pollster::block_on(copy),
            ctx.event().map(drop),
            ctx.finish(),
            ctx.ocl_queue().map(drop),
            Context::on(ctx.device()).map(drop),
        ] {
            assert_error(result, ErrorKind::Unsupported, &["`fork`"]);
        }
        v += 1;
        ctx.trim();
        assert_eq!(GpuVec::<i32>::iota(&Context::on(&Device::host()).unwrap(), 5).sum().unwrap(), 10);
    });
    let builder = Context::builder().ocl_queue(&queue);
    in_fork(|| assert_error(builder.build(), ErrorKind::Unsupported, &["`fork`"]));
    assert_eq!(inherited.unwrap().2.as_slice().unwrap(), [2, 3, 4]);
}

/// Limits a resource to what the process uses of it now, and `more` bytes.
fn limit_memory(key: &str, more: usize) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kilobytes = status.split_whitespace().skip_while(|&word| word != key).nth(1).unwrap();
    let bytes = (kilobytes.parse::<usize>().unwrap() * 1024 + more) as libc::rlim_t;
    let resource = if key == "VmSize:" { libc::RLIMIT_AS } else { libc::RLIMIT_DATA };
    // SAFETY: the call only reads the structure.
    assert_eq!(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes }) }, 0);
}

/// PoCL aborts if it cannot allocate a buffer, and so does its compiler.
#[test]
fn under_ulimit_running_out_of_memory_is_an_error() {
    let Some(role) = child_role() else {
        // An emulator keeps the limits for itself, and a GPU's memory is not the process's.
        if std::env::var_os("GPUVEC_TEST_RUNNER").is_none() && device().kind() != DeviceKind::Gpu {
            for role in ["VmSize: 40000003", "VmSize: 300003", "VmData: 1048576"] {
                pass(child(role).env("POCL_KERNEL_CACHE", "0").env("RUST_BACKTRACE", "0"));
            }
        }
        return;
    };
    let (key, len) = role.split_once(' ').map(|(key, len)| (key, len.parse().unwrap())).unwrap();
    // The threads of the host and the driver take address space too.
    assert_eq!(GpuVec::<u64>::full(&fresh_context(), 1 << 22, 1).sum().unwrap(), 1 << 22);
    limit_memory(key, 500_000_001);
    let ctx = fresh_context();
    assert_error(GpuVec::<u8>::zeros(&ctx, 520_000_004).eval(), ErrorKind::OutOfMemory, &["520000004"]);

    let mut held = Vec::new();
    let refusal = loop {
        let next = GpuVec::full(&ctx, len, 7u8);
        match next.eval() {
            Ok(()) => held.push(next),
            refusal => break refusal,
        }
    };
    assert_error(refusal, ErrorKind::OutOfMemory, &["asked for"]);
    assert!(held.len() * len > 100_000_000, "only {} vectors fit", held.len());
    let last = held.pop().unwrap();
    let total = || last.cast::<u64>().sum();
    match total() {
        Ok(total) => assert_eq!(total, 7 * len as u64),
        refusal => assert_error(refusal, ErrorKind::OutOfMemory, &[]),
    }
    drop(held);
    assert_eq!(total().unwrap(), 7 * len as u64);
}

/// Starts threads that compile and launch for ever. Each first waits for `finished` kernels, and
/// this returns once one has queued another.
fn start_endless_work(finished: usize, context: impl Fn() -> Context + Clone + Send + 'static) {
    let (sender, launched) = mpsc::channel();
    for thread in 0..4 {
        let (context, sender) = (context.clone(), sender.clone());
        std::thread::spawn(move || {
            let _ = catch_unwind(AssertUnwindSafe(|| {
                let x = GpuVec::from_slice(&context(), &[1.0f32; 100]).unwrap();
                for iteration in 0.. {
                    (0..=thread + iteration).fold(x.clone(), |y, _| y * &x).eval().unwrap();
                    if iteration < finished {
                        x.context().finish().unwrap();
                    } else {
                        let _ = sender.send(());
                    }
                }
            }));
            // Another thread's error or panic is no clean exit either.
            std::process::abort();
        });
    }
    launched.recv().unwrap();
}

/// A slow handler, as of a large library. It runs after the driver's, and gives stray work time to crash.
fn linger_at_exit() {
    extern "C" fn linger() {
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    // SAFETY: the handler only sleeps.
    unsafe { libc::atexit(linger) };
}

#[test]
fn the_process_exits_while_other_threads_compile() {
    let Some(role) = child_role() else {
        for role in ["shared", "unshared", "bystander"].into_iter().filter(|_| !on_host()) {
            let mut child = child(role);
            // A bystander's exit is covered only once the driver's compiler has run.
            child.envs((role == "bystander").then_some(("CUDA_CACHE_DISABLE", "1")));
            pass(child.env("POCL_KERNEL_CACHE", "0"));
        }
        return;
    };
    linger_at_exit();
    match &*role {
        // The main thread made the context. A fork before the first use of OpenCL leaves it usable.
        "shared" => in_fork(|| {
            let ctx = fresh_context();
            start_endless_work(0, move || ctx.clone());
        }),
        // The main thread, which is the harness's, never uses this crate.
        "unshared" => start_endless_work(0, fresh_context),
        // Nor does the thread that calls `exit`, and it is not the main one.
        _ => in_fork(|| {
            let exit = || {
                start_endless_work(1, fresh_context);
                std::process::exit(0)
            };
            std::thread::spawn(exit).join().unwrap()
        }),
    }
}
