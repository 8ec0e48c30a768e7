//! The names that stand for parts of a sink's input, such as `${table_name}`.

use clinker_plan::Deferred;
use clinker_plan::deferred::Piece;

use super::table::Table;
use super::tree::JobTree;
use crate::config::{Document, Setting};
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::report::Report;

const PARTS: [&str; 3] = ["database_name", "schema_name", "table_name"];
const LISTS: [&str; 3] = ["primary_key", "unique_key", "field_names"];

pub fn is_reserved(name: &str) -> bool {
    PARTS.contains(&name) || LISTS.contains(&name)
}

/// The job as the sink at `item` sees it. With no `input`, a text that needs one is unknown.
pub fn filled<'a>(job: &'a JobTree, item: usize, input: Option<&Table>, report: &mut Report) -> Document<'a> {
    let own = job.open.range(item..item + job.tree.items[item].size());
    let fill = |(&item, text): (&usize, &Option<Deferred>)| {
        let mut fill = |piece: &Piece| match piece {
            Piece::Variable { name, default } if PARTS.contains(&&**name) => {
                let table = input?;
                table.id_part(name).map(str::to_owned).or(default.clone()).map(Piece::Text).or_else(|| {
                    let at = Loc::Item { owner: Owner::Pipeline, item: item as u32, inner: None };
                    let message = format!("the table id `{}` has no part for `${{{name}}}`", table.id());
                    report.fail(
                        Diagnostic::new(Code::E802, at, message).help(format!(
                            "name the source's table in full, or write `\"${{{name}:DEFAULT}}\"`"
                        )),
                    )
                })
            }
            Piece::Variable { name, .. } if LISTS.contains(&&**name) && !is_list_item(job, item) => {
                Some(Piece::Text(input?.listed(name).join(",")))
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

/// Whether the scalar is a placeholder alone, in a list.
fn is_list_item(job: &JobTree, item: usize) -> bool {
    let parent = (0..item).rev().find(|&parent| parent + job.tree.items[parent].size() > item);
    job.open[&item].as_ref().is_some_and(|text| text.0.len() == 1)
        && parent.is_some_and(|parent| matches!(job.tree.items[parent], clinker_grammar::yaml::Item::List(_)))
}

/// The names that a sink's list gives, each with its item. `None` if a mistake hides one.
pub fn names<'a>(list: Setting<'a>, input: &Table) -> Option<Vec<(String, Setting<'a>)>> {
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
