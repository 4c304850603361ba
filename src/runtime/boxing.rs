//! Boxes for numbers. Making one cannot fail, since it may have been put off to where nothing can be raised.

use std::cell::Cell;

use super::{Runtime, reserve};
use crate::compiler::ir::Number;
use crate::cpython::{Gil, GilCell, ImmortalCell, Owned, boxes};

/// Room for a number that will never be freed. It tides compiled code over until it polls and raises.
#[cold]
fn rescue(gil: Gil) -> &'static ImmortalCell {
    // A static of its own, all zeros, takes no room in the library's file.
    static CELLS: GilCell<(Cell<usize>, [ImmortalCell; 1 << 14])> =
        GilCell::new((Cell::new(0), [const { ImmortalCell::empty() }; _]));
    let (used, cells) = CELLS.get(gil);
    reserve::raise_memory_error_soon();
    cells.get(used.replace(used.get() + 1)).unwrap_or_else(|| reserve::abort())
}

#[inline]
pub fn box_float(gil: Gil, value: f64) -> Owned {
    boxes::float(gil, value, rescue)
}

#[inline]
pub fn box_int(gil: Gil, value: i64) -> Owned {
    boxes::int(gil, value, &Runtime::get(gil).spares, rescue)
}

/// [`crate::compiler::codegen::Routine::BoxFloat`]
pub(super) unsafe extern "C" fn box_float_and_refill(bits: u64) -> Owned {
    // SAFETY: compiled code runs with the GIL.
    let gil = unsafe { Gil::assume() };
    boxes::refill(gil, Number::Float);
    box_float(gil, f64::from_bits(bits))
}

/// [`crate::compiler::codegen::Routine::BoxInt`]
pub(super) unsafe extern "C" fn box_int_and_refill(value: i64) -> Owned {
    // SAFETY: compiled code runs with the GIL.
    let gil = unsafe { Gil::assume() };
    boxes::refill(gil, Number::Int);
    box_int(gil, value)
}
