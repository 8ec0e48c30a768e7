//! The transforms that choose, rename, copy, edit and split columns.

use clinker_plan::expr::{Intrinsic, Step};
use clinker_plan::{Builtin, Name, Type};
use clinker_semantics::java_regex::JavaRegex;

use super::Plugin;
use super::local_file::either;
use super::nodes::{Derivation, LoweredPlugin, Selection};
use super::table::{DataSet, all};
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::diagnostic::Code;
use crate::model::Report;

const COLUMNS: Shape = Shape::List(&Shape::Column);

pub const FILTER: Variant = Variant { name: "Filter", doc: "Keeps some columns.", keys: &[FILTER_OPTIONS] };

keys! { FILTER_OPTIONS:
    include_fields: COLUMNS, "The columns to keep, in this order.";
    fields: COLUMNS, "The same as `include_fields`.";
    exclude_fields: COLUMNS, "The columns to leave out.";
}

pub const FIELD_MAPPER: Variant = Variant {
    name: "FieldMapper",
    doc: "Keeps some columns, under new names.",
    keys: &[FIELD_MAPPER_OPTIONS],
};

keys! { FIELD_MAPPER_OPTIONS:
    field_mapper: Map(&Text), required, "`old = new` for each column to keep, in order.";
}

pub const COPY: Variant = Variant { name: "Copy", doc: "Adds copies of columns.", keys: &[COPY_OPTIONS] };

keys! { COPY_OPTIONS:
    fields: Map(&Column), "`new = old` for each copy.";
    src_field: Column, "In place of `fields`: the one column to copy.";
    dest_field: Text, "The name of the copy of `src_field`.";
}

pub const REPLACE: Variant =
    Variant { name: "Replace", doc: "Replaces text in one column.", keys: &[REPLACE_OPTIONS] };

keys! { pub REPLACE_OPTIONS:
    replace_field: Column, required, "The column.";
    pattern: Text, required, "What to find.";
    replacement: Text, required, "What to put there. With `is_regex`, `$1` is a group.";
    is_regex: Flag, default("false"), "Whether `pattern` is a regular expression.";
    replace_first: Flag, default("false"), "With `is_regex`: whether only the first match is replaced.";
}

pub const SPLIT: Variant =
    Variant { name: "Split", doc: "Splits the text of one column into several.", keys: &[SPLIT_OPTIONS] };

keys! { pub SPLIT_OPTIONS:
    split_field: Column, required, "The column.";
    separator: Text, required, "A regular expression.";
    output_fields: List(&Text), required, "The new columns. The last takes the rest of the text.";
}

pub const FIELD_RENAME: Variant =
    Variant { name: "FieldRename", doc: "Renames columns by rules.", keys: &[FIELD_RENAME_OPTIONS] };

keys! { FIELD_RENAME_OPTIONS:
    specific: List(&Record(&[SPECIFIC])), "New names that no other rule changes.";
    convert_case: Word(&["UPPER", "LOWER"]), "The case of the new names.";
    replacements_with_regex: List(&Record(&[RENAME_RULE])), "Replacements within names. The last that matches applies.";
    prefix: Text, "What to put before each name.";
    suffix: Text, "What to put after each name.";
}

keys! { SPECIFIC:
    field_name: Column, required, "The column.";
    target_name: Text, required, "Its new name.";
}

keys! { RENAME_RULE:
    replace_from: Text, required, "What to find in the original name.";
    replace_to: Text, required, "What to put there, as it is.";
    is_regex: Flag, default("true"), "If false, `replace_from` is a whole name.";
}

pub fn lower(plugin: &mut Plugin<'_>, name: &str, input: &DataSet) -> Option<LoweredPlugin> {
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
        return plugin.report.fail(plugin.config.key_diagnostic(Code::E806, "it leaves no column"));
    }
    Some(LoweredPlugin::Transform(selection))
}

