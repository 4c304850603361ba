//! Calling a helper, with the references that its declaration asks for.

use smallvec::SmallVec;

use super::{Evaluator, Value};
use crate::cpython::Obj;
use crate::runtime::helpers;
use crate::uops::{Flow, Helper, Returns, Stop, Ty};

impl Evaluator<'_> {
    /// The second value is zero unless the helper has two results.
    pub(super) fn call_helper(&mut self, helper: Helper, args: &[Value]) -> Flow<(Value, Value)> {
        let info = helper.info();
        let stolen = args.iter().enumerate().filter(|&(index, _)| helper.param(index).stolen);
        for object in stolen.filter_map(|(_, value)| value.nullable()) {
            object.new_ref().leak();
            if helper.reads_counts() {
                self.disown(object);
            }
        }
        self.is_past_guards |= info.effects.foreign || !info.writes.is_empty();
        // SAFETY: the uop has come this far, and the helper has been given the references that it takes over.
        let [bits, second] =
            unsafe { helpers::call(helper, &args.iter().map(|it| it.bits).collect::<SmallVec<[_; 8]>>()) };
        let first = match info.returns {
            Returns::Nothing => Value::NULL,
            Returns::Int | Returns::I32 if info.effects.raises && (bits as i64) < 0 => return Err(Stop::Raised),
            Returns::Int | Returns::I32 => Value { bits, ty: Ty::Int },
            Returns::Float => Value { bits, ty: Ty::Float },
            Returns::Bool => (bits != 0).into(),
            Returns::Object { .. } if bits == 0 && info.effects.raises => return Err(Stop::Raised),
            Returns::Object { borrowed, .. } => {
                // SAFETY: it is null or an object, and a new reference unless it is declared as borrowed.
                let result =
                    unsafe { Obj::from_bits(bits).map(|it| if borrowed { it.new_ref() } else { it.assume_owned() }) };
                if helper == Helper::NewInstance {
                    self.unborn = result.as_deref().copied();
                }
                self.hold(result)
            }
        };
        Ok((first, (second as i64).into()))
    }
}
