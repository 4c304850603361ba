//! Each value is defined once, before its uses, and has the type that they expect.

use super::{Checked, Subject, require, signatures, snapshots};
use crate::compiler::ir::graph::Dominators;
use crate::compiler::ir::{BlockId, Def, Edge, ExitId, Inst, Kind, Terminator, Value};
use crate::uops::Ty;

/// A position in a block: 0 for its parameters, then one more than an instruction's index.
#[derive(Clone, Copy)]
struct InstPosition {
    block: BlockId,
    index: usize,
}

struct Checker<'a> {
    subject: &'a Subject<'a>,
    definitions: Vec<Option<InstPosition>>,
    dominators: Dominators,
    /// The snapshots whose shape, which is the same from wherever they are used, is known to be right.
    well_formed: Vec<bool>,
}

pub(super) fn check(subject: &Subject) -> Checked {
    let region = subject.region;
    require(region[BlockId::ENTRY].params.is_empty(), || "the entry block has parameters".to_owned())?;
    let order: Vec<_> = subject.order.iter().map(|block| block.index()).collect();
    let successors = |block| region.successors(block);
    let mut checker = Checker {
        subject,
        definitions: definitions(subject)?,
        dominators: Dominators::new(region.blocks.len(), &order, successors),
        well_formed: vec![false; region.snapshots.len()],
    };
    for &block in &subject.order {
        let insts = &region[block].insts;
        for (index, inst) in insts.iter().enumerate() {
            let position = InstPosition { block, index: index + 1 };
            checker.inst(inst, position).map_err(|problem| subject.at_inst(block, inst, problem))?;
        }
        let position = InstPosition { block, index: insts.len() + 1 };
        checker.terminator(&region[block].end, position).map_err(|problem| subject.at_end(block, problem))?;
    }
    Ok(())
}

fn definitions(subject: &Subject) -> Result<Vec<Option<InstPosition>>, String> {
    let region = subject.region;
    let mut positions = vec![None; region.values.len()];
    for &block in &subject.order {
        let params = region[block].params.iter().map(|&param| (0, param));
        let results = region[block].insts.iter().zip(1..).filter_map(|(inst, index)| Some((index, inst.result?)));
        for (index, value) in params.chain(results) {
            let computed = value.index() < positions.len() && region.is_computed(value);
            require(computed, || format!("b{} defines v{}, which is not a computed value", block.0, value.0))?;
            let earlier = positions[value.index()].replace(InstPosition { block, index });
            require(earlier.is_none(), || format!("v{} is defined twice", value.0))?;
        }
    }
    Ok(positions)
}

impl Checker<'_> {
    /// Checks a use by a snapshot, which may name virtual objects.
    fn available(&self, value: Value, at: InstPosition) -> Checked {
        require(value.index() < self.definitions.len(), || format!("v{} does not exist", value.0))?;
        if !self.subject.region.is_computed(value) {
            return Ok(());
        }
        let defined = self.definitions[value.index()].ok_or_else(|| format!("v{} is never defined", value.0))?;
        let dominates = match defined.block == at.block {
            true => defined.index < at.index,
            false => self.dominators.dominates(defined.block.index(), at.block.index()),
        };
        require(dominates, || format!("the definition of v{} in b{} does not dominate this", value.0, defined.block.0))
    }

    fn operand(&self, value: Value, at: InstPosition) -> Result<Ty, String> {
        self.available(value, at)?;
        let info = self.subject.region[value];
        require(info.def != Def::Virtual, || format!("v{} is virtual, so only snapshots can use it", value.0))?;
        Ok(info.ty)
    }

    fn typed(&self, value: Value, expected: Ty, at: InstPosition) -> Checked {
        let found = self.operand(value, at)?;
        require(found == expected, || format!("{} is {found:?}, not {expected:?}", self.subject.name(value)))
    }

    fn inst(&mut self, inst: &Inst, at: InstPosition) -> Checked {
        let region = self.subject.region;
        inst.args.iter().try_for_each(|&arg| self.operand(arg, at).map(drop))?;
        signatures::check(inst, region)?;
        match inst.kind {
            Kind::SecondResult => {
                let block = &region[at.block];
                let call = block.call_before(at.index - 1).map(|call| block.insts[call].kind);
                let has_two = matches!(call, Some(Kind::Call(helper)) if helper.info().has_second_result);
                require(has_two, || "it follows no call that has two results".to_owned())?;
            }
            Kind::Drop(_) => require(!region.counted, || "a counted region has no drops".to_owned())?,
            Kind::Incref | Kind::Decref(_) => require(region.counted, || "the region is not counted".to_owned())?,
            _ => {}
        }
        inst.exit.map_or(Ok(()), |exit| self.exit(exit, at))
    }

    fn terminator(&mut self, end: &Terminator, at: InstPosition) -> Checked {
        match *end {
            Terminator::Unreachable => return Err("the block can be reached but has no terminator".to_owned()),
            Terminator::Jump(_) => {}
            Terminator::Branch(condition, _) => self.typed(condition, Ty::Bool, at)?,
            Terminator::Exit(exit) => self.exit(exit, at)?,
            Terminator::Return(value) => self.typed(value, Ty::Object, at)?,
        }
        let in_edge = |edge: &Edge, problem| format!("edge to b{}: {problem}", edge.target.0);
        end.edges().iter().try_for_each(|edge| self.edge(edge, at).map_err(|problem| in_edge(edge, problem)))
    }

    fn edge(&self, edge: &Edge, at: InstPosition) -> Checked {
        let region = self.subject.region;
        let params = &region[edge.target].params;
        require(edge.target != BlockId::ENTRY, || "nothing may jump to the entry block".to_owned())?;
        let (found, expected) = (edge.args.len(), params.len());
        require(found == expected, || format!("{found} arguments for {expected} parameters"))?;
        for (&arg, &param) in edge.args.iter().zip(params) {
            self.typed(arg, region[param].ty, at)?;
            let fits = region[arg].def != Def::Null || region[param].nullable;
            require(fits, || format!("v{} is given null but is not nullable", param.0))?;
        }
        Ok(())
    }

    fn exit(&mut self, id: ExitId, at: InstPosition) -> Checked {
        self.exit_contents(id, at).map_err(|problem| format!("exit e{}: {problem}", id.0))
    }

    fn exit_contents(&mut self, id: ExitId, at: InstPosition) -> Checked {
        let region = self.subject.region;
        let exit = region.exits.get(id.0 as usize).ok_or("it does not exist")?;
        let snapshot = region.snapshots.get(exit.snapshot.0 as usize).ok_or("its snapshot does not exist")?;
        require(exit.step.index() < self.subject.trace.steps().len(), || "its step does not exist".to_owned())?;
        let mut outcome = Ok(());
        snapshot.for_each_value(|value| {
            if outcome.is_ok() {
                outcome = self.available(value, at);
            }
        });
        outcome?;
        exit.dying.iter().try_for_each(|dying| self.available(dying.value(), at))?;
        exit.owned.iter().try_for_each(|&value| self.typed(value, Ty::Object, at))?;
        if !std::mem::replace(&mut self.well_formed[exit.snapshot.0 as usize], true) {
            snapshots::check(snapshot, self.subject)?;
        }
        exit.dying.iter().try_for_each(|dying| snapshots::described(dying.value(), snapshot, self.subject))
    }
}
