//! Regular expressions.

use crate::cpython::{Class, Gil, Owned, Pattern, Str};
use crate::runtime::Runtime;
use crate::runtime::patterns::Anchoring;

/// # Safety
///
/// The class is `re.Match`.
pub unsafe fn find_pattern(
    gil: Gil,
    class: Class,
    pattern: Pattern,
    text: Str,
    from: i64,
    to: i64,
    anchoring: i64,
) -> Option<Owned> {
    let anchoring =
        [Anchoring::Start, Anchoring::Whole, Anchoring::Anywhere].into_iter().find(|&it| it as i64 == anchoring)?;
    // SAFETY: by the contract.
    unsafe { Runtime::get(gil).patterns.find(class, pattern, text, [from, to], anchoring) }
}