fn filter(config: Setting<'_>, input: &DataSet, report: &mut Report) -> Option<Selection> {
    let (included, excluded) = (
        either(config, FILTER_OPTIONS::include_fields, FILTER_OPTIONS::fields, report),
        config.get(FILTER_OPTIONS::exclude_fields),
    );
    let kept = match (included.is_given(), excluded.is_given()) {
        (true, false) => input.listed_by(
            config,
            if config.get(FILTER_OPTIONS::fields).is_given() {
                FILTER_OPTIONS::fields
            } else {
                FILTER_OPTIONS::include_fields
            },
            report,
        )?,
        (false, true) => {
            let excluded = input.listed_by(config, FILTER_OPTIONS::exclude_fields, report)?;
            input.all().into_iter().filter(|column| !excluded.contains(column)).collect()
        }
        _ => {
            return report.fail(excluded.key_diagnostic(
                Code::E511,
                "it needs exactly one of `include_fields` and `exclude_fields`",
            ));
        }
    };
    let columns = kept.into_iter().map(|column| {
        (input.name_of(column).clone(), (input.columns[column].clone(), Derivation::Input(column)))
    });
    Some(Selection { columns: columns.collect(), ..Selection::default() })
}

fn field_mapper(config: Setting<'_>, input: &DataSet, report: &mut Report) -> Option<Selection> {
    let (mut selection, pairs) = (
        Selection::default(),
        Some(config.get(FIELD_MAPPER_OPTIONS::field_mapper)).filter(|pairs| pairs.is_map())?,
    );
    all(pairs.pairs().map(|(old, new)| {
        let column = input.find(old.text()?, old.loc(), "field_mapper", report)?;
        report.mention(old.loc(), crate::model::Meaning::Column(old.text()?.into()));
        report.columns.push((new.text()?.into(), new.loc()));
        selection.add(
            new.text()?,
            input.columns[column].clone(),
            Derivation::Input(column),
            new.loc(),
            report,
        )
    }))?;
    Some(selection)
}

fn copy(config: Setting<'_>, input: &DataSet, report: &mut Report) -> Option<Selection> {
    let [fields, old, new] =
        [COPY_OPTIONS::fields, COPY_OPTIONS::src_field, COPY_OPTIONS::dest_field].map(|key| config.get(key));
    let (option, pairs) = match (fields.is_given(), old.is_given(), new.is_given()) {
        (true, false, false) => ("fields", fields.pairs().collect()),
        (false, true, true) => ("src_field", vec![(new, old)]),
        _ => {
            return report.fail(
                config
                    .key_diagnostic(Code::E511, "it needs either `fields`, or `src_field` and `dest_field`"),
            );
        }
    };
    let mut selection = Selection::of(input);
    all(pairs.into_iter().map(|(new, old)| {
        let column = input.find(old.text()?, old.loc(), option, report)?;
        report.columns.push((new.text()?.into(), new.loc()));
        let value = selection.terms.column(input, column);
        let is_unchanged = new.text() == old.text();
        let origin = if is_unchanged {
            Derivation::Input(column)
        } else {
            Derivation::Computed(selection.terms.id(value))
        };
        selection.columns.insert(new.text()?.into(), (input.columns[column].clone(), origin));
        Some(())
    }))?;
    Some(selection)
}

