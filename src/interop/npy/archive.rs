//! `.npz` archives: zip files of `.npy` files.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy_writer;
use crate::Lazy;
use crate::error::{Result, ensure, error};
use crate::interop::file::{open, save, unreadable};

const MAX_LISTED_NAMES: usize = 50;

/// A zip file counts the bytes of a name in 16 bits.
const MAX_NAME_BYTES: usize = u16::MAX as usize - ".npy".len();

/// Evaluates named vectors, arrays or scalars of any types, and writes them to one archive as `numpy.savez` does. An old
/// file is [replaced only by a whole one](crate::manual::semantics#files). With the `npy` feature.
///
/// ```
/// # use gpuvec::*;
/// # let ctx = Context::new()?;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.npz");
/// let (weights, labels) = (GpuArray::<f32>::eye(&ctx, 3), GpuVec::<u8>::iota(&ctx, 3));
/// save_npz(&path, &[("weights", &weights), ("labels", &labels)])?;
/// assert_eq!(GpuArray::<f32>::load_npz(&ctx, &path, "weights")?, weights);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// If [evaluation](crate::GpuVec#errors) or writing fails, or an array is of `bf16`s. If a name comes twice, is empty or
/// too long for a zip file, or has a `/`, a `\` or a control character.
#[doc(alias = "savez")]
pub fn save_npz(path: impl AsRef<Path>, arrays: &[(&str, &dyn Lazy)]) -> Result<()> {
    let mut names = HashSet::new();
    for &(name, _) in arrays {
        let len = name.len();
        ensure!(
            (1..=MAX_NAME_BYTES).contains(&len),
            InvalidInput,
            "a name in an archive has 1 to {MAX_NAME_BYTES} bytes, not {len}"
        );
        // A tool that unpacks the archive would take it for a path.
        let is_plain = !name.contains(|letter: char| letter.is_control() || ['/', '\\'].contains(&letter));
        ensure!(
            is_plain,
            InvalidInput,
            "cannot save an array as {name:?}: a name has no slash or control character"
        );
        ensure!(names.insert(name), InvalidInput, "cannot save two arrays as {name:?}");
    }
    let writers = arrays.iter().map(|(_, array)| npy_writer(array.untyped())).collect::<Result<Vec<_>>>()?;
    save(path.as_ref(), |file| {
        let options =
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        let mut zip = ZipWriter::new_stream(file);
        for ((name, _), write) in arrays.iter().zip(writers) {
            zip.start_file(format!("{name}.npy"), options)?;
            write(&mut zip)?;
        }
        Ok(zip.finish().map(drop)?)
    })
}

pub(super) struct Archive {
    pub name: String,
    zip: ZipArchive<BufReader<File>>,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let zip = ZipArchive::new(open(path)?)
            .map_err(|cause| error!(Io, "{name} is not a valid .npz file: {cause}"))?;
        Ok(Self { name, zip })
    }

    /// The file that holds an array, whose name may end in `.npy` or not.
    pub fn find(&self, array: &str) -> Option<String> {
        [array.to_owned(), format!("{array}.npy")]
            .into_iter()
            .find(|file| self.zip.index_for_name(file).is_some())
    }

    /// Gives `read` an array's file, and a name for it in errors.
    pub fn read<R>(&mut self, array: &str, read: impl FnOnce(&mut dyn Read, &str) -> Result<R>) -> Result<R> {
        let file = self
            .find(array)
            .ok_or_else(|| error!(Io, "{} has no array {array:?}: it holds {}", self.name, self.listed()))?;
        let name = format!("{file} in {}", self.name);
        let mut member = self.zip.by_name(&file).map_err(|cause| unreadable(&name, cause))?;
        let result = read(&mut member, &name)?;
        // The checksum is compared only at the member's end.
        io::copy(&mut member, &mut io::sink()).map_err(|cause| unreadable(&name, cause))?;
        Ok(result)
    }

    fn listed(&self) -> String {
        let files = self.zip.file_names().flatten();
        let mut names: Vec<_> =
            files.map(|file| file.strip_suffix(".npy").unwrap_or(&file).to_owned()).collect();
        names.sort_unstable();
        match names.split_at(names.len().min(MAX_LISTED_NAMES)) {
            (all, []) => format!("{all:?}"),
            (first, rest) => format!("{first:?} and {} more", rest.len()),
        }
    }
}
