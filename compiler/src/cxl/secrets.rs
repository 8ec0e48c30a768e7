//! `$secrets.NAME`, which is a value only as a key, so that nothing can show it.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::Type;
use clinker_plan::expr::{Expr, System};

use super::checker::{Checker, Typed};
use crate::diagnostic::Code;
use crate::model::Meaning;

impl Checker<'_, '_> {
    /// Checks an argument that may be a secret.
    pub fn key_argument(&mut self, argument: syntax::ExprId) -> Typed {
        let tree = self.frame.tree;
        match &tree[argument] {
            syntax::Expr::Group(inner) => self.key_argument(*inner),
            syntax::Expr::Postfix(first, steps)
                if let (syntax::Expr::Namespace(namespace), [syntax::Step::Field(name)]) =
                    (&tree[*first], &steps[..])
                    && &*namespace.text == "secrets" =>
            {
                let meaning = Meaning::System { namespace: "secrets".into(), name: (*name.text).into() };
                self.mention(name.span, meaning, Type::String);
                self.add(Expr::System(System::Secret((*name.text).into())), Type::String)
            }
            _ => self.expression(argument),
        }
    }

    /// Reports a secret that stands anywhere else.
    pub fn exposed_secret(&mut self, span: Span) -> Typed {
        let secret = self.quote(span).unwrap_or("$secrets.NAME");
        let diagnostic =
            self.error(Code::E614, span, format!("`{secret}` can only be the key of `hmac_sha256`"));
        self.fail(diagnostic.help(format!("write it in the call, as it is: `VALUE.hmac_sha256({secret})`")))
    }
}
