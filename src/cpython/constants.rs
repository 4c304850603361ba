//! Copies what the optimizer may know of a live object into a trace's constants.

use rustc_hash::FxHashMap;

use super::object::Obj;
use super::plain::ascii;
use super::sys::{Ptr, c};
use super::watchers::{self, Dependent};
use crate::compiler::trace::{Code, ConstId, Constant, Constants, Content, Operand};
use crate::layout::Key;
use crate::uops::{Field, Known, Storage};

/// The items of a longer tuple are loaded at run time.
const MAX_ITEMS: usize = 16;
/// How far the fields of fields are followed.
const MAX_DEPTH: u32 = 3;
const MAX_TEXT: usize = 40;
const MAX_PATH: usize = 4096;

/// A table of the known objects, at their addresses in this process.
pub fn known_table() -> Constants {
    let frame_size = Obj::from(Known::InitCleanup).get(Key::PyCodeObject_co_framesize);
    Constants::new(|known| Obj::from(known).0.0, frame_size)
}

/// Gives each object one [`ConstId`] in one table. It keeps nothing alive: whoever found the object
/// has made the dependent rely on its holder, so the interner is thrown away before an address in
/// it can come to mean another object.
#[derive(Debug)]
pub struct Interner {
    dependent: Dependent,
    entry_cell: fn(Obj) -> usize,
    ids: FxHashMap<Obj, ConstId>,
}

impl Interner {
    /// `entry_cell` gives [`Code::entry_cell`] for a code object.
    pub fn new(dependent: Dependent, entry_cell: fn(Obj) -> usize) -> Interner {
        let ids = Known::ALL.iter().map(|&known| (known.into(), known.into())).collect();
        Interner { dependent, entry_cell, ids }
    }

    pub fn intern(&mut self, constants: &mut Constants, object: Obj) -> ConstId {
        self.intern_to_depth(constants, object, MAX_DEPTH)
    }

    fn intern_to_depth(&mut self, constants: &mut Constants, object: Obj, depth: u32) -> ConstId {
        if let Some(&id) = self.ids.get(&object) {
            return id;
        }
        let class = (!object.class().can_be_replaced()).then(|| self.intern_to_depth(constants, object.class(), depth));
        let mut fields = Vec::new();
        for (field, index) in immutable_fields(object) {
            let place = place_of(object, field, index);
            let operand = match field.info().storage {
                Storage::Object => match place.read::<Obj>().present() {
                    Some(held) if depth > 0 => Operand::Const(self.intern_to_depth(constants, held, depth - 1)),
                    _ => continue,
                },
                Storage::U8 => Operand::Int(place.read::<u8>().into()),
                Storage::U32 => Operand::Int(place.read::<u32>().into()),
                _ => Operand::Int(place.read()),
            };
            fields.push((field, index, operand));
        }
        let constant = Constant {
            content: self.content(object),
            class,
            immortal: object.is_immortal(),
            fields,
            address: object.0.0,
        };
        // C code can make a tuple that contains itself, and then it has been added meanwhile.
        *self.ids.entry(object).or_insert_with(|| constants.add(constant))
    }

    fn content(&self, object: Obj) -> Content {
        let class = object.class();
        if class.is(Known::Int) {
            object.int_value().map_or_else(|| Content::Other("large int".to_owned()), Content::Int)
        } else if class.is(Known::Float) {
            Content::Float(object.get(Key::PyFloatObject_ob_fval))
        } else if class.is(Known::Unicode) {
            Content::Text(object.text(MAX_TEXT))
        } else if class.is(Known::Code) {
            watchers::watch_code(self.dependent, object);
            Content::Code(self.code(object))
        } else if class.has_flag(Key::Py_TPFLAGS_TYPE_SUBCLASS) {
            Content::Class { name: class_name(object), mutable: object.can_be_replaced() }
        } else if class.is(Known::Function) {
            Content::Other(format!(
                "function {}",
                object.get::<Obj>(Key::PyFunctionObject_func_qualname).text(MAX_TEXT)
            ))
        } else if class.is(Known::BuiltinFunction) {
            let name = object.get::<Ptr>(Key::PyCFunctionObject_m_ml).get::<Ptr>(Key::PyMethodDef_ml_name);
            Content::Other(format!("builtin {}", name.c_string().to_string_lossy()))
        } else {
            Content::Other(class_name(class))
        }
    }

    fn code(&self, code: Obj) -> Code {
        Code {
            name: code.get::<Obj>(Key::PyCodeObject_co_qualname).text(MAX_PATH),
            file: code.get::<Obj>(Key::PyCodeObject_co_filename).text(MAX_PATH),
            first_line: code.get(Key::PyCodeObject_co_firstlineno),
            locals: code.get(Key::PyCodeObject_co_nlocalsplus),
            frame_size: code.get(Key::PyCodeObject_co_framesize),
            entry_cell: (self.entry_cell)(code),
            is_hidden: code.is_hidden_code(),
        }
    }
}

fn class_name(class: Obj) -> String {
    class.get::<Ptr>(Key::PyTypeObject_tp_name).c_string().to_string_lossy().into_owned()
}

fn place_of(object: Obj, field: Field, index: u32) -> Ptr {
    let info = field.info();
    object.offset(info.offset.map_or(0, c) + i64::from(index) * i64::from(info.stride.unwrap_or(0)))
}

/// The immutable fields of an object that are worth folding, each with its index.
fn immutable_fields(object: Obj) -> Vec<(Field, u32)> {
    let class = object.class();
    if class.has_flag(Key::Py_TPFLAGS_TUPLE_SUBCLASS) {
        let copied = if object.size() <= MAX_ITEMS { object.size() as u32 } else { 0 };
        return [(Field::TupleSize, 0)].into_iter().chain((0..copied).map(|index| (Field::TupleItem, index))).collect();
    }
    if class.is(Known::Unicode) && ascii(object).is_some_and(|text| text.len() == 1) {
        return vec![(Field::UnicodeSize, 0), (Field::UnicodeState, 0), (Field::AsciiCharacter, 0)];
    }
    let by_class: [(Known, &[Field]); 10] = [
        (Known::Function, &[Field::FunctionGlobals, Field::FunctionBuiltins]),
        (Known::Method, &[Field::MethodFunction, Field::MethodSelf]),
        (Known::BuiltinFunction, &[Field::BuiltinDefinition, Field::BuiltinSelf]),
        (Known::Code, &[Field::CodeVersion]),
        (Known::Module, &[Field::ModuleDict]),
        (Known::Unicode, &[Field::UnicodeSize, Field::UnicodeState]),
        (Known::Bytes, &[Field::BytesSize]),
        (Known::Frozenset, &[Field::FrozensetSize]),
        (Known::Range, &[Field::RangeStart, Field::RangeStop, Field::RangeStep]),
        (Known::Slice, &[Field::SliceStart, Field::SliceStop, Field::SliceStep]),
    ];
    let fields = match by_class.iter().find(|entry| class.is(entry.0)) {
        Some(entry) => entry.1,
        None if !class.has_flag(Key::Py_TPFLAGS_TYPE_SUBCLASS) => &[],
        None if object.has_flag(Key::Py_TPFLAGS_INLINE_VALUES) => &[Field::TypeIteratesByIndex, Field::SharedKeys],
        None => &[Field::TypeIteratesByIndex],
    };
    fields.iter().map(|&field| (field, 0)).collect()
}
