//! The routine behind every exit: it makes the frames what the interpreter would have them be.

use smallvec::SmallVec;

use super::boxing::{box_float, box_int};
use super::compiled::ExitState;
use super::plan::{Action, Plan};
use super::{Compiled, Completion, CompletionWord, RegionOwner, Runtime, helpers, push_frame, recursion};
use crate::compiler::codegen::{Source, Spills};
use crate::compiler::ir::{ExitId, ExitKind, Number};
use crate::cpython::bytecode::InstrPtr;
use crate::cpython::field::Location;
use crate::cpython::{Frame, FrameObject, Generator, Obj, Owned, StackRef, Thread, c, imports};
use crate::layout::Key;
use crate::uops::{Helper, Known, Storage};

/// An exit that has made the frames whole.
#[derive(Clone, Copy, Debug)]
pub struct TakenExit {
    pub id: ExitId,
    pub thread: Thread,
    /// The frame that the region was entered in.
    pub root: Frame,
    /// Where the current frame goes on, unless an exception is set.
    pub next: Option<InstrPtr>,
}

/// The spill buffer of a run that has come to an exit. Its words are as the region's [`Spills`] describes them.
pub(super) struct SpillBuffer<'a>(&'a mut [u64]);

/// [`crate::compiler::codegen::Routine::Exit`]
pub(super) unsafe extern "C" fn leave<O: RegionOwner>(owner: &O, words: *mut u64) -> CompletionWord {
    let compiled = owner.compiled();
    // SAFETY: the region passes its own buffer, and does not touch it again.
    let mut buffer = unsafe { SpillBuffer::new(std::slice::from_raw_parts_mut(words, compiled.table.buffer_size)) };
    let (thread, root, id) = (buffer.thread(), buffer.root(), buffer.exit());
    let state = compiled.state(id).unwrap_or_else(|| take_first(owner, id));
    let plan = &state.plan;
    let runtime = Runtime::get(thread.gil());
    // The callers in a recursion without frames leave only because the innermost call did, and count for its exit.
    let innermost = if compiled.recurses { recursion::innermost_exit(runtime) } else { None };
    innermost.map_or(state, |id| compiled.taken(id)).count.bump();
    let completion = if compiled.recurses && buffer.is_of_stand_in() {
        recursion::put_off(runtime, compiled, &buffer)
    } else if innermost.is_some() {
        let (id, next) = recursion::rebuild(runtime, compiled, buffer);
        owner.after_exit(TakenExit { id, thread, root, next })
    } else {
        buffer.carry_out(&plan.actions, &mut runtime.set_aside.take());
        // SAFETY: an exit of this kind has stored what the callee gave.
        let callee = || unsafe { CompletionWord::from_bits(buffer.0[Spills::CALLEE_WORD as usize]) }.decode();
        match (buffer.result(plan), (state.kind == ExitKind::CalleeLeft).then(callee)) {
            (Some(result), unused) => (std::mem::forget(unused), Completion::Returned(result)).1,
            (None, None | Some(Completion::Unwound)) => {
                owner.after_exit(TakenExit { id, thread, root, next: plan.next })
            }
            (None, Some(passed_on)) => passed_on,
        }
    };
    compiled.counters.left.bump();
    completion.encode()
}

#[cold]
#[inline(never)]
fn take_first<O: RegionOwner>(owner: &O, id: ExitId) -> &ExitState {
    let state = owner.compiled().unpack(id);
    owner.has_grown();
    state
}

impl<'a> SpillBuffer<'a> {
    /// # Safety
    ///
    /// A region has filled the words at an exit, on this thread. The buffer is used only with that region, and each
    /// action of that exit's plan is carried out once, in order.
    #[inline(always)]
    pub unsafe fn new(words: &'a mut [u64]) -> SpillBuffer<'a> {
        SpillBuffer(words)
    }

    pub fn words(&self) -> &[u64] {
        self.0
    }

    #[inline(always)]
    pub fn thread(&self) -> Thread {
        // SAFETY: the type's invariant.
        unsafe { Thread::at(self.0[Spills::THREAD as usize] as usize) }
    }

    #[inline(always)]
    pub fn root(&self) -> Frame {
        // SAFETY: the type's invariant.
        unsafe { Frame::at(self.0[Spills::FRAME as usize] as usize) }
    }

    pub fn set_root(&mut self, frame: Frame) {
        self.0[Spills::FRAME as usize] = frame.address() as u64;
    }

    /// Whether the run is a call without a frame. A real one may have been popped by now, so the region notes this on entry.
    fn is_of_stand_in(&self) -> bool {
        self.0[Spills::CALLER as usize] == 0
    }

    #[inline(always)]
    fn exit(&self) -> ExitId {
        ExitId(self.0[Spills::EXIT as usize] as u32)
    }

    pub fn plan<'c>(&self, compiled: &'c Compiled) -> (ExitId, &'c Plan) {
        (self.exit(), &compiled.taken(self.exit()).plan)
    }

    /// What the outermost frame has returned, once the plan has been carried out.
    #[inline(always)]
    pub fn result(&self, plan: &Plan) -> Option<Owned> {
        // SAFETY: the plan has left a reference for the caller.
        plan.result.map(|result| unsafe { Obj::at(result.read(self.0) as usize).assume_owned() })
    }

