//! What the runtime asks of the crate that holds the heavy dependencies. The binary hands it over in
//! [`Options::connectors`].

pub mod database;
pub mod remote;

use std::fmt::Debug;
use std::sync::Arc;

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_formats::reader::{Reader, Reading};
use clinker_formats::sheet::WorkbookWriter;
use clinker_formats::writer::columnar::ColumnarWriter;
use clinker_plan::database::Address;
use clinker_plan::parquet::ParquetFormat;
use clinker_plan::rest::RestSource;

use self::database::{Access, DataSource, Database, OpenState};
use self::remote::{RemoteStore, StoreRequest};
use super::{Context, Options};

pub trait Connectors: Debug + Sync {
    /// Opens a Parquet file or an xlsx workbook.
    fn read<'a>(&self, reading: Reading<'a>) -> Result<Reader<'a>>;

    fn parquet_writer<'p>(&self, format: &'p ParquetFormat) -> Result<Box<dyn ColumnarWriter + 'p>>;

    fn workbook_writer(&self) -> Result<&'static dyn WorkbookWriter>;

    /// The store for the scheme of the request's URL. The caller adds the node to an error.
    fn remote_store(&self, request: StoreRequest<'_>) -> Result<Arc<dyn RemoteStore>>;

    /// Looks up a `metadata_datasource_id`. The caller adds the id to an error.
    fn data_source(&self, id: &str, options: &Options) -> Result<DataSource>;

    /// Fills in the keys of the REST source `node`. It sends no request to the API.
    fn api(&self, source: &RestSource, node: &str, context: &Context<'_>) -> Result<Box<dyn Api>>;

    /// `owner` names the node, for errors.
    fn connect(
        &self,
        address: &Address,
        access: Access,
        owner: &str,
        cancellation: &Cancellation,
    ) -> Result<Box<dyn Database>>;

    /// Connects as [`connect`](Self::connect) does, and reads the state called `name`. For [`Access::Write`] the state
    /// is locked first, until the connection closes; `None` if another run has the lock.
    fn open_state(
        &self,
        address: &Address,
        access: Access,
        name: &str,
        owner: &str,
        cancellation: &Cancellation,
    ) -> Result<Option<OpenState>>;
}

/// The HTTP API of a REST source.
pub trait Api: Debug + Send + Sync {
    /// The blocks of all its pages, which it hands to `reading`'s [paged](clinker_formats::input_file::InputFile::paged)
    /// input in turn. The first page has settled the dialect by the time that this returns.
    fn read<'a>(&'a self, reading: Reading<'a>) -> Result<Reader<'a>>;
}

impl Options {
    pub fn connectors(&self) -> Result<&'static dyn Connectors> {
        self.connectors
            .ok_or_else(|| RunError::config("the plan needs a connector, and this program has none"))
    }
}
