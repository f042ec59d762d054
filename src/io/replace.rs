//! Replacing a file only once its new content is whole.
//!
//! The content goes to a file with no name, so a run that fails or is killed leaves nothing behind.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::stat::{Mode, umask};

pub struct Replacement {
    target: PathBuf,
    content: File,
}

impl Replacement {
    /// The file to write to, and what puts it in place. A device or a FIFO is written directly.
    pub fn open(path: &Path) -> io::Result<(File, Option<Replacement>)> {
        let special = fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
        let Some(target) = follow_links(path)?.filter(|_| !special) else {
            return Ok((File::options().append(true).open(path)?, None));
        };
        // A rename would get round a file's own protection.
        if target.exists() {
            File::options().write(true).open(&target)?;
        }
        let content = tempfile::tempfile_in(folder_of(&target))?;
        Ok((content.try_clone()?, Some(Replacement { target, content })))
    }

    pub fn commit(self) -> io::Result<()> {
        // The content needs a passing name for the rename; no signal may end the run in between.
        let blocked_before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let result = self.rename_into_place();
        blocked_before.thread_set_mask()?;
        result
    }

    fn rename_into_place(&self) -> io::Result<()> {
        let named = tempfile::Builder::new().make_in(folder_of(&self.target), |path| self.give_name(path))?;
        let permissions = match fs::metadata(&self.target) {
            Ok(old) => {
                // Only root may give a file away; for others it becomes their own.
                let _ = fchown(named.as_file(), Some(old.uid()), Some(old.gid()));
                old.permissions()
            }
            Err(_) => new_file_permissions(),
        };
        // Some file systems have no permissions to set.
        let _ = named.as_file().set_permissions(permissions);
        named.persist(&self.target)?;
        Ok(())
    }

    /// Links the content to `path` where the system can, and else copies it there.
    fn give_name(&self, path: &Path) -> io::Result<File> {
        #[cfg(target_os = "linux")]
        {
            use nix::fcntl::{AT_FDCWD, AtFlags};
            let open_file = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.content));
            if nix::unistd::linkat(AT_FDCWD, open_file.as_str(), AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW).is_ok() {
                return self.content.try_clone();
            }
        }
        let mut copy = File::create_new(path)?;
        let mut content = &self.content;
        if let Err(error) = content.rewind().and_then(|()| io::copy(&mut content, &mut copy)) {
            let _ = fs::remove_file(path);
            return Err(error);
        }
        Ok(copy)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where a chain of symbolic links ends, even if nothing is there yet. `None` for a name of an open
/// descriptor, such as `/dev/stdout`.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..40 {
        if path.starts_with("/proc") || path.starts_with("/dev/fd") {
            return Ok(None);
        }
        match fs::read_link(&path) {
            Ok(next) => path = folder_of(&path).join(next),
            Err(_) => return Ok(Some(path)),
        }
    }
    Err(nix::errno::Errno::ELOOP.into())
}

fn new_file_permissions() -> Permissions {
    // The mask can only be read by setting it.
    let mask = umask(Mode::empty());
    umask(mask);
    Permissions::from_mode(0o666 & !(mask.bits() as u32))
}
