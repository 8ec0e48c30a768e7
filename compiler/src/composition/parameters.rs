//! A composition's parameters, and the values that one call gives them.

use clinker_grammar::Span;
use clinker_plan::{Type, Value, Variable};
use clinker_semantics::scalar::operators::equal;

use super::{DESCRIPTION, REQUIRED};
use crate::config::{Setting, keys};
use crate::diagnostic::{Code, Diagnostic, Loc, listed};
use crate::model::{Meaning, Report};
use crate::nodes::{COMMON, call};

keys! { pub PARAMETER:
    type_ = "type": Word(&["string", "int", "float", "decimal", "bool", "path"]), required, "A `path` is a string.";
    ..REQUIRED;
    default: Scalar, "Its value if a call gives none. Without one that is null.";
    enum_ = "enum": List(&Scalar), "The only values allowed.";
    range: List(&Number), "The least and the greatest value allowed.";
    ..DESCRIPTION;
}

/// Reports what is wrong with one declaration.
pub fn check(name: Setting<'_>, declared: Setting<'_>, report: &mut Report) {
    let (name, range) = (name.raw_text().unwrap_or_default(), declared.get(PARAMETER::range));
    let is_range = bounds(declared).is_some_and(|[low, high]| low <= high) && type_of(declared).is_number();
    if range.is_given() && !is_range {
        let message = format!("the `range` of `{name}` must be `[LOW, HIGH]`, on a number");
        return report.add(range.diagnostic(Code::E101, message));
    }
    for (what, setting) in declared
        .get(PARAMETER::enum_)
        .items()
        .map(|item| ("a listed value", item))
        .chain([("the default", declared.get(PARAMETER::default))])
    {
        if let Some(Err(cause)) = value_for(setting, declared).map(|value| admit(value, declared)) {
            report.add(setting.diagnostic(Code::E101, format!("{what} of the parameter `{name}` {cause}")));
        }
    }
}

/// The value of each parameter of `declared` for `call`. `enclosing` are those of the body that it stands in.
pub fn bind(
    call: Setting<'_>,
    declared: Setting<'_>,
    enclosing: Option<&[Variable]>,
    report: &mut Report,
) -> Vec<Variable> {
    let names = || declared.pairs().filter_map(|(name, _)| name.raw_text());
    let mut misspelt = Vec::new();
    for (key, name) in
        call.get(call::NODE_KEYS::config).pairs().filter_map(|(key, _)| Some((key, key.raw_text()?)))
    {
        if !names().any(|known| known == name) {
            let diagnostic = key.diagnostic(Code::E103, format!("there is no parameter `{name}`"));
            misspelt.extend(clinker_plan::suggest::nearest(name, names()));
            report.add(diagnostic.label(declared.key_loc(), "not declared here").choices(
                name,
                "the parameters are",
                names(),
            ));
        }
    }
    let bind = |(key, parameter): (Setting<'_>, Setting<'_>)| {
        let name = key.raw_text()?;
        let given = call.get(call::NODE_KEYS::config).pairs().find(|(own, _)| own.raw_text() == Some(name));
        let value = given
            .map_or(Some(Value::Null), |(_, given)| argument(given, (key, parameter), enclosing, report));
        let default = value_for(parameter.get(PARAMETER::default), parameter).unwrap_or_default();
        if value == Some(Value::Null)
            && default.is_null()
            && parameter.get(REQUIRED).flag()
            && !misspelt.contains(&name)
        {
            report.add(unset(call, name, key.loc()));
        }
        let value = value.filter(|value| !value.is_null()).or_else(|| admit(default, parameter).ok());
        Some(Variable {
            name: name.into(),
            ty: type_of(parameter),
            default: value.unwrap_or_default(),
            required: false,
        })
    };
    declared.pairs().filter_map(bind).collect()
}

/// The value that `given` gives the `parameter` that is declared under `key`, if it fits.
pub fn argument(
    given: Setting<'_>,
    (key, parameter): (Setting<'_>, Setting<'_>),
    enclosing: Option<&[Variable]>,
    report: &mut Report,
) -> Option<Value> {
    let (name, admitted) =
        (key.raw_text()?, admit(given_value(given, parameter, enclosing, report)?, parameter));
    let refuse = |cause| given.diagnostic(Code::E103, format!("the parameter `{name}` {cause}"));
    admitted.map_err(|cause| report.add(refuse(cause).label(key.loc(), "declared here"))).ok()
}

