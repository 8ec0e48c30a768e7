//! A transform: a CXL program, with its validations, log events and variables.

pub mod log;
pub mod validations;
pub mod window;

use std::sync::Arc;

use clinker_plan::expr::{Action, Arena, Expr, Statement};
use clinker_plan::node::Transform;
use clinker_plan::operators::Window;
use clinker_plan::{Name, NodeKind, Schema};

use super::variables::{DECLARATION, declarations};
use super::{INPUT, config_key};
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::cxl;
use crate::diagnostic::Code;
use crate::model::{Check, Lowered, Stream, sealing};

pub const KIND: Variant = Variant {
    name: "transform",
    doc: "Runs a CXL program on each record.",
    keys: &[&[INPUT, config_key(Shape::Record(&[CONFIG]), "The program and its settings.").required()]],
};

pub const MAX_EXPANSION: &str = "10000";

keys! { pub CONFIG:
    cxl: Cxl, required, "The program. An empty one passes records on.";
    max_expansion: Shape::COUNT, default(MAX_EXPANSION),
        "The most records that `emit each` may make from one.";
    validations: List(&Record(&[validations::VALIDATION])), "Tests of each record that the program produces.";
    log: List(&Record(&[log::EVENT])), "Lines to print on standard error.";
    declares: List(&DECLARATION), "The variables that this transform alone writes.";
    phase: Word(&["runtime", "init"]), default("runtime"),
        "An `init` transform ends before its variables are read, by any node.";
    batch_size: Shape::POSITIVE, "A hint, with no effect.";
    ..Key::refused("log_rule", Code::E506, "it is retired; list the events under `log`");
    analytic_window: Record(&[window::WINDOW]), "The partitions that `$window` functions look at.";
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>) -> Lowered {
    let input = check.input();
    let schema = input.map(|input| &*input.schema);
    let declares = declarations(config, &mut check.report).into_iter();
    let declares: Vec<_> = declares.map(|(declared, _)| declared.under(check.globals.prefix())).collect();
    let at = config.get(CONFIG::cxl).loc();
    let text = config.get(CONFIG::cxl).text().map(|text| cxl::Text {
        text,
        at: &at,
        input: schema,
        facts: check.input_facts(),
        declares: &declares,
    });
    let window = config.get(CONFIG::analytic_window).given().map(|window| window::lower(check, window));
    let partitions = window.as_ref().map(|_| check.inputs.len().saturating_sub(1));
    let (mut checked, calls) = text.and_then(|text| cxl::windowed_program(check, text, partitions)).unzip();
    let validations = validations::lower(
        check,
        config.get(CONFIG::validations),
        checked.as_mut().map(|checked| (&checked.output, &mut checked.facts[..])),
        &declares,
    );
    let log = log::lower(check, config.get(CONFIG::log), schema, &declares);
    let Some((checked, input)) = checked.zip(input) else { return Lowered::default() };
    if check.globals.body.is_some() {
        sealing::warn_of_overwrites(&input.schema, &mut check.report);
    }

    let mut multiple_aliases = input.multiple_aliases.clone();
    if let Some(program) = &checked.program {
        add_aliases(&program.statements, &program.arena, input, &checked.output, &mut multiple_aliases);
    }
    let new_columns = checked.output.fields[input.schema.fields.len()..].iter().map(|field| {
        if field.hidden { check.globals.hidden_default(&field.name) } else { clinker_plan::Value::Null }
    });
    let transform = || {
        Some(Transform {
            new_columns: new_columns.collect(),
            program: checked.program?,
            max_expansion: config.get(CONFIG::max_expansion).count()?,
            declares: declares
                .iter()
                .filter_map(|declared| Some((declared.scope.lasting()?, declared.variable.clone())))
                .collect(),
            validations: validations?,
            log: log?,
            window: window.map_or(Some(None), |window| Some(Some(Window { calls: calls?, ..window? })))?,
        })
    };
    let kind = transform().map(|transform| NodeKind::Transform(Box::new(transform)));
    let stream = Stream {
        schema: Arc::new(checked.output),
        facts: checked.facts.into(),
        emitted: checked.emitted,
        multiple_aliases,
        ..Stream::clone(input)
    };
    Lowered { kind, stream: Some(Arc::new(stream)), ..Lowered::default() }
}

/// Adds the name of each column that `statements` set to a `multiple` column as it stands.
fn add_aliases(
    statements: &[Statement],
    arena: &Arena,
    input: &Stream,
    output: &Schema,
    aliases: &mut Vec<Name>,
) {
    for statement in statements {
        match &statement.action {
            Action::Each { body, .. } => add_aliases(body, arena, input, output, aliases),
            Action::Emit(slot, value) => {
                let is_copy = match arena[*value] {
                    Expr::Column(from) => {
                        input.schema.fields.get(from.index()).is_some_and(|field| input.is_multiple(field))
                    }
                    Expr::Emitted(from) => aliases.contains(&output.field(from).name),
                    _ => false,
                };
                aliases.extend(is_copy.then(|| output.field(*slot).name.clone()));
            }
            _ => {}
        }
    }
}
