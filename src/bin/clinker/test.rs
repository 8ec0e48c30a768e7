//! `clinker test`.

use std::sync::Arc;

use clinker::testing::{self, TestOptions};
use clinker::{Result, RunOptions, Status};
use clinker_compiler::testing::tested_by;

use crate::args::{Rules, Test, TestFormat, Workspace};
use crate::{check, output};

pub fn test(args: &Test) -> Result<Status> {
    let options = TestOptions {
        updates: args.update,
        measures_coverage: args.coverage,
        ..options(&args.workspace, &args.rules)
    };
    let mut files = testing::find(&args.paths)?;
    if args.paths.iter().any(|path| path.is_dir()) {
        check::keep_selected(&mut files, tested_by, &options.configure);
    }
    let report = testing::run(&files, &options)?;
    output::diagnostics(&report.diagnostics);
    output::stdout(match args.format {
        TestFormat::Text => report.text(),
        TestFormat::Json => report.json(),
        TestFormat::Junit => report.junit(),
    })?;
    Ok(if report.is_success() { Status::Success } else { Status::Config })
}

/// The options that run every test as it is saved, and change nothing.
pub fn options(workspace: &Workspace, rules: &Rules) -> TestOptions {
    let (own, rules) = (workspace.clone(), rules.clone());
    TestOptions {
        configure: Arc::new(move |tested| own.compiler_options(tested, &rules)),
        unsaved: Default::default(),
        run: RunOptions { environment: workspace.environment(), ..RunOptions::default() },
        only: None,
        updates: false,
        measures_coverage: false,
    }
}
