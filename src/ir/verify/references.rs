//! Follows the references that compiled code owns along every path.

use std::collections::BTreeMap;

use super::{Checked, Subject, require};
use crate::ir::{Def, Edge, ExitId, Holding, Inst, Kind, Terminator, Value};
use crate::uops::{Returns, Ty};

/// How many references are held to each value. No count is zero.
type Held = BTreeMap<Value, u32>;

struct Checker<'a> {
    subject: &'a Subject<'a>,
    /// Whether references to a value count: it is an object that may be mortal.
    counted: Vec<bool>,
}

pub(super) fn check(subject: &Subject) -> Checked {
    let region = subject.region;
    require(region.counted, || "the region is not counted".to_owned())?;
    let mut counted: Vec<_> = region.values.iter().map(|it| it.ty == Ty::Object && it.def == Def::Computed).collect();
    let insts = subject.order.iter().flat_map(|&block| &region[block].insts);
    for result in insts.filter(|inst| inst.kind.holding() == Holding::Immortal).filter_map(|inst| inst.result) {
        counted[result.index()] = false;
    }
    let checker = Checker { subject, counted };
    let mut entries: Vec<Option<Held>> = vec![None; region.blocks.len()];
    for &block in &subject.order {
        // Reverse postorder visits a predecessor first, so only the entry block starts from nothing.
        let mut held = entries[block.index()].clone().unwrap_or_default();
        for inst in &region[block].insts {
            checker.inst(inst, &mut held).map_err(|problem| subject.at_inst(block, inst, problem))?;
        }
        checker.terminator(&region[block].end, held, &mut entries).map_err(|problem| subject.at_end(block, problem))?;
    }
    Ok(())
}

fn describe(held: &Held) -> String {
    let names = held.iter().flat_map(|(value, &count)| (0..count).map(move |_| format!("v{}", value.0)));
    format!("[{}]", names.collect::<Vec<_>>().join(", "))
}

fn yields_reference(kind: Kind) -> bool {
    match kind {
        Kind::Call(helper) => matches!(helper.info().returns, Returns::Object { borrowed: false, .. }),
        _ => kind.holding() == Holding::Owned,
    }
}

impl Checker<'_> {
    fn acquire(&self, value: Value, held: &mut Held) {
        if self.counted[value.index()] {
            *held.entry(value).or_default() += 1;
        }
    }

    fn consume(&self, value: Value, held: &mut Held) -> Checked {
        if self.counted[value.index()] {
            let count = held.remove(&value).ok_or_else(|| format!("no reference to v{} is held", value.0))?;
            held.extend((count > 1).then_some((value, count - 1)));
        }
        Ok(())
    }

    fn inst(&self, inst: &Inst, held: &mut Held) -> Checked {
        match inst.kind {
            Kind::Incref => self.acquire(inst.args[0], held),
            Kind::Decref(_) => self.consume(inst.args[0], held)?,
            _ => {}
        }
        for (index, &arg) in inst.args.iter().enumerate() {
            if inst.kind.steals(index) && !inst.is_lent(index) {
                self.consume(arg, held)?;
            }
        }
        if let Some(exit) = inst.exit {
            self.exit(exit, held)?;
        }
        if let Some(result) = inst.result.filter(|_| yields_reference(inst.kind)) {
            self.acquire(result, held);
        }
        Ok(())
    }

    fn exit(&self, id: ExitId, held: &Held) -> Checked {
        let mut listed = Held::new();
        self.subject.region[id].owned.iter().for_each(|&value| self.acquire(value, &mut listed));
        require(listed == *held, || {
            format!("exit e{} gives up {}, but {} is held", id.0, describe(&listed), describe(held))
        })
    }

    fn terminator(&self, end: &Terminator, mut held: Held, entries: &mut [Option<Held>]) -> Checked {
        match *end {
            Terminator::Exit(exit) => self.exit(exit, &held),
            Terminator::Return(value) => {
                self.consume(value, &mut held)?;
                require(held.is_empty(), || format!("the return leaks {}", describe(&held)))
            }
            _ => end.edges().iter().try_for_each(|edge| {
                let entry = &mut entries[edge.target.index()];
                self.edge(edge, held.clone(), entry).map_err(|problem| format!("edge to b{}: {problem}", edge.target.0))
            }),
        }
    }

    fn edge(&self, edge: &Edge, mut held: Held, entry: &mut Option<Held>) -> Checked {
        let region = self.subject.region;
        let params = &region[edge.target].params;
        for (&arg, _) in edge.args.iter().zip(params).filter(|&(_, &param)| !region[param].borrowed) {
            self.consume(arg, &mut held)?;
        }
        for &param in params {
            require(!held.contains_key(&param), || format!("a reference to the old v{} leaks", param.0))?;
            if !region[param].borrowed {
                self.acquire(param, &mut held);
            }
        }
        let expected = entry.get_or_insert_with(|| held.clone());
        require(held == *expected, || {
            format!("it brings {}, but another brings {}", describe(&held), describe(expected))
        })
    }
}
