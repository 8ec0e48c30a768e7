//! The commands by which `clinker` describes itself: its codes, its keys and its command line.

use clap::CommandFactory;
use clinker_columns::error::{Result, RunError, Status};
use clinker_compiler::manual::{self, explain};
use clinker_plan::suggest;

use crate::args::{Cli, Explain};
use crate::output;

pub fn explain(args: &Explain) -> Result<Status> {
    let Some(code) = args.code.as_ref().or(args.option.as_ref()) else {
        return print(&String::from_iter(
            explain::all().iter().map(|each| format!("{:10}{}\n", each.code, each.title)),
        ));
    };
    let unknown = || {
        let near = suggest::nearest(code, explain::all().iter().map(|each| each.code));
        let near = near.map(|near| format!("did you mean `{near}`? ")).unwrap_or_default();
        RunError::config(format!("there is no code `{code}`"))
            .help(format!("{near}`clinker explain` lists them all"))
    };
    print(&explain::find(code).ok_or_else(unknown)?.text())
}

pub fn schema() -> Result<Status> {
    print(&format!("{:#}\n", manual::json_schema()))
}

pub fn man_page() -> Result<Status> {
    print(&crate::manual::man_page())
}

pub fn completions(shell: clap_complete::Shell) -> Result<Status> {
    // `generate` panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "clinker", &mut script);
    print(&String::from_utf8_lossy(&script))
}

fn print(text: &str) -> Result<Status> {
    output::stdout(format_args!("{text}")).map(|()| Status::Success)
}
