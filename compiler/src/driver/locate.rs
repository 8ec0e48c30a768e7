//! Turns the places that passes report into bytes of files.

use clinker_grammar::Span;
use clinker_grammar::yaml::{Item, ScalarOffsets, Style};
use foldhash::HashMap;

use super::{cut_scalar, tree_in};
use crate::config::Substituted;
use crate::db::{self, Db, File, Unit};
use crate::diagnostic::{Code, Diagnostic, FileSpan, Fix, Loc, Owner, Severity};
use crate::model::{Graph, Report, VertexId};
use crate::overlay::is_named_as_overlay;

/// Turns [`Loc`]s into [`FileSpan`]s.
pub struct Locator<'a> {
    db: &'a dyn Db,
    unit: Unit,
    graph: &'a Graph,
    scalars: HashMap<(File, u32), (Option<Substituted>, ScalarOffsets)>,
}

impl<'a> Locator<'a> {
    pub fn new(db: &'a dyn Db, unit: Unit, graph: &'a Graph) -> Self {
        Self { db, unit, graph, scalars: HashMap::default() }
    }

    /// Locates the diagnostics of `pipeline` and of every node, with the `late` ones that needed the whole plan, and
    /// sorts them by file and offset, the unit's own file first.
    pub fn diagnostics(mut self, pipeline: &Report, late: &[(Option<VertexId>, Report)]) -> Vec<Diagnostic> {
        let of_nodes = self.graph.reports().map(|(id, report)| (Some(id), report));
        let of_nodes = of_nodes.chain(late.iter().map(|(id, report)| (*id, report)));
        let mut located = Vec::new();
        for (vertex, report) in [(None, pipeline)].into_iter().chain(of_nodes) {
            for diagnostic in &report.diagnostics {
                if self.is_silenced(pipeline, vertex, diagnostic) {
                    continue;
                }
                let mut diagnostic = match vertex {
                    Some(vertex) => self.graph.in_context(vertex, diagnostic.clone()),
                    None => diagnostic.clone(),
                };
                if let Some(scalar) = self.cxl_scalar(vertex, &diagnostic) {
                    diagnostic = cut_scalar::explain(diagnostic, &scalar);
                }
                if diagnostic.severity == Severity::ErrorUnlessStored && self.unit.options(self.db).stored {
                    diagnostic.severity = Severity::Warning;
                }
                let primary = self
                    .locate(vertex, &diagnostic.labels[0].at)
                    .expect("a mistake is in its own node or file");
                let fix = diagnostic.fix.as_ref().and_then(|fix| self.fix(vertex, fix));
                located.push(diagnostic.map(primary, fix, |loc| self.locate(vertex, loc)));
            }
        }
        if located.iter().any(Diagnostic::is_error) {
            located.retain(|diagnostic| !diagnostic.code.is_lint());
        }
        // A lint on a key says more than that the key has no effect.
        let linted: Vec<_> = located
            .iter()
            .filter(|each| each.code == Code::W951)
            .map(|each| each.labels[0].at.clone())
            .collect();
        located
            .retain(|diagnostic| diagnostic.code != Code::W500 || !linted.contains(&diagnostic.labels[0].at));
        let own = self.unit.file(self.db).path(self.db);
        located.sort_by_cached_key(|diagnostic| {
            let FileSpan { file, span } = &diagnostic.labels[0].at;
            (file.path != own, file.path.clone(), span.start)
        });
        located.dedup();
        located
    }

    /// Whether `diagnostic`, which `vertex` has reported, is a warning that is not asked for.
    fn is_silenced(&self, pipeline: &Report, vertex: Option<VertexId>, diagnostic: &Diagnostic<Loc>) -> bool {
        let (code, graph) = (diagnostic.code, self.graph);
        if !code.is_warning() {
            return false;
        }
        let node = match (&diagnostic.labels[0].at, vertex) {
            // A module is part of no node.
            (Loc::Text { file, .. }, _) if **file != *self.unit.file(self.db).path(self.db) => None,
            (Loc::Item { owner, item, .. }, None) => self.node_around(owner, *item as usize),
            _ => vertex,
        };
        (code.is_lint() && !self.unit.options(self.db).lints)
            || pipeline.allowed.contains(&code)
            || node.is_some_and(|node| graph.allows(node, code))
    }

