//! The tests of the crate's public interface, in one executable because each costs a link.

mod arena;
mod cli;
mod lattice;
mod layers;
mod layout_entries;
mod machine_code;
mod optimizer_files;
mod proofs;
mod ranges;
mod reasons;
mod source;
mod trace_errors;
mod trace_round_trip;
mod trace_versions;

use proptest::test_runner::{Config, RngSeed};

/// Property tests repeat from run to run, unless `PROPTEST_RNG_SEED` gives another seed.
fn seeded() -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random { Config { rng_seed: RngSeed::Fixed(1), ..config } } else { config }
}
