//! One kernel of our own, written once and run for two types. It needs an OpenCL device.

use gpuvec::{Context, Device, GpuVec, Kernel, Module, Number};

const SOURCE: &str = "
    kernel void add(global T *sum, global const T *a, global const T *b) {
        const size_t i = get_global_id(0);
        sum[i] = a[i] + b[i];
    }";

fn double<T: Number>(ctx: &Context, add: &Kernel) -> gpuvec::Result<()> {
    let xs: Vec<T> = (0..64).map(|i| T::of(f64::from(i) + 0.3)).collect();
    let (x, mut sum) = (GpuVec::from_slice(ctx, &xs)?, GpuVec::<T>::zeros(ctx, xs.len()));

    let call = add.call::<T>(ctx).write(&mut sum).read(&x).read(&x).local_size(16);
    // SAFETY: there is one work-item for each element of the vectors.
    unsafe { call.launch() }?;

    assert_eq!(sum.to_vec()?, xs.iter().map(|&x| x + x).collect::<Vec<_>>());
    println!("{}: {sum}", std::any::type_name::<T>());
    Ok(())
}

fn main() -> gpuvec::Result<()> {
    let ctx = Context::on(&Device::prefer(&["NVIDIA", "AMD", "Intel"])?)?;
    println!("device: {}", ctx.device());
    let add = Module::from_source(SOURCE).kernel("add");
    double::<i32>(&ctx, &add)?;
    double::<f32>(&ctx, &add)
}
