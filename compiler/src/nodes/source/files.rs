//! How a source finds its files.

use std::path::{Component, Path, PathBuf};

use chrono::DateTime;
use clinker_plan::partition::PathColumns;
use clinker_plan::source::{FileOrder, Files, Matcher, Moment, OnNoMatch, Take};
use clinker_plan::url::{self, Url, Usage};
use clinker_plan::{Deferred, Location, units};
use clinker_semantics::paths;
use foldhash::HashMap;

use super::incremental;
use super::resource::Chooser;
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Need, Report};
use crate::nodes::{parameters, remote};

keys! { pub KEYS:
    path: DataPath, "One file, by its path or URL; `-` is standard input.";
    paths: List(&DataPath), "Several files.";
    glob: DataPath, "The files that match a pattern with `*`, `?`, `[a-z]` and `**`.";
    regex: DataPath, "The files in whose relative path a regular expression is found.";
    resource: Text, "In a composition's body, in place of those four: the slot whose file it reads.";
    exclude: List(&DataPath), "Globs for files to leave out, by name or relative path.";
    min_size: Text, code(Code::E215), "The smallest file to read, as in `1KB`.";
    max_size: Text, code(Code::E215), "The largest file to read, as in `2GB`.";
    modified_after: Text, code(Code::E214), "An RFC 3339 time, or an age such as `12h`.";
    modified_before: Text, code(Code::E214), "An RFC 3339 time, or an age such as `12h`.";
    partition_by: List(&Column), "Declared columns that are read from the `name=value` folders of each file's path.";
    partition_filter: Cxl, "A condition on those columns and `$vars`. A file for which it is not true is never opened.";
    files: Record(&[LISTING]), "The order of the files, and how many are read.";
    ..remote::CONNECTION;
    ..remote::DATASOURCE;
}

keys! { LISTING:
    sort_by: Word(&["name", "modified", "created"]), default("name"), "What the files are ordered by.";
    sort_order: Word(&["asc", "desc"]), default("asc"), "The direction.";
    take_first: Shape::COUNT, "Read only this many from the start.";
    take_last: Shape::COUNT, "Read only this many from the end.";
    recursive: Flag, default("true"), "Whether `regex` looks into subfolders.";
    on_no_match: Word(&["error", "warn", "skip"]), default("error"),
        "What happens when no file is found. An incremental source warns by default.";
    ready_marker: Text, "A file counts only if this name exists in its folder, as in `{name}.done` or `{stem}.ok`.";
}

pub fn lower(config: Setting<'_>, chooser: Chooser<'_>, report: &mut Report) -> Option<Location<Files>> {
    let listing = config.get(KEYS::files);
    let [min_size, max_size] = [KEYS::min_size, KEYS::max_size].map(|key| {
        let setting = config.get(key);
        let refuse = |cause| report.fail(setting.diagnostic(Code::E215, format!("`{key}`: {cause}")));
        units::file(setting.text()?).map_or_else(refuse, Some)
    });
    let [modified_after, modified_before] =
        [KEYS::modified_after, KEYS::modified_before].map(|key| moment(config.get(key), key, report));
    let take = match (listing.get(LISTING::take_first).count(), listing.get(LISTING::take_last).count()) {
        (Some(_), Some(_)) => report.fail(
            listing
                .get(LISTING::take_last)
                .key_diagnostic(Code::E218, "`take_first` and `take_last` do not go together")
                .label(listing.get(LISTING::take_first).key_loc(), "the other")
                .help("keep one of them"),
        ),
        (first, last) => first.map(Take::First).or(last.map(Take::Last)),
    };
    let exclude = config
        .get(KEYS::exclude)
        .items()
        .filter_map(|item| pattern(item, Code::E212, paths::glob, report))
        .collect();
    let ready_marker = incremental::ready_marker(listing.get(LISTING::ready_marker), report);
    let incremental = incremental::of_files(config, is_standard_input(config), report);
    let matcher = match chooser {
        Chooser::OwnKeys => matcher(config, report)?,
        Chooser::Resource(path) => Matcher::Path(path?.into()),
    };
    if is_standard_input(config) {
        return Some(Location::StandardStream);
    }
    let named =
        [KEYS::path, KEYS::paths, KEYS::glob].into_iter().flat_map(|key| config.get(key).one_or_more());
    let connection = remote::lower(config, named, report);
    let order = listing.get(LISTING::sort_by);
    if order.word() == Some("created") && matcher.paths().iter().any(|path| url::is_url(&path.to_string())) {
        let diagnostic = order.diagnostic(Code::E762, "a remote file has no time of creation to sort by");
        report.add(diagnostic.help("sort by `name` or `modified`").unless_stored());
    }
    Some(Location::Files(Files {
        matcher,
        is_resource: matches!(chooser, Chooser::Resource(_)),
        connection,
        exclude,
        path_columns: PathColumns::None,
        min_size,
        max_size,
        modified_after,
        modified_before,
        sort_by: match listing.get(LISTING::sort_by).word() {
            Some("modified") => FileOrder::Modified,
            Some("created") => FileOrder::Created,
            _ => FileOrder::Name,
        },
        descending: listing.get(LISTING::sort_order).word() == Some("desc"),
        take,
        ready_marker,
        incremental,
        on_no_match: match listing.get(LISTING::on_no_match).word() {
            _ if incremental.is_some() && !listing.get(LISTING::on_no_match).is_given() => OnNoMatch::Warn,
            Some("warn") => OnNoMatch::Warn,
            Some("skip") => OnNoMatch::Skip,
            _ => OnNoMatch::Error,
        },
    }))
}

