//! Finds the OpenCL devices and what they can do.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use ocl::ffi;

use super::api::{Answer, query};
use super::driver::{self, call};
use crate::ir::schedule::{Limits, Speed};

const NVIDIA: u32 = 0x10de;
const AMD: u32 = 0x1002;

/// From `cl_nv_device_attribute_query`.
const COMPUTE_CAPABILITY_MAJOR: u32 = 0x4000;
const COMPUTE_CAPABILITY_MINOR: u32 = 0x4001;

/// What the largest scan needs. Only a device of the embedded profile may have less than 32 KiB.
const LEAST_LOCAL_BYTES: u64 = 22 << 10;

/// A platform or device, which the driver keeps for the life of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Id(pub *mut c_void);

// SAFETY: an identifier is only ever passed to thread-safe calls.
unsafe impl Send for Id {}
// SAFETY: as above.
unsafe impl Sync for Id {}

#[derive(Clone, Debug)]
pub(crate) struct DeviceInfo {
    pub id: Id,
    pub platform: Id,
    pub name: String,
    pub platform_name: String,
    /// The versions of the platform, the device and the driver.
    pub versions: String,
    pub is_gpu: bool,
    pub is_cpu: bool,
    pub shares_host_memory: bool,
    pub has_subnormals: bool,
    pub has_exact_division: bool,
    pub takes_spirv: bool,
    /// False for a driver that is known to start each command unasked, and to report its failure
    /// at the next wait. A flush and an event would add microseconds to a launch there.
    pub needs_supervision: bool,
    pub memory: usize,
    pub largest_buffer: usize,
    pub limits: Limits,
}

pub(crate) struct Found {
    pub usable: Vec<DeviceInfo>,
    /// Why each other device cannot be used, or why there is none and what to install.
    pub remarks: Option<String>,
}

pub(crate) fn devices() -> &'static Found {
    // Once only: PoCL finds no device if two threads ask first at the same time.
    static FOUND: OnceLock<Found> = OnceLock::new();
    static CUT_SHORT: OnceLock<Found> = OnceLock::new();
    match FOUND.get() {
        // The thread that was asking stayed with the parent.
        None if driver::is_forked() => CUT_SHORT.get_or_init(|| Found::nothing(driver::FORKED.to_owned())),
        _ => FOUND.get_or_init(enumerate),
    }
}

impl Found {
    fn nothing(reason: String) -> Self {
        Self { usable: Vec::new(), remarks: Some(reason) }
    }
}

// Not through `ocl::Platform::list`, which sleeps for ten seconds and panics if there is none.
fn enumerate() -> Found {
    const ADVICE: &str = "install your GPU's driver and an OpenCL loader (on Debian or Ubuntu: \
                          ocl-icd-libopencl1), or pocl-opencl-icd to run on the CPU";
    // SAFETY: `list` passes room for as many identifiers as it states.
    let platforms = list(|room, ids, count| unsafe { call!(clGetPlatformIDs(room, ids, count)) });
    if platforms.is_empty() {
        return Found::nothing(format!("no OpenCL platform was found: {ADVICE}"));
    }
    let (mut usable, mut refused) = (Vec::new(), Vec::new());
    for &platform in &platforms {
        // SAFETY: as above.
        let ids = list(|room, ids, count| unsafe {
            call!(clGetDeviceIDs(platform, ffi::CL_DEVICE_TYPE_ALL, room, ids, count))
        });
        for id in ids {
            match DeviceInfo::of(id) {
                Ok(device) => usable.push(device),
                Err(reason) => refused.push(reason),
            }
        }
    }
    if usable.is_empty() {
        let refused: String = refused.iter().map(|reason| format!(" ({reason})")).collect();
        let names: Vec<_> =
            platforms.into_iter().map(|id| platform_text(id, ffi::CL_PLATFORM_NAME)).collect();
        return Found::nothing(format!(
            "no usable OpenCL device was found on {}{refused}: check with clinfo that the driver sees your device",
            names.join(", ")
        ));
    }
    Found { usable, remarks: (!refused.is_empty()).then(|| refused.join("; ")) }
}

fn list(call: impl Fn(u32, *mut *mut c_void, *mut u32) -> ffi::cl_int) -> Vec<*mut c_void> {
    let mut count = 0;
    call(0, null_mut(), &mut count);
    let mut ids = vec![null_mut(); count as usize];
    if count > 0 {
        call(count, ids.as_mut_ptr(), null_mut());
    }
    ids.retain(|id| !id.is_null());
    ids
}

fn platform_text(platform: ffi::cl_platform_id, name: u32) -> String {
    query!(clGetPlatformInfo(platform, name)).text()
}

