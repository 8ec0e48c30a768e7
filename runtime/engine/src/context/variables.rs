//! The values of `$vars` and `$secrets`, and of the variables that transforms write.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use clinker_columns::batch::FileId;
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_plan::analysis::documents::keeps_read_order;
use clinker_plan::conversion::Conversion;
use clinker_plan::expr::{Expr, Scope, System};
use clinker_plan::overlays::StartingValue;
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

/// The records that share one value of a variable: a file and the first row of a message in it, which is 0 for the
/// whole file. A `pipeline` variable has none.
pub type Sharers = Option<(FileId, u64)>;

#[derive(Debug, Default)]
struct Declared {
    default: Value,
    /// What stands for the default in the files of one source.
    by_source: HashMap<Name, Value>,
    /// Whether its writer never returns to an earlier message of a file, whose value can then be forgotten.
    in_order: bool,
    /// Each value with those that share it, under their [`place`](Self::place).
    written: Mutex<HashMap<Sharers, (Sharers, Value)>>,
}

impl Declared {
    fn place(&self, sharers: Sharers) -> Sharers {
        sharers.map(|(file, row)| (file, if self.in_order { 0 } else { row }))
    }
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
        let mut declared = HashMap::<_, Declared>::default();
        for node in &plan.nodes {
            let NodeKind::Transform(transform) = &node.kind else { continue };
            for (scope, variable) in &transform.declares {
                let in_order = *scope == Scope::Document && keeps_read_order(plan, node);
                let own = Declared { default: variable.default.clone(), in_order, ..Declared::default() };
                declared.insert((*scope, variable.name.clone()), own);
            }
        }
        for StartingValue { scope, name, source, value } in &plan.overlays.starting_values {
            let variable = declared.entry((*scope, name.clone())).or_default();
            match source {
                Some(source) => drop(variable.by_source.insert(source.clone(), value.clone())),
                None => variable.default = value.clone(),
            }
        }
        let expressions =
            plan.nodes.iter().flat_map(|node| node.kind.arenas()).flat_map(|arena| &arena.exprs);
        let secrets = expressions.filter_map(|expr| match expr {
            Expr::System(System::Secret(name)) => {
                let value = options.environment(name).filter(|value| !value.is_empty());
                Some((name.clone(), value.as_deref().or(options.secret_stand_in).unwrap_or_default().into()))
            }
            _ => None,
        });
        Ok(Self { secrets: secrets.collect(), vars, declared })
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

    /// The latest value that `sharers` have, or else the one that the records of `source` start with.
    pub fn get(&self, scope: Scope, name: &Name, sharers: Sharers, source: &str) -> Value {
        let variable = &self.declared[&(scope, name.clone())];
        let written = lock(&variable.written);
        let own = written.get(&variable.place(sharers)).filter(|(owners, _)| *owners == sharers);
        own.map(|(_, value)| value)
            .or_else(|| variable.by_source.get(source))
            .unwrap_or(&variable.default)
            .clone()
    }

    /// Several writes of one batch may come in any order.
    pub fn set(&self, scope: Scope, name: &Name, sharers: Sharers, value: Value) {
        let variable = &self.declared[&(scope, name.clone())];
        let (mut written, place) = (lock(&variable.written), variable.place(sharers));
        if written.get(&place).is_none_or(|(earlier, _)| *earlier <= sharers) {
            written.insert(place, (sharers, value));
        }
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
        if plan.overlays.fixed_vars.contains(&var.name) {
            return Err(RunError::config(format!("an overlay has fixed the variable `{name}` at `{}`", var.default))
                .help("leave it unset, or remove `fixed: true` from its entry; `clinker channels resolve` names the file"));
        }
        Conversion::to(var.ty).text(text).map_err(|mismatch| {
            RunError::config(format!("`{}` is not a valid {}: {mismatch}", excerpt(text), var.ty))
        })
    }
}
