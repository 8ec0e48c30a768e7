//! The `sources` of a target file: how a tenant's files are read otherwise.

use clinker_grammar::yaml::Item;
use clinker_plan::message::Standard;

use super::calls::{Calls, body_nodes};
use super::draft::{Attempt, Draft, known};
use super::fragment::Fragment;
use super::keys::{FIELD_EDIT, PATCH, SECTION};
use super::wiring::node_of;
use super::{columns, records};
use crate::composition::Composition;
use crate::config::{Key, Presence, Setting, validate};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Report, VertexKind};
use crate::nodes::source::format::FORMAT_OPTIONS;
use crate::nodes::{self, COMMON, NODE};

/// The key by which an entry of `split_to_rows`, `split_values` or `split_fields` names its field.
const FIELD: &str = "field";

/// Applies each patch of `patches`.
pub fn patch(draft: &mut Draft<'_, '_>, patches: Setting<'_>) {
    for (key, patch) in patches.pairs() {
        let attempt = patch_source(draft, key, patch);
        draft.settle(&[patch], attempt);
    }
}

/// The names of the sources that an overlay can name: the pipeline's own, and those in the bodies of its calls.
pub fn source_names(draft: &mut Draft<'_, '_>) -> Vec<String> {
    let calls = Calls::of(draft, |_| true);
    let mut names = Vec::from_iter(
        draft.nodes.iter().filter(|node| node.kind == VertexKind::Source).map(|node| node.name.clone()),
    );
    for call in calls.all(false) {
        let sources =
            call.composition.into_iter().flat_map(|composition| body_nodes(composition, VertexKind::Source));
        names.extend(
            sources.filter_map(|node| Some(format!("{}.{}", call.path, node.get(COMMON::name).text()?))),
        );
    }
    names
}

fn patch_source(draft: &mut Draft<'_, '_>, key: Setting<'_>, patch: Setting<'_>) -> Attempt {
    let name = known(key.raw_text())?;
    match (draft.find(key, node_of(name)).map(|index| (index, draft.nodes[index].kind)), name.split_once('.'))
    {
        (Some((index, VertexKind::Source)), None) => {
            let mut source = draft.nodes[index].tree.clone();
            Patcher { draft, source: &mut source, composition: None }.apply(patch)?;
            draft.nodes[index].tree = source;
            return Ok(());
        }
        (Some((_, VertexKind::Call)), Some((call, inner))) => {
            let calls = Calls::of(draft, |node| node.name == call);
            let composition = known(calls.first())?;
            if let Some(node) = body_nodes(composition, VertexKind::Source)
                .find(|node| node.get(COMMON::name).text() == Some(inner))
            {
                let mut source = draft.copy_verbatim(node);
                Patcher { draft, source: &mut source, composition: Some(composition) }.apply(patch)?;
                draft.body_nodes.insert(name.to_owned(), source);
                return Ok(());
            }
        }
        _ => {}
    }
    let (diagnostic, names) =
        (key.diagnostic(Code::E230, format!("there is no source `{name}` to patch")), source_names(draft));
    Err(diagnostic.choices(name, "the sources are", names.iter().map(String::as_str)).into())
}

/// Patches one source.
pub struct Patcher<'p, 'a, 'r> {
    pub draft: &'p mut Draft<'a, 'r>,
    pub source: &'p mut Fragment<'a>,
    /// The file that has the source, unless that is the pipeline's.
    pub composition: Option<&'p Composition<'p>>,
}

impl<'a> Patcher<'_, 'a, '_> {
    fn apply(&mut self, patch: Setting<'_>) -> Attempt {
        known(patch.is_map().then_some(()))?;
        self.config()?;
        self.each(patch.get(PATCH::options), Self::option);
        if let Some(edits) = patch.get(PATCH::schema).given() {
            let attempt = columns::edit_schema(self.draft, self.source, self.composition, edits);
            self.draft.settle(&[edits], attempt);
        }
        for list in [PATCH::split_to_rows, PATCH::split_values] {
            self.each(patch.get(list), |this, field, edit| this.split(list, field, edit));
        }
        for key in
            [PATCH::group_section, PATCH::set_section].into_iter().filter(|&key| patch.get(key).is_given())
        {
            let attempt = self.section(key, patch.get(key));
            self.conclude(patch.get(key).key_loc(), &[patch.get(key)], attempt);
        }
        self.each(patch.get(PATCH::split_fields), Self::split_field);
        records::patch(self, patch);
        Ok(())
    }

