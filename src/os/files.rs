//! Files in directories that other users share.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;

/// Options that create a file for its owner alone, and refuse a symbolic link in its place.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    options
}
