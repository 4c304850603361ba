//! What is worked out once for a code object.

use std::cell::{Cell, OnceCell};

use crate::cpython::Code;
use crate::policy::inlining::Callee;

pub struct CodeFacts {
    /// Its owner discards this when the code dies.
    code: Code,
    callee: Cell<Option<Callee>>,
    lines: OnceCell<Box<[u32]>>,
    /// What the probe of that name has found, outside a generator and in one. It reads all the code, and every loop asks.
    pub(super) strong_locals: [OnceCell<i64>; 2],
}

impl CodeFacts {
    pub fn new(code: Code) -> CodeFacts {
        CodeFacts { code, callee: Cell::new(None), lines: OnceCell::new(), strong_locals: Default::default() }
    }

    /// The source line of a code unit, or zero.
    pub fn line(&self, offset: u32) -> u32 {
        if self.code.is_hidden() { 0 } else { self.lines.get_or_init(|| self.code.lines())[offset as usize] }
    }

    /// What the code alone says about inlining it.
    pub(super) fn as_callee(&self) -> Callee {
        let callee = self.callee.get().unwrap_or_else(|| {
            self.code.instructions().fold(Callee::default(), |callee, instruction| Callee {
                instructions: callee.instructions + 1,
                has_loop: callee.has_loop || instruction.loop_head().is_some(),
                ..callee
            })
        });
        self.callee.set(Some(callee));
        callee
    }

    pub fn stop_inlining(&self) {
        self.callee.set(Some(Callee { leaves: true, ..self.as_callee() }));
    }
}
