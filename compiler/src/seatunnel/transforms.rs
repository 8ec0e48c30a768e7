//! The transforms that choose, rename, copy, edit and split columns.

use clinker_plan::expr::{Intrinsic, Step};
use clinker_plan::java_regex::JavaRegex;
use clinker_plan::{Builtin, Name, Type};

use super::Plugin;
use super::local_file::either;
use super::nodes::{Lowered, Origin, Selection};
use super::table::{Table, all};
use crate::config::{Key, Setting, Shape, Variant};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Report;

const COLUMNS: Shape = Shape::List(&Shape::Column);

pub const FILTER: Variant = Variant {
    name: "Filter",
    doc: "Keeps some columns.",
    keys: &[&[
        Key::new("include_fields", COLUMNS, "The columns to keep, in this order."),
        Key::new("fields", COLUMNS, "The same as `include_fields`."),
        Key::new("exclude_fields", COLUMNS, "The columns to leave out."),
    ]],
};

pub const FIELD_MAPPER: Variant = Variant {
    name: "FieldMapper",
    doc: "Keeps some columns, under new names.",
    keys: &[&[Key::new(
        "field_mapper",
        Shape::Map(&Shape::Text),
        "`old = new` for each column to keep, in order.",
    )
    .required()]],
};

pub const COPY: Variant = Variant {
    name: "Copy",
    doc: "Adds copies of columns.",
    keys: &[&[
        Key::new("fields", Shape::Map(&Shape::Column), "`new = old` for each copy."),
        Key::new("src_field", Shape::Column, "In place of `fields`: the one column to copy."),
        Key::new("dest_field", Shape::Text, "The name of the copy of `src_field`."),
    ]],
};

pub const REPLACE: Variant = Variant {
    name: "Replace",
    doc: "Replaces text in one column.",
    keys: &[&[
        Key::new("replace_field", Shape::Column, "The column.").required(),
        Key::new("pattern", Shape::Text, "What to find.").required(),
        Key::new("replacement", Shape::Text, "What to put there. With `is_regex`, `$1` is a group.")
            .required(),
        Key::new("is_regex", Shape::Flag, "Whether `pattern` is a regular expression.").default("false"),
        Key::new("replace_first", Shape::Flag, "With `is_regex`: whether only the first match is replaced.")
            .default("false"),
    ]],
};

pub const SPLIT: Variant = Variant {
    name: "Split",
    doc: "Splits the text of one column into several.",
    keys: &[&[
        Key::new("split_field", Shape::Column, "The column.").required(),
        Key::new("separator", Shape::Text, "A regular expression.").required(),
        Key::new(
            "output_fields",
            Shape::List(&Shape::Text),
            "The new columns. The last takes the rest of the text.",
        )
        .required(),
    ]],
};

pub const FIELD_RENAME: Variant = Variant {
    name: "FieldRename",
    doc: "Renames columns by rules.",
    keys: &[&[
        Key::new("specific", Shape::List(&SPECIFIC), "New names that no other rule changes."),
        Key::new("convert_case", Shape::Word(&["UPPER", "LOWER"]), "The case of the new names."),
        Key::new(
            "replacements_with_regex",
            Shape::List(&RENAME_RULE),
            "Replacements within names. The last that matches applies.",
        ),
        Key::new("prefix", Shape::Text, "What to put before each name."),
        Key::new("suffix", Shape::Text, "What to put after each name."),
    ]],
};

const SPECIFIC: Shape = Shape::Record(&[&[
    Key::new("field_name", Shape::Column, "The column.").required(),
    Key::new("target_name", Shape::Text, "Its new name.").required(),
]]);

const RENAME_RULE: Shape = Shape::Record(&[&[
    Key::new("replace_from", Shape::Text, "What to find in the original name.").required(),
    Key::new("replace_to", Shape::Text, "What to put there, as it is.").required(),
    Key::new("is_regex", Shape::Flag, "If false, `replace_from` is a whole name.").default("true"),
]]);

