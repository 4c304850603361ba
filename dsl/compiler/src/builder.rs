//! Builders. Definitions can change only while one of these holds them.

use std::ops::{Deref, Range};

use crate::ast::{CallableKind, Name};
use crate::defs::*;
use crate::error::Result;
use crate::ir::{Body, Expr, Op};
use crate::layout::Layouts;
use crate::names;
use crate::table::Table;
use crate::types::Effects;

/// Everything that the DSL defines, complete and consistent. It lends its tables only immutably.
#[derive(Debug)]
pub struct Definitions(Tables);

impl Deref for Definitions {
    type Target = Tables;

    fn deref(&self) -> &Tables {
        &self.0
    }
}

pub struct DefinitionsBuilder(Tables);

impl Deref for DefinitionsBuilder {
    type Target = Tables;

    fn deref(&self) -> &Tables {
        &self.0
    }
}

impl DefinitionsBuilder {
    pub fn new(layouts: Layouts) -> Self {
        DefinitionsBuilder(Tables {
            layouts,
            strings: Vec::new(),
            knowns: Table::new("known object"),
            enums: Table::new("enum"),
            consts: Table::new("constant"),
            fields: Table::new("field"),
            callables: Table::new("function"),
            uops: Vec::new(),
            opcodes: Table::new("uop"),
            instructions: Table::new("instruction"),
        })
    }

    /// The index of `text` in the generated `STRINGS`.
    pub fn intern(&mut self, text: &str) -> usize {
        let strings = &mut self.0.strings;
        strings.iter().position(|string| string == text).unwrap_or_else(|| {
            strings.push(text.to_owned());
            strings.len() - 1
        })
    }

    pub fn add_known(&mut self, known: Known) -> Result<()> {
        self.consts.check_free(&known.name)?;
        self.0.knowns.insert(&known.name.clone(), known).map(drop)
    }

    pub fn add_enum(&mut self, enumeration: Enum) -> Result<()> {
        names::check_variants(enumeration.members.iter().map(|member| &member.name), names::variant)?;
        self.0.enums.insert(&enumeration.name.clone(), enumeration).map(drop)
    }

    /// Reserves a constant's name, so that others can refer to it before [`Self::define_const`].
    pub fn declare_const(&mut self, name: &Name) -> Result<()> {
        self.knowns.check_free(name)?;
        let value = Expr::new(&name.pos, crate::types::Ty::Static, Op::Static(0), Vec::new());
        self.0.consts.insert(name, Const { name: name.clone(), value }).map(drop)
    }

    pub fn define_const(&mut self, index: usize, value: Expr) {
        self.0.consts[index].value = value;
    }

    pub fn add_field(&mut self, field: Field) -> Result<()> {
        self.0.fields.insert(&field.name.clone(), field).map(drop)
    }

    pub fn add_callable(&mut self, callable: Callable) -> Result<()> {
        self.enums.check_free(&callable.name)?;
        self.0.callables.insert(&callable.name.clone(), callable).map(drop)
    }

    pub fn define_body(&mut self, index: usize, body: Body) {
        self.0.callables[index].body = body;
    }

    pub fn define_effects(&mut self, index: usize, effects: Effects) {
        self.0.callables[index].effects = effects;
    }

    /// Adds `uop`, with an opcode for it and one for each immediate variant.
    pub fn add_uop(&mut self, uop: Uop, variants: Range<u32>) -> Result<()> {
        if !variants.is_empty() && !uop.uses_oparg {
            return Err(uop.name.pos.error(format!("`{}` has variants but does not use `oparg`", uop.name.text)));
        }
        for fixed_oparg in std::iter::once(None).chain(variants.map(Some)) {
            let mut name = uop.name.clone();
            name.text.extend(fixed_oparg.map(|oparg| format!("_{oparg}")));
            self.0.opcodes.insert(&name.clone(), Opcode { name, uop: self.0.uops.len(), fixed_oparg })?;
        }
        self.0.uops.push(uop);
        Ok(())
    }

    /// Adds `cases` to an instruction, which is created at its first mention.
    pub fn add_cases(&mut self, name: &Name, doc: &[String], cases: &[Case]) -> Result<()> {
        let index = match self.instructions.position(&name.text) {
            Some(index) => index,
            None => {
                let number = self.layouts.keys.find(&Name { text: format!("op.{}", name.text), ..name.clone() })?;
                let instruction = Instruction { name: name.clone(), doc: Vec::new(), number, cases: Vec::new() };
                self.0.instructions.insert(name, instruction)?
            }
        };
        let instruction = &mut self.0.instructions[index];
        instruction.doc.extend_from_slice(doc);
        instruction.cases.extend_from_slice(cases);
        Ok(())
    }

