//! The method of timing, which `benches/peers.py` follows too.

use std::time::{Duration, Instant};

use gpuvec::{Context, Float, GpuVec, Rng};

use crate::Result;

pub struct Timer<'a> {
    pub ctx: Context,
    pub log_len: u32,
    pub filters: &'a [String],
}

impl Timer<'_> {
    pub fn len(&self) -> usize {
        1 << self.log_len
    }

    /// A name may give a length of its own.
    fn row(&self, name: &str) -> String {
        if name.contains('^') { name.to_owned() } else { format!("{name} 2^{}", self.log_len) }
    }

    pub fn wants(&self, names: &[&str]) -> bool {
        let is_wanted = |name| self.filters.iter().any(|filter| self.row(name).contains(filter));
        self.filters.is_empty() || names.iter().copied().any(is_wanted)
    }

    /// `N` stored vectors of values in [1, 2).
    pub fn inputs<T: Float, const N: usize>(&self) -> Result<[GpuVec<T>; N]> {
        let mut rng = Rng::new(1);
        let inputs = [(); N].map(|()| rng.uniform::<T>(&self.ctx, self.len()) + T::one());
        inputs.iter().try_for_each(GpuVec::eval)?;
        Ok(inputs)
    }

    /// Times this crate. A call moves `bytes` for each element.
    pub fn time<R>(&self, name: &str, bytes: usize, mut call: impl FnMut() -> gpuvec::Result<R>) -> Result {
        self.time_as("gpuvec", name, bytes, || Ok(call()?))
    }

    pub fn time_as<R>(&self, who: &str, name: &str, bytes: usize, call: impl FnMut() -> Result<R>) -> Result {
        self.time_bytes(who, name, bytes * self.len(), call)
    }

    /// Prints the median wall-clock time of a call that moves `bytes` in all, with the queue finished.
    /// Short calls are timed in batches.
    pub fn time_bytes<R>(
        &self,
        who: &str,
        name: &str,
        bytes: usize,
        mut call: impl FnMut() -> Result<R>,
    ) -> Result {
        if !self.wants(&[name]) {
            return Ok(());
        }
        let mut sample = |batch: u32| -> Result<Duration> {
            let start = Instant::now();
            for _ in 1..batch {
                std::hint::black_box(call()?);
            }
            let _last = std::hint::black_box(call()?);
            self.ctx.finish()?;
            Ok(start.elapsed() / batch)
        };
        sample(1)?;
        let is_short = sample(1)? < Duration::from_millis(5);
        let batch = if is_short { ((1 << 24) / self.len()).clamp(1, 100) as u32 } else { 1 };
        sample(batch)?;

        let (launches, start, mut samples) = (self.ctx.stats().launches, Instant::now(), Vec::new());
        while samples.len() < 5 || samples.len() < 101 && start.elapsed() < Duration::from_millis(50) {
            samples.push(sample(batch)?);
        }
        let launches =
            (self.ctx.stats().launches - launches) as f64 / (samples.len() as f64 * f64::from(batch));
        self.report(who, name, median(samples), bytes, launches);
        Ok(())
    }

    pub fn report(&self, who: &str, name: &str, time: Duration, bytes: usize, launches: f64) {
        println!("{}\t{who}\t{:.3}\t{bytes}\t{launches:.0}", self.row(name), time.as_secs_f64() * 1e6);
    }
}

pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}
