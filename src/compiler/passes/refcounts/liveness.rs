//! Where each counted value is last needed.

use smallvec::SmallVec;

use crate::compiler::ir::{BlockId, ExitId, Inst, Region, ResultOwnership, Terminator, Value};
use crate::uops::Ty;

pub type Values = SmallVec<[Value; 4]>;

pub struct Liveness {
    counted: Vec<bool>,
    /// The counted values of each snapshot.
    snapshots: Vec<Vec<Value>>,
    /// For each block, sorted and without its parameters.
    pub live_in: Vec<Vec<Value>>,
    /// For each block: the parameters that are never used.
    pub unused_params: Vec<Values>,
    /// For each block and instruction: what it or its exit mentions that nothing after it does.
    pub last_uses: Vec<Vec<Values>>,
}

impl Liveness {
    pub fn new(region: &Region, order: &[BlockId]) -> Liveness {
        let is_object = |value: usize| region.values[value].ty == Ty::Object && region.is_computed(Value(value as u32));
        let mut counted: Vec<bool> = (0..region.values.len()).map(is_object).collect();
        for inst in order.iter().flat_map(|&block| &region[block].insts) {
            if let Some(result) = inst.result.filter(|_| inst.kind.result_ownership() == ResultOwnership::Immortal) {
                counted[result.index()] = false;
            }
        }
        let mut snapshots = vec![Vec::new(); region.snapshots.len()];
        for (snapshot, values) in region.snapshots.iter().zip(&mut snapshots) {
            snapshot.for_each_value(|value| values.extend(counted[value.index()].then_some(value)));
        }
        let blocks = region.blocks.len();
        let (live_in, unused_params, last_uses) =
            (vec![vec![]; blocks], vec![Values::new(); blocks], vec![vec![]; blocks]);
        let mut liveness = Liveness { counted, snapshots, live_in, unused_params, last_uses };
        let mut is_live = vec![false; region.values.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in order.iter().rev() {
                changed |= liveness.scan(region, block, &mut is_live);
            }
        }
        liveness
    }

    pub fn is_counted(&self, value: Value) -> bool {
        self.counted[value.index()]
    }

    pub fn exit_uses(&self, region: &Region, exit: Option<ExitId>) -> impl Iterator<Item = Value> {
        exit.into_iter().flat_map(move |exit| {
            let dying = region[exit].dying.iter().map(|dying| dying.value());
            self.snapshots[region[exit].snapshot.0 as usize].iter().copied().chain(dying)
        })
    }

    /// `is_live` is all false before and after.
    fn scan(&mut self, region: &Region, id: BlockId, is_live: &mut [bool]) -> bool {
        let block = &region[id];
        let mut marked = Vec::new();
        let mut mark = |value: Value, is_live: &mut [bool]| {
            let is_new = self.is_counted(value) && !std::mem::replace(&mut is_live[value.index()], true);
            marked.extend(is_new.then_some(value));
            is_new
        };
        for edge in block.end.edges() {
            edge.args.iter().chain(&self.live_in[edge.target.index()]).for_each(|&value| _ = mark(value, is_live));
        }
        let returned = if let Terminator::Return(value) = block.end { Some(value) } else { None };
        self.exit_uses(region, block.end.exit()).chain(returned).for_each(|value| _ = mark(value, is_live));

        let last_uses_of = |inst: &Inst| {
            let result = inst.result.filter(|&result| self.is_counted(result));
            let mut last: Values = result.filter(|r| !std::mem::take(&mut is_live[r.index()])).into_iter().collect();
            let uses = inst.args.iter().copied().chain(self.exit_uses(region, inst.exit));
            last.extend(uses.filter(|&value| mark(value, is_live)));
            last
        };
        let mut last_uses: Vec<Values> = block.insts.iter().rev().map(last_uses_of).collect();
        last_uses.reverse();
        self.last_uses[id.index()] = last_uses;
        let unused = block.params.iter().filter(|param| !std::mem::take(&mut is_live[param.index()]));
        self.unused_params[id.index()] = unused.copied().filter(|&param| self.counted[param.index()]).collect();

        marked.retain(|value| std::mem::take(&mut is_live[value.index()]));
        marked.sort_unstable();
        std::mem::replace(&mut self.live_in[id.index()], marked).len() != self.live_in[id.index()].len()
    }
}
