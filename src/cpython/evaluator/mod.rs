//! The evaluator: the generated uop bodies, run on a live frame.
//!
//! It runs one expansion of one instruction. Until that has passed its last guard nothing may have
//! changed, so pushes and pops go to an overlay, which is either committed or dropped.
//!
//! A [`Value`] owns nothing. Each slot of the overlay is as strong or as borrowed as in the interpreter, and whatever else the
//! body has come by is held until the instruction ends. Those held references go first, so that an
//! object's last one is given up where the interpreter would give it up.

mod foreign;
mod frames;
mod generators;
mod primitives;
mod references;

use smallvec::SmallVec;

use super::frame::{Frame, StackRef, Thread};
use super::object::{Obj, Owned};
use super::probes::{self, Context};
use super::runtime::{self, unwinding::Cause};
use super::sys::{self, Ptr, c, imports};
use crate::compiler::trace::Position;
use crate::layout::{Key, Layout};
use crate::reasons::Reason;
use crate::uops::{self, Field, Flow, Helper, Known, Machine, Op, Opcode, Probe, SlotKind, Stop, Storage, Ty};

imports! {
    fn _Py_HandlePending(thread: Thread) -> i32;
}

#[derive(Clone, Copy, Debug)]
pub struct Value {
    bits: u64,
    ty: Ty,
}

impl Value {
    const NULL: Value = Value { bits: 0, ty: Ty::Object };

    fn object(self) -> Obj {
        Obj::from_bits(self.bits)
    }

    fn int(self) -> i64 {
        self.bits as i64
    }

    fn holds(self) -> bool {
        self.bits != 0
    }
}

