//! The results as JSON.

use serde_json::{Value, json};

use crate::comparison::Comparison;
use crate::{Options, Results};

pub(crate) fn render(results: &Results, options: &Options) -> String {
    let pauses = results.pauses.iter().map(|pauses| {
        json!({
            "engine": pauses.engine,
            "live_mib": options.heap,
            "count": pauses.count,
            "percentile_99_seconds": pauses.percentile_99,
            "longest_seconds": pauses.longest,
            "total_seconds": pauses.total,
        })
    });
    let warm_up =
        results.warm_up.iter().map(|curve| json!({ "engine": curve.engine, "speeds": curve.speeds }));
    let document = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "architecture": std::env::consts::ARCH,
        "clock": if options.cpu { "cpu" } else { "elapsed" },
        "programs": Value::from_iter(results.comparisons.iter().map(comparison)),
        "small_programs": Value::from_iter(results.small.iter().map(comparison)),
        "start_up": results.start_up.as_ref().map(comparison),
        "pauses": Value::from_iter(pauses),
        "warm_up": Value::from_iter(warm_up),
    });
    format!("{document:#}\n")
}

fn comparison(comparison: &Comparison) -> Value {
    let engines = comparison.all().map(|series| {
        let runs = series.runs.iter().map(|run| {
            json!({ "seconds": run.seconds, "cpu_seconds": run.cpu_seconds, "peak_bytes": run.peak_bytes })
        });
        json!({
            "engine": series.engine,
            "median_seconds": series.times.median,
            "spread": series.times.spread(),
            "speed_up": comparison.speed_up(&series.engine),
            "within_noise": series.times.is_within_noise_of(comparison.subject.times),
            "compile_ms": series.compile_ms(),
            "jit_stats": series.jit_stats.first(),
            "runs": Value::from_iter(runs),
        })
    });
    json!({ "name": comparison.name, "engines": Value::from_iter(engines) })
}
