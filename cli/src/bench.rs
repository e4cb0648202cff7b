//! `moontide bench`: has the runner measure this executable, and saves its reports.

use moontide_bench::Options;

use crate::failure::Failure;
use crate::output::Outputs;

pub(crate) fn run(options: &Options) -> Result<(), Failure> {
    let mut outputs = Outputs::sparing(options.inputs());
    let json = options.json.as_deref().map(|path| outputs.claim(path)).transpose()?;
    let svg = options.svg.as_deref().map(|path| outputs.claim(path)).transpose()?;
    let report = moontide_bench::run(options, &std::env::current_exe()?)?;
    if report.has_results() {
        print!("{}", report.table());
        json.map_or(Ok(()), |output| output.write(&report.json()))?;
        svg.map_or(Ok(()), |output| output.write(&report.chart()?))?;
    }
    if report.failures.is_empty() { Ok(()) } else { Err(report.failures.join("\nmoontide: ").into()) }
}
