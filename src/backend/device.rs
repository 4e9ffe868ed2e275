//! Devices, and the choice among them.

use std::fmt;
use std::sync::Arc;

use crate::backend::opencl::{self, DeviceInfo};
use crate::error::{Error, Result, error};
use crate::sorting::sort_by_number;

/// Something that can compute: an OpenCL device, or the host.
///
/// ```
/// for device in gpuvec::Device::all()? {
///     println!("{device}: {:?}, f64: {}", device.kind(), device.has_f64());
/// }
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Option<Arc<DeviceInfo>>);

/// The sort of a [`Device`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU, through OpenCL.
    Gpu,
    /// A CPU, through OpenCL.
    Cpu,
    /// Any other OpenCL device.
    Accelerator,
    /// This crate's own back end in Rust, which needs no driver. If a program got it without
    /// asking, [`Device::why_no_opencl`] has the reason.
    Host,
}

const KIND_NAMES: [(&str, DeviceKind); 4] = [
    ("gpu", DeviceKind::Gpu),
    ("cpu", DeviceKind::Cpu),
    ("accelerator", DeviceKind::Accelerator),
    ("host", DeviceKind::Host),
];

impl Device {
    /// The back end in Rust. It never touches OpenCL.
    pub fn host() -> Self {
        Self(None)
    }

    /// Every device, best first: discrete GPUs, integrated GPUs, other OpenCL devices, the host.
    ///
    /// # Errors
    ///
    /// None at present: without OpenCL the list is just the host.
    pub fn all() -> Result<Vec<Self>> {
        let mut devices: Vec<_> = opencl::devices().usable.iter().cloned().map(Self::opencl).collect();
        sort_by_number(&mut devices, |device| {
            let flaws = device
                .info()
                .into_iter()
                .flat_map(|info| [!info.is_gpu, info.is_cpu, info.shares_host_memory]);
            flaws.fold(0, |rank, flaw| 2 * rank + u128::from(flaw))
        });
        devices.push(Self::host());
        Ok(devices)
    }

    /// The device that [`Context::new`](crate::Context::new) uses: what [`find`](Self::find) gives
    /// for the environment variable `GPUVEC_DEVICE`, or without it the first of [`all`](Self::all).
    ///
    /// # Errors
    ///
    /// If `GPUVEC_DEVICE` matches nothing.
    pub fn best() -> Result<Self> {
        Self::prefer(&[])
    }

    /// The best device that matches `query`, in any letter case.
    ///
    /// The query is a kind (`gpu`, `cpu`, `accelerator` or `host`), `opencl` for any but the host, `pocl`, or
    /// else part of the name of a platform or a device.
    ///
    /// # Errors
    ///
    /// If nothing matches. The message lists the devices, and says why any other cannot be used.
    pub fn find(query: &str) -> Result<Self> {
        Ok(Self::find_all(query)?.remove(0))
    }

    /// Every device that matches `query` as in [`find`](Self::find), best first.
    ///
    /// # Errors
    ///
    /// If nothing matches.
    pub fn find_all(query: &str) -> Result<Vec<Self>> {
        if query.trim().eq_ignore_ascii_case("host") {
            return Ok(vec![Self::host()]);
        }
        let matching: Vec<_> = Self::all()?.into_iter().filter(|device| device.matches(query)).collect();
        if matching.is_empty() { Err(no_match(&format!("{query:?}"))) } else { Ok(matching) }
    }

    /// The best device whose platform's name contains `platform` and that matches `device` as in
    /// [`find`](Self::find). An empty string matches everything.
    ///
    /// # Errors
    ///
    /// If nothing matches.
    pub fn find_on(platform: &str, device: &str) -> Result<Self> {
        let mut all = Self::all()?.into_iter();
        all.find(|found| contains(found.platform_name(), platform) && found.matches(device))
            .ok_or_else(|| no_match(&format!("{device:?} on the platform {platform:?}")))
    }

    /// The match of the first query that has one, or the best device if none has. `GPUVEC_DEVICE`
    /// overrides the list, so that whoever runs the program has the last word.
    ///
    /// # Errors
    ///
    /// If `GPUVEC_DEVICE` matches nothing.
    pub fn prefer(queries: &[&str]) -> Result<Self> {
        if let Some(query) = std::env::var_os("GPUVEC_DEVICE").filter(|query| !query.is_empty()) {
            return Self::find(&query.to_string_lossy())
                .map_err(|error| error!(NoDevice, "{error}. Check GPUVEC_DEVICE"));
        }
        let preferred = queries.iter().find_map(|query| Self::find(query).ok());
        preferred.map_or_else(|| Ok(Self::all()?.remove(0)), Ok)
    }

