//! What a program can ask of the JIT: to leave some code alone, to hold back for a while, and to compile now.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicBool;

use super::{CodeState, Jit};
use crate::cpython::function_watcher::IdleWatcher;
use crate::cpython::{Dict, Frame, Str};
use crate::policy::checkpoints::Moment;
use crate::policy::entry::Event;
use crate::policy::selection::{self, MAIN, Names};
use crate::reasons::Reason;
use crate::recorder::constants::MAX_PATH;

/// The last constant of the code that `uoplift.interpreted` has marked.
const MARK: &[u8] = b"<uoplift.interpreted>";

#[derive(Default)]
pub struct State {
    is_holding_back: Cell<bool>,
    watcher: RefCell<Option<IdleWatcher>>,
}

/// A global that is a string. Looking it up runs no code of the program's.
fn text_of_global(frame: Frame, name: &str) -> Option<String> {
    let (globals, name) = (frame.globals()?.downcast::<Dict>()?, Str::try_intern(frame.gil(), name)?);
    Some(globals.find(*name.get()).ok()??.get()?.exactly::<Str>()?.text(MAX_PATH))
}

/// The name by which the frame's file could be imported, if it is the main module.
fn importable_name(frame: Frame) -> Option<String> {
    let file = text_of_global(frame, "__file__")?;
    let stem = std::path::Path::new(&file).file_stem()?.to_str()?;
    let package = text_of_global(frame, "__package__").filter(|package| !package.is_empty());
    Some(package.map_or_else(|| stem.to_owned(), |package| format!("{package}.{stem}")))
}

impl CodeState {
    /// Code does not know its module, so it takes that of the first frame that asks.
    pub(super) fn find_module(&self, frame: Frame) -> &str {
        self.module.get_or_init(|| match text_of_global(frame, "__name__") {
            _ if self.code.is_hidden() => "".into(),
            // `multiprocessing` runs the main module under this name in a process that it has spawned.
            Some(name) if name == "__mp_main__" => MAIN.into(),
            name => name.unwrap_or_default().into(),
        })
    }

    /// Whether the user keeps it interpreted. The frame is one of its own.
    pub(super) fn is_excluded(&self, frame: Frame) -> bool {
        let is_marked = || self.code.constants().items().last()?.exactly::<Str>()?.ascii().map(|text| text == MARK);
        let is_selected = || {
            let options = self.jit.options();
            options.include.is_empty() && options.exclude.is_empty() || {
                let (module, function) = (self.find_module(frame), &self.code.qualified_name().text(MAX_PATH));
                let alias = if module == MAIN { importable_name(frame) } else { None };
                let names = Names { module, alias: alias.as_deref(), function };
                selection::is_selected(&options.include, &options.exclude, names)
            }
        };
        *self.exclusion.get_or_init(|| !self.code.is_hidden() && (is_marked() == Some(true) || !is_selected()))
    }
}

impl Jit {
    /// While it holds back, no thread runs or records compiled code. What has been compiled is kept.
    pub fn hold_back(&'static self, holds_back: bool) {
        if self.control.is_holding_back.replace(holds_back) != holds_back {
            drop(self.control.watcher.replace(holds_back.then(|| IdleWatcher::install(self.gil)).flatten()));
            if !holds_back && self.arms_everything() {
                self.code_states().iter().for_each(|code| _ = code.arm());
            }
        }
    }

    pub fn is_holding_back(&self) -> bool {
        self.control.is_holding_back.get()
    }

    /// Our own watcher is no tool's.
    pub(super) fn true_obstacle(&self, obstacle: Reason) -> Reason {
        if obstacle == Reason::ObjectsTraced && self.is_holding_back() { Reason::Excluded } else { obstacle }
    }

    /// Compiles on this thread whatever has been recorded and promises to gain. Gives the number of new regions.
    pub fn compile_now(&'static self) -> u64 {
        let before = self.stats.borrow().regions_compiled;
        if self.is_enabled() {
            let in_background = std::mem::replace(&mut self.tuning.borrow_mut().compiles_in_background, false);
            self.guarded("install", || self.compile_what_is_warm());
            self.tuning.borrow_mut().compiles_in_background = in_background;
            self.checkpoint(Moment::Urgent);
        }
        self.stats.borrow().regions_compiled - before
    }

    fn compile_what_is_warm(&'static self) {
        let mut jobs = self.worker.take_jobs();
        jobs.iter_mut().filter(|(_, has_ended)| !has_ended).for_each(|(job, _)| _ = job.run(&AtomicBool::new(false)));
        self.collect(jobs.into_iter().map(|(job, _)| job).collect());
        let codes: Vec<_> = self.speculations().iter().filter_map(|speculation| speculation.code.upgrade()).collect();
        // A region that runs through another entry point may spare that one its own, so the largest go first.
        let mut entries = Vec::new();
        for code in &codes {
            let Some(speculation) = code.speculation.borrow().clone() else { continue };
            entries.extend(code.entry_points().iter().map(|entry| (entry.steps(&speculation).len(), entry.clone())));
        }
        entries.sort_by_key(|(steps, _)| std::cmp::Reverse(*steps));
        for (_, entry) in entries.iter().filter(|(steps, _)| *steps > 1) {
            let has_new_paths = entry.region().is_some_and(|region| region.has_curable_exits(entry));
            entry.report(Event::Summoned { has_new_paths });
        }
    }
}
