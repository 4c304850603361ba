//! Struct offsets and constants of each supported CPython release, made by `tools/layout`.

#![forbid(unsafe_code)]

include!(concat!(env!("OUT_DIR"), "/layout.rs"));

/// Where slots have no tags, a frame that compiled code is running has this in place of the depth of its stack. Such a
/// frame may show locals that it does not own.
pub const RUN_BY_COMPILED_CODE: i32 = -2;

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

    /// The tables to try on a release: its own, or else those of its series, nearest first.
    pub fn candidates_for(version: &str) -> Vec<&'static Layout> {
        fn split(version: &str) -> Option<(&str, u32)> {
            // A build from a branch, after its last release, has a plus sign.
            let (series, patch) = version.trim_end_matches('+').rsplit_once('.')?;
            Some((series, patch.parse().ok()?))
        }
        if let Some(own) = Layout::for_version(version) {
            return vec![own];
        }
        let distance = |layout: &Layout| {
            let (given, known) = split(version).zip(split(layout.version))?;
            (given.0 == known.0).then(|| given.1.abs_diff(known.1))
        };
        let mut candidates: Vec<_> = RELEASES.iter().filter(|layout| distance(layout).is_some()).collect();
        candidates.sort_by_key(|layout| distance(layout));
        candidates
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

    /// Whether this release has the member or the constant.
    #[inline]
    pub fn has(&self, key: Key) -> bool {
        self.get(key) != ABSENT
    }

    /// For one of the constants that say how the interpreter behaves.
    #[inline]
    pub fn holds(&self, key: Key) -> bool {
        self.get(key) != 0
    }

    /// Whether a frame's slot can hold a borrowed reference or an integer, marked in its low bits.
    #[inline]
    pub fn has_tags(&self) -> bool {
        self.holds(Key::Py_TAG_REFCNT)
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
    fn an_unknown_patch_release_borrows_the_tables_of_its_series() {
        let versions = |version| Layout::candidates_for(version).into_iter().map(Layout::version).collect::<Vec<_>>();
        assert_eq!(versions("3.15.0"), ["3.15.0"]);
        assert_eq!(versions("3.15.99")[0], Layout::newest().version());
        assert_eq!(versions("3.13.0+")[0], "3.13.0");
        assert!(versions("3.14.99").iter().all(|version| version.starts_with("3.14.")));
        for other in ["3.12.9", "3.16.0", "3.15.0rc1", "3.15"] {
            assert_eq!(versions(other), [""; 0], "{other}");
        }
    }
}
