//! The keys of a `timestamp` column: `zone`, `zone_policy`, and a `format` that counts from 1970.

use clinker_plan::{EpochUnit, Type, ZonePolicy};
use clinker_semantics::zone::Zone;

use super::{COLUMN, Column};
use crate::cxl::unknown_zone;
use crate::diagnostic::Code;
use crate::model::Report;

/// Whether its `format` is such as `epoch_ms`.
pub fn has_epoch_format(column: Column<'_>) -> bool {
    column.setting.get(COLUMN::format).text().and_then(EpochUnit::of_format).is_some()
}

/// Checks these keys, and gives the column's zone and policy if it has them.
pub fn lower(column: Column<'_>, report: &mut Report) -> Option<(String, ZonePolicy)> {
    let (name, [zone, policy]) =
        (column.name, [COLUMN::zone, COLUMN::zone_policy].map(|key| column.setting.get(key)));
    if column.ty.innermost() != Type::Timestamp {
        let given = [
            (COLUMN::zone, zone.is_given()),
            (COLUMN::zone_policy, policy.is_given()),
            (COLUMN::format, has_epoch_format(column)),
        ];
        for (key, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
            let setting = column.setting.get(key);
            let value = setting.text().unwrap_or_default();
            let message = format!(
                "`{key}: {value}` is for a timestamp, but the column `{name}` is of type {}",
                column.ty
            );
            report.add(
                setting
                    .key_diagnostic(Code::E613, message)
                    .help("declare it `type: timestamp`, or remove the key"),
            );
        }
        return None;
    }
    let chosen = policy.text().and_then(ZonePolicy::named).filter(|&policy| policy != ZonePolicy::Null);
    if chosen.is_none()
        && let Some(word) = policy.text()
    {
        let message = format!("the `zone_policy` of the column `{name}` cannot be `{word}`");
        report.add(policy.diagnostic(Code::E612, message).choices(
            word,
            "it takes",
            ["error", "earlier", "later"],
        ));
    }
    if has_epoch_format(column) {
        column.warn_inert(
            &[COLUMN::zone, COLUMN::zone_policy],
            "a count from 1970 is the same in every zone",
            report,
        );
    } else if !zone.is_given() {
        column.warn_inert(&[COLUMN::zone_policy], "it has no `zone`", report);
    }
    let zone_name = zone.text()?;
    if Zone::named(zone_name).is_none() {
        return report.fail(unknown_zone(zone_name, zone.loc(), str::to_owned));
    }
    Some((zone_name.to_owned(), chosen?))
}
