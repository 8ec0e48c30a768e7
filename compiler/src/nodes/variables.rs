//! The declarations of `pipeline.vars`, and of the variables that transforms write.

use clinker_plan::conversion::Conversion;
use clinker_plan::{Type, Value, Variable};
use clinker_semantics::convert::Convert;

use super::transform;
use crate::config::{Key, Setting, Shape, keys};
use crate::cxl;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Report, ScopedVariable, VariableScope};

pub const VARIABLE_TYPE: Key = Key::new(
    "type",
    Shape::Word(&[
        "string",
        "int",
        "float",
        "decimal",
        "bool",
        "date",
        "date_time",
        "datetime",
        "timestamp",
        "time",
    ]),
    "The variable's type.",
)
.required();

keys! { pub TYPED:
    ..VARIABLE_TYPE;
    default: Scalar,
        "Its first value. Without one, a run must set an entry of `vars`, and a declared variable starts \
         as null.";
}

pub const VAR: Shape = Shape::Either(&[Shape::Scalar, Shape::Record(&[TYPED])]);

pub const DECLARATION: Shape = Shape::Record(&[NAMED, TYPED]);

keys! { pub NAMED:
    name: Text, required, "The name after `$scope.`.";
    scope: Word(&["pipeline", "source", "document", "record"]), required,
        "One value for the run, each file, each message, or each record.";
}

/// Lowers `pipeline.vars`.
pub fn vars(map: Setting<'_>, report: &mut Report) -> Vec<Variable> {
    let var = |(name, setting): (Setting<'_>, Setting<'_>)| {
        let name = name.raw_text()?;
        if setting.is_map() {
            let required = !setting.get(TYPED::default).is_written();
            return Some(Variable { required, ..typed(name, setting, report) });
        }
        let default = setting.value().filter(|value| setting.scalar().is_some() && !value.is_null());
        Some(Variable {
            name: name.into(),
            ty: default.as_ref().map_or(Type::Any, Value::ty),
            default: default.unwrap_or_default(),
            required: false,
        })
    };
    map.pairs().filter_map(var).collect()
}

/// What a transform's `config` declares, and where.
pub fn declarations(config: Setting<'_>, report: &mut Report) -> Vec<(ScopedVariable, Loc)> {
    let declaration = |item: Setting<'_>| {
        let (name, at) = (item.get(NAMED::name).text()?, item.get(NAMED::name).loc());
        let scope = VariableScope::ALL
            .into_iter()
            .find(|scope| item.get(NAMED::scope).word() == Some(scope.name()))?;
        if cxl::is_built_in(scope, name) && !cxl::gives_way(scope, name) {
            let message = format!("`${}.{name}` is built in, and cannot be declared", scope.name());
            let diagnostic = Diagnostic::new(Code::E509, at, message);
            return report.fail(diagnostic.help("choose another name"));
        }
        Some((ScopedVariable { scope, variable: typed(name, item, report) }, at))
    };
    config.get(transform::CONFIG::declares).items().filter_map(declaration).collect()
}

pub fn variable_type(declaration: Setting<'_>) -> Type {
    match declaration.get(VARIABLE_TYPE).word() {
        Some("datetime") => Type::DateTime,
        word => Type::ERASED.into_iter().find(|ty| word == Some(ty.name())).unwrap_or(Type::Any),
    }
}

/// Lowers a typed declaration. An error leaves the variable declared, so that its uses are not reported too.
pub fn typed(name: &str, setting: Setting<'_>, report: &mut Report) -> Variable {
    let (ty, written) = (variable_type(setting), setting.get(TYPED::default));
    let default = written.value().filter(|value| ty != Type::Any && !value.is_null()).and_then(|value| {
        let converted = match (&value, ty) {
            (Value::Int(_), Type::Float)
            | (Value::String(_), Type::Date | Type::DateTime | Type::Timestamp | Type::Time) => {
                let conversion = Conversion::to(ty);
                conversion.value(&value).ok().filter(|_| conversion.day_clue(&value.to_string()).is_none())
            }
            (_, Type::DECIMAL) => written.decimal(),
            (Value::String(_), Type::Bool) => written.bare_flag().map(Value::Bool),
            _ => (value.ty() == ty).then(|| value.clone()),
        };
        converted.or_else(|| {
            let help = match ty {
                Type::String => "put it in quotes",
                Type::Date | Type::DateTime => "write it as `2031-03-04`, or `2031-03-04T05:06:07`",
                Type::Timestamp => "write it with `Z` or an offset, as `2031-03-04T05:06:07Z`",
                Type::DECIMAL => "write its digits, as in `0.19`; a decimal holds 38",
                Type::Time => "write it as `05:06:07`",
                _ => "change the default, or the `type`",
            };
            let message =
                format!("the default of the variable `{name}` must be of type {ty}, but is {}", value.ty());
            report.fail(written.diagnostic(Code::E509, message).help(help))
        })
    });
    Variable { name: name.into(), ty, default: default.unwrap_or_default(), required: false }
}
