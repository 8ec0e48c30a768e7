//! End-to-end tests: each runs the real binary in a folder of its own.

mod builtins;
mod cases;
#[cfg(unix)]
mod changing_inputs;
mod channels;
mod check;
mod codes;
mod compare;
mod csv_blocks;
mod data_checks;
mod databases;
mod decimals;
mod dialects;
mod diff;
mod encodings;
mod examples;
mod facts;
mod failure_groups;
mod files;
mod format;
mod golden;
mod incremental;
mod init;
mod job;
mod kernels;
mod layers;
mod library;
mod limits;
mod lints;
mod lsp;
#[cfg(unix)]
mod machine;
mod messages;
mod nested_columns;
mod observability;
mod operators;
mod optimiser;
mod parquet_pages;
mod parquet_pushdown;
mod parquet_schema;
#[cfg(unix)]
mod partitions;
mod pipelines;
mod plans;
#[cfg(unix)]
mod publication;
mod rejects;
#[cfg(unix)]
mod remote;
mod seatunnel;
#[cfg(unix)]
mod spark;
#[cfg(unix)]
mod staging;
mod static_types;
mod tabular;
mod tools;
mod transforms;
mod typing;
mod web;
mod withdrawn_rows;
mod workbooks;