fn is_standard_input(config: Setting<'_>) -> bool {
    config.get(KEYS::path).deferred().and_then(|path| path.literal()).as_deref() == Some("-")
}

fn matcher(config: Setting<'_>, report: &mut Report) -> Option<Matcher> {
    let mut given = [KEYS::path, KEYS::paths, KEYS::glob, KEYS::regex]
        .into_iter()
        .filter_map(|key| Some((key, config.get(key).given()?)));
    let Some((key, setting)) = given.next() else {
        let mut edits = report.diagnostics.iter().flat_map(|found| &found.fix).flat_map(|fix| &fix.edits);
        // A misspelt key has been reported already.
        if edits.any(|(_, text)| ["path", "paths", "glob", "regex"].contains(&&**text)) {
            return None;
        }
        let diagnostic = config.key_diagnostic(Code::E211, "nothing says which files to read");
        return report.fail(diagnostic.help("add one of `path`, `paths`, `glob` and `regex`"));
    };
    if let Some((second, other)) = given.next() {
        let diagnostic =
            other.key_diagnostic(Code::E210, format!("`{key}` and `{second}` both say which files to read"));
        return report.fail(diagnostic.label(setting.key_loc(), "the other").help("keep one of them"));
    }
    if is_standard_input(config) {
        for &key in KEYS[4..].iter().filter(|&&key| config.get(key).is_given()) {
            let message = format!("`{key}` is for files, and `-` is standard input");
            let code = if key == KEYS::partition_by { Code::E420 } else { Code::E511 };
            report.add(config.get(key).key_diagnostic(code, message).help("remove it"));
        }
        report.needs.push((Need::StandardInput, setting.loc()));
    }
    for path in setting.one_or_more().filter(|_| key != KEYS::regex) {
        let usage = if key == KEYS::glob { Usage::Glob } else { Usage::Input };
        remote::check_url(path, &path.deferred().unwrap_or_default(), usage, report);
        report.needs.extend(
            path.deferred().and_then(|path| path.literal()).map(|text| (Need::InputPath(text), path.loc())),
        );
    }
    if key == KEYS::regex && setting.deferred().is_some_and(|text| url::is_url(&text.to_string())) {
        let diagnostic =
            setting.diagnostic(Code::E762, "`regex` searches the pipeline's own folder, and takes no URL");
        report.add(diagnostic.help("use `glob`, and `exclude` to leave files out").unless_stored());
    }
    if key == KEYS::paths {
        refuse_repeated_files(setting, report);
    }
    Some(match key {
        _ if key == KEYS::path => Matcher::Path(parameters::path(setting, report)?),
        _ if key == KEYS::paths => {
            Matcher::Paths(setting.items().map(|item| parameters::path(item, report)).collect::<Option<_>>()?)
        }
        _ if key == KEYS::glob => Matcher::Glob(pattern(setting, Code::E212, paths::glob, report)?),
        _ => Matcher::Regex {
            pattern: pattern(setting, Code::E213, paths::regex, report)?,
            recursive: config.get(KEYS::files).get(LISTING::recursive).flag(),
        },
    })
}

/// Refuses a URL where the path of a local file belongs.
pub fn check_local(path: Setting<'_>, report: &mut Report) {
    if let Some(Err(url)) = path.deferred().map(|text| paths::refuse_url(&text.to_string())) {
        report.add(path.diagnostic(Code::E760, url.message).help(url.help).unless_stored());
    }
}

/// Finds the repeats that the text shows. A run finds those that go through links or variables.
fn refuse_repeated_files(paths: Setting<'_>, report: &mut Report) {
    let mut seen = HashMap::default();
    for (text, at) in paths.items().filter_map(|item| Some((item.deferred()?.to_string(), item.loc()))) {
        let path: PathBuf = match Url::parse(&text, Usage::Input) {
            Some(Ok(url)) => format!("{:?} {url} {:?}", url.home_of(), url.query).into(),
            _ => Path::new(&text).components().filter(|part| *part != Component::CurDir).collect(),
        };
        if let Some(first) = seen.insert(path, at.clone()) {
            let diagnostic =
                Diagnostic::new(Code::E504, at, format!("`paths` lists `{}` twice", url::shown(&text)));
            report.add(diagnostic.label(first, "the same file").help("remove one of them").unless_stored());
        }
    }
}

/// Checks a glob or a regular expression. One with a placeholder or parameter is compiled only when the run starts.
fn pattern<T>(
    setting: Setting<'_>,
    code: Code,
    compile: fn(&str) -> Result<T, String>,
    report: &mut Report,
) -> Option<Deferred> {
    let pattern = parameters::path(setting, report)?;
    match pattern.literal().map(|text| compile(&text)) {
        Some(Err(cause)) => report.fail(setting.diagnostic(code, cause)),
        _ => Some(pattern),
    }
}

fn moment(setting: Setting<'_>, key: Key, report: &mut Report) -> Option<Moment> {
    let text = setting.text()?;
    let age = units::scaled(text, &[("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)])
        .filter(|_| text.ends_with(['s', 'm', 'h', 'd']));
    let time = || DateTime::parse_from_rfc3339(text).ok().map(|time| Moment::At(time.to_utc()));
    age.map(Moment::SecondsAgo).or_else(time).or_else(|| {
        let diagnostic =
            setting.diagnostic(Code::E214, format!("`{key}`: `{text}` is neither a time nor an age"));
        report.fail(
            diagnostic
                .help("write a time as `2031-03-04T05:06:07Z`, or an age as `30s`, `5m`, `12h` or `7d`"),
        )
    })
}