fn replace(config: Setting<'_>, input: &DataSet, report: &mut Report) -> Option<Selection> {
    let (column, first_only) = (
        input.named_by(config, REPLACE_OPTIONS::replace_field, report),
        config.get(REPLACE_OPTIONS::replace_first).flag(),
    );
    let (mut selection, with) = (Selection::of(input), config.get(REPLACE_OPTIONS::replacement));
    let arguments = [config.get(REPLACE_OPTIONS::pattern).text()?, with.text()?]
        .map(|text| selection.terms.literal_id(text))
        .to_vec();
    let step = if config.get(REPLACE_OPTIONS::is_regex).flag() {
        if let Err(cause) = pattern(config, REPLACE_OPTIONS::pattern, report)?.replacement(with.text()?) {
            return report
                .fail(with.diagnostic(Code::E504, format!("`replacement` cannot be used: {cause}")));
        }
        Step::Intrinsic(Intrinsic::Replace { first_only }.into(), arguments)
    } else {
        let diagnostic = config
            .get(REPLACE_OPTIONS::replace_first)
            .key_diagnostic(Code::W803, "`replace_first` is ignored without `is_regex = true`");
        report.diagnostics.extend(first_only.then_some(diagnostic));
        Step::Method(Builtin::Replace, arguments)
    };
    let value = selection.terms.column(input, column?).text().then(step, Type::String);
    selection.columns[column?] = (Type::String.into(), Derivation::Computed(selection.terms.id(value)));
    Some(selection)
}

fn split(config: Setting<'_>, input: &DataSet, report: &mut Report) -> Option<Selection> {
    let (column, is_valid) = (
        input.named_by(config, SPLIT_OPTIONS::split_field, report),
        pattern(config, SPLIT_OPTIONS::separator, report).is_some(),
    );
    let (mut selection, mut parts, names) =
        (Selection::of(input), Selection::default(), config.get(SPLIT_OPTIONS::output_fields));
    if names.items().next().is_none() {
        return names
            .is_list()
            .then(|| report.fail(names.diagnostic(Code::E806, "`output_fields` lists no column")))?;
    }
    let separator =
        selection.terms.literal_id(config.get(SPLIT_OPTIONS::separator).text().filter(|_| is_valid)?);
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
            Derivation::Computed(selection.terms.id(part)),
            name.loc(),
            report,
        )?;
    }
    selection.columns.extend(parts.columns);
    Some(selection)
}

fn field_rename(config: Setting<'_>, input: &DataSet, report: &mut Report) -> Option<Selection> {
    let specific = all(config.get(FIELD_RENAME_OPTIONS::specific).items().map(|rule| {
        Some((input.named_by(rule, SPECIFIC::field_name, report)?, rule.get(SPECIFIC::target_name)))
    }));
    let rules = all(config.get(FIELD_RENAME_OPTIONS::replacements_with_regex).items().map(|rule| {
        let pattern = if rule.get(RENAME_RULE::is_regex).flag() {
            Ok(pattern(rule, RENAME_RULE::replace_from, report)?)
        } else {
            Err(rule.get(RENAME_RULE::replace_from).text()?)
        };
        Some((pattern, rule.get(RENAME_RULE::replace_to).text()?))
    }));
    let (specific, rules, mut selection) = (specific?, rules?, Selection::default());
    let convert = |text: &str| match config.get(FIELD_RENAME_OPTIONS::convert_case).word() {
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
        let ((ranges, with), mut new, mut copied) = (
            matched.unwrap_or_default(),
            config.get(FIELD_RENAME_OPTIONS::prefix).text().unwrap_or_default().to_owned(),
            0,
        );
        for range in ranges {
            new.extend([&*convert(&name[copied..range.start]), with]);
            copied = range.end;
        }
        new + &convert(&name[copied..]) + config.get(FIELD_RENAME_OPTIONS::suffix).text().unwrap_or_default()
    };
    all(input.columns.iter().zip(0..).map(|((name, column), index)| {
        let (new, at) = match specific.iter().find(|(own, _)| *own == index) {
            Some((_, target)) => (target.text()?.to_owned(), target.loc()),
            None => (by_rules(name), config.key_loc()),
        };
        selection.add(&new, column.clone(), Derivation::Input(index), at, report)
    }))?;
    Some(selection)
}

fn pattern(config: Setting<'_>, key: Key, report: &mut Report) -> Option<JavaRegex> {
    let refuse = |cause| {
        report.fail(
            config.get(key).diagnostic(Code::E504, format!("`{key}` is not a regular expression: {cause}")),
        )
    };
    JavaRegex::new(config.get(key).text()?).map_or_else(refuse, Some)
}
