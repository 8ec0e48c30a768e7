//! `$doc.section.field`.

use clinker_grammar::cxl::{self as syntax, Step};
use clinker_plan::Type;
use clinker_plan::expr::{Expr, System};

use super::checker::{Checker, Typed};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Need, SectionFacts, distinct};

impl Checker<'_, '_> {
    /// Checks `$doc.section.field`. `rest` has the steps after the field.
    pub fn section_field(&mut self, section: &syntax::Name, field: &syntax::Name, rest: &[Step]) -> Typed {
        self.require_literal_indexes(rest);
        let inputs = self.check.inputs.iter().flatten();
        let sections = inputs.clone().flat_map(|input| input.sections());
        let named: Vec<_> = sections.clone().filter(|own| *own.name == *section.text).collect();
        let types: Vec<Type> = named.iter().filter_map(|own| own.field(&field.text)).collect();
        let codes = inputs.flat_map(|input| &input.sources).map(|source| source.provided.unknown);
        // A module may serve pipelines that have more sections than this one.
        if types.is_empty()
            && !self.calls.is_precheck()
            && let Some(code) = codes.collect::<Option<Vec<_>>>().and_then(|codes| codes.into_iter().min())
        {
            return self.fail(match named.is_empty() {
                true => self.unknown_section(code, section, sections.collect()),
                false => self.unknown_field(code, section, field, &named),
            });
        }
        self.need(Need::Section((*section.text).into()), section.span);
        let ty = if types.is_empty() { Type::Any } else { Type::common(types) };
        self.add(
            Expr::System(System::Doc { section: (*section.text).into(), field: (*field.text).into() }),
            ty,
        )
    }

    fn require_literal_indexes(&mut self, rest: &[Step]) {
        let tree = self.frame.tree;
        for step in rest.iter().take_while(|step| !matches!(step, Step::Method(..))) {
            let Step::Index(index, _) = *step else { continue };
            let unsigned = if let syntax::Expr::Negate(operand) = tree[index] { operand } else { index };
            if !matches!(tree[unsigned], syntax::Expr::Int(_) | syntax::Expr::String(_)) {
                let diagnostic =
                    self.error(Code::E340, tree.span(index), "an index of a `$doc` path must be a literal");
                self.report(
                    diagnostic
                        .help("bind the path first, as in `let bins = $doc.lot.bins`, and index that name"),
                );
            }
        }
    }

    fn unknown_section(
        &self,
        code: Code,
        section: &syntax::Name,
        known: Vec<&SectionFacts>,
    ) -> Diagnostic<Loc> {
        self.error(code, section.span, format!("`$doc` has no section `{}`", section.text))
            .here("no such section")
            .choices(&section.text, "the sections are", distinct(known.iter().map(|own| &*own.name)))
            .help("a source declares its sections under `envelope.sections`")
    }

    fn unknown_field(
        &self,
        code: Code,
        section: &syntax::Name,
        field: &syntax::Name,
        named: &[&SectionFacts],
    ) -> Diagnostic<Loc> {
        let names: Vec<_> = named.iter().flat_map(|own| own.field_names()).collect();
        self.error(code, field.span, format!("the section `{}` has no field `{}`", section.text, field.text))
            .here("no such field")
            .choices(&field.text, "its fields are", distinct(names.iter().map(|name| &**name)))
            .help("a declared section has the `fields` that it lists; any other, the positions that a record has")
    }
}
