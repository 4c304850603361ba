//! The matches of regular expressions.

use super::collector;
use crate::cpython::memory::structs::Match;
use crate::cpython::memory::{Presents, Ptr};
use crate::cpython::{Class, Owned, Pattern, Str, imports};

impl Pattern {
    /// It raises nothing. If there is no memory, CPython will find that out for itself.
    ///
    /// # Safety
    ///
    /// `class` is `re.Match`. There are two marks for each group and for the whole, which are in the text or both -1.
    #[inline]
    pub unsafe fn new_match(
        self,
        class: Class,
        text: Str,
        [from, to]: [usize; 2],
        marks: &[i64],
        last: i64,
    ) -> Option<Owned> {
        // SAFETY: by the contract. The collector hears of the match once it is whole.
        unsafe {
            let Some(found) = imports::_PyObject_GC_NewVar(class, marks.len()) else {
                imports::PyErr_Clear(self.gil());
                return None;
            };
            let members = found.get().0.ptr().cast::<Match>().live();
            members.set(Match::text, (*text).new_ref().leak().to_c());
            members.set(Match::pattern, (*self).new_ref().leak().to_c());
            members.set(Match::spans, Ptr::NULL);
            members.set(Match::from, from as i64);
            members.set(Match::to, to as i64);
            members.set(Match::last, last);
            members.set(Match::groups, marks.len() as i64 / 2);
            let first = members.address_of(Match::marks).cast::<i64>();
            marks.iter().zip(0..).for_each(|(&mark, index)| first.offset(index).cell().set(mark));
            collector::track(*found);
            Some(found)
        }
    }
}