    /// Makes an edit of each entry of `map`.
    pub fn each(
        &mut self,
        map: Setting<'_>,
        mut edit: impl FnMut(&mut Self, Setting<'_>, Setting<'_>) -> Attempt,
    ) {
        for (key, value) in map.pairs() {
            let attempt = edit(self, key, value);
            self.conclude(key.loc(), &[key, value], attempt);
        }
    }

    /// Notes the edit that is written `at`, or its failure.
    pub fn conclude(&mut self, at: Loc, parts: &[Setting<'_>], attempt: Attempt) {
        if self.draft.settle(parts, attempt).is_some() {
            self.draft.note_edit(at, parts.iter().filter_map(|part| part.raw_text()).take(1));
        }
    }

    fn config(&self) -> Attempt<usize> {
        known(
            self.source.get(0, "config").filter(|&config| matches!(self.source.items[config], Item::Map(_))),
        )
    }

    /// The source's `options`, which are made for `cause` if it has none.
    fn options(&mut self, cause: Setting<'_>) -> Attempt<usize> {
        let config = self.config()?;
        known(self.source.open(config, FORMAT_OPTIONS.name, self.draft.map(cause)))
    }

    /// Fails unless the source has the `format` that the key `at` is for.
    fn require_format(&self, format: &str, key: Key, at: Loc) -> Attempt {
        let own = known(self.source.text_of(self.config()?, "type"))?;
        if own == format {
            return Ok(());
        }
        Err(Diagnostic::new(
            Code::E238,
            at,
            format!("`{key}` is for a source of type `{format}`, but this one is `{own}`"),
        )
        .into())
    }

    fn option(&mut self, key: Setting<'_>, value: Setting<'_>) -> Attempt {
        let (name, document) = (known(key.raw_text())?, self.source.document());
        let config = nodes::config(document.root(&NODE));
        let declared = Vec::from_iter(
            config.get(FORMAT_OPTIONS).keys().filter(|key| !matches!(key.presence, Presence::Refused(_))),
        );
        let Some(option) = declared.iter().copied().find(|option| option.name == name) else {
            let diagnostic = key.diagnostic(
                Code::E235,
                format!("a {} source has no option `{name}`", known(config.variant())?),
            );
            return Err(diagnostic
                .choices(name, "its options are", declared.iter().map(|option| option.name))
                .into());
        };
        drop(document);
        self.draft.require_sound(value)?;
        let mut found = Report::default();
        value
            .read_as(&option.shape)
            .given()
            .inspect(|&value| validate(value, &format!("the option `{name}`"), &mut found));
        self.draft.report.variables.append(&mut found.variables);
        if let Some(diagnostic) = found.diagnostics.into_iter().find(Diagnostic::is_error) {
            let code = if diagnostic.code == Code::E505 { Code::E505 } else { Code::E235 };
            return Err(Diagnostic { code, ..diagnostic }.into());
        }
        let options = self.options(key)?;
        self.source.put(options, self.draft.copy(key), self.draft.copy(value));
        Ok(())
    }

    /// The entry of the list `key` in `map` whose field is `wanted`.
    fn entry(&self, map: usize, key: Key, wanted: impl Fn(&str) -> bool) -> Option<usize> {
        let field = |entry| self.source.text_at(entry).or_else(|| self.source.text_of(entry, FIELD));
        self.source
            .children(self.source.get(map, key.name)?)
            .into_iter()
            .find(|&entry| field(entry).is_some_and(|own| wanted(&own)))
    }

    /// Adds an entry for `field` to the list `key` in `map`, because of `cause`.
    fn new_entry(&mut self, map: usize, key: Key, field: Fragment<'a>, cause: Setting<'_>) -> Attempt<usize> {
        let (list, mut entry) =
            (known(self.source.open(map, key.name, self.draft.list(cause)))?, self.draft.map(cause));
        entry.set(0, FIELD, field);
        Ok(self.source.push(list, entry))
    }

    /// Gives `map` the keys of `changes`. A null deletes its key.
    pub fn change(&mut self, map: usize, changes: Setting<'_>) {
        for (key, value) in changes.pairs() {
            match value.given() {
                Some(value) => _ = self.source.put(map, self.draft.copy(key), self.draft.copy(value)),
                None => _ = self.source.unset(map, key.raw_text().unwrap_or_default()),
            }
        }
    }

    /// An edit of `split_to_rows` or `split_values`.
    fn split(&mut self, list: Key, field: Setting<'_>, edit: Setting<'_>) -> Attempt {
        self.draft.require_sound(edit)?;
        let (name, config) = (known(field.raw_text())?, self.config()?);
        let entry = match (self.entry(config, list, |own| own == name), edit.is_map()) {
            (None, false) => {
                return Err(field
                    .diagnostic(Code::E234, format!("`{list}` has no entry for `{name}` to remove"))
                    .into());
            }
            (Some(entry), false) => {
                self.source.remove(entry);
                return Ok(());
            }
            (None, true) => self.new_entry(config, list, self.draft.copy(field), field)?,
            (Some(entry), true) => entry,
        };
        if matches!(self.source.items[entry], Item::Scalar(_)) {
            let mut long = self.draft.map(field);
            long.set(0, FIELD, self.source.part(entry));
            self.source.replace(entry, long);
        }
        self.change(entry, edit);
        Ok(())
    }

    fn section(&mut self, key: Key, edit: Setting<'_>) -> Attempt {
        self.draft.require_sound(edit)?;
        self.require_format("x12", key, edit.key_loc())?;
        let options = self.options(edit)?;
        match (self.source.given(options, key.name), edit.is_map()) {
            (None, false) => {
                return Err(edit
                    .diagnostic(Code::E239, format!("the source has no `{key}` to remove"))
                    .into());
            }
            (Some(_), false) => {
                self.source.unset(options, key.name);
                return Ok(());
            }
            (None, true) if !edit.get(SECTION::name).is_given() => {
                return Err(edit
                    .key_diagnostic(
                        Code::E240,
                        format!("the source has no `{key}`, and a new one needs `name`"),
                    )
                    .into());
            }
            (_, true) => {}
        }
        let section = known(self.source.open(options, key.name, self.draft.map(edit)))?;
        if let Some(name) = edit.get(SECTION::name).given() {
            self.source.set(section, SECTION::name.name, self.draft.copy(name));
        }
        self.each(edit.get(SECTION::fields), |this, element, ty| {
            let (name, fields) = (
                known(element.raw_text())?,
                this.source.open(section, SECTION::fields.name, this.draft.map(element)),
            );
            if ty.raw_text() != Some("remove") {
                this.source.put(known(fields)?, this.draft.copy(element), this.draft.copy(ty));
            } else if !this.source.unset(known(fields)?, name) {
                return Err(element
                    .diagnostic(Code::E239, format!("`{key}` has no field `{name}` to remove"))
                    .into());
            }
            Ok(())
        });
        Ok(())
    }

    fn split_field(&mut self, field: Setting<'_>, edit: Setting<'_>) -> Attempt {
        let position = |name: &str| {
            let digits =
                name.strip_prefix('f').filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
            digits.parse::<usize>().ok().filter(|&position| position > 0)
        };
        self.draft.require_sound(edit)?;
        self.require_format("hl7", PATCH::split_fields, field.loc())?;
        let name = known(field.raw_text())?;
        let own = position(name).ok_or_else(|| {
            field.diagnostic(Code::E240, format!("`{name}` is no field")).help("name one as in `f08`")
        })?;
        if let Some(key) = FIELD_EDIT.iter().find(|&&key| edit.get(key).count() == Some(0)) {
            return Err(edit.get(*key).diagnostic(Code::E240, format!("`{key}` must be at least 1")).into());
        }
        let options = self.options(field)?;
        let entry = match (
            self.entry(options, PATCH::split_fields, |other| position(other) == Some(own)),
            edit.is_map(),
        ) {
            (None, false) => {
                return Err(field
                    .diagnostic(Code::E239, format!("`split_fields` has no `{name}` to remove"))
                    .into());
            }
            (Some(entry), false) => {
                self.source.remove(entry);
                return Ok(());
            }
            (None, true) if !edit.get(FIELD_EDIT::components).is_given() => {
                return Err(field
                    .diagnostic(Code::E240, format!("`{name}` is not split yet, so it needs `components`"))
                    .into());
            }
            (None, true) => {
                let spelt = Fragment::text(&Standard::Hl7.position_name(own), self.draft.origin(field));
                self.new_entry(options, PATCH::split_fields, spelt, field)?
            }
            (Some(entry), true) => entry,
        };
        known(matches!(self.source.items[entry], Item::Map(_)).then_some(()))?;
        self.change(entry, edit);
        Ok(())
    }
}
