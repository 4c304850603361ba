//! Making dates and spans of time.

use super::{Class, Owned};
use crate::cpython::imports;
use crate::cpython::memory::structs::{PyDateTime_Date, PyDateTime_Delta};

/// # Safety
///
/// The class is `date`, and the word is one of a valid date, as `dsl/dates.uops` describes it.
pub unsafe fn new_date(class: Class, word: i64) -> Option<Owned> {
    // SAFETY: by the contract. The word ends where the struct does.
    unsafe {
        let date = imports::PyType_GenericAlloc(class, 0)?;
        let members = date.get().0.ptr().cast::<PyDateTime_Date>().live();
        members.set(PyDateTime_Date::hashcode, -1);
        members.address_of(PyDateTime_Date::hastzinfo).cast().cell().set(word);
        Some(date)
    }
}

/// # Safety
///
/// The class is `timedelta`, and each part is within its range.
pub unsafe fn new_timedelta(class: Class, [days, seconds, microseconds]: [i32; 3]) -> Option<Owned> {
    if [days, seconds, microseconds] == [0; 3] {
        // CPython has only one of these.
        return imports::PyObject_CallNoArgs(*class);
    }
    // SAFETY: by the contract.
    unsafe {
        let delta = imports::PyType_GenericAlloc(class, 0)?;
        let members = delta.get().0.ptr().cast::<PyDateTime_Delta>().live();
        members.set(PyDateTime_Delta::hashcode, -1);
        members.set(PyDateTime_Delta::days, days);
        members.set(PyDateTime_Delta::seconds, seconds);
        members.set(PyDateTime_Delta::microseconds, microseconds);
        Some(delta)
    }
}
