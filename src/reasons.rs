//! Every reason that statistics, logs, journals and `explain` give for what the JIT did.
//!
//! A row of the table holds all that is said about one reason. `docs/reasons.md` is generated from it by a test.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A key of `stats()` whose counts are by reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Exits,
    Abandoned,
    LeftInterpreted,
    Discarded,
}

/// What `explain` says. In `problem`, it fills in `{function}`, `{construct}` (what the programmer wrote, for a reason
/// that comes with an instruction) and `{times}` (how often an exit was taken).
#[derive(Clone, Copy, Debug)]
pub struct Advice {
    pub problem: &'static str,
    pub remedy: Option<Remedy>,
}

macro_rules! remedies {
    ($($variant:ident $name:literal $text:literal;)*) => {
        /// What `explain` suggests. The manual lists each, and a test shows that following it removes the cause.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        pub enum Remedy {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Remedy {
            pub const NAMES: &[&str] = &[$($name),*];

            pub fn text(self) -> &'static str {
                match self {
                    $(Remedy::$variant => $text,)*
                }
            }
        }
    };
}

remedies! {
    NumberType "number_type" "Try giving it one type, for example by starting from 0.0 instead of 0.";
    OneType "one_type" "Each type is compiled apart and checked for. Try giving it one type.";
    OneClass "one_class" "Try moving what the types share into one class.";
    SmallInts "small_ints" "Such ints are allocated and added in C. If the result allows, keep it small with `%` or `&`.";
    SetOrDict "set_or_dict" "Try a set or a dict.";
    LessC "less_c" "No JIT would help. Try doing it less often, or on less data.";
    StopWatching "stop_watching" "Nothing is compiled meanwhile. Try without it.";
    Include "include" "If that is no longer needed, let the JIT compile it.";
    LongerRun "longer_run" "Code is compiled after some thousands of rounds or calls, so this shrinks in a longer run.";
    AvoidRaising "avoid_raising"
        "Try testing for the case first, as with `in` or `.get()`, or catching it nearer to where it is raised.";
    UseALoop "use_a_loop" "Try a loop with a list as its stack.";
    Split "split" "Try splitting it into smaller functions.";
}

/// What the manual and `explain` say of a reason.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    /// The manual lists the reason under the first.
    pub counters: &'static [Counter],
    /// In Markdown.
    pub meaning: &'static str,
    /// For a line at which recording stopped, or that was left to the interpreter.
    pub obstacle: Option<Advice>,
    /// For a line at which compiled code often exits.
    pub exit: Option<Advice>,
    /// It often follows from another obstacle, which then makes the better explanation.
    pub is_symptom: bool,
}

impl Description {
    fn new(counters: &'static [Counter], meaning: &'static str) -> Description {
        Description { counters, meaning, obstacle: None, exit: None, is_symptom: false }
    }

    fn obstacle(self, problem: &'static str, remedy: Option<Remedy>) -> Description {
        Description { obstacle: Some(Advice { problem, remedy }), ..self }
    }

    fn exit(self, problem: &'static str, remedy: Option<Remedy>) -> Description {
        Description { exit: Some(Advice { problem, remedy }), ..self }
    }

    fn symptom(self) -> Description {
        Description { is_symptom: true, ..self }
    }
}

/// A row is a variant, its name, its counters, its meaning, and any calls of [`Description`]'s methods.
macro_rules! reasons {
    ($($variant:ident $name:literal [$($counter:ident),+] $meaning:literal $(.$method:ident($($text:expr),*))*;)*) => {
        /// Why compiled code exited, a recording ended early, code stayed interpreted, or a region was thrown away.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Reason {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$variant),*];

            /// As users see it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Reason::$variant => $name,)*
                }
            }

            pub fn description(self) -> Description {
                match self {
                    $(Reason::$variant => Description::new(&[$(Counter::$counter),+], $meaning)$(.$method($($text),*))*,)*
                }
            }
        }
    };
}

