//! Tells the files that a source has loaded from those that are new or have changed.

use std::fmt::Write;
use std::io;
use std::path::{Component, Path};
use std::time::{Duration, SystemTime};

use clinker_columns::batch::FileId;
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::concurrently;
use clinker_formats::input_file::{Changed, InputFile};
use clinker_plan::incremental::OnChange;
use clinker_plan::{NodeId, url};

use super::document::{LoadedFile, LoadedFiles};
use crate::context::Context;
use crate::discover::{self, Candidate, FilterEvaluator};

/// The coarsest clock of a common file system, FAT's, ticks this often.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// The digest of a remote file's ETag, which stands in for its modification time.
type ETag = [u8; 16];

/// A file that an incremental source reads in this run.
pub struct NewFile {
    pub id: FileId,
    pub key: String,
    /// Whether an earlier run has loaded it.
    pub is_repeat: bool,
    etag: Option<ETag>,
    /// What the state will say of it. `None` in a run that stores no state.
    pub entry: Option<LoadedFile>,
}

/// How the files of one source are chosen.
pub struct Selection<'a> {
    pub source: NodeId,
    pub on_change: OnChange,
    pub evaluate: FilterEvaluator<'a>,
    /// Whether the loaded file with this key is to be read again.
    pub is_forced: &'a dyn Fn(&str) -> bool,
    /// Is shown the key of every file that the source finds.
    pub on_found: &'a mut dyn FnMut(&str),
}

impl Selection<'_> {
    /// Adds the files to read to the run's inputs. Renews each entry of `loaded` that only its hash shows to be true.
    pub fn add_inputs(self, context: &mut Context<'_>, loaded: &mut LoadedFiles) -> Result<Vec<NewFile>> {
        let (name, mut changed) = (&*context.plan.node(self.source).name, Vec::new());
        let mut is_wanted = |context: &Context<'_>, file: Candidate<'_>| {
            let key = key(file.path);
            (self.on_found)(&key);
            let Some(entry) = loaded.get_mut(&key).filter(|_| !(self.is_forced)(&key)) else {
                return Ok(true);
            };
            if is_unchanged(context, &file, entry)? {
                return Ok(false);
            }
            if self.on_change != OnChange::Reload {
                changed.push(shown(&key));
            }
            Ok(self.on_change == OnChange::Reload)
        };
        let added = discover::find_wanted_inputs(context, self.source, self.evaluate, &mut is_wanted)?;
        changed.sort();
        if self.on_change == OnChange::Error && !changed.is_empty() {
            let message = format!("source `{name}`: {} changed since it was loaded", first_of(&changed));
            return Err(RunError::config(message).code("E405").help(
                "to read such a file again or leave it out, set `incremental: { on_change: reload }` or `skip`; to \
                 read it again this once, use `--reprocess`",
            ));
        }
        for path in changed {
            let warning =
                format_args!("source `{name}`: `{path}` has changed since it was loaded, and is left out");
            context.log.warn_with_code("W400", warning);
        }
        let new = added.into_iter().map(|(id, found)| {
            let key = key(&found.relative);
            NewFile { id, is_repeat: loaded.contains_key(&key), key, etag: found.metadata.etag, entry: None }
        });
        Ok(new.collect())
    }
}

fn is_unchanged(context: &Context<'_>, file: &Candidate<'_>, entry: &mut LoadedFile) -> Result<bool> {
    if file.metadata.len != entry.size {
        return Ok(false);
    }
    if !entry.was_recent && stamp(file.metadata.etag, file.metadata.modified) == entry.stamp {
        return Ok(true);
    }
    let now = describe(context, &(file.open)(), file.metadata.etag)?;
    let is_same = now.blake3 == entry.blake3;
    if is_same {
        *entry = now;
    }
    Ok(is_same)
}

/// Hashes `files`. That fixes the version of each, so its records can come from no other bytes.
pub fn hash_all(context: &Context<'_>, files: &mut [NewFile]) -> Result<()> {
    let entries = concurrently(files, context.threads, |file| {
        describe(context, context.inputs.file(file.id), file.etag)
    });
    files.iter_mut().zip(entries).try_for_each(|(file, entry)| entry.map(|entry| file.entry = Some(entry)))
}

