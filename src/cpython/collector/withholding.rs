//! Sparing CPython its passes over garbage that it has nothing to do with.
//!
//! Once garbage is found, CPython goes through it about ten times to deal with weak references and finalizers, and to see
//! whether those have revived anything. Most objects have neither, so they are withheld until they are to be cleared. They
//! then go back between the others in their old order. They are also back for the one pass that calls finalizers, since one
//! finalizer can give another object one.

use std::collections::TryReserveError;

use super::links::{Head, Link, Ring};
use crate::cpython::{Obj, imports};
use crate::uops::Known;

/// Objects that follow each other in the garbage: one that CPython has, and then those that are withheld.
struct Run {
    /// It may have been freed since. The first run has none.
    leader: Option<Link>,
    followers: Head,
}

pub(super) struct Withheld {
    /// They never move, since their members link to them.
    runs: Vec<Run>,
    len: usize,
}

impl Withheld {
    pub fn with_room_for(objects: usize) -> Result<Withheld, TryReserveError> {
        let mut withheld = Withheld { runs: Vec::new(), len: 0 };
        withheld.runs.try_reserve_exact(objects + 1)?;
        withheld.start_run(None);
        Ok(withheld)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    fn start_run(&mut self, leader: Option<Link>) {
        assert!(self.runs.len() < self.runs.capacity());
        self.runs.push(Run { leader, followers: Head::default() });
        self.last_followers().forget_members();
    }

    fn last_followers(&self) -> Ring {
        // SAFETY: the run stays where it is, and `restore` empties the ring.
        unsafe { self.runs.last().expect("there is a first run").followers.ring() }
    }

    /// Takes the next object of the garbage, unless CPython must have it.
    #[inline]
    pub fn takes(&mut self, link: Link, object: Obj) -> bool {
        let is_plain = !(object.class().has_finalizer() || object.has_weak_references() || is_weak_reference(object));
        if is_plain {
            self.last_followers().push(link);
            self.len += 1;
        } else {
            self.start_run(Some(link));
        }
        is_plain
    }

    /// Adds them to a ring that holds what is left of CPython's part.
    pub fn restore(self, ring: Ring) {
        let mut leaders = ring.members().peekable();
        ring.forget_members();
        for run in &self.runs {
            leaders.next_if(|&link| Some(link) == run.leader).inspect(|&link| ring.push(link));
            // SAFETY: as in `last_followers`.
            ring.append(unsafe { run.followers.ring() });
        }
        leaders.for_each(|link| ring.push(link));
    }
}

fn is_weak_reference(object: Obj) -> bool {
    let (class, gil) = (object.class(), object.gil());
    [imports::_PyWeakref_ProxyType(gil), imports::_PyWeakref_CallableProxyType(gil)].contains(&class)
        || class.is_subclass_of(gil.class(Known::WeakReference))
}
