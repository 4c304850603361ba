//! Builds and runs generated code. The assertions are in `fixture/driver.rs`.

mod common;

use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn generated_code_means_what_the_dsl_says() {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dsl-execution");
    fs::create_dir_all(&directory).unwrap();
    common::accept(include_str!("fixture/run.uops")).write_to(&directory).unwrap();
    fs::write(directory.join("driver.rs"), include_str!("fixture/driver.rs")).unwrap();
    for file in ["machine.rs", "metadata.rs"] {
        fs::copy(common::repository().join("src/uops").join(file), directory.join(file)).unwrap();
    }
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    run(Command::new(rustc).arg("--edition=2024").arg(directory.join("driver.rs")).arg("--out-dir").arg(&directory));
    run(&mut Command::new(directory.join("driver")));
}