fn describe(context: &Context<'_>, file: &InputFile, etag: Option<ETag>) -> Result<LoadedFile> {
    let (owner, path) = (&context.plan.node(file.source).name, &file.shown);
    let failed = |cause: io::Error| {
        let error = RunError::unavailable(format!("source `{owner}`: cannot read `{path}`: {cause}"))
            .caused_by(&cause);
        if Changed::caused(&cause) { error.code("E406") } else { error }
    };
    let started = SystemTime::now();
    let Some(held) = file.hold().map_err(failed)? else {
        let message = format!("source `{owner}` is incremental, and `{path}` is a pipe or a device");
        return Err(RunError::config(message).code("E400").help("only a regular file can be known again"));
    };
    let mut stream = file.open_stream(&context.options.cancellation).map_err(failed)?;
    let (mut hasher, mut buffer) =
        (blake3::Hasher::new(), vec![0; held.version.len.clamp(1, 1 << 18) as usize]);
    loop {
        context.check_cancelled()?;
        match stream.read(&mut buffer) {
            Ok(0) => break,
            Ok(count) => _ = hasher.update(&buffer[..count]),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(failed(cause)),
        }
    }
    held.check_unchanged().map_err(failed)?;
    let is_recent = |time: SystemTime| time >= started - CLOCK_TICK && time <= SystemTime::now() + CLOCK_TICK;
    Ok(LoadedFile {
        size: held.version.len,
        stamp: stamp(etag, held.version.modified),
        was_recent: etag.is_none() && held.version.modified.is_none_or(is_recent),
        blake3: hasher.finalize().to_string(),
    })
}

/// The ETag if there is one, and otherwise the nanoseconds since 1970.
fn stamp(etag: Option<ETag>, modified: Option<SystemTime>) -> String {
    if let Some(etag) = etag {
        return format!("etag {:032x}", u128::from_be_bytes(etag));
    }
    modified.map_or_else(String::new, |time| match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => itoa::Buffer::new().format(after.as_nanos()).to_owned(),
        Err(before) => format!("-{}", before.duration().as_nanos()),
    })
}

/// What the state calls the file at `path`, from the input base: the path with `/` between its names and without `.`.
/// A byte that is not UTF-8 is a NUL, which no path holds, and two hexadecimal digits. A URL is as messages show it.
pub fn key(path: &Path) -> String {
    if let Some(url) = path.to_str().filter(|path| url::is_url(path)) {
        return url::shown(url).into_owned();
    }
    let mut key = String::with_capacity(path.as_os_str().len());
    for component in path.components().filter(|component| *component != Component::CurDir) {
        if component == Component::RootDir || !(key.is_empty() || key.ends_with('/')) {
            key.push('/');
        }
        let name = component.as_os_str().as_encoded_bytes();
        for chunk in name.utf8_chunks().filter(|_| component != Component::RootDir) {
            key.push_str(chunk.valid());
            chunk.invalid().iter().for_each(|byte| _ = write!(key, "\0{byte:02x}"));
        }
    }
    key
}

/// A [`key`] for people to read.
pub fn shown(key: &str) -> String {
    key.replace('\0', "\\x")
}

/// The subject of a message about `paths`, which are not none: "`a.csv` has", or "`a.csv` (and 2 more) has".
pub fn first_of(paths: &[String]) -> String {
    match paths.len() - 1 {
        0 => format!("`{}` has", paths[0]),
        more => format!("`{}` (and {more} more) has", paths[0]),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_key_is_the_same_for_each_spelling_and_differs_for_each_file() {
        let of = |bytes: &[u8]| key(Path::new(OsStr::from_bytes(bytes)));
        assert_eq!(of(b"./drop//./a.csv"), "drop/a.csv");
        assert_eq!(of(b"/in/../a.csv"), "/in/../a.csv");
        assert_ne!(of(b"caf\xE9.csv"), of(b"caf\xE8.csv"));
        assert_eq!(shown(&of(b"caf\xE9.csv")), r"caf\xe9.csv");
    }
}
