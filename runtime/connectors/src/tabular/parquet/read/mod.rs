//! Reads Parquet. `schema` says what the file's columns are, and `bound` cuts its row groups into blocks. `leaf` decodes
//! their pages, in `bulk` where it can; `values` gives those their types, and `nested` assembles lists and maps.
//! `footer` and `pruning` find what need not be decoded.

mod ahead;
mod bands;
mod bound;
mod bulk;
mod declared;
mod file;
mod footer;
mod leaf;
mod metadata;
mod nested;
mod pruning;
mod schema;
mod snappy;
mod values;

use std::iter;
use std::sync::Arc;

use clinker_columns::error::Result;
use clinker_formats::reader::{FileRange, MAX_FIELDS, Reader, Reading};
use clinker_formats::store::FileCursor;
use clinker_plan::source::{FileTree, Matcher};
use clinker_plan::{Name, Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};

use self::bound::BoundFile;
use self::file::SharedFile;
use self::schema::{Field, Node};
use crate::tabular::contain::contained;
use crate::tabular::{binding, unopened};

/// An open Parquet file, whose footer has been read.
pub struct ParquetFile {
    file: Arc<SharedFile>,
    metadata: ParquetMetaData,
}

/// A column as a source would declare it.
pub struct ColumnDescription {
    pub name: String,
    pub ty: Type,
    pub nullable: bool,
}

impl ParquetFile {
    /// Fails if the file's footer, which is held whole, would not fit in memory.
    pub fn check_footer(file: &FileCursor, reading: Reading<'_>) -> Result<()> {
        /// How many times its bytes a footer takes once it is decoded.
        const GROWTH: usize = 6;
        let trailer =
            SharedFile(file.clone()).get_bytes(file.size().saturating_sub(8), 8).unwrap_or_default();
        let len =
            trailer.strip_suffix(b"PAR1").and_then(|len| len.try_into().ok()).map_or(0, u32::from_le_bytes);
        if u64::from(len) < file.size() && len as usize > reading.memory.largest_whole() / GROWTH {
            let what = format_args!("its footer of {len} bytes");
            return Err(reading.too_large(what, "write the file with fewer columns or row groups"));
        }
        Ok(())
    }

    /// Reads the footer. The error says what the file is, as in "is not a Parquet file".
    pub fn open(file: FileCursor) -> Result<Self, String> {
        let file = Arc::new(SharedFile(file));
        if !file.get_bytes(0, 3).is_ok_and(|magic| &*magic == b"PAR") {
            return Err("is not a Parquet file".to_owned());
        }
        let metadata = contained(|| metadata::read(&file))
            .map_err(|cause| format!("is truncated, damaged or encrypted ({cause})"))?;
        Ok(Self { file, metadata })
    }

    /// The number of rows in each row group.
    fn row_groups(&self) -> Vec<u64> {
        self.metadata.row_groups().iter().map(|group| group.num_rows().max(0) as u64).collect()
    }

    /// The readable columns, and `true` if none was skipped. A column is nullable unless the footer shows no null.
    pub fn columns(&self) -> Result<(Vec<ColumnDescription>, bool), String> {
        let describe = |Field { name, node }: Field| {
            let is_full = |leaf| {
                let counts = self.metadata.row_groups().iter().map(|group| group.column(leaf).statistics());
                counts.into_iter().all(|counts| counts.and_then(|counts| counts.null_count_opt()) == Some(0))
            };
            let nullable = match node {
                Node::Leaf { defined, index, .. } => defined > 0 && !is_full(index),
                _ => true,
            };
            Some(ColumnDescription { name, ty: node.ty()?, nullable })
        };
        let described: Vec<_> = schema::fields(&self.metadata, &[])?.into_iter().map(describe).collect();
        let is_all = described.iter().all(Option::is_some);
        Ok((described.into_iter().flatten().collect(), is_all))
    }

    /// Its columns as a job's `schema` would declare them. The error goes on from the file's name.
    pub fn job_columns(&self) -> Result<Vec<(Name, Type)>, String> {
        let descriptor = self.metadata.file_metadata().schema_descr();
        let members =
            schema::top_level(&self.metadata).map_err(|cause| format!("cannot be read, as {cause}"))?;
        let describe = |(name, node): (Name, Node)| match declared::job_type(&node, descriptor) {
            Some(ty) => Ok((name, ty)),
            None => {
                Err(format!("has the column `{name}`, whose type is unsupported; leave it out of a `schema`"))
            }
        };
        if members.is_empty() {
            return Err("has no columns".to_owned());
        }
        members.into_iter().map(describe).collect()
    }

    /// Fails unless it has just the columns that its job has `learned` from another file, in any order.
    fn check_columns(&self, reading: Reading<'_>, learned: &[(Name, Type)]) -> Result<()> {
        let own = self.job_columns().map_err(|what| unopened(reading, &what).code("E788"))?;
        let find = |columns: &[(Name, Type)], name: &Name| {
            columns.iter().find(|(other, _)| other == name).map_or("absent".to_owned(), |(_, ty)| ty.sql())
        };
        let Some((name, _)) =
            learned.iter().chain(&own).find(|(name, _)| find(learned, name) != find(&own, name))
        else {
            return Ok(());
        };
        let what = format!(
            "differs from the file that the columns were learned from: `{name}` is {} here, and {} there",
            find(&own, name),
            find(learned, name)
        );
        Err(unopened(reading, &what)
            .code("E788")
            .help("declare the columns to read in the source's `schema`"))
    }

    /// Whether the first page of `group` starts in the part of the file that is to be read.
    fn is_in(&self, range: Option<FileRange>, group: usize) -> bool {
        let start =
            self.metadata.row_group(group).columns().first().map_or(0, |column| column.data_page_offset());
        range.is_none_or(|range| {
            (range.start..range.end).contains(&start.unsigned_abs().min(self.file.len() - 1))
        })
    }

    /// Messages count rows from the start of the file, also where only a range of it is read.
    pub fn read(self, reading: Reading<'_>) -> Result<Reader<'_>> {
        let width = self.metadata.file_metadata().schema_descr().num_columns();
        if width > MAX_FIELDS {
            return Err(reading.too_many_fields(1));
        }
        if width * super::COLUMN_BYTES > reading.memory.largest_whole() {
            return Err(reading.too_large(format_args!("its {width} columns"), "write the file with fewer"));
        }
        if let Some(Matcher::Tree(FileTree { learned: Some(learned), .. })) =
            reading.source.files().map(|files| &files.matcher)
        {
            self.check_columns(reading, learned)?;
        }
        let fields = schema::fields(&self.metadata, &reading.source.columns)
            .map_err(|cause| reading.stop(1, cause))?;
        if fields.is_empty() {
            return Ok(Box::new(iter::empty()));
        }
        let names: Vec<String> = fields.iter().map(|field| field.name.clone()).collect();
        let layout = binding::layout(reading, &names, true, 1, || None)?;
        let descriptor = self.metadata.file_metadata().schema_descr();
        let declared =
            |&at: &usize| (layout.names[at].clone(), declared::parquet_type(&fields[at].node, descriptor));
        reading.file.carried.get_or_init(|| layout.carried.iter().map(declared).collect());
        Ok(BoundFile::new(self, reading, fields, layout).read())
    }
}
