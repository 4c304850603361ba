//! The table of opcodes, by having CPython turn specialized code back into what the compiler would have written.

use super::{Table, Verdict, expect, made};
use crate::cpython::bytecode::CodeUnit;
use crate::cpython::{Assembly, Code, Gil, imports, opcodes};
use crate::layout::Key::{self, *};

pub(super) fn check(gil: Gil, table: Table) -> Verdict {
    // It changes whenever the meaning of an instruction's argument does.
    expect("its bytecode", imports::PyImport_GetMagicNumber(gil) == table.of(PYC_MAGIC))?;
    let is_named = |key: Key| {
        let name = key.name().strip_prefix("op.").filter(|_| table.knows(key));
        name.is_none_or(|name| opcodes::of(table.of(key) as u8).name == name)
    };
    expect("its opcodes", Key::ALL.iter().copied().all(is_named))?;

    // These need a table beside the code, or an executor.
    let is_plain = |&number: &u8| {
        let is_special = [INSTRUMENTED_LINE, INSTRUMENTED_INSTRUCTION, op_ENTER_EXECUTOR].map(|key| table.of(key));
        opcodes::of(number).name != "?" && !is_special.contains(&number.into())
    };
    let (mut specialized, mut general) = (Vec::new(), Vec::new());
    for number in (0..=u8::MAX).filter(is_plain) {
        let opcode = opcodes::of(number);
        specialized.push(CodeUnit { opcode: number, oparg: 0 });
        general.extend([opcode.general, 0]);
        // CPython clears as many units as it takes the caches to have.
        let caches = usize::from(opcodes::of(opcode.general).caches);
        specialized.extend(std::iter::repeat_n(CodeUnit { opcode: table.of(op_NOP) as u8, oparg: 1 }, caches));
        general.extend([0; 2].repeat(caches));
    }
    let blank = [table.of(op_NOP) as u8, 0].repeat(specialized.len());
    let code = made(gil, Code::hidden(gil, &Assembly { units: &blank, ..Assembly::default() }))?;
    code.units().iter().zip(specialized).for_each(|(unit, value)| unit.set(value));
    let agrees = made(gil, imports::PyCode_GetCode(*code))?.bytes() == general;
    gil.interpreter().without_code_watchers(|| drop(code));
    expect("its opcodes", agrees)
}
