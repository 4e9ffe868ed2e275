//! `.npz` archives: zip files of `.npy` files.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use crate::error::{Result, error};
use crate::interop::file::{open, unreadable};

const MAX_LISTED_NAMES: usize = 50;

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
