//! `clinker fmt`.

use std::path::{Path, PathBuf};

use clinker_columns::error::{Result, RunError, Status};
use clinker_compiler::project;
use clinker_engine::publish::{Permissions, Replacement};

use crate::args::Fmt;
use crate::output;

pub fn format(args: &Fmt) -> Result<Status> {
    let mut status = Status::Success;
    for path in files(&args.paths)? {
        match project::format_file(&path) {
            Ok(None) => {}
            Ok(Some(_)) if args.check => {
                output::stdout(format_args!("would format {}\n", path.display()))?;
                status = Status::Config;
            }
            Ok(Some(text)) => {
                project::encoded_like(&path, &text)
                    .and_then(|bytes| Replacement::write(&path, Permissions::Inherited, &bytes))
                    .map_err(|cause| RunError::file("write", path.display(), &cause))?;
                output::stdout(format_args!("formatted {}\n", path.display()))?;
            }
            Err(mistakes) => {
                output::diagnostics(&mistakes);
                status = Status::Config;
            }
        }
    }
    Ok(status)
}

fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if let Some(missing) = paths.iter().find(|path| !path.exists()) {
        return Err(RunError::config(format!("there is no file or folder `{}`", missing.display())));
    }
    paths
        .iter()
        .flat_map(|path| project::search(path, Path::is_file))
        .collect::<Result<_, _>>()
        .map_err(RunError::config)
}
