//! `uoplift explain`: a program's hot lines, and why they are not faster.

mod advice;
mod explanation;
mod tally;
mod text;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use explanation::{Explanation, HotLine, Split, percent};
pub use tally::{Tally, Time, View};
use uoplift::policy::selection::Pattern;

use super::input::file_error;
use super::journals::Run;
use super::output::Output;
use super::program::{Observed, Program};
use super::python::Python;
use super::sources::Sources;
use super::{Outcome, Status, seconds};

const EXAMPLES: &str = "\
Examples:
  uoplift explain script.py input.txt
  uoplift explain --top 20 -m package.main
  uoplift explain pytest -n 2
  uoplift explain --skip 5 --for 30 gunicorn app:app
  uoplift explain --json script.py | jq '.lines[0]'";

const SMALLEST_SHARE: f64 = 0.01;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// How many lines to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Show the lines of each process too
    #[arg(long)]
    by_process: bool,
    /// Print JSON; the program's output goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    focus: Focus,
    /// For `%%explain`: the journals and cells of a run that is over. The program is only its title
    #[arg(long, hide = true, conflicts_with = "options")]
    journals: Option<PathBuf>,
    /// For `%%explain`: only check the arguments
    #[arg(long, hide = true)]
    check: bool,
    #[command(flatten)]
    program: Program,
}

#[derive(clap::Args)]
pub struct Focus {
    /// Leave out this much of the start of the run
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0, hide_default_value = true, value_parser = seconds)]
    skip: f64,
    /// Take only this much of the run. The program still runs to its end
    #[arg(long = "for", value_name = "SECONDS", value_parser = seconds)]
    duration: Option<f64>,
    /// Treat these installed packages or modules as your own code
    #[arg(long, value_name = "MODULE,...", value_delimiter = ',', value_parser = pattern)]
    own: Vec<Pattern>,
}

fn pattern(text: &str) -> Result<Pattern, &'static str> {
    Pattern::parse(text).ok_or("use a name such as shop or shop.tax")
}

impl Focus {
    pub fn view<'a>(&self, run: &'a Run, sources: &mut Sources) -> View<'a> {
        View::new(run, sources, &self.own, self.skip..self.skip + self.duration.unwrap_or(f64::INFINITY))
    }
}

fn read_notebook(folder: &Path, python: Option<&Path>) -> Outcome<Observed> {
    let mut sources = Sources::new(&Python::find(python)?)?;
    let cells = std::fs::read(folder.join("cells.json")).and_then(|json| Ok(serde_json::from_slice(&json)?));
    let cells: BTreeMap<String, (String, String)> = cells.map_err(|error| file_error(folder, &error))?;
    cells.into_iter().for_each(|(file, (name, text))| sources.give(&file, &text, Some(name)));
    let run = Run::read(folder, None).map_err(|error| file_error(folder, &error))?;
    Ok(Observed { status: Status::Success, run, sources, _folder: None })
}

pub fn run(arguments: &Arguments, python: Option<&Path>, out: &mut Output) -> Outcome {
    let Observed { status, run, mut sources, _folder } = match &arguments.journals {
        _ if arguments.check => return arguments.program.check().map(|()| Status::Success),
        Some(folder) => read_notebook(folder, python)?,
        None => arguments.program.observe(python, "profile", arguments.json)?,
    };
    let view = arguments.focus.view(&run, &mut sources);
    let tally = Tally::new(&view, &run.processes);
    let explanation = Explanation::new(&arguments.program.title(), &view, &tally, &mut sources, arguments.top);
    if arguments.json { out.json(&explanation) } else { text::write(&explanation, arguments.by_process, out) }?;
    Ok(status)
}