/// What keeps a device that gives these answers from being used.
fn lack(ask: impl Fn(ffi::cl_device_info) -> Answer) -> Option<String> {
    let flag = |name| ask(name).get::<u32>().unwrap_or(0) != 0;
    let version = ask(ffi::CL_DEVICE_VERSION).text();
    let is_embedded = ask(ffi::CL_DEVICE_PROFILE).text() == "EMBEDDED_PROFILE";
    let local_bytes = ask(ffi::CL_DEVICE_LOCAL_MEM_SIZE).get().unwrap_or(0u64);
    let needs = [
        (flag(ffi::CL_DEVICE_AVAILABLE), "is not available"),
        (flag(ffi::CL_DEVICE_COMPILER_AVAILABLE), "has no compiler"),
        (
            !version.starts_with("OpenCL 1.0") && !version.starts_with("OpenCL 1.1"),
            "is older than OpenCL 1.2",
        ),
        (flag(ffi::CL_DEVICE_ENDIAN_LITTLE) && cfg!(target_endian = "little"), "is not little-endian"),
        (
            !is_embedded || ask(ffi::CL_DEVICE_EXTENSIONS).text().contains("cles_khr_int64"),
            "has no 64-bit integers",
        ),
        (
            local_bytes >= LEAST_LOCAL_BYTES,
            &format!("has {local_bytes} bytes of local memory, but scans need {LEAST_LOCAL_BYTES}"),
        ),
    ];
    needs.iter().find(|(met, _)| !met).map(|&(_, lack)| lack.to_owned())
}

/// The speed of a GPU that gives these answers. Where OpenCL does not tell, it errs on the slow side.
fn speed(ask: impl Fn(ffi::cl_device_info) -> Answer) -> Speed {
    let number = |name| ask(name).get::<u32>().unwrap_or(0);
    let vendor = number(ffi::CL_DEVICE_VENDOR_ID);
    let alus_per_unit = match vendor {
        NVIDIA => 128,
        AMD => 64,
        _ if ask(ffi::CL_DEVICE_VENDOR).text() == "Apple" => 128,
        _ => 8,
    };
    // NVIDIA's cards for data centres have the capabilities from 6.0 to 10.0 that end in 0.
    let has_fast_f64 = vendor == NVIDIA
        && (6..=10).contains(&number(COMPUTE_CAPABILITY_MAJOR))
        && number(COMPUTE_CAPABILITY_MINOR) == 0;
    // Some drivers report a clock of 0 or 1.
    let megahertz = number(ffi::CL_DEVICE_MAX_CLOCK_FREQUENCY).clamp(300, 3000);
    let units = number(ffi::CL_DEVICE_MAX_COMPUTE_UNITS).max(1) as usize;
    Speed::of_gpu(units.saturating_mul(alus_per_unit), megahertz.into(), if has_fast_f64 { 2 } else { 32 })
}

