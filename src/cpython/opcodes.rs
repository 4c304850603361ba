//! The opcodes of a series of CPython, specialized and instrumented ones included, from `layouts/opcodes/`.

use std::sync::OnceLock;

use super::binding;

#[derive(Clone, Copy)]
pub(super) struct Opcode {
    pub name: &'static str,
    /// The opcode that the bytecode compiler wrote in its place, if that is known.
    pub general: u8,
    /// The code units that follow it.
    pub caches: u8,
}

/// The interpreter must be bound.
pub(super) fn of(number: u8) -> Opcode {
    static TABLE: OnceLock<[Opcode; 256]> = OnceLock::new();
    TABLE.get_or_init(|| parse(binding::series().opcodes))[usize::from(number)]
}

fn parse(text: &'static str) -> [Opcode; 256] {
    let mut table = std::array::from_fn(|number| Opcode { name: "?", general: number as u8, caches: 0 });
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split(' ');
        let name = words.next().expect("a line has a name");
        let [number, general, caches] =
            [(); 3].map(|()| words.next().and_then(|word| word.parse::<u8>().ok()).expect("a line has three numbers"));
        table[usize::from(number)] = Opcode { name, general, caches };
    }
    table
}
