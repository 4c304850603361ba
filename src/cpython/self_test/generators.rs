//! A generator's states, its frame and the tags in its slots, by stepping one.

use super::{Table, Verdict, call, call_method, expect, with_function};
use crate::cpython::{Function, Gil, Name};
use crate::layout::Key::{self, *};

const WHAT: &str = "generators";

pub(super) fn check(gil: Gil, table: Table) -> Verdict {
    let (pop, none) = ((op_POP_TOP, 0), (op_LOAD_CONST, 0));
    let resume = (op_RESUME, table.of(RESUME_AFTER_YIELD) as u8);
    // The second yield claims to be that of a `yield from`.
    let yields = [none, (op_YIELD_VALUE, 0), resume, (op_YIELD_VALUE, 1), resume];
    let program = [&[(op_RETURN_GENERATOR, 0), pop, (op_RESUME, 0)], &yields[..], &[(op_RETURN_VALUE, 0)]].concat();
    with_function(
        gil,
        &program,
        [&[gil.none()], &[*gil.name(Name::Extra)]],
        table.of(CO_GENERATOR),
        |function, ends| step(table, function, [ends[0], ends[4], ends[6]]),
    )
}

/// `pauses` are the offsets in bytes at which it waits.
fn step(table: Table, function: Function, pauses: [usize; 3]) -> Verdict {
    let (code, generator) = (function.code(), call(*function, &[])?);
    let frame = table.at(*generator, PyGenObject_gi_iframe);
    let is_in = |state: Key| table.has(*generator, PyGenObject_gi_frame_state, table.of(state) as i8);
    let mut agrees = table.has(frame, _PyInterpreterFrame_owner, table.of(FRAME_OWNED_BY_GENERATOR) as u8)
        && table.has(frame, _PyInterpreterFrame_f_funcobj, function.address())
        && table.counts(frame, &[(_PyInterpreterFrame_f_locals, 0), (_PyInterpreterFrame_frame_obj, 0)])
        && table.has(frame, _PyInterpreterFrame_localsplus, table.of(Py_TAG_REFCNT));
    // It is run to its end in any case, since it could not be closed on the way.
    for (state, pause) in [FRAME_CREATED, FRAME_SUSPENDED, FRAME_SUSPENDED_YIELD_FROM].into_iter().zip(pauses) {
        let instruction = table.at(*code, PyCodeObject_co_code_adaptive) + pause;
        agrees &= is_in(state) && table.has(frame, _PyInterpreterFrame_instr_ptr, instruction);
        drop(call_method(*generator, c"__next__"));
    }
    expect(WHAT, agrees && is_in(FRAME_CLEARED) && table.of(FRAME_EXECUTING) < table.of(FRAME_CLEARED))
}
