//! The part of `uoplift._native` behind `uoplift._inspect`: the observer, and replay.

use std::path::PathBuf;
use std::time::Instant;

use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::{bind, borrow, if_bound, to_python};
use crate::compiler::settings::{Settings, Switch};
use crate::compiler::trace::StepId;
use crate::compiler::trace::text::{State, TraceFile};
use crate::cpython::{Code, Frame, Generator, Gil, Slot, StackRef, Thread};
use crate::layout::{Key, Layout};
use crate::tools::observer;
use crate::tools::replay::{self, End, Run};
use crate::uops::Instruction;

type Any<'py> = Bound<'py, PyAny>;

fn gil(py: Python<'_>) -> PyResult<Gil> {
    bind(py).map_err(PyRuntimeError::new_err)
}

/// As `Slot` in `terms.py`.
fn slot_to_python(py: Python<'_>, slot: StackRef) -> PyResult<Any<'_>> {
    match slot.as_int() {
        Some(position) => Ok(position.into_pyobject(py)?.into_any()),
        None => Ok(PyTuple::new(py, slot.object().map(|object| to_python(py, object)))?.into_any()),
    }
}

fn slots_to_python<'py>(py: Python<'py>, slots: &[Slot]) -> PyResult<Vec<Any<'py>>> {
    slots.iter().map(|slot| slot_to_python(py, slot.get())).collect()
}

/// The result is borrowed from `slot`.
fn slot_from_python(slot: &Any) -> PyResult<StackRef> {
    let gil = gil(slot.py())?;
    match slot.cast::<PyTuple>() {
        Ok(held) => Ok(StackRef::borrowed(held.iter().next().map(|value| borrow(gil, &value)))),
        Err(_) => slot.extract::<u32>().map(|position| StackRef::tagged(position.into())),
    }
}

fn function_of(py: Python<'_>, frame: Frame) -> Any<'_> {
    to_python(py, frame.function_slot().get().object().unwrap_or(frame.gil().none()))
}

fn call_capture(capture: &Any, path: PathBuf, frame: Frame, stack: &[Slot], codes: &[Code]) -> PyResult<()> {
    let py = capture.py();
    let function = function_of(py, frame);
    let namespace = slot_to_python(py, StackRef::borrowed(frame.namespace().get()))?;
    let entry = (function, slots_to_python(py, frame.locals())?, slots_to_python(py, stack)?, namespace);
    let codes: Vec<_> = codes.iter().map(|&code| to_python(py, *code)).collect();
    capture.call1((path.into_os_string(), entry, codes)).map(drop)
}

#[pyfunction]
fn observe(py: Python<'_>, folder: PathBuf, profile: bool, traces: bool, capture: Option<Py<PyAny>>) -> PyResult<()> {
    let capture = capture.map(|capture| -> observer::Capture {
        Box::new(move |path, frame, stack, codes| {
            Python::attach(|py| {
                // The region goes without a state. An interrupt was meant for the program, which gets it next.
                let failure = call_capture(capture.bind(py), path, frame, stack, codes).err();
                if failure.is_some_and(|error| error.is_instance_of::<PyKeyboardInterrupt>(py)) {
                    // SAFETY: it only sets a flag.
                    unsafe { pyo3::ffi::PyErr_SetInterrupt() };
                }
            });
        })
    });
    observer::start(gil(py)?, folder, observer::Wanted { profile, traces, capture });
    Ok(())
}

#[pyfunction]
fn stop_observing(py: Python<'_>) {
    if_bound(py).inspect(|&gil| observer::stop(gil));
}

#[pyfunction]
fn expansions(instruction: &str, oparg: i64) -> Vec<Vec<(&'static str, i64)>> {
    let (layout, all) = (Layout::newest(), Instruction::from_name(instruction).map(|it| it.info().expansions));
    let applicable = all.into_iter().flatten().filter(|expansion| (expansion.applies)(layout, oparg));
    applicable.map(|it| it.uops.iter().map(|&(opcode, own)| (opcode.name(), own(layout, oparg))).collect()).collect()
}

type GeneratorFrame<'py> = (Any<'py>, u32, bool, Vec<Any<'py>>, Vec<Any<'py>>);

/// Asking for `gi_frame` would give the frame an object, which changes how compiled code treats it.
#[pyfunction]
fn generator_frame<'py>(generator: Any<'py>) -> PyResult<Option<GeneratorFrame<'py>>> {
    let is_at_rest = |it: &Generator| it.is_in(Key::FRAME_CREATED) || it.is_in(Key::FRAME_SUSPENDED);
    let (py, found) = (generator.py(), Generator::of(borrow(gil(generator.py())?, &generator)).filter(is_at_rest));
    let Some(generator) = found else { return Ok(None) };
    let frame = generator.frame();
    let function = function_of(py, frame);
    let offset = frame.offset();
    let has_started = !generator.is_in(Key::FRAME_CREATED);
    Ok(Some((function, offset, has_started, slots_to_python(py, frame.locals())?, slots_to_python(py, frame.stack())?)))
}

