//! `uoplift opt`: a trace before and after optimization.

use std::io::{self, Write};

use clap::builder::PossibleValuesParser;
use serde::Serialize;
use uoplift::compiler::analysis::Report;
use uoplift::compiler::ir::print::{self, Style};
use uoplift::compiler::ir::{Kind, Region};
use uoplift::compiler::pipeline;
use uoplift::compiler::trace::StepId;

use super::input::{Input, Inputs};
use super::listing::{self, SourceLine, StepEntry};
use super::optimizer::{self, Switches};
use super::output::{Output, Paint, Row, counted};
use super::{Outcome, Status};

const EXAMPLES: &str = "\
Examples:
  uoplift opt traces/01-main-12.trace
  uoplift opt --lattice --disable peel,unbox loop.trace
  uoplift opt --after all --exits - < loop.trace
  uoplift opt --summary traces";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// Show what is known about the stack after each uop
    #[arg(long)]
    lattice: bool,
    /// Also show the IR after these passes, unless they changed nothing
    #[arg(long, value_name = "PASS,...", value_delimiter = ',', value_parser = pass_names())]
    after: Vec<String>,
    /// List the exits, with the frames that each rebuilds
    #[arg(long)]
    exits: bool,
    /// Print one line for each trace
    #[arg(long, conflicts_with_all = ["lattice", "after", "exits", "json"])]
    summary: bool,
    /// Print one line of JSON for each trace
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    switches: Switches,
}

const EVERY_PASS: &str = "all";

fn pass_names() -> PossibleValuesParser {
    PossibleValuesParser::new(pipeline::pass_names().chain([EVERY_PASS]))
}

#[derive(Serialize)]
struct Stage {
    pass: &'static str,
    ir: String,
}

#[derive(Serialize)]
struct Comparison<'a> {
    trace: &'a str,
    #[serde(flatten)]
    place: SourceLine,
    runs: Option<u64>,
    uops: usize,
    instructions: usize,
    guards_recorded: u32,
    guards_kept: u32,
    work: usize,
    before: Vec<StepEntry>,
    passes: Vec<Stage>,
    after: String,
    #[serde(skip)]
    report: Report,
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Outcome {
    arguments.inputs.for_each(out, |input, out| {
        let comparison = compare(input, arguments)?;
        if arguments.json {
            out.json(&comparison)?;
        } else if arguments.summary {
            writeln!(out, "{}: {}", comparison.trace, comparison.totals())?;
        } else {
            comparison.write(arguments.lattice, out)?;
        }
        optimizer::well_formed(input, &comparison.report).map(|()| Status::Success)
    })
}

fn instruction_count(region: &Region) -> usize {
    let insts = region.block_order().into_iter().flat_map(|block| &region[block].insts);
    insts.filter(|inst| inst.kind != Kind::Nop).count()
}

fn compare<'a>(input: &'a Input, arguments: &Arguments) -> Outcome<Comparison<'a>> {
    let file = &input.file;
    let style = Style { renumber: false, hide_exits: !arguments.exits, source: Some(&file.source) };
    let mut passes = Vec::new();
    let optimized = optimizer::optimize(input, &arguments.switches, &mut |pass, region| {
        if arguments.after.iter().any(|wanted| wanted == pass || wanted == EVERY_PASS) {
            passes.push(Stage { pass, ir: print::styled(region, &file.trace, style) });
        }
    })?;
    Ok(Comparison {
        trace: &input.name,
        place: SourceLine::of(file, StepId(0)),
        runs: file.runs,
        uops: file.trace.uop_count(),
        instructions: instruction_count(&optimized.region),
        guards_recorded: optimized.report.guards_recorded,
        guards_kept: optimized.report.guards_kept,
        work: optimized.report.work,
        before: listing::steps(file, &optimized.report),
        after: print::styled(&optimized.region, &file.trace, Style { renumber: passes.is_empty(), ..style }),
        passes,
        report: optimized.report,
    })
}

impl Comparison<'_> {
    fn totals(&self) -> String {
        let (uops, instructions) = (counted(self.uops, "uop"), counted(self.instructions, "instruction"));
        format!("{uops} became {instructions}; {} of {} kept", self.guards_kept, counted(self.guards_recorded, "guard"))
    }

    fn write(&self, lattice: bool, out: &mut Output) -> io::Result<()> {
        let runs = self.runs.map_or_else(String::new, |runs| format!(", entered {}", counted(runs, "time")));
        out.line(Paint::Heading, format!("{}: {}{runs}", self.trace, self.place.short()))?;
        out.line(Paint::Heading, "\nBefore")?;
        out.rows(&listing::rows(&self.before, lattice))?;
        for stage in &self.passes {
            out.line(Paint::Heading, format!("\nAfter {}", stage.pass))?;
            out.rows(&Row::of_listing(&stage.ir))?;
        }
        out.line(Paint::Heading, "\nAfter")?;
        out.rows(&Row::of_listing(&self.after))?;
        writeln!(out, "\n{}\n", self.totals())
    }
}
