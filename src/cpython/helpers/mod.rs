//! The helpers that `dsl/` declares, where each is documented. Compiled code and the evaluator call
//! the same functions.
//!
//! The optimizer believes the declarations. A helper that is not `foreign` runs no Python code, no
//! finalizer and no collection, and changes no field that it does not list.

mod attributes;
mod calls;
mod decisions;
mod dicts;
mod exceptions;
mod generators;
mod heaps;
mod iteration;
mod iterators;
mod names;
mod numbers;
mod objects;
mod sequences;
mod statements;
mod strings;

use std::sync::OnceLock;

use attributes::*;
pub use calls::takes;
use calls::*;
use decisions::*;
pub use dicts::set_insert;
use dicts::*;
use exceptions::*;
pub use generators::send_to_iterator;
use generators::*;
use heaps::*;
use iteration::*;
pub use iteration::{item_at, next_plain_item};
use iterators::*;
use names::*;
use numbers::*;
use objects::*;
pub use sequences::list_append;
use sequences::*;
pub use statements::special_method_entry;
use statements::*;
use strings::*;

use super::object::Obj;
use super::plain::Undecided;
use super::sys::find_symbol;
use crate::uops::Helper;
use crate::uops::enums::Decision;

static ADDRESSES: OnceLock<Vec<usize>> = OnceLock::new();

fn own_address(helper: Helper) -> Option<usize> {
    include!(concat!(env!("OUT_DIR"), "/helper_table.rs"))
}

/// Finds the helpers that are not ours. The error is the name of a missing symbol.
pub fn bind() -> Result<(), &'static str> {
    let find = |&helper: &Helper| {
        let name = helper.info().name;
        own_address(helper).or_else(|| Some(find_symbol(name)?.0)).ok_or(name)
    };
    let addresses = Helper::ALL.iter().map(find).collect::<Result<_, _>>()?;
    ADDRESSES.get_or_init(|| addresses);
    Ok(())
}

/// The C function for a helper. It needs no GIL.
pub fn address(helper: Helper) -> usize {
    ADDRESSES.get().expect("the helpers have been bound")[helper as usize]
}

/// The result of an `allocates` helper. Building may have been put off to a point where nothing can
/// be raised any more.
#[inline]
fn built(make: impl Fn() -> Obj) -> Obj {
    Obj(super::runtime::insist(|| make().0))
}

fn answer(decision: Result<bool, Undecided>) -> Decision {
    decision.map_or(Decision::Unsure, |holds| if holds { Decision::Yes } else { Decision::No })
}
