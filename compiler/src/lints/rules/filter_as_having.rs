//! An aggregate's `filter` runs on each record, wherever it is written.

use clinker_plan::expr::Action;

use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Lint, Pass, Text};
use crate::model::typed::TypedStatement;
use crate::model::{Form, Place, TextKind};

pub const LINT: Lint = Lint { code: Code::W937, explanation: EXPLANATION, passes: &[Pass::Text(check)] };

const EXPLANATION: &str = r#"
In an aggregate, `filter` chooses the records that are totalled, even where it stands after an `emit`. It reads the input
column, and not the total of that name. To drop whole groups, as SQL's `HAVING` does, filter in a transform afterwards.

```diff in=nodes
 - type: aggregate
   name: totals
   input: orders
   config:
     group_by: [customer]
     cxl: |
       emit amount = sum(amount)
-      filter amount > 100
+- { type: transform, name: large, input: totals, config: { cxl: filter amount > 100 } }
```
"#;

fn check(text: &Text<'_>) -> Vec<Diagnostic<Loc>> {
    let Some(input) = text.node.inputs().next().filter(|_| text.kind == TextKind::Summary) else {
        return Vec::new();
    };
    let (mut totals, mut found) = (Vec::<(Place, &TypedStatement)>::new(), Vec::new());
    for statement in &text.statements {
        let mut terms = text.terms_in(statement.exprs.clone());
        match (&statement.action, &statement.name) {
            (Action::Emit(..), Some((name, _)))
                if terms.any(|term| matches!(term.form(), Form::Aggregate(..))) =>
            {
                totals.extend(input.schema.find(name).map(|slot| (Place::Column(slot), statement)));
            }
            (Action::Filter(_), _) => found.extend(terms.find_map(|read| {
                let (name, span) =
                    totals.iter().find(|(place, _)| read.place() == Some(*place))?.1.name.as_ref()?;
                let message =
                    format!("this `filter` tests the `{name}` of each input record, and not the total");
                let warning = text.warn(LINT.code, read, message).label(text.at.within(*span), "the total");
                Some(warning.help(
                    "to drop groups, `filter` in a later transform; to drop records, move it above the emits",
                ))
            })),
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        let totals = "type: aggregate, name: step, input: rows, config: { group_by: [id], cxl:";
        nodes(&[&format!("{totals} emit qty = sum(qty) filter qty > 9 }}")], "W937 qty");
        nodes(&[&format!("{totals} filter qty > 9 emit qty = sum(qty) filter net > 0 }}")], "");
    }
}
