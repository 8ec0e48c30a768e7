//! Keeps a pipeline's data paths inside its own folders.

use std::path::{Component, Path};

use clinker_plan::url::split_scheme;

use super::resolve;

/// Why a path is refused. Its code is E-SEC-001.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathRefusal {
    pub message: String,
    pub help: &'static str,
}

/// Checks that `path`, which is relative to `base`, stays within `base` or the working directory. With `anywhere`,
/// only a URL or a malformed path is refused.
pub fn confine(path: &str, base: &Path, anywhere: bool) -> Result<(), PathRefusal> {
    let refuse = |cause: &str, help| {
        Err(PathRefusal { message: format!("the path `{}` {cause}", path.replace('\0', "\\0")), help })
    };
    refuse_url(path)?;
    if path.contains('\0') || path.contains("%2e%2e") || path.contains("%2E%2E") {
        return refuse("holds a NUL or an encoded `..`", "remove it");
    }
    const HELP: &str = "use a path inside the pipeline's folder, or pass `--allow-absolute-paths`";
    let mut components = Path::new(path).components();
    if anywhere {
        Ok(())
    } else if components.clone().any(|part| matches!(part, Component::RootDir | Component::Prefix(_))) {
        refuse("is absolute", HELP)
    } else if components.any(|part| part == Component::ParentDir) {
        refuse("has a `..` component", HELP)
    } else {
        let target = resolve(&base.join(path));
        if [base, Path::new("")].iter().any(|root| target.starts_with(resolve(root))) {
            return Ok(());
        }
        refuse("leads by a symbolic link outside its folder and the working directory", HELP)
    }
}

/// Refuses `SCHEME://...`. The message has only the scheme, since the rest may hold a password.
pub fn refuse_url(path: &str) -> Result<(), PathRefusal> {
    match split_scheme(path) {
        Some((scheme, _)) => Err(PathRefusal {
            message: format!("the path is a `{scheme}://` URL, which is no local file"),
            help: "give the path of a file on this machine or on a mounted volume",
        }),
        _ => Ok(()),
    }
}
