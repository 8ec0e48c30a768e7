//! Opens an input file as UTF-8, whatever its compression and encoding.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read, Write};

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_plan::source::ReadFormat;
use clinker_semantics::charset::Charset;
use clinker_semantics::text::excerpt;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use memchr::memmem;

use super::reader::Reading;
use crate::input_file::InputFile;
use crate::store::{Bytes, FileCursor, LocalStore};

/// How much of a file, once unpacked, is its head.
pub const HEAD_BYTES: usize = 1 << 20;

/// Enough for any magic number, and for an XML declaration.
const MAGIC_BYTES: usize = 1024;

/// A file whose head has been looked at, and none of it read.
pub struct Head {
    content: Bytes,
    encoding: &'static Encoding,
    /// The length of its byte-order mark.
    mark: usize,
}

impl Head {
    pub fn open(reading: Reading<'_>) -> Result<Self> {
        let mut head = Self::open_start(reading)?;
        head.content.peek(HEAD_BYTES).map_err(|cause| reading.io_error(&cause))?;
        Ok(head)
    }

    /// Looks only at what tells the file's kind and encoding.
    fn open_start(reading: Reading<'_>) -> Result<Self> {
        let peeked = lock(&reading.file.peeked).take().map(|content| Ok(*content));
        let content = peeked.unwrap_or_else(|| {
            let open = || reading.file.open_stream(reading.cancellation);
            let saved = reading.range.map_or_else(open, |range| range.open(reading.file))?;
            decompressed(Bytes::new(saved, reading.watch.bytes.clone()))
        });
        let mut content = content.map_err(|cause| reading.io_error(&cause))?;
        let start = content.peek(MAGIC_BYTES).map_err(|cause| reading.io_error(&cause))?;
        if let Some((what, help)) = Binary::of(start).map(Binary::describe) {
            let (node, file) = (reading.node, &reading.file.shown);
            return Err(RunError::io(format!("source `{node}`: `{file}` is {what}, not text")).help(help));
        }
        let (encoding, mark) = match Encoding::for_bom(start) {
            Some(marked) => marked,
            None => (declared_encoding(reading, start)?, 0),
        };
        Ok(Self { content, encoding, mark })
    }

    /// Whether the head is all of the file.
    pub fn is_whole(&self) -> bool {
        self.content.peeked().len() < HEAD_BYTES
    }

    /// The head and its encoding, which is UTF-8 unless `for_positions` asks for what [`open_for_positions`] gives.
    pub fn text(&self, for_positions: bool) -> (Cow<'_, [u8]>, &'static Encoding) {
        let saved = &self.content.peeked()[self.mark..];
        if self.encoding == UTF_8 || (for_positions && !is_utf16(self.encoding)) {
            return (saved.into(), self.encoding);
        }
        (self.encoding.decode_without_bom_handling(saved).0.into_owned().into_bytes().into(), UTF_8)
    }

    /// Leaves the open file to the next pass over it, since a pipe cannot be opened again.
    pub fn put_back(self, file: &InputFile) {
        *lock(&file.peeked) = Some(self.content.into());
    }
}

/// An input with the name of `like`, which gives `content` once.
pub fn in_memory(like: &InputFile, content: Vec<u8>) -> InputFile {
    let file = InputFile::without_file(like.source, like.shown.clone());
    *lock(&file.peeked) = Some(Bytes::uncounted(Cursor::new(content)).into());
    file
}

