//! Reads a trace file: its header, its constants, and then its steps and entry state.

use super::constants::Declarations;
use super::error::Error;
use super::lexer::{Lexer, Parsed, Sort};
use super::migration::Migrator;
use super::steps::Steps;
use super::{MAGIC, Source, TraceFile, VERSION, limits, state};
use crate::compiler::trace::Trace;
use crate::layout::Layout;
use crate::uops::Opcode;

const KEYWORDS: [&str; 20] = [
    "python",
    "stack",
    "runs",
    "const",
    "of",
    "immortal",
    "mutable",
    "locals",
    "frame",
    "in",
    "line",
    "next",
    "taken",
    "retry",
    "raised",
    "catch",
    "offset",
    "left",
    "finalizes",
    "entry",
];

pub(super) fn check_size(bytes: usize) -> Parsed<()> {
    let too_large = || Error::at("", 0, format!("a trace file may have at most {} MiB", limits::BYTES >> 20));
    if bytes > limits::BYTES { Err(too_large()) } else { Ok(()) }
}

fn version_line(lexer: &mut Lexer) -> Parsed<i64> {
    let first = lexer.current;
    if !lexer.accept(MAGIC)? {
        return Err(lexer.error(first, format!("this is not a trace file, which starts with `{MAGIC} {VERSION}`")));
    }
    let at = lexer.current;
    match lexer.int()? {
        version @ 1..=VERSION => Ok(version),
        other => {
            Err(lexer
                .error(at, format!("the file has version {other} of the format; this uoplift reads 1 to {VERSION}")))
        }
    }
}

fn release(lexer: &mut Lexer) -> Parsed<&'static Layout> {
    let name = lexer.take(Sort::Number, "a release such as 3.15.1")?;
    let newest = Layout::newest().version();
    let unknown = || lexer.error(name, format!("this uoplift knows no such CPython; the newest it knows is {newest}"));
    Layout::for_version(name.text).ok_or_else(unknown)
}

fn stray(lexer: &Lexer) -> Error {
    let token = lexer.current;
    match token.text {
        "python" | "stack" | "runs" | "const" => {
            lexer.error(token, format!("`{}` belongs before the steps", token.text))
        }
        _ if token.text.starts_with('_') && Opcode::from_name(token.text).is_some() => {
            lexer.error(token, "a uop belongs at the start of a step; begin one with `-` or a label")
        }
        _ if token.sort != Sort::Word || KEYWORDS.contains(&token.text) => lexer.expected("a step, `in` or `line`"),
        _ => lexer.unknown("word", token, KEYWORDS.into_iter().chain(Opcode::ALL.iter().map(|opcode| opcode.name()))),
    }
}

pub(super) fn parse(text: &str) -> Parsed<TraceFile> {
    check_size(text.len())?;
    let lexer = &mut Lexer::new(text.trim_start_matches('\u{feff}'))?;
    let mut migrator = Migrator::new(version_line(lexer)?);
    let (mut layout, mut stack_depth, mut runs) = (Layout::newest(), 0, None);
    let mut declarations = Declarations::default();
    loop {
        if lexer.accept("python")? {
            layout = release(lexer)?;
        } else if lexer.accept("stack")? {
            stack_depth = lexer.count(limits::SLOTS)?;
        } else if lexer.accept("runs")? {
            runs = Some(lexer.total()?);
        } else if lexer.accept("const")? {
            declarations.declare(lexer)?;
        } else {
            break;
        }
    }
    // A misspelt word would otherwise be reported as the constants that follow it being unknown.
    if !["in", "line", "entry", "-", ""].contains(&lexer.current.text) && !lexer.at_label() {
        return Err(stray(lexer));
    }
    let mut constants = declarations.finish(lexer)?;

    let (mut steps, mut source, mut state) = (Steps::default(), Source::default(), state::Reader::default());
    let (mut current, mut line) = (None, 0);
    while lexer.current.sort != Sort::End {
        let at = lexer.current;
        let unplaced = |lexer: &Lexer| lexer.error(at, "say first which code this is in, as in `in $main`");
        if lexer.at_label() || at.text == "-" {
            let (id, _) = current.ok_or_else(|| unplaced(lexer))?;
            steps.read(lexer, &declarations, &mut migrator, id, line)?;
        } else if lexer.accept("in")? {
            let name = lexer.take(Sort::Word, "a code constant")?;
            let id = declarations.resolve(name, lexer)?;
            let code = constants.code(id).ok_or_else(|| lexer.error(name, "this constant is not a code object"))?;
            (current, line) = (Some((id, code)), code.first_line);
        } else if lexer.accept("line")? {
            let (_, code) = current.ok_or_else(|| unplaced(lexer))?;
            line = lexer.count(u32::MAX)?;
            if lexer.current.sort == Sort::SourceLine {
                source.insert(&code.file, line, &lexer.advance()?.text[1..]);
            }
        } else if !state.item(lexer)? {
            return Err(stray(lexer));
        }
    }
    let mut list = steps.finish(lexer)?;
    let trace =
        migrator.rewrite(&mut list, &mut constants).and_then(|()| Trace::new(layout, constants, stack_depth, list));
    let trace = trace.map_err(|problem| lexer.error(lexer.current, problem))?;
    Ok(TraceFile { trace, source, runs, exits: steps.exits, state: state.finish(lexer)? })
}
