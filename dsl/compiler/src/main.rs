//! Prints what the project's DSL defines: the uop reference, or the vocabulary of trace files.

use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use uoplift_dsl::{Output, Source};

fn compile() -> Result<Output, Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (sources, layouts) = (Source::read_all(&root, "dsl", "uops")?, Source::read_layouts(&root, "x86_64")?);
    Ok(uoplift_dsl::compile(&sources, &layouts)?)
}

fn run() -> Result<(), Box<dyn Error>> {
    let text = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [word] if word == "reference" => compile()?.reference,
        [word] if word == "vocabulary" => compile()?.vocabulary,
        _ => return Err("usage: cargo run -p uoplift-dsl -- reference|vocabulary".into()),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
