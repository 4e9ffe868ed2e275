//! What a Rust program would use on the CPU.

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;

use crate::Result;
use crate::timer::Timer;

pub fn run(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["add", "chain"]) {
        return Ok(());
    }
    let [a, b, c, d] = timer.inputs::<f32, 4>()?.map(|v| v.to_vec());
    let (a, b, c, d) = (a?, b?, c?, d?);
    let fused = || {
        (&a, &b, &c, &d)
            .into_par_iter()
            .with_min_len(1 << 14)
            .map(|(a, b, c, d)| (a * b + c) * (a - d) + 2.5 * b)
    };
    let mut out = Vec::new();
    // Its best case: the result's memory is reused, as the pool reuses ours.
    timer.time_as("rayon", "chain", 20, || {
        fused().collect_into_vec(&mut out);
        Ok(out[0])
    })?;

    let [a, b, c, d] = [a, b, c, d].map(Array1::from_vec);
    timer.time_as("ndarray", "add", 12, || Ok(&a + &b))?;
    timer.time_as("ndarray", "chain", 20, || Ok((&a * &b + &c) * (&a - &d) + 2.5 * &b))
}

pub fn matrices(timer: &Timer<'_>) -> Result {
    let names = ["plus row square", "plus column square", "column sums square", "row sums square"];
    if !timer.wants(&names) {
        return Ok(());
    }
    let side = timer.len().isqrt();
    let [values] = timer.inputs::<f32, 1>()?;
    let x = Array2::from_shape_vec([side, side], values.to_vec()?)?;
    let (top, left) = (x.row(0).to_owned(), x.column(0).to_owned().insert_axis(Axis(1)));
    timer.time_as("ndarray", names[0], 8, || Ok(&x + &top))?;
    timer.time_as("ndarray", names[1], 8, || Ok(&x + &left))?;
    (0..2).try_for_each(|axis| timer.time_as("ndarray", names[2 + axis], 4, || Ok(x.sum_axis(Axis(axis)))))
}
