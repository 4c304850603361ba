//! Exceptions that are raised and caught without being made.
//!
//! Most handlers never look at their exception, and hardly any at its traceback. So raising a virtual exception only
//! adds more virtual objects to it: an entry of the traceback for each frame, and a frame object that holds the locals
//! of each inlined call that ends. They die together, in CPython's order, and any of them can escape like another
//! virtual object. Two of them stand for more than an allocation:
//!
//! - The frame object of a call that is still running. Making it links that frame. So it is made before the frame ends,
//!   if anything still leads to it.
//! - The value that a handler keeps on its stack, which is the exception that was being handled before. Making it has
//!   the thread handle the new one. If it is still virtual when the handler ends, the thread never hears of either.
//!
//! These two are *settled*, which is to say made, before foreign code runs and before paths meet. An exit makes them as
//! it does any virtual object.

use smallvec::SmallVec;

use super::Rule;
use super::facts::{Area, Effect};
use super::releases::Loss;
use super::state::{Pending, Slot, State, VirtualObject};
use super::walker::Walker;
use crate::compiler::ir::{Def, Kind, Value, Virtual};
use crate::compiler::lattice::{Range, Symbol};
use crate::uops::{Field, Flow, Helper, Known, Stop, Ty};

/// Every exit in the handler describes the calls that have ended.
const MOST_ENDED_FRAMES: usize = 6;
const MOST_ENDED_LOCALS: usize = 40;

/// The argument of [`Helper::NewFrameObject`] that says which frame it is for.
const DEPTH: usize = 1;

/// The order in which an exception lets go of its parts.
const RELEASE_ORDER: [Field; 7] = [
    Field::MissingOwner,
    Field::MissingName,
    Field::InstanceDict,
    Field::ExceptionArgs,
    Field::ExceptionTraceback,
    Field::ExceptionCause,
    Field::ExceptionContext,
];

impl VirtualObject {
    fn made_by(helper: Helper, class: Known, args: SmallVec<[Value; 4]>) -> Pending {
        let (class, stores) = (class.into(), Vec::new());
        Pending::Object(VirtualObject { helper, class, args, stores, bounds: Range::ALL, finalizes: false })
    }

    fn stored(&self, field: Field) -> Option<Value> {
        self.stores.iter().find(|store| store.0 == field).map(|store| store.2)
    }

    /// What it lets go of, in order, if it is an exception or an entry of a traceback.
    pub fn exception_releases(&self) -> Option<SmallVec<[Value; 8]>> {
        let part = |field| if field == Field::ExceptionArgs { Some(self.args[1]) } else { self.stored(field) };
        match self.helper {
            Helper::NewException => Some(RELEASE_ORDER.into_iter().filter_map(part).collect()),
            Helper::NewTraceback => Some(self.args[..2].into()),
            _ => None,
        }
    }
}

impl State {
    /// The virtual objects that one of these helpers would make, oldest first. The frames need not lead to them.
    fn made_by(&self, helpers: &[Helper]) -> SmallVec<[Value; 4]> {
        let is_wanted = |pending: &Pending| matches!(pending, Pending::Object(it) if helpers.contains(&it.helper));
        let mut values: SmallVec<[Value; 4]> =
            self.pending.iter().filter(|entry| is_wanted(entry.1)).map(|entry| *entry.0).collect();
        values.sort_unstable();
        values
    }

    /// The message names a class, which foreign code may rename.
    fn unsettled(&self) -> impl Iterator<Item = Value> {
        let helpers = [Helper::BeginHandling, Helper::NewFrameObject, Helper::MissingAttributeMessage];
        self.made_by(&helpers).into_iter().filter(|&value| self.holds(value))
    }
}

