//! Where a sink writes: its path, what happens to a file that is there, and `split`.

use std::num::NonZeroU64;

use clinker_grammar::Span;
use clinker_plan::Location;
use clinker_plan::partition::Partitioning;
use clinker_plan::sink::{IfExists, Incoming, NamePart, OutputFiles, OversizeGroup, Split};

use super::projection::WrittenColumns;
use super::{partition, template};
use crate::config::{Setting, Shape, keys};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Check, Report, Stream};
use crate::nodes::creation;
use crate::nodes::order::unknown_column;
use crate::nodes::remote;

keys! { pub KEYS:
    path: DataPath, required,
        "The file to write, by its path or URL. It may hold tokens such as `{source_file}`; `-` is standard output.";
    if_exists: Word(&["overwrite", "error", "unique_suffix", "replace_partitions"]), default("overwrite"),
        "What to do when the file is there already.";
    unique_suffix_width: Int { min: 0, max: 255 }, default("0"), "The digits that the suffix is padded to.";
    write_meta: Flag, default("false"), "Whether each file gets a `.meta.json` beside it.";
    ..creation::CREATE_DIRS;
    ..creation::FILE_MODE;
    split: Record(&[SPLIT]), "Cuts the output into numbered files.";
    ..remote::CONNECTION;
    ..remote::DATASOURCE;
}

keys! { pub SPLIT:
    max_records: Shape::POSITIVE, "A file is full at this many records.";
    max_bytes: Shape::POSITIVE, "A file is full at this many bytes.";
    group_key: Column, "A column whose runs of equal values are never cut.";
    naming: Text, default("{stem}_{seq:04}.{ext}"), code(Code::E367),
        "Each file's name, from `{stem}`, `{ext}` and `{seq:NN}`.";
    repeat_header: Flag, default("true"), "Whether every CSV file has the header, or only the first.";
    oversize_group: Word(&["warn", "error", "allow"]), default("warn"),
        "What to do when a group runs past the limit.";
}

pub fn lower(
    check: &mut Check<'_>,
    config: Setting<'_>,
    input: Option<&Stream>,
    written: Option<&WrittenColumns>,
    partitioning: Option<Partitioning>,
) -> Option<Location<OutputFiles>> {
    let (globals, report) = (check.globals, &mut check.report);
    if config.variant()? == "console" {
        return Some(Location::StandardStream);
    }
    if config.get(KEYS::path).deferred().and_then(|path| path.literal()).as_deref() == Some("-") {
        for &key in KEYS[1..].iter().filter(|&&key| config.get(key).is_given()) {
            let diagnostic = config
                .get(key)
                .key_diagnostic(Code::E511, format!("`{key}` is for files, and `-` is standard output"));
            report.add(diagnostic.help("remove it"));
        }
        refuse_partitions(config, "`-` is standard output", report);
        return Some(Location::StandardStream);
    }
    let connection = remote::lower(config, [config.get(KEYS::path)].into_iter(), report);
    let path = template::lower(config.get(KEYS::path), input, globals, report);
    if path.as_ref().is_some_and(|path| path.fans_out()) {
        refuse_partitions(config, "`path` makes a file for each input file", report);
    }
    let creation = creation::lower(config, partition::is_partitioned(config), report);
    let split = config.get(KEYS::split).given().map(|split| self::split(split, input, written, report));
    Some(Location::Files(OutputFiles {
        path: path?,
        connection,
        sources: Vec::new(),
        if_exists: match config.get(KEYS::if_exists).word()? {
            "error" => IfExists::Error,
            "unique_suffix" => {
                IfExists::UniqueSuffix { width: config.get(KEYS::unique_suffix_width).count()? as u8 }
            }
            "replace_partitions" => IfExists::ReplacePartitions,
            _ => IfExists::Overwrite,
        },
        write_meta: config.get(KEYS::write_meta).flag(),
        split: split.map_or(Some(None), |split| split.map(Some))?,
        partitioning,
        creation,
        folder: None,
    }))
}

