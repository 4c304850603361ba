//! `uoplift record`: a file for each hot region of a program.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use uoplift::compiler::trace::StepId;
use uoplift::wording::say;

use super::input::{self, EXTENSION, file_error};
use super::listing::SourceLine;
use super::output::{Output, counted};
use super::program::{Program, Purpose};
use super::{Outcome, Status};

const EXAMPLES: &str = "\
Examples:
  uoplift record -o traces script.py input.txt
  uoplift record -o traces --force -m package.main
  uoplift record -o traces --no-data -c 'sum(i * i for i in range(10**7))'

The files hold source lines and, for `uoplift replay`, the data that each region could reach.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The folder for the traces, which is made if it is missing
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Remove the traces that the folder already has
    #[arg(long)]
    force: bool,
    /// Leave out the program's variables and objects; such traces cannot be replayed
    #[arg(long)]
    no_data: bool,
    /// List the files as JSON; the program's output goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: Program,
}

fn file_name(number: usize, digits: usize, place: &SourceLine) -> String {
    let words = place.function.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    let function: String =
        words.filter(|&word| word != "locals").collect::<Vec<_>>().join("_").chars().take(50).collect();
    format!("{number:0digits$}-{function}-{}.{EXTENSION}", place.line)
}

pub fn run(arguments: &Arguments, python: Option<&Path>, out: &mut Output) -> Outcome {
    let folder = &arguments.output;
    let earlier = fs::create_dir_all(folder).and_then(|()| input::traces_in(folder));
    let earlier = earlier.map_err(|error| file_error(folder, &error))?;
    if !earlier.is_empty() && !arguments.force {
        let found = format!("{} already has {}", folder.display(), counted(earlier.len(), "trace"));
        return Err(Status::File.because(format!("{found}; choose another folder, or replace them with --force")));
    }
    let purpose = if arguments.no_data { Purpose::Traces } else { Purpose::States };
    let mut observed = arguments.program.observe(python, purpose, arguments.json)?;
    // Without a journal the counts were never brought up to date.
    observed.regions.retain(|region| region.file.runs != Some(0) || observed.journal.is_none());
    if observed.status == Status::Success || !observed.regions.is_empty() {
        earlier.iter().try_for_each(|path| fs::remove_file(path).map_err(|error| file_error(path, &error)))?;
    }
    let digits = observed.regions.len().to_string().len().max(2);
    let mut written = Vec::new();
    for (number, region) in (1..).zip(&observed.regions) {
        let place = SourceLine::of(&region.file, StepId(0));
        let path = folder.join(file_name(number, digits, &place));
        let done = fs::File::create_new(&path).and_then(|mut file| file.write_all(region.file.print().as_bytes()));
        done.map_err(|error| file_error(&path, &error))?;
        written.push(serde_json::json!({
            "trace": path.to_string_lossy(), "file": place.file, "line": place.line, "function": place.function,
            "runs": region.file.runs,
        }));
    }
    if arguments.json {
        written.iter().try_for_each(|entry| out.json(entry))?;
    } else if written.is_empty() {
        say("no code ran long enough to be compiled; `-X eager` compiles whatever runs twice");
    } else {
        say(&format!("wrote {} to {}", counted(written.len(), "trace"), folder.display()));
    }
    Ok(observed.status)
}