impl From<Obj> for Value {
    fn from(object: Obj) -> Value {
        Value { bits: object.bits(), ty: Ty::Object }
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Value {
        Value { bits: value as u64, ty: Ty::Int }
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Value {
        Value { bits: value.to_bits(), ty: Ty::Float }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Value {
        Value { bits: value.into(), ty: Ty::Bool }
    }
}

/// A probe's answer.
#[derive(Debug)]
pub enum Observation {
    Number(i64),
    Object(Owned),
}

/// Where the operands of uops come from.
pub enum Operands<'a> {
    /// The probes are asked, and each answer is noted with the index of its uop.
    Probed(&'a mut Context, &'a mut Vec<(usize, Observation)>),
    /// They are those of a step that was recorded earlier.
    Replayed(std::slice::Iter<'a, u64>),
    Asked(&'a mut Oracle<'a>),
}

/// Answers in place of a probe, given the index of the uop, the probe, its arguments, and whether it gives an object.
pub type Oracle<'a> = dyn FnMut(usize, Probe, &[u64], bool) -> Option<u64> + 'a;

/// How an instruction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The thread's current frame goes on at this instruction.
    Next(Ptr),
    /// The same, but a uop branched.
    Taken(Ptr),
    /// It would end the outermost frame, which is left to the interpreter. Nothing has changed.
    Leaves,
    /// An exception is set.
    Raised { cause: Cause },
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub ending: Ending,
    /// Letting go of a value ran foreign code.
    pub finalizes: bool,
    /// The number of frames pushed, less the number popped.
    pub depth_change: i32,
    /// It raised at a point that more probes may follow, so its operands may be too few for another run.
    pub is_cut_short: bool,
}

/// Why an expansion did not run. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Another expansion may do better.
    Guard,
    /// None will.
    Stuck(Reason),
    /// The uops ask for something impossible.
    Malformed(&'static str),
}

/// A reference on its way out.
#[derive(Clone, Copy)]
struct Dying {
    slot: StackRef,
    /// Until the overlay is committed it still belongs to the real stack.
    on_stack: bool,
}

pub struct Evaluator<'a> {
    thread: Thread,
    frame: Frame,
    /// The frame that the instruction may not end.
    root: Frame,
    position: Position,
    operands: Operands<'a>,
    uop: usize,
    /// The end of what is left of the real stack.
    top: Ptr,
    pushed: SmallVec<[StackRef; 4]>,
    held: SmallVec<[Obj; 8]>,
    /// Values that were overwritten or dropped. They go before the popped ones.
    displaced: SmallVec<[Dying; 2]>,
    popped: SmallVec<[Dying; 8]>,
    /// What the running uop has popped, top first.
    inputs: SmallVec<[StackRef; 8]>,
    /// The values that the running uop's next slots are to borrow.
    lent: SmallVec<[Obj; 4]>,
    /// An instance that was allocated for a call which may yet be refused.
    unborn: Option<Obj>,
    next: Ptr,
    depth_change: i32,
    attends_to_events: bool,
    leaves: bool,
    /// It has done something that no guard or probe may follow.
    is_past_guards: bool,
    /// Of the exception, should there be one.
    cause: Cause,
    finalizes: bool,
}

impl<'a> Evaluator<'a> {
    /// Prepares for the instruction at `position` in the thread's current frame.
    pub fn new(thread: Thread, root: Frame, position: Position, operands: Operands<'a>) -> Evaluator<'a> {
        let frame = thread.frame();
        Evaluator {
            thread,
            frame,
            root,
            position,
            operands,
            uop: 0,
            top: frame.get(Key::_PyInterpreterFrame_stackpointer),
            pushed: SmallVec::new(),
            held: SmallVec::new(),
            displaced: SmallVec::new(),
            popped: SmallVec::new(),
            inputs: SmallVec::new(),
            lent: SmallVec::new(),
            unborn: None,
            next: frame.instruction(position.end),
            depth_change: 0,
            attends_to_events: false,
            leaves: false,
            is_past_guards: false,
            cause: Cause::Instruction,
            finalizes: false,
        }
    }

    pub fn run(&mut self, uops: impl Iterator<Item = (Opcode, i64)>) -> Result<Outcome, Refusal> {
        let flow = uops.enumerate().try_for_each(|(index, (opcode, oparg))| {
            self.uop = index;
            self.inputs.clear();
            self.lent.clear();
            uops::execute(self, opcode, oparg)
        });
        let is_cut_short = flow == Err(Stop::Raised) && !self.is_past_guards;
        let mut ending = match flow {
            Ok(()) => Ending::Next(self.next),
            Err(Stop::Branched) if self.leaves => Ending::Leaves,
            Err(Stop::Branched) => Ending::Taken(self.next),
            Err(Stop::Raised) => Ending::Raised { cause: self.cause },
            Err(Stop::Guard) => return Err(Refusal::Guard),
            Err(Stop::Abandoned(reason)) => return Err(Refusal::Stuck(reason)),
            Err(Stop::Malformed(problem)) => return Err(Refusal::Malformed(problem)),
        };
        if ending != Ending::Leaves {
            self.commit();
            if flow != Err(Stop::Raised) && self.attends_to_events && self.events_raise() {
                ending = Ending::Raised { cause: Cause::Instruction };
            }
        }
        Ok(Outcome { ending, finalizes: self.finalizes, depth_change: self.depth_change, is_cut_short })
    }

    fn events_raise(&self) -> bool {
        let pending = self.thread.get::<i64>(Key::PyThreadState_eval_breaker) & c(Key::_PY_EVAL_EVENTS_MASK) != 0;
        // An interrupt straight after `__enter__` would skip `__exit__`, so the interpreter puts it off.
        let previous: u8 = self.frame.get::<Ptr>(Key::_PyInterpreterFrame_instr_ptr).offset(-2).read();
        pending && i64::from(previous) != c(Key::op_LOAD_SPECIAL) && _Py_HandlePending(self.thread) != 0
    }

    fn write_overlay(&mut self) {
        for &slot in &self.pushed {
            self.top.write(slot);
            self.top = self.top.offset(8);
        }
        self.pushed.clear();
        self.frame.set(Key::_PyInterpreterFrame_stackpointer, self.top);
        self.displaced.iter_mut().chain(&mut self.popped).for_each(|dying| dying.on_stack = false);
        self.unborn = None;
    }

    /// Writes the overlay to the frame, and lets go of everything that the instruction is done with.
    fn commit(&mut self) {
        self.is_past_guards = true;
        self.write_overlay();
        self.held.iter().for_each(|&object| self.finalizes |= runtime::release(object));
        self.displaced.iter().for_each(|dying| self.finalizes |= close(dying.slot));
        self.popped.iter().for_each(|dying| self.finalizes |= close(dying.slot));
        self.held.clear();
        self.displaced.clear();
        self.popped.clear();
    }

    /// Takes over a new reference until the instruction ends.
    fn hold(&mut self, object: Obj) -> Value {
        if !object.is_null() && !object.is_immortal() {
            self.held.push(object);
        }
        object.into()
    }

    /// Keeps a borrowed object alive until the instruction ends.
    fn pin(&mut self, object: Obj) -> Value {
        self.hold(object.incref())
    }

    /// The slot `depth` below the top of the stack as the overlay has it.
    fn stack_slot(&self, depth: usize) -> Flow<StackRef> {
        let Some(below) = depth.checked_sub(self.pushed.len()) else {
            return Ok(self.pushed[self.pushed.len() - 1 - depth]);
        };
        let slot = self.top.offset(-8 * (below as i64 + 1));
        let base = self.frame.slot(self.frame.local_count());
        if slot < base { Err(Stop::Abandoned(Reason::StackUnderflow)) } else { Ok(slot.read()) }
    }

    fn observe(&mut self, probe: Probe, args: &[Value], is_object: bool) -> Flow<u64> {
        let bits = || args.iter().map(|value| value.bits).collect::<SmallVec<[u64; 8]>>();
        match &mut self.operands {
            Operands::Replayed(operands) => operands.next().copied().ok_or(Stop::Guard),
            Operands::Probed(context, observations) => {
                let answer = probes::observe(probe, context, &bits()).ok_or(Stop::Guard)?;
                let observation = match is_object {
                    true => Observation::Object(Owned(Obj::from_bits(answer).incref())),
                    false => Observation::Number(answer as i64),
                };
                observations.push((self.uop, observation));
                Ok(answer)
            }
            Operands::Asked(oracle) => oracle(self.uop, probe, &bits(), is_object).ok_or(Stop::Guard),
        }
    }
}

/// Closes a slot, and says whether that ran foreign code.
fn close(slot: StackRef) -> bool {
    slot.is_strong() && runtime::release(slot.object())
}

impl Drop for Evaluator<'_> {
    /// Gives up whatever was not committed.
    fn drop(&mut self) {
        if let Some(instance) = self.unborn.filter(|instance| instance.class().has_flag(Key::Py_TPFLAGS_HAVE_GC)) {
            // The program never saw it, so its `__del__` must not run.
            let flags = instance.offset(-c(Key::sizeof_PyGC_Head)).at(Key::PyGC_Head__gc_prev);
            flags.write(flags.read::<i64>() | c(Key::_PyGC_PREV_MASK_FINALIZED));
        }
        let own = self.displaced.iter().chain(&self.popped).filter(|dying| !dying.on_stack).map(|dying| dying.slot);
        own.chain(self.pushed.iter().copied()).for_each(StackRef::close);
        self.held.iter().for_each(|object| object.decref());
    }
}

fn read_slot(slot: StackRef, kind: SlotKind) -> Flow<Value> {
    match (slot.as_int(), kind) {
        (Some(index), SlotKind::Index | SlotKind::Any) => Ok(index.into()),
        (Some(_), _) | (None, SlotKind::Index) => Err(Stop::Guard),
        (None, SlotKind::Object) if slot.object().is_null() => Err(Stop::Guard),
        (None, _) => Ok(slot.object().into()),
    }
}

fn field_address(field: Field, base: Value, index: Option<Value>) -> Ptr {
    let info = field.info();
    let origin = info.via.map_or(base.object().0, |via| field_address(via, base, None).read());
    let distance = index.map_or(0, |index| index.int() * i64::from(info.stride.unwrap_or(0)));
    origin.offset(info.offset.map_or(0, c) + distance)
}

// Hundreds of uops call these. Inlined, they would double the code that a process has to load.
impl Machine for Evaluator<'_> {
    type Value = Value;

