//! A region's exits, packed into bytes. Few of them are ever taken, and one is unpacked only when it first is.
//!
//! The bytes are records that name each other by their offsets. Equal records are stored once, so snapshots share the
//! frames and the virtual objects that they have in common.

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::compiler::codegen::{SpillLocation, Spills};
use crate::compiler::ir::{Dying, ExitId, ExitKind, Region, Snapshot, SnapshotId, Tracked, Value};
use crate::compiler::trace::{ConstId, StepId, Trace};
use crate::uops::Ty;

#[derive(Clone, Debug)]
pub(super) struct ExitTable {
    records: Box<[u8]>,
    /// The type and location of each value. In the records, a value's number is its offset here.
    values: Box<[u8]>,
    exits: Box<[Offset]>,
    /// The addresses of the code objects. In the records, a frame's code is an index into these.
    codes: Box<[usize]>,
    pub tracked: Tracked,
    /// The length of the spill buffer, in words.
    pub buffer_size: usize,
}

/// An exit, whose values and code objects mean something only to its table.
#[derive(Debug)]
pub(super) struct Unpacked {
    pub kind: ExitKind,
    pub step: StepId,
    pub snapshot: Snapshot,
    pub dying: Vec<Dying>,
    pub owned: Vec<Value>,
    /// The words of the scratch area that it writes.
    pub stored: Vec<(u32, Value)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Offset(u32);

#[derive(Serialize, Deserialize)]
struct ExitRecord {
    kind: ExitKind,
    step: StepId,
    snapshot: Offset,
    dying: Vec<Dying>,
    owned: Offset,
    stored: Offset,
}

#[derive(Serialize, Deserialize)]
struct SnapshotRecord {
    frames: Vec<Offset>,
    virtuals: Vec<Offset>,
    result: Option<Value>,
}

fn append(bytes: &mut Vec<u8>, record: &impl Serialize) -> Offset {
    let offset = Offset(bytes.len().try_into().expect("a region is far smaller"));
    *bytes = postcard::to_extend(record, std::mem::take(bytes)).expect("a record is plain data");
    offset
}

fn read<T: DeserializeOwned>(bytes: &[u8], offset: Offset) -> T {
    postcard::from_bytes(&bytes[offset.0 as usize..]).expect("a record is read as what it was written")
}

impl ExitTable {
    pub fn new(region: &Region, trace: &Trace, spills: &Spills) -> ExitTable {
        let mut packer = Packer {
            region,
            spills,
            records: Vec::new(),
            offsets: FxHashMap::default(),
            values: Vec::new(),
            new_values: vec![None; region.values.len()],
            snapshots: vec![None; region.snapshots.len()],
            codes: Vec::new(),
        };
        let exits = (0..region.exits.len() as u32).map(|id| packer.exit(ExitId(id))).collect();
        ExitTable {
            records: packer.records.into(),
            values: packer.values.into(),
            exits,
            codes: packer.codes.iter().map(|&code| trace.constants()[code].address).collect(),
            tracked: region.tracked.clone(),
            buffer_size: spills.size(),
        }
    }

    pub fn count(&self) -> usize {
        self.exits.len()
    }

    pub fn unpack(&self, id: ExitId) -> Unpacked {
        let records = &self.records;
        let ExitRecord { kind, step, snapshot, dying, owned, stored } = read(records, self.exits[id.0 as usize]);
        let SnapshotRecord { frames, virtuals, result } = read(records, snapshot);
        let snapshot = Snapshot {
            frames: frames.into_iter().map(|frame| read(records, frame)).collect(),
            virtuals: virtuals.into_iter().map(|object| read(records, object)).collect(),
            result,
        };
        Unpacked { kind, step, snapshot, dying, owned: read(records, owned), stored: read(records, stored) }
    }

    pub fn value(&self, value: Value) -> (Ty, SpillLocation) {
        read(&self.values, Offset(value.0))
    }

    pub fn code_address(&self, code: ConstId) -> usize {
        self.codes[code.0 as usize]
    }

    pub fn memory_size(&self) -> usize {
        self.records.len() + self.values.len() + size_of_val(&*self.exits) + size_of_val(&*self.codes)
    }
}

struct Packer<'a> {
    region: &'a Region,
    spills: &'a Spills,
    records: Vec<u8>,
    offsets: FxHashMap<Box<[u8]>, Offset>,
    values: Vec<u8>,
    new_values: Vec<Option<Value>>,
    snapshots: Vec<Option<Offset>>,
    codes: Vec<ConstId>,
}

impl Packer<'_> {
    fn put(&mut self, record: &impl Serialize) -> Offset {
        let offset = append(&mut self.records, record);
        let bytes = &self.records[offset.0 as usize..];
        if let Some(&earlier) = self.offsets.get(bytes) {
            self.records.truncate(offset.0 as usize);
            return earlier;
        }
        self.offsets.insert(bytes.into(), offset);
        offset
    }

    fn value(&mut self, value: Value) -> Value {
        let add = || Value(append(&mut self.values, &(self.region[value].ty, self.spills.location(value))).0);
        *self.new_values[value.index()].get_or_insert_with(add)
    }

    fn code(&mut self, code: ConstId) -> ConstId {
        let index = self.codes.iter().position(|&other| other == code).unwrap_or_else(|| {
            self.codes.push(code);
            self.codes.len() - 1
        });
        ConstId(index as u32)
    }

    fn snapshot(&mut self, id: SnapshotId) -> Offset {
        if let Some(offset) = self.snapshots[id.0 as usize] {
            return offset;
        }
        let mut snapshot = self.region[id].clone();
        snapshot.for_each_value_mut(|value| *value = self.value(*value));
        snapshot.virtuals.iter_mut().for_each(|(value, _)| *value = self.value(*value));
        snapshot.frames.iter_mut().for_each(|frame| frame.code = self.code(frame.code));
        let record = SnapshotRecord {
            frames: snapshot.frames.iter().map(|frame| self.put(frame)).collect(),
            virtuals: snapshot.virtuals.iter().map(|object| self.put(object)).collect(),
            result: snapshot.result,
        };
        let offset = self.put(&record);
        self.snapshots[id.0 as usize] = Some(offset);
        offset
    }

    fn exit(&mut self, id: ExitId) -> Offset {
        let exit = &self.region[id];
        let mut dying = exit.dying.clone();
        dying.iter_mut().for_each(|dying| dying.for_each_value_mut(|value| *value = self.value(*value)));
        let owned: Vec<_> = exit.owned.iter().map(|&value| self.value(value)).collect();
        let stored: Vec<_> = self.spills.stored_by(id).map(|(word, value)| (word, self.value(value))).collect();
        let (snapshot, owned, stored) = (self.snapshot(exit.snapshot), self.put(&owned), self.put(&stored));
        self.put(&ExitRecord { kind: exit.kind, step: exit.step, snapshot, dying, owned, stored })
    }
}
