//! A bounded cache of things that are slow to build.

use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use crate::backend::{Executable, MatrixExecutable};
use crate::error::Result;
use crate::ir::schedule::{KernelKey, Workload};
use crate::os::threads::lock;

const CAPACITY: usize = 512;

/// Forgets the least recently used entry when full.
pub(crate) struct Cache<K, V> {
    slots: FxHashMap<K, (Arc<Slot<V>>, u64)>,
    clock: u64,
}

/// One entry. It is built outside the cache's lock, so that only its own users wait.
pub(crate) struct Slot<V> {
    value: OnceLock<V>,
    building: Mutex<()>,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { slots: FxHashMap::default(), clock: 0 }
    }
}

impl<K: Clone + Eq + Hash, V> Cache<K, V> {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn slot(&mut self, key: &K) -> Arc<Slot<V>> {
        self.clock += 1;
        if let Some((slot, used)) = self.slots.get_mut(key) {
            *used = self.clock;
            return slot.clone();
        }
        if self.slots.len() >= CAPACITY {
            let oldest = self.slots.values().map(|&(_, used)| used).min();
            self.slots.retain(|_, &mut (_, used)| Some(used) != oldest);
        }
        let slot = Arc::new(Slot { value: OnceLock::new(), building: Mutex::new(()) });
        self.slots.insert(key.clone(), (slot.clone(), self.clock));
        slot
    }
}

/// A context's generated kernels. Choosing a schedule would be a large part of a small launch's cost,
/// so the latest workloads lead straight to theirs.
#[derive(Default)]
pub(crate) struct Kernels {
    all: Cache<KernelKey, Box<dyn Executable>>,
    latest: VecDeque<(Workload, Arc<KernelSlot>)>,
}

pub(crate) type KernelSlot = Slot<Box<dyn Executable>>;

pub(crate) type MatrixSlot = Slot<Box<dyn MatrixExecutable>>;

impl Kernels {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn slot(&mut self, workload: &Workload, kernel_key: impl FnOnce() -> KernelKey) -> &Arc<KernelSlot> {
        const LATEST: usize = 16;
        let place = self.latest.iter().position(|(known, _)| known == workload).unwrap_or_else(|| {
            self.latest.truncate(LATEST - 1);
            self.latest.push_front((workload.clone(), self.all.slot(&kernel_key())));
            0
        });
        &self.latest[place].1
    }
}

impl<V> Slot<V> {
    pub fn get(&self) -> Option<&V> {
        self.value.get()
    }

    /// A failure is not remembered, so the next call builds again.
    pub fn get_or_build(&self, build: impl FnOnce() -> Result<V>) -> Result<&V> {
        let _building = lock(&self.building);
        match self.get() {
            Some(value) => Ok(value),
            None => build().map(|value| self.value.get_or_init(|| value)),
        }
    }
}
