//! Which lines and inlined calls the machine code of a region stands for, as plain data that a signal handler may read.

use std::fmt::Write;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::compiler::codegen::{self, Origins};
use crate::compiler::trace::{CallPath, StepId, Trace};
use crate::cpython::{Code, Str};
use crate::driver::Region;
use crate::recorder::constants::MAX_PATH;
use crate::runtime::RegionOwner;
use crate::tools::journal::{Place, RAW_BYTE, Record, Span};

/// The most bytes that [`Names::copy`] puts into each name.
pub const NAME_BYTES: usize = MAX_PATH + 4;

#[derive(Clone, Default)]
pub struct Names {
    pub file: String,
    pub function: String,
}

impl Names {
    pub fn of(code: Code) -> Names {
        let mut names = Names::default();
        names.copy(code);
        names
    }

    /// It allocates nothing if each name has room for [`NAME_BYTES`].
    pub fn copy(&mut self, code: Code) {
        copy_text(code.file(), &mut self.file);
        copy_text(code.qualified_name(), &mut self.function);
    }

    pub fn record(&self, id: u32) -> Record<'_> {
        Record::Code { id, file: self.file.as_str().into(), function: self.function.as_str().into() }
    }
}

fn copy_text(text: Str, copy: &mut String) {
    copy.clear();
    for point in text.code_points() {
        match char::from_u32(point) {
            _ if copy.len() >= MAX_PATH => break,
            // Python's stand-ins for the bytes of a path that are not UTF-8.
            None if (0xdc80..=0xdcff).contains(&point) => _ = write!(copy, "{RAW_BYTE}{:02x}", point & 0xff),
            Some(character) if character != RAW_BYTE => copy.push(character),
            _ => copy.push(char::REPLACEMENT_CHARACTER),
        }
    }
}

/// An instruction of a frame that the program can see.
pub struct Point {
    /// The call through which it is inlined.
    caller: Option<u32>,
    pub place: Place,
    pub offset: u32,
    pub instruction: &'static str,
    pub span: Span,
}

pub struct CodeMap {
    pub addresses: Range<usize>,
    /// The address of the outermost frame's code. It is only compared.
    pub root: usize,
    origins: Origins,
    points: Vec<Point>,
    /// The point of each step. One in a hidden frame has that of the call which led there, if that is in the region.
    steps: Vec<Option<u32>>,
    pub names: FxHashMap<u32, Names>,
}

struct Builder<'a> {
    calls: FxHashMap<CallPath, (CallPath, Code, u32)>,
    known: FxHashMap<(CallPath, u32), Option<u32>>,
    map: &'a mut CodeMap,
}

impl Builder<'_> {
    fn point(&mut self, path: CallPath, code: Code, offset: u32) -> Option<u32> {
        if let Some(&point) = self.known.get(&(path, offset)) {
            return point;
        }
        let call = self.calls.get(&path).copied();
        let caller = call.and_then(|(path, code, offset)| self.point(path, code, offset));
        let point = if code.is_hidden() { caller } else { Some(self.add(caller, code, offset)) };
        *self.known.entry((path, offset)).or_insert(point)
    }

    fn add(&mut self, caller: Option<u32>, code: Code, offset: u32) -> u32 {
        let span = code.span_at(offset);
        let line = u32::try_from(span[0]).ok().filter(|&line| line > 0).unwrap_or(code.first_line());
        let (place, instruction) = (Place { code: code.version(), line }, code.decode(offset).name());
        self.map.names.entry(place.code).or_insert_with(|| Names::of(code));
        self.map.points.push(Point { caller, place, offset, instruction, span });
        self.map.points.len() as u32 - 1
    }
}

impl CodeMap {
    /// The region must be valid.
    pub fn new(region: &Region, trace: &Trace) -> CodeMap {
        let (root, compiled) = (region.code_object(trace.steps()[0].code), region.compiled());
        let mut map = CodeMap {
            addresses: compiled.addresses(),
            root: root.address(),
            origins: compiled.origins().clone(),
            points: Vec::new(),
            steps: Vec::new(),
            names: [(root.version(), Names::of(root))].into_iter().collect(),
        };
        let mut builder = Builder { calls: region.inlined_calls(root), known: FxHashMap::default(), map: &mut map };
        for (id, step) in (0..).map(StepId).zip(trace.steps()) {
            let point = builder.point(region.path_of(id), region.code_object(step.code), step.position.offset);
            builder.map.steps.push(point);
        }
        map
    }

    /// The step's frame and the ones that it is inlined into, innermost first.
    pub fn frames_of(&self, step: StepId) -> impl Iterator<Item = &Point> {
        let point = |index: Option<u32>| self.points.get(index? as usize);
        std::iter::successors(point(self.steps[step.index()]), move |inner| point(inner.caller))
    }

    pub fn step_at(&self, address: usize) -> Option<StepId> {
        codegen::origin_at(&self.origins, (address - self.addresses.start) as u32).map(|origin| origin.step)
    }
}
