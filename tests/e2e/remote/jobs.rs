//! The S3File and SftpFile plugins of a SeaTunnel job.

use super::bucket::Bucket;
use super::sftp::Folder;
use super::{Place, RUN, ends};
use crate::job::{Job, Outcome};

const ROWS: &str = r#"FakeSource {
  schema { fields { id = int, note = string, depot = string } }
  rows = [{ kind = INSERT, fields = [1, "é", york] }, { kind = INSERT, fields = [2, b, "a/b"] }]
}"#;

/// A file plugin that reaches a place.
struct Plugin<'a, P> {
    place: &'a P,
    /// Its name and `{`, and the options that name the server.
    start: String,
    /// The place's folder, as a `path`.
    folder: String,
}

fn s3_file(bucket: &Bucket) -> Plugin<'_, Bucket> {
    let start = format!(
        r#"S3File {{ bucket = "s3a://test", fs.s3a.endpoint = "{}", access_key = etl, secret_key = ${{SECRET}}
           hadoop_s3_properties {{ "fs.s3a.connection.ssl.enabled" = false }}"#,
        bucket.endpoint.trim_start_matches("http://")
    );
    Plugin { place: bucket, start, folder: bucket.root().replace("s3://test", "") }
}

fn sftp_file(place: &Folder) -> Plugin<'_, Folder> {
    let root = place.root();
    let (port, folder) = root.rsplit_once(':').and_then(|(_, rest)| rest.split_once('/')).unwrap();
    let start = format!("SftpFile {{ host = \"127.0.0.1\", port = {port}, user = etl, {}", place.keys());
    Plugin { place, start, folder: format!("/{folder}") }
}

impl<P: Place> Plugin<'_, P> {
    fn at(&self, path: &str, options: &str) -> String {
        format!("{}, path = \"{}/{path}\", {options} }}", self.start, self.folder)
    }

    /// Gives `command` a job, and searches all that it leaves for the secret.
    fn clinker(&self, command: &[&str], source: &str, rest: &str) -> Outcome {
        let (job, mut args) = (Job::new(), command.to_vec());
        args[1] = "job.conf";
        job.write("job.conf", format!("source {{ {source} }}\n{rest}"));
        let outcome = Outcome::of(&mut self.place.command_with(&job, "", &args));
        let seen =
            job.files().into_values().chain([outcome.stdout.clone().into(), outcome.stderr.clone().into()]);
        for text in seen {
            assert!(!String::from_utf8_lossy(&text).contains(&self.place.secret()), "a secret has leaked");
        }
        outcome
    }

    fn write(&self, path: &str, options: &str) -> Outcome {
        self.clinker(RUN, ROWS, &format!("sink {{ {} }}", self.at(path, options)))
    }

    fn names_in(&self, path: &str) -> Vec<String> {
        self.place.names().iter().filter_map(|name| Some(name.strip_prefix(path)?.to_owned())).collect()
    }

    fn check_all(&self) {
        self.each_format_is_read_back_with_its_folders();
        self.save_modes_act();
        self.only_a_run_looks_at_the_files();
    }

    fn each_format_is_read_back_with_its_folders(&self) {
        let schema = "schema { fields { id = int, note = string } }";
        for (format, name, of_both, of_source) in [
            ("csv", "T_0.csv.gz", "compress_codec = gzip, encoding = gbk", schema),
            ("parquet", "T_0.zstd.parquet", "compress_codec = zstd", ""),
            ("excel", "T_0.xlsx", "sheet_name = stock", &format!("skip_header_row_number = 1, {schema}")),
            ("xml", "T_0.xml", "xml_row_tag = row, xml_use_attr_format = true", schema),
        ] {
            let options = format!("file_format_type = {format}, {of_both}");
            ends(&self.write(format, &format!("{options}, partition_by = [depot]")), 0, &[]);
            let expected = ["a%2Fb", "york"].map(|depot| format!("/depot={depot}/{name}"));
            assert_eq!(self.names_in(format), expected);
            let read = self.clinker(
                RUN,
                &self.at(format, &format!("{options}, {of_source}")),
                "sink { Console {} }",
            );
            ends(&read, 0, &[]);
            let rows = Vec::from_iter(read.stdout.lines().filter_map(|line| Some(line.split_once(" : ")?.1)));
            assert_eq!(rows, ["2, b, a/b", "1, é, york"], "{format}");
        }
    }

    fn save_modes_act(&self) {
        for (mode, exit, names) in [
            ("schema_save_mode = ERROR_WHEN_SCHEMA_NOT_EXIST", 4, &[][..]),
            ("data_save_mode = ERROR_WHEN_DATA_EXISTS", 0, &["T_0.csv"]),
            ("data_save_mode = APPEND_DATA", 0, &["T_0.csv", "T_1.csv"]),
            ("data_save_mode = ERROR_WHEN_DATA_EXISTS", 4, &["T_0.csv", "T_1.csv"]),
            ("data_save_mode = DROP_DATA", 0, &["T_0.csv"]),
        ] {
            ends(&self.write("modes", mode), exit, &[]);
            assert_eq!(self.names_in("modes/"), names, "{mode}");
        }
    }

    fn only_a_run_looks_at_the_files(&self) {
        let source = self.at("parquet", "file_format_type = parquet");
        let rest = "transform { Filter { include_fields = [depot] } }\nsink { Console {} }";
        ends(&self.clinker(&["check", ""], &source, rest), 0, &["W802"]);
        ends(&self.clinker(&["compile", "", "-o", "job.plan"], &source, rest), 1, &["E787"]);
        ends(&self.clinker(RUN, &source, rest), 0, &[]);
        let declared =
            self.at("parquet", "file_format_type = parquet, schema { fields { depot = string, id = int } }");
        ends(&self.clinker(&["compile", "", "-o", "job.plan"], &declared, rest), 0, &[]);
    }
}

#[test]
fn s3_file_on_a_mock() {
    s3_file(&Bucket::s3_mock()).check_all();
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn s3_file_on_seaweedfs() {
    s3_file(&Bucket::seaweedfs()).check_all();
}

#[test]
fn sftp_file_on_a_mock() {
    sftp_file(&Folder::on_mock()).check_all();
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn sftp_file_on_openssh() {
    sftp_file(&Folder::on_openssh()).check_all();
}
