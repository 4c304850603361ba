//! What the optimizer may do, and what it reports.

macro_rules! switches {
    ($($(#[doc = $doc:literal])+ $variant:ident = $name:literal,)*) => {
        /// An optimization that can be switched off. The result is correct with any set of them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Switch {
            $($(#[doc = $doc])+ $variant,)*
        }

        impl Switch {
            pub const ALL: &[Switch] = &[$(Switch::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Switch::$variant => $name,)*
                }
            }

            pub fn description(self) -> &'static str {
                match self {
                    $(Switch::$variant => concat!($($doc),+).trim_ascii_start(),)*
                }
            }
        }
    };
}

switches! {
    /// Computes operations on constants, and removes branches that go one way.
    Fold = "fold",
    /// Removes overflow and bounds checks that int ranges decide.
    Ranges = "ranges",
    /// Reuses computed values, loaded fields and checks.
    Forward = "forward",
    /// Keeps ints and floats unboxed.
    Unbox = "unbox",
    /// Puts off making objects until something needs them.
    Escape = "escape",
    /// Runs a loop's first round apart, so that invariant guards and loads leave the loop.
    Peel = "peel",
    /// Moves invariant guards and loads out of branches and outer loops.
    Hoist = "hoist",
    /// Stores a number in the box of the one it replaces.
    ReuseBoxes = "reuse_boxes",
    /// Merges generators and coroutines into the code that consumes them.
    Merge = "merge",
    /// Lets a function that runs no foreign code call itself without frames.
    Recurse = "recurse",
    /// Keeps locals in registers instead of in the frame.
    Track = "track",
    /// Removes instructions and block parameters whose values are unused.
    DeadCode = "dead_code",
    /// Counts no reference to what something else keeps alive.
    Borrow = "borrow",
}

impl Switch {
    pub fn from_name(name: &str) -> Option<Switch> {
        Switch::ALL.iter().copied().find(|switch| switch.name() == name)
    }
}

/// A part of the JIT in which a test can ask for a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Record,
    Analysis,
    Passes,
    Refcounts,
    Codegen,
    Memory,
    Protect,
    Install,
}

/// How Linux `perf` is told of compiled code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Perf {
    Map,
    Jitdump,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    disabled: u32,
    /// Runs the verifiers after every pass.
    pub verify: bool,
    /// Has the code made by the single pass in place of Cranelift, if that can.
    pub single_pass: bool,
    /// Adds exits that are taken at random.
    pub stress_exits: bool,
    /// Has the code count the bytecode instructions that it runs.
    pub count_instructions: bool,
    /// Collects the notes of [`crate::compiler::analysis::Report`], which costs time.
    pub explain: bool,
    /// Keeps the map from machine code back to uops.
    pub origins: bool,
    /// Has the code leave once the interpreter's version of instrumentation is another.
    pub tool_version: Option<u64>,
    pub inject_fault: Option<Stage>,
    pub perf: Option<Perf>,
    /// The bytes that the compiler may use.
    pub working_memory: Option<usize>,
}

impl Settings {
    pub fn disable(&mut self, switch: Switch) {
        self.disabled |= 1 << switch as u32;
    }

    pub fn is_on(&self, switch: Switch) -> bool {
        self.disabled >> switch as u32 & 1 == 0
    }

    /// How many simple instructions of a large region Cranelift is given at once. They take a sixth of the memory.
    pub fn part_size(&self) -> usize {
        const BYTES_PER_INSTRUCTION: usize = 2500;
        (self.working_memory.unwrap_or(usize::MAX) / 6 / BYTES_PER_INSTRUCTION).clamp(1, 2048)
    }

    /// Marks the start of a stage.
    pub fn enter(&self, stage: Stage) {
        assert!(self.inject_fault != Some(stage), "injected fault in stage {stage:?}");
    }
}