    pub fn carry_out(&mut self, actions: &[Action], set_aside: &mut Vec<Owned>) {
        let (thread, mut frame) = (self.thread(), self.root());
        let pins = &Runtime::get(thread.gil()).pinned_locals;
        if !pins.is_empty() {
            pins.settle(actions, self.0, set_aside);
        }
        for action in actions {
            // SAFETY: the type's invariant.
            unsafe { self.act(action, thread, &mut frame, set_aside) }
        }
    }

    /// # Safety
    ///
    /// It is the next action of the buffer's plan. That reads each word as what the verified region has stored there,
    /// names only slots and fields that exist, and gives up only the references that the region held or that it has made.
    #[inline(always)]
    unsafe fn act(&mut self, action: &Action, thread: Thread, frame: &mut Frame, set_aside: &mut Vec<Owned>) {
        let (gil, words) = (thread.gil(), &*self.0);
        // SAFETY: by the contract.
        unsafe {
            let object_at = |source: Source| Obj::from_bits(source.read(words));
            let take = |source: Source| object_at(source).map(|object| object.assume_owned());
            match *action {
                Action::Box { into, number, raw, object } => {
                    let made = match object.map(object_at) {
                        // Null stands for a variable that is still unbound.
                        Some(object) if !object.is_some_and(|it| it.is(number.marker())) => object.map(Obj::new_ref),
                        _ if number == Number::Int => Some(box_int(gil, raw.read(words) as i64)),
                        _ => Some(box_float(gil, f64::from_bits(raw.read(words)))),
                    };
                    self.0[into as usize] = Obj::bits(made.map(Owned::leak));
                }
                Action::Build { into, helper, ref args } => self.0[into as usize] = build(thread, helper, args, words),
                Action::Store { target, field, index, value } => {
                    let location = Location::new(field, target.read(words), index.into());
                    match field.info().storage {
                        // Whatever the helper put there is held by the exit as well.
                        Storage::Object => drop(location.replace(take(value))),
                        _ => location.store(value.read(words)),
                    }
                }
                Action::Incref(object) => std::mem::forget(object_at(object).map(Obj::new_ref)),

                Action::SelectFrame(pointer) => *frame = Frame::at(pointer.read(words) as usize),
                Action::PushFrame { code, function } => {
                    *frame = push_frame(thread, code, Obj::at(function.read(words) as usize), *frame);
                }
                Action::EnterGenerator => *frame = enter_generator(thread, *frame),
                Action::AttachFrameObject(object) => {
                    Obj::at(object.read(words) as usize).cast::<FrameObject>().attach(*frame);
                }
                Action::Write { slot, object, moves } => {
                    let word = if moves {
                        StackRef::stolen_or_null(take(object))
                    } else {
                        StackRef::strong(object_at(object))
                    };
                    frame.slot(slot.into()).set(word);
                }
                Action::WriteTagged { slot, int } => {
                    frame.slot(slot.into()).set(StackRef::tagged(int.read(words) as i64))
                }
                Action::WriteBorrowed { slot, object, condition } => {
                    let (object, is_borrowed) = (object_at(object), condition.read(words) != 0);
                    frame.slot(slot.into()).set(if is_borrowed {
                        StackRef::borrowed(object)
                    } else {
                        StackRef::strong(object)
                    });
                }
                Action::Strengthen { slot, unless } if unless.read(words) == 0 => {
                    frame.slot(slot.into()).update(StackRef::strengthened)
                }
                Action::Strengthen { .. } => {}
                Action::Position { instruction, stack_end, return_offset } => {
                    frame.set_instruction(instruction);
                    frame.set_slots_in_use(stack_end as usize);
                    return_offset.inspect(|&distance| frame.set_return_offset(distance));
                }

                Action::Decref(object) => Thread::run_foreign(gil, || drop(take(object))),
                Action::ReleaseSetAside if set_aside.is_empty() => {}
                Action::ReleaseSetAside => Thread::run_foreign(gil, || set_aside.drain(..).for_each(drop)),
                Action::Close(word) => {
                    Thread::run_foreign(gil, || drop(StackRef::from_bits(word.read(words)).assume_owned()))
                }
            }
        }
    }
}

fn enter_generator(thread: Thread, caller: Frame) -> Frame {
    let generator =
        caller.peek(c(Key::LOOP_POSITIONS) as usize).and_then(StackRef::object).and_then(Obj::downcast::<Generator>);
    let generator = generator.expect("the caller's stack holds the generator");
    generator.attach(thread, caller);
    // A helper has raised while the thread did not know what this generator was handling.
    let handled = generator.handled().value().get().filter(|handled| !handled.is(Known::None));
    if let Some((raised, handled)) = thread.raised().get().zip(handled) {
        imports::PyException_SetContext(raised, handled.new_ref());
    }
    thread.link(generator.frame());
    generator.frame()
}

/// Makes a virtual object, and gives its address.
///
/// # Safety
///
/// The arguments suit the helper.
#[inline(never)]
unsafe fn build(thread: Thread, helper: Helper, args: &[Source], words: &[u64]) -> u64 {
    let args: SmallVec<[u64; 8]> = args.iter().map(|arg| arg.read(words)).collect();
    // The exit may be for an exception, and CPython takes a call that returns while one is set to have failed.
    let exception = thread.raised().replace(None);
    // SAFETY: by the contract.
    let [object, _] = unsafe { helpers::call(helper, &args) };
    // A helper has raised while the thread did not know what was being handled.
    if let Some(raised) = exception.as_deref().filter(|_| helper == Helper::BeginHandling) {
        thread.innermost_handled().inspect(|handled| imports::PyException_SetContext(*raised, handled.new_ref()));
    }
    thread.raised().init(exception);
    object
}
