//! The channels that have a mistake, and the joining of a mistake that several pipelines or channels share.

use indexmap::IndexMap;

use super::{Diagnostic, listed};

/// How many channels a message names. It counts the others.
const MAX_NAMED: usize = 3;

/// A channel, or a group that is applied without one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Affected {
    Channel(String),
    Group(String),
}

impl Diagnostic {
    /// Makes `audience` those who have the mistake.
    pub fn set_audience(&mut self, mut audience: Vec<Affected>) {
        audience.sort();
        audience.dedup();
        self.message = format!("{}{}", self.bare_message(), suffix(&audience));
        self.audience = audience;
    }

    fn bare_message(&self) -> &str {
        self.message.strip_suffix(&suffix(&self.audience)).unwrap_or(&self.message)
    }

    /// Joins the diagnostics of several pipelines or channels, giving each mistake once. One that arises with no
    /// overlay names no channel.
    pub fn merged<'a>(diagnostics: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut alike = IndexMap::<_, Vec<&Self>>::new();
        for found in diagnostics {
            let at = &found.labels[0].at;
            alike.entry((&at.file.path, at.span, found.code, found.bare_message())).or_default().push(found);
        }
        let join = |all: Vec<&Self>| {
            if let Some(&plain) = all.iter().find(|each| each.audience.is_empty()) {
                return plain.clone();
            }
            let mut joined = all[0].clone();
            for label in all.iter().take(MAX_NAMED).flat_map(|each| &each.labels) {
                if joined.labels.iter().all(|known| known.at != label.at) {
                    joined.labels.push(label.clone());
                }
            }
            joined.set_audience(all.iter().flat_map(|each| each.audience.clone()).collect());
            joined
        };
        alike.into_values().map(join).collect()
    }
}

/// As in " (channels `a`, `b`, `c` and 2 more; group `d`)".
fn suffix(audience: &[Affected]) -> String {
    let (mut channels, mut groups) = (Vec::new(), Vec::new());
    for affected in audience {
        match affected {
            Affected::Channel(id) => channels.push(id),
            Affected::Group(name) => groups.push(name),
        }
    }
    let parts = [("channel", channels), ("group", groups)].into_iter().filter_map(|(kind, names)| {
        let shown = listed(names.iter().take(MAX_NAMED));
        match names.len() {
            0 => None,
            1 => Some(format!("{kind} {shown}")),
            2..=MAX_NAMED => Some(format!("{kind}s {shown}")),
            count => Some(format!("{kind}s {shown} and {} more", count - MAX_NAMED)),
        }
    });
    if audience.is_empty() { String::new() } else { format!(" ({})", Vec::from_iter(parts).join("; ")) }
}
