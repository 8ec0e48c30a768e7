//! Parameters: the uses of `pipeline.vars` outside CXL, as `{vars.NAME}` in a path or table and `:NAME` in SQL.
//!
//! Each use is recorded as a [`Need`], which is checked once the whole pipeline is known. A job has no variables, so
//! there the same text means nothing.

use clinker_grammar::Span;
use clinker_plan::Deferred;
use clinker_plan::database::{Engine, quoting, sql};

use crate::config::Setting;
use crate::diagnostic::Loc;
use crate::model::{Meaning, Need, Report};

/// A data path or a table's name, with its placeholders and parameters left for the run.
pub fn path(setting: Setting<'_>, report: &mut Report) -> Option<Deferred> {
    let path = unchecked_path(setting)?;
    let mut names = Vec::from_iter(path.parameters());
    names.sort_unstable();
    names.dedup();
    names.into_iter().for_each(|name| token(setting, name, report));
    Some(path)
}

/// What [`path`] gives, for a second reading of one setting.
pub fn unchecked_path(setting: Setting<'_>) -> Option<Deferred> {
    setting.deferred().map(|path| if setting.is_in_job() { path } else { path.with_parameters() })
}

/// Records that `setting` has the token `{vars.NAME}`, once or more.
pub fn token(setting: Setting<'_>, name: &str, report: &mut Report) {
    let (text, opening) = (setting.located_text(), format!("{{vars.{name}"));
    let ends = text.match_indices(&opening).map(|(start, _)| start + opening.len());
    let spans =
        ends.filter(|&end| text[end..].starts_with(['}', ':'])).map(|end| Span::new(end - name.len(), end));
    let places = Vec::from_iter(spans.map(|span| setting.loc().within(span)));
    if places.is_empty() {
        report.needs.push((Need::Parameter(name.into()), setting.loc()));
    }
    places.into_iter().for_each(|at| record(name, at, report));
}

/// Records each `:NAME` in the SQL of `setting`. If only the run will know the `engine`, those count that all see.
pub fn in_sql(setting: Setting<'_>, engine: Option<Engine>, report: &mut Report) {
    let Some(written) = setting.given().and_then(Setting::sql).filter(|_| !setting.is_in_job()) else {
        return;
    };
    let found_by = |engine| {
        let text = quoting::fill(&written, engine, engine == Engine::MySql).unwrap_or_default();
        Vec::from_iter(
            sql::named_parameters(&text, engine).into_iter().map(|at| (text[at.clone()].to_owned(), at)),
        )
    };
    let mut found = found_by(engine.unwrap_or(Engine::Sqlite));
    for others in Engine::ALL.into_iter().filter(|_| engine.is_none()).map(found_by) {
        found.retain(|(name, _)| others.iter().any(|(other, _)| other == name));
    }
    for (name, at) in found {
        // The value of a placeholder may have been escaped, which moves all that follows it.
        match setting.located_text().get(at.clone()) == Some(&name) {
            true => record(&name, setting.loc().within(Span::new(at.start, at.end)), report),
            false => report.needs.push((Need::Parameter(name.into()), setting.loc())),
        }
    }
}

fn record(name: &str, at: Loc, report: &mut Report) {
    report.mention(at.clone(), Meaning::System { namespace: "vars".into(), name: name.into() });
    report.needs.push((Need::Parameter(name.into()), at));
}
