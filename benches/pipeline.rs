//! The CPU time that each stage of the compiler takes for each uop, on recorded traces and on ones ten times as long, and
//! what each optimization does to the time of the whole.
//!
//! After criterion's own report it prints Markdown tables. `cargo bench -- analysis` runs one stage.

use std::collections::BTreeMap;
use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Duration;

use criterion::measurement::{Measurement, ValueFormatter, WallTime};
use criterion::{BatchSize, Bencher, Criterion, Throughput};
use uoplift::compiler::ir::Region;
use uoplift::compiler::settings::{Settings, Switch};
use uoplift::compiler::trace::{Step, StepId, Trace, text};
use uoplift::compiler::{analysis, codegen, passes, pipeline};
use uoplift::loader;

const LENGTHS: [u32; 2] = [1, 10];
const SWITCHED_OFF: &str = "without";

fn corpus() -> Vec<Trace> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/traces")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| text::parse(&fs::read_to_string(path).unwrap()).unwrap()).collect()
}

/// The trace with its outermost loop unrolled: the last jump back in its own code leads into the next copy.
fn unrolled(trace: &Trace, copies: u32) -> Trace {
    let (count, root) = (trace.steps().len() as u32, trace.steps()[0].code);
    let head = |step: &Step| (step.code == root && step.closes_loop()).then(|| step.position.end - step.uops[1].oparg);
    let outermost = trace.steps().iter().filter_map(head).min().expect("each trace of the corpus has a loop");
    let copy_step = |copy: u32, step: &Step| {
        let target = if head(step) == Some(outermost) { (copy + 1) % copies } else { copy };
        Step { links: step.links.map(|link| link.map(|id| StepId(target * count + id.0))), ..step.clone() }
    };
    let steps = (0..copies).flat_map(|copy| trace.steps().iter().map(move |step| copy_step(copy, step)));
    Trace::new(trace.layout(), trace.constants().clone(), trace.stack_depth(), steps.collect()).unwrap()
}

/// Unrolling copies what comes before the loop too, which must not count.
fn reachable_uops(trace: &Trace) -> u64 {
    let (mut seen, mut pending, mut uops) = (vec![false; trace.steps().len()], vec![StepId(0)], 0);
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut seen[id.index()], true) {
            uops += trace.step(id).uops.len() as u64;
            pending.extend(trace.step(id).successors());
        }
    }
    uops
}

/// The thread's CPU time, which other processes disturb less than they do the wall clock.
struct CpuTime;

impl Measurement for CpuTime {
    type Intermediate = Duration;
    type Value = Duration;

    fn start(&self) -> Duration {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    fn end(&self, start: Duration) -> Duration {
        self.start() - start
    }

    fn add(&self, a: &Duration, b: &Duration) -> Duration {
        *a + *b
    }

    fn zero(&self) -> Duration {
        Duration::ZERO
    }

    fn to_f64(&self, time: &Duration) -> f64 {
        WallTime.to_f64(time)
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        WallTime.formatter()
    }
}

struct Suite {
    criterion: Criterion<CpuTime>,
    /// Where criterion keeps its estimates.
    folder: PathBuf,
    /// In the order of their first measurement.
    stages: Vec<String>,
    /// Microseconds for each uop, by group and stage.
    figures: BTreeMap<(String, String), f64>,
}

fn median_nanoseconds(estimates: &Path) -> Option<f64> {
    let estimates: serde_json::Value = serde_json::from_slice(&fs::read(estimates).ok()?).ok()?;
    estimates["median"]["point_estimate"].as_f64()
}

impl Suite {
    fn measure(&mut self, group: &str, stage: &str, uops: u64, routine: impl FnMut(&mut Bencher<CpuTime>)) {
        // A benchmark that the command line leaves out must not show the figure of an earlier run.
        let estimates = self.folder.join(group).join(stage).join("new/estimates.json");
        let _ = fs::remove_file(&estimates);
        self.criterion.benchmark_group(group).throughput(Throughput::Elements(uops)).bench_function(stage, routine);
        if let Some(nanoseconds) = median_nanoseconds(&estimates) {
            self.figures.insert((group.to_owned(), stage.to_owned()), nanoseconds / 1e3 / uops as f64);
            if group != SWITCHED_OFF && !self.stages.iter().any(|known| known == stage) {
                self.stages.push(stage.to_owned());
            }
        }
    }

