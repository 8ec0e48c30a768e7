//! A `let`, a `use`, a variable, a window or a new column that nothing reads.

use clinker_grammar::Span;
use clinker_grammar::yaml::Item;
use clinker_plan::NodeKind;
use clinker_plan::expr::{Action, Expr};

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::liveness::unused_columns;
use crate::lints::{Finding, Lint, Node, Pass, Pipeline, Text};
use crate::model::{Meaning, VertexKind};
use crate::nodes::transform;
use crate::pipeline::ROOT;
use crate::pipeline::settings::PIPELINE;

pub const LINT: Lint = Lint {
    code: Code::W922,
    explanation: EXPLANATION,
    passes: &[
        Pass::Text(lets),
        Pass::Text(imports),
        Pass::Node(VertexKind::Transform, window),
        Pass::Pipeline(variables),
        Pass::Pipeline(columns),
    ],
};

const EXPLANATION: &str = r#"
A `let`, a `use`, an entry of `pipeline.vars` or an `analytic_window` is never read, or a new column is neither read nor
written. Often a later statement reads the wrong name. Remove it or, to keep it, start its name with `_`. `check --fix`
removes an unused `use`.

```diff in=transform
 cxl: |
   let tax = amount * 0.19
-  emit total = amount
+  emit total = amount + tax
```
"#;

const REMOVE: &str = "remove it or, to keep it, start its name with `_`";

fn lets(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    let mut is_read = vec![false; text.arena.locals as usize];
    for expr in &text.arena.exprs {
        if let Expr::Local(local) = expr {
            is_read[local.0 as usize] = true;
        }
    }
    let unread = text.statements.iter().filter_map(|statement| match (&statement.action, &statement.name) {
        (Action::Let(local, _), Some((name, span)))
            if !is_read[local.0 as usize] && !name.starts_with('_') =>
        {
            let at = text.at.within(*span);
            let warning = Diagnostic::new(
                LINT.code,
                at.clone(),
                format!("nothing reads `{name}`, so it reaches no output"),
            );
            Some(warning.suggest(REMOVE, at, format!("_{name}")))
        }
        _ => None,
    });
    unread.collect()
}

fn imports(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    let is_kept = |span: Span| {
        text.text[span.range()].rsplit([' ', '.']).next().is_some_and(|alias| alias.starts_with('_'))
    };
    let warn = |&(span, _): &(Span, bool)| {
        // The next character is put back, so that it takes the statement's place and indentation.
        let rest = text.text[span.end as usize..].trim_start();
        let next = &rest[..rest.ceil_char_boundary(1)];
        let end = if next.is_empty() { span.end as usize } else { text.text.len() - rest.len() + next.len() };
        let message = format!("nothing uses the module of `{}`", &text.text[span.range()]);
        let removed = text.at.within(Span::new(span.start as usize, end));
        Diagnostic::new(LINT.code, text.at.within(span), message).fix("remove the statement", removed, next)
    };
    text.imports.iter().filter(|&&(span, is_used)| !is_used && !is_kept(span)).map(warn).collect()
}

fn window(node: &Node<'_>) -> Vec<Diagnostic<Loc>> {
    let NodeKind::Transform(lowered) = node.kind else { return Vec::new() };
    let unused = lowered.window.iter().filter(|window| window.calls.is_empty()).map(|_| {
        let message = "the program calls no `$window` function, so the window changes no value";
        let warning =
            node.config().get(transform::CONFIG::analytic_window).key_diagnostic(LINT.code, message);
        warning.help("call one, such as `$window.sum(COLUMN)`, or remove `analytic_window`")
    });
    unused.collect()
}

