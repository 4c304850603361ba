//! The helpers that `dsl/` declares, where each is documented. Compiled code and the evaluator call the same functions.
//!
//! A helper is an ordinary function that takes the GIL token and then the declared parameters. The build generates a C
//! function around each, and fails if the two disagree: [`convert`] lists the Rust types for each type of the DSL.
//!
//! The optimizer believes the declarations. A helper that is not `foreign` runs no Python code, no finalizer and no
//! collection, and changes no field that it does not list.

mod algorithms;
mod attribute_cache;
mod attributes;
mod calls;
mod convert;
mod dates;
mod decisions;
mod dicts;
mod exceptions;
mod formatting;
mod generators;
mod heaps;
mod instance_checks;
mod iteration;
mod iterators;
mod modules;
mod names;
mod new_exceptions;
mod numbers;
mod numpy;
mod objects;
mod packing;
mod patterns;
mod sequences;
mod sets;
mod statements;
mod strings;

pub use algorithms::{add_hashed_entry, attach_items, less_method, next_candidate, trim_list};
pub(super) use attribute_cache::AttributeCache;
pub use convert::Stolen;
pub use functions::{
    item_at, list_append, list_with_room, new_generator, next_plain_item, send_to_iterator, set_insert,
    word_scalar_or_held,
};
pub(super) use numbers::square_as_power;
pub use patterns::{join_with_rest, keep_text_before, match_after};
pub use table::address;

use crate::uops::Helper;

mod functions {
    pub use super::algorithms::*;
    pub use super::attributes::*;
    pub use super::calls::*;
    pub use super::dates::*;
    pub use super::decisions::*;
    pub use super::dicts::*;
    pub use super::exceptions::*;
    pub use super::formatting::*;
    pub use super::generators::*;
    pub use super::heaps::*;
    pub use super::instance_checks::*;
    pub use super::iteration::*;
    pub use super::iterators::*;
    pub use super::modules::*;
    pub use super::names::*;
    pub use super::new_exceptions::*;
    pub use super::numbers::*;
    pub use super::numpy::*;
    pub use super::objects::*;
    pub use super::packing::*;
    pub use super::patterns::*;
    pub use super::sequences::*;
    pub use super::sets::*;
    pub use super::statements::*;
    pub use super::strings::*;
}

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, non_snake_case, unsafe_op_in_unsafe_fn)]
mod table {
    use super::{convert, functions};
    use crate::cpython::imports;
    use crate::uops::{Helper, enums};
    include!(concat!(env!("OUT_DIR"), "/helper_table.rs"));
}

/// Calls a helper as compiled code would. A sequence is spread at the end of `args`, and a float is its bits. The second
/// result is zero unless the helper has one.
///
/// # Safety
///
/// The thread holds the GIL, and the arguments are those of a uop that has passed its guards.
pub unsafe fn call(helper: Helper, args: &[u64]) -> [u64; 2] {
    // SAFETY: by the contract.
    let table::Words(first, second) = unsafe { table::call(helper, args) };
    [first, second]
}
