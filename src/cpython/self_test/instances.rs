//! The values that lie inside an instance, and what lies before it.

use super::{Table, Verdict, expect, made, two_three_seven};
use crate::cpython::{Class, Gil, Str, imports};
use crate::layout::Key::*;

/// It takes a class that every process has, since a new one would show among the subclasses of `object`.
pub(super) fn check(gil: Gil, table: Table) -> Verdict {
    const WHAT: &str = "instances";
    // SAFETY: the name is a C string.
    let module = made(gil, unsafe { imports::PyImport_ImportModule(c"_frozen_importlib".as_ptr()) })?;
    let class = made(gil, module.attribute(c"ModuleSpec"))?.downcast::<Class>().ok_or(WHAT)?;
    let flags = table.of(Py_TPFLAGS_INLINE_VALUES) | table.of(Py_TPFLAGS_MANAGED_DICT);
    expect(WHAT, table.read::<i64>(*class, PyTypeObject_tp_flags) & flags == flags)?;
    expect(WHAT, table.has(*class, PyTypeObject_tp_weaklistoffset, table.of(MANAGED_WEAKREF_OFFSET)))?;

    // SAFETY: an instance without attributes is whole.
    let instance = made(gil, unsafe { imports::PyType_GenericAlloc(class, 0) })?;
    let [two, three, _] = two_three_seven(gil);
    for (name, value) in [("loader", two), ("name", three)] {
        let status = imports::PyObject_GenericSetAttr(*instance, **made(gil, Str::intern(gil, name))?, Some(value));
        made(gil, (status == 0).then_some(()))?;
    }
    let values = instance.address() + class.instance_size() as usize;
    let (first, capacity) = (table.at(values, PyDictValues_values), table.read::<u8>(values, PyDictValues_capacity));
    let has_room = class.shared_keys().is_some_and(|keys| i64::from(capacity) >= keys.entry_count().max(2));
    let header = [(PyDictValues_size, 2_u8), (PyDictValues_embedded, 1), (PyDictValues_valid, 1)];
    expect(WHAT, has_room && header.into_iter().all(|(member, value)| table.has(values, member, value)))?;
    let order: [u8; 2] = Table::at_address(first + 8 * usize::from(capacity));
    let value = |index: u8| (index < capacity).then(|| Table::at_address(first + 8 * usize::from(index)));
    expect(WHAT, order.map(value) == [two, three].map(|value| Some(value.address())))?;

    let dict = made(gil, imports::PyObject_GenericGetDict(*instance, 0))?;
    expect(
        WHAT,
        table.holds(*instance, &[(MANAGED_DICT_OFFSET, *dict)]) && table.has(*dict, PyDictObject_ma_values, values),
    )
}
