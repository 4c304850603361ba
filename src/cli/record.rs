//! `uoplift record`: a file for each hot region of a program.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use uoplift::compiler::trace::StepId;
use uoplift::wording::say;

use super::input::{self, EXTENSION, file_error};
use super::listing::SourceLine;
use super::output::{Output, counted};
use super::program::{Observed, Program};
use super::traces::{self, Use};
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
    /// Write a file for each process that ran a region, and not only for the one that ran it most
    #[arg(long)]
    by_process: bool,
    /// List the files as JSON; the program's output goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: Program,
}

fn file_name(number: usize, digits: usize, place: &SourceLine, pid: Option<u32>) -> String {
    let words = place.function.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    let function: String =
        words.filter(|&word| word != "locals").collect::<Vec<_>>().join("_").chars().take(50).collect();
    let pid = pid.map(|pid| format!("-pid{pid}")).unwrap_or_default();
    format!("{number:0digits$}-{function}-{}{pid}.{EXTENSION}", place.line)
}

pub fn run(arguments: &Arguments, python: Option<&Path>, out: &mut Output) -> Outcome {
    let folder = &arguments.output;
    let earlier = fs::create_dir_all(folder).and_then(|()| input::traces_in(folder));
    let earlier = earlier.map_err(|error| file_error(folder, &error))?;
    if !earlier.is_empty() && !arguments.force {
        let found = format!("{} already has {}", folder.display(), counted(earlier.len(), "trace"));
        return Err(Status::File.because(format!("{found}; choose another folder, or replace them with --force")));
    }
    let wanted = if arguments.no_data { "traces" } else { "traces,states" };
    let Observed { status, run, mut sources, _folder } = arguments.program.observe(python, wanted, arguments.json)?;
    let mut regions = traces::uses(&run);
    // The counts of a process that was killed are not up to date.
    regions.iter_mut().for_each(|uses| uses.retain(|it| it.runs > 0 || !run.processes[it.process].has_ended));
    regions.retain(|uses| !uses.is_empty());
    if status == Status::Success || !regions.is_empty() {
        earlier.iter().try_for_each(|path| fs::remove_file(path).map_err(|error| file_error(path, &error)))?;
    }
    let (digits, pid) = (regions.len().to_string().len().max(2), |it: &Use| run.processes[it.process].start.pid);
    let mut written = Vec::new();
    for (number, uses) in (1..).zip(&regions) {
        let processes: Vec<_> = uses.iter().map(|it| serde_json::json!({"pid": pid(it), "runs": it.runs})).collect();
        // A process keeps its pid when it becomes another program.
        let mut pids = BTreeSet::new();
        for chosen in
            uses.iter().filter(|it| pids.insert(pid(it))).take(if arguments.by_process { usize::MAX } else { 1 })
        {
            let file = chosen.trace(&run, &mut sources)?.file;
            let place = SourceLine::of(&file, StepId(0));
            let path = folder.join(file_name(number, digits, &place, arguments.by_process.then(|| pid(chosen))));
            let done = fs::File::create_new(&path).and_then(|mut new| new.write_all(file.print().as_bytes()));
            done.map_err(|error| file_error(&path, &error))?;
            written.push(serde_json::json!({
                "trace": path.to_string_lossy(), "file": place.file, "line": place.line, "function": place.function,
                "runs": file.runs, "pid": pid(chosen), "processes": processes,
            }));
        }
    }
    if arguments.json {
        written.iter().try_for_each(|entry| out.json(entry))?;
    } else if written.is_empty() {
        say("no code ran long enough to be compiled; `-X eager` compiles whatever runs twice");
    } else {
        say(&format!("wrote {} to {}", counted(written.len(), "trace"), folder.display()));
    }
    Ok(status)
}
