//! `[catalog]`, `[channel]` and `[group]`: where a workspace keeps its pipelines, overlays and resources.

use std::ops::Range;

use super::reader::{Reader, Table};

/// The tables as they are written. Only the compiler looks at the files that they name.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Each is `None` if its table is absent.
    pub pipelines: Option<Vec<Entry>>,
    pub compositions: Option<Vec<Entry>>,
    pub schemas: Option<Vec<Entry>>,
    pub channels: Option<Vec<Entry>>,
    pub resources: Vec<Resource>,
    pub channel_root: Option<Written>,
    /// Whether the channels' folders lie one level below the channel root.
    pub is_sharded: bool,
    pub group_root: Option<Written>,
}

/// A key or a string, and the bytes where it stands.
#[derive(Clone, Debug)]
pub struct Written {
    pub text: String,
    pub span: Range<usize>,
}

/// An id, and its path from the workspace.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: Written,
    pub path: Written,
}

/// A file that a composition can be given to read.
#[derive(Clone, Debug)]
pub struct Resource {
    pub entry: Entry,
    pub is_readable: bool,
}

pub(super) fn read(root: &Table<'_>, catalog: &Table<'_>, reader: &mut Reader) -> Catalog {
    let [pipelines, compositions, schemas, channels] = ["pipelines", "compositions", "schemas", "channels"]
        .map(|key| {
            let table = reader.open_table(catalog, key);
            let entry = |id: Written| Some(Entry { path: reader.written(&table, &id.text)?, id });
            table.is_present().then(|| ids(&table).into_iter().filter_map(entry).collect())
        });
    let table = reader.open_table(catalog, "resources");
    let resources = ids(&table).into_iter().filter_map(|id| resource(&table, id, reader)).collect();
    let (channel, group) =
        (reader.table(root, "channel", &["root", "shard"]), reader.table(root, "group", &["root"]));
    let shards = [("none", false), ("first-char", true), ("hash", true)];
    Catalog {
        pipelines,
        compositions,
        schemas,
        channels,
        resources,
        channel_root: reader.written(&channel, "root"),
        is_sharded: reader.choice(&channel, "shard", &shards).unwrap_or(false),
        group_root: reader.written(&group, "root"),
    }
}

/// The keys of `table`, in file order.
fn ids(table: &Table<'_>) -> Vec<Written> {
    let mut ids = Vec::from_iter(table.keys().map(|(id, span)| Written { text: id.to_owned(), span }));
    ids.sort_by_key(|id| id.span.start);
    ids
}

fn resource(resources: &Table<'_>, id: Written, reader: &mut Reader) -> Option<Resource> {
    let table =
        Some(reader.table(resources, &id.text, &["kind", "path", "access"])).filter(Table::is_present)?;
    reader.require(&table, "kind", "write `kind = \"file\"`; an id that has a dot needs quotes");
    reader.require(&table, "path", "give the file's path from the workspace");
    reader.choice(&table, "kind", &[("file", ())]);
    let access = [("read", true), ("write", false), ("read-write", true)];
    let is_readable = reader.choice(&table, "access", &access).unwrap_or(true);
    Some(Resource { entry: Entry { id, path: reader.written(&table, "path")? }, is_readable })
}
