//! `create_dirs` and `file_mode`, which file sinks and dead letters share.

use clinker_plan::Creation;

use crate::config::{Key, Setting, Shape};
use crate::diagnostic::Code;
use crate::model::Report;

pub const CREATE_DIRS: Key = Key::new(
    "create_dirs",
    Shape::Flag,
    "Whether missing folders are made. By default, only for a sink with `partition_by`.",
);

pub const FILE_MODE: Key =
    Key::new("file_mode", Shape::Text, "The permissions of each file, in octal, whatever the umask.")
        .default("0600");

/// Reads both keys of `block`. `makes_folders` is the default of `create_dirs`.
pub fn lower(block: Setting<'_>, makes_folders: bool, report: &mut Report) -> Creation {
    let setting = block.get(FILE_MODE);
    let mode = setting.text().and_then(|text| {
        let digits = Some(text.strip_prefix("0o").unwrap_or(text)).filter(|digits| !digits.starts_with('+'));
        digits.and_then(|digits| u32::from_str_radix(digits, 8).ok()).filter(|&mode| mode <= 0o777).or_else(
            || {
                let message = format!("`file_mode` must be octal and at most 0777, but is `{text}`");
                report
                    .fail(setting.diagnostic(Code::E504, message).help("write it as for `chmod`: `\"0640\"`"))
            },
        )
    });
    Creation::new(
        block.get(CREATE_DIRS).given().map_or(makes_folders, Setting::flag),
        mode.unwrap_or(Creation::PRIVATE.file_mode),
    )
}
