//! The iterator that stands in for that of `finditer`, in a loop that lets nothing else have it.
//!
//! Like CPython's it calls something until that gives `None`, so the interpreter can go on with it. That is a C function
//! of ours, bound to a list which holds the search's state.

use super::Span;
use crate::cpython::{
    Callback, Class, Gil, Int, List, Match, Method, MethodDef, Obj, Owned, Pattern, Str, functions, imports, operations,
};
use crate::runtime::boxing::box_int;
use crate::runtime::{Runtime, helpers};
use crate::uops::Known;

/// Its items are `re.Match`, the pattern, the text, where the search has got to, and CPython's own iterator or `None`.
#[derive(Clone, Copy)]
pub struct Search(List);

const PROGRESS: usize = 3;
const DELEGATE: usize = 4;

fn search_function(gil: Gil) -> Option<Obj> {
    *Runtime::get(gil).search_function.get_or_init(|| {
        let function = imports::PyCMethod_New(MethodDef::of::<Search>(gil, c"search"), None, None, None);
        function.map(Owned::leak).or_else(|| (imports::PyErr_Clear(gil), None).1)
    })
}

impl Search {
    /// `class` is `re.Match`. It and the pattern's class are never freed.
    pub fn iterator(class: Class, pattern: Pattern, text: Str) -> Option<Owned> {
        let gil = class.gil();
        Runtime::get(gil).patterns.classes.get().is_none_or(|it| it == [class, pattern.class()]).then_some(())?;
        Runtime::get(gil).patterns.classes.set(Some([class, pattern.class()]));
        let state = helpers::list_with_room(gil, DELEGATE + 1)?;
        state.fill([*class, *pattern, *text, gil.none(), gil.none()].into_iter().map(Obj::new_ref));
        imports::PyCallIter_New(*functions::new_method(search_function(gil)?, **state)?, gil.none())
    }

    /// The search of an iterator that was made here.
    #[inline]
    pub fn of(iterator: Obj) -> Option<Search> {
        let mut callable = None;
        operations::traverse(iterator, |referent| callable = callable.or(referent.exactly::<Method>()));
        let own = Runtime::get(iterator.gil()).search_function.get().copied().flatten();
        callable.filter(|callable| Some(callable.function()) == own)?.receiver().exactly().map(Search)
    }

    /// The collector can lead the program to the list, so its items are checked.
    #[inline]
    fn parts(self) -> Option<(Class, Pattern, Str, Option<Span>)> {
        let &[class, pattern, text, progress, _] = self.0.items() else { return None };
        let classes = Runtime::get(class.gil())
            .patterns
            .classes
            .get()
            .filter(|it| *it[0] == class && it[1] == pattern.class())?;
        // SAFETY: it has the class of a pattern.
        let (class, pattern) = (classes[0], unsafe { pattern.cast::<Pattern>() });
        let span = progress.exactly().and_then(Int::value).map(|word| ((word >> 1) - (word & 1), word >> 1));
        let text = text.exactly::<Str>()?;
        let fits = span.is_none_or(|(start, end)| 0 <= start && end as usize <= text.len());
        fits.then(|| (class, pattern, text, span.map(|(start, end)| (start as usize, end as usize))))
    }

    /// The next match or Python's `None`, unless the work is left to CPython. It changes nothing.
    #[inline]
    pub fn coming(self) -> Option<Owned> {
        let (class, pattern, text, span) = self.parts().filter(|_| self.0.items()[DELEGATE].is(Known::None))?;
        let (from, must_advance) = span.map_or((0, false), |(start, end)| (end, start == end));
        // SAFETY: `parts` has checked the class.
        unsafe { Runtime::get(class.gil()).patterns.find_from(class, pattern, text, from, must_advance) }
    }

    /// Moves past a match. What is kept is its end, and in the lowest bit whether it has any characters.
    #[inline]
    pub fn pass(self, found: Match) {
        let (start, end) = found.span();
        drop(self.0.cells()[PROGRESS].replace(Some(box_int(found.gil(), end << 1 | i64::from(start != end)))));
    }

    /// CPython's iterator, brought to where this search is.
    fn delegate(self) -> Option<Owned> {
        let (_, pattern, text, span) = self.parts()?;
        if !self.0.items()[DELEGATE].is(Known::None) {
            return Some(self.0.items()[DELEGATE].new_ref());
        }
        let (pattern, text) = (pattern.new_ref(), text.new_ref());
        let delegate = pattern.attribute(c"finditer")?.call(&[*text], None)?;
        // No two matches agree in their end and in whether they are empty.
        while let Some((start, end)) = span {
            // SAFETY: it is an iterator.
            let skipped = unsafe { operations::next(*delegate) }?;
            let (first, last) = skipped.downcast::<Match>()?.span();
            if last as usize == end && (first == last) == (start == end) {
                break;
            }
        }
        drop(self.0.cells().get(DELEGATE)?.replace(Some(delegate.new_ref())));
        Some(delegate)
    }
}

impl Callback for Search {
    fn call(_: Gil, args: &[Obj]) -> Option<Owned> {
        let search = Search(args.first()?.exactly()?);
        if let Some(found) = search.coming() {
            found.downcast().into_iter().for_each(|found| search.pass(found));
            return Some(found);
        }
        // The iterator takes a `StopIteration` for its end too.
        search.delegate()?.attribute(c"__next__")?.call(&[], None)
    }
}
