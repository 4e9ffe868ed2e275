//! Users' own OpenCL C and SPIR-V.

use gpuvec::{ErrorKind, Event, Function, GpuVec, KernelCall, Module, Result};

use crate::support::*;

const SOURCE: &str = "
kernel void add(global T *out, global const T *a, global const T *b) {
    const size_t i = get_global_id(0);
    out[i] = a[i] + b[i];
}
kernel void bump(global T *v, T amount) { v[get_global_id(0)] += amount; }
kernel void mirror(global int *v, local int *shared) {
    shared[get_local_id(0)] = v[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    v[get_global_id(0)] = shared[get_local_size(0) - 1 - get_local_id(0)];
}
kernel void grid(global uint *out) {
    out[get_global_id(1) * get_global_size(0) + get_global_id(0)] = 10 * get_global_id(1) + get_global_id(0);
}";

fn launch(call: KernelCall<'_>) -> Result<Event> {
    // SAFETY: every kernel here stays inside the vectors that its test gives it.
    unsafe { call.launch() }
}

fn function<const N: usize>(parameters: [&str; N], body: &str) -> Function<N> {
    // SAFETY: every body here only computes with its parameters.
    unsafe { Function::new("../a \"name\" -D", parameters, body) }
}

/// On the host, checks that OpenCL C is refused, which is all that there is to test.
fn is_refused_on_host() -> bool {
    if on_host() {
        let mut v = upload(&[1]);
        assert_error(v.apply(&function(["x"], "return x;")).to_vec(), ErrorKind::Unsupported, &["host"]);
        let call = Module::from_source(SOURCE).kernel("bump").call::<i32>(ctx()).write(&mut v).scalar(1);
        assert_error(launch(call), ErrorKind::Unsupported, &["OpenCL device", "host"]);
    }
    on_host()
}

#[test]
fn a_module_is_compiled_once_for_each_type_and_cached_on_disk() {
    if is_refused_on_host() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    for expected in [(2, 0), (0, 2)] {
        let ctx = builder().cache_dir(folder.path()).build().unwrap();
        let [mut ints, mut floats] = [(); 2].map(|()| GpuVec::from_slice(&ctx, &[1, 2]).unwrap());
        let kernel = |name| Module::from_source(SOURCE).kernel(name);
        launch(kernel("bump").call::<i32>(&ctx).write(&mut ints).scalar(10)).unwrap();
        launch(kernel("add").call::<i32>(&ctx).write(&mut floats).read(&ints).read(&ints))
            .unwrap()
            .wait()
            .unwrap();
        assert_same_bits(&floats, &[22, 24]);
        with_widest!({
            let mut reals = GpuVec::<T>::from_slice(&ctx, &[0.5]).unwrap();
            launch(kernel("bump").call::<T>(&ctx).write(&mut reals).scalar(0.25 as T)).unwrap();
            assert_same_bits(&reals, &[0.75]);
        });
        // Checked from the disk too, where the driver no longer knows the types.
        let wrong = launch(kernel("bump").call::<i32>(&ctx).write(&mut ints).scalar(1.0f32));
        assert_error(wrong, ErrorKind::InvalidInput, &["argument 2", "f32", "`amount`", "int"]);
        assert_eq!((ctx.stats().compiles, ctx.stats().disk_hits), expected);
    }
}

#[test]
fn writing_never_changes_clones_slices_or_pending_readers() {
    if is_refused_on_host() {
        return;
    }
    let module = Module::from_source(SOURCE);
    let mut v = upload(&[1, 2, 3]);
    let (clone, pending, mut tail) = (v.clone(), &v * 10, v.slice(1..));
    launch(module.kernel("add").call::<i32>(ctx()).write(&mut v).read(&clone).read(&clone.rev())).unwrap();
    launch(module.kernel("bump").call::<i32>(ctx()).write(&mut tail).scalar(100)).unwrap();
    assert_same_bits(&v, &[4, 4, 4]);
    assert_same_bits(&tail, &[102, 103]);
    assert_same_bits(&clone, &[1, 2, 3]);
    assert_same_bits(&pending, &[10, 20, 30]);

    let mut indices = upload(&[0, 1]);
    assert!(v.gather(&indices).is_ok());
    launch(module.kernel("bump").call::<i32>(ctx()).write(&mut indices).scalar(5)).unwrap();
    assert_error(v.gather(&indices), ErrorKind::IndexOutOfRange, &["index 5"]);
}

#[test]
fn sizes_and_local_memory() {
    if is_refused_on_host() {
        return;
    }
    let module = Module::from_source(SOURCE);
    let (mut v, mut cells) = (GpuVec::<i32>::iota(ctx(), 6), GpuVec::<u32>::zeros(ctx(), 6));
    launch(module.kernel("mirror").call::<i32>(ctx()).write(&mut v).local_memory::<i32>(3).local_size(3))
        .unwrap();
    launch(module.kernel("bump").call::<i32>(ctx()).write(&mut v).scalar(10).global_size(2)).unwrap();
    launch(module.kernel("bump").call::<i32>(ctx()).write(&mut upload::<i32>(&[])).scalar(10)).unwrap();
    launch(module.kernel("grid").call::<i32>(ctx()).write(&mut cells).global_size([3, 2])).unwrap();
    assert_same_bits(&v, &[12, 11, 0, 5, 4, 3]);
    assert_same_bits(&cells, &[0, 1, 2, 10, 11, 12]);
}

#[test]
fn a_call_that_does_not_fit_is_refused() {
    if is_refused_on_host() {
        return;
    }
    let module = Module::from_source(SOURCE);
    let (mut v, other, mut floats) = (upload(&[1, 2, 3]), upload(&[0; 3]), upload(&[0.0f32; 3]));
    let call = |name| module.kernel(name).call::<i32>(ctx());
    let refuse = |call, parts: &[&str]| assert_error(launch(call), ErrorKind::InvalidInput, parts);
    refuse(call("bmup").read(&other), &["\"bmup\"", "\"bump\""]);
    refuse(call("bump").read(&other), &["takes 2 arguments", "got 1"]);
    refuse(call("bump").read(&other).scalar(1), &["argument 1", "`v`", "not const"]);
    refuse(call("bump").scalar(1i64).scalar(1).global_size(1), &["argument 1", "a scalar"]);
    refuse(call("bump").write(&mut floats).scalar(1), &["argument 1", "f32", "int"]);
    refuse(call("bump").scalar(1).scalar(1), &["global_size"]);
    let bump = |v| module.kernel("bump").call::<i32>(ctx()).write(v).scalar(1);
    assert_error(launch(bump(&mut v).local_size(2)), ErrorKind::InvalidInput, &["[3]", "[2]"]);
    let mut foreign = GpuVec::<i32>::zeros(&fresh_context(), 3);
    assert_error(launch(bump(&mut foreign)), ErrorKind::InvalidInput, &["different contexts"]);
    let mut long = GpuVec::<i32>::zeros(ctx(), 1 << 20);
    assert_error(
        launch(bump(&mut long).local_size(1 << 20)),
        ErrorKind::InvalidInput,
        &["1048576", "work-items"],
    );
    for len in [1 << 28, usize::MAX] {
        let mirror = module.kernel("mirror").call::<i32>(ctx()).write(&mut v).local_memory::<i32>(len);
        assert_error(launch(mirror), ErrorKind::InvalidInput, &["bytes of local memory", "this device has"]);
    }
    assert_same_bits(&v, &[1, 2, 3]);
}

#[test]
fn a_module_that_includes_a_file_stays_off_the_disk() {
    if is_refused_on_host() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (header, cache) = (folder.path().join("value.h"), folder.path().join("cache"));
    std::fs::write(&header, "#define VALUE 7\n").unwrap();
    let source = format!("# include {header:?}\nkernel void k(global T *v) {{ v[0] = VALUE; }}");
    let ctx = builder().cache_dir(&cache).build().unwrap();
    let mut v = GpuVec::from_slice(&ctx, &[0]).unwrap();
    launch(Module::from_source(&source).kernel("k").call::<i32>(&ctx).write(&mut v)).unwrap();
    assert_same_bits(&v, &[7]);
    assert!(!cache.exists());
}

#[test]
fn a_build_error_has_the_users_line_numbers() {
    if is_refused_on_host() {
        return;
    }
    let mut v = upload(&[1]);
    let broken = Module::from_source("kernel void k(global T *v) {\n\n  v[0] = missing;\n}");
    assert_error(
        launch(broken.kernel("k").call::<i32>(ctx()).write(&mut v)),
        ErrorKind::Compile,
        &[":3:", "missing"],
    );
    assert_error(
        v.apply(&function(["x"], "\nreturn absent;")).to_vec(),
        ErrorKind::Compile,
        &[":2:", "absent"],
    );
    assert_same_bits(&(v + 1), &[2]);
}

#[test]
fn files_as_editors_save_them() {
    let folder = tempfile::tempdir().unwrap();
    let load = |bytes: &[u8]| {
        let path = folder.path().join("a kernel -D.cl");
        std::fs::write(&path, bytes).unwrap();
        Module::from_file(&path)
    };
    let text = "\u{feff}#define TWICE(x) \\\r\n  (2 * (x))\r\nkernel void k(global T *v) { v[0] = TWICE(v[0]); } // no newline";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_error(load(&utf16), ErrorKind::Io, &["a kernel -D.cl", "UTF-8"]);
    assert_error(Module::from_file(folder.path().join("none.cl")), ErrorKind::Io, &["none.cl"]);
    let module = load(text.as_bytes()).unwrap();
    if !is_refused_on_host() {
        let mut v = upload(&[21]);
        launch(module.kernel("k").call::<i32>(ctx()).write(&mut v)).unwrap();
        assert_same_bits(&v, &[42]);
    }
}

#[test]
fn functions_fuse() {
    if is_refused_on_host() {
        return;
    }
    let ctx = fresh_context();
    let (xs, halve) = (tame::<f32>(1000, 1), function(["W"], "return W / 2;"));
    let x = GpuVec::from_slice(&ctx, &xs).unwrap();
    let mixed = x.apply4(&function(["a", "b", "c", "d"], "return a * b + c - d;"), x.apply(&halve), 0.1, &x);
    let whole =
        x.cast::<i32>().apply(&halve).apply3(&function(["a", "b", "c"], "return clamp(a, b, c);"), -9, 9);
    let expected: Vec<_> =
        xs.iter().map(|&x| x * (x / 2.0) + 0.1 - x + (x as i32 / 2).clamp(-9, 9) as f32).collect();
    assert_same_value((mixed + whole.cast()).sum().unwrap(), tree_reduce(&expected, f32::plus));
    assert_eq!(ctx.stats().launches, 1);
}

/// Made from `examples/multiply.cl`, as that file says.
const SPIRV: &[u8] = include_bytes!("../../examples/multiply.spv");

#[test]
fn spirv_runs_where_the_device_takes_it() {
    if !has::<f64>() {
        return;
    }
    let (a, mut out) = (upload(&[1.5, 2.0]), GpuVec::<f64>::zeros(ctx(), 2));
    let kernel = Module::from_spirv(SPIRV).unwrap().kernel("multiply");
    let launched = launch(kernel.call::<f64>(ctx()).write(&mut out).read(&a).read(&a));
    if device().has_spirv() {
        launched.unwrap();
        assert_same_bits(&out, &[2.25, 4.0]);
    } else {
        assert_error(
            launched,
            ErrorKind::Unsupported,
            &[if on_host() { "host" } else { "does not take SPIR-V" }],
        );
    }
}

#[test]
fn damaged_spirv_is_refused_before_the_driver_sees_it() {
    assert_error(Module::from_spirv(b"kernel void k() {}"), ErrorKind::InvalidInput, &["not SPIR-V"]);
    for len in [4, 20, 24, SPIRV.len() - 1] {
        assert_error(Module::from_spirv(&SPIRV[..len]), ErrorKind::InvalidInput, &["cut short"]);
    }
}
