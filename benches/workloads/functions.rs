//! The inexact functions. A sample of each result must have the bits of `gpuvec::math`.

use std::hint::black_box;

use gpuvec::{DeviceKind, Float, GpuVec, Rng, math};

use crate::Result;
use crate::timer::Timer;

/// On the host, this many elements are computed on one core, in its cache.
const SHORT: usize = 1 << 13;

type Loop<T> = fn(&[T], &mut [T]);

struct Row<T: Float> {
    name: &'static str,
    /// The first operand is uniform in this range, and any second in [-4, 4).
    range: [f64; 2],
    on_device: fn(&GpuVec<T>, &GpuVec<T>) -> GpuVec<T>,
    twin: fn(T, T) -> T,
    /// A plain loop of the standard library's function.
    in_std: Option<Loop<T>>,
}

macro_rules! rows {
    ($($name:ident($($y:ident)?) $range:tt $($std:ident)?;)*) => {
        fn rows<T: Float>() -> Vec<Row<T>> {
            vec![$(Row {
                name: stringify!($name),
                range: $range.map(f64::from),
                on_device: |x, _second| { $(let $y = _second;)? x.$name($($y)?) },
                twin: |x, _second| { $(let $y = _second;)? math::$name(x $(, $y)?) },
                in_std: rows!(@loop $name $($std)?),
            }),*]
        }
    };
    (@loop $name:ident) => { None };
    (@loop $name:ident std) => { Some(|xs, out| xs.iter().zip(out).for_each(|(x, out)| *out = x.$name())) };
}
rows! {
    exp() [-10, 10] std;  ln() [0, 10] std;     sin() [-10, 10] std;  cos() [-10, 10];   tanh() [-4, 4] std;
    erf() [-4, 4];        powf(y) [0, 10];      exp_m1() [-4, 4];     ln_1p() [0, 10];   log10() [0, 10];
    tan() [-10, 10];      asin() [-1, 1];       atan() [-4, 4];       atan2(y) [-4, 4];  sinh() [-4, 4];
    asinh() [-4, 4];      atanh() [-1, 1];      erfc() [-4, 4];       hypot(y) [-4, 4];  erf_inv() [-1, 1];
    gamma() [0, 10];      ln_gamma() [0, 10];   digamma() [0, 10];
}

/// A vector has as many bytes for each type.
pub fn run<T: Float>(timer: &Timer<'_>, suffix: &str) -> Result {
    let (ctx, len) = (&timer.ctx, timer.len() * 4 / size_of::<T>());
    for row in rows::<T>() {
        let inputs = |len| -> Result<_> {
            let mut rng = Rng::new(1);
            let [x, y] = [row.range, [-4.0, 4.0]]
                .map(|[low, high]| rng.uniform::<T>(ctx, len) * T::of(high - low) + T::of(low));
            Ok(gpuvec::eval_together(&[&x, &y]).map(|()| (x, y))?)
        };
        let name = format!("{}{suffix}", row.name);
        if timer.wants(&[&name]) {
            let (x, y) = inputs(len)?;
            let streams = if ["powf", "atan2", "hypot"].contains(&row.name) { 3 } else { 2 };
            timer.time(&name, 4 * streams, || (row.on_device)(&x, &y).eval())?;
            let got = (row.on_device)(&x, &y);
            for i in (0..len).step_by(len / 13) {
                assert_eq!(got.get(i)?, (row.twin)(x.get(i)?, y.get(i)?), "{name} at {i}");
            }
        }

        let short = Timer { ctx: ctx.clone(), log_len: SHORT.ilog2(), ..*timer };
        if let Some(in_std) =
            row.in_std.filter(|_| ctx.device().kind() == DeviceKind::Host && short.wants(&[&name]))
        {
            let (x, y) = inputs(SHORT)?;
            let (xs, mut out) = (x.to_vec()?, vec![T::zero(); SHORT]);
            short.time(&name, 2 * size_of::<T>(), || (row.on_device)(&x, &y).eval())?;
            short.time_as("std", &name, 2 * size_of::<T>(), || {
                in_std(black_box(&xs), &mut out);
                Ok(out[0])
            })?;
        }
    }
    Ok(())
}