impl DeviceInfo {
    /// Describes a device, or says why it cannot be used.
    pub fn of(id: ffi::cl_device_id) -> Result<Self, String> {
        let ask = |name| query!(clGetDeviceInfo(id, name));
        let flag = |name| ask(name).get::<u32>().unwrap_or(0) != 0;
        let bits = |name| ask(name).get::<u64>().unwrap_or(0);
        let bytes = |name| usize::try_from(bits(name)).unwrap_or(usize::MAX);
        let size = |name| ask(name).get::<usize>().unwrap_or(1);

        let name = ask(ffi::CL_DEVICE_NAME).text();
        let version = ask(ffi::CL_DEVICE_VERSION).text();
        if let Some(lack) = lack(ask) {
            return Err(format!("{name} {lack}"));
        }

        let platform = ask(ffi::CL_DEVICE_PLATFORM).get::<usize>().unwrap_or(0) as ffi::cl_platform_id;
        let platform_name = platform_text(platform, ffi::CL_PLATFORM_NAME);
        let kind = bits(ffi::CL_DEVICE_TYPE);
        let is_gpu = kind & ffi::CL_DEVICE_TYPE_GPU != 0;
        let is_cpu = !is_gpu && kind & ffi::CL_DEVICE_TYPE_CPU != 0;
        let shares_host_memory = is_cpu || flag(ffi::CL_DEVICE_HOST_UNIFIED_MEMORY);
        let floats = bits(ffi::CL_DEVICE_SINGLE_FP_CONFIG);
        let group = size(ffi::CL_DEVICE_MAX_WORK_GROUP_SIZE).min(size(ffi::CL_DEVICE_MAX_WORK_ITEM_SIZES));
        let is_cuda = ask(ffi::CL_DEVICE_VENDOR_ID).get() == Some(NVIDIA) && platform_name == "NVIDIA CUDA";
        // Mesa's CPU device fills its vectors with work-items, as a GPU does, and takes minutes to compile
        // the long loops of a CPU's shapes.
        let is_serial = is_cpu && platform_name != "rusticl";
        let group = if is_serial { 1 } else { Limits::GPU.group.min(1 << group.max(1).ilog2()) };
        let limits = Limits {
            group,
            widest_group: if is_cuda { 4 * group } else { group },
            busy_items: if is_serial { 1 } else { Limits::GPU.busy_items },
            cores: ask(ffi::CL_DEVICE_MAX_COMPUTE_UNITS).get::<u32>().unwrap_or(1).max(1) as usize,
            general_elements: Limits::GPU.general_elements,
            // A CPU's launch wakes threads. Resident groups take over sooner than launches.
            group_elements: match (is_serial, is_cuda) {
                (true, _) => 1 << 15,
                (_, true) => 1 << 12,
                _ => Limits::GPU.group_elements,
            },
            launch_items: Limits::GPU.launch_items,
            speed: if is_cpu { Speed::UNWATCHED } else { speed(ask) },
            local_bytes: bytes(ffi::CL_DEVICE_LOCAL_MEM_SIZE),
            argument_bytes: size(ffi::CL_DEVICE_MAX_PARAMETER_SIZE).min(2 * Limits::GPU.argument_bytes),
            matrix_block: Limits::GPU.matrix_block,
            has_f64: bits(ffi::CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
            ptx: is_cuda,
            has_tensor_cores: is_cuda && ask(COMPUTE_CAPABILITY_MAJOR).get::<u32>() >= Some(9),
            can_wait: is_cuda,
            staged_from: if shares_host_memory { usize::MAX } else { Limits::GPU.staged_from },
        };
        let driver = ask(ffi::CL_DRIVER_VERSION).text();
        Ok(Self {
            id: Id(id),
            platform: Id(platform),
            name,
            platform_name,
            versions: format!("{}; {version}; {driver}", platform_text(platform, ffi::CL_PLATFORM_VERSION)),
            is_gpu,
            is_cpu,
            shares_host_memory,
            has_subnormals: floats & ffi::CL_FP_DENORM != 0,
            has_exact_division: floats & ffi::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            takes_spirv: ask(ffi::CL_DEVICE_IL_VERSION).text().contains("SPIR-V"),
            // On Windows it gathers commands into batches.
            needs_supervision: !(is_cuda && cfg!(target_os = "linux")),
            memory: bytes(ffi::CL_DEVICE_GLOBAL_MEM_SIZE),
            largest_buffer: bytes(ffi::CL_DEVICE_MAX_MEM_ALLOC_SIZE),
            limits,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl DeviceInfo {
        /// One that no driver has.
        pub fn gpu(name: &str, shares_host_memory: bool) -> Self {
            Self {
                id: Id(null_mut()),
                platform: Id(null_mut()),
                name: name.to_owned(),
                platform_name: String::new(),
                versions: String::new(),
                is_gpu: true,
                is_cpu: false,
                shares_host_memory,
                has_subnormals: true,
                has_exact_division: true,
                takes_spirv: false,
                needs_supervision: true,
                memory: 0,
                largest_buffer: 0,
                limits: Limits::GPU,
            }
        }
    }

    #[test]
    fn a_gpus_speed_follows_its_units_its_clock_and_its_maker() {
        let speed_of = |vendor: u32, units: u32, megahertz: u32, [major, minor]: [u32; 2]| {
            let Speed { launch_work, f64_cost, .. } = speed(|name| {
                let number = match name {
                    ffi::CL_DEVICE_VENDOR_ID => Some(vendor),
                    ffi::CL_DEVICE_MAX_COMPUTE_UNITS => Some(units),
                    ffi::CL_DEVICE_MAX_CLOCK_FREQUENCY => Some(megahertz),
                    COMPUTE_CAPABILITY_MAJOR => Some(major),
                    COMPUTE_CAPABILITY_MINOR => Some(minor),
                    _ => None,
                };
                Answer(number.map(|number| number.to_ne_bytes().to_vec()))
            });
            (launch_work * 16 / 1_000_000, f64_cost)
        };
        assert_eq!(speed_of(NVIDIA, 132, 1980, [9, 0]), (132 * 128 * 1980, 2));
        assert_eq!(speed_of(NVIDIA, 20, 2370, [8, 9]), (20 * 128 * 2370, 32));
        assert_eq!(speed_of(0x8086, 24, 1100, [0, 0]), (24 * 8 * 1100, 32));
        assert_eq!(speed_of(0, 0, 1, [0, 0]), (8 * 300, 32));
    }

    #[test]
    fn a_device_with_too_little_local_memory_is_refused() {
        let embedded_with = |local_bytes: u64| {
            lack(|name| {
                Answer(Some(match name {
                    ffi::CL_DEVICE_VERSION => b"OpenCL 1.2".to_vec(),
                    ffi::CL_DEVICE_PROFILE => b"EMBEDDED_PROFILE".to_vec(),
                    ffi::CL_DEVICE_EXTENSIONS => b"cles_khr_int64".to_vec(),
                    ffi::CL_DEVICE_LOCAL_MEM_SIZE => local_bytes.to_ne_bytes().to_vec(),
                    _ => ffi::CL_TRUE.to_ne_bytes().to_vec(),
                }))
            })
        };
        assert_eq!(embedded_with(1024).unwrap(), "has 1024 bytes of local memory, but scans need 22528");
        assert!(embedded_with(16 << 10).is_some());
        assert_eq!(embedded_with(22 << 10), None);
    }
}
