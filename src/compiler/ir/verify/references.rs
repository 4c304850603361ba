//! Follows the references that compiled code owns along every path. They must balance, and where counts are read they
//! must be the interpreter's.

use std::collections::BTreeMap;

use super::{Checked, Subject, borrows, require};
use crate::compiler::ir::{Def, Edge, ExitId, Inst, Kind, ResultOwnership, Terminator, Value};
use crate::uops::{Returns, Ty};

/// How many references are held to each value. No count is zero.
pub(super) type Held = BTreeMap<Value, u32>;

pub(super) struct Counter<'a> {
    subject: &'a Subject<'a>,
    /// Whether references to a value count: it is an object that may be mortal.
    counted: Vec<bool>,
}

pub(super) fn check(subject: &Subject) -> Checked {
    let region = subject.region;
    require(region.counted, || "the region is not counted".to_owned())?;
    let mut counted: Vec<_> = region.values.iter().map(|it| it.ty == Ty::Object && it.def == Def::Computed).collect();
    let insts = subject.order.iter().flat_map(|&block| &region[block].insts);
    for result in
        insts.filter(|inst| inst.kind.result_ownership() == ResultOwnership::Immortal).filter_map(|inst| inst.result)
    {
        counted[result.index()] = false;
    }
    let counter = Counter { subject, counted };
    let mut entries: Vec<Option<Held>> = vec![None; region.blocks.len()];
    for &block in &subject.order {
        // Reverse postorder visits a predecessor first, so only the entry block starts from nothing.
        let mut held = entries[block.index()].clone().unwrap_or_default();
        let (insts, mut holds) = (&region[block].insts, None);
        for (index, inst) in insts.iter().enumerate() {
            let mut check = || {
                counter.count(inst, &mut held)?;
                match inst.kind {
                    Kind::Holds(strong) => holds = Some(inst.args.split_at(strong as usize)),
                    Kind::Incref | Kind::Decref(_) => {}
                    Kind::Call(helper) if helper.works_in_place() => counter.in_place(&insts[index..], &held)?,
                    _ => holds.take().map_or(Ok(()), |(strong, borrowed)| counter.shown(strong, borrowed, &held))?,
                }
                Ok(())
            };
            check().map_err(|problem| subject.at_inst(block, inst, problem))?;
        }
        counter.terminator(&region[block].end, held, &mut entries).map_err(|problem| subject.at_end(block, problem))?;
    }
    borrows::check(subject, &counter, &entries)
}

fn describe(held: &Held) -> String {
    let names = held.iter().flat_map(|(value, &count)| (0..count).map(move |_| format!("v{}", value.0)));
    format!("[{}]", names.collect::<Vec<_>>().join(", "))
}

fn yields_reference(kind: Kind) -> bool {
    match kind {
        Kind::Call(helper) => matches!(helper.info().returns, Returns::Object { borrowed: false, .. }),
        _ => kind.result_ownership() == ResultOwnership::Owned,
    }
}

impl Counter<'_> {
    pub(super) fn is_counted(&self, value: Value) -> bool {
        self.counted[value.index()]
    }

    /// Foreign code finds one reference for each strong slot of the interpreter, and none for a borrowed one.
    fn shown(&self, strong: &[Value], borrowed: &[Value], held: &Held) -> Checked {
        let mut expected = Held::new();
        strong.iter().for_each(|&value| self.acquire(value, &mut expected));
        strong.iter().chain(borrowed).try_for_each(|value| {
            let [found, expected] = [held, &expected].map(|counts| counts.get(value).copied().unwrap_or(0));
            require(found == expected, || {
                format!("v{} has {found} references where the frames have {expected}", value.0)
            })
        })
    }

    /// The first of `insts` changes its operand in place if it has been given the only reference. So compiled code may
    /// keep another only if it has a use for the old value, and the local that held the operand must be empty by now.
    fn in_place(&self, insts: &[Inst], held: &Held) -> Checked {
        let (region, trace, call) = (self.subject.region, self.subject.trace, &insts[0]);
        let operand = call.args[0];
        let is_used = |&(index, inst): &(usize, &Inst)| {
            let mut is_used =
                inst.args[usize::from(index == 0)..].contains(&operand) && !matches!(inst.kind, Kind::Decref(_));
            inst.exit
                .inspect(|&exit| region[region[exit].snapshot].for_each_value(|value| is_used |= value == operand));
            is_used
        };
        if let Some(&kept) = held.get(&operand) {
            let idle = insts.iter().enumerate().take_while(|entry| !is_used(entry));
            let released = idle.filter(|(_, inst)| matches!(inst.kind, Kind::Decref(_)) && inst.args[0] == operand);
            let is_needed = released.count() < kept as usize;
            require(is_needed, || format!("a second reference to v{} keeps it from changing in place", operand.0))?;
        }
        let locals = trace.constants().code(trace.step(call.origin.step).code).map_or(0, |code| code.locals as i32);
        let empties_local =
            |inst: &Inst| matches!(inst.kind, Kind::CloseSlot(index, _) if (0..locals).contains(&index));
        let is_late = insts.iter().take_while(|inst| inst.origin.step == call.origin.step).any(empties_local);
        require(!is_late, || format!("a local still refers to v{}, which keeps it from changing in place", operand.0))
    }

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

    pub(super) fn count(&self, inst: &Inst, held: &mut Held) -> Checked {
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
