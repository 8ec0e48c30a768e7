//! A run's databases: where they are, what each source reads from, and one transaction for each that is written.
//!
//! No SQL is written here. That is the business of whatever implements [`Database`].

mod locate;
mod resolve;
mod state;
mod types;
mod winners;
mod writes;

use std::sync::Mutex;

use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_formats::input_file::InputFile;
use clinker_formats::reader::{Reader, Reading};
use clinker_plan::database::{Address, DatabaseSource, Described, UnresolvedSink, UnresolvedSource};
use clinker_plan::sink::{Destination, Sink};
use clinker_plan::source::Origin;
use clinker_plan::{Node, NodeId, NodeKind, Plan};
use foldhash::HashMap;

pub use crate::context::connectors::database::{
    Access, CursorPosition, CursorValue, DataSource, Database, Identity, Loading, OpenState, RowEncoder, Rows,
};
pub use locate::written_address;
pub(crate) use resolve::table_name;
pub use state::state_is_busy;
pub(crate) use writes::Inlet;

use self::locate::Locator;
use self::resolve::Connected;
use self::writes::Writes;
use crate::committer::Committer;
use crate::context::{Argument, Context, Options};

/// A connection, and what to read from it.
type OpenSource = (Box<dyn Database>, DatabaseSource);

/// Dropping it undoes whatever was not committed.
#[derive(Default)]
pub struct Databases {
    addresses: HashMap<NodeId, Address>,
    /// Each source's connection, until it is read.
    sources: Mutex<HashMap<NodeId, OpenSource>>,
    /// The connection that has locked the state, until a sink takes it.
    locked: Mutex<Option<Box<dyn Database>>>,
    /// In the order of their first sinks.
    written: Vec<Writes>,
}

/// Connects to learn the columns and keys of a source. `owner` names it, as in "source `parts`".
pub fn describe(source: &UnresolvedSource, options: &Options, owner: &str) -> Result<Described> {
    let address = Locator::new(options).locate(&source.connection, Access::Read, owner)?;
    let (mut database, source) = open_source(source, &address, options, &[], owner)?;
    database.describe(&source)
}

fn open_source(
    source: &UnresolvedSource,
    address: &Address,
    options: &Options,
    arguments: &[Argument],
    owner: &str,
) -> Result<OpenSource> {
    let mut database = options.connectors()?.connect(address, Access::Read, owner, &options.cancellation)?;
    database.bind(arguments)?;
    let engine = address.engine();
    let source =
        source.resolve(&mut Connected { database: &mut *database, engine, options, arguments, owner })?;
    Ok((database, source))
}

/// Resolves every connection, and makes each source's rows one of the run's inputs. Opens no database.
pub(crate) fn locate(context: &mut Context<'_>, databases: &mut Databases) -> Result<()> {
    let mut locator = Locator::new(context.options);
    let arguments = &context.arguments();
    for (id, node, source) in sources(context.plan) {
        let address = locator.locate(&source.connection, Access::Read, &owner(node))?;
        let shown = match source.table() {
            Some(table) => {
                format!("{address}#{}", table_name(table, context.options, arguments, &owner(node))?)
            }
            None => address.to_string(),
        };
        context.inputs.add(InputFile::without_file(id, shown));
        databases.addresses.insert(id, address);
    }
    for (id, node, _, target) in sinks(context) {
        target
            .table()
            .map(|table| table_name(table, context.options, arguments, &owner(node)))
            .transpose()?;
        databases.addresses.insert(id, locator.locate(&target.connection, Access::Write, &owner(node))?);
    }
    Ok(())
}

/// Opens every database, so that one which cannot be reached stops the run before it reads a record.
pub(crate) fn connect(context: &Context<'_>, databases: &mut Databases) -> Result<()> {
    let options = context.options;
    let arguments = &context.arguments();
    let mut read_servers = Vec::new();
    let mut stored = types::StoredTypes::default();
    for (id, node, source) in sources(context.plan) {
        let (mut database, source) =
            open_source(source, &databases.addresses[&id], options, arguments, &owner(node))?;
        if !sinks(context).is_empty() {
            stored.learn(node, &source, &mut *database)?;
        }
        read_servers.push(database.identity().server.clone());
        lock(&databases.sources).insert(id, (database, source));
    }
    for (id, node, sink, target) in sinks(context) {
        let (address, owner) = (&databases.addresses[&id], owner(node));
        let (engine, settings) = (address.engine(), address.parameters().session_options());
        let state = context.plan.settings.state.as_ref().and_then(|state| state.database.as_ref());
        let locked = lock(&databases.locked).take_if(|_| state == Some(&target.connection));
        let holds_state = locked.is_some();
        let mut database = match locked {
            Some(database) => database,
            None => options.connectors()?.connect(address, Access::Write, &owner, &options.cancellation)?,
        };
        database.bind(arguments)?;
        let resolved = target.resolve(&mut Connected {
            database: &mut *database,
            engine,
            options,
            arguments,
            owner: &owner,
        })?;
        let known = databases.written.iter().position(|writes| writes.is_of(database.identity()));
        let (identity, shown) = (database.identity().clone(), databases.addresses[&id].to_string());
        let index = known.unwrap_or(databases.written.len());
        match known {
            Some(index) if holds_state => databases.written[index].use_connection(database),
            Some(_) => {}
            None => {
                let is_read = read_servers.contains(&identity.server);
                databases.written.push(Writes::new(database, shown, settings.clone(), is_read));
            }
        }
        databases.written[index].holds_state |= holds_state;
        let columns = types::of_sink(context.plan, node, sink, target, &stored);
        let refreshes = options.full_refresh && context.plan.is_fed(node);
        let loading = Loading { owner, sink: resolved, columns, refreshes };
        let widens = sink.projection.carried && node.schema.open;
        databases.written[index].add(id, loading, widens, &identity, &settings, &context.memory)?;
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

    /// The transaction of each database that is written: those that hold no state, and the one that does.
    pub(crate) fn committers(&self) -> (Vec<&dyn Committer>, Vec<&dyn Committer>) {
        let those = |holds_state| {
            let chosen = self.written.iter().filter(|writes| writes.holds_state == holds_state);
            chosen.map(|writes| writes as &dyn Committer).collect()
        };
        (those(false), those(true))
    }
}

fn owner(node: &Node) -> String {
    format!("{} `{}`", node.kind.name(), node.name)
}

fn sources(plan: &Plan) -> impl Iterator<Item = (NodeId, &Node, &UnresolvedSource)> {
    plan.nodes().filter_map(|(id, node)| {
        let NodeKind::Source(source) = &node.kind else { return None };
        let Origin::Database(source) = &source.origin else { return None };
        Some((id, node, &**source))
    })
}

/// Those that the run writes, as they were declared.
fn sinks<'p>(context: &Context<'p>) -> Vec<(NodeId, &'p Node, &'p Sink, &'p UnresolvedSink)> {
    let sinks =
        context.plan.nodes().filter(|_| context.options.preview.is_none()).filter_map(|(id, node)| {
            let NodeKind::Sink(sink) = &node.kind else { return None };
            let Destination::Database(target) = &sink.destination else { return None };
            Some((id, node, &**sink, &**target))
        });
    let mut sinks: Vec<_> = sinks.collect();
    sinks.sort_by_key(|(_, node, ..)| node.declared);
    sinks
}