    fn figure(&self, group: &str, stage: &str) -> Option<f64> {
        self.figures.get(&(group.to_owned(), stage.to_owned())).copied()
    }
}

fn optimize_all(traces: &[Trace], settings: &Settings) -> Vec<Region> {
    traces.iter().map(|trace| pipeline::optimize(trace, settings).unwrap().region).collect()
}

fn load_all(regions: &[Region], traces: &[Trace], settings: &Settings) -> impl Sized + use<> {
    let load = |(region, trace)| loader::load(region, trace, &codegen::StandIns, settings).unwrap();
    regions.iter().zip(traces).map(load).collect::<Vec<_>>()
}

fn measure_stages(suite: &mut Suite, group: &str, traces: &[Trace]) {
    let (settings, uops) = (Settings::default(), traces.iter().map(reachable_uops).sum());

    let texts: Vec<_> = traces.iter().map(text::print).collect();
    let parse = || texts.iter().map(|it| text::parse(it).unwrap()).collect::<Vec<_>>();
    suite.measure(group, "parse", traces.iter().map(|it| it.uop_count() as u64).sum(), |bench| bench.iter(parse));

    let analyze = || traces.iter().map(|trace| analysis::analyze(trace, &settings).unwrap().0).collect::<Vec<_>>();
    suite.measure(group, "analysis", uops, |bench| bench.iter(analyze));

    // Each pass is given what the one before it leaves.
    let mut regions = analyze();
    let mut measure_pass = |name: &str, pass: &dyn Fn(&mut Region)| {
        let run_all = |regions: &mut Vec<Region>| regions.iter_mut().for_each(pass);
        suite.measure(group, name, uops, |bench| {
            bench.iter_batched_ref(|| regions.clone(), run_all, BatchSize::LargeInput);
        });
        run_all(&mut regions);
    };
    for pass in passes::CLEANUPS {
        measure_pass(pass.name, &|region| _ = black_box((pass.run)(region)));
    }
    measure_pass("refcounts", &|region| passes::count_references(region, uoplift::layout::Layout::newest(), true));

    let regions = optimize_all(traces, &settings);
    suite.measure(group, "cranelift", uops, |bench| bench.iter(|| load_all(&regions, traces, &settings)));
    measure_whole(suite, group, "whole", traces, &settings);
}

/// From traces to machine code.
fn measure_whole(suite: &mut Suite, group: &str, name: &str, traces: &[Trace], settings: &Settings) {
    let compile = || load_all(&optimize_all(traces, settings), traces, settings);
    suite.measure(group, name, traces.iter().map(reachable_uops).sum(), |bench| bench.iter(compile));
}

fn without(switch: Switch) -> Settings {
    let mut settings = Settings::default();
    settings.disable(switch);
    settings
}

fn code_bytes(traces: &[Trace], settings: &Settings) -> f64 {
    let size = |(region, trace)| codegen::assemble(region, trace, codegen::Target::HOST).unwrap().bytes.len() as f64;
    optimize_all(traces, settings).iter().zip(traces).map(size).sum()
}

fn print_tables(suite: &Suite, traces: &[Trace]) {
    let cell = |figure: Option<f64>| figure.map_or("-".to_owned(), |figure| format!("{figure:.3}"));
    if !suite.stages.is_empty() {
        println!("\n| µs for each uop | as recorded | ten times as long |\n|---|--:|--:|");
    }
    for stage in &suite.stages {
        let [short, long] = LENGTHS.map(|copies| cell(suite.figure(&format!("{copies}x"), stage)));
        println!("| {stage} | {short} | {long} |");
    }
    if let Some(all_on) = suite.figure("1x", "whole") {
        println!("\n| switched off | compile time | machine code |\n|---|--:|--:|");
        let bytes = code_bytes(traces, &Settings::default());
        for &switch in Switch::ALL {
            let time =
                suite.figure(SWITCHED_OFF, switch.name()).map_or("-".to_owned(), |off| format!("{:.2}x", off / all_on));
            println!("| {} | {time} | {:.2}x |", switch.name(), code_bytes(traces, &without(switch)) / bytes);
        }
    }
    println!("\n- {} traces with {} uops.", traces.len(), traces.iter().map(reachable_uops).sum::<u64>());
}

fn main() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("criterion");
    let criterion =
        Criterion::default().with_measurement(CpuTime).output_directory(&folder).sample_size(10).nresamples(2000);
    let criterion = criterion.warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
    let criterion = criterion.configure_from_args();
    let mut suite = Suite { criterion, folder, stages: Vec::new(), figures: BTreeMap::new() };
    let traces = corpus();
    // The longer traces go first, so that the switches are measured just after what they are compared with.
    for copies in LENGTHS.into_iter().rev() {
        let long: Vec<_> = traces.iter().map(|trace| unrolled(trace, copies)).collect();
        measure_stages(&mut suite, &format!("{copies}x"), &long);
    }
    for &switch in Switch::ALL {
        measure_whole(&mut suite, SWITCHED_OFF, switch.name(), &traces, &without(switch));
    }
    print_tables(&suite, &traces);
}
