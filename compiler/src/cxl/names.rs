//! Resolves bare names, and the paths that start with one.

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, Step};
use clinker_plan::expr::Expr;
use clinker_plan::{Slot, suggest};

use super::checker::{Checker, Typed};
use crate::diagnostic::{CURSOR, Code, Diagnostic, Loc, listed};
use crate::model::callable::{AGGREGATES, Callable};
use crate::model::{Form, Meaning, Need, Place, sealing};

impl<'c> Checker<'c, '_> {
    /// What `name` and the first of `steps` stand for, and how many of the steps that takes.
    pub fn path(&mut self, name: &'c syntax::Name, steps: &'c [Step]) -> (Typed, usize) {
        if let Some(found) = self.imported(name, steps) {
            return found;
        }
        if let Some(binding) = self.frame.bindings.get(name) {
            let form = self.flow.value_of(binding.local).map_or(Form::Plain, Form::Bound);
            let facts = self.flow.facts(Place::Local(binding.local));
            let read = self.add_with(Expr::Local(binding.local), binding.ty, facts, form);
            return (
                self.mention_value(name.span, Meaning::Local { defined: self.at(binding.span) }, read),
                0,
            );
        }
        let fields =
            steps.iter().map_while(|step| if let Step::Field(name) = step { Some(name) } else { None });
        let parts: Vec<&syntax::Name> = [name].into_iter().chain(fields).collect();
        if parts.iter().any(|part| part.text.contains(CURSOR)) {
            self.offer_types(name);
        }
        let found = match self.frame.module {
            Some(module) => self.sibling(module, name, steps),
            None if self.qualifiers.is_some() => self.qualified(&parts),
            None => self.column(&parts).or_else(|| self.emitted(name)).or_else(|| self.of_upstream(&parts)),
        };
        found.unwrap_or_else(|| (self.fail(self.unknown_name(&parts)), parts.len() - 1))
    }

    /// Tells completion the type of each name here. In a combine, the columns are those of the input `first`.
    fn offer_types(&mut self, first: &syntax::Name) {
        let mut inputs = self.qualifiers.iter().flat_map(|qualifiers| &qualifiers.all);
        let (schema, offset) = inputs
            .find(|input| *input.name == *first.text)
            .map_or((self.input, 0), |input| (&*input.schema, input.first));
        let locals =
            self.frame.bindings.all().map(|(name, binding)| (name, Place::Local(binding.local), binding.ty));
        let columns = schema
            .visible()
            .map(|(slot, field)| (&*field.name, Place::Column(Slot(slot.0 + offset as u32)), field.ty));
        let emitted = self
            .output
            .names()
            .filter_map(|name| self.output.get(name).map(|(slot, ty)| (name, Place::Emitted(slot), ty)));
        let types = locals
            .chain(columns)
            .chain(emitted)
            .map(|(name, place, ty)| (name.into(), self.flow.facts(place).type_name(ty)));
        self.check.report.expected_types = types.collect();
    }

    /// The input column that the longest prefix of `parts` names.
    pub fn column(&mut self, parts: &[&syntax::Name]) -> Option<(Typed, usize)> {
        let longest = if parts.len() > 1 { self.columns.keys().map(|name| name.len()).max()? } else { 0 };
        let (mut path, mut found) = (String::new(), None);
        for (index, part) in parts.iter().enumerate() {
            path.extend([if index > 0 { "." } else { "" }, &part.text]);
            found = self.columns.get(&*path).map(|slot| (*slot, index)).or(found);
            if path.len() > longest {
                break;
            }
        }
        let (slot, taken) = found?;
        if taken == 0
            && self.prefers_emit(slot)
            && let Some(emitted) = self.emitted(parts[0])
        {
            return Some(emitted);
        }
        let field = self.input.field(slot);
        let (read, span) = (self.add(Expr::Column(slot), field.ty), parts[0].span.to(parts[taken].span));
        self.place(read.id, span, span);
        Some((self.mention_value(span, Meaning::Column(field.name.clone()), read), taken))
    }

    /// Resolves `name` as a column that the program has already emitted.
    pub fn emitted(&mut self, name: &syntax::Name) -> Option<(Typed, usize)> {
        let (slot, ty) = self.output.get(&name.text)?;
        let read = self.add(Expr::Emitted(slot), ty);
        Some((self.mention_value(name.span, Meaning::Emitted((*name.text).into()), read), 0))
    }

    /// `NODE.column`.
    fn of_upstream(&mut self, parts: &[&syntax::Name]) -> Option<(Typed, usize)> {
        let (node, _) =
            self.check.globals.node_names.get_key_value(&*parts[0].text).filter(|_| parts.len() > 1)?;
        self.need(Need::Upstream(node.clone()), parts[0].span);
        let found = self.column(&parts[1..]).map(|(column, taken)| (column, taken + 1));
        Some(found.unwrap_or_else(|| (self.fail(self.unknown_name(&parts[1..])), parts.len() - 1)))
    }

    fn unknown_name(&self, parts: &[&syntax::Name]) -> Diagnostic<Loc> {
        let whole = parts.iter().map(|part| &*part.text).collect::<Vec<_>>().join(".");
        let whole_span = parts[0].span.to(parts[parts.len() - 1].span);
        let unknown =
            |name, span| self.error(Code::E203, span, format!("unknown name `{name}`")).here("not found");
        if self.check.report.is_crowded() && !whole.contains(CURSOR) {
            return unknown(&*whole, whole_span);
        }
        let columns =
            self.input.visible().map(|(_, field)| &*field.name).filter(|_| self.frame.module.is_none());
        let members = self.frame.module.into_iter().flat_map(|module| self.modules[module].names());
        let aliases = self.frame.imports.iter().map(|import| &*import.alias);
        let known: Vec<&str> = self
            .frame
            .bindings
            .names()
            .chain(columns.clone())
            .chain(self.output.names())
            .chain(members)
            .chain(aliases.clone().filter(|_| parts.len() > 1))
            .collect();
        let (name, span) = match suggest::nearest(&whole, known.iter().copied()) {
            None if suggest::nearest(&parts[0].text, known.iter().copied()).is_some() => {
                (&*parts[0].text, parts[0].span)
            }
            _ => (&*whole, whole_span),
        };
        let diagnostic = unknown(name, span);
        let calls = AGGREGATES.iter().filter(|_| self.grouping.is_some()).map(|each| each.name);
        let diagnostic = diagnostic.expecting(&whole, known.iter().copied().chain(aliases).chain(calls));
        if &*parts[0].text == "it" && !parts[0].quoted {
            return diagnostic.help("`it` is the element inside a closure: `xs.map(it => it + 1)`");
        }
        let diagnostic = match (
            intended_keyword(parts[0]).filter(|_| span == parts[0].span),
            suggest::nearest(name, known),
        ) {
            // A column that differs only in case may be what was meant.
            (Some(word), near) if near.is_none_or(|near| !near.eq_ignore_ascii_case(name)) => {
                return diagnostic.fix(format!("write `{word}`"), self.at(span), word);
            }
            (_, Some(near)) => {
                let text = if near.split('.').all(syntax::is_plain_name) {
                    near.to_owned()
                } else {
                    syntax::spell(near)
                };
                let shown = if text.contains('`') { text.clone() } else { format!("`{text}`") };
                diagnostic.suggest(format!("did you mean {shown}?"), self.at(span), text)
            }
            (_, None) => diagnostic,
        };
        if self.frame.module.is_some() {
            return diagnostic.help("a module sees no columns: pass the value as an argument");
        }
        if sealing::find_sealed(self.input, name).is_some() {
            return diagnostic
                .help("the caller has it, but a body reads only what its port's `schema` declares");
        }
        let carried = self.input.open && diagnostic.fix.is_none();
        let mut diagnostic = diagnostic;
        diagnostic
            .help
            .extend(columns.clone().next().map(|_| format!("the input's columns are {}", listed(columns))));
        diagnostic.help.extend(
            carried.then(|| {
                "CXL can read a field of a file only if the source's `schema` declares it".to_owned()
            }),
        );
        diagnostic
    }

    /// `name(arguments)`.
    pub fn call(&mut self, name: &'c syntax::Name, arguments: &'c [syntax::ExprId], span: Span) -> Typed {
        if let Some(module) = self.frame.module.filter(|&module| self.modules[module].has(&name.text)) {
            return self.member(module, name, Some((arguments, span)));
        }
        let (aggregate, in_group) =
            (Callable::find(&AGGREGATES, &name.text), self.grouping.is_some() && self.frame.module.is_none());
        let diagnostic = if let Some(aggregate) = aggregate {
            if in_group {
                return self.aggregate_call(aggregate, name.span, arguments, span);
            }
            let message =
                format!("`{}(...)` totals a group of records, and there is no group here", name.text);
            self.error(Code::E200, name.span, message).help("use it in a node of `type: aggregate`")
        } else {
            let members = self.frame.module.into_iter().flat_map(|module| self.modules[module].names());
            self.error(Code::E203, name.span, format!("unknown function `{}`", name.text)).did_you_mean(
                &name.text,
                members.chain(AGGREGATES.iter().filter(|_| in_group).map(|each| each.name)),
            )
        };
        let owner = self.frame.imports.iter().find(|import| self.modules[import.module].has(&name.text));
        self.fail(match owner {
            Some(import) => {
                diagnostic.help(format!("name its module: `{}.{}(...)`", import.alias, name.text))
            }
            None => self.advise_call(diagnostic, name, arguments, span),
        })
    }
}

/// The literal that another language spells as `name`.
pub(super) fn intended_keyword(name: &syntax::Name) -> Option<&'static str> {
    let words = [("true", "true"), ("false", "false"), ("null", "null"), ("now", "now"), ("none", "null")];
    words
        .into_iter()
        .find(|(theirs, _)| !name.quoted && theirs.eq_ignore_ascii_case(&name.text))
        .map(|(_, ours)| ours)
}
