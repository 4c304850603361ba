//! The shape that several states share where their paths meet.
//!
//! A state is a graph: slots hold values, virtual objects hold more values, and two slots may hold the same one.
//! Merging two such graphs directly would make a third, with new names, to be merged with the next. That would not
//! serve a loop, whose head must be compiled before its back edges are known, and whose values get new names in every
//! walk.
//!
//! So a shape is *drawn* from a single state, as if all others were the same, and the others are *fitted* to it. Where
//! one does not fit, it leaves a `Hint`: this slot varies, this object must be real, these two slots are not always the
//! same value. The shape is then drawn again with the hints. They are filed under a `SlotPath`, such as "the second
//! part of what slot 3 holds", which means the same in every state and every walk. Hints only grow more general, so the
//! attempts come to an end. Forward joins and loops need no other mechanism.
//!
//! ```text
//! first state     x = a    y = a    t = virtual (a, None)
//! second state    x = a    y = b    t = virtual (b, None)
//!
//! first shape     x = a    y = a    t = virtual (a, None)     the second state differs at y, and in t
//! last shape      x = a    y = p    t = virtual (p, None)     p is a parameter: one path passes a, the other b
//! ```
//!
//! Python can observe identity, which sets two rules. A virtual value fits only one node of a shape, because two nodes
//! would later be materialized as two objects. And a number that has a box on some path must keep that very box. Such a
//! number becomes a pair of the raw value and an object. A path that has no box passes the *marker* for the object, an
//! immortal instance of the class that stands for "no box yet". Arithmetic uses the raw value, and whatever needs the
//! object makes a box only if it finds the marker.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::budget::NODE;
use super::references::{Borrowed, has_exact_count};
use super::state::{Frame, InFrame, NumberClass, Pending, Unboxed, VirtualObject};
use super::walker::Walker;
use crate::compiler::ir::{Def, Value};
use crate::compiler::lattice::{Range, Symbol};
use crate::uops::Ty;

/// Names a slot or a part of what it holds, alike in every walk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SlotPath(u64);

impl SlotPath {
    pub fn slot(position: usize) -> SlotPath {
        SlotPath(1).part(position)
    }

    fn frame(index: usize) -> SlotPath {
        SlotPath(2).part(index)
    }

    fn part(self, index: usize) -> SlotPath {
        SlotPath((self.0.rotate_left(23) ^ index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1))
    }
}

/// What earlier attempts learned about one path. It only ever grows more general.
#[derive(Clone, Copy, Debug)]
pub struct Hint {
    /// Paths that hold the same value share a node only if they agree on this.
    group: SlotPath,
    pub varies: bool,
    /// A virtual object cannot stay virtual here.
    real: bool,
    /// Nor can a number stay unboxed.
    boxed: bool,
    /// Some state has an unboxed number here.
    number: Option<NumberClass>,
    unchecked: bool,
    pub stale: bool,
    /// The slot borrows in some states and not in others.
    may_borrow: bool,
    symbol: Symbol,
    generalized: bool,
}

impl Default for Hint {
    fn default() -> Hint {
        let (group, symbol) = (SlotPath::default(), Symbol::new_bottom());
        let (varies, real, boxed, unchecked, stale, may_borrow, generalized) = Default::default();
        Hint { group, varies, real, boxed, number: None, unchecked, stale, may_borrow, symbol, generalized }
    }
}

impl Hint {
    /// Makes the hint of the slot at `position` so general that every state fits.
    pub fn widen(&mut self, position: usize) {
        let (group, symbol) = (SlotPath::slot(position), Symbol::new_unknown());
        let [varies, real, boxed, stale, may_borrow, generalized] = [true; _];
        *self = Hint { group, symbol, varies, real, boxed, stale, may_borrow, generalized, ..*self };
    }
}

pub type Hints = FxHashMap<SlotPath, Hint>;

#[derive(Clone, Debug)]
pub enum Form {
    /// The same real value in every state.
    Keep,
    Param(Ty, Symbol),
    Number {
        number: NumberClass,
        raw: usize,
        object: usize,
        unchecked: bool,
    },
    /// The object's own parts are those of the state that the shape was drawn from.
    Object(Box<VirtualObject>, SmallVec<[usize; 4]>),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub form: Form,
    /// The value that it was drawn from, and its symbol there.
    pub sample: Value,
    symbol: Symbol,
    /// Of the paths that share it, the one whose hints it was drawn with.
    path: SlotPath,
}