    pub fn build(mut self) -> Result<Definitions> {
        for instruction in self.0.instructions.iter_mut() {
            instruction.cases.sort_by_key(|case| case.rank);
        }
        names::check_variants(self.knowns.iter().map(|known| &known.name), names::variant)?;
        names::check_variants(self.fields.iter().map(|field| &field.name), names::variant)?;
        names::check_variants(self.opcodes.iter().map(|opcode| &opcode.name), names::variant)?;
        names::check_variants(self.instructions.iter().map(|instruction| &instruction.name), names::variant)?;
        for kind in [CallableKind::Op, CallableKind::Helper, CallableKind::Probe] {
            names::check_variants(self.callables_of(kind).map(|callable| &callable.name), names::variant)?;
        }
        Ok(Definitions(self.0))
    }
}

/// Assembles a uop, and works out which of its inputs stay on the stack.
pub struct UopBuilder(Uop);

impl UopBuilder {
    pub fn new(name: &Name) -> Self {
        UopBuilder(Uop {
            name: name.clone(),
            doc: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            kept: 0,
            effects: Effects::default(),
            uses_oparg: false,
            body: Body::default(),
        })
    }

    pub fn doc(mut self, doc: &[String]) -> Self {
        self.0.doc = doc.to_vec();
        self
    }

    pub fn stack(mut self, inputs: Vec<Slot>, outputs: Vec<Slot>) -> Self {
        (self.0.inputs, self.0.outputs) = (inputs, outputs);
        self
    }

    pub fn body(mut self, body: Body, effects: Effects) -> Self {
        (self.0.body, self.0.effects) = (body, effects);
        self
    }

    pub fn build(self) -> Result<Uop> {
        let UopBuilder(mut uop) = self;
        let size = |slot: &Slot| slot.size.as_ref().map(|size| size.text.replace(' ', ""));
        let stays = |(input, output): &(&Slot, &Slot)| {
            input.name.text == output.name.text
                && size(input) == size(output)
                && uop.local(input).is_none_or(|local| input.ty == output.ty && !uop.body.locals[local].assigned)
        };
        uop.kept = uop.inputs.iter().zip(&uop.outputs).take_while(stays).count();

        if let Some(slot) = uop.inputs[uop.kept..].iter().chain(&uop.outputs[uop.kept..]).find(|s| s.is_anonymous()) {
            let message = "wrong stack effect: `_` does not move, so it and all below it must match on both sides";
            return Err(slot.name.pos.error(message));
        }
        uop.uses_oparg = uop.body.uses_oparg;
        for size in uop.inputs.iter().chain(&uop.outputs).filter_map(|slot| slot.size.as_ref()) {
            size.expr.walk(&mut |expr| uop.uses_oparg |= expr.op == Op::Oparg);
        }
        Ok(uop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Source;
    use crate::ast::Rank;
    use crate::ir::Local;
    use crate::types::Ty;

    fn name(text: &str) -> Name {
        Name { text: text.to_owned(), pos: Source::new("t.uops", "").start() }
    }

    /// A uop whose stack items are single letters, and whose body assigns those in `assigned`.
    fn uop(inputs: &str, outputs: &str, assigned: &str) -> Uop {
        let slot = |c: char| Slot { name: name(&c.to_string()), ty: Ty::OBJECT, size: None };
        let local =
            |c: char| Local { name: c.to_string(), ty: Ty::OBJECT, read: false, assigned: assigned.contains(c) };
        let body = Body { locals: inputs.chars().map(local).collect(), stmts: Vec::new(), uses_oparg: true };
        let builder = UopBuilder::new(&name("_A")).body(body, Effects::default());
        builder.stack(inputs.chars().map(slot).collect(), outputs.chars().map(slot).collect()).build().unwrap()
    }

    fn builder() -> DefinitionsBuilder {
        DefinitionsBuilder::new(Layouts::parse(&[Source::new("3.15.0.txt", "op.CALL 52")]).unwrap())
    }

    #[test]
    fn the_unassigned_common_prefix_is_kept() {
        assert_eq!(uop("abc", "abc", "").kept, 3);
        assert_eq!(uop("abc", "acb", "").kept, 1);
        assert_eq!(uop("abc", "abc", "b").kept, 1);
        assert_eq!(uop("ab", "b", "").kept, 0);
    }

    #[test]
    fn variants_share_their_uop() {
        let mut builder = builder();
        builder.add_uop(uop("", "", ""), 1..3).unwrap();
        let defs = builder.build().unwrap();
        let opcodes: Vec<_> = defs.opcodes.iter().map(|o| (o.name.text.as_str(), o.uop, o.fixed_oparg)).collect();
        assert_eq!(opcodes, [("_A", 0, None), ("_A_1", 0, Some(1)), ("_A_2", 0, Some(2))]);
    }

    #[test]
    fn cases_add_up_by_rank_and_then_in_order() {
        let mut builder = builder();
        for (line, rank) in [Rank::Fallback, Rank::Special, Rank::Late, Rank::Special].into_iter().enumerate() {
            let case = Case { pos: crate::Pos { line, ..name("").pos }, rank, when: None, steps: Vec::new() };
            builder.add_cases(&name("CALL"), &[], &[case]).unwrap();
        }
        let defs = builder.build().unwrap();
        assert_eq!(defs.instructions[0].cases.iter().map(|case| case.pos.line).collect::<Vec<_>>(), [1, 3, 2, 0]);
    }
}
