//! Finds the OpenCL devices and what they can do.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::LazyLock;

use ocl::ffi;

use super::api::query;
use super::limits::Limits;

const NVIDIA: u32 = 0x10de;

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
    pub memory: usize,
    pub largest_buffer: usize,
    pub limits: Limits,
}

/// The usable devices, or why there are none.
pub(crate) fn devices() -> &'static Result<Vec<DeviceInfo>, String> {
    // Once only: PoCL finds no device if two threads ask first at the same time.
    static FOUND: LazyLock<Result<Vec<DeviceInfo>, String>> = LazyLock::new(enumerate);
    &FOUND
}

// Not through `ocl::Platform::list`, which sleeps for ten seconds and panics if there is none.
fn enumerate() -> Result<Vec<DeviceInfo>, String> {
    const ADVICE: &str = "install your GPU's driver and an OpenCL loader (on Debian or Ubuntu: \
                          ocl-icd-libopencl1), or pocl-opencl-icd to run on the CPU";
    // SAFETY: `list` passes room for as many identifiers as it states.
    let platforms = list(|room, ids, count| unsafe { ffi::clGetPlatformIDs(room, ids, count) });
    if platforms.is_empty() {
        return Err(format!("no OpenCL platform was found: {ADVICE}"));
    }
    let (mut usable, mut refused) = (Vec::new(), String::new());
    for &platform in &platforms {
        // SAFETY: as above.
        let ids = list(|room, ids, count| unsafe {
            ffi::clGetDeviceIDs(platform, ffi::CL_DEVICE_TYPE_ALL, room, ids, count)
        });
        for id in ids {
            match DeviceInfo::of(id) {
                Ok(device) => usable.push(device),
                Err(reason) => refused += &format!(" ({reason})"),
            }
        }
    }
    if usable.is_empty() {
        let names: Vec<_> =
            platforms.into_iter().map(|id| platform_text(id, ffi::CL_PLATFORM_NAME)).collect();
        return Err(format!("no usable OpenCL device was found on {}{refused}: {ADVICE}", names.join(", ")));
    }
    Ok(usable)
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
        let is_embedded = ask(ffi::CL_DEVICE_PROFILE).text() == "EMBEDDED_PROFILE";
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
        ];
        if let Some((_, lack)) = needs.iter().find(|(met, _)| !met) {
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
        let limits = Limits {
            group: if is_cpu { 1 } else { Limits::GPU.group.min(1 << group.max(1).ilog2()) },
            local_bytes: bytes(ffi::CL_DEVICE_LOCAL_MEM_SIZE),
            argument_bytes: size(ffi::CL_DEVICE_MAX_PARAMETER_SIZE).min(Limits::GPU.argument_bytes),
            has_f64: bits(ffi::CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
            ptx: ask(ffi::CL_DEVICE_VENDOR_ID).get() == Some(NVIDIA) && platform_name == "NVIDIA CUDA",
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
            memory: bytes(ffi::CL_DEVICE_GLOBAL_MEM_SIZE),
            largest_buffer: bytes(ffi::CL_DEVICE_MAX_MEM_ALLOC_SIZE),
            limits,
        })
    }
}
