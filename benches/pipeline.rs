//! The time that each stage of the compiler takes for each uop, on recorded traces and on ones ten times as long.
//!
//! Criterion's `thrpt` is uops a second. `cargo bench --bench pipeline -- analysis` runs one stage.

use std::hint::black_box;
use std::time::Duration;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use uoplift::codegen;
use uoplift::ir::Region;
use uoplift::settings::Settings;
use uoplift::trace::{Step, StepId, Trace, text};
use uoplift::{analysis, passes, pipeline};

fn corpus() -> Vec<Trace> {
    let entries = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/traces/replay")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let traces = paths.iter().map(|path| text::parse(&std::fs::read_to_string(path).unwrap()).unwrap());
    traces.filter(|trace| trace.steps().iter().any(Step::closes_loop)).collect()
}

/// The trace with its loops unrolled: each backward jump leads into the next copy.
fn unrolled(trace: &Trace, copies: u32) -> Trace {
    let count = trace.steps().len() as u32;
    let copy_step = |copy: u32, step: &Step| {
        let target = if step.closes_loop() { (copy + 1) % copies } else { copy };
        Step { links: step.links.map(|link| link.map(|id| StepId(target * count + id.0))), ..step.clone() }
    };
    let steps = (0..copies).flat_map(|copy| trace.steps().iter().map(move |step| copy_step(copy, step)));
    Trace::new(trace.layout(), trace.constants().clone(), trace.stack_depth(), steps.collect()).unwrap()
}

fn stages(criterion: &mut Criterion) {
    let settings = Settings::default();
    for copies in [1, 10] {
        let traces: Vec<_> = corpus().iter().map(|trace| unrolled(trace, copies)).collect();
        let mut group = criterion.benchmark_group(format!("{copies}x"));
        group.throughput(Throughput::Elements(traces.iter().map(Trace::uop_count).sum::<usize>() as u64));

        let texts: Vec<_> = traces.iter().map(text::print).collect();
        group.bench_function("parse", |bench| {
            bench.iter(|| texts.iter().map(|it| text::parse(it).unwrap()).collect::<Vec<_>>())
        });

        let analyze = || traces.iter().map(|trace| analysis::analyze(trace, &settings).unwrap().0).collect::<Vec<_>>();
        group.bench_function("analysis", |bench| bench.iter(analyze));

        // Each pass is given what the one before it leaves.
        let mut regions = analyze();
        let mut measure = |name: &str, pass: &dyn Fn(&mut Region)| {
            let run_all = |regions: &mut Vec<Region>| regions.iter_mut().for_each(pass);
            group.bench_function(name, |bench| {
                bench.iter_batched_ref(|| regions.clone(), run_all, BatchSize::LargeInput)
            });
            run_all(&mut regions);
        };
        for pass in passes::CLEANUPS {
            measure(pass.name, &|region| {
                black_box((pass.run)(region));
            });
        }
        measure("refcounts", &|region| passes::count_references(region, true));

        let optimize =
            || traces.iter().map(|trace| pipeline::optimize(trace, &settings).unwrap().region).collect::<Vec<_>>();
        group.bench_function("all_before_cranelift", |bench| bench.iter(optimize));

        let regions = optimize();
        group.bench_function("cranelift", |bench| {
            let load = |(region, trace)| codegen::load(region, trace, &codegen::StandIns, &settings).unwrap();
            bench.iter(|| regions.iter().zip(&traces).map(load).collect::<Vec<_>>());
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = stages
}
criterion_main!(benches);
