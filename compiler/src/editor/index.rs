//! Every name in a pipeline's files, and what it stands for.

use clinker_grammar::Span;
use clinker_plan::{Builtin, Name, Type};
use foldhash::HashMap;

use super::entries::{self, Entry};
use crate::config::Shape;
use crate::db::{self, Db, Unit};
use crate::diagnostic::{FileSpan, Loc};
use crate::driver::{Locator, analyse};
use crate::model::callable::Callable;
use crate::model::{Facts, Graph, Meaning, Mention, Need, Report, VertexId, VertexKind};
use crate::nodes::variables::{declarations, vars};

/// One appearance of a name in a file.
pub struct Occurrence {
    pub at: FileSpan,
    pub symbol: Symbol,
    pub defines: bool,
    pub ty: Option<Type>,
    /// What is known of its value there, if it has a type.
    pub facts: Facts,
    /// The node that it is in, or that uses its file.
    pub node: Option<VertexId>,
    /// The YAML scalar that holds it, and its part of that.
    pub loc: Loc,
    pub in_cxl: bool,
}

/// What a name stands for.
#[derive(Clone, PartialEq)]
pub enum Symbol {
    Node(VertexId),
    Port(VertexId, Name),
    /// Columns of one name are the same column only where records carry it from one node to the next.
    Column(Name),
    /// A column that CXL reads after emitting it.
    Emitted(Name),
    /// A local is identified by where it is defined, as are a module's member and a file.
    Local(FileSpan),
    Member(FileSpan),
    File(FileSpan),
    Variable {
        namespace: Name,
        name: Name,
    },
    Call(&'static Callable),
    /// What follows a value and a dot.
    Step {
        receiver: Type,
        method: Option<Builtin>,
    },
}

impl Symbol {
    pub fn column(&self) -> Option<&Name> {
        if let Self::Column(name) | Self::Emitted(name) = self { Some(name) } else { None }
    }
}

/// Every occurrence in the unit, sorted by file and offset.
#[salsa::tracked(no_eq)]
pub fn index(db: &dyn Db, unit: Unit) -> Vec<Occurrence> {
    let analysis = analyse(db, unit);
    let graph = &analysis.graph;
    let named = graph.vertices().rev().filter(|(_, vertex)| vertex.kind != VertexKind::OutputPort);
    let by_name = named.map(|(node, vertex)| ((vertex.call, &*vertex.name), node)).collect();
    let mut indexer =
        Indexer { db, graph, by_name, locator: Locator::new(db, unit, graph), found: Vec::new() };
    indexer.report(None, &analysis.report);
    for (node, vertex) in graph.vertices() {
        let symbol = match (vertex.kind, vertex.call) {
            (VertexKind::OutputPort, Some(call)) => Symbol::Port(call, vertex.name.clone()),
            _ => Symbol::Node(node),
        };
        indexer.add(Some(node), &vertex.name_at, symbol).into_iter().for_each(Occurrence::define);
        vertex.checked.iter().for_each(|checked| indexer.report(Some(node), &checked.report));
    }
    entries::walk(db, unit, None, &mut |entry| indexer.entry(entry).unwrap_or_default());
    let mut found = indexer.found;
    if unit.options(db).alone.is_some() {
        found.retain(|each| each.at.file.path != unit.file(db).path(db));
    }
    found.sort_by(|a, b| (&a.at.file.path, a.at.span, a.node).cmp(&(&b.at.file.path, b.at.span, b.node)));
    found.dedup_by(|a, b| a.at.span == b.at.span && a.at.file.path == b.at.file.path && a.node == b.node);
    found
}

impl Occurrence {
    fn define(&mut self) {
        self.defines = true;
    }
}

struct Indexer<'a> {
    db: &'a dyn Db,
    graph: &'a Graph,
    /// The nodes, by the call whose body they are in and their name.
    by_name: HashMap<(Option<VertexId>, &'a str), VertexId>,
    locator: Locator<'a>,
    found: Vec<Occurrence>,
}

impl Indexer<'_> {
    fn locate(&mut self, node: Option<VertexId>, loc: &Loc) -> Option<FileSpan> {
        self.locator.locate(node, loc)
    }

    fn add(&mut self, node: Option<VertexId>, loc: &Loc, symbol: Symbol) -> Option<&mut Occurrence> {
        let at = self.locate(node, loc).filter(|at| at.span.start < at.span.end)?;
        let loc = node.map_or_else(|| loc.clone(), |node| self.graph[node].place(loc));
        self.found.push(Occurrence {
            at,
            symbol,
            defines: false,
            ty: None,
            facts: Facts::default(),
            node,
            loc,
            in_cxl: false,
        });
        self.found.last_mut()
    }

    /// The node that `name` means to the node `reader`.
    fn neighbour(&self, reader: Option<VertexId>, name: &str) -> Option<VertexId> {
        self.by_name.get(&(reader.and_then(|reader| self.graph[reader].call), name)).copied()
    }

