//! The names that stand for parts of a sink's input, such as `${table_name}`.

use clinker_plan::Deferred;
use clinker_plan::container::Sources;
use clinker_plan::deferred::Piece;

use super::table::{DataSet, id_part};
use super::tree::JobTree;
use crate::config::{Document, Setting, Shape};
use crate::db::Options;
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::model::Report;
use crate::nodes::database;

const PARTS: [&str; 3] = ["database_name", "schema_name", "table_name"];
const LISTS: [&str; 3] = ["primary_key", "unique_key", "field_names"];

pub fn is_reserved(name: &str) -> bool {
    PARTS.contains(&name) || LISTS.contains(&name)
}

/// What a substitution gave, in an option of `shape`.
pub fn value(text: String, shape: &Shape, options: &Options) -> Piece {
    let is_escaped = matches!(shape, Shape::Sql) && !options.environment.contains_key(Sources::VERBATIM);
    if is_escaped { Piece::Value(text) } else { Piece::Text(text) }
}

/// The job with the table placeholders of one sink filled in. Without an `input`, the texts that need it are unknown.
pub fn filled<'a>(
    job: &'a JobTree,
    sink: Setting<'_>,
    input: Option<&DataSet>,
    options: &Options,
    report: &mut Report,
) -> Document<'a> {
    let item = sink.index();
    let sql = [database::sink::KEYS::query, database::sink::KEYS::custom_sql]
        .map(|key| sink.get(key).given().map(Setting::index));
    let own = job.open.range(item..item + job.tree.items[item].size());
    let fill = |(&item, text): (&usize, &Option<Deferred>)| {
        let shape = if sql.contains(&Some(item)) { &Shape::Sql } else { &Shape::Text };
        let at = Loc::Item { owner: Owner::Pipeline, item: item as u32, inner: None };
        let mut fill = |piece: &Piece| match piece {
            Piece::Variable { name, default } if PARTS.contains(&&**name) => {
                let id = fixed_id(input?, &at, options, report)?;
                id_part(&id, name)
                    .map(str::to_owned)
                    .or(default.clone())
                    .map(|text| value(text, shape, options))
                    .or_else(|| {
                        let message = format!("the table id `{id}` has no part for `${{{name}}}`");
                        report.fail(Diagnostic::new(Code::E802, at.clone(), message).help(format!(
                            "name the source's table in full, or write `\"${{{name}:DEFAULT}}\"`"
                        )))
                    })
            }
            Piece::Variable { name, .. } if LISTS.contains(&&**name) && !is_list_item(job, item) => {
                Some(value(input?.listed(name).join(","), shape, options))
            }
            piece => Some(piece.clone()),
        };
        (
            item,
            text.as_ref().and_then(|text| text.0.iter().map(&mut fill).collect::<Option<_>>().map(Deferred)),
        )
    };
    Document::of_job(&job.tree.items, own.map(fill))
}

/// The table id of `input`, for a sink that is named after it. Its parts are needed now, so the variables in it are
/// fixed at compile time.
pub fn fixed_id(input: &DataSet, at: &Loc, options: &Options, report: &mut Report) -> Option<String> {
    for piece in &input.id().0 {
        let Piece::Variable { name, default } = piece else { continue };
        let set = options.environment.get(name).map(|value| (name.clone(), value.clone()));
        report.variables.extend(set.or_else(|| Some(Sources::default_entry(name, default.as_ref()?))));
    }
    let refuse = |name: &str| {
        let message = format!("it is named after the table id `{}`, and `{name}` is not defined", input.id());
        let help =
            format!("pass `-i {name}=VALUE`, set it in the environment, or name the sink without the id");
        report.fail(Diagnostic::new(Code::E802, at.clone(), message).help(help))
    };
    input.id().resolve(|name| options.environment.get(name).cloned()).map_or_else(refuse, Some)
}

/// Whether the scalar is a placeholder alone, in a list.
fn is_list_item(job: &JobTree, item: usize) -> bool {
    let parent = (0..item).rev().find(|&parent| parent + job.tree.items[parent].size() > item);
    job.open[&item].as_ref().is_some_and(|text| text.0.len() == 1)
        && parent.is_some_and(|parent| matches!(job.tree.items[parent], clinker_grammar::yaml::Item::List(_)))
}

/// The names that a sink's list gives, each with its item. `None` if a mistake hides one.
pub fn names<'a>(list: Setting<'a>, input: &DataSet) -> Option<Vec<(String, Setting<'a>)>> {
    let mut names = Vec::new();
    for item in list.items() {
        match &item.deferred()?.0[..] {
            [Piece::Variable { name, .. }] => {
                names.extend(input.listed(name).into_iter().map(|name| (name.to_owned(), item)))
            }
            _ => names.push((item.text()?.to_owned(), item)),
        }
    }
    Some(names)
}
