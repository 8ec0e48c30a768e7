//! Blocks on a task's standard input and output. The driver reads only their headers, which are 32-bit numbers
//! with the low byte first.

use std::io::{self, BufRead, Read, Write};

use clinker_columns::batch::Batch;
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::wire::{Reader, put_bytes};
use clinker_columns::memory::{ByteLog, Memory, batch_codec};

/// Takes in every block, by the input that it is for. Each comes after that number and its length.
///
/// The driver reads nothing until it has written them all, so this comes before any output.
pub fn receive(memory: &Memory, inputs: usize) -> Result<Vec<ByteLog>> {
    let logs: Vec<_> = (0..inputs).map(|_| ByteLog::new(memory)).collect();
    let (mut pipe, mut block) = (io::stdin().lock(), Vec::new());
    let mut next = |block: &mut Vec<u8>| {
        if pipe.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut header = [[0; 4]; 2];
        pipe.read_exact(header.as_flattened_mut())?;
        let [input, len] = header.map(|number| u32::from_le_bytes(number) as usize);
        block.resize(len, 0);
        pipe.read_exact(block).map(|()| Some(input))
    };
    while let Some(input) =
        next(&mut block).map_err(|cause| RunError::file("read", "the task's blocks", &cause))?
    {
        logs[input].push(0, &block)?;
    }
    Ok(logs)
}

/// Writes a block after its stage, its partition, its input there, and its length.
pub fn send(address: [usize; 3], block: &[u8]) -> io::Result<()> {
    let mut pipe = io::stdout().lock();
    for number in address.into_iter().chain([block.len()]) {
        pipe.write_all(&u32::try_from(number).map_err(io::Error::other)?.to_le_bytes())?;
    }
    pipe.write_all(block)?;
    pipe.flush()
}

pub fn put_batch(batch: &Batch, block: &mut Vec<u8>) {
    put_bytes(&batch_codec::encode(batch), block);
}

pub fn batches(block: &[u8]) -> impl Iterator<Item = Batch> {
    let mut input = Reader(block);
    std::iter::from_fn(move || (!input.0.is_empty()).then(|| batch_codec::decode(input.bytes())))
}
