//! The architectures, and how Cranelift is set up for them.

use std::fmt;
use std::str::FromStr;

use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use target_lexicon::{Architecture, Triple};

use super::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    X86_64,
    Aarch64,
}

impl Target {
    pub const ALL: [Target; 2] = [Target::X86_64, Target::Aarch64];
    pub const HOST: Target = if cfg!(target_arch = "aarch64") { Target::Aarch64 } else { Target::X86_64 };

    pub fn name(self) -> &'static str {
        match self {
            Target::X86_64 => "x86_64",
            Target::Aarch64 => "aarch64",
        }
    }

    /// The 16 bytes of code that take an executor's four arguments from the registers of clang's `preserve_none`
    /// convention, in which CPython passes them, to those of the C convention.
    pub const fn entry_moves(self) -> [u64; 2] {
        let instructions: [u32; 4] = match self {
            // mov rdi, r12; mov rsi, r13; mov rdx, r14; mov rcx, r15. An idle prefix pads each to four bytes.
            Target::X86_64 => [0xe789_4c2e, 0xee89_4c2e, 0xf289_4c2e, 0xf989_4c2e],
            // mov x0, x20; mov x1, x21; mov x2, x22; mov x3, x23
            Target::Aarch64 => [0xaa14_03e0, 0xaa15_03e1, 0xaa16_03e2, 0xaa17_03e3],
        };
        let [a, b, c, d] = instructions;
        [a as u64 | (b as u64) << 32, c as u64 | (d as u64) << 32]
    }

    /// A fixed model of the architecture, so that the code does not depend on the machine that makes it.
    pub fn isa(self, verify: bool) -> Result<OwnedTargetIsa, Error> {
        let triple = Triple::from_str(&format!("{self}-unknown-linux-gnu")).map_err(Error::new)?;
        let mut builder = isa::lookup(triple).map_err(Error::new)?;
        if self == Target::X86_64 {
            builder.enable("x86-64-v3").map_err(Error::new)?;
            builder.enable("has_avx").map_err(Error::new)?;
        }
        configure_isa(&builder, verify)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(name: &str) -> Result<Target, String> {
        let found = Target::ALL.into_iter().find(|target| target.name() == name);
        found.ok_or_else(|| format!("unknown target `{name}`: expected x86_64 or aarch64"))
    }
}

/// Whether Cranelift implements the float comparisons that hold for a NaN.
pub(super) fn has_unordered_comparisons(isa: &dyn TargetIsa) -> bool {
    isa.triple().architecture == Architecture::X86_64
}

/// Gives an instruction set the flags that all our code is compiled with.
pub fn configure_isa(builder: &isa::Builder, verify: bool) -> Result<OwnedTargetIsa, Error> {
    let mut flags = settings::builder();
    // Cranelift's optimizer copies computations into every exit that uses them, which takes quadratic time.
    flags.set("opt_level", "none").map_err(Error::new)?;
    flags.set("enable_verifier", if verify { "true" } else { "false" }).map_err(Error::new)?;
    flags.enable("preserve_frame_pointers").map_err(Error::new)?;
    builder.finish(settings::Flags::new(flags)).map_err(Error::new)
}
