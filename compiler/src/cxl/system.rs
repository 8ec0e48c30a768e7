//! The `$` namespaces: system values and variables.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::expr::{Action, Expr, Scope, Site, Statement, Step, System, has_block};
use clinker_plan::{Builtin, Type, Value, Variable, hidden};

use super::checker::{Checker, Typed, a};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::VariableScope::{self, Pipeline, Source};
use crate::model::{Meaning, Need, ScopedVariable, own_name};

/// Each built-in member. One with no `System` is always null.
pub(crate) const BUILT_IN: [(VariableScope, &str, Type, Option<System>); 21] = [
    (Pipeline, "name", Type::String, Some(System::PipelineName)),
    (Pipeline, "execution_id", Type::String, Some(System::ExecutionId)),
    (Pipeline, "batch_id", Type::String, Some(System::BatchId)),
    (Pipeline, "start_time", Type::DateTime, Some(System::StartTime)),
    (Pipeline, "total_count", Type::Int, Some(System::TotalCount)),
    (Pipeline, "ok_count", Type::Int, Some(System::OkCount)),
    (Pipeline, "dlq_count", Type::Int, Some(System::DeadLetterCount)),
    (Pipeline, "filtered_count", Type::Int, Some(System::FilteredCount)),
    (Pipeline, "distinct_count", Type::Int, Some(System::DistinctCount)),
    (Pipeline, "source_file", Type::String, Some(System::SourceFile)),
    (Pipeline, "source_row", Type::Int, Some(System::SourceRow)),
    (Source, "name", Type::String, Some(System::SourceName)),
    (Source, "file", Type::String, Some(System::SourceFile)),
    (Source, "path", Type::String, Some(System::SourceFile)),
    (Source, "row", Type::Int, Some(System::SourceRow)),
    (Source, "count", Type::Int, None),
    (Source, "batch", Type::String, Some(System::SourceBatch)),
    (Source, "size", Type::Int, Some(System::SourceSize)),
    (Source, "modified", Type::DateTime, Some(System::SourceModified)),
    (Source, "ingestion_timestamp", Type::DateTime, Some(System::StartTime)),
    (Source, "event_time", Type::DateTime, None),
];

/// Whether a pipeline may declare a variable in the place of this built-in member, as it could before there was one.
pub(crate) fn gives_way(scope: VariableScope, name: &str) -> bool {
    scope == Source && matches!(name, "size" | "modified")
}

/// Whether `name` is a built-in member of `$scope`.
pub(crate) fn is_built_in(scope: VariableScope, name: &str) -> bool {
    BUILT_IN.iter().any(|member| (member.0, member.1) == (scope, name))
}

fn scope_of(namespace: &syntax::Name) -> Option<VariableScope> {
    VariableScope::ALL.into_iter().find(|scope| *scope.name() == *namespace.text)
}