fn refuse_partitions(config: Setting<'_>, reason: &str, report: &mut Report) {
    if partition::is_partitioned(config) {
        let message = format!("`partition_by` cannot choose the folders, since {reason}");
        let diagnostic = config.get(partition::KEYS::partition_by).key_diagnostic(Code::E420, message);
        report.add(diagnostic.help("give the sink a plain `path`, such as `lake/part.csv`"));
    }
}

fn split(
    split: Setting<'_>,
    input: Option<&Stream>,
    written: Option<&WrittenColumns>,
    report: &mut Report,
) -> Option<Split> {
    let naming = naming(split.get(SPLIT::naming), report);
    let group_key = split.get(SPLIT::group_key).given().map(|key| group_key(key, input?, written?, report));
    Some(Split {
        max_records: split.get(SPLIT::max_records).count().and_then(NonZeroU64::new),
        max_bytes: split.get(SPLIT::max_bytes).count().and_then(NonZeroU64::new),
        group_key: group_key.map_or(Some(None), |key| key.map(Some))?,
        naming: naming?,
        repeat_header: split.get(SPLIT::repeat_header).flag(),
        oversize_group: match split.get(SPLIT::oversize_group).word()? {
            "error" => OversizeGroup::Error,
            "allow" => OversizeGroup::Allow,
            _ => OversizeGroup::Warn,
        },
    })
}

fn group_key(
    key: Setting<'_>,
    input: &Stream,
    written: &WrittenColumns,
    report: &mut Report,
) -> Option<Incoming> {
    let name = key.text()?;
    let output = written.position(name).map(|index| written.projection.columns[index].from.clone());
    let incoming = || {
        input
            .schema
            .find(name)
            .map(Incoming::Known)
            .or(input.schema.open.then(|| Incoming::Carried(name.into())))
    };
    output.or_else(incoming).or_else(|| report.fail(unknown_column(key, &input.schema, Code::E556, report)))
}

fn naming(setting: Setting<'_>, report: &mut Report) -> Option<Vec<NamePart>> {
    let text = setting.text()?;
    parse_naming(text).map_or_else(
        |(span, cause)| {
            let diagnostic = Diagnostic::new(Code::E367, setting.loc().within(span), format!("`split.naming` `{text}` {cause}"));
            report.fail(diagnostic.help("it is a file name with `{stem}`, `{ext}` and exactly one `{seq:NN}`, as in `{stem}_{seq:04}.{ext}`"))
        },
        Some,
    )
}

fn parse_naming(text: &str) -> Result<Vec<NamePart>, (Span, &'static str)> {
    let (mut parts, mut at, mut numbered) = (Vec::new(), 0, false);
    while at < text.len() {
        let rest = &text[at..];
        let literal = rest.find(['{', '}', '/', '\\', '\0']).unwrap_or(rest.len());
        let length = if literal > 0 {
            literal
        } else if rest.starts_with('{') {
            rest.find('}').map_or(1, |end| end + 1)
        } else {
            1
        };
        let (piece, span) = (&rest[..length], Span::new(at, at + length));
        let width = piece.strip_prefix("{seq:").and_then(|rest| rest.strip_suffix('}'));
        parts.push(match (piece, width) {
            _ if literal > 0 => NamePart::Text(piece.to_owned()),
            ("{stem}", _) => NamePart::Stem,
            ("{ext}", _) => NamePart::Extension,
            (_, Some(_)) if std::mem::replace(&mut numbered, true) => {
                return Err((span, "has a second sequence number"));
            }
            (_, Some(digits)) => match digits.parse() {
                Ok(width @ 1..=20) if !digits.starts_with('+') => NamePart::Sequence { width },
                _ => return Err((span, "needs a width from 1 to 20")),
            },
            ("{seq}", _) => return Err((span, "needs a width for its sequence number")),
            ("{" | "}", _) => return Err((span, "has a stray brace")),
            ("/" | "\\" | "\0", _) => {
                return Err((span, "is not a plain file name: the folder is that of `path`"));
            }
            _ => return Err((span, "has an unknown placeholder")),
        });
        at += length;
    }
    if numbered { Ok(parts) } else { Err((Span::new(0, text.len()), "has no sequence number")) }
}
