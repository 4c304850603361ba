//! The compiler for uoplift's uop definition language, which `docs/dsl.md` describes.
//!
//! Text goes through the lexer, the parser, the expansion of families and overlays, and the checker, which feeds builders. The
//! definitions that they build are immutable, and one generator makes each [`Output`] from them.
//!
//! ```
//! use uoplift_dsl::{Source, compile};
//!
//! let source = Source::new("dsl/stack.uops", "uop _DUP(top -- top, copy) { copy = tpo; }");
//! let error = compile(&[source], &[]).unwrap_err();
//! assert_eq!(error.to_string(), "dsl/stack.uops:1:37: unknown name `tpo`; did you mean `top`?");
//! ```

mod ast;
mod builder;
mod check;
mod defs;
mod emit;
mod error;
mod family;
mod ir;
mod layout;
mod lexer;
mod names;
mod overlay;
mod parser;
mod table;
mod types;

use std::path::Path;
use std::{fs, io};

pub use error::{Error, Pos};

/// A DSL file or a layout table.
#[derive(Clone, Debug)]
pub struct Source {
    /// The path that messages show. A layout table's is `SERIES.txt` or `LIBRARY.txt`, and an overlay's `SERIES.uops`.
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Source { name: name.into(), text: text.into() }
    }

    /// Reads every `*.extension` in and below `root/directory`, in name order, but for those of a crate. The names
    /// are relative to `root`.
    pub fn read_all(root: &Path, directory: &str, extension: &str) -> io::Result<Vec<Source>> {
        let about = |name: &str, error: io::Error| io::Error::new(error.kind(), format!("{name}: {error}"));
        let mut sources = Vec::new();
        for entry in fs::read_dir(root.join(directory)).map_err(|error| about(directory, error))? {
            let entry = entry?;
            let (path, file) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if path.is_dir() && !path.join("Cargo.toml").exists() {
                sources.extend(Source::read_all(root, &format!("{directory}/{file}"), extension)?);
            }
            // Editors leave hidden lock files beside the real ones.
            if path.extension().is_some_and(|found| found == extension) && !file.starts_with('.') {
                let name = format!("{directory}/{file}");
                let text = fs::read_to_string(path).map_err(|error| about(&name, error))?;
                sources.push(Source { name, text });
            }
        }
        sources.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(sources)
    }

    /// The project's layout tables for an architecture, or for x86-64 if it has none, and those of the libraries.
    pub fn read_layouts(root: &Path, architecture: &str) -> io::Result<Vec<Source>> {
        let known = if root.join("layouts").join(architecture).is_dir() { architecture } else { "x86_64" };
        let folders = [known, "libraries"].map(|folder| Source::read_all(root, &format!("layouts/{folder}"), "txt"));
        Ok(folders.into_iter().collect::<io::Result<Vec<_>>>()?.concat())
    }

    fn start(&self) -> Pos {
        Pos { file: self.name.as_str().into(), line: 1, column: 1 }
    }
}

/// The generated text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// The `Key` enum and `RELEASES`.
    pub layout: String,
    /// A type for each struct of the layout tables, with its members.
    pub structs: String,
    /// The enums, their metadata, `enums`, `numbers`, the `Primitives` trait and `execute`.
    pub uops: String,
    /// A C function around each helper, with `address` and `call`.
    pub helper_table: String,
    /// `ask`, which calls a probe's function.
    pub probe_table: String,
    /// The uop reference, in Markdown.
    pub reference: String,
    /// What a trace file can rely on, one fact to a line, sorted.
    pub vocabulary: String,
}

impl Output {
    /// Writes the Rust code and the vocabulary into `directory`. An unchanged file is left alone, so it causes no rebuild.
    pub fn write_to(&self, directory: &Path) -> io::Result<()> {
        let files = [
            ("layout.rs", &self.layout),
            ("structs.rs", &self.structs),
            ("uops.rs", &self.uops),
            ("vocabulary.txt", &self.vocabulary),
            ("helper_table.rs", &self.helper_table),
            ("probe_table.rs", &self.probe_table),
        ];
        for (name, text) in files {
            let path = directory.join(name);
            if !fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
                fs::write(path, text)?;
            }
        }
        Ok(())
    }
}

/// Compiles the DSL files `sources`, taken in name order, against the layout tables. It stops at the first mistake.
pub fn compile(sources: &[Source], layouts: &[Source]) -> Result<Output, Error> {
    let layouts = layout::Layouts::parse(layouts)?;
    let mut sources: Vec<_> = sources.iter().collect();
    sources.sort_by_key(|source| &source.name);
    let (mut items, mut overlays) = (Vec::new(), Vec::new());
    for source in sources {
        let parsed = parser::parse_items(&lexer::tokenize(source)?)?;
        match overlay::series_of(source) {
            Some(series) => overlays.push((series, family::expand(parsed)?)),
            None => items.extend(parsed),
        }
    }
    let mut items = family::expand(items)?;
    overlays.sort_by_key(|overlay| -overlay.0);
    overlays.into_iter().try_for_each(|(series, overlay)| overlay::apply(&mut items, series, overlay))?;
    let definitions = check::check(&items, layouts)?;
    Ok(emit::generate(&definitions))
}