#[pyfunction]
fn new_generator<'py>(
    function: Any<'py>,
    offset: u32,
    has_started: bool,
    locals: Vec<Any<'py>>,
    stack: Vec<Any<'py>>,
) -> PyResult<Any<'py>> {
    let slots = locals.iter().chain(&stack).map(slot_from_python).collect::<PyResult<Vec<_>>>()?;
    let (locals, stack) = slots.split_at(locals.len());
    let generator = replay::new_generator(borrow(gil(function.py())?, &function), offset, has_started, locals, stack);
    Ok(to_python(function.py(), *generator.map_err(PyValueError::new_err)?.get()))
}

#[pyclass(unsendable)]
struct Replay {
    replay: replay::Replay,
    state: Option<State>,
}

type Entry<'py> = (Any<'py>, Vec<Any<'py>>, Vec<Any<'py>>, Any<'py>);

impl Replay {
    /// Runs `run` in a new frame, and describes how that ended, as `Ending` in `_native.pyi`.
    fn in_frame<'py>(
        &mut self,
        (function, locals, stack, namespace): Entry<'py>,
        run: impl FnOnce(&mut replay::Replay, Frame) -> Result<Run, String>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let slots = |slots: &[Any]| slots.iter().map(slot_from_python).collect::<PyResult<Vec<_>>>();
        let (py, gil) = (function.py(), gil(function.py())?);
        let (base, namespace) = (Thread::current(gil).frame(), slot_from_python(&namespace)?.object());
        let root = self.replay.enter(borrow(gil, &function), namespace, &slots(&locals)?, &slots(&stack)?);
        let run = run(&mut self.replay, root.map_err(PyValueError::new_err)?);
        let exception = PyErr::take(py).map(|error| error.into_value(py));
        let ending = run.map_err(PyValueError::new_err).and_then(|run| self.describe(py, &run, base));
        replay::Replay::leave(base);
        ending.and_then(|ending| ending.set_item("exception", exception).map(|()| ending))
    }

    fn describe<'py>(&self, py: Python<'py>, run: &Run, base: Frame) -> PyResult<Bound<'py, PyDict>> {
        let (ending, thread) = (PyDict::new(py), Thread::current(base.gil()));
        let (end, detail) = match &run.end {
            End::Exit(link) => ("exit", crate::compiler::ir::ExitKind::Unrecorded(*link).reason().name()),
            End::Left(reason) => ("exit", *reason),
            End::Returned(_) => ("returned", ""),
            End::Raised => ("raised", ""),
            End::Bounded => ("bounded", ""),
            End::Lacking(needs) => ("lacking", needs.as_str()),
            End::Unsound(problem) => ("unsound", *problem),
            End::Declined => ("declined", ""),
        };
        let mut frames = Vec::new();
        if let End::Returned(result) = &run.end {
            let result = result.as_ref().map(|result| result.get()).or_else(|| thread.frame().peek(0)?.object());
            ending.set_item("result", result.map(|result| to_python(py, result)))?;
        } else {
            for frame in thread.frames().take_while(|&it| it != base) {
                let name = to_python(py, *frame.code().qualified_name());
                let (locals, stack) = (slots_to_python(py, frame.locals())?, slots_to_python(py, frame.stack())?);
                frames.insert(0, (name, replay::resume_offset(frame, run), locals, stack));
            }
        }
        ending.set_item("end", end)?;
        ending.set_item("detail", detail)?;
        ending.set_item("step", run.step.0)?;
        ending.set_item("line", self.replay.trace().step(run.step).position.line)?;
        ending.set_item("steps", run.steps)?;
        ending.set_item("seconds", run.time.as_secs_f64())?;
        ending.set_item("frames", frames)?;
        Ok(ending)
    }
}

#[pymethods]
impl Replay {
    #[new]
    fn new(py: Python<'_>, text: &str) -> PyResult<Replay> {
        let gil = gil(py)?;
        let file = TraceFile::parse(text).map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(Replay { replay: replay::Replay::new(gil, file.trace).map_err(PyValueError::new_err)?, state: file.state })
    }

    fn state_json(&self) -> String {
        serde_json::to_string(&self.state).expect("a state is plain data")
    }

    fn evaluate<'py>(&mut self, entry: Entry<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.in_frame(entry, |replay, root| replay.evaluate(root))
    }

    fn linked_steps(&self) -> Vec<usize> {
        self.replay.linked_steps().collect()
    }

    fn cut(&mut self, step: u32, needs: String) {
        self.replay.cut(StepId(step), needs);
    }

    fn compile(&mut self, disabled: Vec<String>, verify: bool) -> PyResult<Option<f64>> {
        let (mut settings, started) = (Settings::default(), Instant::now());
        settings.verify = verify;
        disabled.iter().filter_map(|name| Switch::from_name(name)).for_each(|switch| settings.disable(switch));
        let has_code = self.replay.compile(&settings).map_err(PyRuntimeError::new_err)?;
        Ok(has_code.then(|| started.elapsed().as_secs_f64()))
    }

    fn run_native<'py>(&mut self, entry: Entry<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.in_frame(entry, |replay, root| Ok(replay.run_native(root)))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(observe, module)?)?;
    module.add_function(wrap_pyfunction!(stop_observing, module)?)?;
    module.add_function(wrap_pyfunction!(expansions, module)?)?;
    module.add_function(wrap_pyfunction!(generator_frame, module)?)?;
    module.add_function(wrap_pyfunction!(new_generator, module)?)?;
    module.add_class::<Replay>()
}
