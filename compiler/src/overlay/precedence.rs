//! Settles which of the entries for one parameter, variable or resource stands.

use super::draft::Draft;
use super::keys::FIXED;
use crate::config::Setting;
use crate::diagnostic::Code;
use crate::model::ChosenValue;

/// One layer's entry.
#[derive(Clone, Copy)]
pub struct Entry<'s> {
    /// The position of its overlay, the lowest first.
    pub layer: usize,
    pub key: Setting<'s>,
    /// The whole entry.
    pub setting: Setting<'s>,
    /// It is not written in an entry that changes nothing.
    pub value: Setting<'s>,
    pub lock: Option<Lock>,
}

/// What an entry does to those of higher layers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lock {
    /// `fixed: true`.
    Refuses,
    /// The `fixed` block.
    Ignores,
}

impl<'s> Entry<'s> {
    /// The entry `setting`, which has `value` and may have `fixed: true`.
    pub fn new(layer: usize, key: Setting<'s>, setting: Setting<'s>, value: Setting<'s>) -> Self {
        Self { layer, key, setting, value, lock: setting.get(FIXED).flag().then_some(Lock::Refuses) }
    }
}

/// The entry that stands, if any has a value, and whether it is fixed.
pub struct Outcome<'s> {
    pub winner: Option<Entry<'s>>,
    pub is_fixed: bool,
}

/// Chooses among `entries`, the lowest layer first. They are for the thing `name`, under the key `section`.
pub fn choose<'s>(
    draft: &mut Draft<'_, '_>,
    section: &str,
    name: &str,
    entries: &[Entry<'s>],
) -> Outcome<'s> {
    let (mut winner, mut locked) = (None, None::<Entry<'s>>);
    for (position, &entry) in entries.iter().enumerate() {
        match locked.filter(|lock| lock.layer < entry.layer) {
            Some(lock) if lock.lock == Some(Lock::Refuses) => {
                let diagnostic =
                    entry.key.diagnostic(Code::E103, format!("`{name}` is fixed by a lower layer"));
                let diagnostic = diagnostic.here("set again here").label(lock.key.loc(), "fixed here");
                draft.report.add(diagnostic.help("remove this entry, or `fixed: true` from the other"));
            }
            Some(lock) => {
                let message =
                    format!("this entry for `{name}` is ignored, as a lower layer's `fixed` block has it");
                draft.report.add(
                    entry
                        .key
                        .diagnostic(Code::W120, message)
                        .label(lock.key.loc(), "fixed here")
                        .help("remove it"),
                );
            }
            None => {
                winner = entry.value.is_written().then_some(position).or(winner);
                locked = entry.lock.map(|_| entry).or(locked);
            }
        }
    }
    if let Some(position) = winner {
        let others =
            entries.iter().enumerate().filter(|&(own, entry)| own != position && entry.value.is_written());
        let chosen = ChosenValue {
            subject: format!("{section} {name}"),
            value: entries[position].value.scalar().map(|scalar| scalar.text.to_string()).unwrap_or_default(),
            file: draft.origin(entries[position].key).file,
            beaten: others.map(|(_, entry)| draft.origin(entry.key).file).collect(),
            is_fixed: locked.is_some(),
        };
        draft.effective.trail.values.push(chosen);
    }
    Outcome { winner: winner.map(|position| entries[position]), is_fixed: locked.is_some() }
}
