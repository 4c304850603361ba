//! What the abstract interpreter did, for statistics and for people.

use std::collections::BTreeMap;

use crate::compiler::ir::{Origin, Value};

macro_rules! rules {
    ($($variant:ident = $name:literal,)*) => {
        /// A rewrite whose uses are counted, so that a fuzzer can tell which it never reached.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule {
            $($variant,)*
        }

        impl Rule {
            pub const ALL: &[Rule] = &[$(Rule::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Rule::$variant => $name,)*
                }
            }
        }
    };
}

rules! {
    FoldConstant = "fold_constant",
    FoldIdentity = "fold_identity",
    DecideByRange = "decide_by_range",
    DropOverflowCheck = "drop_overflow_check",
    ReduceDivision = "reduce_division",
    ReuseValue = "reuse_value",
    KnownClass = "known_class",
    DeadPath = "dead_path",
    ForwardLoad = "forward_load",
    ConstantField = "constant_field",
    VirtualField = "virtual_field",
    VirtualDies = "virtual_dies",
    Materialize = "materialize",
    ReuseBox = "reuse_box",
    JoinNumber = "join_number",
    JoinObject = "join_object",
    SplitByClass = "split_by_class",
    SplitByAlias = "split_by_alias",
    PeelLoop = "peel_loop",
    RotateLoop = "rotate_loop",
    CopyYield = "copy_yield",
    HoistGuard = "hoist_guard",
    VirtualFrame = "virtual_frame",
    MergeGenerator = "merge_generator",
    LinkFrame = "link_frame",
    Recurse = "recurse",
    Catch = "catch",
    UnwindFrame = "unwind_frame",
    VirtualException = "virtual_exception",
    StoreUntracked = "store_untracked",
    WidenLoop = "widen_loop",
}

/// One guard of a uop. A uop in a peeled loop is walked twice, and has notes for both copies.
#[derive(Clone, Debug, PartialEq)]
pub struct GuardNote {
    pub origin: Origin,
    pub condition: Value,
    /// Whether this copy is the first round of a peeled loop.
    pub first_round: bool,
    /// Whether this copy lies on a cycle.
    pub in_loop: bool,
    /// The fact that removed it, or none if it was kept.
    pub removed_by: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Guards that the trace's uops ask for, and those still checked. Peeled rounds count in neither.
    pub guards_recorded: u32,
    pub guards_kept: u32,
    pub rules: BTreeMap<Rule, u32>,
    /// Why paths of the trace were cut short, such as a uop that lacks an operand.
    pub malformed: Vec<(Origin, &'static str)>,
    /// Empty unless [`crate::compiler::settings::Settings::explain`] is set.
    pub guards: Vec<GuardNote>,
    /// The symbols at the top of the stack after each uop, deepest first; likewise.
    pub stacks: Vec<(Origin, Vec<String>)>,
    /// What the analysis cost, in words read or written, and how many of those make up the region.
    pub work: usize,
    pub size: usize,
}

/// A report as it was at some moment.
pub(super) struct Mark {
    counts: Report,
    lengths: [usize; 3],
}

impl Report {
    pub(super) fn mark(&self) -> Mark {
        let Report { guards_recorded, guards_kept, .. } = *self;
        Mark {
            counts: Report { guards_recorded, guards_kept, rules: self.rules.clone(), ..Report::default() },
            lengths: [self.malformed.len(), self.guards.len(), self.stacks.len()],
        }
    }

    pub(super) fn roll_back(&mut self, Mark { counts, lengths: [malformed, guards, stacks] }: &Mark) {
        (self.guards_recorded, self.guards_kept) = (counts.guards_recorded, counts.guards_kept);
        self.rules.clone_from(&counts.rules);
        self.malformed.truncate(*malformed);
        self.guards.truncate(*guards);
        self.stacks.truncate(*stacks);
    }
}
