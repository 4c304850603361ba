//! The headers by which the collector links the objects that it tracks.

use std::cell::UnsafeCell;

use crate::cpython::memory::structs::{PyGC_Head, PyTypeObject};
use crate::cpython::memory::{Ptr, view};
use crate::cpython::{Obj, c, imports};
use crate::layout::Key;

view! {
    /// The header of an object, or the head of a [`Ring`].
    ///
    /// While a collection examines the object, its header is *counted*: a number of references takes the place of the link
    /// to the previous one.
    pub(super) struct Link(PyGC_Head);
}

fn address_bits() -> u64 {
    c(Key::_PyGC_PREV_MASK) as u64
}

fn counted_bit() -> u64 {
    c(Key::_PyGC_PREV_MASK_COLLECTING) as u64
}

fn count_shift() -> u32 {
    address_bits().trailing_zeros()
}

impl Link {
    /// # Safety
    ///
    /// There is a header at the address.
    #[inline(always)]
    pub unsafe fn at(address: usize) -> Link {
        // SAFETY: by the contract.
        Link(unsafe { Ptr::at(address).live() })
    }

    /// The object's header, if it is in a ring.
    pub fn tracked(object: Obj) -> Option<Link> {
        // SAFETY: an object that is tracked has a header.
        (imports::PyObject_GC_IsTracked(object) != 0)
            .then(|| unsafe { Link::at(object.address() - c(Key::sizeof_PyGC_Head) as usize) })
    }

    /// The object's header, if it has one and that is counted.
    #[inline(always)]
    pub fn counted(object: Obj) -> Option<Link> {
        let class = object.class();
        let has_header = class.has_flag(Key::Py_TPFLAGS_HAVE_GC)
            && (class.0.get(PyTypeObject::tp_is_gc).is_null() || imports::PyObject_IS_GC(object) != 0);
        // SAFETY: it has just been checked.
        has_header
            .then(|| unsafe { Link::at(object.address() - c(Key::sizeof_PyGC_Head) as usize) })
            .filter(|link| link.is_counted())
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.ptr().address()
    }

    /// # Safety
    ///
    /// It is not the head of a ring.
    #[inline(always)]
    pub unsafe fn object(self) -> Obj {
        // SAFETY: by the contract.
        unsafe { Obj::at(self.0.ptr().nth(1).address()) }
    }

    /// # Safety
    ///
    /// It is in a ring.
    #[inline(always)]
    pub unsafe fn next(self) -> Link {
        // SAFETY: by the contract.
        unsafe { Link::at(self.0.get(PyGC_Head::_gc_next) as usize) }
    }

    /// # Safety
    ///
    /// It is in a ring, and is not counted.
    #[inline(always)]
    pub unsafe fn previous(self) -> Link {
        // SAFETY: by the contract.
        unsafe { Link::at((self.0.get(PyGC_Head::_gc_prev) & address_bits()) as usize) }
    }

    #[inline(always)]
    pub fn set_next(self, next: Link) {
        self.0.set(PyGC_Head::_gc_next, next.address() as u64);
    }

    /// Ends its being counted.
    #[inline(always)]
    pub fn set_previous(self, previous: Link) {
        self.set_previous_word(previous.address() as u64);
    }

    #[inline(always)]
    fn set_previous_word(self, word: u64) {
        self.0.cell(PyGC_Head::_gc_prev).update(|old| old & c(Key::_PyGC_PREV_MASK_FINALIZED) as u64 | word);
    }

    #[inline(always)]
    fn join(self, next: Link) {
        self.set_next(next);
        next.set_previous(self);
    }

    #[inline(always)]
    pub fn is_counted(self) -> bool {
        self.0.get(PyGC_Head::_gc_prev) & counted_bit() != 0
    }

    #[inline(always)]
    pub fn count(self) -> u64 {
        self.0.get(PyGC_Head::_gc_prev) >> count_shift()
    }

    #[inline(always)]
    pub fn set_count(self, count: u64) {
        self.set_previous_word(count << count_shift() | counted_bit());
    }

