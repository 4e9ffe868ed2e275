//! One ordinary file, of which each member of a team reads or writes its own part.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use super::read::{Layout, Shapes, open};
use super::write;
use crate::error::error;
use crate::team::Post;
use crate::{Element, Result, ShardedVec, Team};

/// With the `npy` feature. All members must see the same file.
impl<T: Element> ShardedVec<T> {
    /// As [`GpuVec::load_npy`](crate::GpuVec::load_npy). Each member reads only its own part, so the file
    /// may come from a team of any size.
    ///
    /// # Errors
    ///
    /// As for a vector, or if [the collective call fails](Self#errors).
    pub fn load_npy(team: &Team, path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let loaded = open(path.as_ref()).and_then(|mut file| {
            let layout = Layout::read(&mut file, &name, T::DTYPE, Shapes::Vectors)?;
            let len = layout.shape.count();
            Self::from_local(
                team,
                len,
                layout.read_part(file, &name, team.range(len))?.upload(team.context())?.flatten(),
            )
        });
        let text = loaded.as_ref().map_or("load_npy".into(), |loaded| loaded.describe("load_npy"));
        team.collective(text, |call| loaded.and_then(|loaded| call.agree().map(|()| loaded)))
    }

    /// Writes the file that [`GpuVec::save_npy`](crate::GpuVec::save_npy) would. It is written beside the
    /// path, and takes the place of an old one only once every part is on disk.
    ///
    /// # Errors
    ///
    /// As for a vector, or if [the collective call fails](Self#errors).
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let (team, path) = (self.team(), path.as_ref());
        let (folder, refused) = (path.parent().unwrap_or(path), |cause: io::Error| {
            error!(Io, "cannot write {}: {cause}", path.display())
        });
        team.collective(self.describe("save_npy"), |call| {
            let (header, part) = (write::header(T::DTYPE, self.len())?, self.local().expr.to_bytes()?);
            // Not `tempfile_in`, whose file only its owner could read.
            let create = || tempfile::Builder::new().make_in(folder, |path| File::create_new(path));
            let mut draft = (team.rank() == 0).then(create).transpose().map_err(refused)?;
            draft.iter_mut().try_for_each(|draft| draft.write_all(&header)).map_err(refused)?;
            let name =
                draft.as_ref().and_then(|draft| draft.path().file_name()?.to_str()).unwrap_or_default();
            let name = call.collect(Post::ToAll(name.into()))?;

            let write_part = |mut file: File| {
                file.seek(SeekFrom::Start(
                    (header.len() + team.range(self.len()).start * size_of::<T>()) as u64,
                ))?;
                file.write_all(&part).and_then(|()| file.sync_all())
            };
            File::options()
                .write(true)
                .open(folder.join(&*String::from_utf8_lossy(&name)))
                .and_then(write_part)
                .map_err(refused)?;
            call.agree()?;
            draft.map(|draft| draft.persist(path)).transpose().map_err(|cause| refused(cause.error))?;
            call.agree()
        })
    }
}
