//! The names by which lineage knows sources and sinks: their paths, or what `clinker.toml` calls them.

use std::convert::Infallible;
use std::path::Path;

use clinker_columns::error::{Result, RunError};
use clinker_plan::database::{Address, Connection, Engine, TableName};
use clinker_plan::file_names::PathValues;
use clinker_plan::sink::Destination;
use clinker_plan::source::{Matcher, Origin};
use clinker_plan::url::{self, Scheme, Url, Usage};
use clinker_plan::{Deferred, Node, NodeId, NodeKind};
use clinker_semantics::manifest::DatasetName;
use clinker_semantics::paths::resolve;
use serde::Serialize;

use crate::context::Settings;
use crate::database;
use crate::run::Run;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Dataset {
    pub namespace: String,
    pub name: String,
}

pub struct Datasets {
    /// By node. A source that lists `paths` has several.
    named: Vec<Vec<Dataset>>,
}

impl Datasets {
    pub fn of(run: &Run<'_>) -> Result<Self> {
        let mut datasets =
            Self { named: run.plan.nodes.iter().map(|node| own_datasets(run, node)).collect() };
        datasets.rename(run)?;
        Ok(datasets)
    }

    pub fn of_node(&self, node: NodeId) -> &[Dataset] {
        &self.named[node.index()]
    }

    fn rename(&mut self, run: &Run<'_>) -> Result<()> {
        let settings = Settings::read(run.options)?;
        let entries = &settings.manifest.datasets;
        for (index, entry) in entries.iter().enumerate() {
            let place = settings.place(entry.span.start);
            let name = &entry.node;
            let refuse = |problem| RunError::config(format!("{place}: the dataset of `{name}` {problem}"));
            if entries[..index].iter().any(|earlier| earlier.node == *name) {
                return Err(refuse("is named twice").help("remove one of the entries"));
            }
            let dataset = Dataset::named(entry).ok_or_else(|| {
                refuse("has no usable name").help(
                    "give `catalog_namespace` and `catalog_name`, or else `canonical_datasource = \"scheme://host/name\"`",
                )
            })?;
            let node = run.plan.nodes.iter().position(|node| *node.name == **name);
            match node.map(|node| &mut self.named[node]).filter(|named| !named.is_empty()) {
                Some(named) => *named = vec![dataset],
                // It may be meant for another pipeline of the workspace.
                None => run.log.warn(format_args!("{place}: this pipeline has no source or sink `{name}`")),
            }
        }
        Ok(())
    }
}

fn own_datasets(run: &Run<'_>, node: &Node) -> Vec<Dataset> {
    let options = run.options;
    // With a variable that is not set, a real run fails on its own account.
    let filled = |text: &Deferred| run.resolve(text, "").unwrap_or_else(|_| text.to_string());
    let file = |base: &Path, path: &str| {
        remote_file(path).unwrap_or_else(|| Dataset {
            namespace: "file".into(),
            name: resolve(&base.join(path)).display().to_string(),
        })
    };
    let input = |path: &Deferred| file(&options.input_base, &filled(path));
    let console = || vec![Dataset { namespace: "console".into(), name: node.name.to_string() }];
    match &node.kind {
        NodeKind::Source(_) if options.inputs_of(&node.name).next().is_some() => {
            options.inputs_of(&node.name).map(|path| file(Path::new(""), &path.to_string_lossy())).collect()
        }
        NodeKind::Source(source) if let Origin::Generated(_) = source.origin => {
            vec![Dataset { namespace: "generated".into(), name: node.name.to_string() }]
        }
        NodeKind::Source(source) if let Origin::Database(source) = &source.origin => {
            vec![in_database(run, node, &source.connection, source.table())]
        }
        NodeKind::Source(source) if let Some(api) = source.rest() => {
            let namespace =
                api.datasource.as_ref().map_or_else(|| "rest".to_owned(), |id| format!("datasource://{id}"));
            let named = api.request.url.as_ref().and_then(|url| remote_file(&filled(url)));
            vec![named.unwrap_or_else(|| Dataset { namespace, name: node.name.to_string() })]
        }
        NodeKind::Source(source) if source.reads_standard_input() => console(),
        NodeKind::Source(source) if let Some(files) = source.files() => match &files.matcher {
            Matcher::Path(path) | Matcher::Glob(path) => {
                vec![file(options.base_of(Some(files)), &filled(path))]
            }
            Matcher::Tree(tree) => vec![input(&tree.path)],
            Matcher::Paths(paths) => paths.iter().map(input).collect(),
            Matcher::Regex { .. } => vec![file(&options.input_base, "")],
        },
        NodeKind::Sink(sink) => match &sink.destination {
            Destination::Bytes(output) if let Some(files) = output.location.files() => {
                let Ok(path) =
                    files.path.render(PathValues { increment: "*", ..run.path_values("*") }, |text| {
                        Ok::<_, Infallible>(filled(text))
                    });
                // The partitions together are one data set, which is known by its folder.
                let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
                let is_partitioned = files.partitioning.is_some() && files.folder.is_none();
                vec![file(&options.output_base, if is_partitioned { folder } else { &path })]
            }
            Destination::Database(target) => {
                vec![in_database(run, node, &target.connection, target.table())]
            }
            Destination::Assert(_) => {
                vec![Dataset { namespace: "assert".into(), name: node.name.to_string() }]
            }
            Destination::Bytes(_) => console(),
        },
        _ => Vec::new(),
    }
}

