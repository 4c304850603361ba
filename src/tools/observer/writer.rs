//! A process's journal, as the program's threads write it. The profiler appends its samples by itself.

use std::ffi::CString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::code_map::Names;
use crate::cpython::Code;
use crate::os::{files, process};
use crate::tools::journal::{EXTENSION, Record, Start};
use crate::wording::say;

pub struct Writer {
    pub name: String,
    pub path: CString,
    pending: Vec<u8>,
    /// The code that the journal has been told of.
    defined: FxHashSet<u32>,
}

impl Writer {
    /// `forked_from` is as in [`Start`].
    pub fn create(folder: &Path, forked_from: Option<(String, u32)>) -> io::Result<Writer> {
        let (at, pid, parent) = (super::now(), std::process::id(), std::os::unix::process::parent_id());
        let name = format!("{at:020}-{pid}");
        let path = folder.join(&name).with_extension(EXTENSION);
        files::private().write(true).create_new(true).open(&path)?;
        let path = CString::new(path.into_os_string().into_vec())?;
        let mut writer = Writer { name, path, pending: Vec::new(), defined: FxHashSet::default() };
        writer.add(&Record::Started(Start { at, pid, parent, command: process::command_line(), forked_from }));
        writer.flush().map(|()| writer)
    }

    pub fn add(&mut self, record: &Record) {
        self.pending = postcard::to_extend(record, std::mem::take(&mut self.pending)).expect("a record is plain data");
    }

    pub fn define(&mut self, code: Code) {
        if !self.defined.contains(&code.version()) {
            self.define_as(code.version(), &Names::of(code));
        }
    }

    pub fn define_as(&mut self, id: u32, names: &Names) {
        if self.defined.insert(id) {
            self.add(&names.record(id));
        }
    }

    /// What cannot be written is kept for the next time, unless the journal has been taken away.
    pub fn flush(&mut self) -> io::Result<()> {
        match files::append(&self.path, &self.pending) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => self.pending.clear(),
        }
        Ok(())
    }
}

/// A process can outlive the command that observes it, whose folder is then gone.
pub fn complain(error: &io::Error) {
    if error.kind() != ErrorKind::NotFound {
        say(&format!("cannot take notes on process {}: {error}", std::process::id()));
    }
}
