//! A combine's `match`, and the settings that cannot stand beside each kind.

use clinker_plan::combine::Matching;

use super::CONFIG;
use crate::config::Setting;
use crate::diagnostic::Code;
use crate::model::Report;

/// `inputs` is how many the combine has.
pub fn lower(config: Setting<'_>, inputs: usize, report: &mut Report) -> Matching {
    let (written, keep) = (config.get(CONFIG::match_), config.get(CONFIG::keep_unmatched));
    let matching = Matching::ALL.into_iter().find(|each| written.word() == Some(each.name()));
    let matching = matching.unwrap_or(Matching::First);
    let name = matching.name();
    if inputs > 2 && (matching == Matching::Collect || matching.is_filter()) {
        let (code, verb) = if matching.is_filter() { (Code::E621, "test") } else { (Code::E511, "collect") };
        let message = format!("`match: {name}` takes two inputs, and this has {inputs}");
        report.add(
            written.diagnostic(code, message).help(format!("{verb} each input in a combine of its own")),
        );
    }
    if matching.is_filter() {
        refuse_beside_filter(config, name, report);
    } else if keep.flag() && matching == Matching::Collect {
        let diagnostic = keep
            .key_diagnostic(Code::E621, "`keep_unmatched` cannot stand beside `match: collect`")
            .label(written.loc(), "gives one row for each driver row");
        report.add(
            diagnostic.help("use `match: all`, or find those rows with `match: anti` in a second combine"),
        );
    } else if keep.flag() && inputs > 2 {
        let message = format!("`keep_unmatched` takes two inputs, and this has {inputs}");
        report
            .add(keep.key_diagnostic(Code::E621, message).help("join the others in a combine of their own"));
    }
    matching
}

/// Refuses each key that says how matches make a row, since `semi` and `anti` make none.
fn refuse_beside_filter(config: Setting<'_>, name: &str, report: &mut Report) {
    for key in [CONFIG::cxl, CONFIG::on_miss, CONFIG::order_by, CONFIG::keep_unmatched] {
        let is_blank = |setting: &Setting<'_>| setting.raw_text().is_some_and(|text| text.trim().is_empty());
        let Some(setting) = config.get(key).given().filter(|setting| !is_blank(setting)) else { continue };
        let diagnostic = setting
            .key_diagnostic(Code::E621, format!("`match: {name}` takes no `{key}`"))
            .label(config.get(CONFIG::match_).loc(), "passes the driver's rows as they are");
        report.add(
            diagnostic.help(format!("remove `{key}`; to use the columns of a match, write `match: first`")),
        );
    }
}
