//! `clinker check`.

use clinker_compiler::Diagnostic;
use clinker_compiler::diagnostic::render;
use clinker_runtime::error::{Result, Status};

use crate::args::{Check, Format};
use crate::output;

pub fn check(args: &Check) -> Result<Status> {
    let check = |file: &std::path::PathBuf| {
        clinker_compiler::check(file, args.workspace.compiler_options(file, &args.rules))
    };
    let diagnostics: Vec<Diagnostic> = args.files.iter().flat_map(check).collect();
    match args.format {
        Format::Text => output::diagnostics(&diagnostics),
        Format::Json => output::stdout(format_args!("{:#}\n", render::json(&diagnostics)))?,
    }
    Ok(if diagnostics.iter().any(Diagnostic::is_error) { Status::Config } else { Status::Success })
}
