//! A long-lived worker multiplies pairs of vectors as they arrive on a channel.
//!
//! Usage: `streaming [PLATFORM DEVICE [FILE]]`. The names are parts of names, and may be empty. The
//! file is OpenCL C or SPIR-V with a kernel like that of `examples/multiply.cl`.

use std::sync::mpsc::{Receiver, Sender, channel};

use gpuvec::{Context, Device, GpuVec, Module, Stats};

const LARGE: usize = 1 << 20;

type Pair = (Vec<f64>, Vec<f64>);

fn work(
    arguments: &[String],
    pairs: Receiver<Pair>,
    products: Sender<(Vec<f64>, Stats)>,
) -> gpuvec::Result<()> {
    let argument = |n: usize| arguments.get(n).map_or("", String::as_str);
    let device = match (argument(0), argument(1)) {
        ("", "") => Device::best()?,
        (platform, device) => Device::find_on(platform, device)?,
    };
    println!("device: {device}");
    let ctx = Context::on(&device)?;
    let kernel = arguments.get(2).map(Module::from_file).transpose()?.map(|module| module.kernel("multiply"));

    let [mut a, mut b, mut product] = [(); 3].map(|()| GpuVec::zeros(&ctx, 0));
    for (mut xs, ys) in pairs {
        if xs.len() != a.len() {
            [a, b, product] = [(); 3].map(|()| GpuVec::zeros(&ctx, xs.len()));
        }
        a.write(&xs)?;
        b.write(&ys)?;
        if let Some(kernel) = &kernel {
            // SAFETY: whoever names the file vouches that a work-item touches only its own element.
            unsafe { kernel.call::<f64>(&ctx).write(&mut product).read(&a).read(&b).launch() }?;
        } else {
            // The old product's buffer goes to the pool, where the new one finds it.
            product = &a * &b;
        }
        product.read_into(&mut xs)?;
        products.send((xs, ctx.stats())).expect("the main thread waits for each product");
    }
    Ok(())
}

fn main() -> gpuvec::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let ((to_worker, pairs), (to_main, products)) = (channel(), channel());
    let worker = std::thread::spawn(move || work(&arguments, pairs, to_main));

    let line = |len, slope: f64, start: f64| (0..len).map(|i| slope * i as f64 + start).collect::<Vec<_>>();
    let small = [(line(10, 1.0, 0.0), line(10, 0.5, 1.0)), (line(10, 0.0, 2.0), line(10, 1.0, 0.0))];
    let large = (0..30).map(|k| (line(LARGE, 0.1, k.into()), line(LARGE, -0.3, 7.0)));
    let mut when_warm = None;
    for (xs, ys) in small.into_iter().chain(large) {
        let expected: Vec<_> = xs.iter().zip(&ys).map(|(x, y)| x * y).collect();
        // A closed channel means that the worker failed, and joining it tells why.
        let Some((product, stats)) = to_worker.send((xs, ys)).ok().and_then(|()| products.recv().ok()) else {
            break;
        };
        assert!(product == expected);
        if product.len() == LARGE {
            let counts = (stats.allocations, stats.compiles);
            assert_eq!(*when_warm.get_or_insert(counts), counts);
        } else {
            println!("{product:?}");
        }
    }
    drop(to_worker);
    worker.join().expect("the worker does not panic")?;
    println!("30 pairs of {LARGE} elements, with no allocation or compile after the first");
    Ok(())
}
