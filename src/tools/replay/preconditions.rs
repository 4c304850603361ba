//! What must hold before a step from a file may run.
//!
//! Each expansion in the DSL guards all that it relies on, given what CPython's bytecode compiler
//! promises about the instruction. So a step has to be a whole expansion, and those promises are
//! checked on the frame. An instruction that is not listed here is not run.

use crate::compiler::trace::text::maps_tuples;
use crate::compiler::trace::{Step, Uop};
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::{ClassSlot, Frame, Function, Obj, StackRef, Tuple, c, layout};
use crate::layout::{Key, Layout};
use crate::uops::{Expansion, Instruction, Known, Opcode};

/// The instruction that a step is an expansion of. `_START_EXECUTOR` stands for none.
pub type Meaning = Option<(Instruction, i64)>;

pub enum Breach {
    /// The file asks for something that no bytecode would.
    Unsound(&'static str),
    /// It may well be sound, but replay does not do it.
    Unsupported(String),
}

/// The slots that a step may push between its uops, apart from those that it unpacks.
const WORKING_ROOM: i64 = 8;

/// An immediate variant as its general uop, and no oparg where none is used.
fn normal(opcode: Opcode, oparg: i64) -> (Opcode, i64) {
    match opcode.info().variant_of {
        Some((general, fixed)) => (general, fixed.into()),
        None => (opcode, if opcode.info().uses_oparg { oparg } else { 0 }),
    }
}

fn spell(uops: &[Uop]) -> Vec<(Opcode, i64)> {
    uops.iter().map(|uop| normal(uop.opcode, uop.oparg.into())).collect()
}

fn expands_to(expansion: &Expansion, oparg: i64, given: &[(Opcode, i64)], layout: &Layout) -> bool {
    let uops = expansion.uops.iter().map(|&(opcode, own)| normal(opcode, own(layout, oparg)));
    (expansion.applies)(layout, oparg) && uops.eq(given.iter().copied())
}

/// The error says what is missing, if the step is part of an expansion.
pub fn meaning(uops: &[Uop], layout: &Layout) -> Result<Meaning, String> {
    let given = spell(uops);
    if let [(Opcode::StartExecutor, 0)] | [(Opcode::StartExecutor, 0), (Opcode::AssumeStrongLocals, 0)] = given[..] {
        return Ok(None);
    }
    let opargs: Vec<i64> = given.iter().flat_map(|&(_, oparg)| [oparg, oparg >> 1]).chain(0..256).collect();
    let mut lacking: Option<Vec<Opcode>> = None;
    for &instruction in Instruction::ALL {
        for expansion in instruction.info().expansions {
            let mut whole = expansion.uops.iter().map(|&(opcode, _)| normal(opcode, 0).0);
            if given.is_empty() || !given.iter().all(|&(opcode, _)| whole.any(|other| other == opcode)) {
                continue;
            }
            if let Some(&oparg) = opargs.iter().find(|&&oparg| expands_to(expansion, oparg, &given, layout)) {
                return Ok(Some((instruction, oparg)));
            }
            let mut rest = given.iter().peekable();
            let all = expansion.uops.iter().map(|&(opcode, _)| normal(opcode, 0).0);
            let missing: Vec<_> = all.filter(|&opcode| rest.next_if(|uop| uop.0 == opcode).is_none()).collect();
            if !missing.is_empty() && lacking.as_ref().is_none_or(|fewest| missing.len() < fewest.len()) {
                lacking = Some(missing);
            }
        }
    }
    Err(match lacking {
        Some(missing) => format!("lacks {}", missing.iter().map(|uop| uop.name()).collect::<Vec<_>>().join(" and ")),
        None => "is not the uops of any one instruction".to_owned(),
    })
}

fn require(holds: bool, problem: &'static str) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err(Breach::Unsound(problem)) }
}

/// Special attributes lead from any object to the whole interpreter.
fn plain_attribute(frame: Frame, index: i64) -> Result<(), Breach> {
    let names = frame.code().names();
    let name = names.get(index as usize).ok_or(Breach::Unsound("names a name that its code does not have"))?.text(200);
    let is_plain = !name.starts_with("__") || ["__init__", "__new__", "__class__", "__name__"].contains(&name.as_str());
    if is_plain { Ok(()) } else { Err(Breach::Unsupported(format!("the special attribute `{name}`"))) }
}

/// Whether the interpreter can run the frame on from this step: it is at one of a stand-in's first instructions.
pub fn is_fresh_callee(frame: Frame, root: Frame, step: &Step) -> bool {
    let at = frame.code().decode(step.position.offset.min(frame.code().unit_count() as u32 - 1));
    frame != root && frame.stack().is_empty() && (at.is(Key::op_NOP) || at.starts_function())
}

/// A frame that is hidden or has no function runs our glue or the interpreter's, whose bytecode is real. The step's
/// [`Meaning`] does not serve here: instructions such as `END_FOR` and `POP_TOP` expand to the same uops.
fn is_glue_in_place(step: &Step, frame: Frame, next: Option<InstrPtr>) -> bool {
    let start = step.position.start;
    if start as usize >= frame.code().unit_count() || Some(frame.code().instruction(start)) != next {
        return false;
    }
    let (real, given) = (frame.code().decode(start), spell(&step.uops));
    let mut expansions = real.instruction().into_iter().flat_map(|instruction| instruction.info().expansions);
    expansions.any(|expansion| expands_to(expansion, real.oparg.into(), &given, layout()))
}

/// `next` is where the frame is.
pub fn check(step: &Step, meaning: Meaning, frame: Frame, root: Frame, next: Option<InstrPtr>) -> Result<(), Breach> {
    if step.uops.iter().any(maps_tuples) {
        return Err(Breach::Unsupported("a `map` over `zip`, `enumerate` or a dict's items".to_owned()));
    }
    if frame.is_hidden() || frame.function().is_none() {
        return require(is_glue_in_place(step, frame, next), "is out of place");
    }
    let Some((instruction, oparg)) = meaning else { return Ok(()) };
    let (name, stack, code) = (instruction.name(), frame.stack(), frame.code());
    let slot = |depth: i64| frame.peek(usize::try_from(depth).ok()?);
    let is = |depth: i64, class: Known| slot(depth).and_then(StackRef::object).is_some_and(|value| value.is_a(class));
    let locals = |indices: &[i64]| {
        require(
            indices.iter().all(|&index| (0..code.local_count() as i64).contains(&index)),
            "uses a local that its code does not have",
        )
    };

    let unpacked = match name {
        "UNPACK_SEQUENCE" => oparg,
        "UNPACK_EX" => (oparg & 255) + (oparg >> 8),
        _ => 0,
    };
    let room = code.frame_size() as i64 * 8 - c(Key::_PyInterpreterFrame_localsplus);
    let needed = code.local_count() as i64 + stack.len() as i64 + unpacked + WORKING_ROOM;
    require(8 * needed <= room, "overflows the stack")?;

    match name {
        "BINARY_SLICE"
        | "BUILD_LIST"
        | "BUILD_MAP"
        | "BUILD_SET"
        | "BUILD_SLICE"
        | "BUILD_TUPLE"
        | "CALL"
        | "CONTAINS_OP"
        | "COPY"
        | "DELETE_SUBSCR"
        | "END_FOR"
        | "EXIT_INIT_CHECK"
        | "FORMAT_SIMPLE"
        | "FORMAT_WITH_SPEC"
        | "GET_ITER"
        | "GET_LEN"
        | "IS_OP"
        | "JUMP_BACKWARD"
        | "JUMP_BACKWARD_NO_INTERRUPT"
        | "JUMP_FORWARD"
        | "LOAD_CONST"
        | "LOAD_GLOBAL"
        | "LOAD_SMALL_INT"
        | "NOP"
        | "NOT_TAKEN"
        | "POP_ITER"
        | "POP_JUMP_IF_FALSE"
        | "POP_JUMP_IF_NONE"
        | "POP_JUMP_IF_NOT_NONE"
        | "POP_JUMP_IF_TRUE"
        | "POP_TOP"
        | "PUSH_NULL"
        | "RESUME"
        | "STORE_GLOBAL"
        | "STORE_SLICE"
        | "STORE_SUBSCR"
        | "SWAP"
        | "TO_BOOL"
        | "UNARY_INVERT"
        | "UNARY_NEGATIVE"
        | "UNARY_NOT"
        | "UNPACK_EX"
        | "UNPACK_SEQUENCE" => Ok(()),
        "RETURN_VALUE" => require(stack.len() == 1, "returns with other than one value on the stack"),
        "BINARY_OP" => require(oparg <= c(Key::NB_SUBSCR), "names no operator"),
        "COMPARE_OP" => require(oparg >> 5 <= c(Key::Py_GE), "names no comparison"),
        "CONVERT_VALUE" => require((1..=3).contains(&oparg), "names no conversion"),
        "LOAD_COMMON_CONSTANT" => require(oparg < c(Key::NUM_COMMON_CONSTANTS), "names no constant"),
        "BUILD_STRING" => require((0..oparg).all(|depth| is(depth, Known::Unicode)), "joins what is not a string"),
        "LIST_APPEND" | "LIST_EXTEND" => require(oparg > 0 && is(oparg, Known::List), "adds to what is not a list"),
        "SET_ADD" | "SET_UPDATE" => require(oparg > 0 && is(oparg, Known::Set), "adds to what is not a set"),
        "MAP_ADD" => require(oparg > 0 && is(oparg + 1, Known::Dict), "adds to what is not a dict"),
        "LOAD_NAME" | "STORE_NAME" => require(frame.namespace().get().is_some(), "needs a frame with a namespace"),
        "LOAD_FAST"
        | "LOAD_FAST_BORROW"
        | "LOAD_FAST_CHECK"
        | "LOAD_FAST_AND_CLEAR"
        | "STORE_FAST"
        | "DELETE_FAST"
        | "MAKE_CELL" => locals(&[oparg]),
        "LOAD_FAST_LOAD_FAST"
        | "LOAD_FAST_BORROW_LOAD_FAST_BORROW"
        | "STORE_FAST_LOAD_FAST"
        | "STORE_FAST_STORE_FAST" => locals(&[oparg >> 4, oparg & 15]),
        "LOAD_DEREF" | "STORE_DEREF" | "DELETE_DEREF" => {
            locals(&[oparg])?;
            require(
                frame.locals()[oparg as usize].get().object().is_some_and(|cell| cell.is_a(Known::Cell)),
                "needs a cell",
            )
        }
        "COPY_FREE_VARS" => {
            let closure = frame.function().and_then(Function::closure);
            locals(&[oparg - 1])?;
            require(closure.is_some_and(|cells| cells.len() as i64 == oparg), "copies cells that its function lacks")
        }
        "MAKE_FUNCTION" => require(is(0, Known::Code), "needs a code object"),
        "SET_FUNCTION_ATTRIBUTE" => {
            let is_new = is(0, Known::Function)
                && slot(0).is_some_and(|it| it.is_strong() && it.object().is_some_and(|it| it.refcount() == 1));
            let value =
                slot(1).and_then(StackRef::object).filter(|_| is_new).ok_or(Breach::Unsound("needs a new function"))?;
            let is_cell = |item: &Obj| item.is_a(Known::Cell);
            let fits = match oparg {
                _ if oparg == c(Key::MAKE_FUNCTION_CLOSURE) => {
                    value.exactly::<Tuple>().is_some_and(|cells| cells.items().iter().all(is_cell))
                }
                _ if oparg == c(Key::MAKE_FUNCTION_DEFAULTS) => is(1, Known::Tuple),
                _ if oparg == c(Key::MAKE_FUNCTION_ANNOTATE) => is(1, Known::Function),
                _ => is(1, Known::Dict),
            };
            require(fits, "gives a function a part of the wrong class")
        }
        "RETURN_GENERATOR" | "YIELD_VALUE" if frame == root => {
            Err(Breach::Unsupported("the generator that the region starts in".to_owned()))
        }
        "RETURN_GENERATOR" | "YIELD_VALUE" => {
            let is_started = frame.is_generator();
            let fits = if name == "YIELD_VALUE" { is_started && oparg <= 1 } else { !is_started };
            if !code.has_flag(Key::CO_GENERATOR) {
                return Err(Breach::Unsupported("a coroutine".to_owned()));
            }
            require(fits, "is out of place")?;
            // Closing such a generator would look for the one that it delegates to.
            if oparg == 0 { Ok(()) } else { Err(Breach::Unsupported("`yield from`".to_owned())) }
        }
        "CALL_KW" => {
            let names = slot(0).and_then(StackRef::object).and_then(Obj::exactly).map(Tuple::items);
            let fits = |names: &[Obj]| names.len() as i64 <= oparg && names.iter().all(|it| it.is_a(Known::Unicode));
            require(names.is_some_and(fits), "needs a tuple of keywords")
        }
        "FOR_ITER" => {
            let method = match slot(0).and_then(StackRef::as_int) {
                Some(position) => (position >= 0).then_some(ClassSlot::IterItem),
                None => Some(ClassSlot::IterNext),
            };
            let source = slot(1).and_then(StackRef::object).zip(method);
            require(source.is_some_and(|(it, method)| it.class().has_slot(method)), "needs an iterator")
        }
        "LOAD_ATTR" => plain_attribute(frame, oparg >> 1),
        "LOAD_SUPER_ATTR" => plain_attribute(frame, oparg >> 2),
        "STORE_ATTR" | "DELETE_ATTR" => plain_attribute(frame, oparg),
        _ => Err(Breach::Unsupported(format!("the instruction {name}"))),
    }
}
