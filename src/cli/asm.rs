//! `uoplift asm`: a trace's machine code, beside the uops and lines that it came from.

use capstone::arch::{BuildsCapstone, BuildsCapstoneSyntax, arm64, x86};
use capstone::{Capstone, CsResult};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use uoplift::compiler::codegen::{self, Assembly, Target};
use uoplift::compiler::trace::StepId;
use uoplift::compiler::trace::text::Names;
use uoplift::wording::printable;

use super::input::{Input, Inputs};
use super::listing::SourceLine;
use super::optimizer::{self, Switches, bounded, guarded};
use super::output::{Output, Paint, Row, counted};
use super::{Outcome, Status};

const EXAMPLES: &str = "\
Examples:
  uoplift asm traces/01-main-12.trace
  uoplift asm --target aarch64 --disable unbox loop.trace

The addresses of objects and helpers are stand-ins.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// The architecture, which need not be this machine's
    #[arg(long, default_value = Target::HOST.name(),
        value_parser = PossibleValuesParser::new(Target::ALL.map(Target::name)).try_map(|name| name.parse::<Target>()))]
    target: Target,
    /// Print one line of JSON for each trace
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    switches: Switches,
}

#[derive(PartialEq, Serialize)]
struct Cause {
    step: u32,
    uop: String,
    #[serde(flatten)]
    place: SourceLine,
}

#[derive(Serialize)]
struct Instruction {
    offset: u32,
    bytes: String,
    text: String,
    from: Option<Cause>,
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Outcome {
    let target = arguments.target;
    arguments.inputs.for_each(out, |input, out| {
        let optimized = optimizer::optimize(input, &arguments.switches, &mut |_, _| {})?;
        // SAFETY: assembling only computes its result.
        let assembly = unsafe { bounded(input, || codegen::assemble(&optimized.region, &input.file.trace, target)) }?;
        let code = guarded(input, || disassemble(&assembly, target, input))?;
        let size = assembly.bytes.len();
        if arguments.json {
            out.json(&serde_json::json!({ "trace": input.name, "target": target.name(), "size": size, "code": code }))?;
        } else {
            let start = SourceLine::of(&input.file, StepId(0)).short();
            out.line(Paint::Heading, format!("{}: {start}, {} of {target}", input.name, counted(size, "byte")))?;
            out.rows(&rows(&code))?;
        }
        optimizer::well_formed(input, &optimized.report).map(|()| Status::Success)
    })
}

fn disassembler(target: Target) -> CsResult<Capstone> {
    let mut capstone = match target {
        Target::X86_64 => Capstone::new().x86().mode(x86::ArchMode::Mode64).syntax(x86::ArchSyntax::Intel).build(),
        Target::Aarch64 => Capstone::new().arm64().mode(arm64::ArchMode::Arm).build(),
    }?;
    // Constants follow the code.
    capstone.set_skipdata(true)?;
    Ok(capstone)
}

fn disassemble(assembly: &Assembly, target: Target, input: &Input) -> CsResult<Vec<Instruction>> {
    let (trace, capstone) = (&input.file.trace, disassembler(target)?);
    let names = Names::new(trace.constants());
    let cause = |offset: u32| {
        let origin = codegen::origin_at(&assembly.origins, offset)?;
        let uop = trace.step(origin.step).uops.get(usize::from(origin.uop));
        let uop = uop.map_or_else(|| "(end of the instruction)".to_owned(), |uop| printable(&names.uop(uop)));
        Some(Cause { step: origin.step.0, uop, place: SourceLine::of(&input.file, origin.step) })
    };
    let decoded = capstone.disasm_all(&assembly.bytes, 0)?;
    let instructions = decoded.iter().map(|inst| Instruction {
        offset: inst.address() as u32,
        bytes: inst.bytes().iter().map(|byte| format!("{byte:02x}")).collect(),
        text: format!("{:7} {}", inst.mnemonic().unwrap_or("?"), inst.op_str().unwrap_or("")).trim_end().to_owned(),
        from: cause(inst.address() as u32),
    });
    Ok(instructions.collect())
}

fn rows(code: &[Instruction]) -> Vec<Row> {
    let (mut rows, mut previous) = (Vec::new(), None::<&Cause>);
    for instruction in code {
        let mut row = Row::plain(format!("{:#8x}  {}", instruction.offset, instruction.text));
        if let Some(cause) = instruction.from.as_ref().filter(|&cause| previous != Some(cause)) {
            if previous.replace(cause).is_none_or(|previous| previous.place != cause.place) {
                rows.push(Row::painted(Paint::Source, format!("  {}", cause.place.comment())));
            }
            let note = format!("; s{} {}", cause.step, cause.uop);
            row = Row { plain: format!("{:58} ", row.plain), painted: Some((Paint::Faint, note)) };
        }
        rows.push(row);
    }
    rows
}
