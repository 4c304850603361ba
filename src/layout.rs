//! Struct offsets and constants of each supported CPython release, made by `tools/layout.py`.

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

    /// Whether two releases differ in nothing that we use but their version numbers.
    pub fn is_equivalent_to(&self, other: &Layout) -> bool {
        Key::ALL.iter().all(|&key| key == Key::PY_VERSION_HEX || self.get(key) == other.get(key))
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