    /// Why there is no OpenCL device and what to install, or `None` if there is one.
    pub fn why_no_opencl() -> Option<&'static str> {
        let found = opencl::devices();
        found.remarks.as_deref().filter(|_| found.usable.is_empty())
    }

    /// The name that the driver gives the device, or `host`.
    pub fn name(&self) -> &str {
        self.info().map_or("host", |info| &info.name)
    }

    /// The name of the OpenCL platform. It is empty for the host.
    pub fn platform_name(&self) -> &str {
        self.info().map_or("", |info| &info.platform_name)
    }

    /// What sort of device this is.
    pub fn kind(&self) -> DeviceKind {
        match self.info() {
            None => DeviceKind::Host,
            Some(info) if info.is_gpu => DeviceKind::Gpu,
            Some(info) if info.is_cpu => DeviceKind::Cpu,
            Some(_) => DeviceKind::Accelerator,
        }
    }

    /// Whether it computes with `f64`. If not, reading such a result is an error.
    pub fn has_f64(&self) -> bool {
        self.info().is_none_or(|info| info.limits.has_f64)
    }

    /// Whether `/` and `sqrt` of `f32` round correctly. If not, they and what is built on them may
    /// differ from Rust by up to 3 ulps, and the inexact functions from [`math`](crate::math).
    pub fn has_exact_division(&self) -> bool {
        self.info().is_none_or(|info| info.has_exact_division)
    }

    /// Whether it keeps subnormal `f32`s. If not, it may treat them as zero.
    pub fn has_subnormals(&self) -> bool {
        self.info().is_none_or(|info| info.has_subnormals)
    }

    /// Whether it keeps every promise about bits: it has [exact division](Self::has_exact_division) and
    /// [subnormals](Self::has_subnormals).
    pub fn is_reproducible(&self) -> bool {
        self.has_exact_division() && self.has_subnormals()
    }

    /// Whether it loads [SPIR-V modules](crate::Module::from_spirv).
    pub fn has_spirv(&self) -> bool {
        self.info().is_some_and(|info| info.takes_spirv)
    }

    /// Its memory, in bytes. For a device that uses the host's, it is no more than `ulimit` and a Linux
    /// container allow.
    pub fn memory(&self) -> u64 {
        let host = || crate::os::physical_memory().unwrap_or(isize::MAX as usize);
        let limit = self.shares_host_memory().then(crate::os::memory_limit).flatten();
        self.info().map_or_else(host, |info| info.memory).min(limit.unwrap_or(usize::MAX)) as u64
    }

    /// The most bytes that one vector can have.
    pub fn largest_buffer(&self) -> u64 {
        self.info().map_or(u64::MAX, |info| info.largest_buffer as u64).min(self.memory())
    }

    /// The device for one of the processes that share these. Their parts are equal, so an integrated GPU
    /// would hold a discrete one up, and often has other bits.
    #[cfg(any(feature = "mpi", test))]
    pub(crate) fn in_turn(mut devices: Vec<Self>, turn: usize) -> Self {
        let is_gpu = |device: &Self| device.kind() == DeviceKind::Gpu;
        if devices.iter().any(|device| is_gpu(device) && !device.shares_host_memory()) {
            devices.retain(|device| !(is_gpu(device) && device.shares_host_memory()));
        }
        devices.swap_remove(turn % devices.len())
    }

    pub(crate) fn shares_host_memory(&self) -> bool {
        self.info().is_none_or(|info| info.shares_host_memory)
    }

    pub(crate) fn opencl(info: DeviceInfo) -> Self {
        Self(Some(Arc::new(info)))
    }

    pub(crate) fn info(&self) -> Option<&DeviceInfo> {
        self.0.as_deref()
    }

    fn matches(&self, query: &str) -> bool {
        match KIND_NAMES.iter().find(|(name, _)| query.trim().eq_ignore_ascii_case(name)) {
            Some(&(_, kind)) => self.kind() == kind,
            None if query.trim().eq_ignore_ascii_case("opencl") => self.info().is_some(),
            None if query.trim().eq_ignore_ascii_case("pocl") => self.matches("Portable Computing Language"),
            None => contains(&self.to_string(), query),
        }
    }
}

fn contains(name: &str, part: &str) -> bool {
    name.to_lowercase().contains(&part.trim().to_lowercase())
}

fn no_match(wanted: &str) -> Error {
    let names: Vec<_> = Device::all().iter().flatten().map(Device::to_string).collect();
    let reason = opencl::devices().remarks.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    error!(NoDevice, "no device matches {wanted}; found: {}{reason}", names.join(", "))
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.info().map(|info| info.id) == other.info().map(|info| info.id)
    }
}

impl Eq for Device {}

/// The name, and in brackets the platform's.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.info() {
            Some(info) => f.pad(&format!("{} ({})", info.name, info.platform_name)),
            None => f.pad(self.name()),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Device");
        fields
            .field("name", &self.name())
            .field("platform", &self.platform_name())
            .field("kind", &self.kind())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_share_discrete_gpus_before_they_take_an_integrated_one() {
        let handed_out = |gpus: &[(&str, bool)]| {
            let gpu =
                |&(name, is_integrated): &(&str, bool)| Device::opencl(DeviceInfo::gpu(name, is_integrated));
            [0, 1, 2].map(|turn| Device::in_turn(gpus.iter().map(gpu).collect(), turn).name().to_owned())
        };
        assert_eq!(handed_out(&[("a", false), ("b", false), ("c", true)]), ["a", "b", "a"]);
        assert_eq!(handed_out(&[("a", false), ("c", true)]), ["a", "a", "a"]);
        assert_eq!(handed_out(&[("c", true), ("d", true)]), ["c", "d", "c"]);
    }
}