impl Walker<'_> {
    fn virtual_object(&self, value: Value, helper: Helper) -> Option<&VirtualObject> {
        match self.pending(value) {
            Some(Pending::Object(object)) if object.helper == helper => Some(object),
            _ => None,
        }
    }

    pub fn is_virtual_exception(&self, value: Value) -> bool {
        self.virtual_object(value, Helper::NewException).is_some()
    }

    /// Whether joining the path with another would have to make something.
    pub fn is_unsettled(&self, state: &State) -> bool {
        self.has_raised_virtually && state.unsettled().next().is_some()
    }

    pub fn settle_exceptions(&mut self) {
        if self.has_raised_virtually {
            for value in self.state.unsettled().collect::<SmallVec<[Value; 4]>>() {
                self.materialize(value);
            }
        }
    }

    /// Makes the top frame's object, if that would outlast the frame.
    pub fn settle_frame_object(&mut self) {
        let Some(object) = self.has_raised_virtually.then(|| self.frame_object(self.state.frames.len() - 1)) else {
            return;
        };
        let is_operand = |loss: &Loss| self.state.leads_to(loss.value(), object);
        if self.state.holds(object) || self.progress.popped.iter().any(is_operand) {
            self.materialize(object);
        }
    }

    /// Stands in for the helpers that raise an exception and that begin or end a handler, where that is virtual.
    pub fn handle_virtually(&mut self, helper: Helper, args: &[Value]) -> Flow<Option<Value>> {
        match (helper, args) {
            (Helper::RaiseException, &[exception, cause]) => {
                let (exception, cause) = (self.resolve(exception), self.canonical(cause));
                if self.raise_virtual(exception, cause) { Err(Stop::Raised) } else { Ok(None) }
            }
            (Helper::SwapHandled, &[value]) => Ok(self.swap_handled(self.resolve(value))),
            _ => Ok(None),
        }
    }

    fn swap_handled(&mut self, value: Value) -> Option<Value> {
        if let Some(exception) = self.virtual_object(value, Helper::BeginHandling).map(|marker| marker.args[0]) {
            // A handler that cleans up leaves a copy on the stack, only to drop it.
            let none = self.constant(Known::None);
            self.state.replace(value, none);
            return Some(exception);
        }
        if !self.is_virtual_exception(value) || self.runs_unlinked_generator() {
            return None;
        }
        // The thread must come to handle them in order.
        for outer in self.state.made_by(&[Helper::BeginHandling]) {
            self.materialize(outer);
        }
        let args = SmallVec::from_slice(&[self.resolve(value)]);
        self.has_raised_virtually = true;
        Some(self.new_pending(VirtualObject::made_by(Helper::BeginHandling, Known::Object, args)))
    }

    /// Each has an exception of its own to handle, which the thread knows of only while the generator is linked.
    fn runs_unlinked_generator(&self) -> bool {
        self.state.frames.iter().any(|frame| frame.in_generator && frame.pointer.is_none())
    }

    /// Says whether it has taken the path to the handler.
    fn raise_virtual(&mut self, exception: Value, cause: Value) -> bool {
        if self.is_virtual_exception(exception) && self.catch().is_some() {
            self.link_generators();
        }
        let chained = [Field::ExceptionTraceback, Field::ExceptionCause, Field::ExceptionContext];
        let is_fresh = |object: &VirtualObject| chained.into_iter().all(|field| object.stored(field).is_none());
        let (has_cause, is_from_none) = (!self.symbol(cause).is_null(), cause == self.constant(Known::None));
        let marker = self.state.made_by(&[Helper::BeginHandling]).pop();
        let context = marker.and_then(|marker| Some(self.virtual_object(marker, Helper::BeginHandling)?.args[0]));
        if !self.virtual_object(exception, Helper::NewException).is_some_and(is_fresh)
            || has_cause && !is_from_none && !self.is_virtual_exception(cause)
            || context.into_iter().chain([cause]).any(|other| self.state.leads_to(other, exception))
        {
            return false;
        }
        let saved = self.state.pending[&exception].clone();
        if has_cause {
            let one = self.int_value(1);
            self.set_part(exception, Field::ExceptionHidesContext, one);
            if !is_from_none {
                self.set_part(exception, Field::ExceptionCause, cause);
            }
        }
        if !self.end_frames_virtually(exception, true, None) {
            self.state.pending.insert(exception, saved);
            return false;
        }
        let context = context.unwrap_or_else(|| {
            let thread = self.fixed(Ty::Int, Def::Thread);
            self.compute(Kind::Call(Helper::HandledExceptionNow), &[thread], Ty::Object, Symbol::new_unknown())
        });
        self.set_part(exception, Field::ExceptionContext, context);
        self.unwind(exception, None);
        true
    }

    /// The same for an exception that is passed on with the traceback that it has. See [`Walker::unwind`] for `offset`.
    pub fn reraise_virtual(&mut self, exception: Value, offset: Option<Value>) -> bool {
        let depth = self.state.frames.len();
        let position = offset.map(|offset| self.known_int(offset));
        if !self.is_virtual_exception(exception)
            || position == Some(None)
            || !self.end_frames_virtually(exception, false, position.flatten())
        {
            return false;
        }
        self.unwind(exception, offset.filter(|_| self.state.frames.len() == depth));
        true
    }

    fn set_part(&mut self, exception: Value, field: Field, part: Value) {
        let Some(Pending::Object(object)) = self.state.pending.get_mut(&exception) else { return };
        object.stores.retain(|store| store.0 != field);
        object.stores.push((field, 0, part));
    }

    /// Whether the frame is left out of tracebacks.
    pub fn is_hidden_frame(&self, depth: usize) -> bool {
        self.constants.code(self.state.frames[depth].code).is_none_or(|code| code.is_hidden)
    }

    /// The virtual object of a running frame. An exit could not make two.
    fn frame_object(&mut self, depth: usize) -> Value {
        let code = self.state.frames[depth].code;
        let is_its = |&value: &Value| {
            self.virtual_object(value, Helper::NewFrameObject).is_some_and(|object| {
                self.symbol(object.args[0]).constant() == Some(code)
                    && self.known_int(object.args[DEPTH]) == Some(depth as i64)
            })
        };
        self.state.made_by(&[Helper::NewFrameObject]).into_iter().find(is_its).unwrap_or_else(|| {
            let args = SmallVec::from_slice(&[self.constant(code), self.int_value(depth as i64)]);
            self.new_pending(VirtualObject::made_by(Helper::NewFrameObject, Known::FrameClass, args))
        })
    }

    /// Ends the frames above the handler's, and extends the traceback. The top frame gets an entry if the exception
    /// `is_new`, and may claim another `position` than its own. It changes nothing and says so if that cannot be done
    /// without real frames.
    fn end_frames_virtually(&mut self, exception: Value, is_new: bool, position: Option<i64>) -> bool {
        let Some(catcher) = self.catch().map(|catch| catch.0.frame as usize) else { return false };
        let Some(survivor) = (0..=catcher).rfind(|&depth| !self.is_hidden_frame(depth)) else { return false };
        if !self.can_end_virtually(exception, catcher + 1) {
            return false;
        }
        self.budget.work += self.state.size();
        let saved = (self.state.clone(), self.progress.clone());
        self.extend_traceback(exception, survivor, catcher, is_new, position);
        self.consume(exception);
        if self.state.frames.len() > catcher + 1 && !self.discard_frames_unseen(exception, catcher + 1) {
            (self.state, self.progress) = saved;
            return false;
        }
        self.count(Rule::VirtualException);
        self.has_raised_virtually = true;
        self.need_frames();
        true
    }

    fn can_end_virtually(&self, exception: Value, first: usize) -> bool {
        let ending = &self.state.frames[first..];
        // A cycle would outlive its last reference, which a virtual object cannot.
        let mut holders = self.state.made_by(&[Helper::NewFrameObject]);
        holders.push(exception);
        let is_in_cycle = |slot: &Slot| holders.iter().any(|&holder| self.state.leads_to(slot.value, holder));
        !self.runs_unlinked_generator()
            && ending.len() <= MOST_ENDED_FRAMES
            && ending.iter().map(|frame| frame.locals).sum::<usize>() <= MOST_ENDED_LOCALS
            && ending.iter().all(|frame| frame.pointer.is_none())
            && !ending.iter().any(|frame| self.state.slots[frame.base..frame.stack_base()].iter().any(is_in_cycle))
    }

    /// `survivor` is the last frame that stays and that the program can see.
    fn extend_traceback(
        &mut self,
        exception: Value,
        survivor: usize,
        catcher: usize,
        is_new: bool,
        position: Option<i64>,
    ) {
        let top = self.state.frames.len() - 1;
        let (mut entries, mut back) = (SmallVec::<[(Value, Value); 4]>::new(), self.null_value());
        for depth in survivor..=top {
            if self.is_hidden_frame(depth) {
                continue;
            }
            let (frame, object) = (self.state.frames[depth], self.frame_object(depth));
            let offset = self.int_value(position.filter(|_| depth == top).unwrap_or(frame.offset.into()));
            if depth > catcher {
                let mut args = SmallVec::from_slice(&[back, self.constant(frame.code), offset]);
                let slots = (frame.base + 1..frame.stack_base()).chain([frame.base]);
                args.extend(slots.map(|slot| self.state.slots[slot].value));
                let ended = VirtualObject::made_by(Helper::NewEndedFrame, Known::FrameClass, args);
                self.state.pending.insert(object, ended);
            }
            entries.extend((depth >= catcher && (is_new || depth < top)).then_some((object, offset)));
            back = object;
        }
        for (object, offset) in entries.into_iter().rev() {
            let earlier = self
                .virtual_object(exception, Helper::NewException)
                .and_then(|it| it.stored(Field::ExceptionTraceback));
            let args = SmallVec::from_slice(&[earlier.unwrap_or_else(|| self.null_value()), object, offset]);
            let entry = self.new_pending(VirtualObject::made_by(Helper::NewTraceback, Known::TracebackClass, args));
            self.set_part(exception, Field::ExceptionTraceback, entry);
        }
    }

    /// Removes the frames from `first` on, and says whether nothing can have died with them. A finalizer would have to
    /// find them there.
    fn discard_frames_unseen(&mut self, exception: Value, first: usize) -> bool {
        while self.state.frames.len() > first {
            self.discard_top_frame();
        }
        self.state.slots.push(Slot::stale(exception));
        let is_unseen = self.losses().iter().all(|loss| self.is_kept(loss.value(), 2));
        self.state.slots.pop();
        self.progress.displaced.clear();
        self.progress.popped.clear();
        is_unseen
    }

    /// Whether the frames or a constant lead to the value, through at most so many fields of real objects.
    fn is_kept(&self, value: Value, fields: u32) -> bool {
        self.symbol(value).constant().is_some()
            || self.state.holds(value)
            || fields > 0 && self.state.facts.holders_of(value).any(|holder| self.is_kept(holder, fields - 1))
    }

    /// Makes one of the two objects that stand for more than an allocation, whose arguments are real.
    pub fn make_stand_in(&mut self, object: &VirtualObject) -> Option<Value> {
        match object.helper {
            Helper::BeginHandling => {
                self.apply_effect(Effect::Helper);
                self.apply_effect(Effect::Write(Area::whole(Field::HandledException)));
                Some(self.compute(Kind::Call(Helper::SwapHandled), &object.args, Ty::Object, Symbol::new_not_null()))
            }
            Helper::NewFrameObject => {
                let depth = self.known_int(object.args[DEPTH])? as usize;
                self.link_frames(depth + 1);
                self.state.frames[depth].is_seen = !self.state.frames[depth].in_generator;
                let (pointer, class) = (self.state.frames[depth].pointer?, self.of_class(Known::FrameClass));
                Some(self.compute(Kind::Call(Helper::FrameObjectAt), &[pointer], Ty::Object, class))
            }
            _ => None,
        }
    }

    /// How an exit gets the object of a frame that is real, and so may have one already.
    pub fn recipe_for_real_frame(&self, object: &VirtualObject) -> Option<Virtual> {
        let depth = (object.helper == Helper::NewFrameObject).then(|| self.known_int(object.args[DEPTH]))??;
        let args = vec![self.state.frames.get(depth as usize)?.pointer?];
        Some(Virtual::Object { helper: Helper::FrameObjectAt, args, stores: Vec::new() })
    }
}