fn unset(call: Setting<'_>, name: &str, declared: Loc) -> Diagnostic<Loc> {
    call.get(COMMON::name)
        .diagnostic(Code::E104, format!("the parameter `{name}` needs a value"))
        .label(declared, "required, with no default")
        .help(format!("give it one: `config: {{ {name}: VALUE }}`"))
}

/// What is written, or the enclosing parameter that it forwards.
fn given_value(
    given: Setting<'_>,
    declared: Setting<'_>,
    enclosing: Option<&[Variable]>,
    report: &mut Report,
) -> Option<Value> {
    const FORWARD: &str = "$config.";
    let Some(name) = given.scalar().and(given.raw_text()).and_then(|text| text.strip_prefix(FORWARD)) else {
        return given.scalar().and(value_for(given, declared));
    };
    let (at, known) = (
        given.loc().within(Span::new(FORWARD.len(), FORWARD.len() + name.len())),
        enclosing.unwrap_or_default(),
    );
    report.mention(at.clone(), Meaning::System { namespace: "config".into(), name: name.into() });
    known
        .iter()
        .find(|parameter| &*parameter.name == name)
        .map(|parameter| parameter.default.clone())
        .or_else(|| {
            let diagnostic = Diagnostic::new(Code::E203, at, format!("unknown name `$config.{name}`"));
            report.fail(match enclosing {
                Some(_) => {
                    diagnostic.choices(name, "the parameters are", known.iter().map(|each| &*each.name))
                }
                None => diagnostic.help("`$config` holds a composition's parameters, inside its body only"),
            })
        })
}

/// What `setting` says, for the parameter `declared`. A decimal is read from its digits.
fn value_for(setting: Setting<'_>, declared: Setting<'_>) -> Option<Value> {
    setting.decimal().filter(|_| type_of(declared) == Type::DECIMAL).or_else(|| setting.value())
}

/// `value` in the parameter's type, or else what is wrong with it. Null stands for no value.
fn admit(value: Value, declared: Setting<'_>) -> Result<Value, String> {
    let ty = type_of(declared);
    let typed = |value| match (value, ty) {
        (Value::Int(whole), Type::Float) => Value::Float(whole as f64),
        (Value::Int(whole), Type::DECIMAL) => Value::Decimal(whole.into()),
        (value, _) => value,
    };
    let (value, allowed) = (typed(value), declared.get(PARAMETER::enum_));
    let listed_values = || allowed.items().filter_map(|item| value_for(item, declared)).map(typed);
    let number = match value {
        Value::Null => return Ok(value),
        Value::Int(whole) => whole as f64,
        Value::Float(number) => number,
        Value::Decimal(number) => number.to_string().parse().unwrap_or_default(),
        _ => 0.0,
    };
    if value.ty() != ty {
        let advice = if ty == Type::String { "; put it in quotes" } else { "" };
        return Err(format!("must be of type {ty}, but is the {} `{value}`{advice}", value.ty()));
    }
    if allowed.is_given() && !listed_values().any(|each| equal((&each).into(), (&value).into()) == Ok(true)) {
        return Err(format!(
            "must be one of {}, but is `{value}`",
            listed(listed_values().map(|each| each.to_string()))
        ));
    }
    match bounds(declared).filter(|_| ty.is_number()) {
        Some([low, high]) if !(low..=high).contains(&number) => {
            Err(format!("must be from {low} to {high}, but is {value}"))
        }
        _ => Ok(value),
    }
}

fn type_of(declared: Setting<'_>) -> Type {
    match declared.get(PARAMETER::type_).word() {
        Some("int") => Type::Int,
        Some("float") => Type::Float,
        Some("decimal") => Type::DECIMAL,
        Some("bool") => Type::Bool,
        _ => Type::String,
    }
}

fn bounds(declared: Setting<'_>) -> Option<[f64; 2]> {
    declared.get(PARAMETER::range).items().map(Setting::number).collect::<Option<Vec<_>>>()?.try_into().ok()
}
