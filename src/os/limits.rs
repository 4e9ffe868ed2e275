//! Linux's limits on this process's memory: those of `ulimit`, and those of its control groups, as in a container.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The tightest limit in bytes, if there is any.
pub(crate) fn memory_limit() -> Option<usize> {
    resource_limits().map(|(limit, _)| limit).chain(GROUPS.iter().map(|group| group.limit)).min()
}

/// The bytes that can still be allocated and written, if there is any limit. Short of `wanted`, the
/// allocator first gives back what it can.
pub(super) fn headroom(wanted: u128) -> Option<usize> {
    let in_groups = || GROUPS.iter().map(Group::headroom).min();
    let mut room = in_groups();
    if room.is_some_and(|room| (room as u128) < wanted) {
        #[cfg(target_env = "gnu")]
        // SAFETY: the call only gives the allocator's free pages back to the system.
        unsafe {
            libc::malloc_trim(0)
        };
        room = in_groups();
    }
    let left = |(limit, key): (usize, &str)| {
        let mapped = sum_of(Path::new("/proc/self/status"), &[key]).saturating_mul(1024);
        limit.saturating_sub(mapped.saturating_sub(free_in_allocator()))
    };
    resource_limits().map(left).chain(room).min()
}

/// What the allocator keeps mapped for later allocations.
fn free_in_allocator() -> usize {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call only reads counters. They wrap at 32 bits, which errs on the safe side.
    return unsafe { libc::mallinfo() }.fordblks as u32 as usize;
    #[cfg(not(target_env = "gnu"))]
    0
}

/// Those of `ulimit -v` and `ulimit -d`, each with the key of its use in the process's status.
fn resource_limits() -> impl Iterator<Item = (usize, &'static str)> {
    [(libc::RLIMIT_AS, "VmSize:"), (libc::RLIMIT_DATA, "VmData:")].into_iter().filter_map(
        |(resource, key)| {
            let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
            // SAFETY: the call fills the structure, or leaves it as it is.
            unsafe { libc::getrlimit(resource, &mut limit) };
            Some((limit.rlim_cur.try_into().ok().filter(|_| limit.rlim_cur != libc::RLIM_INFINITY)?, key))
        },
    )
}

static GROUPS: LazyLock<Vec<Group>> = LazyLock::new(|| {
    let memberships = read_to_string("/proc/self/cgroup").unwrap_or_default();
    limited_groups(Path::new("/sys/fs/cgroup"), &memberships, super::physical_memory().unwrap_or(usize::MAX))
});

/// A control group with a limit.
struct Group {
    limit: usize,
    statistics: PathBuf,
    /// The statistics of what cannot be reclaimed. The group's whole use would count cached files too.
    held: [&'static str; 2],
}

impl Group {
    fn headroom(&self) -> usize {
        self.limit.saturating_sub(sum_of(&self.statistics, &self.held))
    }
}

/// The process's groups and their ancestors, as far as they allow less than the `physical` memory. A container
/// may see its own group as the root, under a path that does not exist there.
fn limited_groups(root: &Path, memberships: &str, physical: usize) -> Vec<Group> {
    let mut groups = Vec::new();
    for membership in memberships.lines() {
        let mut fields = membership.splitn(3, ':').skip(1);
        let (Some(controllers), Some(own)) = (fields.next(), fields.next()) else { continue };
        let (mount, file, held) = match controllers {
            "" => ("", "memory.max", ["anon", "shmem"]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (controllers, "memory.limit_in_bytes", ["total_rss", "total_shmem"])
            }
            _ => continue,
        };
        groups.extend(Path::new(own.trim_start_matches('/')).ancestors().filter_map(|path| {
            let folder = root.join(mount).join(path);
            let limit = read_to_string(folder.join(file)).ok()?.trim().parse().ok()?;
            (limit < physical).then(|| Group { limit, statistics: folder.join("memory.stat"), held })
        }));
    }
    groups
}

/// Adds up some numbers from a file whose lines each start with a key and a number.
fn sum_of(file: &Path, keys: &[&str]) -> usize {
    let number = |line: &str| {
        let mut words = line.split_whitespace();
        words.next().filter(|key| keys.contains(key)).and(words.next())?.parse::<usize>().ok()
    };
    read_to_string(file).unwrap_or_default().lines().filter_map(number).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each limit and its headroom, on a machine of 10,000 bytes with these files.
    fn found(memberships: &str, files: &[(&str, &str)]) -> Vec<[usize; 2]> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let groups = limited_groups(root.path(), memberships, 10_000);
        groups.iter().map(|group| [group.limit, group.headroom()]).collect()
    }

    #[test]
    fn a_unified_group_is_limited_by_its_ancestors_too() {
        let files = [
            ("pod/job/step/memory.max", "max\n"),
            ("pod/job/memory.max", "5001\n"),
            ("pod/job/memory.stat", "anon 1000\nfile 4000\nshmem 1\nanon_thp 512\n"),
            ("pod/memory.max", "8000\n"),
            ("pod/memory.stat", "anon 9000\n"),
            ("other/memory.max", "1\n"),
        ];
        assert_eq!(found("0::/pod/job/step\n", &files), [[5001, 4000], [8000, 0]]);
        assert_eq!(found("0::/\n", &[("memory.max", "777\n")]), [[777, 777]]);
        assert!(found("0::/\n", &files).is_empty());
    }

    #[test]
    fn a_first_version_group_is_found_where_a_container_mounts_it() {
        let memberships = "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/\n";
        let files = |limit| {
            [
                ("memory/memory.limit_in_bytes", limit),
                ("memory/memory.stat", "rss 5\nshmem 5\ntotal_cache 900\ntotal_rss 90\ntotal_shmem 9\n"),
            ]
        };
        assert_eq!(found(memberships, &files("999\n")), [[999, 900]]);
        assert!(found(memberships, &files("9223372036854771712\n")).is_empty());
    }
}
