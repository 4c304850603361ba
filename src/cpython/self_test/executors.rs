//! Executors, by showing imitations to the functions of CPython's that take one.

use super::{Table, Verdict, call_method, expect};
use crate::cpython::bytecode::CodeUnit;
use crate::cpython::executors::{Site, site_entry};
use crate::cpython::frame::{Frame, Thread};
use crate::cpython::object::Obj;
use crate::cpython::sys::{Ptr, find_symbol, imports};
use crate::layout::Key::*;
use crate::uops::Known;

imports! {
    fn _Py_ExecutorDetach(executor: Ptr);
}

/// Room for any of the structs, were it to grow.
type Imitation = [usize; 64];

fn address(imitation: &mut Imitation) -> Ptr {
    Ptr(imitation.as_mut_ptr() as usize)
}

pub(super) fn check(table: Table) -> Verdict {
    let classes = call_method(Known::Object.into(), c"__subclasses__")?;
    let is_executor = |class: &&Obj| table.read::<Ptr>(***class, PyTypeObject_tp_name).c_string() == c"uop_executor";
    let class = classes.0.list_items().iter().find(is_executor);
    let exits = table.of(_PyExecutorObject_exits);
    expect("executors", class.is_some_and(|class| table.has(**class, PyTypeObject_tp_basicsize, exits)))?;
    expect("executors", is_detached(table))?;
    expect("how executors are called", is_called(table))
}

/// Detaching puts the executor's opcode and oparg back at its index in its code, and clears its slot.
fn is_detached(table: Table) -> bool {
    let mut memory: [Imitation; 3] = [[0; _]; _];
    let [code, array, executor] = memory.each_mut().map(address);
    let (index, slot) = (3, table.at(array, _PyExecutorArray_executors));
    let instruction = table.at(code, PyCodeObject_co_code_adaptive).offset(2 * index);
    instruction.write(CodeUnit { opcode: table.of(op_ENTER_EXECUTOR) as u8, oparg: 0 });
    table.at(code, PyCodeObject_co_executors).write(array);
    slot.write(executor);
    table.at(executor, PyObject_ob_refcnt).write(2_u32);
    table.at(executor, _PyExecutorObject_vm_data_opcode).write(table.of(op_RESUME) as u8);
    table.at(executor, _PyExecutorObject_vm_data_oparg).write(7_u8);
    table.at(executor, _PyExecutorObject_vm_data_index).write(index as i32);
    table.at(executor, _PyExecutorObject_vm_data_code).write(code);
    _Py_ExecutorDetach(executor);
    instruction.read::<[u8; 2]>() == [table.of(op_RESUME) as u8, 7] && slot.read::<Ptr>().is_null()
}

site_entry!(right_entry => echo);
site_entry!(wrong_entry => refuse);

/// Gives back the executor, if the other arguments are 1, 2 and 3.
extern "C" fn echo(site: Site, frame: Frame, stack_pointer: Ptr, thread: Thread) -> Ptr {
    if [*frame, stack_pointer, *thread] == [1, 2, 3].map(Ptr) { Ptr(site.address()) } else { Ptr::NULL }
}

extern "C" fn refuse(_: Site, _: Frame, _: Ptr, _: Thread) -> Ptr {
    Ptr::NULL
}

/// Tries the place of `jit_code`, and the registers in which our entry stub expects its arguments.
fn is_called(table: Table) -> bool {
    // Not every build exports it.
    let Some(enter) = find_symbol("_PyJIT_Entry") else { return true };
    let mut memory: Imitation = [wrong_entry as *const () as usize; _];
    let executor = address(&mut memory);
    table.at(executor, _PyExecutorObject_jit_code).write(right_entry as *const () as usize);
    enter.function::<extern "C" fn(Ptr, Ptr, Ptr, Ptr) -> Ptr>()(executor, Ptr(1), Ptr(2), Ptr(3)) == executor
}
