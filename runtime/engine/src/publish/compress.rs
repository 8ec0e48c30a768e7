//! Compresses an output on all cores.
//!
//! The content is cut at fixed sizes and each piece is compressed alone, so the file depends neither on the
//! threads nor on how the bytes arrived. For zstd a piece is a frame. For gzip it is a stretch of one deflate
//! stream, because some readers stop after a file's first member.

use std::io::{self, Read};
use std::mem;

use clinker_plan::file_names::Compression;
use flate2::{Compress, FlushCompress};

use super::helpers::Helpers;

/// Starting afresh at this size costs less than 1% of the compression.
const PIECE_BYTES: usize = 1 << 20;

/// RFC 1952: deflate, with no name, no time and no system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// RFC 1951: a final block that is empty.
const LAST_BLOCK: [u8; 2] = [3, 0];

/// A streaming compressor for one file at a time.
pub struct Compressor {
    format: Compression,
    threads: usize,
    pending: Vec<u8>,
    helpers: Helpers<Vec<u8>>,
    checksum: flate2::Crc,
    /// Whether any of the file has been made.
    has_begun: bool,
}

/// Each method appends to `file` what is ready of it.
impl Compressor {
    pub fn new(format: Compression, threads: usize) -> Self {
        let (pending, helpers) = (Vec::new(), Helpers::new(threads));
        Self { format, threads, pending, helpers, checksum: flate2::Crc::new(), has_begun: false }
    }

    pub fn write(&mut self, mut bytes: &[u8], file: &mut Vec<u8>) -> io::Result<()> {
        if self.format == Compression::Gzip {
            self.checksum.update(bytes);
        }
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(PIECE_BYTES - self.pending.len()));
            self.pending.extend_from_slice(now);
            bytes = later;
            if self.pending.len() == PIECE_BYTES {
                self.cut(file)?;
            }
        }
        Ok(())
    }

    /// Leaves nothing in memory.
    pub fn flush(&mut self, file: &mut Vec<u8>) -> io::Result<()> {
        if !self.pending.is_empty() {
            self.cut(file)?;
        }
        while let Some(piece) = self.helpers.earliest()? {
            file.extend(piece);
        }
        Ok(())
    }

    /// Ends the file, and is then ready for another.
    pub fn finish(&mut self, file: &mut Vec<u8>) -> io::Result<()> {
        if !self.has_begun {
            self.cut(file)?;
        }
        self.flush(file)?;
        if self.format == Compression::Gzip {
            file.extend(LAST_BLOCK);
            file.extend([self.checksum.sum(), self.checksum.amount()].map(u32::to_le_bytes).as_flattened());
        }
        *self = Self::new(self.format, self.threads);
        Ok(())
    }

    /// Reads back a finished file.
    pub fn decompress(&self, file: impl Read + 'static) -> io::Result<Box<dyn Read>> {
        Ok(match self.format {
            Compression::Gzip => Box::new(flate2::read::GzDecoder::new(file)),
            Compression::Zstd => Box::new(zstd::Decoder::new(file)?),
        })
    }

    fn cut(&mut self, file: &mut Vec<u8>) -> io::Result<()> {
        let (format, piece) = (self.format, mem::take(&mut self.pending));
        if !mem::replace(&mut self.has_begun, true) && format == Compression::Gzip {
            file.extend(GZIP_HEADER);
        }
        let ready = self.helpers.start(move || match format {
            Compression::Gzip => deflate(&piece),
            Compression::Zstd => frame(&piece),
        })?;
        file.extend(ready.unwrap_or_default());
        Ok(())
    }
}

/// Blocks that end on a byte boundary, and none of which is final.
fn deflate(piece: &[u8]) -> io::Result<Vec<u8>> {
    let (mut stream, mut blocks) = (Compress::new(flate2::Compression::default(), false), Vec::new());
    // A flush is complete when it leaves room unused.
    while blocks.len() == blocks.capacity() {
        blocks.reserve(piece.len() + piece.len() / 4 + 64);
        stream.compress_vec(&piece[stream.total_in() as usize..], &mut blocks, FlushCompress::Sync)?;
    }
    Ok(blocks)
}

fn frame(piece: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    compressor.compress(piece)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_back_and_depends_only_on_its_content() {
        let mut random = fastrand::Rng::with_seed(9);
        for format in [Compression::Gzip, Compression::Zstd] {
            for len in [0, 1, PIECE_BYTES, 2 * PIECE_BYTES + 7] {
                let content: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
                let [first, second] = [(1, usize::MAX), (3, 70_001)].map(|(threads, step)| {
                    let (mut compressor, mut file) = (Compressor::new(format, threads), Vec::new());
                    content.chunks(step).for_each(|bytes| compressor.write(bytes, &mut file).unwrap());
                    compressor.finish(&mut file).unwrap();
                    file
                });
                assert!(first == second, "{format:?}, {len} bytes");
                let mut read = Vec::new();
                let mut reader = Compressor::new(format, 1).decompress(io::Cursor::new(first)).unwrap();
                reader.read_to_end(&mut read).unwrap();
                assert!(read == content, "{format:?}, {len} bytes");
            }
        }
    }
}
