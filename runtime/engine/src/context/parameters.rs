//! Fills in the placeholders and parameters of data paths.

use clinker_columns::error::{Result, RunError};
use clinker_plan::incremental::INCREMENT_TOKEN;
use clinker_plan::{Cell, Deferred, Type, Value, Variable};
use clinker_semantics::text::{self, excerpt};

use super::{Context, Variables};

/// An entry of `pipeline.vars`, with its value in this run.
#[derive(Clone, Debug)]
pub struct Argument {
    pub name: clinker_plan::Name,
    pub ty: Type,
    pub value: Value,
}

impl Argument {
    /// The value as a CSV sink writes it.
    pub fn text(&self) -> String {
        let mut out = Vec::new();
        text::scalar(&mut out, Cell::from(&self.value), b'T');
        String::from_utf8_lossy(&out).into_owned()
    }
}

impl Context<'_> {
    /// Fills in the placeholders and parameters of the data path `path`. `owner` says whose it is, as in "source
    /// `orders`".
    pub fn resolve(&self, path: &Deferred, owner: &str) -> Result<String> {
        self.resolve_pattern(path, owner, str::to_owned)
    }

    /// Fills in the path of a dead-letter or reject file, which may also hold `{increment}`.
    pub fn resolve_numbered(&self, path: &Deferred, owner: &str) -> Result<String> {
        match self.plan.settings.state {
            Some(_) => self.resolve(&path.replace_text(INCREMENT_TOKEN, &self.increment), owner),
            None => self.resolve(path, owner),
        }
    }

    /// Fills in a glob or a regular expression, in which `escape` makes the value of a parameter literal.
    pub fn resolve_pattern(
        &self,
        path: &Deferred,
        owner: &str,
        escape: fn(&str) -> String,
    ) -> Result<String> {
        let bound = self.bind(path, owner, escape)?;
        bound.resolve(|name| self.options.environment(name)).map_err(|name| {
            RunError::config(format!(
                "{owner}: the environment variable `{name}` in `{}` is not set",
                path.shown()
            ))
            .help(format!("set it, or give it a default: `${{{name}:-TEXT}}`"))
        })
    }

    /// Each entry of `pipeline.vars` that has a value.
    pub fn arguments(&self) -> Vec<Argument> {
        self.plan.vars.iter().filter_map(|var| self.argument(var)).collect()
    }

    fn argument(&self, var: &Variable) -> Option<Argument> {
        let value = match self.options.vars.iter().rfind(|(name, _)| **name == *var.name) {
            Some((name, text)) => Variables::convert(self.plan, name, text).ok()?,
            None => (!var.required).then(|| var.default.clone())?,
        };
        Some(Argument { name: var.name.clone(), ty: var.ty, value })
    }

    fn bind(&self, path: &Deferred, owner: &str, escape: fn(&str) -> String) -> Result<Deferred> {
        path.bind(|name| {
            // In a plan from before there were parameters, such a text was a part of the name.
            let Some(var) = self.plan.vars.iter().find(|var| *var.name == *name) else { return Ok(None) };
            let problem = match self.argument(var).map(|argument| argument.text()).as_deref() {
                None => "has no value".to_owned(),
                Some("") => "is empty".to_owned(),
                Some(text @ ("." | "..")) => format!("is `{text}`"),
                Some(text) if text.contains(['/', '\\']) => {
                    format!("is `{}`, which holds a separator", excerpt(text))
                }
                Some(text) => return Ok(Some(escape(text))),
            };
            Err(RunError::config(format!("{owner}: the variable `{name}` in `{}` {problem}", path.shown()))
                .code("E416")
                .help(
                    "a variable gives one name of a path, or a part of one; for whole folders, use `${NAME}`",
                ))
        })
    }
}
