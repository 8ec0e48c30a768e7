//! The workspace's `clinker.toml`, with its problems as diagnostics.

use clinker_grammar::Span;
use clinker_semantics::manifest::{FILE_NAME, Manifest, Problem, ProblemKind};

use crate::db::{self, Db, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::Report;

/// Reads and checks the file. A stored plan has none.
pub fn read(db: &dyn Db, unit: Unit, report: &mut Report) -> Manifest {
    let options = unit.options(db);
    if options.stored {
        return Manifest::default();
    }
    let path = options.workspace.join(FILE_NAME);
    let (manifest, problems) = Manifest::parse(&db::text(db, db.file(&path)).source.text);
    for Problem { kind, span, message, help } in problems {
        let code = match kind {
            ProblemKind::Syntax => Code::E500,
            ProblemKind::UnknownKey => Code::E502,
            ProblemKind::MissingKey => Code::E503,
            ProblemKind::BadValue => Code::E504,
            ProblemKind::BadGlob => Code::E212,
            ProblemKind::NoEffect => Code::W330,
        };
        let at = Loc::Text { file: path.as_path().into(), span: Span::new(span.start, span.end) };
        report.add(help.into_iter().fold(Diagnostic::new(code, at, message), Diagnostic::help));
    }
    manifest
}
