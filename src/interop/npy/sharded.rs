//! One ordinary file, of which each member of a team reads or writes its own part.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use super::header;
use super::read::{Layout, Shapes};
use crate::interop::file::{Output, open, target_of, unwritable};
use crate::team::{Call, Post};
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
            let layout = Layout::read(&mut file, &name, &[T::DTYPE], Shapes::Vectors)?;
            let len = layout.shape.count();
            Self::from_local(
                team,
                len,
                layout
                    .read_part(team.context(), file, &name, team.range(len))?
                    .upload(team.context())?
                    .flatten(),
            )
        });
        let text = loaded.as_ref().map_or("load_npy".into(), |loaded| loaded.describe("load_npy"));
        team.collective(text, |call| loaded?.result_of(call))
    }

    /// Writes the file that [`GpuVec::save_npy`](crate::GpuVec::save_npy) would. An old one is
    /// [replaced](crate::manual::semantics#files) only once every part is on disk. For a pipe or a device,
    /// member 0 takes the parts in turn and writes them.
    ///
    /// # Errors
    ///
    /// As for a vector, or if [the collective call fails](Self#errors).
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let (team, path) = (self.team(), path.as_ref());
        let refused = |cause| unwritable(path, cause);
        // Outside the call, so that after a failure the draft stays until every member has stopped writing.
        let mut output = None;
        team.collective(self.describe("save_npy"), |call| {
            let (header, part) = (header::encode(T::DTYPE, &[self.len()])?, self.local().expr.to_bytes()?);
            let (start, own) = match team.rank() {
                0 => (0, [header, part]),
                _ => (header.len() + team.range(self.len()).start * size_of::<T>(), [Vec::new(), part]),
            };
            output = (team.rank() == 0).then(|| Output::begin(path)).transpose().map_err(refused)?;
            let draft = output.as_ref().and_then(|output| output.draft.as_ref()?.path.file_name()?.to_str());
            let draft = call.collect(Post::ToAll(draft.unwrap_or_default().into()))?;
            if draft.is_empty() {
                let stream = output.as_ref().map(|output| &output.file);
                write_in_turn(call, team, own, |bytes| {
                    stream.map_or(Ok(()), |mut stream| stream.write_all(bytes)).map_err(refused)
                })?;
            } else {
                write_at(path, &String::from_utf8_lossy(&draft), start as u64, &own).map_err(refused)?;
            }
            call.agree()?;
            output.take().map_or(Ok(()), Output::finish).map_err(refused)?;
            call.agree()
        })
    }
}

/// Writes to the draft beside the target of `path`, as this member sees that.
fn write_at(path: &Path, draft: &str, start: u64, pieces: &[Vec<u8>]) -> io::Result<()> {
    let target = target_of(path)?.unwrap_or_else(|| path.into());
    let mut file = open_shared(&target.with_file_name(draft))?;
    file.seek(SeekFrom::Start(start))?;
    pieces.iter().try_for_each(|piece| file.write_all(piece))?;
    file.sync_all()
}

/// Linux's NFS client widens a buffered write to whole pages, which can zero a neighbour's last bytes. It
/// leaves a synchronous write as it is.
fn open_shared(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_SYNC);
    options.write(true).open(path)
}

/// Sends each part to member 0, whose `write` gets the header and then the parts in their order.
fn write_in_turn(
    call: &mut Call<'_>,
    team: &Team,
    [header, mut part]: [Vec<u8>; 2],
    write: impl Fn(&[u8]) -> Result<()>,
) -> Result<()> {
    write(&header)?;
    for sender in 0..team.size() {
        let mut bodies = vec![Vec::new(); team.size()];
        if sender == team.rank() {
            bodies[0] = std::mem::take(&mut part);
        }
        write(&call.exchange(Post::ToEach(bodies))?[sender])?;
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::fd::AsRawFd;

    #[test]
    fn a_members_writes_are_synchronous() {
        let draft = tempfile::NamedTempFile::new().unwrap();
        let file = super::open_shared(draft.path()).unwrap();
        // SAFETY: the call only reads the flags of an open descriptor.
        let flags = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETFL) };
        assert_eq!(flags & libc::O_SYNC, libc::O_SYNC);
    }
}
