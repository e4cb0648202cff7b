//! The results as tables for the terminal.

use comfy_table::{CellAlignment, Table, presets};

use crate::comparison::{Comparison, Series, other_engines};
use crate::statistics::geometric_mean;
use crate::wide::{GROWTH, Pauses};
use crate::{Options, Results};

/// A cost that grows this much faster than the input is marked. Caches alone explain less.
const SUPERLINEAR: f64 = 2.5;
/// With fewer runs, the ranges of two equal engines fail to overlap at least one time in ten.
const RUNS_TO_JUDGE_NOISE: u32 = 4;

pub(crate) fn render(results: &Results, options: &Options) -> String {
    let mut parts =
        vec![if options.ablate.is_some() { ablations(&results.comparisons) } else { engines(results) }];
    parts.push(legend(results, options));
    parts.extend(results.start_up.as_ref().map(start_up));
    if !results.pauses.is_empty() {
        parts.push(pauses(&results.pauses, options.heap));
    }
    parts.join("\n\n") + "\n"
}

fn legend(results: &Results, options: &Options) -> String {
    let clock = if options.cpu { "CPU" } else { "elapsed" };
    let mut legend = format!(
        "Median {clock} time of whole processes ({} of each), ± half the range. ~ marks a difference within noise.",
        options.runs
    );
    if options.runs < RUNS_TO_JUDGE_NOISE {
        legend += "\nWith so few runs, a difference without the mark may be noise too.";
    }
    if !results.small.is_empty() {
        legend += &format!(
            "\ngrowth: time and memory as multiples of those for 1/{GROWTH} of the input. ! marks more than linear."
        );
    }
    legend
}

/// The first `text_columns` are aligned left, and the others right.
fn layout(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>, text_columns: usize) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table
        .column_iter_mut()
        .skip(text_columns)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
}

fn cells<const N: usize>(texts: [&str; N]) -> Vec<String> {
    texts.map(String::from).into()
}

fn duration(seconds: f64) -> String {
    match seconds * 1e3 {
        milliseconds @ ..10.0 => format!("{milliseconds:.2} ms"),
        milliseconds @ ..1000.0 => format!("{milliseconds:.0} ms"),
        _ => format!("{seconds:.2} s"),
    }
}

fn time(series: &Series) -> String {
    let spread = if series.runs.len() > 1 {
        format!(" ±{:2.0}%", series.times.spread() * 100.0)
    } else {
        String::new()
    };
    duration(series.times.median) + &spread
}

fn memory(series: &Series) -> String {
    format!("{:.0}", series.peak_mib())
}

fn speed_up(subject: &Series, other: &Series) -> String {
    let mark = if subject.times.is_within_noise_of(other.times) { "~" } else { "" };
    format!("{mark}{:.2}x", subject.speed_up_over(other))
}

/// A row for each job, and columns for each engine.
fn engines(results: &Results) -> String {
    let (comparisons, others) = (&results.comparisons, other_engines(&results.comparisons));
    let subject = &comparisons[0].subject;
    let mut header = cells(["program", &subject.engine, "MiB"]);
    header.extend(subject.compile_ms().map(|_| "compiling".into()));
    header.extend((!results.small.is_empty()).then(|| "growth".into()));
    let subject_columns = header.len();
    header.extend(others.iter().flat_map(|engine| cells([engine, "MiB", "speed-up"])));

    let row = |comparison: &Comparison| {
        let subject = &comparison.subject;
        let mut row = vec![comparison.name.clone(), time(subject), memory(subject)];
        row.extend(subject.compile_ms().map(|milliseconds| format!("{milliseconds:.1} ms")));
        let small = results.small.iter().find(|small| small.name == comparison.name);
        row.extend(small.map(|small| growth(&small.subject, subject)));
        row.resize(subject_columns, String::new());
        row.extend(others.iter().flat_map(|engine| match comparison.on(engine) {
            Some(other) => vec![time(other), memory(other), speed_up(subject, other)],
            None => cells(["-", "-", "-"]),
        }));
        row
    };
    let mut rows: Vec<_> = comparisons.iter().map(row).collect();
    if comparisons.len() > 1 && !others.is_empty() {
        rows.extend(summaries(comparisons, &others, subject_columns));
    }
    layout(header, rows, 1)
}

/// The rows for the mean and the worst of the speed-ups over each of `others`.
fn summaries(comparisons: &[Comparison], others: &[&str], subject_columns: usize) -> [Vec<String>; 2] {
    let mut rows = ["geometric mean", "worst"].map(|name| cells([name]));
    rows.iter_mut().for_each(|row| row.resize(subject_columns, String::new()));
    for engine in others {
        let ratios = || comparisons.iter().filter_map(|comparison| comparison.speed_up(engine));
        for (row, ratio) in rows.iter_mut().zip([geometric_mean(ratios()), ratios().reduce(f64::min)]) {
            row.extend(cells(["", "", &ratio.map(|ratio| format!("{ratio:.2}x")).unwrap_or_default()]));
        }
    }
    rows
}

fn growth(small: &Series, large: &Series) -> String {
    let (time, memory) = (small.speed_up_over(large), large.peak_mib() / small.peak_mib());
    let mark = if time.max(memory) > GROWTH as f64 * SUPERLINEAR { "! " } else { "" };
    format!("{mark}{time:.1}x {memory:4.1}x")
}

/// A row for each job and pass, with the greatest gains first.
fn ablations(comparisons: &[Comparison]) -> String {
    let mut rows = Vec::new();
    for Comparison { name, subject, others } in comparisons {
        let compiling =
            |series: &Series| series.compile_ms().map(|time| format!("{time:.1} ms")).unwrap_or_default();
        rows.push(cells([name, "nothing", &time(subject), &compiling(subject)]));
        let mut others: Vec<&Series> = others.iter().collect();
        others.sort_by(|a, b| b.times.median.total_cmp(&a.times.median));
        rows.extend(others.iter().map(|other| {
            cells(["", &other.engine, &time(other), &compiling(other), &speed_up(subject, other)])
        }));
    }
    layout(cells(["program", "turned off", "time", "compiling", "its gain"]), rows, 2)
}

fn start_up(comparison: &Comparison) -> String {
    let rows = comparison.all().map(|series| {
        cells([&series.engine, &duration(series.times.median), &format!("{:.1}", series.peak_mib())])
    });
    layout(cells(["start-up", "time", "MiB"]), rows, 1)
}

fn pauses(pauses: &[Pauses], heap_mib: u32) -> String {
    let rows = pauses.iter().map(|pauses| {
        let mut row = vec![pauses.engine.clone(), pauses.count.to_string()];
        row.extend([pauses.percentile_99, pauses.longest, pauses.total].map(duration));
        row
    });
    let title = format!("pauses, {heap_mib} MiB live");
    layout(cells([&title, "over 0.1 ms", "99th percentile", "longest", "total"]), rows, 1)
}
