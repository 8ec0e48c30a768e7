//! A run's databases: where they are, what each source reads from, and one transaction for each that is written.
//!
//! No SQL is written here. That is the business of whatever implements [`Database`].

mod copies;
mod interface;
mod locate;
mod resolve;
mod types;
mod writes;

use std::sync::Mutex;

use clinker_plan::database::{Address, DatabaseSource, Described, UnresolvedSink, UnresolvedSource};
use clinker_plan::paths::resolve;
use clinker_plan::sink::{Sink, Target};
use clinker_plan::source::ReadFormat;
use clinker_plan::{Node, NodeId, NodeKind, Plan};
use foldhash::HashMap;

pub use interface::{Access, Copied, DataSource, Database, Identity, Loading, RowEncoder, Rows};
pub use locate::written_address;
pub(crate) use resolve::table_name;
pub(crate) use writes::Inlet;

use self::copies::Copies;
use self::locate::Locator;
use self::resolve::Connected;
use self::writes::Writes;
use crate::error::{Result, RunError};
use crate::formats::reader::{Reader, Reading};
use crate::publish;
use crate::run::{InputFile, Options, Run, lock};

/// Dropping it undoes whatever was not committed.
#[derive(Default)]
pub struct Databases {
    addresses: HashMap<NodeId, Address>,
    /// Each source's connection, until it is read.
    sources: Mutex<HashMap<NodeId, (Box<dyn Database>, DatabaseSource)>>,
    /// In the order of their first sinks.
    written: Vec<Writes>,
}

/// Connects to learn the columns and keys of a source. `owner` names it, as in "source `parts`".
pub fn describe(source: &UnresolvedSource, options: &Options, owner: &str) -> Result<Described> {
    let address = Locator::new(options).locate(&source.connection, Access::Read, owner)?;
    let (mut database, source) = open_source(source, &address, options, owner)?;
    database.describe(&source)
}

fn open_source(
    source: &UnresolvedSource,
    address: &Address,
    options: &Options,
    owner: &str,
) -> Result<(Box<dyn Database>, DatabaseSource)> {
    let mut database = options.connectors()?.connect(address, Access::Read, owner)?;
    let engine = address.engine();
    let source = source.resolve(&mut Connected { database: &mut *database, engine, options, owner })?;
    Ok((database, source))
}

/// Resolves every connection, and makes each source's rows one of the run's inputs. Opens no database.
pub(crate) fn locate(run: &mut Run<'_>) -> Result<()> {
    let mut locator = Locator::new(run.options);
    for (id, node, source) in sources(run.plan) {
        let address = locator.locate(&source.connection, Access::Read, &owner(node))?;
        let shown = match source.table() {
            Some(table) => format!("{address}#{}", table_name(table, run.options, &owner(node))?),
            None => address.to_string(),
        };
        run.inputs.add(InputFile::new(id, shown.clone().into(), shown));
        run.databases.addresses.insert(id, address);
    }
    for (id, node, _, target) in sinks(run) {
        target.table().map(|table| table_name(table, run.options, &owner(node))).transpose()?;
        run.databases.addresses.insert(id, locator.locate(&target.connection, Access::Write, &owner(node))?);
    }
    refuse_overwriting(run)
}

/// A file that took the place of a SQLite database would destroy all of its tables.
fn refuse_overwriting(run: &Run<'_>) -> Result<()> {
    for (id, user) in run.plan.nodes() {
        let Some(Address::Sqlite(database, _)) = run.databases.addresses.get(&id) else { continue };
        for node in &run.plan.nodes {
            let NodeKind::Sink(sink) = &node.kind else { continue };
            let Target::File(files) = &sink.target else { continue };
            let path = publish::render(run, &files.path, "input", &owner(node))?;
            if resolve(&run.options.output_base.join(&path)) == resolve(database.as_ref()) {
                let message =
                    format!("{} would replace `{path}`, the database of {}", owner(node), owner(user));
                return Err(RunError::config(message).code("E322").help("give the sink another `path`"));
            }
        }
    }
    Ok(())
}

