//! The tables of constants: one for each CPython release, and one for each library, whose rows all releases share.

use crate::Source;
use crate::ast::Name;
use crate::error::{Pos, Result};
use crate::lexer::is_word_char;
use crate::names;
use crate::table::Table;

#[derive(Debug)]
pub struct Release {
    pub version: String,
    /// In the order of [`Layouts::keys`].
    pub values: Vec<i64>,
}

#[derive(Debug)]
pub struct Layouts {
    pub keys: Table<Name>,
    /// For each key that is a member of a struct, its C type as `tools/layout.py` spells it.
    pub types: Vec<Option<String>>,
    /// Oldest first.
    pub releases: Vec<Release>,
}

impl Layouts {
    pub fn parse(sources: &[Source]) -> Result<Self> {
        let (mut sources, libraries): (Vec<_>, Vec<_>) =
            sources.iter().partition(|source| version(source).starts_with(|c: char| c.is_ascii_digit()));
        sources.sort_by_key(|source| version(source).split('.').map(|n| n.parse::<u64>().ok()).collect::<Vec<_>>());
        let mut layouts = Layouts { keys: Table::new("layout constant"), types: Vec::new(), releases: Vec::new() };
        for source in &sources {
            let entries = entries(source)?;
            for (name, _, ty) in entries.iter() {
                let problem = match layouts.keys.position(&name.text) {
                    _ if layouts.releases.is_empty() => {
                        layouts.keys.insert(name, name.clone())?;
                        layouts.types.push(ty.clone());
                        continue;
                    }
                    Some(index) if layouts.types[index] == *ty => continue,
                    Some(_) => "has another type in",
                    None => "is missing from",
                };
                return Err(name.pos.error(format!("`{}` {problem} {}", name.text, sources[0].name)));
            }
            let value = |key: &Name| match entries.position(&key.text) {
                Some(index) => Ok(entries[index].1),
                None => Err(key.pos.error(format!("`{}` is missing from {}", key.text, source.name))),
            };
            let values = layouts.keys.iter().map(value).collect::<Result<_>>()?;
            layouts.releases.push(Release { version: version(source).to_owned(), values });
        }
        for source in libraries {
            for (name, value, ty) in entries(source)?.iter() {
                layouts.keys.insert(name, name.clone())?;
                layouts.types.push(ty.clone());
                layouts.releases.iter_mut().for_each(|release| release.values.push(*value));
            }
        }
        names::check_variants(layouts.keys.iter(), names::key)?;
        Ok(layouts)
    }
}

fn version(source: &Source) -> &str {
    let file = source.name.rsplit('/').next().unwrap_or_default();
    file.strip_suffix(".txt").unwrap_or(file)
}

fn entries(source: &Source) -> Result<Table<(Name, i64, Option<String>)>> {
    let mut entries = Table::new("layout constant");
    let start = source.start();
    for (number, line) in source.text.lines().enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim_end();
        let at = |rest: &str| Pos {
            line: number + 1,
            column: line.chars().count() - rest.chars().count() + 1,
            ..start.clone()
        };
        let entry = line.trim_start();
        if entry.is_empty() {
            continue;
        }
        let (text, value) = entry.split_once(char::is_whitespace).unwrap_or((entry, ""));
        let (name, value) = (Name { text: text.to_owned(), pos: at(entry) }, value.trim_start());
        if !text.chars().all(|c| is_word_char(c) || c == '.') {
            return Err(name.pos.error(format!("`{text}` is not a name")));
        }
        let (number, ty) =
            value.split_once(' ').filter(|_| text.contains('.')).map_or((value, None), |it| (it.0, Some(it.1)));
        let number = number.parse().map_err(|_| at(value).error("expected a decimal 64-bit number"))?;
        entries.insert(&name, (name.clone(), number, ty.map(str::to_owned)))?;
    }
    Ok(entries)
}
