//! How much memory and how many descriptors the process is using, beside what it may have.
//!
//! The figures come from files, which are open only for the length of a call.

use std::fs;
use std::path::Path;

use super::limits;

/// An amount that is in use, and the most that can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub used: u64,
    pub limit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// In bytes.
    pub resident: Share,
    /// In bytes of address space.
    pub mapped: Share,
    /// They are counted only up to [`MOST_DESCRIPTORS_COUNTED`].
    pub descriptors: Share,
}

pub const MOST_DESCRIPTORS_COUNTED: u64 = 256;

/// `memory` is from [`physical_memory`]. `None` if there is no `/proc`, or no descriptor to read it with.
pub fn usage(memory: u64) -> Option<Usage> {
    let sizes = fs::read_to_string("/proc/self/statm").ok()?;
    let mut sizes = sizes.split(' ').map(|pages| Some(pages.parse::<u64>().ok()? * configured(libc::_SC_PAGESIZE)));
    let (mapped, resident) = (sizes.next()??, sizes.next()??);
    // One of the entries is the listing's own descriptor.
    let open = fs::read_dir("/proc/self/fd").ok()?.skip(1).take(MOST_DESCRIPTORS_COUNTED as usize).count();
    Some(Usage {
        resident: Share { used: resident, limit: memory },
        mapped: Share { used: mapped, limit: limits::memory() as u64 },
        descriptors: Share { used: open as u64, limit: limits::descriptors() },
    })
}

/// The bytes that the machine has, or that the process's control group may have if those are fewer.
pub fn physical_memory() -> u64 {
    let installed = configured(libc::_SC_PHYS_PAGES) * configured(libc::_SC_PAGESIZE);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    group_limit(Path::new("/sys/fs/cgroup"), &groups).map_or(installed, |limit| limit.min(installed))
}

/// The lowest limit on any of the `groups` or on a group above it. A container may see its own group as the `root`.
fn group_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (folder, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(folder.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit).min()
}

fn configured(name: libc::c_int) -> u64 {
    // SAFETY: the call takes any number.
    unsafe { libc::sysconf(name) }.max(0) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_counts() {
        let root = std::env::temp_dir().join(format!("uoplift-groups-{}", std::process::id()));
        let files = [
            ("jobs/memory.max", "5000\n"),
            ("jobs/ours/memory.max", "max\n"),
            ("others/memory.max", "10\n"),
            ("memory/memory.limit_in_bytes", "7000\n"),
        ];
        for (name, text) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        }
        let groups = ["0::/jobs/ours\n", "4:memory:/unseen\n1:cpu:/others\n0::/\n", "0::/\n", "nonsense"];
        let limits = groups.map(|groups| group_limit(&root, groups));
        fs::remove_dir_all(&root).unwrap();
        assert_eq!(limits, [Some(5000), Some(7000), None, None]);
    }

    #[test]
    fn what_is_held_is_counted() {
        let files: Vec<_> = (0..20).map(|_| fs::File::open("/dev/null").unwrap()).collect();
        let bytes = std::hint::black_box(vec![1_u8; 32 << 20]);
        let Usage { resident, mapped, descriptors } = usage(physical_memory()).unwrap();
        assert!((files.len() as u64..descriptors.limit).contains(&descriptors.used));
        assert!(bytes.len() as u64 <= resident.used && resident.used <= mapped.used.min(resident.limit));
    }
}