const AVOID_RAISING: Option<Remedy> = Some(Remedy::AvoidRaising);
const USE_A_LOOP: Option<Remedy> = Some(Remedy::UseALoop);
const SPLIT: Option<Remedy> = Some(Remedy::Split);
const STOP_WATCHING: Option<Remedy> = Some(Remedy::StopWatching);
const DEEP: &str = "the recursion is very deep";
const WATCHED: &str = "a debugger, profiler or coverage tool is watching";
const UNSUPPORTED: &str = "{construct} is left to the interpreter";
const TOO_SHORT: &str = "`{function}` does too little between two exits for compiling to pay";

reasons! {
    GuardFailed "guard_failed" [Exits]
        "A guard met a value that the instruction has not been compiled for."
        .exit("this met values that it was not compiled for {times}", None);
    HoistedGuard "hoisted_guard" [Exits]
        "A guard that had been moved out of a loop failed before it. The region's next version leaves its guards in place.";
    PathNotCompiled "path_not_compiled" [Exits]
        "The program took a path that is not in the region, such as the one after the loop.";
    EvalBreaker "eval_breaker" [Exits]
        "The interpreter has something to attend to, such as a signal, a thread switch or a garbage collection.";
    Exception "exception" [Exits, Abandoned]
        "An exception was raised, and its handler is outside the region."
        .obstacle("an exception is raised here", AVOID_RAISING)
        .exit("this raised an exception {times}", AVOID_RAISING);
    Invalidated "invalidated" [Exits, Abandoned]
        "Something that the code assumed changed while it was running, being recorded or being compiled."
        .obstacle("this changes a global or a class that was taken for constant", None);
    Finalizer "finalizer" [Exits]
        "An object with a finalizer or a weak reference was freed."
        .exit("this freed an object with `__del__` or a weak reference {times}", None);
    CalleeLeft "callee_left" [Exits]
        "A function that was called raised an exception or left compiled code, so its caller had to leave too."
        .exit("this called a function that left compiled code {times}", None);
    FrameObject "frame_object" [Exits]
        "A frame was about to end while a frame object referred to it."
        .exit("this ended a frame that had been inspected {times}", None);
    Depth "depth" [Exits]
        "The recursion limit or the end of the C stack was near."
        .exit("this recursed too deeply for compiled code {times}", USE_A_LOOP);
    Stress "stress" [Exits]
        "The option `stress_exits` forced the exit.";

    UnknownInstruction "unknown_instruction" [Abandoned]
        "The JIT has no uops for an instruction. Its name follows, after a colon."
        .obstacle(UNSUPPORTED, None);
    NoExpansionFits "no_expansion_fits" [Abandoned]
        "None of an instruction's forms accepts the operands that it met. Its name follows, after a colon."
        .obstacle(UNSUPPORTED, None);
    TraceTooLong "trace_too_long" [Abandoned]
        "The function's recording has reached `max_trace_length` instructions."
        .obstacle("`{function}` has more paths than one region holds", SPLIT);
    TooManyShapes "too_many_shapes" [Abandoned]
        "One instruction has been recorded in too many different ways."
        .obstacle("too many different types pass through here", None);
    StackTooDeep "stack_too_deep" [Abandoned]
        "The frame's value stack holds more than the recorder can describe.";
    RecursionLimit "recursion_limit" [Abandoned]
        "A call would come too near to Python's recursion limit."
        .obstacle(DEEP, USE_A_LOOP);
    UnboundLocal "unbound_local" [Abandoned]
        "A local variable was read while it had no value.";
    GeneratorReturn "generator_return" [Abandoned]
        "A generator's frame reached a uop that ends only ordinary frames.";
    NotAGenerator "not_a_generator" [Abandoned]
        "An ordinary frame reached a uop that needs a generator's.";
    StackUnderflow "stack_underflow" [Abandoned]
        "A uop needed more values than the stack held.";
    Malformed "malformed" [Abandoned]
        "A uop asked for something impossible. The problem follows, after a colon.";

    Monitored "monitored" [LeftInterpreted, Abandoned]
        "A tracer, profiler or `sys.monitoring` tool is watching the code."
        .obstacle(WATCHED, STOP_WATCHING);
    FrameEvaluator "frame_evaluator" [LeftInterpreted, Abandoned]
        "A PEP 523 frame evaluator is installed."
        .obstacle(WATCHED, STOP_WATCHING);
    ObjectsTraced "objects_traced" [LeftInterpreted, Abandoned]
        "A reference tracer, such as `tracemalloc`, or a function watcher is installed."
        .obstacle(WATCHED, STOP_WATCHING);
    Excluded "excluded" [LeftInterpreted, Abandoned]
        "The option `exclude` or `include`, or `uoplift.interpreted`, [keeps the code interpreted](usage.md#keeping-code-interpreted)."
        .obstacle("`{function}` is kept interpreted on purpose", Some(Remedy::Include));
    NothingToGain "nothing_to_gain" [LeftInterpreted]
        "Compiled code would save less than entering it costs."
        .obstacle(TOO_SHORT, None)
        .symptom();
    TooRare "too_rare" [LeftInterpreted]
        "The code is reached less than 250 times in a second of running."
        .obstacle("`{function}` is reached too seldom for compiling to pay", None)
        .symptom();
    DoesNotPay "does_not_pay" [LeftInterpreted, Discarded]
        "The region's exits cost more than it saved."
        .obstacle(TOO_SHORT, None)
        .symptom();
    MeasuredSlower "measured_slower" [LeftInterpreted, Discarded]
        "The region was [measured](policy.md) to be slower than the interpreter."
        .obstacle("`{function}` was measured to run slower when compiled", None);
    TooComplex "too_complex" [LeftInterpreted]
        "The trace is too wide or too tangled to compile in linear time, and is not tried again."
        .obstacle("`{function}` keeps too many values at once, or its loops are too tangled", SPLIT);
    NotRecorded "not_recorded" [LeftInterpreted]
        "The recorder could not follow the first instruction."
        .symptom();
    OutOfMemory "out_of_memory" [LeftInterpreted, Abandoned, Discarded]
        "The compiler ran out of [its memory](process.md), or an allocation failed in compiled code or in the JIT."
        .obstacle("there was too little memory to compile `{function}`, by `max_memory` or a limit", None);
    NativeStack "native_stack" [LeftInterpreted, Abandoned, Discarded]
        "The recursion needs more of the C stack than compiled code may use."
        .obstacle(DEEP, USE_A_LOOP);
    NoThread "no_thread" [LeftInterpreted]
        "The JIT's thread could not be started."
        .obstacle("the process has no room for the compiler's thread, by `ulimit -u`", None);
    MaxRegions "max_regions" [LeftInterpreted]
        "As many regions have been compiled as the option `max_regions` allows.";
    Fault "fault" [LeftInterpreted]
        "The JIT had an internal error, which is also counted under `faults`.";

    AssumptionChanged "assumption_changed" [Discarded]
        "A global, builtin or class that was taken for constant changed or died.";
    InvalidatedByCpython "invalidated_by_cpython" [Discarded]
        "A tool was switched on, `f_locals` was written to, or CPython's caches were cleared.";
    InvalidatedByHost "invalidated_by_host" [Discarded]
        "A host asked for it through [the C API](embedding.md).";
    ExecutorFreed "executor_freed" [Discarded]
        "A host freed the executors that led to the region.";
    CodeFreed "code_freed" [Discarded]
        "The function's code object died.";
    Evicted "evicted" [Discarded]
        "The JIT's memory reached `max_memory`, and the region was among the least used.";
    Disabled "disabled" [Discarded]
        "The JIT was switched off, as it is at exit."
        .obstacle("the JIT had been switched off", None);
}

impl Reason {
    pub fn from_name(name: &str) -> Option<Reason> {
        Reason::ALL.iter().copied().find(|reason| reason.name() == name)
    }

    /// Its key in the statistics, such as `unknown_instruction: IMPORT_NAME`.
    pub fn with_detail(self, detail: Option<&str>) -> Cow<'static, str> {
        detail.map_or(self.into(), |detail| format!("{self}: {detail}").into())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl From<Reason> for Cow<'static, str> {
    fn from(reason: Reason) -> Cow<'static, str> {
        reason.name().into()
    }
}
