//! Our own Parquet page decoder and encoder, each held to the library's.

use std::fs::File;
use std::sync::Arc;

use fastrand::Rng;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::files::{PRINT_CSV, pipeline};
use crate::job::{Job, Outcome, check_all};

const MESSAGE: &str = "message m { required int64 id; optional int32 small; optional double ratio; \
    optional binary note (UTF8); optional int32 day (DATE); optional int64 price (DECIMAL(15, 2)); \
    optional fixed_len_byte_array(7) cost (DECIMAL(15, 3)); optional int64 at (TIMESTAMP_MICROS); }";

/// For each column of [`MESSAGE`], a number for each row, from which its value is made.
pub type Table = Vec<Vec<Option<i64>>>;

/// Its columns differ in how many values they have, how those repeat, and how many are null.
pub fn random_table(rng: &mut Rng, rows: usize) -> Table {
    let column = |number| {
        let (bits, run) = (rng.u32(0..18), rng.choice([1, 1, 3, 40]).unwrap());
        let nulls = if number == 0 { 0.0 } else { rng.choice([0.0, 0.0, 0.01, 0.5, 1.0]).unwrap() };
        let mut value = None;
        let next = |row| {
            if row % run == 0 {
                value = (rng.f64() >= nulls).then(|| rng.i64(0..1 << bits) - 9);
            }
            value
        };
        (0..rows).map(next).collect()
    };
    (0..8).map(column).collect()
}

