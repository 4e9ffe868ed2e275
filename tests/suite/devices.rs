//! The choice of a device, and machines without one.

use std::io::Write;

use gpuvec::{Context, Device, DeviceKind, ErrorKind};

use crate::support::*;

#[test]
fn says_what_is_being_tested() {
    let ours = device();
    let note = match Device::why_no_opencl() {
        Some(reason) => format!("OpenCL went untested, as {reason}"),
        None => format!("testing on {ours}"),
    };
    // Past the harness's capture, so that it shows in a passing run.
    writeln!(std::io::stderr(), "\ngpuvec: {note}").unwrap();
    assert_eq!(Device::all().unwrap().len() == 1, Device::why_no_opencl().is_some());
}

#[test]
fn devices_are_found_by_kind_and_by_name() {
    let (ours, all) = (device(), Device::all().unwrap());
    assert_eq!(all.last(), Some(&Device::host()));
    assert!(all.is_sorted_by_key(|device| device.kind() != DeviceKind::Gpu));
    assert!(ours.memory() >= ours.largest_buffer() && ours.largest_buffer() > 1 << 20);

    for query in [format!("{:?}", ours.kind()), ours.name().to_uppercase(), ours.name()[1..].to_owned()] {
        assert!(Device::find_all(&query).unwrap().contains(&ours), "{query}");
    }
    assert_eq!(Device::find_on(ours.platform_name(), ours.name()).unwrap().name(), ours.name());
    assert_error(Device::find("nvida"), ErrorKind::NoDevice, &["\"nvida\"", ours.name(), "host"]);
    assert_error(Device::find_on("nowhere", ours.name()), ErrorKind::NoDevice, &["\"nowhere\""]);
    assert_error(Context::on_all("nvida"), ErrorKind::NoDevice, &["\"nvida\""]);
}

#[test]
fn the_environment_overrides_the_programs_preferences() {
    let Some(role) = child_role() else {
        pass(child("unset").env_remove("GPUVEC_DEVICE"));
        pass(child("unset").env("GPUVEC_DEVICE", ""));
        pass(child("host").env("GPUVEC_DEVICE", "HOST"));
        pass(child("typo").env("GPUVEC_DEVICE", "nvida"));
        return;
    };
    let best = Device::all().unwrap().remove(0);
    match &*role {
        "unset" => {
            assert_eq!(Device::prefer(&["nvida", "host", best.name()]).unwrap(), Device::host());
            assert_eq!(Device::prefer(&["nvida"]).unwrap(), best);
            assert_eq!(Context::new().unwrap().device(), &best);
        }
        "host" => {
            assert_eq!(Device::prefer(&[best.name()]).unwrap(), Device::host());
            assert_eq!(Context::global().unwrap().device().kind(), DeviceKind::Host);
            assert_eq!(Context::global().unwrap(), Context::global().unwrap());
        }
        _ => {
            assert_error(
                Context::global(),
                ErrorKind::NoDevice,
                &["\"nvida\"", "found: ", "Check GPUVEC_DEVICE"],
            );
            assert_eq!(Context::on(&best).unwrap().device(), &best);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_platform_the_host_runs_and_a_gpu_is_an_error() {
    if child_role().is_none() {
        let empty = tempfile::tempdir().unwrap();
        pass(
            child("bare")
                .env("OCL_ICD_VENDORS", empty.path())
                .env_remove("OCL_ICD_FILENAMES")
                .env_remove("GPUVEC_DEVICE"),
        );
        return;
    }
    let ctx = Context::new().unwrap();
    assert_eq!(ctx.device().kind(), DeviceKind::Host);
    assert_eq!(gpuvec::GpuVec::<i32>::iota(&ctx, 5).sum().unwrap(), 10);
    assert!(Device::why_no_opencl().unwrap().contains("install"));
    assert_error(Device::find("gpu"), ErrorKind::NoDevice, &["found: host", "no OpenCL platform", "install"]);
}

#[test]
fn all_devices_of_a_platform_work_at_once_and_agree() {
    let is_pocl = device().platform_name() == "Portable Computing Language";
    if is_pocl && child_role().is_none() {
        let driver = device()
            .name()
            .split('-')
            .next()
            .map(|name| if name == "cpu" { "cpu cpu" } else { "pthread pthread" });
        pass(child("two").env("POCL_DEVICES", driver.unwrap()));
        return;
    }
    let mut contexts =
        Context::on_all(if on_host() { "host" } else { ctx().device().platform_name() }).unwrap();
    assert!(!is_pocl || contexts.len() == 2 && contexts[0].device() != contexts[1].device());
    contexts.push(Context::on(&Device::host()).unwrap());

    let xs = tame::<f32>(3 * TILE + 1, 1);
    let original = upload(&xs) * 2.0;
    let expected = tree_reduce(&xs.iter().map(|x| (x * 2.0) * (x * 2.0)).collect::<Vec<_>>(), f32::plus);
    std::thread::scope(|scope| {
        for ctx in &contexts {
            scope.spawn(|| {
                let moved = original.to_context(ctx).unwrap();
                assert_eq!(moved.context(), &*ctx);
                assert_same_value(moved.dot(&moved).unwrap(), expected);
            });
        }
    });
}