/// The dataset of a URL. OpenLineage names an object by its key, and a file on a host by its absolute path.
fn remote_file(path: &str) -> Option<Dataset> {
    let canonical = |usage| Some(Url::parse(path, usage)?.ok()?.to_string());
    let shown = canonical(Usage::Input)
        .or_else(|| canonical(Usage::JobPath))
        .unwrap_or_else(|| url::shown(path).into_owned());
    let (origin, key) = url::split_origin(&shown)?;
    let is_path = key.is_empty() || Scheme::of(origin).is_none_or(|scheme| scheme.default_port().is_some());
    Some(Dataset {
        namespace: origin.to_owned(),
        name: if is_path { format!("/{key}") } else { key.to_owned() },
    })
}

/// A query goes by its node's name. An id stands for its address, so that one job has one name everywhere.
fn in_database(run: &Run<'_>, node: &Node, connection: &Connection, table: Option<&Deferred>) -> Dataset {
    let table = table.and_then(|table| {
        database::table_name(table, run.options, &run.arguments(), "")
            .or_else(|_| TableName::parse(&table.to_string()))
            .ok()
    });
    let table = table.as_ref();
    let name = table.map_or_else(|| node.name.to_string(), TableName::to_string);
    match database::written_address(connection, run.options) {
        Some(Address::Sqlite(path, _)) => {
            Dataset { namespace: format!("sqlite://{}", resolve(Path::new(&path)).display()), name }
        }
        Some(Address::Server(server)) => {
            let most_parts = if server.engine == Engine::Postgres { 3 } else { 2 };
            let is_whole = table.is_some_and(|table| table.parts().len() >= most_parts);
            let database =
                server.database.iter().filter(|_| !is_whole).map(|database| format!("{database}."));
            // No connection is made, so a server's own `search_path` is taken to start with `public`.
            let lacks_schema =
                server.engine == Engine::Postgres && table.is_some_and(|table| table.schema().is_none());
            let schema = server.parameters.first_schema().unwrap_or_else(|| "public".to_owned());
            let schema = lacks_schema.then(|| format!("{schema}."));
            Dataset { namespace: server.origin(), name: database.chain(schema).chain([name]).collect() }
        }
        None => {
            let id = connection.datasource.as_ref().map(|id| format!("datasource://{id}"));
            Dataset { namespace: id.unwrap_or_else(|| "database".into()), name }
        }
    }
}

impl Dataset {
    fn named(entry: &DatasetName) -> Option<Self> {
        let (namespace, name) =
            match (&entry.catalog_namespace, &entry.catalog_name, &entry.canonical_datasource) {
                (Some(namespace), Some(name), None) => (namespace.clone(), name.clone()),
                (None, None, Some(uri)) => {
                    let (scheme, rest) = uri.split_once("://").filter(|(scheme, _)| !scheme.is_empty())?;
                    match rest.split_once('/')? {
                        ("", _) => (scheme.to_owned(), rest.to_owned()),
                        (host, name) => (format!("{scheme}://{host}"), name.to_owned()),
                    }
                }
                _ => return None,
            };
        (!namespace.is_empty() && !name.is_empty()).then_some(Dataset { namespace, name })
    }
}
