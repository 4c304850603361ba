// The pure pipeline, without Python: a trace in, optimized IR and machine code out.
//
// `cargo run --release --example optimize`

use uoplift::{Error, Optimizer, Target, Trace};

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

fn main() -> Result<(), Error> {
    let trace: Trace = TRACE.parse()?;
    let region = Optimizer::default().optimize(&trace)?;
    println!("{region}\n{} of {} guards kept", region.guards_kept(), region.guards_recorded());
    for target in [Target::X86_64, Target::Aarch64] {
        println!("{target:?}: {} bytes", region.assemble(target)?.len());
    }
    Ok(())
}