/// Whether a slot borrows its value.
#[derive(Clone, Copy, Debug)]
pub enum Borrowing {
    /// The real frame has its original reference, or its count does not matter and it is taken to be strong.
    Ignored,
    Same(Borrowed),
    /// This node, a parameter, says so.
    Varies(usize),
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// Parts come before what holds them.
    pub nodes: Vec<Node>,
    pub slots: Vec<(usize, InFrame)>,
    pub borrowing: Vec<Borrowing>,
    /// Each frame, with the node of its pointer.
    pub frames: Vec<(Frame, Option<usize>)>,
}

/// The value of each node.
pub type Bindings = Vec<Option<Value>>;

/// How a state fits a shape.
pub enum Fit {
    Exact(Bindings),
    /// Virtual objects had to be made, so it must be tried again.
    Changed,
    /// The hints have grown.
    Poor,
}

struct Drawing<'a> {
    shape: Shape,
    hints: &'a Hints,
    /// By value, group, and whether the value is the box of a number, which no other node may stand in for.
    drawn: FxHashMap<(Value, SlotPath, bool), usize>,
    /// Whether values that are computed before the join are available after it.
    may_keep: bool,
}

struct Fitting<'a> {
    shape: &'a Shape,
    hints: &'a mut Hints,
    bound: Bindings,
    /// The node that each virtual value has become.
    claimed: FxHashMap<Value, usize>,
    /// The first path at which a node met a value that it could not share.
    splits: FxHashMap<(usize, Value), SlotPath>,
    escaping: Vec<Value>,
    widens: bool,
    poor: bool,
}

impl Fitting<'_> {
    fn hint(&mut self, path: SlotPath) -> &mut Hint {
        self.poor = true;
        self.hints.entry(path).or_default()
    }

    /// Makes room at a path for `symbol`, beside `old`.
    fn generalize(&mut self, path: SlotPath, old: Symbol, symbol: Symbol) {
        let widens = self.widens;
        let hint = self.hint(path);
        // A join keeps the bounds of a masked value, but would follow a counter for ever.
        let is_counter = old.range().single().is_some() && symbol.range().single().is_some();
        let old = old.join(hint.symbol);
        hint.symbol = if widens && (hint.generalized || is_counter) { old.widen(symbol) } else { old.join(symbol) };
        hint.generalized = widens;
    }
}