fn is_utf16(encoding: &'static Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}

/// The file's text without its byte-order mark. It is not validated: bytes that do not decode come out as
/// invalid UTF-8, so that whoever validates a block can name their line.
pub fn open(reading: Reading<'_>) -> Result<Bytes> {
    let (bytes, encoding) = open_undecoded(reading)?;
    let text = &reading.source.text;
    Ok(match Charset::named(text.encoding.as_deref()) {
        // A job means these sets themselves, where a pipeline means windows-1252.
        set @ (Charset::Latin1 | Charset::Ascii) if text.verbatim && encoding == WINDOWS_1252 => {
            Bytes::uncounted(CodePoints {
                input: bytes,
                is_ascii: set == Charset::Ascii,
                text: Cursor::default(),
            })
        }
        _ => decoded(bytes, encoding),
    })
}

/// The file's bytes as positions in a line count them, and their encoding: as saved, but UTF-16 as UTF-8.
pub fn open_for_positions(reading: Reading<'_>) -> Result<(Bytes, &'static Encoding)> {
    let (bytes, encoding) = open_undecoded(reading)?;
    Ok(if is_utf16(encoding) { (decoded(bytes, encoding), UTF_8) } else { (bytes, encoding) })
}

/// A file opened so that pieces of it can be written again as they were saved.
pub struct Saved {
    /// Its byte-order mark, if it has one.
    pub mark: Vec<u8>,
    pub charset: Charset,
    /// What follows the mark, as [`open_for_positions`] gives it.
    pub text: Bytes,
}

pub fn open_saved(reading: Reading<'_>) -> Result<Saved> {
    let Head { mut content, encoding, mark } = Head::open_start(reading)?;
    let mark = content.peeked()[..mark].to_vec();
    content.consume(mark.len());
    let text = if is_utf16(encoding) { decoded(content, encoding) } else { content };
    Ok(Saved { mark, charset: encoding.into(), text })
}

/// The file's bytes as saved, for a format that decodes them itself.
pub fn open_exact(reading: Reading<'_>) -> Result<Bytes> {
    match open_undecoded(reading)? {
        (bytes, encoding) if encoding == UTF_8 => Ok(bytes),
        _ => Err(reading
            .stop(1, "the file is in UTF-16, which a message format cannot have as its `encoding`")
            .help("convert it to UTF-8")),
    }
}

/// The file's content, for a format that is not read from start to end. That of a pipe or a compressed file is
/// first copied to a file with no name.
pub fn open_seekable(input: &InputFile, cancellation: &Cancellation) -> io::Result<FileCursor> {
    if let Some(file) = input.open_regular()?.map(FileCursor::new).transpose()? {
        let mut stored = Bytes::uncounted(file.clone());
        let stored_start = stored.peek(MAGIC_BYTES)?.to_vec();
        if decompressed(stored)?.peek(MAGIC_BYTES)? == stored_start {
            return Ok(file);
        }
    }
    let mut content = decompressed(Bytes::uncounted(input.open_stream(cancellation)?))?;
    let (mut copy, mut piece) = (tempfile::tempfile()?, Vec::new());
    while content.append(&mut piece, 1 << 20)? > 0 {
        cancellation.check().map_err(io::Error::other)?;
        copy.write_all(&piece)?;
        piece.clear();
    }
    FileCursor::new(LocalStore::opened(copy))
}

/// The first bytes of the file's content, which tell its format.
pub fn magic(input: &InputFile, cancellation: &Cancellation) -> io::Result<Vec<u8>> {
    decompressed(Bytes::uncounted(input.open_stream(cancellation)?))?.peek(MAGIC_BYTES).map(<[u8]>::to_vec)
}

fn open_undecoded(reading: Reading<'_>) -> Result<(Bytes, &'static Encoding)> {
    let Head { mut content, encoding, mark } = Head::open_start(reading)?;
    content.consume(mark);
    Ok((content, encoding))
}

fn decompressed(mut file: Bytes) -> io::Result<Bytes> {
    Ok(match file.peek(MAGIC_BYTES)? {
        [0x1f, 0x8b, ..] => {
            Bytes::uncounted(Compressed { format: "gzip", decoder: flate2::read::MultiGzDecoder::new(file) })
        }
        // The second is a skippable frame, with which parallel compressors begin.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Bytes::uncounted(Compressed { format: "zstd", decoder: zstd::Decoder::new(file)? })
        }
        _ => file,
    })
}

/// A file that is no text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Xlsx,
    Zip,
    Xls,
    Parquet,
}

