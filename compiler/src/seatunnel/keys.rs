//! The sections of a job, and the options that its plugins share.

use super::{assert, fake, folder, http, jdbc, local_file, sql, transforms};
use crate::config::{Key, Shape, Tagged, Variant, keys};
use crate::diagnostic::Code;
use crate::nodes::allow;

pub static JOB: Shape = Shape::Record(&[ROOT]);

keys! { pub ROOT:
    env: Record(&[ENV]), "The job's own settings.";
    source: List(&Tagged(&SOURCE)), "The plugins that read.";
    transform: List(&Tagged(&TRANSFORM)), "The plugins that change rows.";
    sink: List(&Tagged(&SINK)), "The plugins that write.";
}

pub const SECTIONS: [(Key, &Tagged); 3] =
    [(ROOT::source, &SOURCE), (ROOT::transform, &TRANSFORM), (ROOT::sink, &SINK)];

keys! { pub ENV:
    job_mode = "job.mode": Text, default("BATCH"), "`BATCH`. Streaming jobs do not run.";
    job_name = "job.name": Text, "The job's name, in place of its file's.";
    parallelism: Shape::POSITIVE, default("1"), "How many times a FakeSource gives its rows.";
    ..Key::unsupported("shade.identifier");
    ..Key::hint("checkpoint.*");
    ..Key::hint("execution.*");
    ..Key::hint("spark.*");
    ..Key::hint("flink.*");
    ..Key::hint("read_limit.*");
    ..Key::hint("job.retry.*");
    ..Key::hint("savemode.*");
    ..Key::hint("jars");
    ..Key::hint("tag_filter");
}

const SOURCE: Tagged = plugins(
    "source",
    &[
        &[OUTPUT, Key::refused("plugin_input", Code::E803, "a source reads no other plugin; remove it")],
        COMMON,
    ],
    &[fake::VARIANT, local_file::LOCAL, local_file::S3, local_file::SFTP, http::VARIANT, jdbc::SOURCE],
);

const TRANSFORM: Tagged = plugins(
    "transform",
    &[&[INPUT, OUTPUT], COMMON],
    &[
        transforms::FILTER,
        transforms::FIELD_MAPPER,
        transforms::COPY,
        transforms::REPLACE,
        transforms::SPLIT,
        transforms::FIELD_RENAME,
        sql::VARIANT,
    ],
);

const SINK: Tagged = plugins(
    "sink",
    &[
        &[INPUT, Key::refused("plugin_output", Code::E803, "a sink only consumes data sets; remove it")],
        COMMON,
    ],
    &[CONSOLE, folder::LOCAL, folder::S3, folder::SFTP, jdbc::SINK, assert::VARIANT],
);

const CONSOLE: Variant =
    Variant { name: "Console", doc: "Prints a line for each row.", keys: &[CONSOLE_OPTIONS] };

keys! { pub CONSOLE_OPTIONS:
    log_print_data = "log.print.data": Flag, default("true"), "Whether it prints at all.";
    ..Key::hint("log.print.delay.ms");
}

const fn plugins(
    what: &'static str,
    common: &'static [&'static [Key]],
    variants: &'static [Variant],
) -> Tagged {
    Tagged { what, tag: crate::config::TYPE, doc: "The plugin.", common, variants, renamed: &[] }
}

pub const INPUT: Key = Key::new(
    "plugin_input",
    Shape::List(&Shape::Reference),
    "The data set to read, or several, for their union.",
);
pub const OUTPUT: Key = Key::new("plugin_output", Shape::Text, "The name of the data set that it gives.");

pub const ALLOW: Key =
    Key::new("clinker_allow", allow::CODES, "The codes of warnings to leave out here, as in `[W934]`.");

/// The options that every plugin takes. A plugin's own key of the same name takes precedence.
const COMMON: &[Key] = &[
    ALLOW,
    Key::hint("parallelism"),
    Key::hint("multi_table_sink_replica"),
    Key::unsupported("metadata_datasource_id"),
    Key::unsupported("metadata_table_id"),
    Key::unsupported("tables_configs"),
    Key::unsupported("table_list"),
    Key::unsupported("table_transform"),
    Key::unsupported("table_match_regex"),
    Key::unsupported("table-names"),
    Key::unsupported("catalog_table_rule"),
    Key::unsupported("sync_mode"),
    Key::unsupported("discovery_mode"),
    Key::unsupported("post_sync_action"),
    Key::unsupported("file_filter_modified_*"),
    Key::unsupported("quote_char"),
    Key::unsupported("escape_char"),
    Key::unsupported("csv_string_quote_mode"),
    Key::unsupported("recursive_file_scan"),
    Key::unsupported("row_delimiter"),
    Key::unsupported("encoding"),
    Key::unsupported("compress_codec"),
    Key::unsupported("archive_compress_codec"),
];

pub const RENAMED: [(&str, &str); 2] =
    [("source_table_name", "plugin_input"), ("result_table_name", "plugin_output")];

/// The unsupported options that take the place of others, such as a `schema` or a `query`.
pub const SUBSTITUTES: [&str; 5] =
    ["tables_configs", "table_list", "table_transform", "metadata_table_id", "metadata_datasource_id"];

/// The options that have `${..}` forms of their own.
pub const KEEP_UNRESOLVED: [&str; 3] = ["file_name_expression", "partition_dir_expression", "replacement"];

/// Whether an unsupported option is set to its default value, so that ignoring it changes nothing.
pub fn is_harmless(option: &str, value: &str) -> bool {
    let defaults: &[&str] = match option {
        "table_match_regex" => &[".*"],
        "sync_mode" => &["full"],
        "discovery_mode" => &["once"],
        "quote_char" => &["\""],
        "csv_string_quote_mode" => &["minimal"],
        "recursive_file_scan" => &["true"],
        "keep_params_as_form" | "use_placeholder_replacement" => &["false"],
        "page_type" => &["PageNumber"],
        "row_delimiter" => &["\n"],
        "encoding" => &["utf-8", "utf8"],
        "post_sync_action" | "compress_codec" | "archive_compress_codec" => &["none"],
        _ => &[],
    };
    defaults.iter().any(|default| default.eq_ignore_ascii_case(value))
}
