//! The shared paths of quick code: whole instructions, or their rare halves, that all functions call.
//!
//! Each gets a pointer to its instruction's inputs in the frame, and takes over their references whether or not it
//! succeeds. The frame says which instruction it is at. A path gives a completion, so it can run a Python function in a
//! frame as the interpreter would, and leave both frames to the interpreter if it has to.

mod attributes;
mod binding;
mod builtins;
mod c_calls;
mod calls;
mod containers;
mod frames;
mod iteration;
mod lookup;
mod operands;
mod operators;
mod starts;

use std::cell::{Cell, OnceCell};

pub use self::binding::takes_exactly;
use self::builtins::{Builtins, InstanceCache};
pub use self::operands::Operands;
pub use self::starts::{CallFn, Start, Starts};
use super::Runtime;
use crate::compiler::codegen::{Routine, Symbol};
use crate::compiler::quick::FramePath;
use crate::cpython::{self, Code, Gil, Owned, Thread};
use crate::uops::enums::SharedPath;

/// What the shared paths have to tell.
pub trait Driver {
    /// Quick code has often called code that has none.
    fn compile_callee(&'static self, code: Code);
    /// A tool wants to hear of every object. See [`cpython::monitoring::objects_are_traced`].
    fn notice_tracing(&'static self);
    /// The dicts of the current frame's globals are not as they were when its code was compiled.
    fn notice_stale_globals(&'static self, code: Code);
}

pub struct State {
    pub starts: Starts,
    driver: Cell<Option<&'static dyn Driver>>,
    builtins: OnceCell<Builtins>,
    instances: InstanceCache,
    stale_loads: Cell<u32>,
}

impl State {
    pub(super) const fn empty() -> State {
        State {
            starts: Starts::empty(),
            driver: Cell::new(None),
            builtins: OnceCell::new(),
            instances: InstanceCache::empty(),
            stale_loads: Cell::new(0),
        }
    }

    #[inline(always)]
    fn get(gil: Gil) -> &'static State {
        &Runtime::get(gil).quick
    }

    /// To be called before any quick code runs.
    pub fn prepare(&self, gil: Gil, driver: &'static dyn Driver) {
        self.driver.set(Some(driver));
        self.builtins.get_or_init(|| Builtins::find(gil));
    }

    fn driver(&self) -> &'static dyn Driver {
        self.driver.get().expect("quick code is running")
    }
}

/// A path that is generic over the number of arguments of its call takes that from its argument, if it is given this.
const ANY_COUNT: usize = usize::MAX;

#[inline(always)]
fn count_of<const COUNT: usize>(argument: usize) -> usize {
    if COUNT == ANY_COUNT { argument } else { COUNT }
}

pub fn frame_path_address(path: FramePath) -> usize {
    let function: *const () = match path {
        FramePath::Push => binding::push_and_enter as _,
        FramePath::End => frames::end as _,
        FramePath::Pop => frames::pop as _,
    };
    function as usize
}

/// The address of a path. `argument` is what the code is going to pass it.
pub fn address(path: SharedPath, argument: Option<i64>) -> usize {
    use SharedPath::*;
    macro_rules! by_count {
        ($module:ident::$function:ident) => {
            match argument {
                Some(0) => $module::$function::<0> as _,
                Some(1) => $module::$function::<1> as _,
                Some(2) => $module::$function::<2> as _,
                Some(3) => $module::$function::<3> as _,
                _ => $module::$function::<ANY_COUNT> as _,
            }
        };
    }
    let function: *const () = match path {
        Call => by_count!(calls::call),
        CallBuiltin => by_count!(c_calls::call_builtin),
        CallMethodDescriptor => by_count!(c_calls::call_method_descriptor),
        CallIsinstance => builtins::call_isinstance as _,
        CallLen => builtins::call_len as _,
        CallAppend => builtins::call_append as _,
        CallWithKeywords => calls::call_with_keywords as _,
        CallUnpacked => calls::call_unpacked as _,
        LoadAttribute => attributes::load_attribute as _,
        LoadMethod => attributes::load_method as _,
        LoadSuperAttribute => attributes::load_super_attribute as _,
        LoadSpecial => attributes::load_special as _,
        StoreAttribute => attributes::store_attribute as _,
        LoadGlobal => attributes::load_global as _,
        BinaryOp => operators::binary_op as _,
        Subscript => containers::subscript as _,
        AppendText => operators::append_text as _,
        StoreSubscript => containers::store_subscript as _,
        Compare => operators::compare as _,
        CompareToBool => operators::compare_to_bool as _,
        Contains => containers::contains as _,
        Truth => operators::truth as _,
        BuildTuple => containers::build_tuple as _,
        BuildList => containers::build_list as _,
        Unpack => containers::unpack as _,
        GetIterator => iteration::get_iterator as _,
        NextItem => iteration::next_item as _,
        Send => iteration::send as _,
        ReturnValue => frames::return_value as _,
        ReturnGenerator => frames::return_generator as _,
        YieldValue => frames::yield_value as _,
    };
    function as usize
}

/// The address of anything else that quick code refers to.
pub fn symbol_address(symbol: Symbol) -> usize {
    extern "C" fn box_int(value: i64) -> Owned {
        // SAFETY: quick code runs with the GIL.
        super::boxing::box_int(unsafe { Gil::assume() }, value)
    }
    extern "C" fn box_float(bits: u64) -> Owned {
        // SAFETY: as above.
        super::boxing::box_float(unsafe { Gil::assume() }, f64::from_bits(bits))
    }
    let function: *const () = match symbol {
        Symbol::Helper(helper) => return super::helpers::address(helper),
        Symbol::Known(known) => return cpython::known_address(known),
        Symbol::Routine(Routine::Free) => super::free::free as _,
        Symbol::Routine(Routine::BoxInt) => box_int as _,
        Symbol::Routine(Routine::BoxFloat) => box_float as _,
        _ => unreachable!("quick code has no use for {symbol:?}"),
    };
    function as usize
}

/// C code has just run, which may have switched on a tool that CPython does not announce.
#[inline(always)]
fn look_for_tracing(thread: Thread) {
    #[cold]
    fn notice(gil: Gil) {
        State::get(gil).driver().notice_tracing();
    }
    if cpython::monitoring::objects_are_traced(thread.gil()) {
        notice(thread.gil());
    }
}