    /// The tree of `owner`.
    fn items(&self, owner: &Owner) -> &'a [Item] {
        match db::is_seatunnel(self.db, self.unit) {
            true => &tree_in(self.db, self.unit, self.unit.file(self.db)).items,
            false => self.graph.items_of(self.db, self.unit, owner),
        }
    }

    /// Whether an overlay has made `item` of `owner`, so that no file has it as it is.
    fn is_made_up(&self, owner: &Owner, item: u32) -> bool {
        self.graph.effective.is_some() && {
            let origin = self.graph.origin(self.db, self.unit, owner, item as usize);
            self.items(owner)[item as usize] != db::tree(self.db, origin.file).items[origin.item as usize]
        }
    }

    /// Whether `file` is the pipeline's own or an overlay, which alone have placeholders.
    fn has_placeholders(&self, file: File) -> bool {
        let is_own = file == self.unit.file(self.db) && !db::is_seatunnel(self.db, self.unit);
        is_own
            || self.graph.layers().iter().any(|layer| layer.file == file)
            || is_named_as_overlay(file.path(self.db))
    }

    /// The node that has `item` of the tree of `owner`.
    fn node_around(&self, owner: &Owner, item: usize) -> Option<VertexId> {
        let items = self.items(owner);
        let mut nodes =
            self.graph.vertices().filter(|(_, vertex)| vertex.owner == *owner && !vertex.kind.is_port());
        nodes
            .find(|(_, vertex)| (vertex.item..vertex.item + items[vertex.item].size()).contains(&item))
            .map(|(id, _)| id)
    }

    /// The whole of the YAML scalar in which `diagnostic` is a syntax error of CXL, if that scalar is plain.
    fn cxl_scalar(&mut self, vertex: Option<VertexId>, diagnostic: &Diagnostic<Loc>) -> Option<FileSpan> {
        let at = Some(&diagnostic.labels[0].at).filter(|_| diagnostic.code == Code::E202)?;
        let Loc::Item { owner, item, .. } = self.graph[vertex?].place(at) else { return None };
        let items = self.items(&owner);
        let scalar = self.locate(None, &Loc::Item { owner, item, inner: None })?;
        matches!(&items[item as usize], Item::Scalar(own) if own.style == Style::Plain).then_some(scalar)
    }

    fn fix(&mut self, vertex: Option<VertexId>, fix: &Fix<Loc>) -> Option<Fix<FileSpan>> {
        let mut edits: Vec<_> =
            fix.edits.iter().map(|(at, text)| self.edit(vertex, at, text)).collect::<Option<_>>()?;
        // A placeholder may stand for something else tomorrow, and an anchor's text serves other places.
        let holds = |at: &FileSpan, marks: &str| at.file.text[at.span.range()].contains(marks);
        let mut certain = fix.certain && !edits.iter().any(|(at, _)| holds(at, "${"));
        if let Some(map) = &fix.map_to_list {
            let map = self.locate(vertex, map)?;
            certain &= !holds(&map, " &");
            edits = as_list(&map, edits)?;
        }
        Some(Fix { title: fix.title.clone(), edits, map_to_list: None, certain })
    }

    /// The edit that puts `text` at `loc`, escaped if that is inside a quoted scalar.
    pub fn edit(&mut self, vertex: Option<VertexId>, loc: &Loc, text: &str) -> Option<(FileSpan, String)> {
        let at = self.locate(vertex, loc)?;
        let text = match vertex.map_or_else(|| loc.clone(), |id| self.graph[id].place(loc)) {
            Loc::Item { owner, item, .. } if self.is_made_up(&owner, item) => return None,
            Loc::Item { owner, item, inner: Some(_) }
                if let Item::Scalar(scalar) = &self.items(&owner)[item as usize] =>
            {
                scalar.style.escape(text)
            }
            _ => text.to_owned(),
        };
        Some((at, text))
    }

    /// The bytes that `loc` stands for. `vertex` is the node that reported it.
    pub fn locate(&mut self, vertex: Option<VertexId>, loc: &Loc) -> Option<FileSpan> {
        let graph = self.graph;
        let (file, item, inner) = match loc {
            Loc::Item { owner: Owner::Node, .. } => return self.locate(None, &graph[vertex?].place(loc)),
            Loc::Item { owner, item, inner } => {
                let origin = graph.origin(self.db, self.unit, owner, *item as usize);
                (origin.file, origin.item, inner.filter(|_| !self.is_made_up(owner, *item)))
            }
            Loc::Text { file, span } => {
                return Some(FileSpan {
                    file: db::text(self.db, self.db.file(file)).source.clone(),
                    span: *span,
                });
            }
            Loc::Input => return self.locate(None, &graph[graph.first_input(vertex?)?].name_at),
            Loc::NullOrigin { node, index } => {
                let mut named = graph.reports().filter(|(id, _)| graph[*id].path == *node);
                let (id, at) =
                    named.find_map(|(id, report)| Some((id, report.null_origins.get(*index as usize)?)))?;
                return self.locate(Some(id), at);
            }
            Loc::Column(name) => {
                let (owner, at) =
                    graph.first_inputs(vertex?).find_map(|id| Some((id, graph[id].column_at(name)?)))?;
                return self.locate(Some(owner), at);
            }
        };
        let (source, tree) = (&db::text(self.db, file).source, tree_in(self.db, self.unit, file));
        let mut span = tree.spans[item as usize];
        if let (Some(inner), Item::Scalar(scalar)) = (inner, &tree.items[item as usize]) {
            let environment = (Substituted::may_apply_to(&scalar.text) && self.has_placeholders(file))
                .then(|| &self.unit.options(self.db).environment);
            let (substituted, offsets) = self.scalars.entry((file, item)).or_insert_with(|| {
                let substituted =
                    environment.and_then(|environment| Substituted::new(&scalar.text, environment));
                (substituted, ScalarOffsets::new(scalar, span, &source.text))
            });
            span = offsets
                .in_file(substituted.as_ref().map_or(inner, |substituted| substituted.as_written(inner)));
        }
        Some(FileSpan { file: source.clone(), span })
    }
}

/// Adds to `edits`, one for each key and each value of `map`, what makes it a list of its pairs. `None` if a pair
/// is written elsewhere, as one that `<<` brings is.
fn as_list(map: &FileSpan, mut edits: Vec<(FileSpan, String)>) -> Option<Vec<(FileSpan, String)>> {
    edits.iter().all(|(at, _)| map.span.to(at.span) == map.span).then_some(())?;
    let Span { start, end } = map.span;
    if map.file.text[map.span.range()].starts_with('{') {
        let bracket = |start, text: &str| {
            (FileSpan { span: Span { start, end: start + 1 }, ..map.clone() }, text.to_owned())
        };
        edits.insert(0, bracket(start, "["));
        edits.push(bracket(end - 1, "]"));
    } else {
        edits.iter_mut().step_by(2).for_each(|(_, key)| key.insert_str(0, "- "));
    }
    Some(edits)
}

/// The diagnostics of a report that belongs to no node.
pub fn locate(db: &dyn Db, unit: Unit, report: &Report) -> Vec<Diagnostic> {
    Locator::new(db, unit, &Graph::default()).diagnostics(report, &[])
}
