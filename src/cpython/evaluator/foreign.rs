//! Calling a helper from its description in the DSL.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::{Evaluator, Value};
use crate::cpython::helpers;
use crate::cpython::object::Obj;
use crate::uops::{Flow, Helper, Pair, Returns, Stop, Ty};

const MAX_WORDS: usize = 8;
const MAX_FLOATS: usize = 4;

/// Calls a C function whose parameters are a prefix of the words and a prefix of the floats, in any interleaving.
///
/// # Safety
///
/// The function must be of that kind and return `R`, and the arguments must suit it.
unsafe fn call<R>(function: usize, words: &[u64], floats: &[f64]) -> R {
    type Widest<R> = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, f64, f64, f64, f64) -> R;
    let w = |index: usize| words.get(index).copied().unwrap_or(0);
    let f = |index: usize| floats.get(index).copied().unwrap_or(0.0);
    // SAFETY: the System V and AArch64 conventions assign words and floats to separate sequences of registers, and the
    // caller cleans up the stack, so surplus arguments go unnoticed.
    unsafe {
        let function = std::mem::transmute::<usize, Widest<R>>(function);
        function(w(0), w(1), w(2), w(3), w(4), w(5), w(6), w(7), f(0), f(1), f(2), f(3))
    }
}

impl Evaluator<'_> {
    /// The second value is arbitrary unless the helper has two results.
    pub(super) fn call_helper(&mut self, helper: Helper, args: &[Value]) -> Flow<(Value, Value)> {
        let info = helper.info();
        let (single, sequence) = args.split_at(helper.sequence_start().unwrap_or(args.len()));
        let sequence: SmallVec<[u64; 8]> = sequence.iter().map(|value| value.bits).collect();
        let mut words = ArrayVec::<u64, MAX_WORDS>::new();
        let mut floats = ArrayVec::<f64, MAX_FLOATS>::new();
        for (param, value) in info.params.iter().zip(single) {
            if param.ty == Ty::Float { floats.push(f64::from_bits(value.bits)) } else { words.push(value.bits) }
        }
        if helper.sequence_start().is_some() {
            words.extend([sequence.as_ptr() as u64, sequence.len() as u64]);
        }
        for (_, value) in args.iter().enumerate().filter(|&(index, _)| helper.param(index).stolen) {
            value.object().incref();
            if helper.reads_counts() {
                self.disown(value.object());
            }
        }

        self.is_past_guards |= info.effects.foreign || !info.writes.is_empty();
        let function = helpers::address(helper);
        if info.returns == Returns::Float {
            // SAFETY: the DSL declares the helper's signature, and its checker has matched the arguments to that.
            return Ok((unsafe { call::<f64>(function, &words, &floats) }.into(), Value::NULL));
        }
        // SAFETY: as above. Of a narrower result, only its own bits are used.
        let Pair(bits, second) = unsafe { call::<Pair<u64, i64>>(function, &words, &floats) };
        let number = |value: i64| if info.effects.raises && value < 0 { Err(Stop::Raised) } else { Ok(value.into()) };
        let first = match info.returns {
            Returns::Nothing | Returns::Float => Ok(Value::NULL),
            Returns::Int => number(bits as i64),
            Returns::I32 => number((bits as i32).into()),
            Returns::Bool => Ok((bits as u8 != 0).into()),
            Returns::Object { nullable, .. } if bits == 0 && (info.effects.raises || !nullable) => Err(Stop::Raised),
            Returns::Object { borrowed: true, .. } => Ok(self.pin(Obj::from_bits(bits))),
            Returns::Object { .. } => {
                if helper == Helper::NewInstance {
                    self.unborn = Some(Obj::from_bits(bits));
                }
                Ok(self.hold(Obj::from_bits(bits)))
            }
        };
        Ok((first?, second.into()))
    }
}