pub fn lower(plugin: &mut Plugin<'_>, name: &str, input: &Table) -> Option<Lowered> {
    let lower = match name {
        "Filter" => filter,
        "FieldMapper" => field_mapper,
        "Copy" => copy,
        "Replace" => replace,
        "Split" => split,
        _ => field_rename,
    };
    let selection = lower(plugin.config, input, &mut plugin.report)?;
    if selection.columns.is_empty() {
        return plugin.report.fail(Diagnostic::new(
            Code::E806,
            plugin.config.key_loc(),
            "it leaves no column",
        ));
    }
    Some(Lowered::Transform(selection))
}

fn filter(config: Setting<'_>, input: &Table, report: &mut Report) -> Option<Selection> {
    let (included, excluded) =
        (either(config, "include_fields", "fields", report), config.get("exclude_fields"));
    let kept = match (included.is_given(), excluded.is_given()) {
        (true, false) => input.listed_by(
            config,
            if config.get("fields").is_given() { "fields" } else { "include_fields" },
            report,
        )?,
        (false, true) => {
            let excluded = input.listed_by(config, "exclude_fields", report)?;
            input.all().into_iter().filter(|column| !excluded.contains(column)).collect()
        }
        _ => {
            return report.fail(Diagnostic::new(
                Code::E511,
                excluded.key_loc(),
                "it needs exactly one of `include_fields` and `exclude_fields`",
            ));
        }
    };
    let columns = kept.into_iter().map(|column| {
        (input.name_of(column).clone(), (input.columns[column].clone(), Origin::Input(column)))
    });
    Some(Selection { columns: columns.collect(), ..Selection::default() })
}

fn field_mapper(config: Setting<'_>, input: &Table, report: &mut Report) -> Option<Selection> {
    let (mut selection, pairs) =
        (Selection::default(), Some(config.get("field_mapper")).filter(|pairs| pairs.is_map())?);
    all(pairs.pairs().map(|(old, new)| {
        let column = input.find(old.text()?, old.loc(), "field_mapper", report)?;
        report.mention(old.loc(), crate::model::Meaning::Column(old.text()?.into()));
        report.columns.push((new.text()?.into(), new.loc()));
        selection.add(new.text()?, input.columns[column].clone(), Origin::Input(column), new.loc(), report)
    }))?;
    Some(selection)
}

fn copy(config: Setting<'_>, input: &Table, report: &mut Report) -> Option<Selection> {
    let [fields, old, new] = ["fields", "src_field", "dest_field"].map(|key| config.get(key));
    let (option, pairs) = match (fields.is_given(), old.is_given(), new.is_given()) {
        (true, false, false) => ("fields", fields.pairs().collect()),
        (false, true, true) => ("src_field", vec![(new, old)]),
        _ => {
            return report.fail(Diagnostic::new(
                Code::E511,
                config.key_loc(),
                "it needs either `fields`, or `src_field` and `dest_field`",
            ));
        }
    };
    let mut selection = Selection::of(input);
    all(pairs.into_iter().map(|(new, old)| {
        let column = input.find(old.text()?, old.loc(), option, report)?;
        report.columns.push((new.text()?.into(), new.loc()));
        let value = selection.terms.column(input, column);
        let is_unchanged = new.text() == old.text();
        let origin =
            if is_unchanged { Origin::Input(column) } else { Origin::Computed(selection.terms.id(value)) };
        selection.columns.insert(new.text()?.into(), (input.columns[column].clone(), origin));
        Some(())
    }))?;
    Some(selection)
}

fn replace(config: Setting<'_>, input: &Table, report: &mut Report) -> Option<Selection> {
    let (column, first_only) =
        (input.named_by(config, "replace_field", report), config.get("replace_first").flag());
    let (mut selection, with) = (Selection::of(input), config.get("replacement"));
    let arguments =
        [config.get("pattern").text()?, with.text()?].map(|text| selection.terms.literal_id(text)).to_vec();
    let step = if config.get("is_regex").flag() {
        if let Err(cause) = pattern(config, "pattern", report)?.replacement(with.text()?) {
            return report.fail(Diagnostic::new(
                Code::E504,
                with.loc(),
                format!("`replacement` cannot be used: {cause}"),
            ));
        }
        Step::Intrinsic(Intrinsic::Replace { first_only }.into(), arguments)
    } else {
        let diagnostic = Diagnostic::new(
            Code::W803,
            config.get("replace_first").key_loc(),
            "`replace_first` is ignored without `is_regex = true`",
        );
        report.diagnostics.extend(first_only.then_some(diagnostic));
        Step::Method(Builtin::Replace, arguments)
    };
    let value = selection.terms.column(input, column?).text().then(step, Type::String);
    selection.columns[column?] = (Type::String.into(), Origin::Computed(selection.terms.id(value)));
    Some(selection)
}

