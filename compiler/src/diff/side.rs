//! One version of a pipeline: its plan, and what only the compiler knows of it.

use std::path::Path;
use std::sync::Arc;

use clinker_plan::container::Sources;
use clinker_plan::{Name, Node, Plan};

use super::terms::{At, Site};
use crate::config::Document;
use crate::db::{self, Database, Db, File, Options, Tree, Unit, portable};
use crate::diagnostic::{Diagnostic, FileSpan, Owner};
use crate::driver::{self, Locator, analyse};
use crate::model::{Vertex, VertexId, WrittenColumn};
use crate::nodes::{self, NODE};
use crate::pipeline::{self, settings::PIPELINE};

/// A pipeline that compiles.
pub struct Side {
    pub(super) plan: Plan,
    database: Database,
    unit: Unit,
}

/// A line of a node's definition, or of a module that it uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Whereabouts {
    pub node: String,
    pub file: String,
    pub line: u32,
}

impl Side {
    /// Compiles the pipeline at `path`, from the files that `tree` has or else from those on disk. The error has
    /// its mistakes, and is empty if only a database could tell its columns.
    pub fn of_pipeline(
        path: &Path,
        options: Options,
        tree: Option<Arc<dyn Tree>>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let database = Database::reading(tree);
        let unit = database.unit(path, options);
        Self::new(database, unit)
    }

    /// Compiles the `sources` of a stored plan.
    pub fn of_plan(sources: &Sources) -> Result<Self, Vec<Diagnostic>> {
        let (database, unit) = driver::stored_unit(sources);
        Self::new(database, unit)
    }

    fn new(database: Database, unit: Unit) -> Result<Self, Vec<Diagnostic>> {
        let compilation = database.compile(unit);
        match compilation.output {
            Some((plan, _)) => Ok(Self { plan, database, unit }),
            None => Err(compilation.diagnostics.into_iter().filter(Diagnostic::is_error).collect()),
        }
    }

    /// The columns that `sink` writes and that are never null.
    pub(super) fn never_null(&self, sink: &Node) -> Vec<Name> {
        let columns = self.database.written_columns(self.unit, &sink.name).into_iter().flatten();
        columns.filter(WrittenColumn::is_never_null).map(|column| column.name).collect()
    }

    pub(super) fn locate(&self, site: &Site) -> Option<Whereabouts> {
        let (db, node) = (&self.database, self.plan.node(site.node));
        let found = match &site.at {
            At::Statement(place) => Some((self.file(&self.plan.files[place.file as usize])?, place.line)),
            At::Member { module, offset } => {
                let file = self.file(&format!("rules/{}.cxl", module.replace('.', "/")))?;
                Some((file, db::text(db, file).source.line(*offset)))
            }
            At::Key(key) => {
                self.key(node, key).map(|at| (db.file(&at.file.path), at.file.line(at.span.start)))
            }
            At::Var(name) => {
                let graph = &analyse(db, self.unit).graph;
                let document =
                    Document::new(graph.items_of(db, self.unit, &Owner::Pipeline), Owner::Pipeline, None);
                let vars = document.root(&pipeline::FILE).get(pipeline::ROOT::pipeline).get(PIPELINE::vars);
                let var = vars.pairs().find(|(key, _)| key.raw_text() == Some(name));
                var.and_then(|(key, _)| Locator::new(db, self.unit, graph).locate(None, &key.loc()))
                    .map(|at| (db.file(&at.file.path), at.file.line(at.span.start)))
            }
        };
        let of_node = || Some((self.file(&self.plan.files[node.place.file as usize])?, node.place.line));
        let (file, line) = found.or_else(of_node)?;
        Some(Whereabouts { node: node.name.to_string(), file: portable(file.path(db)), line })
    }

    /// Where the `config` of `node` has `key`.
    fn key(&self, node: &Node, key: &str) -> Option<FileSpan> {
        let (db, (id, _)) = (&self.database, self.vertex(node)?);
        let document =
            Document::new(analyse(db, self.unit).graph.own_items(db, self.unit, id), Owner::Node, None);
        let setting = nodes::config(document.root(&NODE)).find(key).filter(|setting| setting.is_written())?;
        Locator::new(db, self.unit, &analyse(db, self.unit).graph).locate(Some(id), &setting.key_loc())
    }

    fn vertex(&self, node: &Node) -> Option<(VertexId, &Vertex)> {
        analyse(&self.database, self.unit).graph.vertices().find(|(_, vertex)| vertex.path == node.name)
    }

    /// The file that a plan stores under `name`.
    fn file(&self, name: &str) -> Option<File> {
        let files = driver::stored_files(&self.database, self.unit, analyse(&self.database, self.unit))?;
        files.into_iter().find_map(|(own, file)| (own == name).then_some(file))
    }
}
