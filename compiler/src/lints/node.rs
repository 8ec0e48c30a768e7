//! The lints that one node shows, as queries of that node.

use std::sync::Arc;

use clinker_plan::NodeKind;
use clinker_plan::sink::Sink;

use super::liveness::ColumnUses;
use super::{ALL, Pass, Text};
use crate::config::{Document, Setting};
use crate::db::Db;
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::model::{Check, CheckedNode, Report, Stream, TypedText, VertexKind, WrittenColumn};
use crate::nodes::columns::{self, Column, with_schema};
use crate::nodes::{self, NODE, NodeInput, check_node};

/// A node that has been checked, and has no error.
pub struct Node<'a> {
    pub db: &'a dyn Db,
    query: NodeInput<'a>,
    pub setting: Setting<'a>,
    /// The bytes of its scalars that placeholders have filled.
    pub placeholders: Vec<Loc>,
    pub checked: &'a CheckedNode,
    pub kind: &'a NodeKind,
    /// The records that it gives or, for a sink, that reach it.
    pub output: &'a Stream,
}

/// What the lints that are on by default make of one node.
#[derive(Default, PartialEq)]
pub struct NodeFindings {
    pub diagnostics: Vec<Diagnostic<Loc>>,
    pub uses: ColumnUses,
}

/// Runs the lints that are on by default.
#[salsa::tracked]
pub fn default_findings<'db>(db: &'db dyn Db, query: NodeInput<'db>) -> NodeFindings {
    with_node(db, query, |node| NodeFindings {
        diagnostics: node.lint(|code| !code.is_opt_in()),
        uses: ColumnUses::of(node),
    })
}

/// Runs every opt-in lint.
#[salsa::tracked(returns(deref))]
pub fn opt_in_findings<'db>(db: &'db dyn Db, query: NodeInput<'db>) -> Vec<Diagnostic<Loc>> {
    with_node(db, query, |node| node.lint(Code::is_opt_in))
}

/// Calls `ask` on the node of `query`, unless that is a call, which is never lowered.
pub fn with_node<T: Default>(db: &dyn Db, query: NodeInput<'_>, ask: impl FnOnce(&Node<'_>) -> T) -> T {
    let checked = check_node(db, query);
    let (Some(kind), Some(output)) = (&checked.lowered.kind, &checked.lowered.stream) else {
        return T::default();
    };
    let in_pipeline = query.globals(db).get(db).body.is_none();
    let environment = in_pipeline.then(|| &query.unit(db).options(db).environment);
    let document = Document::new(query.items(db), Owner::Node, environment);
    ask(&Node {
        db,
        query,
        setting: document.root(&NODE),
        placeholders: document.placeholders(),
        checked,
        kind,
        output,
    })
}

impl<'a> Node<'a> {
    fn lint(&self, is_on: fn(Code) -> bool) -> Vec<Diagnostic<Loc>> {
        let passes = ALL.iter().filter(|lint| is_on(lint.code)).flat_map(|lint| lint.passes);
        let (mut of_terms, mut found) = (Vec::new(), Vec::new());
        let texts: Vec<_> = self.texts().collect();
        for pass in passes {
            match pass {
                Pass::Term(pass) => of_terms.push(pass),
                Pass::Text(pass) => found.extend(texts.iter().flat_map(pass)),
                Pass::Node(kind, pass) if *kind == VertexKind::of_type(Some(self.kind.name())) => {
                    found.extend(pass(self))
                }
                Pass::Node(..) | Pass::Pipeline(_) | Pass::Plugin(_) => {}
            }
        }
        for text in &texts {
            for term in text.terms().filter(|term| !term.is_atom()) {
                found.extend(of_terms.iter().filter_map(|pass| pass(text, term)));
            }
        }
        found
    }

    /// Its CXL texts, in the order in which they were checked.
    pub fn texts(&self) -> impl Iterator<Item = Text<'_>> {
        self.checked.report.texts.iter().map(|typed: &TypedText| Text { typed, node: self })
    }

    pub fn config(&self) -> Setting<'a> {
        nodes::config(self.setting)
    }

    /// The records on each of its inputs.
    pub fn inputs(&self) -> impl Iterator<Item = &'a Arc<Stream>> + Clone + use<'a> {
        self.query.inputs(self.db).iter().flatten()
    }

    pub fn sink(&self) -> Option<&'a Sink> {
        if let NodeKind::Sink(sink) = self.kind { Some(sink) } else { None }
    }

    /// The columns that it writes, if it is a sink.
    pub fn written(&self) -> Vec<WrittenColumn> {
        self.checked.lowered.written_columns().unwrap_or_default()
    }

    /// Calls `ask` on the list of columns that `schema` holds or names the file of. It is empty if there is none.
    pub fn with_columns<T: Default>(&self, schema: Setting<'_>, ask: impl FnOnce(&[Column<'_>]) -> T) -> T {
        if !schema.is_given() {
            return ask(&[]);
        }
        let (db, globals) = (self.db, self.query.globals(self.db).get(self.db));
        let (unit, report) = (self.query.unit(db), Report::default());
        let mut check = Check { db, unit, globals, name: "", inputs: &[], placeholders: &[], report };
        let read =
            |check: &mut Check<'_>, list: Setting<'_>| Some(ask(&columns::read(list, &mut check.report)?));
        with_schema(&mut check, schema, read).unwrap_or_default()
    }
}
