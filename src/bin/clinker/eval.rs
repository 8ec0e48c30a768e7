//! `clinker eval`.

use std::path::Path;
use std::sync::Arc;

use clinker_columns::error::{Result, RunError, Status};
use clinker_compiler::{Options, SingleProgram};
use clinker_engine::nodes::transform::run_on_record;
use clinker_formats::json_writer::ndjson_line;
use clinker_plan::sink::Nulls;
use clinker_plan::{Field, Map, Schema, Type, Value};
use clinker_semantics::convert;

use crate::args::Eval;
use crate::output;

pub fn eval(args: &Eval) -> Result<Status> {
    let record = record(args)?;
    let field = |(name, value): (&clinker_plan::Name, &Value)| {
        let ty = if value.is_null() { Type::Any } else { value.ty() };
        Field { name: name.clone(), ty, nullable: true, hidden: false }
    };
    let input = Schema { fields: record.iter().map(field).collect(), open: false };
    let (path, text) = match &args.file {
        Some(file) => (file.as_path(), None),
        None => (Path::new("<inline>"), Some(args.lines.join("\n"))),
    };
    let options =
        Options { rules_path: args.rules_path.clone(), allow_absolute_paths: true, ..Options::default() };
    let SingleProgram { transform, output, emitted } =
        match clinker_compiler::compile_program(path, text.as_deref(), &input, options) {
            Ok(program) => program,
            Err(diagnostics) => {
                output::diagnostics(&diagnostics);
                return Ok(Status::Config);
            }
        };
    let (schema, mut lines) = (Arc::new(output), Vec::new());
    for values in
        run_on_record(&transform, schema.clone(), record.into_values().collect(), args.log.log_level)?
    {
        let fields: Vec<_> = emitted
            .iter()
            .map(|&slot| (schema.field(slot).name.clone(), values[slot.index()].clone()))
            .collect();
        lines.extend(ndjson_line(&fields, Nulls::Preserve).map_err(|fault| {
            RunError::data(format!("cannot print `{}`: {}", fault.column, fault.problem.cause))
                .help(fault.problem.help)
        })?);
    }
    output::stdout(String::from_utf8_lossy(&lines)).map(|()| Status::Success)
}

fn record(args: &Eval) -> Result<Map> {
    match args.record.as_deref().map(convert::json::parse) {
        None => {
            Ok(args.fields.iter().map(|(name, text)| (name.as_str().into(), field_value(text))).collect())
        }
        Some(Ok(Value::Map(record))) => Ok(Arc::unwrap_or_clone(record)),
        Some(Ok(_)) => {
            Err(RunError::config("--record must be a JSON object").help(r#"for example `{"qty": 3}`"#))
        }
        Some(Err(cause)) => Err(RunError::config(format!("--record is not valid JSON: {cause}"))),
    }
}

fn field_value(text: &str) -> Value {
    let is_float = text.contains('.')
        && text.trim_start_matches(['-', '+']).chars().all(|each| matches!(each, '0'..='9' | '.'));
    match text {
        _ if let Ok(int) = text.parse() => Value::Int(int),
        _ if is_float && let Ok(float) = text.parse() => Value::Float(float),
        _ if let Ok(flag) = text.parse() => Value::Bool(flag),
        "null" => Value::Null,
        _ => text.into(),
    }
}
