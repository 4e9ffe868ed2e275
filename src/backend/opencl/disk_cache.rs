//! Compiled programs on disk. The cache only ever saves time, so every failure is a miss.
//!
//! An entry is a checksum of the rest, then its key, notes and binary, each after its length. The key
//! is whole: the source, the options, the device and the driver. An entry is written to a temporary file and
//! renamed, so no reader sees half of one.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use twox_hash::XxHash64;

use crate::sorting::sort_by_number;

/// Ends every file that the cache makes, and so every file that it may delete. A change of format
/// takes a new suffix.
const SUFFIX: &str = ".gpuvec1";

const CAPACITY: u64 = 256 << 20;

pub(super) struct DiskCache {
    folder: PathBuf,
    capacity: u64,
}

#[derive(Debug, PartialEq)]
pub(super) struct Record {
    /// What the driver tells about a program only when it has the source.
    pub notes: String,
    pub binary: Vec<u8>,
}

fn hash(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}

impl DiskCache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, capacity: CAPACITY }
    }

    fn path(&self, key: &[u8]) -> PathBuf {
        self.folder.join(format!("{:016x}{SUFFIX}", hash(key)))
    }

    pub fn load(&self, key: &[u8]) -> Option<Record> {
        let file = File::open(self.path(key)).ok()?;
        #[cfg(unix)]
        {
            // A binary is code, so one that another user put here is not run.
            let owner = std::os::unix::fs::MetadataExt::uid(&file.metadata().ok()?);
            // SAFETY: `geteuid` has no conditions.
            (owner == unsafe { libc::geteuid() }).then_some(())?;
        }
        let mut bytes = Vec::new();
        (&file).take(self.capacity).read_to_end(&mut bytes).ok()?;
        // A damaged binary crashes some drivers.
        let (checksum, mut rest) = bytes.split_first_chunk()?;
        (u64::from_le_bytes(*checksum) == hash(rest)).then_some(())?;
        let mut field = || {
            let (len, after) = rest.split_first_chunk()?;
            let field;
            (field, rest) = after.split_at_checked(usize::try_from(u64::from_le_bytes(*len)).ok()?)?;
            Some(field)
        };
        (field()? == key).then_some(())?;
        let _ = file.set_modified(SystemTime::now());
        Some(Record { notes: String::from_utf8(field()?.to_vec()).ok()?, binary: field()?.to_vec() })
    }

    pub fn store(&self, key: &[u8], entry: &Record) -> io::Result<()> {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.folder)?;

        let mut fields = Vec::new();
        for field in [key, entry.notes.as_bytes(), &entry.binary] {
            fields.extend((field.len() as u64).to_le_bytes());
            fields.extend(field);
        }
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)?;
        file.write_all(&hash(&fields).to_le_bytes())?;
        file.write_all(&fields)?;
        file.persist(self.path(key))?;
        self.evict()
    }

    /// Deletes the least recently used entries that exceed the capacity.
    fn evict(&self) -> io::Result<()> {
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().ends_with(SUFFIX))
            .filter_map(|entry| {
                let metadata = entry.metadata().ok()?;
                Some((metadata.modified().ok()?, metadata.len(), entry.path()))
            })
            .collect();
        sort_by_number(&mut entries, |entry| {
            entry.0.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos()
        });
        let mut kept = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            kept += bytes;
            if kept > self.capacity {
                // Another process may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(fill: u8) -> Record {
        Record { notes: "notes".to_owned(), binary: vec![fill; 100] }
    }

    #[test]
    fn any_damage_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(folder.path().to_owned());
        cache.store(b"key", &entry(1)).unwrap();
        assert_eq!(cache.load(b"key"), Some(entry(1)));

        let whole = fs::read(cache.path(b"key")).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 0x10;
            for damaged in [&flipped[..], &whole[..at]] {
                fs::write(cache.path(b"key"), damaged).unwrap();
                assert_eq!(cache.load(b"key"), None, "byte {at}");
            }
        }
    }

    #[test]
    fn keys_are_compared_in_full() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(folder.path().to_owned());
        cache.store(b"driver 1", &entry(1)).unwrap();
        fs::copy(cache.path(b"driver 1"), cache.path(b"driver 2")).unwrap();
        assert_eq!(cache.load(b"driver 2"), None);
    }

    #[test]
    fn the_least_recently_used_entries_go_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache { folder: folder.path().to_owned(), capacity: 450 };
        let other = folder.path().join("thesis.tex");
        fs::write(&other, [0; 1000]).unwrap();
        for key in 0..3 {
            cache.store(&[key], &entry(key)).unwrap();
            let age = std::time::Duration::from_secs(100 - u64::from(key));
            File::open(cache.path(&[key])).unwrap().set_modified(SystemTime::now() - age).unwrap();
        }
        cache.load(&[0]).unwrap();

        cache.store(&[3], &entry(3)).unwrap();

        assert_eq!([0, 1, 2, 3].map(|key| cache.load(&[key]).is_some()), [true, false, true, true]);
        assert!(other.exists());
    }
}