    fn report(&mut self, node: Option<VertexId>, report: &Report) {
        for mention in &report.mentions {
            self.mention(node, mention);
        }
        for (name, loc) in &report.columns {
            self.add(node, loc, Symbol::Column(name.clone())).into_iter().for_each(Occurrence::define);
        }
        for (need, loc) in &report.needs {
            if let Need::Upstream(name) | Need::InputVariable { input: name, .. } = need
                && let Some(named) = self.neighbour(node, name)
                && let Some(occurrence) = self.add(node, loc, Symbol::Node(named))
            {
                occurrence.in_cxl = true;
            }
        }
    }

    fn mention(
        &mut self,
        node: Option<VertexId>,
        Mention { at, meaning, ty, facts }: &Mention,
    ) -> Option<()> {
        let (symbol, defines) = match meaning {
            Meaning::Node(name) => (Symbol::Node(self.neighbour(node, name)?), false),
            Meaning::Column(name) => (Symbol::Column(name.clone()), false),
            Meaning::Emit(name) => (Symbol::Column(name.clone()), true),
            Meaning::Call(callable) => (Symbol::Call(callable), false),
            Meaning::Emitted(name) => (Symbol::Emitted(name.clone()), false),
            Meaning::Local { defined } => (Symbol::Local(self.locate(node, defined)?), defined == at),
            Meaning::ModuleMember { defined } => (Symbol::Member(self.locate(node, defined)?), defined == at),
            Meaning::Module { defined } => (Symbol::File(self.locate(node, defined)?), false),
            Meaning::Member { receiver, method } => {
                (Symbol::Step { receiver: *receiver, method: *method }, false)
            }
            Meaning::System { namespace, name } => {
                (Symbol::Variable { namespace: namespace.clone(), name: name.clone() }, false)
            }
        };
        let occurrence = self.add(node, at, symbol)?;
        // A setting that names something is the whole of its scalar.
        occurrence.in_cxl = !matches!(at, Loc::Item { inner: None, .. });
        (occurrence.defines, occurrence.ty) = (defines, occurrence.in_cxl.then_some(*ty));
        occurrence.facts = facts.clone();
        Some(())
    }

    fn entry(&mut self, entry: Entry<'_>) -> Option<()> {
        let Entry { value, node, .. } = entry;
        let variable =
            |namespace: &str, name: &str| Symbol::Variable { namespace: namespace.into(), name: name.into() };
        if let Some(file) = entry.target {
            let start = FileSpan { file: db::text(self.db, file).source.clone(), span: Span::default() };
            self.add(node, &value.loc(), Symbol::File(start));
        }
        match (value.shape(), entry.name.and_then(|name| name.raw_text())) {
            (Shape::Column, _) => drop(self.add(node, &value.loc(), Symbol::Column(value.text()?.into()))),
            (Shape::Reference, _) => self.reference(entry)?,
            (Shape::Map(_), Some("vars")) if node.is_none() => {
                let names = value.pairs().map(|(name, _)| name).filter(|name| name.raw_text().is_some());
                for (name, declared) in names.zip(vars(value, &mut Report::default())) {
                    let occurrence = self.add(node, &name.loc(), variable("vars", &declared.name))?;
                    (occurrence.defines, occurrence.ty) = (true, Some(declared.ty));
                }
            }
            (Shape::List(_), Some("declares")) => {
                for (declared, loc) in declarations(entry.parent?, &mut Report::default()) {
                    let occurrence =
                        self.add(node, &loc, variable(declared.scope.name(), &declared.variable.name))?;
                    (occurrence.defines, occurrence.ty) = (true, Some(declared.variable.ty));
                }
            }
            _ => self.port(entry)?,
        }
        Some(())
    }

    fn reference(&mut self, Entry { value, node, call, .. }: Entry<'_>) -> Option<()> {
        let (text, loc) = (value.text()?, value.loc());
        if let Some(&named) = self.by_name.get(&(call, text)) {
            return self.add(node, &loc, Symbol::Node(named)).map(drop);
        }
        let (name, port) = text.split_once('.')?;
        let named = *self.by_name.get(&(call, name))?;
        self.add(node, &loc.within(Span::new(0, name.len())), Symbol::Node(named))?;
        let symbol = Symbol::Port(named, port.into());
        self.add(node, &loc.within(Span::new(name.len() + 1, text.len())), symbol).map(drop)
    }

    /// A node names its ports in the keys of a map, or in a text of its `config`.
    fn port(&mut self, entry: Entry<'_>) -> Option<()> {
        let ports =
            Some(&self.graph[entry.node?]).filter(|vertex| vertex.kind != VertexKind::Call)?.ports()?;
        let name = match (entry.parent?.shape(), entry.value.shape()) {
            (Shape::Map(_), _) => entry.name?,
            (Shape::Record(_), Shape::Text) if entry.key?.name != "name" => entry.value,
            _ => return None,
        };
        let port = ports.iter().find(|port| name.raw_text() == Some(port))?;
        self.add(entry.node, &name.loc(), Symbol::Port(entry.node?, port.clone())).map(Occurrence::define)
    }
}
