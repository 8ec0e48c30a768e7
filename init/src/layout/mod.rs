//! Guesses a file's format, and the options that find its records.

mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod table;
#[cfg(feature = "xlsx")]
mod workbook;
mod xml;

use std::sync::LazyLock;

use clinker_columns::error::Result;
use clinker_engine::nodes::source::head::Head;
use clinker_formats::bytes::{self, Binary};
use regex::{Regex, RegexSet};

use crate::columns::{self, Fields, TextKind};
use crate::draft::Draft;
use crate::trial::Trial;

/// More would break the limit on the size of a pipeline file.
const MOST_COLUMNS: usize = 10_000;

/// An option to try: its key, its value, and why it would be there.
type FallbackOption = (&'static str, &'static str, &'static str);

const CSV_REMEDIES: &[FallbackOption] = &[
    ("escape_char", r"'\'", "quotes inside a value follow a backslash"),
    ("quote_char", "none", "quotes do not enclose values"),
    ("allow_ragged_rows", "true", "some rows are short"),
];

const UNCHECKED: FallbackOption = ("check_trailers", "false", "a trailer's count or reference is wrong");
const UNWRAPPED: FallbackOption = ("unwrap_lines", "true", "lines are folded within segments");

/// How each begins. A bank statement may have a few lines before its first field.
const MESSAGES: [(&str, &str, &[FallbackOption]); 4] = [
    ("edifact", r"^\s*(UNA[[:punct:]]{3}|UNB\+)", &[UNWRAPPED, UNCHECKED]),
    ("x12", r"^\s*ISA[^[:alnum:]]\d\d[^[:alnum:]]", &[UNWRAPPED, UNCHECKED]),
    ("hl7", r"^[\s\x0b]*(MSH|FHS|BHS)[[:punct:]]{5}", &[UNCHECKED]),
    ("swift", r"^[\s\x01$]*\{[1-5]:|^(.*\n){0,10}?(:20:|\{1:F)", &[]),
];

pub fn guess(draft: &mut Draft, trial: &Trial) -> Result<()> {
    let head = bytes::magic(&trial.file, &trial.options.cancellation)
        .map_err(|cause| trial.refusal(format_args!("cannot be read: {cause}")).caused_by(&cause))?;
    match Binary::of(&head) {
        #[cfg(feature = "parquet")]
        Some(Binary::Parquet) => parquet::guess(draft, trial),
        #[cfg(not(feature = "parquet"))]
        Some(Binary::Parquet) => Err(clinker_connectors::missing_feature("parquet")),
        #[cfg(feature = "xlsx")]
        Some(Binary::Xlsx | Binary::Zip) => workbook::guess(draft, trial),
        #[cfg(not(feature = "xlsx"))]
        Some(Binary::Xlsx) => Err(clinker_connectors::missing_feature("xlsx")),
        Some(other) => Err(trial.refusal(format_args!("is {}", other.describe().0)).help(other.describe().1)),
        None => text(draft, trial),
    }
}

fn text(draft: &mut Draft, trial: &Trial) -> Result<()> {
    static STARTS: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(MESSAGES.map(|(_, start, _)| start)).expect("the patterns are valid"));
    static JSON: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\s*((//|```).*\s+)*(\{\s*["}]|\[\s*[\[{\]"\d])"#).expect("the pattern is valid")
    });
    let (mut text, _) = trial.text(draft)?;
    if text.trim().is_empty() {
        return Err(trial.refusal("is empty"));
    }
    if let Some(index) = STARTS.matches(&text[..text.floor_char_boundary(4096)]).iter().next() {
        let (format, _, remedies) = MESSAGES[index];
        (draft.format, draft.columns) = (format, None);
        let latin = ("encoding", "iso-8859-1", "the file is not UTF-8");
        return mend(draft, trial, &[&[latin], remedies].concat()).map(drop);
    }
    draft.format = match () {
        () if text.trim_start().starts_with('<') => "xml",
        () if JSON.is_match(&text) || json::parses(&text) => "json",
        () => "csv",
    };
    let decodes;
    (text, decodes) = trial.text(draft)?;
    if !decodes {
        draft.set("encoding", "windows-1252", "the file is not UTF-8; see that its accents come out right");
        (text, _) = trial.text(draft)?;
    }
    let (fields, texts) = match draft.format {
        "xml" => {
            let columns = xml::find_records(&text, draft);
            check_count(draft, trial, columns.len())?;
            draft.columns = Some(columns.clone());
            (Fields::declared(mend(draft, trial, &[])?, &columns), TextKind::Untyped { decimal_comma: false })
        }
        "json" => {
            json::find_records(&text, draft);
            (Fields::carried(mend(draft, trial, &[])?, false), TextKind::Json)
        }
        _ => {
            let decimal_comma = table::find_csv(&text, draft) == b';';
            (Fields::carried(mend(draft, trial, CSV_REMEDIES)?, true), TextKind::Untyped { decimal_comma })
        }
    };
    declare(draft, trial, fields, texts)
}

#[cfg(any(feature = "parquet", feature = "xlsx"))]
fn seekable(trial: &Trial) -> Result<clinker_formats::store::FileCursor> {
    bytes::open_seekable(&trial.file, &trial.options.cancellation)
        .map_err(|cause| trial.refusal(format_args!("cannot be read: {cause}")).caused_by(&cause))
}

fn declare(draft: &mut Draft, trial: &Trial, fields: Fields, texts: TextKind) -> Result<()> {
    check_count(draft, trial, fields.count()).map(|()| columns::guess(&fields, texts, draft))
}

fn check_count(draft: &Draft, trial: &Trial, fields: usize) -> Result<()> {
    match fields {
        0 => Err(trial.refusal(format_args!("was read as {}, and has no fields to declare", draft.format))),
        1..=MOST_COLUMNS => Ok(()),
        _ => Err(trial
            .refusal(format_args!("has {fields} fields, and `init` declares at most {MOST_COLUMNS}"))
            .help("write a source that declares the few that you need; the others are carried along")),
    }
}

/// Reads the file, with each of `remedies` that its troubles name and that lessens them.
fn mend(draft: &mut Draft, trial: &Trial, remedies: &[FallbackOption]) -> Result<Head> {
    // A later stop, or another one, is progress too.
    let improves = |new: &Head, old: &Head| match (&new.stop, &old.stop) {
        (None, None) => new.failures.len() < old.failures.len(),
        (Some(stop), Some(other)) => new.records >= old.records && stop != other,
        (stop, _) => stop.is_none(),
    };
    let mut head = trial.read(draft)?;
    for &(key, value, remark) in remedies {
        let named = head.failures.iter().any(|failure| failure.detail.contains(key));
        if named || head.stop.as_ref().is_some_and(|stop| stop.to_string().contains(key)) {
            let mut mended = draft.clone();
            mended.set(key, value, remark);
            let other = trial.read(&mended)?;
            if improves(&other, &head) {
                (*draft, head) = (mended, other);
            }
        }
    }
    head.stop.take().map_or(Ok(head), Err)
}
