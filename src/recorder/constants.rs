//! Copies what the optimizer may know of a live object into a trace's constants.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::assumptions::Dependent;
use crate::compiler::trace::{self, ConstId, Constant, Constants, Content, Operand, table_bytes};
use crate::cpython::field::Location;
use crate::cpython::{Builtin, Class, Code, Float, Function, Gil, Int, Obj, Str, Tuple, has};
use crate::runtime::Runtime;
use crate::uops::{Field, Known, Storage};

/// The items of a longer tuple are loaded at run time.
const MAX_ITEMS: usize = 16;
/// How far the fields of fields are followed.
const MAX_DEPTH: u32 = 3;
const MAX_TEXT: usize = 40;
pub const MAX_PATH: usize = 4096;

/// A table of the known objects, at their addresses in this process.
pub fn known_table(gil: Gil) -> Constants {
    // Its clones share their memory.
    static TABLE: OnceLock<Constants> = OnceLock::new();
    let frame_size = || gil.known(Known::InitCleanup).exactly().map_or(0, Code::frame_size) as u32;
    TABLE.get_or_init(|| Constants::new(|known| gil.known(known).address(), frame_size())).clone()
}

/// Gives each object one [`ConstId`] in one table. It keeps nothing alive: whoever found the object has made the
/// dependent rely on its holder, so the interner is thrown away before an address in it can come to mean another object.
#[derive(Debug)]
pub struct Interner {
    /// By address.
    known: &'static FxHashMap<usize, ConstId>,
    ids: FxHashMap<Obj, ConstId>,
    codes: FxHashMap<ConstId, Code>,
}

impl Interner {
    pub fn new(gil: Gil) -> Interner {
        static KNOWN: OnceLock<FxHashMap<usize, ConstId>> = OnceLock::new();
        let known = KNOWN.get_or_init(|| Known::ALL.iter().map(|&it| (gil.known(it).address(), it.into())).collect());
        let codes = gil.known(Known::InitCleanup).exactly().map(|code| (Known::InitCleanup.into(), code));
        Interner { known, ids: FxHashMap::default(), codes: codes.into_iter().collect() }
    }

    pub fn bytes(&self) -> usize {
        table_bytes::<(Obj, ConstId)>(self.ids.capacity()) + table_bytes::<(ConstId, Code)>(self.codes.capacity())
    }

    pub fn intern(&mut self, dependent: &Dependent, constants: &mut Constants, object: Obj) -> ConstId {
        self.intern_to_depth(dependent, constants, object, MAX_DEPTH)
    }

    pub fn code(&self, id: ConstId) -> Option<Code> {
        self.codes.get(&id).copied()
    }

    fn intern_to_depth(
        &mut self,
        dependent: &Dependent,
        constants: &mut Constants,
        object: Obj,
        depth: u32,
    ) -> ConstId {
        if let Some(&id) = self.ids.get(&object).or_else(|| self.known.get(&object.address())) {
            return id;
        }
        let class = (!object.class().can_be_replaced())
            .then(|| self.intern_to_depth(dependent, constants, *object.class(), depth));
        let wanted = immutable_fields(object);
        let mut fields = Vec::with_capacity(wanted.len());
        for (field, index) in wanted {
            // SAFETY: the fields were chosen by the object's class and size.
            let location = unsafe { Location::new(field, object.address() as u64, index.into()) };
            let operand = match field.info().storage {
                Storage::Object => match location.object() {
                    Some(held) if depth > 0 => {
                        Operand::Const(self.intern_to_depth(dependent, constants, held, depth - 1))
                    }
                    _ => continue,
                },
                _ => Operand::Int(location.load() as i64),
            };
            fields.push((field, index, operand));
        }
        let (content, immortal) = (content(dependent, object), object.is_immortal());
        let constant = Constant { content, class, immortal, fields, address: object.address() };
        // C code can make a tuple that contains itself, and then it has been added meanwhile.
        let id = *self.ids.entry(object).or_insert_with(|| constants.add(constant));
        self.codes.extend(object.exactly().map(|code| (id, code)));
        id
    }
}

fn content(dependent: &Dependent, object: Obj) -> Content {
    let name_of = |class: Class| class.name().to_string_lossy().into_owned();
    if let Some(int) = object.exactly::<Int>() {
        int.value().map_or_else(|| Content::Other("large int".to_owned()), Content::Int)
    } else if let Some(float) = object.exactly::<Float>() {
        Content::Float(float.value())
    } else if let Some(text) = object.exactly::<Str>() {
        Content::Text(text.text(MAX_TEXT))
    } else if let Some(code) = object.exactly::<Code>() {
        dependent.watch_code(code);
        Content::Code(trace::Code {
            name: code.qualified_name().text(MAX_PATH),
            file: code.file().text(MAX_PATH),
            first_line: code.first_line(),
            locals: code.local_count() as u32,
            frame_size: code.frame_size() as u32,
            entry_cell: Runtime::get(code.gil()).regions.call_cell_address(code),
            is_hidden: code.is_hidden(),
        })
    } else if let Some(class) = object.downcast::<Class>() {
        Content::Class { name: name_of(class), mutable: class.can_be_replaced() }
    } else if let Some(function) = object.exactly::<Function>() {
        Content::Other(format!("function {}", function.qualified_name().text(MAX_TEXT)))
    } else if let Some(builtin) = object.exactly::<Builtin>() {
        Content::Other(format!("builtin {}", builtin.definition().name().to_string_lossy()))
    } else {
        Content::Other(name_of(object.class()))
    }
}

/// The immutable fields of an object that are worth folding, each with its index.
fn immutable_fields(object: Obj) -> Vec<(Field, u32)> {
    if let Some(tuple) = object.downcast::<Tuple>() {
        let copied = if tuple.len() <= MAX_ITEMS { tuple.len() as u32 } else { 0 };
        return [(Field::TupleSize, 0)].into_iter().chain((0..copied).map(|index| (Field::TupleItem, index))).collect();
    }
    if object.exactly().and_then(Str::ascii).is_some_and(|text| text.len() == 1) {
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
    let fields = match (by_class.iter().find(|entry| object.is_a(entry.0)), object.downcast::<Class>()) {
        (Some(entry), _) => entry.1,
        (None, None) => &[],
        (None, Some(class)) if class.shared_keys().is_some() => &[Field::TypeIteratesByIndex, Field::SharedKeys],
        (None, Some(_)) => &[Field::TypeIteratesByIndex],
    };
    fields.iter().filter(|field| field.info().offset.is_none_or(has)).map(|&field| (field, 0)).collect()
}
