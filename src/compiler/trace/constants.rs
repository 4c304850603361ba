//! What a trace knows of the live objects that it mentions, as plain data.

use std::ops::Index;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ALLOCATION_OVERHEAD;
use crate::uops::{Field, Known};

/// An index into [`Constants`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ConstId(pub u32);

impl ConstId {
    /// The constant at `index` among those that are not known objects.
    pub fn own(index: u32) -> ConstId {
        ConstId(Known::ALL.len() as u32 + index)
    }

    pub fn known(self) -> Option<Known> {
        Known::ALL.get(self.0 as usize).copied()
    }
}

impl From<Known> for ConstId {
    fn from(known: Known) -> ConstId {
        ConstId(known as u32)
    }
}

/// Something that the recorder observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Int(i64),
    Const(ConstId),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Code {
    pub name: String,
    pub file: String,
    pub first_line: u32,
    /// `co_nlocalsplus`.
    pub locals: u32,
    /// `co_framesize`, in slots.
    pub frame_size: u32,
    /// The address of the pointer through which a frame of this code is run; not kept in files.
    pub entry_cell: usize,
    /// Whether the program never sees a frame of it; not kept in files.
    pub is_hidden: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Int(i64),
    Float(f64),
    /// A string, cut short if long. It is for people to read.
    Text(String),
    /// `mutable` means that an instance can be given another class.
    Class {
        name: String,
        mutable: bool,
    },
    Code(Code),
    /// Anything else, with a description for people to read.
    Other(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    pub content: Content,
    /// The object's class, if it can never have another.
    pub class: Option<ConstId>,
    pub immortal: bool,
    /// The contents of immutable fields, by field and index.
    pub fields: Vec<(Field, u32, Operand)>,
    /// Where the object is. A trace that was read from a file has stand-ins here.
    pub address: usize,
}

impl Constant {
    pub fn field(&self, field: Field, index: u32) -> Option<Operand> {
        self.fields.iter().find(|entry| (entry.0, entry.1) == (field, index)).map(|entry| entry.2)
    }

    /// An estimate of its memory in a table.
    fn bytes(&self) -> usize {
        let texts = match &self.content {
            Content::Int(_) | Content::Float(_) => [0, 0],
            Content::Text(text) | Content::Class { name: text, .. } | Content::Other(text) => [text.capacity(), 0],
            Content::Code(code) => [code.name.capacity(), code.file.capacity()],
        };
        let blocks = [2 * size_of::<usize>() + size_of::<Constant>(), size_of_val(&*self.fields), texts[0], texts[1]];
        blocks.into_iter().filter(|&size| size > 0).map(|size| size + ALLOCATION_OVERHEAD).sum()
    }
}

/// The constants of a trace. The known objects come first, in the order of [`Known::ALL`].
#[derive(Clone, Debug, PartialEq)]
pub struct Constants {
    known: Arc<[Constant]>,
    own: Vec<Arc<Constant>>,
}

impl Constants {
    /// A table of just the known objects. Clones share them.
    pub fn new(address_of: impl Fn(Known) -> usize, init_cleanup_frame_size: u32) -> Constants {
        let describe = |&known: &Known| {
            let name = known.name().to_owned();
            let content = match known {
                Known::InitCleanup => Content::Code(Code {
                    name,
                    file: String::new(),
                    first_line: 0,
                    locals: 0,
                    frame_size: init_cleanup_frame_size,
                    entry_cell: 0,
                    is_hidden: true,
                }),
                _ if known.info().class == Known::Type => Content::Class { name, mutable: known == Known::Module },
                _ => Content::Other(name),
            };
            let class = Some(known.info().class.into());
            Constant { content, class, immortal: true, fields: Vec::new(), address: address_of(known) }
        };
        Constants { known: Known::ALL.iter().map(describe).collect(), own: Vec::new() }
    }

    /// A table for a trace that will not run in this process.
    pub fn detached() -> Constants {
        Constants::new(|known| Constants::stand_in_address(known.into()), 16)
    }

    pub fn stand_in_address(id: ConstId) -> usize {
        0x7c00_0000_0000 + 0x1000 * id.0 as usize
    }

    pub fn add(&mut self, constant: Constant) -> ConstId {
        self.own.push(Arc::new(constant));
        ConstId(self.count() as u32 - 1)
    }

    /// An estimate of the memory of the constants from `first` on, which are not known objects.
    pub(super) fn bytes_from(&self, first: usize) -> usize {
        let own = &self.own[first.saturating_sub(self.known.len())..];
        own.iter().map(|constant| 2 * size_of_val(constant) + constant.bytes()).sum()
    }

    pub fn count(&self) -> usize {
        self.known.len() + self.own.len()
    }

    /// The constants other than the known objects.
    pub fn own(&self) -> impl Iterator<Item = (ConstId, &Constant)> {
        (self.known.len() as u32..).map(ConstId).zip(self.own.iter().map(|constant| &**constant))
    }

    pub fn code(&self, id: ConstId) -> Option<&Code> {
        match &self[id].content {
            Content::Code(code) => Some(code),
            _ => None,
        }
    }

    pub fn is_mutable_class(&self, id: ConstId) -> bool {
        !matches!(self[id].content, Content::Class { mutable: false, .. })
    }
}

impl Index<ConstId> for Constants {
    type Output = Constant;

    fn index(&self, id: ConstId) -> &Constant {
        let index = id.0 as usize;
        self.known.get(index).unwrap_or_else(|| &self.own[index - self.known.len()])
    }
}