impl<'c> Checker<'c, '_> {
    /// What `$namespace` and the first of `steps` stand for, and how many of the steps that takes.
    pub fn system(&mut self, namespace: &'c syntax::Name, steps: &'c [syntax::Step]) -> (Typed, usize) {
        let (typed, taken) = match (&*namespace.text, steps) {
            ("window", [_, ..]) => return self.window(namespace.span, steps),
            ("secrets", [syntax::Step::Field(name), ..]) => {
                (self.exposed_secret(namespace.span.to(name.span)), 1)
            }
            ("doc", [syntax::Step::Field(section), syntax::Step::Field(field), rest @ ..]) => {
                (self.section_field(section, field, rest), 2)
            }
            ("source", [syntax::Step::Field(input), syntax::Step::Field(name), ..])
                if self.check.globals.node_names.contains_key(&*input.text)
                    || !is_built_in(Source, &input.text) =>
            {
                (self.input_variable(input, name), 2)
            }
            (other, [syntax::Step::Field(name), ..]) if other != "doc" => {
                (self.system_member(namespace, name), 1)
            }
            (other, _) => {
                let form = if other == "doc" { "SECTION.FIELD" } else { "NAME" };
                let diagnostic =
                    self.error(Code::E202, namespace.span, format!("`${other}` is not a value by itself"));
                (self.fail(diagnostic.help(format!("write `${other}.{form}`"))), steps.len())
            }
        };
        if let Some(syntax::Step::Field(name)) = steps[..taken].last() {
            let meaning = Meaning::System { namespace: (*namespace.text).into(), name: (*name.text).into() };
            self.mention(name.span, meaning, typed.ty);
        }
        (typed, taken)
    }

    fn system_member(&mut self, namespace: &syntax::Name, name: &syntax::Name) -> Typed {
        let (globals, span) = (self.check.globals, namespace.span.to(name.span));
        let (mut known, mut help): (Vec<&str>, _) = (Vec::new(), None);
        match (&*namespace.text, scope_of(namespace)) {
            ("source", _)
                if &*name.text == "event_time"
                    && let Some(slot) = self.input.find_hidden(hidden::EVENT_TIME) =>
            {
                return self.add(Expr::Column(slot), Type::DateTime);
            }
            ("meta", _) => {
                let audit = self.input.slots().filter(|(_, field)| field.hidden);
                for (slot, field) in audit {
                    match field.name.strip_prefix(hidden::AUDIT_PREFIX) {
                        Some(own) if *own == *name.text => return self.add(Expr::Column(slot), field.ty),
                        other => known.extend(other),
                    }
                }
                help = Some(
                    "`$meta` describes the nearest reshape upstream, with no aggregate or combine between",
                );
            }
            (_, Some(scope)) => {
                let built_in = BUILT_IN.into_iter().filter(|member| member.0 == scope);
                if let Some(variable) = self.declared(scope).find(|each| own_name(each) == &*name.text) {
                    return self.variable(scope, variable, span);
                }
                if let Some(diagnostic) = self.withheld(scope, name) {
                    return self.fail(diagnostic);
                }
                if let Some((.., ty, system)) = built_in.clone().find(|member| *member.1 == *name.text) {
                    return self.add(system.map_or(Expr::Literal(Value::Null), Expr::System), ty);
                }
                known.extend(built_in.map(|member| member.1).chain(self.declared(scope).map(own_name)));
                help = Some("a variable of your own goes under `declares`, in the transform that writes it");
            }
            ("vars", _) => {
                if let Some(var) = globals.vars.iter().find(|var| *var.name == *name.text) {
                    return self.add(Expr::System(System::Var(var.name.clone())), var.ty);
                }
                known.extend(globals.vars.iter().map(|var| &*var.name));
                help = Some(match globals.body {
                    Some(_) => {
                        "a body cannot read `$vars`: pass the value as a parameter, and read `$config.NAME`"
                    }
                    None => "declare it under `pipeline.vars`",
                });
            }
            ("config", _) if let Some(body) = &globals.body => {
                if let Some(parameter) = body.parameters.iter().find(|each| *each.name == *name.text) {
                    return self.add(Expr::Literal(parameter.default.clone()), parameter.ty);
                }
                known.extend(body.parameters.iter().map(|each| &*each.name));
                help = Some("declare it under `_compose.config_schema`");
            }
            ("config", _) => help = Some("`$config` holds a composition's parameters, inside its body only"),
            _ => {}
        }
        // A module may serve pipelines that declare more than this one does.
        if self.calls.is_precheck() {
            return self.unknown();
        }
        let diagnostic =
            self.error(Code::E203, name.span, format!("unknown name `${}.{}`", namespace.text, name.text));
        let mut diagnostic = diagnostic.here("not found").choices(&name.text, "the names here are", known);
        diagnostic.help.extend(help.map(str::to_owned));
        self.fail(diagnostic)
    }

    fn declared(&self, scope: VariableScope) -> impl Iterator<Item = &'c Variable> + use<'c> {
        let declared = self.check.globals.declared.iter();
        declared.filter(move |declared| declared.scope == scope).map(|declared| &declared.variable)
    }

    /// The mistake, if `name` is a caller's variable that this body has not asked for.
    fn withheld(&self, scope: VariableScope, name: &syntax::Name) -> Option<Diagnostic<Loc>> {
        let body = self.check.globals.body.as_ref().filter(|_| !self.calls.is_precheck())?;
        let is_it = |each: &&ScopedVariable| each.scope == scope && own_name(&each.variable) == &*name.text;
        let (ty, scope, text) = (body.withheld.iter().find(is_it)?.variable.ty, scope.name(), &name.text);
        let message = format!("`${scope}.{text}` is a caller's variable, which `scoped_vars` does not list");
        let help =
            format!("add it under `_compose`: `scoped_vars: {{ {scope}: {{ {text}: {{ type: {ty} }} }} }}`");
        Some(self.error(Code::E173, name.span, message).help(help))
    }

    fn variable(&mut self, scope: VariableScope, variable: &Variable, span: Span) -> Typed {
        self.need(Need::Variable(scope, variable.name.clone()), span);
        let is_own = self.declares.iter().any(|own| own.scope == scope && own.variable.name == variable.name);
        let column = scope.column(&variable.name).and_then(|column| self.input.find_hidden(&column));
        let expr = match (scope.lasting().filter(|_| is_own || !scope.travels()), column) {
            (Some(scope), _) => Expr::System(System::Variable(scope, variable.name.clone())),
            (None, Some(slot)) if !is_own => Expr::Column(slot),
            // Only nodes downstream see the write.
            (None, _) => Expr::Literal(variable.default.clone()),
        };
        self.add(expr, variable.ty)
    }

    /// Wherever `statements` yield a record, copies each of the node's `document` variables into its hidden column.
    pub fn capture_document_variables(&mut self, statements: &mut Vec<Statement>) {
        if has_block(statements) {
            for statement in statements {
                if let Action::Each { body, .. } = &mut statement.action {
                    self.capture_document_variables(body);
                }
            }
            return;
        }
        let declares = self.declares;
        for own in declares.iter().filter(|own| own.scope == VariableScope::Document) {
            let read = Expr::System(System::Variable(Scope::Document, own.variable.name.clone()));
            let (value, slot) =
                (self.add(read, own.variable.ty), own.column().and_then(|name| self.output.hidden(&name)));
            let site = Site::default();
            statements.extend(slot.map(|slot| Statement { action: Action::Emit(slot, value.id), site }));
        }
    }

    /// `$source.INPUT.NAME`.
    fn input_variable(&mut self, input: &syntax::Name, name: &syntax::Name) -> Typed {
        let Some(variable) = self.declared(Source).find(|each| own_name(each) == &*name.text) else {
            if let Some(diagnostic) = self.withheld(Source, name) {
                return self.fail(diagnostic);
            }
            let message = format!("unknown name `$source.{}.{}`", input.text, name.text);
            let diagnostic = self.error(Code::E203, name.span, message).here("no declared `source` variable");
            return self.fail(diagnostic.choices(
                &name.text,
                "those declared are",
                self.declared(Source).map(own_name),
            ));
        };
        let (node, name) = (clinker_plan::Name::from(&*input.text), variable.name.clone());
        self.need(Need::InputVariable { input: node.clone(), name: name.clone() }, input.span);
        let input = self.check.globals.node_names.get(&node).cloned().unwrap_or(node);
        self.add(Expr::System(System::InputVariable { input, name }), variable.ty)
    }

    /// `emit $scope.name = value`.
    pub fn assign(
        &mut self,
        namespace: &syntax::Name,
        name: &syntax::Name,
        value: syntax::ExprId,
    ) -> Option<Action> {
        let (typed, shown) = (self.expression(value), format!("`${}.{}`", namespace.text, name.text));
        let Some(scope) = scope_of(namespace) else {
            let diagnostic = self.error(Code::E202, namespace.span, format!("{shown} cannot be written"));
            self.report(diagnostic.help(
                "`emit` writes columns, and variables of `$pipeline`, `$source`, `$document` and `$record`",
            ));
            return None;
        };
        let own = self.declares.iter().filter(|own| own.scope == scope).map(|own| &own.variable);
        let Some(variable) = own.clone().find(|variable| own_name(variable) == &*name.text) else {
            let diagnostic = self.error(
                Code::E203,
                name.span,
                format!("{shown} is written, but this transform does not declare it"),
            );
            let help = match is_built_in(scope, &name.text) {
                true => "it is built in, and can only be read".to_owned(),
                false => format!(
                    "a variable's one writer lists it: `declares: [{{ name: {}, scope: {}, type: ... }}]`",
                    name.text,
                    scope.name()
                ),
            };
            self.report(diagnostic.did_you_mean(&name.text, own.map(own_name)).help(help));
            return None;
        };
        self.mention(
            name.span,
            Meaning::System { namespace: scope.name().into(), name: own_name(variable).into() },
            variable.ty,
        );
        let converted =
            |method| Expr::Chain { first: typed.id, steps: vec![Step::Method(method, Vec::new())] };
        let written = match (typed.ty, variable.ty) {
            (Type::String | Type::Any, Type::Date) => self.add(converted(Builtin::ToDate), variable.ty),
            (Type::String | Type::Any, Type::DateTime) => {
                self.add(converted(Builtin::ToDateTime), variable.ty)
            }
            (Type::String | Type::Any, Type::Timestamp) => {
                self.add(converted(Builtin::ToTimestamp), variable.ty)
            }
            (Type::String | Type::Any, Type::Time) => self.add(converted(Builtin::ToTime), variable.ty),
            (found, wanted) if found.unify(wanted).is_some() => typed,
            (found, wanted) => {
                let span = self.frame.tree.span(value);
                let message =
                    format!("{shown} is {}, but {} is {}", a(wanted), self.describe(span), a(found));
                self.fail(self.advise_conversion(
                    self.error(Code::E200, span, message).here(a(found)),
                    (span, found),
                    wanted,
                ))
            }
        };
        Some(match scope.lasting() {
            Some(scope) => Action::Assign(scope, variable.name.clone(), written.id),
            None => Action::Emit(self.output.hidden(&scope.column(&variable.name)?)?, written.id),
        })
    }
}
