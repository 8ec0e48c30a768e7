//! Completion inside CXL.

use clinker_grammar::cxl::{self, NAMESPACES, TokenKind};
use clinker_plan::{Builtin, Type};

use super::SymbolClass;
use super::complete::{Choices, Completion, is_word};
use super::hover::method_doc;
use super::index::{Occurrence, Symbol};
use super::view::{CxlText, View, written};
use crate::config::Shape;
use crate::cxl::BUILT_IN;
use crate::db::is_module;
use crate::diagnostic::CURSOR;
use crate::model::callable::{AGGREGATES, Callable, WINDOWS};
use crate::model::{VertexId, VertexKind, spell_literal};

const STATEMENTS: &[&str] = &["emit", "let", "filter", "distinct", "trace", "use"];
const MEMBERS: &[&str] = &["fn", "let", "use"];
const OPERANDS: &[&str] = &["if", "match", "not", "true", "false", "null", "now"];
const JOINERS: &[&str] = &["and", "or", "in", "not in", "is null", "is not null", "then", "else"];

impl View<'_> {
    /// `offset` is the cursor's in the file, and `after` the rest of its line.
    pub(super) fn complete_cxl(self, program: &CxlText, offset: u32, after: &str) -> Option<Choices> {
        let (cursor, (tokens, _)) = (program.text.find(CURSOR)?, cxl::tokens(&program.text));
        let index = tokens.iter().position(|token| token.span.range().contains(&cursor))?;
        let (token, earlier) = (tokens[index], &tokens[..index]);
        let typed = &program.text[token.span.start as usize..cursor];
        let keywords = |words: &[&str]| {
            words.iter().map(|word| Completion::new(word, SymbolClass::Keyword)).collect::<Vec<_>>()
        };
        let namespaces = NAMESPACES.map(|name| Completion::new(&format!("${name}"), SymbolClass::Module));
        let in_import = earlier.iter().rfind(|each| !matches!(each.kind, TokenKind::Name | TokenKind::Dot));
        let in_import = in_import.is_some_and(|each| each.kind == TokenKind::Use) && !token.starts_line;
        let previous = earlier.last().map(|previous| previous.kind);
        let start = earlier.iter().rposition(|each| each.kind.starts_statement()).unwrap_or(0);
        let kinds: Vec<TokenKind> = earlier[start..].iter().map(|each| each.kind).collect();
        let is_before_star =
            matches!(kinds[..], [TokenKind::Emit, TokenKind::Name | TokenKind::QuotedName, TokenKind::Dot]);
        let after_star = match &kinds[..] {
            [TokenKind::Emit, _, TokenKind::Dot, TokenKind::Star, rest @ ..] => Some(rest),
            _ => None,
        };

        let values =
            self.graph.reports().map(|(_, report)| &report.expected_values).find(|values| !values.is_empty());
        let values = values.into_iter().flatten();
        if token.kind == TokenKind::String {
            let (quote, typed) = typed.split_at(1);
            return Some((
                typed.len(),
                values.filter_map(|value| Some(within_quotes(value.as_str()?, quote))).collect(),
            ));
        }

        let mut items = match previous {
            _ if typed.starts_with('$') => namespaces.into(),
            _ if !matches!(token.kind, TokenKind::Name | TokenKind::QuotedName) => return None,
            _ if in_import => self.modules(),
            Some(TokenKind::Let | TokenKind::Fn | TokenKind::As | TokenKind::For) => return None,
            Some(TokenKind::Emit) => {
                let (columns, stars) = (self.columns(program.node?), self.stars(program.node?));
                columns.into_iter().chain(stars).chain(keywords(&["each"])).collect()
            }
            _ if is_before_star && !self.stars(program.node?).is_empty() => keywords(&["*"]),
            _ if matches!(after_star, Some([])) && !token.starts_line => keywords(&["except"]),
            _ if matches!(after_star, Some([TokenKind::Name] | [.., TokenKind::Comma])) => {
                self.columns(program.node?)
            }
            Some(TokenKind::Distinct) if !token.starts_line => keywords(&["by"]),
            Some(TokenKind::Dot) => self.after_dot(program, offset, after)?,
            Some(previous) if previous.ends_expression() && !token.starts_line => keywords(JOINERS),
            _ => {
                let is_statement = token.starts_line
                    && (after_star.is_some() || previous.is_none_or(TokenKind::ends_expression));
                let starters = match is_module(&self.source.path) {
                    _ if !is_statement => &[],
                    true => MEMBERS,
                    false => STATEMENTS,
                };
                let names = self.expected().into_iter().flat_map(|expected| &expected.names);
                let names = names.map(|name| self.name(name, program.node, offset));
                let values = values.map(|value| Completion::new(&spell_literal(value), SymbolClass::Text));
                values
                    .chain(names)
                    .chain(keywords(starters))
                    .chain(keywords(OPERANDS))
                    .chain(namespaces)
                    .collect()
            }
        };

        let is_quoted = token.kind == TokenKind::QuotedName;
        items.retain(|item| !is_quoted || item.kind == SymbolClass::Column);
        for item in items.iter_mut().filter(|item| item.kind == SymbolClass::Column) {
            let is_path = previous != Some(TokenKind::Emit) && item.label.split('.').all(cxl::is_plain_name);
            if is_quoted {
                let closer = if after.contains('`') { "" } else { "`" };
                (item.text, item.filter) =
                    (format!("`{}{closer}", item.label.replace('`', "``")), format!("`{}", item.label));
            } else if !is_path {
                item.text = cxl::spell(&item.label);
            }
        }
        Some((typed.len(), items))
    }

    /// `qualifier.*` for each input of `node`, if that is a combine.
    fn stars(self, node: VertexId) -> Vec<Completion> {
        let is_combine = self.graph[node].kind == VertexKind::Combine;
        let stars = self.find_entry(|entry| {
            let is_input =
                entry.node == Some(node) && matches!(entry.value.shape(), Shape::Map(Shape::Reference));
            let star = |name| Completion::new(&format!("{}.*", cxl::spell(name)), SymbolClass::Module);
            let qualifiers = entry.value.pairs().filter_map(|(key, _)| key.raw_text());
            (is_combine && is_input).then(|| qualifiers.map(star).collect())
        });
        stars.unwrap_or_default()
    }

    fn after_dot(self, program: &CxlText, offset: u32, after: &str) -> Option<Vec<Completion>> {
        let symbol = self.occurrence_at(offset).map(|occurrence| &occurrence.symbol);
        if let Some(&Symbol::Step { receiver, .. }) = symbol {
            return Some(methods(receiver, after.trim_start_matches(is_word).starts_with('(')));
        }
        let expected = self.expected()?;
        if program.text[..program.text.find(CURSOR)?].trim_end_matches(is_word).ends_with("$window.") {
            return Some(WINDOWS.iter().map(call).collect());
        }
        if let Some(Symbol::Variable { namespace, .. }) = symbol {
            let variable = |name: &String| {
                Completion::new(name, SymbolClass::Variable).detail(self.variable_type(namespace, name))
            };
            return Some(expected.names.iter().map(variable).collect());
        }
        // A column's own name may hold the dot.
        let path = &expected.typed[..expected.typed.rfind('.').map_or(0, |dot| dot + 1)];
        let rests = expected.names.iter().filter_map(|name| {
            let Completion { kind, detail, .. } = self.name(name, program.node, offset);
            Some(Completion::new(name.strip_prefix(path)?, kind).detail(detail))
        });
        Some(rests.collect())
    }

    /// The completion for a name that the checker expects, with the kind and the type of its definition.
    fn name(self, name: &str, node: Option<VertexId>, offset: u32) -> Completion {
        let is_it = |each: &&Occurrence| each.defines && each.in_cxl && written(&each.at) == name;
        let mut own = self
            .occurrences()
            .iter()
            .filter(|each| each.at.span.end < offset && (node.is_none() || each.node == node));
        let local = own.clone().filter(is_it).rfind(|each| matches!(each.symbol, Symbol::Local(_)));
        let column = node.and_then(|node| self.column(node, name));
        let member = || {
            self.all_occurrences().iter().filter(is_it).find(|each| matches!(each.symbol, Symbol::Member(_)))
        };
        let (kind, ty) = match (local, column) {
            (Some(local), _) => (SymbolClass::Variable, local.ty),
            (_, Some(column)) => (SymbolClass::Column, Some(column.ty)),
            _ if let Some(emit) = own.rfind(is_it) => (SymbolClass::Column, emit.ty),
            _ if let Some(member) = member() => (self.kind_of(member), member.ty),
            _ if let Some(callable) = Callable::find(&AGGREGATES, name) => return call(callable),
            _ => (SymbolClass::Module, None),
        };
        // The checker knows what the conditions around the cursor have shown.
        let mut narrowed = self.graph.reports().flat_map(|(_, report)| &report.expected_types);
        let narrowed = narrowed.find(|(own, _)| **own == *name).map(|(_, ty)| ty.clone());
        Completion::new(name, kind).detail(narrowed.or(ty.map(|ty| ty.to_string())))
    }

    fn variable_type(self, namespace: &str, name: &str) -> Option<Type> {
        let built_in =
            BUILT_IN.iter().find(|(scope, member, ..)| scope.name() == namespace && *member == name);
        let symbol = Symbol::Variable { namespace: namespace.into(), name: name.into() };
        let declared =
            || self.all_occurrences().iter().filter(|each| each.symbol == symbol).find_map(|each| each.ty);
        declared().or(built_in.map(|(.., ty, _)| *ty))
    }

    /// The modules, and folders of them, beside the one that the cursor's `use` has failed to find.
    fn modules(self) -> Vec<Completion> {
        let sought = self
            .graph
            .reports()
            .flat_map(|(_, report)| &report.files)
            .find(|(name, _)| name.contains(CURSOR));
        let entries =
            sought.and_then(|(_, path)| path.parent()?.read_dir().ok()).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path()).filter(|path| path.is_dir() || is_module(path));
        let mut names: Vec<String> =
            paths.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect();
        names.sort();
        names
            .iter()
            .filter(|name| cxl::is_plain_name(name))
            .map(|name| Completion::new(name, SymbolClass::Module))
            .collect()
    }
}

/// The completion that puts `text` into a string literal that `quote` has opened.
fn within_quotes(text: &str, quote: &str) -> Completion {
    let literal = cxl::quote(text);
    let inside = literal[1..literal.len() - 1].replace('\'', if quote == "'" { "\\'" } else { "'" });
    Completion { text: inside, ..Completion::new(text, SymbolClass::Text) }
}

fn call(callable: &Callable) -> Completion {
    Completion::new(callable.name, SymbolClass::Function).detail(Some(callable)).doc(callable.doc)
}

fn methods(receiver: Type, has_parentheses: bool) -> Vec<Completion> {
    let admitted = Builtin::ALL.iter().filter(|method| method.signature().receiver.admits(receiver));
    let items = admitted.map(|&method| {
        let item = Completion::new(method.name(), SymbolClass::Method)
            .detail(Some(method.signature()))
            .doc(method_doc(method));
        let is_whole = method.signature().parameters.is_empty() && !has_parentheses;
        Completion { text: format!("{}{}", item.label, if is_whole { "()" } else { "" }), ..item }
    });
    items.collect()
}