impl Binary {
    pub fn of(head: &[u8]) -> Option<Self> {
        let holds = |part: &str| memmem::find(head, part.as_bytes()).is_some();
        match head {
            [b'P', b'K', 3, 4, ..]
                if ["[Content_Types].xml", "xl/", "docProps/", "_rels/"].into_iter().any(holds) =>
            {
                Some(Self::Xlsx)
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Zip),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Self::Xls),
            // Text may begin with these letters too.
            [b'P', b'A', b'R', b'1', rest @ ..] if rest.iter().any(|byte| matches!(byte, 0..9 | 0x15)) => {
                Some(Self::Parquet)
            }
            _ => None,
        }
    }

    /// What it is, and what to do about it.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Xlsx => ("an xlsx workbook (a zip archive)", "read it with `type: xlsx`"),
            Self::Zip => ("a zip archive", "unpack it first; only gzip and zstd are read directly"),
            Self::Xls => {
                ("an xls workbook", "save it as xlsx with no password, and read that with `type: xlsx`")
            }
            Self::Parquet => ("a Parquet file", "read it with `type: parquet`"),
        }
    }
}

fn declared_encoding(reading: Reading<'_>, head: &[u8]) -> Result<&'static Encoding> {
    let named = |label: &str| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            reading
                .stop(1, format_args!("the encoding `{}` is not known", excerpt(label)))
                .help("set `encoding` in the source's `options`")
        })
    };
    match (&reading.source.text.encoding, reading.source.format()) {
        (Some(label), _) => named(label),
        // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        (None, Some(ReadFormat::Xml(_))) => match xml_declared_label(&String::from_utf8_lossy(head)) {
            Some(label) => named(label).map(Encoding::output_encoding),
            None => Ok(UTF_8),
        },
        (None, _) => Ok(UTF_8),
    }
}

fn xml_declared_label(head: &str) -> Option<&str> {
    let (declaration, _) = head.trim_start().strip_prefix("<?xml")?.split_once("?>")?;
    declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)
}

fn decoded(bytes: Bytes, encoding: &'static Encoding) -> Bytes {
    if encoding == UTF_8 {
        return bytes;
    }
    let decoder = Some(encoding.new_decoder_without_bom_handling());
    Bytes::uncounted(Decoded {
        input: BufReader::with_capacity(64 << 10, bytes),
        decoder,
        text: Cursor::default(),
    })
}

struct Decoded {
    input: BufReader<Bytes>,
    /// Gone once the input has ended.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
}

impl Read for Decoded {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let saved = self.input.fill_buf()?;
            let text = self.text.get_mut();
            text.resize(saved.len() * 3 + 16, 0);
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(saved, text, saved.is_empty());
            text.truncate(written);
            let is_malformed = matches!(result, DecoderResult::Malformed(..));
            if is_malformed {
                // No UTF-8 holds this byte, so reading stops here.
                text.push(0xff);
            }
            if is_malformed || saved.is_empty() {
                self.decoder = None;
            }
            self.input.consume(read);
            self.text.set_position(0);
        }
        self.text.read(out)
    }
}

/// Decodes a set in which each byte is its own code point.
struct CodePoints {
    input: Bytes,
    is_ascii: bool,
    text: Cursor<Vec<u8>>,
}

impl Read for CodePoints {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.text.fill_buf()?.is_empty() {
            let mut saved = Vec::new();
            self.input.append(&mut saved, 64 << 10)?;
            if self.is_ascii {
                // No UTF-8 holds this byte, so reading stops there.
                saved.iter_mut().filter(|byte| !byte.is_ascii()).for_each(|byte| *byte = 0xff);
            } else {
                saved = encoding_rs::mem::decode_latin1(&saved).into_owned().into_bytes();
            }
            self.text = Cursor::new(saved);
        }
        self.text.read(out)
    }
}

/// Says in its errors that the file is compressed, which its name may not show.
struct Compressed<R> {
    format: &'static str,
    decoder: R,
}

impl<R: Read> Read for Compressed<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(out).map_err(|cause| match cause.raw_os_error() {
            Some(_) => cause,
            // The library has only this text for it.
            None if cause.to_string().contains("requires too much memory") => io::Error::new(
                io::ErrorKind::InvalidData,
                "its zstd window is larger than the limit of 128 MiB; unpack it with `zstd -d --long=31`, or \
                 compress it without `--long`",
            ),
            None => io::Error::new(
                io::ErrorKind::InvalidData,
                format!("its {} data is truncated or corrupt ({cause})", self.format),
            ),
        })
    }
}