fn variables(pipeline: &Pipeline<'_>) -> Vec<Finding> {
    let is_in_cxl = |name: &str| {
        pipeline.graph.reports().flat_map(|(_, report)| &report.mentions).any(|mention| {
            matches!(&mention.meaning, Meaning::System { namespace, name: own } if **namespace == *"vars" && **own == *name)
        })
    };
    // A path has it as `{vars.NAME}`, and SQL as `:NAME`.
    let is_in_setting = |name: &str| {
        pipeline.root.own_items().iter().any(|item| {
            let Item::Scalar(scalar) = item else { return false };
            scalar.text.match_indices(name).any(|(start, _)| {
                let (before, after) = (&scalar.text[..start], &scalar.text[start + name.len()..]);
                (before.ends_with("{vars.") || before.ends_with(':'))
                    && !after.starts_with(|next: char| next.is_alphanumeric() || next == '_')
            })
        })
    };
    let unused = pipeline.root.get(ROOT::pipeline).get(PIPELINE::vars).pairs().filter_map(|(key, _)| {
        let name = key
            .raw_text()
            .filter(|name| !name.starts_with('_') && !is_in_cxl(name) && !is_in_setting(name))?;
        let message = format!("nothing reads the variable `{name}`, so its value changes no output");
        Some((
            None,
            key.diagnostic(LINT.code, message).help(format!("read it as `$vars.{name}`, or {REMOVE}")),
        ))
    });
    unused.collect()
}

fn columns(pipeline: &Pipeline<'_>) -> Vec<Finding> {
    let unused = unused_columns(pipeline).into_iter().filter(|(_, name, _)| !name.starts_with('_'));
    let warn = unused.map(|(id, name, at)| {
        let message = format!("nothing reads the column `{name}`, and no sink writes it");
        (Some(id), Diagnostic::new(LINT.code, at.clone(), message).help(REMOVE))
    });
    warn.collect()
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        cxl("let a = 1\nlet _b = 2\nlet c = 0.5\nemit d = net * c", "W922 a -> _a");
        sink(
            "emit a = 1 emit b = 2 emit c = b emit _d = 3",
            "type: csv, path: o.csv, exclude: [a, b, _d]",
            "W922 a",
        );
        sink("emit a = 1", "type: csv, path: o.csv, exclude: [a], sort_order: [a]", "");
        sink("emit a = 1", "type: csv, path: o.csv, partition_by: [a]", "");
        sink("emit a = 1", "type: csv, path: o.csv, mapping: [{ b: a }], partition_by: [b]", "");
        let keys = "type: transform, name: keys, input: rows, config: { cxl: emit a = id emit b = 2 }";
        let checks = "checks: [{ references: { columns: [id], node: keys, node_columns: [a] } }]";
        let out =
            format!("type: sink, name: out, input: rows, config: {{ type: csv, path: o.csv, {checks} }}");
        nodes(&[keys, &out], "W922 b");
        let out = "type: sink, name: out, input: rows, config: { type: csv, path: '{vars.one}.csv' }";
        nodes_under("pipeline: { name: p, vars: { one: 1, on: 2 } }", &[out], "W922 on");
        let table = "type: database, url: 'sqlite:a.db', table: t, primary_keys: [id]";
        sink("emit a = true emit b = 1", &format!("{table}, exclude: [a, b], delete_when: a"), "W922 b");
        let out = format!(
            "type: sink, name: out, config: {{ {table}, after_sql: 'DELETE FROM t WHERE id < :one' }}"
        );
        nodes_under("pipeline: { name: p, vars: { one: 1, on: 2 } }", &[&out], "W922 on");
        let first = "type: transform, name: first, input: rows, config: { cxl: emit a = 1 emit b = 2 }";
        nodes(
            &[
                first,
                "type: aggregate, name: step, input: first, config: { group_by: [a], cxl: emit n = count() }",
            ],
            "W922 b",
        );
        nodes(
            &[
                "type: transform, name: step, input: rows, config: { cxl: '', analytic_window: { group_by: [id] } }",
            ],
            "W922 analytic_window",
        );
        let step = "type: transform, name: step, input: rows, config: { cxl: emit a = $vars.one }";
        nodes_under("pipeline: { name: p, vars: { one: 1, two: 2 } }", &[step], "W922 two");
        let step = "\n  - type: transform\n    name: step\n    input: rows\n    config:\n      cxl: |\n        use tax\n        use tax as t\n        emit a = t.rate";
        let main = text(
            "pipeline: { name: p }",
            &format!("{step}\n  - {{ type: sink, name: out, config: {{ type: console }} }}"),
        );
        files(
            &[("pipeline.yaml", &main), ("rules/tax.cxl", "let rate = 1\nlet other = 2")],
            "W922 use tax -> u",
        );
    }
}
