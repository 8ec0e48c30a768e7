//! The `clinker` command: arguments and printing. The work is done by the library.

mod allocator;
mod args;
mod channels;
mod check;
mod compile;
mod describe;
mod diff;
mod eval;
mod format;
mod init;
mod machine;
mod manual;
mod output;
mod preview;
mod run;
mod state;
mod summary;
mod terminal;
mod test;
mod tools;
mod vars_file;

use std::process::ExitCode;

use clap::Parser;
use clinker_columns::error::Status;

use self::args::{Cli, Command};

fn main() -> ExitCode {
    let command = match Cli::try_parse_from(check::guard_changed_files(std::env::args_os())) {
        Ok(cli) => cli.command,
        Err(error) => {
            let _ = error.print();
            // clap's own status for a bad command line is 2, which here means dead letters.
            return ExitCode::from(if error.use_stderr() { Status::Config } else { Status::Success } as u8);
        }
    };
    terminal::install_logger();
    let outcome = match command {
        Command::Init(args) => init::init(&args),
        Command::Check(args) => check::check(&args),
        Command::Compile(args) => compile::compile(&args),
        Command::Exec(args) => run::exec(&args),
        Command::Run(args) => run::run(&args),
        Command::State(command) => state::state(&command),
        Command::Channels(command) => channels::channels(&command),
        Command::Test(args) => test::test(&args),
        Command::Preview(args) => preview::preview(&args),
        Command::Diff(args) => diff::diff(&args),
        Command::Fmt(args) => format::format(&args),
        Command::Eval(args) => eval::eval(&args),
        Command::Lsp(args) => tools::lsp(&args),
        Command::Explain(args) => describe::explain(&args),
        Command::SparkTask { job, task, attempt } => {
            clinker_spark::run_task(&job, &task, &attempt, &clinker_connectors::Bundled)
                .map(|()| Status::Success)
        }
        Command::Man => describe::man_page(),
        Command::Schema => describe::schema(),
        Command::Completions { shell } => describe::completions(shell),
    };
    let status = outcome.unwrap_or_else(|error| output::error(&error));
    allocator::prepare_to_exit();
    ExitCode::from(status as u8)
}