impl Walker<'_> {
    /// Draws the shape of the current state.
    pub fn draw_shape(&mut self, hints: &Hints, may_keep: bool) -> Shape {
        let mut drawing = Drawing { shape: Shape::default(), hints, drawn: FxHashMap::default(), may_keep };
        for position in 0..self.state.slots.len() {
            let (slot, path) = (self.state.slots[position], SlotPath::slot(position));
            let node = self.draw(&mut drawing, path, slot.value);
            let is_real = matches!(drawing.shape.nodes[node].form, Form::Keep | Form::Param(..));
            let stays = is_real && !hints.get(&path).is_some_and(|hint| hint.stale);
            drawing.shape.slots.push((node, if stays { slot.in_frame } else { InFrame::Stale }));
            let borrowing = self.draw_borrowing(&mut drawing, position);
            drawing.shape.borrowing.push(borrowing);
        }
        for (index, mut frame) in self.state.frames.clone().into_iter().enumerate() {
            let path = SlotPath::frame(index);
            frame.shown_offset.take_if(|_| hints.get(&path).is_some_and(|hint| hint.stale));
            let pointer = frame.pointer.map(|pointer| self.draw(&mut drawing, path, pointer));
            drawing.shape.frames.push((frame, pointer));
        }
        self.budget.work += NODE * drawing.shape.nodes.len();
        drawing.shape
    }

    fn draw_borrowing(&mut self, drawing: &mut Drawing, position: usize) -> Borrowing {
        let ((node, in_frame), path) = (drawing.shape.slots[position], SlotPath::slot(position));
        let node = &drawing.shape.nodes[node];
        let matters = match node.form {
            Form::Keep => self.region[node.sample].ty == Ty::Object && has_exact_count(node.symbol),
            Form::Param(ty, symbol) => ty == Ty::Object && has_exact_count(symbol),
            Form::Number { .. } => false,
            Form::Object(..) => true,
        };
        if in_frame == InFrame::Original || !matters {
            return Borrowing::Ignored;
        }
        let borrowed = self.borrowed_at(position);
        let is_available = drawing.may_keep || borrowed.is_none_or(|condition| !self.region.is_computed(condition));
        if is_available && !drawing.hints.get(&path).is_some_and(|hint| hint.may_borrow) {
            return Borrowing::Same(borrowed);
        }
        let (sample, symbol) = (self.condition_of(borrowed), Symbol::new_range(Range::BOOL));
        drawing.shape.nodes.push(Node { form: Form::Param(Ty::Bool, symbol), sample, symbol, path });
        Borrowing::Varies(drawing.shape.nodes.len() - 1)
    }

    fn fit_borrowing(&mut self, fitting: &mut Fitting, position: usize) {
        match fitting.shape.borrowing[position] {
            Borrowing::Ignored => {}
            // Null and immortal objects are not counted either way.
            Borrowing::Same(expected)
                if self.is_uncounted(self.state.slots[position].value)
                    && expected.is_none_or(|condition| !self.region.is_computed(condition)) => {}
            Borrowing::Same(expected) => {
                if self.borrowed_at(position) != expected {
                    fitting.hint(SlotPath::slot(position)).may_borrow = true;
                }
            }
            Borrowing::Varies(node) => {
                let borrowed = self.borrowed_at(position);
                fitting.bound[node] = Some(self.condition_of(borrowed));
            }
        }
    }

    fn draw(&mut self, drawing: &mut Drawing, path: SlotPath, value: Value) -> usize {
        self.draw_node(drawing, path, value, false)
    }

    fn draw_node(&mut self, drawing: &mut Drawing, path: SlotPath, value: Value, is_box: bool) -> usize {
        let hint = drawing.hints.get(&path).copied().unwrap_or_default();
        if let Some(&node) = drawing.drawn.get(&(value, hint.group, is_box)) {
            return node;
        }
        let (ty, symbol) = (self.region[value].ty, self.symbol(value));
        let pending = self.pending(value).cloned();
        let own_number = if let Some(Pending::Number(unboxed)) = pending { Some(unboxed.number) } else { None };
        let form = match (pending, hint.number.or(own_number).filter(|_| ty == Ty::Object && !hint.boxed)) {
            (Some(Pending::Object(mut object)), _) if !hint.real => {
                let parts = Pending::Object(object.clone()).parts().collect::<SmallVec<[Value; 8]>>();
                let nodes = parts.iter().enumerate().map(|(index, &part)| self.draw(drawing, path.part(index), part));
                let nodes = nodes.collect();
                object.bounds = object.bounds.join(hint.symbol.range());
                Form::Object(Box::new(object), nodes)
            }
            (_, Some(number)) => {
                let (raw, object, unchecked) = self.number_parts(number, value);
                let raw = self.draw(drawing, path.part(usize::MAX), raw);
                let object = self.draw_node(drawing, path.part(usize::MAX - 1), object, true);
                Form::Number { number, raw, object, unchecked: unchecked || hint.unchecked }
            }
            (None, _) if !hint.varies && (drawing.may_keep || !self.region.is_computed(value)) => Form::Keep,
            _ if ty == Ty::Object => Form::Param(ty, symbol.join(hint.symbol)),
            _ => Form::Param(ty, symbol.join(hint.symbol).meet(Symbol::new_not_null())),
        };
        drawing.shape.nodes.push(Node { form, sample: value, symbol, path });
        drawing.drawn.insert((value, hint.group, is_box), drawing.shape.nodes.len() - 1);
        drawing.shape.nodes.len() - 1
    }

    /// Any value as a raw number and an object or marker, and whether the raw number is unknown.
    fn number_parts(&mut self, number: NumberClass, value: Value) -> (Value, Value, bool) {
        let pending = self.pending(value);
        if let Some(&Pending::Number(Unboxed { number: own, raw, object, unchecked })) = pending
            && own == number
        {
            return (raw, object.unwrap_or_else(|| self.constant(number.marker())), unchecked);
        }
        // What is virtual in another way becomes real when it is fitted.
        let (raw, object) = match pending {
            Some(_) => (None, self.null_value()),
            None => (self.known_raw(number, value), value),
        };
        (raw.unwrap_or_else(|| self.fixed(number.ty(), Def::Bits(0))), object, raw.is_none())
    }

    /// Fits the current state to a shape.
    pub fn fit_shape(&mut self, shape: &Shape, hints: &mut Hints, widens: bool) -> Fit {
        let (claimed, splits, escaping) = Default::default();
        self.budget.work += NODE * shape.nodes.len() + shape.slots.len();
        let bound = vec![None; shape.nodes.len()];
        let mut fitting = Fitting { shape, hints, bound, claimed, splits, escaping, widens, poor: false };
        for (position, &(node, in_frame)) in shape.slots.iter().enumerate() {
            let (slot, path) = (self.state.slots[position], SlotPath::slot(position));
            self.fit(&mut fitting, path, node, slot.value);
            self.fit_borrowing(&mut fitting, position);
            if in_frame != InFrame::Stale && in_frame != slot.in_frame {
                let hint = fitting.hint(path);
                // Finding that the tag of an original slot differs from any other would take another walk.
                (hint.stale, hint.may_borrow) = (true, hint.may_borrow || in_frame == InFrame::Original);
            }
        }
        for (index, &(expected, node)) in shape.frames.iter().enumerate() {
            let (frame, path) = (self.state.frames[index], SlotPath::frame(index));
            if let Some((node, pointer)) = node.zip(frame.pointer) {
                self.fit(&mut fitting, path, node, pointer);
            }
            if expected.shown_offset.is_some() && expected.shown_offset != frame.shown_offset {
                fitting.hint(path).stale = true;
            }
        }
        for &value in &fitting.escaping {
            self.materialize(value);
        }
        match (fitting.poor, fitting.escaping.is_empty()) {
            (true, _) => Fit::Poor,
            (false, false) => Fit::Changed,
            (false, true) => Fit::Exact(fitting.bound),
        }
    }

    fn fit(&mut self, fitting: &mut Fitting, path: SlotPath, index: usize, value: Value) {
        let node = &fitting.shape.nodes[index];
        match fitting.bound[index] {
            Some(same) if same == value => return,
            Some(_) => {
                let group = *fitting.splits.entry((index, value)).or_insert(path);
                let hint = fitting.hint(path);
                hint.group = SlotPath(hint.group.0 ^ group.0).part(0);
                if value != node.sample && matches!(node.form, Form::Keep | Form::Param(..)) {
                    self.note_variation(fitting, path, node, value);
                }
                return;
            }
            None => fitting.bound[index] = Some(value),
        }
        // The walk may have passed over that path, and a hint at another would never change the node.
        let path = node.path;
        let pending = self.pending(value).cloned();
        // One virtual value cannot become two, or they would be made into two objects.
        let is_shared = match pending {
            None => false,
            Some(Pending::Number(unboxed)) if self.is_small_int(unboxed) => false,
            Some(_) => fitting.claimed.insert(value, index).is_some(),
        };
        match (&node.form, pending) {
            (Form::Keep, _) if value == node.sample => {}
            (Form::Keep, _) => self.note_variation(fitting, path, node, value),
            (Form::Param(..), Some(Pending::Number(_))) if !fitting.hints.get(&path).is_some_and(|hint| hint.boxed) => {
                self.note_variation(fitting, path, node, value);
            }
            (&Form::Param(_, symbol), pending) => {
                if !self.symbol(value).is_within(symbol) {
                    fitting.generalize(path, symbol, self.symbol(value));
                }
                fitting.escaping.extend(pending.map(|_| value));
            }
            (&Form::Number { number, raw, object, unchecked }, pending) => {
                let is_same_kind = matches!(pending, Some(Pending::Number(unboxed)) if unboxed.number == number);
                // A variable that starts as 0 and then holds a library's scalars should box the 0.
                if let Some(Pending::Number(Unboxed { number: own @ NumberClass::Scalar { .. }, .. })) = pending
                    && number.builtin().is_some()
                {
                    return fitting.hint(path).number = Some(own);
                }
                if is_shared || (pending.is_some() && !is_same_kind) {
                    return fitting.escaping.push(value);
                }
                let parts = self.number_parts(number, value);
                self.fit(fitting, path.part(usize::MAX), raw, parts.0);
                self.fit(fitting, path.part(usize::MAX - 1), object, parts.1);
                if parts.2 && !unchecked {
                    fitting.hint(path).unchecked = true;
                }
            }
            (Form::Object(expected, nodes), Some(Pending::Object(object)))
                if !is_shared && expected.is_like(&object) =>
            {
                if !object.bounds.is_within(expected.bounds) {
                    fitting.generalize(path, Symbol::new_range(expected.bounds), Symbol::new_range(object.bounds));
                }
                for (position, part) in Pending::Object(object).parts().enumerate() {
                    self.fit(fitting, path.part(position), nodes[position], part);
                }
            }
            (Form::Object(..), _) => {
                let hint = fitting.hint(path);
                (hint.real, hint.varies, hint.symbol) = (true, true, Symbol::new_bottom());
            }
        }
    }

    fn note_variation(&mut self, fitting: &mut Fitting, path: SlotPath, node: &Node, value: Value) {
        fitting.generalize(path, node.symbol, self.symbol(value));
        let hint = fitting.hint(path);
        hint.varies = true;
        if let Some(Pending::Number(unboxed)) = self.pending(value) {
            hint.number.get_or_insert(unboxed.number);
        }
    }
}

impl VirtualObject {
    fn is_like(&self, other: &VirtualObject) -> bool {
        let stored =
            |object: &'_ VirtualObject| object.stores.iter().map(|store| (store.0, store.1)).collect::<Vec<_>>();
        (self.helper, self.class, self.finalizes) == (other.helper, other.class, other.finalizes)
            && self.args.len() == other.args.len()
            && stored(self) == stored(other)
    }
}
