//! Struct offsets and constants of each supported CPython release, made by `tools/layout.py`.

#![forbid(unsafe_code)]

include!(concat!(env!("OUT_DIR"), "/layout.rs"));

/// The table of one CPython release.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    version: &'static str,
    values: &'static [i64],
}

/// The value of each key on which all releases agree.
pub const SHARED: [Option<i64>; Key::ALL.len()] = {
    let mut shared = [None; Key::ALL.len()];
    let mut key = 0;
    while key < shared.len() {
        let value = RELEASES[0].values[key];
        let mut agreeing = 1;
        while agreeing < RELEASES.len() && RELEASES[agreeing].values[key] == value {
            agreeing += 1;
        }
        if agreeing == RELEASES.len() {
            shared[key] = Some(value);
        }
        key += 1;
    }
    shared
};

impl Layout {
    /// The table for a release such as `3.15.1`.
    pub fn for_version(version: &str) -> Option<&'static Layout> {
        RELEASES.iter().find(|layout| layout.version == version)
    }

    /// The table to try on a release: its own, or the newest for a later patch release of the same series.
    pub fn candidate_for(version: &str) -> Option<&'static Layout> {
        fn split(version: &str) -> Option<(&str, u32)> {
            let (series, patch) = version.rsplit_once('.')?;
            Some((series, patch.parse().ok()?))
        }
        let is_later = |newest: &&Layout| {
            split(version)
                .zip(split(newest.version))
                .is_some_and(|(given, known)| given.0 == known.0 && given.1 > known.1)
        };
        Layout::for_version(version).or(Some(Layout::newest()).filter(is_later))
    }

    pub fn newest() -> &'static Layout {
        &RELEASES[RELEASES.len() - 1]
    }

    pub fn version(&self) -> &'static str {
        self.version
    }

    #[inline]
    pub fn get(&self, key: Key) -> i64 {
        self.values[key as usize]
    }

    /// The position of one of a frame's pointer-sized members, in slots from its first local.
    pub fn frame_slot(&self, member: Key) -> i32 {
        ((self.get(member) - self.get(Key::_PyInterpreterFrame_localsplus)) / 8) as i32
    }

    /// The ints of which CPython keeps a single, immortal copy.
    pub fn small_ints(&self) -> std::ops::Range<i64> {
        -self.get(Key::_PY_NSMALLNEGINTS)..self.get(Key::_PY_NSMALLPOSINTS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_later_patch_release_borrows_a_table() {
        assert_eq!(Layout::candidate_for("3.15.0").map(Layout::version), Some("3.15.0"));
        assert_eq!(Layout::candidate_for("3.15.99"), Some(Layout::newest()));
        for other in ["3.14.99", "3.16.0", "3.15.0rc1", "3.15.99+", "3.15"] {
            assert_eq!(Layout::candidate_for(other), None, "{other}");
        }
    }
}
