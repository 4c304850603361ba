//! Compiles `dsl/*.uops` and the target's layout tables into `$OUT_DIR`.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use uoplift_dsl::Source;

fn generate() -> Result<(), Box<dyn Error>> {
    let root = Path::new(".");
    let sources = Source::read_all(root, "dsl", "uops")?;
    let layouts = Source::read_layouts(root, &std::env::var("CARGO_CFG_TARGET_ARCH")?)?;
    let directory = std::env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?;
    Ok(uoplift_dsl::compile(&sources, &layouts)?.write_to(Path::new(&directory))?)
}

fn main() -> ExitCode {
    // Watching a directory covers its files as well as its listing.
    println!("cargo::rerun-if-changed=dsl");
    println!("cargo::rerun-if-changed=layouts");
    match generate() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
