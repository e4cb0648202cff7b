//! `moontide opt`: runs optimizer passes on a graph in text form.

use std::io;
use std::path::PathBuf;

use moontide_ir::{self as ir, Graph, Stage, World};

use crate::failure::Failure;

/// Run optimizer passes on a graph in text form, and print the result
#[derive(clap::Args)]
pub(crate) struct Options {
    /// The graph, as --jit-dump=ir writes it; `-` reads standard input
    #[arg(required_unless_present = "list_passes")]
    file: Option<PathBuf>,

    /// Run these passes in this order, instead of the whole pipeline
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Option<Vec<String>>,

    /// Leave these passes out of the pipeline, or turn these switches off
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    disable: Vec<String>,

    /// Print the graph after every pass and round that changes it
    #[arg(long)]
    each: bool,

    /// Say on standard error what the passes did and could not do
    #[arg(long)]
    remarks: bool,

    /// Run the resulting graph with these integer parameters, and print the outcome instead
    #[arg(long, value_name = "A,B", value_delimiter = ',', num_args = 0.., require_equals = true)]
    eval: Option<Vec<i64>>,

    /// Chooses the contents of memory for --eval, and the parameters not given
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Describe the passes, in the order in which they first run
    #[arg(long)]
    list_passes: bool,
}

pub(crate) fn run(options: &Options) -> Result<(), Failure> {
    let Some(path) = options.file.as_ref().filter(|_| !options.list_passes) else {
        list_passes();
        return Ok(());
    };
    let text =
        if path.as_os_str() == "-" { io::read_to_string(io::stdin()) } else { std::fs::read_to_string(path) };
    let text = text.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let mut graph = ir::parse(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("{}: {error}", path.display()))?;
    // Made before the passes run, so that it is the same whichever do.
    let world = options.eval.as_ref().map(|params| world(&graph, params, options.seed)).transpose()?;
    transform(&mut graph, options)?;
    match world {
        Some(world) => println!("{}", ir::evaluate(&graph, &world)),
        None if options.each => {}
        None => print!("{graph}"),
    }
    Ok(())
}

fn list_passes() {
    let width = ir::passes().map(|pass| pass.name.len()).max().unwrap_or(0);
    for pass in ir::passes() {
        println!("{:width$}  {}{}", pass.name, pass.summary, if pass.optional { "" } else { " (required)" });
    }
}

fn world(graph: &Graph, params: &[i64], seed: u64) -> Result<World, Failure> {
    let mut world = World::for_graph(graph, seed);
    let limit = world.params.len();
    let given = world.params.get_mut(..params.len());
    given.ok_or_else(|| format!("a graph has at most {limit} parameters"))?.copy_from_slice(params);
    Ok(world)
}

fn transform(graph: &mut Graph, options: &Options) -> Result<(), Failure> {
    let mut settings = ir::Options::default();
    (settings.verify, settings.remarks) = (true, options.remarks);
    options.disable.iter().try_for_each(|name| settings.disable(name))?;
    let mut show = |stage: Stage, graph: &Graph| {
        if stage.changed {
            let round = stage.round.map(|round| format!(", round {round}")).unwrap_or_default();
            println!("; {}{round}\n{graph}", stage.pass);
        }
    };
    let observer = options.each.then_some::<ir::Observer>(&mut show);
    let report = match &options.passes {
        Some(names) => {
            let names: Vec<&str> = names.iter().map(String::as_str).filter(|name| !name.is_empty()).collect();
            ir::run_passes(graph, &names, &settings, observer)?
        }
        None => ir::optimize(graph, &settings, observer),
    };
    for remark in report.remarks {
        eprintln!("{}: {}", remark.pass, remark.text);
    }
    Ok(())
}
