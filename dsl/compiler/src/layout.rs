//! The tables of constants: one for each CPython release, and one for each library, whose rows all releases share.

use std::collections::BTreeMap;

use crate::Source;
use crate::ast::Name;
use crate::error::{Pos, Result};
use crate::lexer::is_word_char;
use crate::names;
use crate::table::Table;

/// The value of a key that a release lacks. No opcode equals it, and no address lies at such an offset.
pub const ABSENT: i64 = i64::MIN;

#[derive(Debug)]
pub struct Release {
    pub version: String,
    /// In the order of [`Layouts::keys`].
    pub values: Vec<i64>,
}

#[derive(Debug)]
pub struct Layouts {
    /// CPython's in the order of their names, and then the libraries'.
    pub keys: Table<Name>,
    /// For each key that is a member of a struct, its C type as `tools/layout` spells it.
    pub types: Vec<Option<String>>,
    /// Oldest first.
    pub releases: Vec<Release>,
}

struct Row {
    name: Name,
    value: i64,
    ty: Option<String>,
}

/// The rows in which a release differs from the one before it in its file.
struct Section {
    version: String,
    rows: Table<Row>,
}

impl Layouts {
    pub fn parse(sources: &[Source]) -> Result<Self> {
        let (series, libraries): (Vec<_>, Vec<_>) =
            sources.iter().partition(|source| stem(source).starts_with(|c: char| c.is_ascii_digit()));
        let files = series.into_iter().map(sections).collect::<Result<Vec<_>>>()?;
        let mut layouts = Layouts { keys: Table::new("layout constant"), types: Vec::new(), releases: Vec::new() };

        // A row without a type takes that of another release.
        let mut declared = BTreeMap::<&str, &Row>::new();
        for row in files.iter().flatten().flat_map(|section| section.rows.iter()) {
            let first = declared.entry(&row.name.text).or_insert(row);
            if first.ty.is_none() {
                *first = row;
            } else if row.ty.is_some() && row.ty != first.ty {
                return Err(row.name.pos.error(format!("`{}` has another type at {}", row.name.text, first.name.pos)));
            }
        }
        declared.values().try_for_each(|row| layouts.declare(row))?;

        for file in &files {
            let mut values = vec![ABSENT; layouts.keys.len()];
            for Section { version, rows } in file {
                for row in rows.iter() {
                    values[layouts.keys.find(&row.name)?] = row.value;
                }
                layouts.releases.push(Release { version: version.clone(), values: values.clone() });
            }
        }
        layouts.releases.sort_by_key(|it| it.version.split('.').map(|n| n.parse::<u64>().ok()).collect::<Vec<_>>());

        for source in libraries {
            for row in sections(source)?.iter().flat_map(|section| section.rows.iter()) {
                layouts.declare(row)?;
                layouts.releases.iter_mut().for_each(|release| release.values.push(row.value));
            }
        }
        names::check_variants(layouts.keys.iter(), names::key)?;
        Ok(layouts)
    }

    fn declare(&mut self, row: &Row) -> Result<()> {
        self.types.push(row.ty.clone());
        self.keys.insert(&row.name, row.name.clone()).map(drop)
    }

    /// The newest release of each series, such as 3.14, newest first.
    pub fn series(&self) -> impl Iterator<Item = &Release> {
        fn series(release: &Release) -> Option<&str> {
            release.version.rsplit_once('.').map(|parts| parts.0)
        }
        self.releases.chunk_by(|a, b| series(a) == series(b)).rev().filter_map(<[_]>::last)
    }
}

pub fn stem(source: &Source) -> &str {
    let file = source.name.rsplit('/').next().unwrap_or_default();
    file.rsplit_once('.').map_or(file, |parts| parts.0)
}

/// Rows before any heading are for the release that the file is named after.
fn sections(source: &Source) -> Result<Vec<Section>> {
    let section = |version: &str| Section { version: version.to_owned(), rows: Table::new("layout constant") };
    let (mut sections, start) = (Vec::new(), source.start());
    for (number, line) in source.text.lines().enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim_end();
        let at = |rest: &str| Pos {
            line: number + 1,
            column: line.chars().count() - rest.chars().count() + 1,
            ..start.clone()
        };
        let entry = line.trim_start();
        if let Some(version) = entry.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            sections.push(section(version));
        } else if !entry.is_empty() {
            if sections.is_empty() {
                sections.push(section(stem(source)));
            }
            let (row, last) = (row(entry, at)?, sections.len() - 1);
            sections[last].rows.insert(&row.name.clone(), row)?;
        }
    }
    Ok(sections)
}

/// `at` gives the position of a tail of the entry.
fn row(entry: &str, at: impl Fn(&str) -> Pos) -> Result<Row> {
    let (text, value) = entry.split_once(char::is_whitespace).unwrap_or((entry, ""));
    let (name, value) = (Name { text: text.to_owned(), pos: at(entry) }, value.trim_start());
    if !text.chars().all(|c| is_word_char(c) || c == '.') {
        return Err(name.pos.error(format!("`{text}` is not a name")));
    }
    let (number, ty) =
        value.split_once(' ').filter(|_| text.contains('.')).map_or((value, None), |it| (it.0, Some(it.1)));
    let number = if number == "absent" { Ok(ABSENT) } else { number.parse() };
    let value = number.map_err(|_| at(value).error("expected a decimal 64-bit number"))?;
    Ok(Row { name, value, ty: ty.map(str::to_owned) })
}
