//! Builds and runs generated code, with the assertions in `fixture/`. A function that disagrees with its declaration
//! must not build.

mod common;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A directory with the sources of the fixture's program.
struct Program(PathBuf);

impl Program {
    fn new(name: &str) -> Program {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("dsl-{name}"));
        fs::create_dir_all(&directory).unwrap();
        common::accept(include_str!("fixture/run.uops")).write_to(&directory).unwrap();
        let read = |path: &str| fs::read_to_string(common::repository().join(path)).unwrap();
        let write = |file: &str, text: &str| fs::write(directory.join(file), text).unwrap();
        for file in ["driver.rs", "cpython.rs", "dispatch.rs", "members.rs"] {
            write(file, &read(&format!("dsl/compiler/tests/fixture/{file}")));
        }
        write("machine.rs", &read("src/uops/machine.rs"));
        write("metadata.rs", &read("src/uops/metadata.rs"));
        write("helper_conversions.rs", &read("src/runtime/helpers/convert.rs"));
        let probes = read("src/recorder/probes/mod.rs");
        let module = &probes[probes.find("\nmod convert {").expect("the conversions for probes have moved")..];
        write("probe_conversions.rs", module.split_inclusive("\n}").next().unwrap());
        Program(directory)
    }

    /// Runs `rustc`, with functions of these signatures in place of the right ones.
    fn build(&self, emit: &str, signatures: &[&str]) -> Result<(), String> {
        let functions: Vec<_> = signatures.iter().map(|it| format!("pub fn {it} {{ unimplemented!() }}")).collect();
        fs::write(self.0.join("replacements.rs"), functions.join("\n")).unwrap();
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args(["--edition=2024", "--error-format=short", "-Awarnings", "--emit", emit]);
        run(rustc.arg(self.0.join("driver.rs")).arg("--out-dir").arg(&self.0))
    }

    /// Each case is a right signature, a part of it, and a wrong one for that part.
    fn assert_mistakes_fail(&self, table: &str, cases: &[(&str, &str, &str)]) {
        let mut right: Vec<_> = cases.iter().map(|case| case.0).collect();
        right.sort_unstable();
        right.dedup();
        self.build("metadata", &right).unwrap_or_else(|errors| panic!("{errors}"));
        for (signature, part, mistake) in cases {
            let wrong = signature.replacen(part, mistake, 1);
            let errors = self.build("metadata", &[&wrong]).expect_err(&wrong);
            let mut placed = errors.lines().filter(|line| line.contains(": error")).peekable();
            assert!(placed.peek().is_some() && placed.all(|line| line.contains(table)), "{wrong}\n{errors}");
        }
    }
}

fn run(command: &mut Command) -> Result<(), String> {
    let output = command.output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

#[test]
fn generated_code_means_what_the_dsl_says() {
    let program = Program::new("execution");
    let outcome = program.build("link", &[]).and_then(|()| run(&mut Command::new(program.0.join("driver"))));
    outcome.unwrap_or_else(|errors| panic!("{errors}"));
}

#[test]
fn a_helper_with_a_wrong_signature_does_not_build() {
    let lookup = "lookup(_: Gil, owner: Obj, default: Option<Obj>) -> Option<Owned>";
    let new_list = "new_list(_: Gil, hint: i64, items: Stolen<Obj>) -> Owned";
    let consume = "consume(_: Gil, value: Owned) -> i64";
    let cases = [
        (lookup, ", default: Option<Obj>", ""),
        (lookup, ")", ", extra: i64)"),
        (lookup, "owner: Obj", "owner: i64"),
        (lookup, "owner: Obj", "owner: Owned"),
        (lookup, "Option<Obj>", "Obj"),
        (lookup, "Option<Owned>", "Option<Obj>"),
        (lookup, "Option<Owned>", "Owned"),
        (new_list, "i64", "Obj"),
        (new_list, "Stolen<Obj>", "&[Obj]"),
        (new_list, "Owned", "Obj"),
        (new_list, "Owned", "Option<Owned>"),
        (consume, "Owned", "Obj"),
        (consume, "i64", "u64"),
        ("first_of(_: Gil, items: &[Obj]) -> Obj", "-> Obj", "-> Owned"),
        ("mix(_: Gil, with: Colour) -> (Owned, Colour)", "Colour)", "i64)"),
        ("scale(_: Gil, value: f64, negate: bool) -> f64", "-> f64", "-> i64"),
        ("PyObject_Str(value: Obj) -> Option<Owned>", "Option<Owned>", "Option<Obj>"),
    ];
    Program::new("helpers").assert_mistakes_fail("helper_table.rs", &cases);
}

#[test]
fn a_probe_with_a_wrong_signature_does_not_build() {
    let is_dark = "is_dark(_: &Context, value: Obj) -> bool";
    let item = "item(_: &Context, index: i64, items: &[Obj]) -> Option<Obj>";
    let cases = [
        (is_dark, ", value: Obj", ""),
        (is_dark, "Obj", "i64"),
        (is_dark, "Obj", "Owned"),
        (is_dark, "bool", "i64"),
        (item, "i64", "Obj"),
        (item, "Option<Obj>", "Option<Owned>"),
        ("accepts(_: &Context, value: Obj) -> Option<()>", "Option<()>", "bool"),
        ("favourite(_: &Context, name: Text, among: Colour) -> Colour", "-> Colour", "-> i64"),
    ];
    Program::new("probes").assert_mistakes_fail("probe_table.rs", &cases);
}
