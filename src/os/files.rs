//! Files in directories that other users share, and files that must be whole whenever the process is killed.

use std::ffi::{CStr, OsString};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::thread::with_signals_blocked;

/// Options that create a file for its owner alone, and refuse a symbolic link in its place.
pub fn private() -> OpenOptions {
    let mut options = private_through_links();
    options.custom_flags(libc::O_NOFOLLOW);
    options
}

/// As [`private`], for a path that the user has named.
pub fn private_through_links() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).mode(0o600);
    options
}

/// Adds to a file that exists, and keeps no descriptor. A signal handler may call it.
pub fn append(path: &CStr, bytes: &[u8]) -> io::Result<()> {
    let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_NOFOLLOW | libc::O_CLOEXEC;
    // SAFETY: the path is a C string.
    match unsafe { libc::open(path.as_ptr(), flags) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new.
        descriptor => unsafe { File::from_raw_fd(descriptor) }.write_all(bytes),
    }
}

/// Gives new content to `file`, which is open at `path` and locked. It keeps its owner and its permissions.
///
/// Another file is put in its place, so that no reader finds a part of the content. Where that cannot be done, as for a
/// file that is mounted into a container, it is overwritten.
pub fn replace_content(path: &Path, file: &File, bytes: &[u8]) -> io::Result<()> {
    let (path, old) = (fs::canonicalize(path)?, file.metadata()?);
    let draft = path.with_file_name(OsString::from_iter([
        ".".as_ref(),
        path.file_name().unwrap_or_default(),
        ".draft".as_ref(),
    ]));
    let by_draft = || {
        let _ = fs::remove_file(&draft);
        let mut new = private().write(true).create_new(true).open(&draft)?;
        let made = new.metadata()?;
        if (made.uid(), made.gid()) != (old.uid(), old.gid()) {
            std::os::unix::fs::fchown(&new, Some(old.uid()), Some(old.gid()))?;
        }
        new.set_permissions(old.permissions())?;
        new.write_all(bytes)?;
        fs::rename(&draft, &path)
    };
    // A signal that ended the process now would leave the draft behind.
    with_signals_blocked(|| {
        by_draft().or_else(|_| {
            let _ = fs::remove_file(&draft);
            file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64))
        })
    })
}
