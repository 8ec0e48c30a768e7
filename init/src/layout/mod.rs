//! Guesses a file's format, and the options that find its records.

mod json;
mod table;
mod xml;

use std::sync::LazyLock;

use clinker_connectors::tabular::parquet::read::ParquetFile;
use clinker_connectors::tabular::xlsx::Workbook;
use clinker_runtime::error::{Result, excerpt};
use clinker_runtime::formats::bytes::{self, Binary};
use clinker_runtime::nodes::source::head::Head;
use regex::{Regex, RegexSet};

use crate::columns::{self, Column, Fields, Texts};
use crate::draft::{Draft, scalar};
use crate::trial::Trial;

/// More would break the limit on the size of a pipeline file.
const MOST_COLUMNS: usize = 10_000;

/// An option to try: its key, its value, and why it would be there.
type Remedy = (&'static str, &'static str, &'static str);

const CSV_REMEDIES: &[Remedy] = &[
    ("escape_char", r"'\'", "quotes inside a value follow a backslash"),
    ("quote_char", "none", "quotes do not enclose values"),
    ("allow_ragged_rows", "true", "some rows are short"),
];

const UNCHECKED: Remedy = ("check_trailers", "false", "a trailer's count or reference is wrong");
const UNWRAPPED: Remedy = ("unwrap_lines", "true", "lines are folded within segments");

/// How each begins. A bank statement may have a few lines before its first field.
const MESSAGES: [(&str, &str, &[Remedy]); 4] = [
    ("edifact", r"^\s*(UNA[[:punct:]]{3}|UNB\+)", &[UNWRAPPED, UNCHECKED]),
    ("x12", r"^\s*ISA[^[:alnum:]]\d\d[^[:alnum:]]", &[UNWRAPPED, UNCHECKED]),
    ("hl7", r"^[\s\x0b]*(MSH|FHS|BHS)[[:punct:]]{5}", &[UNCHECKED]),
    ("swift", r"^[\s\x01$]*\{[1-5]:|^(.*\n){0,10}?(:20:|\{1:F)", &[]),
];

pub fn guess(draft: &mut Draft, trial: &Trial) -> Result<()> {
    let head = bytes::head(&trial.file, &trial.options.cancellation)
        .map_err(|cause| trial.refusal(format_args!("cannot be read: {cause}")))?;
    match Binary::of(&head) {
        Some(Binary::Parquet) => parquet(draft, trial),
        Some(Binary::Xlsx) => workbook(draft, trial),
        Some(other) => Err(trial.refusal(format_args!("is {}", other.describe().0)).help(other.describe().1)),
        None => text(draft, trial),
    }
}

fn text(draft: &mut Draft, trial: &Trial) -> Result<()> {
    static STARTS: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(MESSAGES.map(|(_, start, _)| start)).expect("they are sound"));
    static JSON: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\s*((//|```).*\s+)*(\{\s*["}]|\[\s*[\[{\]"\d])"#).expect("it is sound")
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
        () if JSON.is_match(&text) => "json",
        () => "csv",
    };
    let decodes;
    (text, decodes) = trial.text(draft)?;
    if !decodes {
        draft.set("encoding", "windows-1252", "the file is not UTF-8; see that its accents come out right");
        (text, _) = trial.text(draft)?;
    }
    let (fields, texts) = match draft.format {
        "xml" => (xml::fields(&text, draft), Texts::Spelt { decimal_comma: false }),
        "json" => {
            json::find_records(&text, draft);
            (Fields::carried(mend(draft, trial, &[])?, false), Texts::Json)
        }
        _ => {
            let decimal_comma = table::find_csv(&text, draft) == b';';
            (Fields::carried(mend(draft, trial, CSV_REMEDIES)?, true), Texts::Spelt { decimal_comma })
        }
    };
    declare(draft, trial, fields, texts)
}

fn parquet(draft: &mut Draft, trial: &Trial) -> Result<()> {
    let file = ParquetFile::open(seekable(trial)?).map_err(|what| trial.refusal(what))?;
    let (described, is_all) =
        file.columns().map_err(|cause| trial.refusal(format_args!("cannot be read: {cause}")))?;
    let mut columns: Vec<Column> = Vec::new();
    for column in described.into_iter().filter(|column| !column.name.trim().is_empty()) {
        // The reader calls a second `x` `x_2`.
        let mut names =
            [column.name.clone()].into_iter().chain((2..).map(|number| format!("{}_{number}", column.name)));
        let name = names.find(|name| columns.iter().all(|other| other.input != *name)).unwrap_or_default();
        columns.push(Column::new(name, column.ty, column.nullable));
    }
    (draft.format, draft.drops_others) = ("parquet", !is_all);
    // Only its values show that a column cannot be read, as when they are bytes and no text.
    loop {
        draft.columns = Some(columns::named(columns.clone()));
        let stop = trial.read(draft)?.stop.map(|stop| stop.message).unwrap_or_default();
        let is_blamed =
            |column: &Column| stop.contains(&format!("the column `{}` holds", excerpt(&column.input)));
        let Some(unreadable) = columns.iter().position(is_blamed).filter(|_| columns.len() > 1) else {
            return Ok(());
        };
        columns.remove(unreadable);
        draft.drops_others = true;
    }
}

fn workbook(draft: &mut Draft, trial: &Trial) -> Result<()> {
    let mut workbook =
        Workbook::open(seekable(trial)?, &trial.options.cancellation).map_err(|what| trial.refusal(what))?;
    let sheets = workbook.visible_sheets();
    // A cover or a page of notes may come before the table.
    let mut heads = Vec::new();
    for sheet in sheets.iter().take(8) {
        let rows = workbook.head(sheet, table::HEAD_ROWS);
        let is_table = rows.iter().filter(|row| row.cells.len() > 1).count() > 1;
        heads.push((is_table, !rows.is_empty(), sheet, rows));
        if is_table {
            break;
        }
    }
    let best = heads.into_iter().rev().max_by_key(|&(is_table, has_rows, ..)| (is_table, has_rows));
    let (.., sheet, rows) = best.ok_or_else(|| trial.refusal("has no visible sheet"))?;
    draft.format = "xlsx";
    if sheets.len() > 1 {
        draft.set("sheet", scalar(sheet), &format!("of {}", sheets.join(", ")));
    }
    table::find_in_sheet(&rows, draft);
    let fields = Fields::carried(mend(draft, trial, &[])?, false);
    declare(draft, trial, fields, Texts::Spelt { decimal_comma: false })
}

fn seekable(trial: &Trial) -> Result<std::fs::File> {
    bytes::open_seekable(&trial.file, &trial.options.cancellation)
        .map_err(|cause| trial.refusal(format_args!("cannot be read: {cause}")))
}

fn declare(draft: &mut Draft, trial: &Trial, fields: Fields, texts: Texts) -> Result<()> {
    if fields.count() > MOST_COLUMNS {
        let refusal = trial.refusal(format_args!(
            "has {} fields, and `init` declares at most {MOST_COLUMNS}",
            fields.count()
        ));
        return Err(
            refusal.help("write a source that declares the few that you need; the others are carried along")
        );
    }
    if fields.count() == 0 {
        return Err(trial.refusal(format_args!("was read as {}, and has no fields to declare", draft.format)));
    }
    columns::guess(&fields, texts, draft);
    Ok(())
}

/// Reads the file, with each of `remedies` that its troubles name and that lessens them.
fn mend(draft: &mut Draft, trial: &Trial, remedies: &[Remedy]) -> Result<Head> {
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
