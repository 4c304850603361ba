//! Executors, by showing imitations to the functions of CPython's that take one.

use super::{Table, Verdict, call_method, expect};
use crate::cpython::executor::site_entry;
use crate::cpython::memory::Ptr;
use crate::cpython::{Class, Gil, List, Obj, imports};
use crate::layout::Key::*;
use crate::uops::Known;

/// Room for any of the structs, were it to grow.
type Imitation = [usize; 64];

fn address(imitation: &mut Imitation) -> usize {
    imitation.as_mut_ptr() as usize
}

pub(super) fn check(gil: Gil, table: Table) -> Verdict {
    if !gil.interpreter().has_executors() {
        return Ok(());
    }
    let classes = call_method(gil.known(Known::Object), c"__subclasses__")?;
    let mut classes = classes.exactly().map_or(&[][..], List::items).iter().copied().filter_map(Obj::downcast::<Class>);
    let class = classes.find(|class| class.name() == c"uop_executor");
    let exits = table.of(_PyExecutorObject_exits);
    expect("executors", class.is_some_and(|class| table.has(*class, PyTypeObject_tp_basicsize, exits)))?;
    expect("executors", is_detached(table))?;
    expect("how executors are called", is_called(table))
}

/// Detaching puts the executor's opcode and oparg back at its index in its code, and clears its slot.
fn is_detached(table: Table) -> bool {
    let mut memory: [Imitation; 3] = [[0; _]; _];
    let [code, array, executor] = memory.each_mut().map(address);
    // Two bytes for each unit before the one that is replaced.
    let (index, shifted) = (3, code + 2 * 3);
    table.write(shifted, PyCodeObject_co_code_adaptive, [table.of(op_ENTER_EXECUTOR) as u8, 0]);
    table.write(code, PyCodeObject_co_executors, array);
    table.write(array, _PyExecutorArray_executors, executor);
    table.write(executor, PyObject_ob_refcnt, 2_u32);
    table.write(executor, _PyExecutorObject_vm_data_opcode, table.of(op_RESUME) as u8);
    table.write(executor, _PyExecutorObject_vm_data_oparg, 7_u8);
    table.write(executor, _PyExecutorObject_vm_data_index, index);
    table.write(executor, _PyExecutorObject_vm_data_code, code);
    // SAFETY: it touches only the members that have been set, in memory that has room wherever those really are.
    unsafe { imports::_Py_ExecutorDetach(Ptr::at(executor)) };
    table.has(shifted, PyCodeObject_co_code_adaptive, [table.of(op_RESUME) as u8, 7])
        && table.has(array, _PyExecutorArray_executors, 0_usize)
}

site_entry!(fn right_entry => echo);
site_entry!(fn wrong_entry => refuse);

/// Gives back the executor, if the other arguments are 1, 2 and 3.
extern "C" fn echo(executor: usize, frame: usize, stack_pointer: usize, thread: usize) -> usize {
    if [frame, stack_pointer, thread] == [1, 2, 3] { executor } else { 0 }
}

extern "C" fn refuse() -> usize {
    0
}

/// Tries the place of `jit_code`, and the registers in which our entry stub expects its arguments.
fn is_called(table: Table) -> bool {
    // Not every build exports it.
    let Some(enter) = imports::optional::_PyJIT_Entry() else { return true };
    let mut memory: Imitation = [wrong_entry as *const () as usize; _];
    let executor = address(&mut memory);
    table.write(executor, _PyExecutorObject_jit_code, right_entry as *const () as usize);
    // SAFETY: whichever word it takes for the code is one of the two entries, and those follow no pointer.
    unsafe { enter(executor, 1, 2, 3) == executor }
}