fn split(config: Setting<'_>, input: &Table, report: &mut Report) -> Option<Selection> {
    let (column, is_valid) =
        (input.named_by(config, "split_field", report), pattern(config, "separator", report).is_some());
    let (mut selection, mut parts, names) =
        (Selection::of(input), Selection::default(), config.get("output_fields"));
    if names.items().next().is_none() {
        return names.is_list().then(|| {
            report.fail(Diagnostic::new(Code::E806, names.loc(), "`output_fields` lists no column"))
        })?;
    }
    let separator = selection.terms.literal_id(config.get("separator").text().filter(|_| is_valid)?);
    let operation = Intrinsic::Split { parts: names.items().count() as u32 };
    let all_parts =
        selection.terms.column(input, column?).text().operation(operation, vec![separator], Type::Any);
    let all_parts = selection.terms.bound(all_parts);
    for (name, index) in names.items().zip(0..) {
        let part = all_parts.clone().then(Step::Index(selection.terms.literal_id(index)), Type::String);
        report.columns.push((name.text()?.into(), name.loc()));
        parts.add(
            name.text()?,
            Type::String.into(),
            Origin::Computed(selection.terms.id(part)),
            name.loc(),
            report,
        )?;
    }
    selection.columns.extend(parts.columns);
    Some(selection)
}

fn field_rename(config: Setting<'_>, input: &Table, report: &mut Report) -> Option<Selection> {
    let specific = all(config
        .get("specific")
        .items()
        .map(|rule| Some((input.named_by(rule, "field_name", report)?, rule.get("target_name")))));
    let rules = all(config.get("replacements_with_regex").items().map(|rule| {
        let pattern = if rule.get("is_regex").flag() {
            Ok(pattern(rule, "replace_from", report)?)
        } else {
            Err(rule.get("replace_from").text()?)
        };
        Some((pattern, rule.get("replace_to").text()?))
    }));
    let (specific, rules, mut selection) = (specific?, rules?, Selection::default());
    let convert = |text: &str| match config.get("convert_case").word() {
        Some("UPPER") => text.to_uppercase(),
        Some(_) => text.to_lowercase(),
        None => text.to_owned(),
    };
    let by_rules = |name: &Name| {
        let matched = rules.iter().rev().find_map(|(pattern, with)| {
            let ranges: Vec<_> = match pattern {
                Ok(pattern) => pattern.matches(name).map_while(Result::ok).collect(),
                Err(whole) => (**name == **whole).then_some(0..name.len()).into_iter().collect(),
            };
            (!ranges.is_empty()).then_some((ranges, *with))
        });
        let ((ranges, with), mut new, mut copied) =
            (matched.unwrap_or_default(), config.get("prefix").text().unwrap_or_default().to_owned(), 0);
        for range in ranges {
            new.extend([&*convert(&name[copied..range.start]), with]);
            copied = range.end;
        }
        new + &convert(&name[copied..]) + config.get("suffix").text().unwrap_or_default()
    };
    all(input.columns.iter().zip(0..).map(|((name, column), index)| {
        let (new, at) = match specific.iter().find(|(own, _)| *own == index) {
            Some((_, target)) => (target.text()?.to_owned(), target.loc()),
            None => (by_rules(name), config.key_loc()),
        };
        selection.add(&new, column.clone(), Origin::Input(index), at, report)
    }))?;
    Some(selection)
}

fn pattern(config: Setting<'_>, key: &str, report: &mut Report) -> Option<JavaRegex> {
    let refuse = |cause| {
        report.fail(Diagnostic::new(
            Code::E504,
            config.get(key).loc(),
            format!("`{key}` is not a regular expression: {cause}"),
        ))
    };
    JavaRegex::new(config.get(key).text()?).map_or_else(refuse, Some)
}