/// Opens every database, so that one which cannot be reached stops the run before it reads a record.
pub(crate) fn connect(run: &mut Run<'_>) -> Result<()> {
    let options = run.options;
    let mut read_servers = Vec::new();
    let mut copies = Copies::new(run.plan, &Vec::from_iter(sinks(run).iter().map(|sink| sink.0)));
    for (id, node, source) in sources(run.plan) {
        let (mut database, source) =
            open_source(source, &run.databases.addresses[&id], options, &owner(node))?;
        copies.ask(id, &source, &mut *database)?;
        read_servers.push(database.identity().server.clone());
        lock(&run.databases.sources).insert(id, (database, source));
    }
    for (id, node, sink, target) in sinks(run) {
        let (address, owner) = (&run.databases.addresses[&id], owner(node));
        let (engine, settings) = (address.engine(), address.parameters().session_options());
        let mut database = options.connectors()?.connect(address, Access::Write, &owner)?;
        let resolved =
            target.resolve(&mut Connected { database: &mut *database, engine, options, owner: &owner })?;
        let known = run.databases.written.iter().position(|writes| writes.is_of(database.identity()));
        let (identity, shown) = (database.identity().clone(), run.databases.addresses[&id].to_string());
        let index = known.unwrap_or_else(|| {
            run.databases.written.push(Writes::new(
                database,
                shown,
                settings.clone(),
                read_servers.contains(&identity.server),
            ));
            run.databases.written.len() - 1
        });
        let columns = types::of_sink(run.plan, node, sink, target);
        let copied = copies.of_sink(id, &resolved, &columns);
        let loading = Loading { owner, sink: resolved, columns, copied };
        let widens = sink.projection.carried && node.schema.open;
        run.databases.written[index].add(id, loading, widens, &identity, &settings, &run.memory)?;
    }
    Ok(())
}

impl Databases {
    /// The SQLite files that the run reads or writes.
    pub(crate) fn files(&self) -> impl Iterator<Item = &str> {
        self.addresses
            .values()
            .filter_map(|address| if let Address::Sqlite(path, _) = address { Some(&**path) } else { None })
    }

    /// The rows of a source, which can be had once.
    pub(crate) fn read<'a>(&self, id: NodeId, reading: Reading<'a>) -> Result<Reader<'a>> {
        let (database, source) =
            lock(&self.sources).remove(&id).expect("a source is connected, and is read once");
        database.read(&source, reading)
    }

    /// Where a sink's rows go. In a preview they go nowhere.
    pub(crate) fn inlet(&self, sink: NodeId) -> Option<Inlet<'_>> {
        self.written.iter().find_map(|writes| writes.inlet(sink))
    }

    /// Writes the rows that had to wait, and has every database check all that it can before a commit.
    pub(crate) fn finish(&self, run: &Run<'_>) -> Result<()> {
        self.written.iter().try_for_each(|writes| writes.finish(run))
    }

    pub(crate) fn commit(&self) -> Result<()> {
        self.written.iter().try_for_each(Writes::commit)
    }

    /// Adds to an error what was committed before it.
    pub(crate) fn account_for(&self, mut error: RunError) -> RunError {
        for committed in self.written.iter().filter_map(Writes::committed) {
            error.message.push_str(&format!("\n  already committed: {committed}"));
        }
        error
    }
}

fn owner(node: &Node) -> String {
    format!("{} `{}`", node.kind.name(), node.name)
}

fn sources(plan: &Plan) -> impl Iterator<Item = (NodeId, &Node, &UnresolvedSource)> {
    plan.nodes().filter_map(|(id, node)| {
        let NodeKind::Source(source) = &node.kind else { return None };
        let ReadFormat::Database(source) = &source.format else { return None };
        Some((id, node, &**source))
    })
}

/// Those that the run writes, as they were declared.
fn sinks<'p>(run: &Run<'p>) -> Vec<(NodeId, &'p Node, &'p Sink, &'p UnresolvedSink)> {
    let sinks = run.plan.nodes().filter(|_| run.options.preview.is_none()).filter_map(|(id, node)| {
        let NodeKind::Sink(sink) = &node.kind else { return None };
        let Target::Database(target) = &sink.target else { return None };
        Some((id, node, &**sink, &**target))
    });
    let mut sinks: Vec<_> = sinks.collect();
    sinks.sort_by_key(|(_, node, ..)| node.declared);
    sinks
}
