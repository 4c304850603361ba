//! Regions: control-flow graphs in SSA form, with block parameters.
//!
//! Compiled code owns its references itself. A real frame keeps only its *original* ones: those that it had on entry
//! and that have not been overwritten. Before foreign code runs, each other local gets a *shadow*, a borrowed copy in
//! its slot for that code to see. An exit writes whatever is missing.

mod exit;
pub mod graph;
mod inst;
pub mod print;
mod renaming;
mod tracked;
pub mod verify;

use std::ops::{Index, IndexMut};

pub use exit::*;
pub use inst::*;
pub use renaming::Renaming;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
pub use tracked::Tracked;

use crate::compiler::trace::ConstId;
use crate::uops::Ty;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Value(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl BlockId {
    pub const ENTRY: BlockId = BlockId(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where a value comes from. All but the last two are available everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    /// An int, float or boolean, as [`crate::uops::ops::evaluate`] encodes them.
    Bits(u64),
    Null,
    Immortal(ConstId),
    /// The frame that the region was entered in.
    Frame,
    Thread,
    /// An instruction's result or a block's parameter.
    Computed,
    /// An object that exists only in snapshots.
    Virtual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueInfo {
    pub ty: Ty,
    pub def: Def,
    pub nullable: bool,
    /// For a block's parameter in a counted region: its edges pass it no reference.
    pub borrowed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub target: BlockId,
    pub args: SmallVec<[Value; 4]>,
}

impl Edge {
    pub fn to(target: BlockId) -> Edge {
        Edge { target, args: SmallVec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Terminator {
    /// The block is under construction, or nothing leads to it.
    Unreachable,
    Jump(Edge),
    /// To the first edge if the condition holds.
    Branch(Value, [Edge; 2]),
    Exit(ExitId),
    /// The frame has been popped; the caller gets a reference to the value.
    Return(Value),
}

impl Terminator {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_ref(edge),
            Terminator::Branch(_, edges) => edges,
            _ => &[],
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_mut(edge),
            Terminator::Branch(_, edges) => edges,
            _ => &mut [],
        }
    }

    /// The condition or the value returned.
    pub fn operand(&self) -> Option<Value> {
        match *self {
            Terminator::Branch(value, _) | Terminator::Return(value) => Some(value),
            _ => None,
        }
    }

    pub fn exit(&self) -> Option<ExitId> {
        match *self {
            Terminator::Exit(exit) => Some(exit),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    pub end: Terminator,
    /// Seldom run, as far as the trace's counts tell.
    pub cold: bool,
    /// The branch that leads to it goes the other way more often.
    pub unlikely: bool,
}

impl Block {
    /// The position of the last call of a helper before instruction `index`.
    pub fn call_before(&self, index: usize) -> Option<usize> {
        self.insts[..index].iter().rposition(|inst| matches!(inst.kind, Kind::Call(_)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Region {
    pub blocks: Vec<Block>,
    pub values: Vec<ValueInfo>,
    pub snapshots: Vec<Snapshot>,
    pub exits: Vec<Exit>,
    /// Whether reference counts have been inserted, in place of the drops.
    pub counted: bool,
    /// Whether it calls itself without frames. It then runs no foreign code, and its own frame may be a stand-in.
    pub recurses: bool,
    pub tracked: Tracked,
    fixed: FxHashMap<(Ty, Def), Value>,
}

impl Region {
    /// Forgets all but the first `count` values.
    pub fn truncate_values(&mut self, count: usize) {
        for info in self.values.drain(count..).filter(|info| !matches!(info.def, Def::Computed | Def::Virtual)) {
            self.fixed.remove(&(info.ty, info.def));
        }
    }

    pub fn add_block(&mut self) -> BlockId {
        self.blocks.push(Block {
            params: Vec::new(),
            insts: Vec::new(),
            end: Terminator::Unreachable,
            cold: false,
            unlikely: false,
        });
        BlockId(self.blocks.len() as u32 - 1)
    }

    pub fn add_value(&mut self, ty: Ty, def: Def, nullable: bool) -> Value {
        self.values.push(ValueInfo { ty, def, nullable, borrowed: false });
        Value(self.values.len() as u32 - 1)
    }

    /// The one value with a definition that is available everywhere.
    pub fn fixed(&mut self, ty: Ty, def: Def) -> Value {
        if let Some(&value) = self.fixed.get(&(ty, def)) {
            return value;
        }
        let value = self.add_value(ty, def, def == Def::Null);
        self.fixed.insert((ty, def), value);
        value
    }

    /// What [`Region::fixed`] has given for these.
    pub fn existing(&self, ty: Ty, def: Def) -> Option<Value> {
        self.fixed.get(&(ty, def)).copied()
    }

    pub fn contains(&self, kind: Kind) -> bool {
        self.blocks.iter().flat_map(|block| &block.insts).any(|inst| inst.kind == kind)
    }

    pub fn int(&mut self, value: i64) -> Value {
        self.fixed(Ty::Int, Def::Bits(value as u64))
    }

    pub fn add_snapshot(&mut self, snapshot: Snapshot) -> SnapshotId {
        self.snapshots.push(snapshot);
        SnapshotId(self.snapshots.len() as u32 - 1)
    }

    pub fn add_exit(&mut self, exit: Exit) -> ExitId {
        self.exits.push(exit);
        ExitId(self.exits.len() as u32 - 1)
    }

    /// The bits of a constant int, float or boolean.
    pub fn bits(&self, value: Value) -> Option<u64> {
        match self[value].def {
            Def::Bits(bits) => Some(bits),
            _ => None,
        }
    }

    pub fn is_computed(&self, value: Value) -> bool {
        self[value].def == Def::Computed
    }

    /// Visits the computed values that an exit keeps alive, some more than once.
    pub fn for_each_exit_use(&self, exit: ExitId, mut visit: impl FnMut(Value)) {
        let mut computed = |value: Value| {
            if self.is_computed(value) {
                visit(value);
            }
        };
        let exit = &self[exit];
        self[exit.snapshot].for_each_value(&mut computed);
        exit.dying.iter().map(|dying| dying.value()).chain(exit.owned.iter().copied()).for_each(computed);
    }

    /// Applies `rename` to every use of a value.
    pub fn rewrite_uses(&mut self, rename: impl Fn(Value) -> Value) {
        let rewrite = |value: &mut Value| *value = rename(*value);
        for block in &mut self.blocks {
            block.insts.iter_mut().flat_map(|inst| &mut inst.args).for_each(rewrite);
            block.end.edges_mut().iter_mut().flat_map(|edge| &mut edge.args).for_each(rewrite);
            if let Terminator::Branch(value, _) | Terminator::Return(value) = &mut block.end {
                rewrite(value);
            }
        }
        self.snapshots.iter_mut().for_each(|snapshot| snapshot.for_each_value_mut(rewrite));
        self.exits.iter_mut().flat_map(|exit| &mut exit.dying).for_each(|dying| dying.for_each_value_mut(rewrite));
    }

    /// Drops the exits that no code takes, and numbers the others anew, in the same order.
    pub fn drop_unused_exits(&mut self) {
        let (mut is_reached, mut is_used) = (vec![false; self.blocks.len()], vec![false; self.exits.len()]);
        for id in self.block_order() {
            is_reached[id.index()] = true;
            let exits = self[id].insts.iter().filter_map(|inst| inst.exit).chain(self[id].end.exit());
            exits.for_each(|exit| is_used[exit.0 as usize] = true);
        }
        let number =
            |next: &mut u32, &is_used: &bool| Some(ExitId(std::mem::replace(next, *next + u32::from(is_used))));
        let numbers: Vec<_> = is_used.iter().scan(0, number).collect();
        let renumber = |exit: &mut ExitId| *exit = numbers[exit.0 as usize];
        for (block, is_reached) in self.blocks.iter_mut().zip(is_reached) {
            if !is_reached {
                (block.insts, block.end) = (Vec::new(), Terminator::Unreachable);
            }
            block.insts.iter_mut().flat_map(|inst| &mut inst.exit).for_each(renumber);
            if let Terminator::Exit(exit) = &mut block.end {
                renumber(exit);
            }
        }
        let mut is_used = is_used.into_iter();
        self.exits.retain(|_| is_used.next() == Some(true));
    }

    /// The targets of a block's edges, as the numbers that [`graph`] works with.
    pub fn successors(&self, block: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.blocks[block].end.edges().iter().map(|edge| edge.target.index())
    }

    /// The blocks that can be reached, in reverse postorder.
    pub fn block_order(&self) -> Vec<BlockId> {
        let successors = |block| self.successors(block);
        graph::reverse_postorder(self.blocks.len(), successors).into_iter().map(|block| BlockId(block as u32)).collect()
    }
}

macro_rules! index_by {
    ($($id:ty => $field:ident: $item:ty),*) => {$(
        impl Index<$id> for Region {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$field[id.0 as usize]
            }
        }

        impl IndexMut<$id> for Region {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id.0 as usize]
            }
        }
    )*};
}

index_by!(Value => values: ValueInfo, BlockId => blocks: Block, SnapshotId => snapshots: Snapshot, ExitId => exits: Exit);
