//! Checks a program that stands alone, outside any pipeline.

use std::path::Path;

use clinker_grammar::Span;
use clinker_plan::expr::Expression;
use clinker_plan::node::Transform;
use clinker_plan::{Schema, Slot, Value, Variable};

use super::locate::locate;
use crate::db::{self, Database, Options};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Check, Globals, Report};
use crate::nodes::transform;
use crate::{cxl, pipeline};

/// A CXL program as a transform, with its output columns and those that it emits.
pub struct SingleProgram {
    pub transform: Transform,
    pub output: Schema,
    pub emitted: Vec<Slot>,
}

/// Checks `text`, or else the file at `path`, as a program over `input`.
pub fn compile_program(
    path: &Path,
    text: Option<&str>,
    input: &Schema,
    options: Options,
) -> Result<SingleProgram, Vec<Diagnostic>> {
    let mut db = Database::default();
    text.inspect(|text| db.set_file(path, text.as_bytes()));
    let (unit, mut report) = (db.unit(path, options), Report::default());
    let (decoded, at) =
        (db::text(&db, unit.file(&db)), Loc::Text { file: path.into(), span: Span::default() });
    if let Some((_, cause)) = &decoded.fault {
        report.add(Diagnostic::new(Code::E500, at, format!("cannot read `{}`: {cause}", path.display())));
        return Err(locate(&db, unit, &report));
    }
    let globals =
        Globals { rules_root: pipeline::rules_root(&db, unit, None, &mut report), ..Globals::default() };
    let mut check =
        Check { db: &db, unit, globals: &globals, name: "eval", inputs: &[], placeholders: &[], report };
    let text =
        cxl::Text { text: &decoded.source.text, at: &at, input: Some(input), facts: &[], declares: &[] };
    match cxl::program(&mut check, text) {
        Some(cxl::CheckedProgram { program: Some(program), output, emitted, .. })
            if !check.report.diagnostics.iter().any(Diagnostic::is_error) =>
        {
            let transform = Transform {
                program,
                new_columns: vec![Value::Null; output.fields.len() - input.fields.len()],
                max_expansion: transform::MAX_EXPANSION.parse().expect("the default is a number"),
                declares: Vec::new(),
                validations: Vec::new(),
                log: Vec::new(),
                window: None,
            };
            Ok(SingleProgram { transform, output, emitted })
        }
        _ => Err(locate(&db, unit, &check.report)),
    }
}

/// Checks `text` as a condition on records of `input`, in a pipeline that has `vars`. Messages call the text `name`.
pub fn compile_condition(
    name: &str,
    text: &str,
    input: &Schema,
    vars: &[Variable],
) -> Result<Expression, Vec<Diagnostic>> {
    let (mut db, path) = (Database::default(), Path::new(name));
    db.set_file(path, text.as_bytes());
    let (unit, at) =
        (db.unit(path, Options::default()), Loc::Text { file: path.into(), span: Span::default() });
    let globals = Globals { vars: vars.to_vec(), rules_root: "rules".into(), ..Globals::default() };
    let mut check = Check {
        db: &db,
        unit,
        globals: &globals,
        name,
        inputs: &[],
        placeholders: &[],
        report: Report::default(),
    };
    let text = cxl::Text { text, at: &at, input: Some(input), facts: &[], declares: &[] };
    let condition = cxl::condition(&mut check, text, Code::E202);
    condition.filter(|_| check.is_sound_since(0)).ok_or_else(|| locate(&db, unit, &check.report))
}
