//! What a Rust program would use on the CPU.

use ndarray::Array1;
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
