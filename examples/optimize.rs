// The pure pipeline, without Python: a trace in, optimized IR and machine code out.
//
// `cargo run --release --example optimize`

use std::error::Error;

use uoplift::codegen::{self, Target};
use uoplift::settings::Settings;
use uoplift::trace::text;
use uoplift::{ir, pipeline};

const TRACE: &str = r#"uoplift-trace 1
const $f = code "f" from "f.py":1 locals 2
in $f
line 3 | total += step
top: _LOAD_FAST(0)
- _LOAD_FAST(1)
- _GUARD_TOS_FLOAT _GUARD_NOS_FLOAT _BINARY_OP_ADD_FLOAT _POP_TOP_FLOAT _POP_TOP_FLOAT
- _SWAP_FAST(0) _POP_TOP
- _CHECK_PERIODIC _JUMP_BACKWARD_NO_INTERRUPT(5) next top
"#;

fn main() -> Result<(), Box<dyn Error>> {
    let trace = text::parse(TRACE)?;
    let optimized = pipeline::optimize(&trace, &Settings::default())?;
    println!("{}", ir::print::region(&optimized.region, &trace));
    for target in Target::ALL {
        let assembly = codegen::assemble(&optimized.region, &trace, target)?;
        println!("{target}: {} bytes", assembly.bytes.len());
    }
    Ok(())
}
