//! The workspace's `clinker.toml`, with its problems as diagnostics.

use clinker_grammar::Span;
use clinker_semantics::manifest::{Manifest, Problem, ProblemKind};

use crate::db::{self, Db, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::Report;

/// Reads and checks the file. A stored plan has none.
pub fn read<'db>(db: &'db dyn Db, unit: Unit, report: &mut Report) -> Option<&'db Manifest> {
    let file = (!unit.options(db).stored).then(|| db::settings_file(db, unit))?;
    let (manifest, problems) = db::settings(db, file);
    for Problem { kind, span, message, help } in problems.clone() {
        let code = match kind {
            ProblemKind::Syntax => Code::E500,
            ProblemKind::UnknownKey => Code::E502,
            ProblemKind::MissingKey => Code::E503,
            ProblemKind::BadValue => Code::E504,
            ProblemKind::BadGlob => Code::E212,
            ProblemKind::NoEffect => Code::W330,
        };
        let at = Loc::Text { file: file.path(db).into(), span: Span::new(span.start, span.end) };
        report.add(help.into_iter().fold(Diagnostic::new(code, at, message), Diagnostic::help));
    }
    Some(manifest)
}
