//! What the end of an output's name says: its extension, and whether it is compressed.

/// The compression of an output file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// The compression that `path` asks for, and the path without that ending.
    pub fn of(path: &str) -> Option<(Self, &str)> {
        match path.rsplit_once('.')? {
            (rest, ending) if ending.eq_ignore_ascii_case("gz") => Some((Self::Gzip, rest)),
            (rest, ending) if ending.eq_ignore_ascii_case("zst") => Some((Self::Zstd, rest)),
            _ => None,
        }
    }
}

/// Where the dot before the extension of the file name `name` is. `.csv.gz` is one extension.
pub fn extension_dot(name: &str) -> Option<usize> {
    let inner = Compression::of(name).and_then(|(_, rest)| rest.rfind('.')).filter(|&dot| dot > 0);
    inner.or_else(|| name.rfind('.'))
}
