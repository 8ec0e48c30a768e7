//! Opens an input file as UTF-8, whatever its compression and encoding.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use clinker_plan::source::ReadFormat;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use memchr::memmem;

use super::reader::Reading;
use crate::error::{Result, RunError, excerpt};
use crate::interrupt;

pub type Bytes = Box<dyn Read + Send>;

/// Enough for any magic number, and for an XML declaration.
const HEAD_BYTES: u64 = 1024;

/// The file's text without its byte-order mark. It is not validated: bytes that do not decode come out as
/// invalid UTF-8, so that whoever validates a block can name their line.
pub fn open(reading: Reading<'_>) -> Result<Bytes> {
    let (bytes, encoding) = open_undecoded(reading)?;
    Ok(decoded(bytes, encoding))
}

/// The file's bytes as positions in a line count them, and their encoding: as saved, but UTF-16 as UTF-8.
pub fn open_for_positions(reading: Reading<'_>) -> Result<(Bytes, &'static Encoding)> {
    let (bytes, encoding) = open_undecoded(reading)?;
    let is_utf16 = encoding == UTF_16LE || encoding == UTF_16BE;
    Ok(if is_utf16 { (decoded(bytes, encoding), UTF_8) } else { (bytes, encoding) })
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

fn open_undecoded(reading: Reading<'_>) -> Result<(Bytes, &'static Encoding)> {
    let opened = saved(reading).and_then(|file| decompressed(Box::new(reading.watch.counted(file))));
    let (mut head, rest) = opened.map_err(|cause| reading.io_error(&cause))?;
    if let Some(kind) = binary_kind(&head) {
        let (node, file) = (reading.node, &reading.file.shown);
        return Err(RunError::io(format!("source `{node}`: `{file}` is {}, not text", kind.0)).help(kind.1));
    }
    let (encoding, mark) = match Encoding::for_bom(&head) {
        Some(marked) => marked,
        None => (declared_encoding(reading, &head)?, 0),
    };
    head.drain(..mark);
    Ok((Box::new(Cursor::new(head).chain(rest)), encoding))
}

fn saved(reading: Reading<'_>) -> io::Result<Bytes> {
    if let Some(range) = reading.range {
        range.open(&reading.file.path)
    } else if reading.file.is_standard_input() {
        interrupt::standard_input()
    } else {
        interrupt::open(&reading.file.path)
    }
}

/// The first bytes of the content, and the rest.
fn decompressed(mut file: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let head = read_head(&mut file)?;
    let mut content: Bytes = match head[..] {
        [0x1f, 0x8b, ..] => {
            let decoder = flate2::read::MultiGzDecoder::new(Cursor::new(head).chain(file));
            Box::new(Compressed { format: "gzip", decoder })
        }
        // The second is a skippable frame, with which parallel compressors begin.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let decoder = zstd::Decoder::new(Cursor::new(head).chain(file))?;
            Box::new(Compressed { format: "zstd", decoder })
        }
        _ => return Ok((head, file)),
    };
    Ok((read_head(&mut content)?, content))
}

fn read_head(input: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// What a file that is no text is, and what to do about it.
fn binary_kind(head: &[u8]) -> Option<(&'static str, &'static str)> {
    const EXPORT: &str = "save the sheet as CSV, and read that";
    let holds = |part: &str| memmem::find(head, part.as_bytes()).is_some();
    match head {
        [b'P', b'K', 3, 4, ..] if holds("[Content_Types].xml") || holds("xl/") || holds("docProps/") => {
            Some(("an xlsx workbook (a zip archive)", EXPORT))
        }
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
            Some(("a zip archive", "unpack it first; only gzip and zstd are read directly"))
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(("an xls workbook", EXPORT)),
        // Text may begin with these letters too.
        [b'P', b'A', b'R', b'1', rest @ ..] if rest.iter().any(|byte| matches!(byte, 0..9 | 0x15)) => {
            Some(("a Parquet file", "convert it to CSV or JSON first"))
        }
        _ => None,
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
    match (&reading.source.text.encoding, &reading.source.format) {
        (Some(label), _) => named(label),
        // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        (None, ReadFormat::Xml(_)) => match xml_declared_label(&String::from_utf8_lossy(head)) {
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
    Box::new(Decoded { input: BufReader::with_capacity(64 << 10, bytes), decoder, text: Cursor::default() })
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

/// Says in its errors that the file is compressed, which its name may not show.
struct Compressed<R> {
    format: &'static str,
    decoder: R,
}

impl<R: Read> Read for Compressed<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(out).map_err(|cause| match cause.raw_os_error() {
            Some(_) => cause,
            None => io::Error::other(format!("its {} data is truncated or corrupt ({cause})", self.format)),
        })
    }
}
