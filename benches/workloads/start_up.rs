//! The time to a first result.

use std::process::Command;
use std::time::{Duration, Instant};

use gpuvec::{Context, DeviceKind, Function, GpuVec, Rng, eval_together};

use crate::Result;
use crate::timer::{Timer, median};

/// The flag with which the benchmark starts itself.
pub const FIRST_RESULT: &str = "--first-result";

pub fn first_result() -> Result {
    let a = GpuVec::from_slice(&Context::new()?, &[1.0f32, 2.0])?;
    assert_eq!(a.context().device().kind(), DeviceKind::Host);
    assert_eq!((&a + &a).to_vec()?, [2.0, 4.0]);
    Ok(())
}

/// And those for a random path, as a plain loop or evaluated in each turn.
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
    Ok(())
}

fn median_time(child: &mut Command, samples: usize) -> Result<Duration> {
    let sample = |_| {
        let start = Instant::now();
        assert!(child.status()?.success());
        Ok(start.elapsed())
    };
    Ok(median((0..samples).map(sample).collect::<Result<_>>()?))
}

pub fn run(timer: &Timer<'_>) -> Result {
    for (who, flag) in ["gpuvec", "evaluated"].into_iter().zip(PATHS).filter(|_| timer.wants(&["cold path"]))
    {
        let mut child = Command::new(std::env::current_exe()?);
        child.arg(flag).env("POCL_KERNEL_CACHE", "0").env("CUDA_CACHE_DISABLE", "1");
        timer.report(who, "cold path", median_time(child.env_remove("GPUVEC_CACHE_DIR"), 3)?, 0, 0.0);
    }
    let folder = tempfile::tempdir()?;
    let is_host = timer.ctx.device().kind() == DeviceKind::Host;
    if is_host && timer.wants(&["process without a driver"]) {
        let mut child = Command::new(std::env::current_exe()?);
        child.arg(FIRST_RESULT).env("OCL_ICD_VENDORS", folder.path()).env_remove("GPUVEC_DEVICE");
        child.env_remove("OCL_ICD_FILENAMES");
        timer.report("gpuvec", "process without a driver", median_time(&mut child, 9)?, 0, 1.0);
    }
    if is_host || !timer.wants(&["first result from disk"]) {
        return Ok(());
    }

    // Kernels that the driver's own cache has never seen.
    // SAFETY: the body only computes with its parameter.
    let functions = [(); 3]
        .map(|()| unsafe { Function::new("novel", ["x"], &format!("return x + {};", fastrand::u32(..))) });
    for who in ["from source", "gpuvec"] {
        let ctx = Context::builder().device(timer.ctx.device()).cache_dir(folder.path()).build()?;
        let x = GpuVec::from_slice(&ctx, &vec![1.0f32; timer.len()])?;
        (&x + 1.0).to_vec()?;
        let sample = |function| {
            let start = Instant::now();
            x.apply(function).to_vec()?;
            Ok(start.elapsed())
        };
        timer.report(
            who,
            "first result from disk",
            median(functions.iter().map(sample).collect::<Result<_>>()?),
            0,
            1.0,
        );
    }
    Ok(())
}
