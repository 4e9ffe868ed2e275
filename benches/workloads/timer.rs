//! The method of timing, which `benches/peers.py` follows too.

use std::time::{Duration, Instant};

use gpuvec::{Context, Float, GpuVec, Rng};

use crate::Result;

pub struct Timer<'a> {
    pub ctx: Context,
    pub log_len: u32,
    /// Whether the length is 3 more than that power of ten.
    pub is_decimal: bool,
    pub filters: &'a [String],
}

impl Timer<'_> {
    pub fn len(&self) -> usize {
        if self.is_decimal { 10usize.pow(self.log_len) + 3 } else { 1 << self.log_len }
    }

    /// A name may give a length of its own.
    pub fn row(&self, name: &str) -> String {
        let base = if self.is_decimal { 10 } else { 2 };
        if name.contains('^') { name.to_owned() } else { format!("{name} {base}^{}", self.log_len) }
    }

    pub fn wants(&self, names: &[&str]) -> bool {
        let is_wanted = |name| self.filters.iter().any(|filter| self.row(name).contains(filter));
        self.filters.is_empty() || names.iter().copied().any(is_wanted)
    }

    /// The same with a context that has no kernels, in memory or on disk.
    pub fn cold(&self) -> Result<Self> {
        Ok(Self { ctx: Context::builder().device(self.ctx.device()).disk_cache(false).build()?, ..*self })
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

    /// Prints the median of some calls that cannot be repeated, each of which stands for `iterations`.
    pub fn once_each<S>(
        &self,
        who: &str,
        name: &str,
        iterations: u32,
        samples: impl IntoIterator<Item = Result<S>>,
        call: impl Fn(S) -> Result,
    ) -> Result {
        if !self.wants(&[name]) {
            return Ok(());
        }
        let (mut times, mut launches) = (Vec::new(), 0);
        for sample in samples {
            let (sample, before, start) = (sample?, self.ctx.stats().launches, Instant::now());
            call(sample)?;
            times.push(start.elapsed() / iterations);
            launches += self.ctx.stats().launches - before;
        }
        let launches = launches as f64 / times.len() as f64 / f64::from(iterations);
        self.report(who, name, median(times), 0, launches);
        Ok(())
    }

    pub fn report(&self, who: &str, name: &str, time: Duration, bytes: usize, launches: f64) {
        let launches = (launches * 100.0).round() / 100.0;
        println!("{}\t{who}\t{:.3}\t{bytes}\t{launches}", self.row(name), time.as_secs_f64() * 1e6);
    }
}

pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}
