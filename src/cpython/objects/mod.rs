//! Views of Python objects.

mod callables;
mod class;
mod code;
pub mod comparison;
pub mod dates;
mod descriptors;
mod dict;
mod generator;
mod instance;
mod iterators;
mod library;
mod numbers;
mod object;
pub mod operations;
mod sequences;
mod set;
mod text;

pub(super) use callables::OwnMethodDef;
pub use callables::{AnyCFunction, Builtin, Callback, Cell, Function, Method, MethodDef};
pub use class::{Class, ClassSlot, Protocol};
pub use code::Code;
pub use descriptors::{BasesSetter, MethodDescriptor, MethodWrapper};
pub use dict::{Dict, Keys};
pub use generator::{AsyncGenerator, AsyncSend, AsyncYield, Generator};
pub use instance::InlineValues;
pub use iterators::{Enumerate, RangeIterator, Zip, new_iterators};
pub use library::{Array, AttrGetter, Cache, ItemGetter, LazyImport, Module, TupleGetter};
pub use numbers::{Float, Int};
pub(super) use object::object_view;
pub use object::{Exact, Obj, ObjCell, Object, Owned};
pub use sequences::{Bytearray, Bytes, List, Sequence, Tuple};
pub use set::Set;
pub use text::Str;
