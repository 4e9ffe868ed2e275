//! What kernels and transfers may assume about a device.

use super::Speed;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The most work-items in a group, a power of two. It is 1 for [a CPU](Self::is_cpu).
    pub group: usize,
    /// The most for a sort, or for a reduction across memory. If it is more, the compiler makes a kernel
    /// fit it.
    pub widest_group: usize,
    /// Work-items that keep the device busy.
    pub busy_items: usize,
    /// Its compute units.
    pub cores: usize,
    /// Up to so many elements, a launch takes a kernel that serves many shapes. A better one would save less time than it
    /// takes to compile.
    pub general_elements: usize,
    /// Up to so many elements, one work-group runs a step of a loop sooner than the device is asked to.
    pub group_elements: usize,
    /// The most work-items in one launch. AMD's driver counts them in 32 bits.
    pub launch_items: usize,
    pub speed: Speed,
    pub local_bytes: usize,
    pub argument_bytes: usize,
    /// The most columns that a factorisation takes between two products. No result depends on it.
    pub matrix_block: usize,
    pub has_f64: bool,
    /// Whether the compiler takes inline PTX.
    pub ptx: bool,
    /// Whether products of `f64`s go through `kernels/tensor.cl`.
    pub has_tensor_cores: bool,
    /// Whether a group can wait for one that has started, and then sees what that has written.
    pub can_wait: bool,
    /// The size from which a transfer goes through pinned memory.
    pub staged_from: usize,
}

impl Limits {
    /// A GPU that has just what OpenCL 1.2 requires, and `f64`.
    pub const GPU: Self = Self {
        group: 256,
        widest_group: 256,
        busy_items: 1 << 17,
        cores: 128,
        general_elements: 1 << 18,
        group_elements: 1 << 13,
        launch_items: 1 << 31,
        speed: Speed::of_gpu(4096, 2000, 32),
        local_bytes: 32 << 10,
        argument_bytes: 1024,
        matrix_block: 32,
        has_f64: true,
        ptx: false,
        has_tensor_cores: false,
        can_wait: false,
        staged_from: 4 << 20,
    };

    /// Whether kernels get a CPU's shapes, in which one work-item runs long loops. Not every CPU's driver
    /// does.
    pub fn is_cpu(self) -> bool {
        self.group == 1
    }

    /// So many elements keep a GPU busy even if each work-item takes a vector of them.
    pub fn busy_elements(self) -> usize {
        4 * self.busy_items
    }

    /// So many elements of a dense product keep the device busy.
    pub fn busy_outputs(self) -> usize {
        if self.is_cpu() { 1 << 16 } else { self.busy_elements() }
    }

    /// Less what a driver may keep for itself.
    pub fn usable_local_bytes(self) -> usize {
        self.local_bytes.saturating_sub(512)
    }
}
