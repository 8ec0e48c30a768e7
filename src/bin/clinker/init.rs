//! `clinker init`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use clinker_columns::error::{Result, RunError, Status};

use crate::args::Init;
use crate::output;

pub fn init(args: &Init) -> Result<Status> {
    let (path, shown) = (&args.output, args.output.display());
    let is_printed = path == Path::new("-");
    let taken = || {
        RunError::config(format!("`{shown}` exists already"))
            .help("name another with `-o`, or print it with `-o -`")
    };
    if !is_printed && path.symlink_metadata().is_ok() {
        return Err(taken());
    }
    let pipeline = clinker_init::pipeline_for(&args.file, path.parent().unwrap_or(path))?;
    if is_printed {
        return output::stdout(&pipeline.text).map(|()| Status::Success);
    }
    // Half of a pipeline would only stand in the way of the next attempt.
    let fill = |mut file: File| {
        file.write_all(pipeline.text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
    };
    File::create_new(path).and_then(fill).map_err(|cause| {
        if cause.kind() == ErrorKind::AlreadyExists {
            taken()
        } else {
            RunError::file("write", &shown, &cause)
        }
    })?;
    let flag = if pipeline.reads_outside { " --allow-absolute-paths" } else { "" };
    let variables = String::from_iter(pipeline.variables.iter().map(|name| format!("{name}=... ")));
    output::stdout(format_args!(
        "Wrote {shown}: {}. Read its guesses, then:\n  {variables}clinker run {shown}{flag}\n",
        pipeline.summary
    ))?;
    Ok(Status::Success)
}