/// The library's file of `table`, in row groups of `group_rows`.
pub fn written(table: &Table, group_rows: usize, properties: WriterProperties) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(MESSAGE).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties)).unwrap();
    for first in (0..table[0].len()).step_by(group_rows) {
        let mut group = file.next_row_group().unwrap();
        for column in table {
            let rows = &column[first..column.len().min(first + group_rows)];
            let levels: Vec<i16> = rows.iter().map(|value| value.is_some().into()).collect();
            let mut chunk = group.next_column().unwrap().unwrap();
            macro_rules! write {
                ($writer:ident, $value:expr) => {
                    $writer.write_batch(
                        &Vec::from_iter(rows.iter().flatten().copied().map($value)),
                        Some(&levels),
                        None,
                    )
                };
            }
            let text = |n: i64| {
                ByteArray::from(format!("{n}{}", "é".repeat(n.unsigned_abs() as usize % 70)).into_bytes())
            };
            let fixed = |n: i64| FixedLenByteArray::from(n.to_be_bytes()[1..].to_vec());
            let outcome = match chunk.untyped() {
                ColumnWriter::Int32ColumnWriter(writer) => write!(writer, |n| n as i32),
                ColumnWriter::Int64ColumnWriter(writer) => write!(writer, |n| n),
                ColumnWriter::DoubleColumnWriter(writer) => write!(writer, |n| n as f64 / 4.0),
                ColumnWriter::ByteArrayColumnWriter(writer) => write!(writer, text),
                ColumnWriter::FixedLenByteArrayColumnWriter(writer) => write!(writer, fixed),
                _ => unreachable!("no column has another type"),
            };
            outcome.unwrap();
            chunk.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

/// Encodings that the bulk decoder leaves to the library.
fn rare_encodings() -> WriterProperties {
    WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::BYTE_STREAM_SPLIT)
        .set_column_encoding("note".into(), Encoding::DELTA_BYTE_ARRAY)
        .build()
}

fn seeds(count: u64) -> Vec<(String, u64)> {
    (0..count).map(|seed| (format!("seed {seed}"), seed)).collect()
}

fn copy(job: &Job, path: &str, sink: &str, block_bytes: usize) -> Outcome {
    job.write("copy.yaml", pipeline(&format!("type: parquet, path: {path}, schema: []"), sink));
    Outcome::of(job.command(&["run", "copy.yaml"]).env("CLINKER_BLOCK_BYTES", block_bytes.to_string()))
}

#[test]
fn the_bulk_decoder_reads_what_the_library_does() {
    check_all(&seeds(16), |&seed| {
        let (job, mut rng) = (Job::new(), Rng::with_seed(seed));
        let (mut table, block_bytes) = (random_table(&mut rng, 1200), rng.usize(500..40_000));
        // A date out of range stops the run, and the message names its row.
        let is_sound = seed % 4 > 0;
        if !is_sound {
            table[4][rng.usize(..1200)] = Some(i32::MAX.into());
        }
        let common = WriterProperties::builder()
            .set_writer_version(if rng.bool() {
                WriterVersion::PARQUET_1_0
            } else {
                WriterVersion::PARQUET_2_0
            })
            .set_compression(if rng.bool() { Compression::SNAPPY } else { Compression::UNCOMPRESSED })
            .set_encoding(Encoding::PLAIN)
            .set_dictionary_enabled(rng.u8(..4) > 0)
            .set_dictionary_page_size_limit(1 << rng.u32(7..16))
            .set_write_batch_size(rng.usize(1..100))
            .set_data_page_row_count_limit(rng.usize(1..700));
        let group_rows = rng.usize(200..1300);
        let [expected, found] = [rare_encodings(), common.build()].map(|properties| {
            job.write("in.parquet", written(&table, group_rows, properties));
            let outcome = copy(&job, "in.parquet", "type: csv, path: out.csv", block_bytes);
            (
                outcome.exit,
                if is_sound { String::new() } else { outcome.stderr },
                job.files().remove("out.csv"),
            )
        });
        assert_eq!(expected.0 == Some(0), is_sound, "{}", expected.1);
        Vec::from_iter((found != expected).then(|| format!("the runs differ: {}{}", found.1, expected.1)))
    });
}

#[test]
fn the_library_reads_our_pages_and_would_write_the_same_statistics() {
    check_all(&seeds(4), |&seed| {
        let (job, mut rng) = (Job::new(), Rng::with_seed(seed));
        let codec = ["snappy", "zstd", "gzip", "none"][seed as usize];
        job.write("in.parquet", written(&random_table(&mut rng, 9000), 9000, rare_encodings()));
        let sink = format!("type: parquet, path: out.parquet, options: {{ compression: {codec} }}");
        assert_eq!(copy(&job, "in.parquet", &sink, 30_000).exit, Some(0));
        let [theirs, ours] = ["in.parquet", "out.parquet"].map(|name| {
            let file = SerializedFileReader::new(File::open(job.path(name)).unwrap()).unwrap();
            let rows: Vec<_> = file.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string()).collect();
            let chunks = file.metadata().row_group(0).columns().iter();
            // The library cuts long strings short, and we store `cost` in another type.
            let statistics = chunks
                .filter(|chunk| !["note", "cost"].contains(&chunk.column_descr().name()))
                .map(|chunk| {
                    let own = chunk.statistics().unwrap();
                    (
                        own.null_count_opt(),
                        [own.min_bytes_opt(), own.max_bytes_opt()].map(|bytes| bytes.map(<[u8]>::to_vec)),
                    )
                });
            (rows, statistics.collect::<Vec<_>>(), copy(&job, name, PRINT_CSV, 30_000).stdout)
        });
        assert_eq!(ours.1, theirs.1);
        Vec::from_iter((ours != theirs).then(|| "the rows differ".to_owned()))
    });
}

#[test]
fn only_a_column_whose_values_repeat_has_a_dictionary() {
    let (job, mut rng) = (Job::new(), Rng::with_seed(1));
    let rows: String = (0..5000).map(|row| format!("{row},{}\n", rng.u32(..300))).collect();
    job.write("in.csv", "unique,repeated\n".to_owned() + &rows)
        .copy("type: csv, path: in.csv, schema: []", "type: parquet, path: out.parquet");
    let file = SerializedFileReader::new(File::open(job.path("out.parquet")).unwrap()).unwrap();
    let chunks = file.metadata().row_group(0).columns().iter();
    assert_eq!(Vec::from_iter(chunks.map(|chunk| chunk.dictionary_page_offset().is_some())), [false, true]);
}