    fn layout(&self) -> &'static Layout {
        sys::layout()
    }

    fn int(&mut self, value: i64) -> Value {
        value.into()
    }

    fn float(&mut self, value: f64) -> Value {
        value.into()
    }

    fn boolean(&mut self, value: bool) -> Value {
        value.into()
    }

    fn null(&mut self) -> Value {
        Value::NULL
    }

    fn known(&mut self, known: Known) -> Value {
        Obj::from(known).into()
    }

    #[inline(never)]
    fn peek(&mut self, depth: usize, kind: SlotKind) -> Flow<Value> {
        read_slot(self.stack_slot(depth)?, kind)
    }

    #[inline(never)]
    fn pop(&mut self, kind: SlotKind) -> Flow<Value> {
        let value = self.peek(0, kind)?;
        let dying = self.pushed.pop().map(|slot| Dying { slot, on_stack: false }).unwrap_or_else(|| {
            self.top = self.top.offset(-8);
            Dying { slot: self.top.read(), on_stack: true }
        });
        self.popped.push(dying);
        self.inputs.push(dying.slot);
        Ok(value)
    }

    #[inline(never)]
    fn push(&mut self, value: Value) -> Flow<()> {
        let slot = if value.ty == Ty::Object { self.new_slot(value.object()) } else { StackRef::tagged(value.int()) };
        self.pushed.push(slot);
        Ok(())
    }

    #[inline(never)]
    fn push_input(&mut self, _: Value, depth: usize) -> Flow<()> {
        let slot = self.input(depth)?;
        self.pushed.push(if slot.is_strong() { StackRef::stolen(slot.object().incref()) } else { slot });
        Ok(())
    }

    fn guard(&mut self, condition: Value) -> Flow<()> {
        if condition.holds() { Ok(()) } else { Err(Stop::Guard) }
    }

    #[inline(never)]
    fn op(&mut self, op: Op, args: &[Value]) -> Flow<Value> {
        let bits: [u64; 3] = std::array::from_fn(|index| args.get(index).map_or(0, |value| value.bits));
        Ok(Value { bits: uops::ops::evaluate(op, &bits[..args.len()]).ok_or(Stop::Guard)?, ty: op.info().result })
    }

    #[inline(never)]
    fn load(&mut self, field: Field, base: Value, index: Option<Value>) -> Flow<Value> {
        let address = field_address(field, base, index);
        Ok(match field.info().storage {
            Storage::Object => self.pin(address.read()),
            Storage::I8 => i64::from(address.read::<i8>()).into(),
            Storage::U8 => i64::from(address.read::<u8>()).into(),
            Storage::I16 => i64::from(address.read::<i16>()).into(),
            Storage::U16 => i64::from(address.read::<u16>()).into(),
            Storage::I32 => i64::from(address.read::<i32>()).into(),
            Storage::U32 => i64::from(address.read::<u32>()).into(),
            Storage::I64 | Storage::Size => address.read::<i64>().into(),
            Storage::F32 => f64::from(address.read::<f32>()).into(),
            Storage::F64 => address.read::<f64>().into(),
        })
    }

    #[inline(never)]
    fn store(&mut self, field: Field, base: Value, index: Option<Value>, value: Value) -> Flow<()> {
        let address = field_address(field, base, index);
        match field.info().storage {
            Storage::Object => {
                self.displaced.push(Dying { slot: StackRef::stolen(address.read()), on_stack: false });
                address.write(value.object().incref());
            }
            Storage::I8 | Storage::U8 => address.write(value.bits as u8),
            Storage::I16 | Storage::U16 => address.write(value.bits as u16),
            Storage::I32 | Storage::U32 => address.write(value.bits as u32),
            Storage::I64 | Storage::Size | Storage::F64 => address.write(value.bits),
            Storage::F32 => address.write(f64::from_bits(value.bits) as f32),
        }
        Ok(())
    }

    fn call(&mut self, helper: Helper, args: &[Value]) -> Flow<Value> {
        Ok(self.call_for_pair(helper, args)?.0)
    }

    fn call_for_pair(&mut self, helper: Helper, args: &[Value]) -> Flow<(Value, Value)> {
        self.call_helper(helper, args)
    }

    #[inline(never)]
    fn observe_static(&mut self, probe: Probe, args: &[Value]) -> Flow<i64> {
        Ok(self.observe(probe, args, false)? as i64)
    }

    #[inline(never)]
    fn observe_object(&mut self, probe: Probe, args: &[Value]) -> Flow<Value> {
        let bits = self.observe(probe, args, true)?;
        Ok(self.pin(Obj::from_bits(bits)))
    }
}
