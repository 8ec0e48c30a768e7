//! The readers and writers that need heavy dependencies. The runtime knows them only as [`Connectors`], so it
//! builds and is tested without them.
//!
//! Each is behind a Cargo feature of its name.

#![cfg_attr(
    not(all(
        feature = "http",
        feature = "metadata",
        feature = "mysql",
        feature = "object-store",
        feature = "parquet",
        feature = "postgres",
        feature = "sftp",
        feature = "sqlite",
        feature = "xlsx"
    )),
    allow(unused, reason = "what the connectors share is compiled for any set of them")
)]

mod database;
mod metadata;
mod registry;
#[cfg(feature = "network")]
mod remote;
pub mod tabular;
#[cfg(feature = "tls")]
mod tls;

use std::sync::Arc;

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_engine::context::connectors::remote::{RemoteStore, StoreRequest};
use clinker_engine::context::connectors::{Api, Connectors};
use clinker_engine::context::{Context, Options};
use clinker_engine::database::{Access, DataSource, Database, OpenState};
use clinker_formats::reader::{Reader, Reading};
use clinker_formats::sheet::WorkbookWriter;
use clinker_formats::writer::columnar::ColumnarWriter;
use clinker_plan::database::Address;
use clinker_plan::parquet::ParquetFormat;
use clinker_plan::rest::RestSource;

/// Every connector of this crate, for [`Options::connectors`](clinker_engine::context::Options::connectors).
#[derive(Debug)]
pub struct Bundled;

impl Connectors for Bundled {
    fn read<'a>(&self, reading: Reading<'a>) -> Result<Reader<'a>> {
        tabular::read(reading)
    }

    fn parquet_writer<'p>(&self, format: &'p ParquetFormat) -> Result<Box<dyn ColumnarWriter + 'p>> {
        #[cfg(feature = "parquet")]
        return Ok(Box::new(tabular::parquet::write::ParquetWriter::new(format)));
        #[cfg(not(feature = "parquet"))]
        Err(missing_feature("parquet"))
    }

    fn remote_store(&self, request: StoreRequest<'_>) -> Result<Arc<dyn RemoteStore>> {
        registry::open(request)
    }

    fn workbook_writer(&self) -> Result<&'static dyn WorkbookWriter> {
        #[cfg(feature = "xlsx")]
        return Ok(&tabular::xlsx::write::XlsxWriter);
        #[cfg(not(feature = "xlsx"))]
        Err(missing_feature("xlsx"))
    }

    fn data_source(&self, id: &str, options: &Options) -> Result<DataSource> {
        metadata::look_up(id, options)
    }

    fn api(&self, source: &RestSource, node: &str, context: &Context<'_>) -> Result<Box<dyn Api>> {
        #[cfg(feature = "http")]
        return Ok(Box::new(remote::web::rest::RestApi::open(source, node, context)?));
        #[cfg(not(feature = "http"))]
        Err(missing_feature("http"))
    }

    fn connect(
        &self,
        address: &Address,
        access: Access,
        owner: &str,
        cancellation: &Cancellation,
    ) -> Result<Box<dyn Database>> {
        Ok(Box::new(database::connect(address, access, owner, cancellation)?))
    }

    fn open_state(
        &self,
        address: &Address,
        access: Access,
        name: &str,
        owner: &str,
        cancellation: &Cancellation,
    ) -> Result<Option<OpenState>> {
        database::open_state(address, access, name, owner, cancellation)
    }
}

/// The error for work that needs a connector which this build leaves out.
pub fn missing_feature(feature: &str) -> RunError {
    RunError::config(format!(
        "this needs the Cargo feature `{feature}`, which this clinker was built without"
    ))
    .help(format!("install it again with `--features {feature}`, or without `--no-default-features`"))
}
