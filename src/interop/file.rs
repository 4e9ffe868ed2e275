//! Opening files, and the one way in which any is saved.

use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::{Error, Result, error};

/// Linux's limit for a chain of symbolic links.
const MAX_LINKS: usize = 40;

/// Their entries stand for open descriptors, as `/dev/stdout` does. Whoever holds one would not see a
/// file that was renamed into its place.
const DESCRIPTOR_FOLDERS: [&str; 3] = ["/proc", "/dev/fd", r"\\.\pipe"];

pub(super) fn open(path: &Path) -> Result<BufReader<File>> {
    File::open(path)
        .map(BufReader::new)
        .map_err(|cause| error!(Io, "cannot open {}: {cause}", path.display()))
}

pub(super) fn unreadable(name: &str, cause: impl Display) -> Error {
    error!(Io, "cannot read {name}: {cause}")
}

pub(super) fn unwritable(path: &Path, cause: io::Error) -> Error {
    error!(Io, "cannot write {}: {cause}", path.display())
}

pub(super) fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let saved = Output::begin(path).and_then(|output| {
        let mut writer = BufWriter::new(&output.file);
        write(&mut writer).and_then(|()| writer.flush())?;
        drop(writer);
        output.finish()
    });
    saved.map_err(|cause| unwritable(path, cause))
}

/// A save in progress. A regular file is written as a draft beside its target, so dropping this leaves
/// the old file as it was. A pipe or a device is written directly.
pub(super) struct Output {
    pub file: File,
    pub draft: Option<Draft>,
}

pub(super) struct Draft {
    pub path: TempPath,
    target: PathBuf,
}

impl Output {
    pub fn begin(path: &Path) -> io::Result<Self> {
        let Some(target) = target_of(path)? else {
            return Ok(Self { file: File::create(path)?, draft: None });
        };
        // Opened for writing, because a rename alone would replace a read-only file too.
        let old = match File::options().write(true).open(path) {
            Ok(file) => match file.metadata() {
                Ok(old) if old.is_file() => Some(old),
                _ => return Ok(Self { file, draft: None }),
            },
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(cause),
        };
        // Not `tempfile_in`, whose file only its owner could read.
        let folder = target.parent().unwrap_or(&target);
        let (file, path) =
            tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?.into_parts();
        old.map_or(Ok(()), |old| inherit_access(&file, &old))?;
        Ok(Self { file, draft: Some(Draft { path, target }) })
    }

    /// Puts the draft in its target's place, once it is on disk.
    pub fn finish(self) -> io::Result<()> {
        let Self { file, draft: Some(Draft { path, target }) } = self else { return Ok(()) };
        file.sync_all()?;
        drop(file);
        path.persist(target).map_err(|refusal| refusal.error)
    }
}

/// Where a path's symbolic links end, whether or not a file is there yet. `None` for a descriptor.
pub(super) fn target_of(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut target = std::path::absolute(path)?;
    for _ in 0..=MAX_LINKS {
        let folder = target.parent().unwrap_or(&target);
        let spellings = [folder, &folder.canonicalize().unwrap_or_default()];
        if spellings.iter().any(|folder| DESCRIPTOR_FOLDERS.iter().any(|special| folder.starts_with(special)))
        {
            return Ok(None);
        }
        if !target.is_symlink() {
            return Ok(Some(target));
        }
        target = folder.join(fs::read_link(&target)?);
    }
    Err(io::Error::other(format!("it leads through more than {MAX_LINKS} symbolic links")))
}

fn inherit_access(file: &File, old: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and others only to a group of their own.
        let _ =
            fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    }
    // Some file systems give every file the same permissions, and refuse to set any.
    if file.metadata()?.permissions() == old.permissions() {
        return Ok(());
    }
    file.set_permissions(old.permissions())
}
