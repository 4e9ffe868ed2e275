//! Every save replaces an old file only with a whole one.

use std::fs;
use std::path::Path;

use gpuvec::{Context, Device, ErrorKind, GpuCsr, GpuVec, Result, ShardedVec, Team};

use crate::support::*;

/// Member 0's part is a third of it.
const LEN: usize = 3 * TILE;

fn host() -> Context {
    Context::on(&Device::host()).unwrap()
}

fn values() -> GpuVec<f32> {
    GpuVec::iota(&host(), LEN)
}

type Save = fn(&Path) -> Result<()>;

const SAVES: [Save; 6] = [
    |path| values().save_npy(path),
    |path| values().reshape([3, TILE]).save_npy(path),
    |path| {
        Team::run(&[host(), host(), host()], |team| ShardedVec::<f32>::iota(team, LEN).save_npy(path))
            .map(drop)
    },
    |path| values().save_matrix_market(path),
    |path| values().reshape([3, TILE]).save_matrix_market(path),
    |path| {
        let diagonal: Vec<_> = (0..LEN).map(|n| (n, n, 1)).collect();
        GpuCsr::from_triplets(&host(), [LEN, LEN], &diagonal)?.save_matrix_market(path)
    },
];

/// What a save writes to a new file.
fn contents(save: Save) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new");
    save(&path).unwrap();
    fs::read(path).unwrap()
}

fn files_beside(path: &Path) -> usize {
    fs::read_dir(path.parent().unwrap()).unwrap().count() - 1
}

#[test]
fn a_longer_file_is_replaced_and_no_draft_is_left() {
    for save in SAVES {
        with_file("old", vec![7; 100 * LEN], |path| {
            save(path).unwrap();
            assert!(fs::read(path).unwrap() == contents(save) && files_beside(path) == 0);
            assert_error(save(&path.with_file_name("missing").join("x")), ErrorKind::Io, &["missing"]);
            assert_error(save(path.parent().unwrap()), ErrorKind::Io, &["cannot write"]);
        });
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_full_disk_leaves_the_old_file_and_is_named_as_the_cause() {
        if child_role().is_none() {
            return drop(pass(&mut child("limited")));
        }
        // The last member's write fails, then all members' do, and then even the header's.
        for bytes in [150_001, 1001, 51] {
            let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
            // SAFETY: the calls only change this process's settings.
            unsafe {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
            }
            // The members race, so they have several tries.
            for save in SAVES.into_iter().chain([SAVES[2]; 10]) {
                with_file("old", "old", |path| {
                    assert_error(save(path), ErrorKind::Io, &["old: File too large"]);
                    assert_eq!((fs::read(path).unwrap(), files_beside(path)), (b"old".to_vec(), 0));
                });
            }
        }
        with_file("old.gz", "old", |path| {
            assert_error(values().slice(..9).save_matrix_market(path), ErrorKind::Io, &["File too large"]);
            assert_eq!(fs::read(path).unwrap(), b"old");
        });
    }

    #[test]
    fn links_and_permissions_stay() {
        for save in SAVES {
            let folder = tempfile::tempdir().unwrap();
            let [outer, inner, target, plain] =
                ["outer", "sub/inner", "sub/target", "plain"].map(|name| folder.path().join(name));
            fs::create_dir(folder.path().join("sub")).unwrap();
            symlink("sub/inner", &outer).unwrap();
            symlink("target", &inner).unwrap();
            let mode = |path: &Path| fs::metadata(path).unwrap().mode() & 0o777;

            // The links lead nowhere yet.
            save(&outer).unwrap();
            fs::write(&plain, "").unwrap();
            assert_eq!(mode(&target), mode(&plain));

            fs::write(&target, "old").unwrap();
            fs::set_permissions(&target, fs::Permissions::from_mode(0o606)).unwrap();
            // Only root can, and must then not take the file back.
            let _ = std::os::unix::fs::chown(&target, Some(1234), Some(1234));
            let owners = || fs::metadata(&target).map(|file| (file.uid(), file.gid())).unwrap();
            let before = owners();
            save(&outer).unwrap();
            assert!(outer.is_symlink() && inner.is_symlink() && fs::read(&target).unwrap() == contents(save));
            assert_eq!((mode(&target), owners(), files_beside(&target)), (0o606, before, 1));

            fs::remove_file(&target).unwrap();
            symlink("inner", &target).unwrap();
            assert_error(save(&outer), ErrorKind::Io, &["symbolic links"]);
        }
    }

    #[test]
    fn a_pipe_is_written_directly() {
        for save in SAVES {
            let folder = tempfile::tempdir().unwrap();
            let pipe = folder.path().join("pipe");
            let name = std::ffi::CString::new(pipe.to_str().unwrap()).unwrap();
            // SAFETY: the name is a C string.
            assert_eq!(unsafe { libc::mkfifo(name.as_ptr(), 0o600) }, 0);
            let path = pipe.clone();
            let reader = std::thread::spawn(move || fs::read(path).unwrap());
            save(&pipe).unwrap();
            assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
            assert!(reader.join().unwrap() == contents(save));
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn so_is_a_descriptor() {
        use std::io::Read;
        use std::os::fd::AsRawFd;
        for save in SAVES {
            let (mut file, mut written) = (tempfile::NamedTempFile::new().unwrap(), Vec::new());
            save(Path::new(&format!("/dev/fd/{}", file.as_raw_fd()))).unwrap();
            file.read_to_end(&mut written).unwrap();
            assert!(written == contents(save));
        }
    }
}
