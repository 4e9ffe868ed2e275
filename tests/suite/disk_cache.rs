//! Compiled kernels on disk. The host compiles nothing, and must write nothing.

use std::fs;
use std::path::{Path, PathBuf};

use gpuvec::{Context, GpuVec};

use crate::support::*;

/// Runs one kernel in a new context, and gives its compiles and disk hits.
fn run(builder: gpuvec::ContextBuilder) -> (u64, u64) {
    let ctx = builder.build().unwrap();
    assert_same_bits(&(GpuVec::from_slice(&ctx, &[1.0f32, 2.0]).unwrap() / 3.0), &[1.0 / 3.0, 2.0 / 3.0]);
    (ctx.stats().compiles, ctx.stats().disk_hits)
}

const COLD: (u64, u64) = (1, 0);

fn warm() -> (u64, u64) {
    if on_host() { COLD } else { (0, 1) }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_second_context_compiles_nothing_and_the_files_are_private() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("new/cache");
    assert_eq!(run(builder().cache_dir(&folder).disk_cache(false)), COLD);
    assert!(!folder.exists());

    assert_eq!([(); 2].map(|()| run(builder().cache_dir(&folder))), [COLD, warm()]);
    assert_eq!(entries(&folder).len(), usize::from(!on_host()));
    #[cfg(unix)]
    for path in entries(&folder).iter().flat_map(|entry| [entry, &folder]) {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
    }
}

#[test]
fn a_damaged_or_refused_entry_is_rebuilt_and_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let cached = || builder().cache_dir(folder.path());
    run(cached());
    let cut_short: fn(&mut Vec<u8>) = |bytes| bytes.truncate(bytes.len() / 2);
    let altered = |bytes: &mut Vec<u8>| *bytes.last_mut().unwrap() ^= 1;
    // A sound entry around bytes that are no program.
    let refused = |bytes: &mut Vec<u8>| {
        let after = |at: usize| at + 8 + u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
        let binary = after(after(8)) + 8;
        bytes[binary..].fill(b'x');
        let checksum = twox_hash::XxHash64::oneshot(0, &bytes[8..]);
        bytes[..8].copy_from_slice(&checksum.to_le_bytes());
    };
    for damage in [cut_short, altered, refused] {
        for path in entries(folder.path()) {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(&path, bytes).unwrap();
        }
        assert_eq!([(); 2].map(|()| run(cached())), [COLD, warm()]);
    }
}

#[test]
fn another_driver_gets_another_entry() {
    let folder = tempfile::tempdir().unwrap();
    let updated = gpuvec::seams::with_limits(&device(), "updated");
    for device in [device(), updated] {
        assert_eq!(run(builder().device(&device).cache_dir(folder.path())), COLD);
    }
    assert_eq!(entries(folder.path()).len(), if on_host() { 0 } else { 2 });
}

#[test]
fn a_folder_that_cannot_be_written_is_done_without() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!([(); 2].map(|()| run(builder().cache_dir(file.path().join("cache")))), [COLD; 2]);
}

#[test]
fn processes_share_a_folder_from_the_environment() {
    if let Some(role) = child_role() {
        let counts = run(Context::builder().device(&device()));
        return assert!(
            role == "racing" || counts == if role == "second" { warm() } else { COLD },
            "{counts:?}"
        );
    }
    let folder = tempfile::tempdir().unwrap();
    let sharing = |role| {
        let mut command = child(role);
        command.env("GPUVEC_CACHE_DIR", folder.path()).env_remove("GPUVEC_DISK_CACHE");
        command
    };
    std::thread::scope(|scope| {
        for mut racer in [(); 8].map(|()| sharing("racing")) {
            scope.spawn(move || pass(&mut racer));
        }
    });
    assert_eq!(entries(folder.path()).len(), usize::from(!on_host()));
    pass(&mut sharing("second"));
    pass(sharing("off").env("GPUVEC_DISK_CACHE", "0"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_default_folder_is_the_users_and_never_the_working_directory() {
    if child_role().is_some() {
        run(Context::builder().device(&device()));
        return;
    }
    let (home, working) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    // Drivers have caches of their own, which would follow HOME too.
    let drivers = std::env::temp_dir().join("gpuvec-test-driver-cache");
    for value in [home.path(), Path::new("")] {
        let mut command = child("default");
        command
            .env("HOME", value)
            .env("POCL_CACHE_DIR", &drivers)
            .env("CUDA_CACHE_PATH", &drivers)
            .current_dir(working.path());
        pass(
            command
                .env_remove("XDG_CACHE_HOME")
                .env_remove("GPUVEC_CACHE_DIR")
                .env_remove("GPUVEC_DISK_CACHE"),
        );
    }
    assert_eq!(entries(&home.path().join(".cache/gpuvec")).len(), usize::from(!on_host()));
    assert_eq!(entries(working.path()), [] as [PathBuf; 0]);
}
