//! The values of `$vars` and `$secrets`, and of the variables that transforms write.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::FileId;
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_plan::conversion::Conversion;
use clinker_plan::expr::{Expr, Scope, System};
use clinker_plan::{Name, NodeKind, Plan, Value, suggest};
use clinker_semantics::convert::Convert;
use clinker_semantics::text::excerpt;
use foldhash::HashMap;

use super::Options;

/// It has no `Debug`, so that nothing can print a secret.
#[derive(Default)]
pub struct Variables {
    /// Each secret that the plan reads, in order of name. An unset one is empty.
    secrets: BTreeMap<Name, Arc<str>>,
    vars: HashMap<Name, Value>,
    declared: HashMap<(Scope, Name), Declared>,
}

#[derive(Debug)]
struct Declared {
    default: Value,
    /// A `pipeline` variable has no file.
    written: Mutex<HashMap<Option<FileId>, Value>>,
}

impl Variables {
    pub fn new(plan: &Plan, options: &Options) -> Result<Self> {
        let mut vars: HashMap<_, _> =
            plan.vars.iter().map(|var| (var.name.clone(), var.default.clone())).collect();
        for (name, text) in &options.vars {
            let flagged =
                |error: RunError| RunError { message: format!("--var {name}: {}", error.message), ..error };
            vars.insert(name.as_str().into(), Self::convert(plan, name, text).map_err(flagged)?);
        }
        let declarations = plan.nodes.iter().flat_map(|node| match &node.kind {
            NodeKind::Transform(transform) => transform.declares.as_slice(),
            _ => &[],
        });
        let declared = declarations.map(|(scope, variable)| {
            (
                (*scope, variable.name.clone()),
                Declared { default: variable.default.clone(), written: Mutex::default() },
            )
        });
        let expressions =
            plan.nodes.iter().flat_map(|node| node.kind.arenas()).flat_map(|arena| &arena.exprs);
        let secrets = expressions.filter_map(|expr| match expr {
            Expr::System(System::Secret(name)) => {
                Some((name.clone(), options.environment(name).unwrap_or_default().into()))
            }
            _ => None,
        });
        Ok(Self { secrets: secrets.collect(), vars, declared: declared.collect() })
    }

    /// The value of `$secrets.NAME`.
    pub fn secret(&self, name: &str) -> Result<Arc<str>> {
        self.secrets.get(name).filter(|value| !value.is_empty()).cloned().ok_or_else(|| {
            RunError::config(format!(
                "`$secrets.{name}` needs the environment variable `{name}`, which is unset or empty"
            ))
            .code("E615")
            .help("set it for the run; `check` and `compile` do not need it")
        })
    }

    /// Refuses a run that lacks one of its secrets.
    pub fn require_secrets(&self) -> Result<()> {
        self.secrets.keys().try_for_each(|name| self.secret(name).map(drop))
    }

    /// Refuses a run that does not set each variable that has no default.
    pub fn require(plan: &Plan, given: &[(String, String)]) -> Result<()> {
        let unset =
            plan.vars.iter().filter(|var| var.required && given.iter().all(|(name, _)| **name != *var.name));
        let (names, flags): (Vec<_>, Vec<_>) =
            unset.map(|var| (format!("`{}`", var.name), format!("--var {}=VALUE", var.name))).unzip();
        let message = match &names[..] {
            [] => return Ok(()),
            [name] => format!("the variable {name} has no default, and is not set"),
            _ => format!("the variables {} have no default, and are not set", names.join(", ")),
        };
        Err(RunError::config(message)
            .help(format!("pass `{}`; `default: null` makes a variable optional", flags.join(" "))))
    }

    pub fn var(&self, name: &str) -> &Value {
        &self.vars[name]
    }

    /// The latest value. A `source` variable has one for each `file`, and its default for none.
    pub fn get(&self, scope: Scope, name: &Name, file: Option<FileId>) -> Value {
        let variable = &self.declared[&(scope, name.clone())];
        lock(&variable.written)
            .get(&file.filter(|_| scope == Scope::Source))
            .unwrap_or(&variable.default)
            .clone()
    }

    pub fn set(&self, scope: Scope, name: &Name, file: FileId, value: Value) {
        let variable = &self.declared[&(scope, name.clone())];
        lock(&variable.written).insert((scope == Scope::Source).then_some(file), value);
    }

    /// The value that `text` gives the entry `name` of `pipeline.vars`.
    pub fn convert(plan: &Plan, name: &str, text: &str) -> Result<Value> {
        let Some(var) = plan.vars.iter().find(|var| &*var.name == name) else {
            let names: Vec<&str> = plan.vars.iter().map(|var| &*var.name).collect();
            let help = match suggest::nearest(name, names.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None if names.is_empty() => "declare it under `pipeline.vars`".to_owned(),
                None => format!("its variables are: {}", names.join(", ")),
            };
            return Err(RunError::config(format!("the pipeline has no variable `{name}`")).help(help));
        };
        Conversion::to(var.ty).text(text).map_err(|mismatch| {
            RunError::config(format!("`{}` is not a valid {}: {mismatch}", excerpt(text), var.ty))
        })
    }
}
