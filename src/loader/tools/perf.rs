//! The two files through which Linux `perf` learns of generated code.
//!
//! Times are on the monotonic clock, which `perf record -k mono` uses.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use memmap2::{Mmap, MmapOptions};

use super::elf::{self, put};
use crate::compiler::settings::Perf;
use crate::os::clock;
use crate::os::files::private;

/// The source of the code from `offset` on.
pub struct Line<'a> {
    pub offset: u32,
    pub file: &'a str,
    pub number: u32,
}

/// A profile that lacks a name is no reason to disturb the program, so failures are ignored.
pub fn announce(format: Perf, name: &str, code: &[u8], lines: &[Line]) {
    _ = match format {
        Perf::Map => append_to_map(name, code),
        Perf::Jitdump => append_to_dump(name, code, lines),
    };
}

/// CPython's `-X perf` appends to the same file.
fn append_to_map(name: &str, code: &[u8]) -> io::Result<()> {
    let line = format!("{:x} {:x} {name}\n", code.as_ptr() as usize, code.len());
    private().append(true).open(format!("/tmp/perf-{}.map", std::process::id()))?.write_all(line.as_bytes())
}

const MAGIC: u32 = u32::from_be_bytes(*b"JiTD");
const FILE_HEADER_SIZE: u32 = 40;
const RECORD_HEADER_SIZE: usize = 16;
const CODE_LOAD: u32 = 0;
const DEBUG_INFO: u32 = 2;

struct Dump {
    process: u32,
    /// No descriptor is kept, since the program may close it and get the same number for a file of its own.
    path: PathBuf,
    functions: u64,
    /// `perf inject` finds the file by this executable mapping of it.
    _marker: Mmap,
}

impl Dump {
    /// The file's name is fixed, and CPython's `-X perf_jit` has taken the one in `/tmp` itself.
    fn create(process: u32) -> io::Result<Dump> {
        let parent = std::env::var_os("JITDUMPDIR").map_or_else(std::env::temp_dir, Into::into);
        let directory =
            std::path::absolute(parent)?.join(format!("uoplift-{process}-{}", (clock::monotonic().as_nanos() as u64)));
        DirBuilder::new().mode(0o700).create(&directory)?;
        let path = directory.join(format!("jit-{process}.dump"));
        let mut file = private().read(true).write(true).open(&path)?;
        let mut header = Vec::new();
        put!(header; MAGIC, 1_u32, FILE_HEADER_SIZE, u32::from(elf::MACHINE), 0_u32, process, (clock::monotonic().as_nanos() as u64), 0_u64);
        file.write_all(&header)?;
        // SAFETY: nothing reads through the mapping.
        let marker = unsafe { MmapOptions::new().map_exec(&file) }?;
        Ok(Dump { process, path, functions: 0, _marker: marker })
    }

    fn record(&mut self, kind: u32, body: &[u8]) -> io::Result<()> {
        let mut record = Vec::new();
        put!(record; kind, (RECORD_HEADER_SIZE + body.len()) as u32, (clock::monotonic().as_nanos() as u64));
        record.extend_from_slice(body);
        private().create(false).append(true).open(&self.path)?.write_all(&record)
    }
}

fn append_to_dump(name: &str, code: &[u8], lines: &[Line]) -> io::Result<()> {
    static DUMP: Mutex<Option<Dump>> = Mutex::new(None);
    let (process, address) = (std::process::id(), code.as_ptr() as u64);
    let mut current = DUMP.lock().unwrap_or_else(PoisonError::into_inner);
    // A child of `fork` starts a file of its own.
    let dump = match &mut *current {
        Some(dump) if dump.process == process => dump,
        other => other.insert(Dump::create(process)?),
    };
    let mut body = Vec::new();
    if !lines.is_empty() {
        put!(body; address, lines.len());
        for line in lines {
            put!(body; address + u64::from(line.offset), line.number, 0_u32);
            body.extend(line.file.bytes().filter(|&byte| byte != 0).chain([0]));
        }
        dump.record(DEBUG_INFO, &body)?;
        body.clear();
    }
    put!(body; process, process, address, address, code.len(), dump.functions);
    body.extend(name.bytes().chain([0]).chain(code.iter().copied()));
    dump.functions += 1;
    dump.record(CODE_LOAD, &body)
}
