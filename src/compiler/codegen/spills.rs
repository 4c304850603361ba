//! Where an exit finds the values that it needs.
//!
//! Compiled code keeps a buffer of words on the native stack. A value that many exits need, or that the schedule does
//! not keep in a register, has a word of its own,
//! which is written where the value is defined: that frees its register and keeps the exits small. The others are
//! written by the exit's own cold code, to a scratch area that all exits share.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::schedule::{Point, Schedule};
use crate::compiler::ir::{Def, Dying, Exit, ExitId, Inst, Kind, Region, SnapshotId, Terminator, Value};
use crate::compiler::trace::Trace;

/// A value gets its own word if the exits of more snapshots than this need it.
const FEW_SNAPSHOTS: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SpillLocation {
    Constant(u64),
    /// This word of the buffer, from the definition on.
    Word(u32),
    /// In the scratch area, if the exit needs it.
    Scratch,
    Virtual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Constant(u64),
    Word(u32),
}

impl Source {
    #[inline]
    pub fn read(self, buffer: &[u64]) -> u64 {
        match self {
            Source::Constant(bits) => bits,
            Source::Word(word) => buffer[word as usize],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Spills {
    locations: Vec<SpillLocation>,
    /// The different contents of the scratch area. The first is empty.
    lists: Vec<Box<[Value]>>,
    list_of_exit: Vec<u32>,
    scratch: u32,
    size: u32,
}

impl Spills {
    /// The words that hold the region's arguments.
    pub const FRAME: u32 = 0;
    pub const THREAD: u32 = 1;
    /// The completion of the last native callee.
    pub const CALLEE_WORD: u32 = 2;
    /// In a region that recurses: the frame's caller, which a stand-in lacks.
    pub const CALLER: u32 = 3;
    /// The number of the exit that is being taken, in its low half.
    pub const EXIT: u32 = 4;
    /// Between two parts of a large region, the same word says where to go on.
    pub const ENTRANCE: u32 = Spills::EXIT;

    pub(super) fn plan(region: &Region, trace: &Trace, schedule: &Schedule) -> Spills {
        let constant = |id| SpillLocation::Constant(trace.constants()[id].address as u64);
        let location = |def| match def {
            Def::Bits(bits) => SpillLocation::Constant(bits),
            Def::Null => SpillLocation::Constant(0),
            Def::Immortal(id) => constant(id),
            Def::Frame => SpillLocation::Word(Spills::FRAME),
            Def::Thread => SpillLocation::Word(Spills::THREAD),
            Def::Computed => SpillLocation::Scratch,
            Def::Virtual => SpillLocation::Virtual,
        };
        let mut locations: Vec<SpillLocation> = region.values.iter().map(|info| location(info.def)).collect();
        let mut defined = vec![Point::default(); locations.len()];
        // For each value, the last snapshot that needed it and how many have.
        let mut snapshots = vec![(SnapshotId(u32::MAX), 0); locations.len()];
        let mut exits = Vec::new();
        let mut scratch = Spills::EXIT + 1;
        for &(id, mut point) in &schedule.blocks {
            let block = &region[id];
            block.params.iter().for_each(|param| defined[param.index()] = point);
            for inst in block.insts.iter().map(Some).chain([None]) {
                let mut note_use = |value: Value, point: Point, exit: Option<&Exit>| {
                    if locations[value.index()] != SpillLocation::Scratch {
                        return;
                    }
                    let (definition, (last, count)) = (defined[value.index()], &mut snapshots[value.index()]);
                    *count +=
                        u32::from(exit.is_some_and(|exit| std::mem::replace(last, exit.snapshot) != exit.snapshot));
                    let is_idle_in_loop = exit.is_some() && definition.depth < point.depth;
                    if *count > FEW_SNAPSHOTS || is_idle_in_loop || !point.is_near(definition) {
                        locations[value.index()] = SpillLocation::Word(scratch);
                        scratch += 1;
                    }
                };
                match inst {
                    Some(inst) => {
                        inst.args.iter().for_each(|&arg| note_use(arg, point, None));
                        point.pass(inst.kind);
                    }
                    None => terminator_operands(&block.end).for_each(|value| note_use(value, point, None)),
                }
                if let Some(exit) = inst.map_or(block.end.exit(), |inst| inst.exit) {
                    for_each_need(region, &region[exit], |value| note_use(value, point, Some(&region[exit])));
                    exits.push(exit);
                }
                if let Some(&Inst { result: Some(result), kind, .. }) = inst {
                    defined[result.index()] = point;
                    if let Kind::Constant(id) = kind {
                        locations[result.index()] = constant(id);
                    }
                }
            }
        }

        let mut numbers = FxHashMap::from_iter([(Box::<[Value]>::default(), 0)]);
        let mut lists = vec![Box::<[Value]>::default()];
        let mut list_of_exit = vec![0; region.exits.len()];
        let mut list = Vec::new();
        for &exit in &exits {
            list.clear();
            for_each_need(region, &region[exit], |value| {
                if locations[value.index()] == SpillLocation::Scratch {
                    list.push(value);
                }
            });
            list.sort_unstable();
            list.dedup();
            list_of_exit[exit.0 as usize] = numbers.get(&list[..]).copied().unwrap_or_else(|| {
                numbers.insert(list[..].into(), lists.len() as u32);
                lists.push(list[..].into());
                lists.len() as u32 - 1
            });
        }
        let words = |exit: ExitId| {
            lists[list_of_exit[exit.0 as usize] as usize].len() + region[region[exit].snapshot].virtuals.len()
        };
        let entered = schedule.blocks.iter().filter(|block| schedule.parts.entrance(block.0).is_some());
        let passed = entered.map(|block| region[block.0].params.len());
        let size = scratch + exits.iter().map(|&exit| words(exit)).chain(passed).max().unwrap_or(0) as u32;
        Spills { locations, lists, list_of_exit, scratch, size }
    }

    pub fn location(&self, value: Value) -> SpillLocation {
        self.locations[value.index()]
    }

    /// Where `exit` finds a value that it needs and that is not virtual.
    pub fn source(&self, exit: ExitId, value: Value) -> Source {
        match self.location(value) {
            SpillLocation::Constant(bits) => Source::Constant(bits),
            SpillLocation::Word(word) => Source::Word(word),
            SpillLocation::Scratch | SpillLocation::Virtual => {
                let position = self.lists[self.list_number(exit)].binary_search(&value);
                Source::Word(self.scratch + position.expect("the exit has stored the value") as u32)
            }
        }
    }

    /// The words of the scratch area that an exit writes.
    pub fn stored_by(&self, exit: ExitId) -> impl Iterator<Item = (u32, Value)> {
        self.stores(self.list_number(exit))
    }

    /// Where in a buffer of `size` words the exit routine can keep one of the snapshot's virtual objects, once it has made
    /// it.
    pub fn word_for_virtual(size: usize, index: usize) -> u32 {
        (size - 1 - index) as u32
    }

    /// The length of the buffer, in words.
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// Exits with the same number store the same values. Number 0 stores none.
    pub(super) fn list_number(&self, exit: ExitId) -> usize {
        self.list_of_exit[exit.0 as usize] as usize
    }

    /// The words of the scratch area, which also takes the arguments of an edge between two parts.
    pub(super) fn scratch(&self) -> std::ops::RangeFrom<u32> {
        self.scratch..
    }

    /// The words that the exits with this list number write.
    pub(super) fn stores(&self, number: usize) -> impl Iterator<Item = (u32, Value)> {
        self.scratch().zip(self.lists[number].iter().copied())
    }
}

/// Visits the values that the exit routine reads. A shadowed value is not among them: its slot shows it.
fn for_each_need(region: &Region, exit: &Exit, mut visit: impl FnMut(Value)) {
    let snapshot = &region[exit.snapshot];
    for frame in &snapshot.frames {
        frame.pointer.into_iter().for_each(&mut visit);
        for slot in &frame.slots {
            slot.written().into_iter().chain(slot.borrowed()).for_each(&mut visit);
        }
    }
    snapshot.virtuals.iter().flat_map(|(_, object)| object.parts()).chain(snapshot.result).for_each(&mut visit);
    for dying in &exit.dying {
        if let Dying::Slot { bits, .. } = *dying {
            visit(bits);
        }
    }
    exit.owned.iter().copied().for_each(visit);
}

fn terminator_operands(end: &Terminator) -> impl Iterator<Item = Value> {
    end.operand().into_iter().chain(end.edges().iter().flat_map(|edge| edge.args.iter().copied()))
}
