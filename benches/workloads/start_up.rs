//! The time to a first result.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::Instant;

use gpuvec::{Context, DeviceKind, Function, GpuVec, Rng, eval_together};

use crate::Result;
use crate::timer::{Timer, median};

/// Khronos's loader cuts this variable at its first colon, in place, which children would inherit.
pub const DRIVER_LIST: &str = "OCL_ICD_FILENAMES";

/// The flag with which the benchmark starts itself.
pub const FIRST_RESULT: &str = "--first-result";

pub fn first_result() -> Result {
    let a = GpuVec::from_slice(&Context::new()?, &[1.0f32, 2.0])?;
    assert_eq!(a.context().device().kind(), DeviceKind::Host);
    assert_eq!((&a + &a).to_vec()?, [2.0, 4.0]);
    print!("{}", a.context().stats().launches);
    Ok(())
}

/// And those for a random path, as a plain loop or evaluated in each iteration.
pub const PATHS: [&str; 2] = ["--plain-path", "--evaluated-path"];

pub fn random_path(evaluates: bool) -> Result {
    let (ctx, mut rng, len) = (Context::new()?, Rng::new(1), 1 << 10);
    let (mut price, mut total) = (GpuVec::full(&ctx, len, 1.0f64), GpuVec::zeros(&ctx, len));
    for _ in 0..252 {
        price = &price * (rng.normal::<f64>(&ctx, len) * 0.01).exp();
        total = &total + &price;
        if evaluates {
            eval_together(&[&price, &total])?;
        }
    }
    assert!(total.to_vec()?.iter().all(|total| (126.0..504.0).contains(total)));
    print!("{}", ctx.stats().launches);
    Ok(())
}

/// A child prints how many kernels it has launched.
fn time_child(timer: &Timer<'_>, who: &str, name: &str, child: &mut Command, samples: usize) -> Result {
    let (mut times, mut launches) = (Vec::new(), 0.0);
    for _ in 0..samples {
        let (start, output) = (Instant::now(), child.stderr(Stdio::inherit()).output()?);
        times.push(start.elapsed());
        assert!(output.status.success());
        launches = String::from_utf8(output.stdout)?.parse()?;
    }
    timer.report(who, name, median(times), 0, launches);
    Ok(())
}

/// Set `CUDA_CACHE_DISABLE=1` or `POCL_KERNEL_CACHE=0`, or these find their kernels in the driver's cache.
pub fn first_calls(timer: &Timer<'_>) -> Result {
    type Call = fn(GpuVec<f32>, GpuVec<u32>) -> gpuvec::Result<f32>;
    // Floats hold such whole numbers exactly.
    let len = timer.len().min(1 << 22) as f32;
    let calls: [(&str, Call, f32); 7] = [
        ("first var", |x, _| (x % 2.0).var(0), 0.25),
        ("first cumsum", |x, _| x.cumsum()?.get(3), 6.0),
        ("first sort", |x, _| (-x).sorted()?.get(0), 1.0 - len),
        ("first argsort", |x, _| Ok((-x).argsort::<u32>()?.get(0)? as f32), len - 1.0),
        ("first unique", |x, _| x.unique()?.get(3), 3.0),
        ("first top_k", |x, _| x.top_k::<u32>(3)?.0.get(0), len - 1.0),
        ("first scatter_add", |mut x, i| x.scatter_add(&i, x.clone()).and_then(|()| x.get(3)), 6.0),
    ];
    let positions: Vec<_> = (0..timer.len() as u32).collect();
    let floats: Vec<_> = positions.iter().map(|&i| (i % len as u32) as f32).collect();
    for (name, call, expected) in calls.into_iter().filter(|call| timer.wants(&[call.0])) {
        let cold = timer.cold()?;
        let inputs = (GpuVec::from_slice(&cold.ctx, &floats)?, GpuVec::from_slice(&cold.ctx, &positions)?);
        cold.once_each("gpuvec", name, 1, [Ok(inputs)], |(x, i)| {
            assert_eq!(call(x, i)?, expected, "{name}");
            Ok(())
        })?;
    }
    Ok(())
}

pub fn run(timer: &Timer<'_>, drivers: Option<OsString>) -> Result {
    for (who, flag) in ["gpuvec", "evaluated"].into_iter().zip(PATHS).filter(|_| timer.wants(&["cold path"]))
    {
        let mut child = Command::new(std::env::current_exe()?);
        child.arg(flag).env("POCL_KERNEL_CACHE", "0").env("CUDA_CACHE_DISABLE", "1");
        child.envs(drivers.iter().map(|list| (DRIVER_LIST, list)));
        time_child(timer, who, "cold path", child.env_remove("GPUVEC_CACHE_DIR"), 3)?;
    }
    let folder = tempfile::tempdir()?;
    let is_host = timer.ctx.device().kind() == DeviceKind::Host;
    if is_host && timer.wants(&["process without a driver"]) {
        let mut child = Command::new(std::env::current_exe()?);
        child.arg(FIRST_RESULT).env("OCL_ICD_VENDORS", folder.path()).env_remove("GPUVEC_DEVICE");
        child.env_remove(DRIVER_LIST);
        time_child(timer, "gpuvec", "process without a driver", &mut child, 9)?;
    }
    if is_host || !timer.wants(&["first result from disk"]) {
        return Ok(());
    }

    // Kernels that the driver's own cache has never seen.
    // SAFETY: the body only computes with its parameter.
    let novel = |term: u32| unsafe { Function::new("novel", ["x"], &format!("return x + {term};")) };
    let functions = [(); 3].map(|()| fastrand::u32(..)).map(|term| (novel(term), term as f32));
    for who in ["from source", "gpuvec"] {
        let ctx = Context::builder().device(timer.ctx.device()).cache_dir(folder.path()).build()?;
        let x = GpuVec::from_slice(&ctx, &vec![1.0f32; timer.len()])?;
        (&x + 1.0).to_vec()?;
        let samples = functions.iter().map(Ok);
        Timer { ctx, ..*timer }.once_each(
            who,
            "first result from disk",
            1,
            samples,
            |(function, term)| {
                assert_eq!(x.apply(function).to_vec()?[0], 1.0 + term);
                Ok(())
            },
        )?;
    }
    Ok(())
}
