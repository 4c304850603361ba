//! How much the recorder puts into one trace.

use super::options::Options;

/// The special forms of one instruction that are recorded before only the general one is left.
pub const MAX_SPECIAL_FORMS: usize = 5;
/// A larger function with a loop is worth a region of its own, which all its callers share.
const MAX_INLINED_LOOP_SIZE: u32 = 48;
const MAX_RECURSIVE_SIZE: u32 = 64;

/// What is known of a function at the moment it is called.
#[derive(Clone, Copy, Debug, Default)]
pub struct Callee {
    pub instructions: u32,
    pub has_loop: bool,
    /// Compiled code has been seen to leave in the middle of it, for a reason that recording cannot cure.
    pub leaves: bool,
    /// How many of the frames that it would be inlined into run the same code.
    pub recursion: u32,
    /// One if the caller is the region's own function.
    pub depth: u32,
}

pub fn inlines(options: &Options, callee: Callee, steps_so_far: usize) -> bool {
    // Callers that have grown large take in only what is cheaper than a call.
    let crowding = (4 * steps_so_far / options.max_trace_length as usize * 3).min(31);
    let limit = if callee.has_loop { MAX_INLINED_LOOP_SIZE } else { u32::MAX }.min(options.max_inline_size >> crowding);
    // Each level of recursion that is inlined multiplies the code, and spares the leaves of the call tree a frame.
    let limit = match callee.recursion {
        0 => limit,
        1..=2 if !callee.has_loop => limit.min(MAX_RECURSIVE_SIZE / callee.recursion),
        _ => 0,
    };
    !callee.leaves && callee.depth <= options.max_inline_depth && callee.instructions <= limit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_callees_are_inlined_unless_something_speaks_against_it() {
        let options = Options::default();
        let small = Callee { instructions: 60, depth: 1, ..Callee::default() };
        assert!(inlines(&options, small, 0));
        assert!(!inlines(&options, small, options.max_trace_length as usize / 2));
        assert!(!inlines(&options, Callee { has_loop: true, ..small }, 0));
        assert!(!inlines(&options, Callee { leaves: true, ..small }, 0));
        assert!(!inlines(&options, Callee { recursion: 3, ..small }, 0));
        assert!(!inlines(&options, Callee { depth: options.max_inline_depth + 1, ..small }, 0));
    }
}