    /// Sets the count to that of the object's references.
    ///
    /// # Safety
    ///
    /// As for [`Link::object`].
    #[inline(always)]
    pub unsafe fn count_references(self) {
        // SAFETY: by the contract.
        self.set_count(u64::from(unsafe { self.object() }.refcount() as u32));
    }

    /// A counted header that is in no ring for the moment may link to itself, as a mark.
    #[inline(always)]
    pub fn links_to_itself(self) -> bool {
        self.0.get(PyGC_Head::_gc_next) == self.address() as u64
    }

    /// Lets the collector call the object's finalizer again.
    pub fn forget_finalization(self) {
        self.0.cell(PyGC_Head::_gc_prev).update(|word| word & !c(Key::_PyGC_PREV_MASK_FINALIZED) as u64);
    }

    /// # Safety
    ///
    /// It is in a ring whose members have both their links.
    pub unsafe fn unlink(self) {
        // SAFETY: by the contract.
        unsafe { self.previous().join(self.next()) }
    }

    /// # Safety
    ///
    /// The two differ, and each is in a ring whose members have both their links.
    pub unsafe fn move_before(self, next: Link) {
        // SAFETY: by the contract.
        unsafe {
            self.unlink();
            next.previous().join(self);
        }
        self.join(next);
    }
}

/// Room for the head of a ring.
#[derive(Default)]
pub(super) struct Head(UnsafeCell<[u64; 2]>);

impl Head {
    /// # Safety
    ///
    /// The head stays where it is while the ring is in use, which starts with [`Ring::forget_members`].
    pub unsafe fn ring(&self) -> Ring {
        debug_assert_eq!(size_of::<Head>() as i64, c(Key::sizeof_PyGC_Head));
        // SAFETY: by the contract.
        Ring(unsafe { Link::at(self.0.get() as usize) })
    }
}

/// A circular list, by its head. The head is never counted, so it always has both links.
#[derive(Clone, Copy)]
pub(super) struct Ring(pub Link);

impl Ring {
    /// An empty one that lasts for good.
    pub fn new() -> Ring {
        // SAFETY: it is never freed.
        let ring = unsafe { Box::leak(Box::<Head>::default()).ring() };
        ring.forget_members();
        ring
    }

    /// It is the head if the ring is empty.
    #[inline(always)]
    pub fn first(self) -> Link {
        // SAFETY: the head is in its ring.
        unsafe { self.0.next() }
    }

    #[inline(always)]
    pub fn last(self) -> Link {
        // SAFETY: the head is in its ring, and is not counted.
        unsafe { self.0.previous() }
    }

    /// The members may be counted. Each can be put in another ring when it is given.
    pub fn members(self) -> impl Iterator<Item = Link> {
        let mut next = self.first();
        std::iter::from_fn(move || {
            let member = Some(next).filter(|&link| link != self.0)?;
            // SAFETY: it has not been given yet, so it is still in the ring.
            next = unsafe { member.next() };
            Some(member)
        })
    }

    pub fn forget_members(self) {
        self.0.join(self.0);
    }

    /// Whatever ring the header was in must forget it.
    #[inline(always)]
    pub fn push(self, link: Link) {
        self.last().join(link);
        link.join(self.0);
    }

    #[inline(always)]
    pub fn push_counted(self, link: Link, count: u64) {
        self.push(link);
        link.set_count(count);
    }

    /// Moves the members of the other that follow this one to the end of this ring.
    ///
    /// # Safety
    ///
    /// It is in the other ring. No member of either is counted.
    pub unsafe fn append_after(self, other: Ring, member: Link) {
        if other.last() != member {
            // SAFETY: by the contract.
            self.last().join(unsafe { member.next() });
            other.last().join(self.0);
            member.join(other.0);
        }
    }

    /// Moves all members of the other to the end of this one. None of them is counted.
    pub fn append(self, other: Ring) {
        // SAFETY: the head is in its ring.
        unsafe { self.append_after(other, other.0) }
    }
}
