//! What the awaitable of `async for` does once its generator has yielded or ended.

use crate::cpython::{AsyncSend, AsyncYield, Owned, imports};

fn close(awaitable: AsyncSend) {
    awaitable.close();
    awaitable.generator().set_idle();
}

pub fn unwrap(awaitable: AsyncSend, yielded: AsyncYield) -> Owned {
    close(awaitable);
    yielded.value().new_ref()
}

/// Raises the generator's exception, or `StopAsyncIteration` if it has returned.
pub fn fail(awaitable: AsyncSend, exception: Option<Owned>) -> Option<Owned> {
    let ends = [imports::PyExc_StopAsyncIteration(awaitable.gil()), imports::PyExc_GeneratorExit(awaitable.gil())];
    exception.map_or_else(|| imports::PyErr_SetNone(ends[0]), imports::PyErr_SetRaisedException);
    close(awaitable);
    if ends.into_iter().any(|end| imports::PyErr_ExceptionMatches(end) != 0) {
        awaitable.generator().set_closed();
    }
    None
}
