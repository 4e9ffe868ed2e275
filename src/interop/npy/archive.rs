//! `.npz` archives: zip files of `.npy` files. `npyz`'s own wrapper would parse a header unchecked, so
//! this uses the zip reader under it.

use std::io;
use std::panic::catch_unwind;
use std::path::Path;

use npyz::npz::{array_name_from_file_name, file_name_from_array_name};
use zip::ZipArchive;

use super::read::{Contents, Shapes, open};
use crate::dtype::DType;
use crate::error::{Result, error};

const MAX_LISTED_NAMES: usize = 50;

pub(super) fn load(path: &Path, name: &str, dtype: DType) -> Result<Contents> {
    // `zip` panics on a member whose records disagree about its encryption.
    catch_unwind(|| read_member(path, name, dtype))
        .unwrap_or_else(|_| Err(error!(Io, "{} is not a valid .npz file", path.display())))
}

fn read_member(path: &Path, name: &str, dtype: DType) -> Result<Contents> {
    let shown = path.display();
    let mut archive = ZipArchive::new(open(path)?)
        .map_err(|cause| error!(Io, "{shown} is not a valid .npz file: {cause}"))?;
    let file_name = [name.to_owned(), file_name_from_array_name(name)]
        .into_iter()
        .find(|wanted| archive.file_names().any(|found| found == wanted))
        .ok_or_else(|| {
            error!(Io, "{shown} has no array {name:?}: it holds {}", listed(archive.file_names()))
        })?;

    let name = format!("{file_name} in {shown}");
    let unreadable = |cause: io::Error| error!(Io, "cannot read {name}: {cause}");
    let mut member = archive.by_name(&file_name).map_err(|cause| unreadable(cause.into()))?;
    let contents = Contents::read(&mut member, &name, dtype, Shapes::Any)?;
    // The checksum is compared only at the member's end.
    io::copy(&mut member, &mut io::sink()).map_err(unreadable)?;
    Ok(contents)
}

fn listed<'a>(file_names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<_> = file_names.map(|file| array_name_from_file_name(file).unwrap_or(file)).collect();
    names.sort_unstable();
    match names.split_at(names.len().min(MAX_LISTED_NAMES)) {
        (all, []) => format!("{all:?}"),
        (first, rest) => format!("{first:?} and {} more", rest.len()),
    }
}
