//! A workbook's table of shared texts, where that is too large for the library, which would hold it in memory.
//!
//! The texts are put in pages that can spill. The library gets a copy of the workbook without them, in which each cell
//! that refers to one has a type that it passes on as text, and a mark before the text's number.

use std::error::Error;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};

use clinker_columns::memory::wire::{Reader, put_bytes};
use clinker_columns::memory::{Frame, Memory};
use clinker_formats::store::{FileCursor, LocalStore};
use quick_xml::events::{BytesStart, BytesText, Event};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::archive::Archive;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Small, since a whole page is read back for one text.
const PAGE_BYTES: usize = 8 << 10;
/// No date starts with it, nor may XML hold it.
const MARK: &str = "\u{1}";

/// The shared texts of a workbook, by their numbers.
#[derive(Default)]
pub struct SharedTexts {
    /// Each with the number of its first text.
    pages: Vec<(usize, Frame)>,
    count: usize,
    /// The page that was last read, and its bytes.
    latest: Option<(usize, Vec<u8>)>,
}

impl SharedTexts {
    /// Takes the texts out of the part at `index` of `archive`. Also gives the copy for the library.
    pub fn extract(archive: &Archive, index: usize, memory: &Memory) -> Result<(Self, Archive)> {
        let mut archive = ZipArchive::new(BufReader::new(archive.reopened()))?;
        let texts = Self::read(&mut events(archive.by_index(index)?), memory)?;
        let mut copy = ZipWriter::new(BufWriter::new(memory.scratch_file().map_err(|error| error.message)?));
        for other in (0..archive.len()).filter(|&other| other != index) {
            if is_worksheet(archive.by_index(other)?) {
                let part = archive.by_index(other)?;
                let options = SimpleFileOptions::default().compression_level(Some(1)).large_file(true);
                copy.start_file(String::from_utf8_lossy(part.name_raw()), options)?;
                mark_references(&mut events(part), &mut copy, memory)?;
            } else {
                copy.raw_copy_file(archive.by_index_raw(other)?)?;
            }
        }
        let file = copy.finish()?.into_inner().map_err(|cause| cause.into_error())?;
        Ok((texts, Archive::new(FileCursor::new(LocalStore::opened(file))?)))
    }

    fn read(xml: &mut quick_xml::Reader<impl BufRead>, memory: &Memory) -> Result<Self> {
        let (mut texts, holder) = (Self::default(), memory.budget().capped_holder(usize::MAX));
        let (mut buffer, mut page, mut first) = (Vec::new(), Vec::new(), 0);
        loop {
            buffer.clear();
            let is_over = match xml.read_event_into(&mut buffer)? {
                Event::Start(tag) if tag.local_name().as_ref() == "si" => {
                    put_bytes(item_text(xml)?.as_bytes(), &mut page);
                    texts.count += 1;
                    false
                }
                Event::End(tag) => tag.local_name().as_ref() == "sst",
                Event::Eof => return Err("its shared texts end early".into()),
                _ => false,
            };
            if is_over || page.len() >= PAGE_BYTES {
                let stored = memory.check_cancelled().and_then(|()| memory.store(&holder, &page));
                texts.pages.push((first, stored.map_err(|error| error.message)?));
                first = texts.count;
                page.clear();
            }
            if is_over {
                return Ok(texts);
            }
        }
    }

    /// The text that a cell refers to, if what the library gives for it is marked.
    pub fn resolve(&mut self, given: &str) -> std::result::Result<Option<&str>, String> {
        let number: usize = match given.strip_prefix(MARK) {
            None => return Ok(None),
            Some("") => return Ok(Some("")),
            Some(digits) => digits.trim_ascii().parse().unwrap_or(usize::MAX),
        };
        if number >= self.count {
            return Err("a cell refers to a shared text that the workbook does not have".to_owned());
        }
        let index = self.pages.partition_point(|&(first, _)| first <= number) - 1;
        let (first, frame) = &self.pages[index];
        let latest = match self.latest.take().filter(|(latest, _)| *latest == index) {
            Some(latest) => latest,
            None => (index, frame.read().map_err(|error| error.message)?.into_owned()),
        };
        let mut page = Reader(&self.latest.insert(latest).1);
        (*first..number).for_each(|_| _ = page.bytes());
        Ok(Some(page.text()))
    }
}

/// A reader that is as lenient as the library's.
fn events<R: Read>(part: R) -> quick_xml::Reader<BufReader<R>> {
    let mut xml = quick_xml::Reader::from_reader(BufReader::new(part));
    (xml.config_mut().check_end_names, xml.config_mut().expand_empty_elements) = (false, true);
    xml
}

fn is_worksheet(part: impl Read) -> bool {
    /// No worksheet has more than this before its root element.
    const PROLOGUE_BYTES: u64 = 64 << 10;
    let (mut xml, mut buffer) = (events(part.take(PROLOGUE_BYTES)), Vec::new());
    loop {
        match xml.read_event_into(&mut buffer) {
            Ok(Event::Start(root)) => return root.local_name().as_ref() == "worksheet",
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}

/// Copies a worksheet. A cell that refers to a shared text becomes a date in ISO form, which the library does not parse.
fn mark_references(
    xml: &mut quick_xml::Reader<impl BufRead>,
    copy: &mut ZipWriter<impl Write + Seek>,
    memory: &Memory,
) -> Result<()> {
    let (mut out, mut buffer, mut refers) = (quick_xml::Writer::new(BufWriter::new(copy)), Vec::new(), false);
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer)? {
            Event::Start(tag) if tag.local_name().as_ref() == "c" => {
                memory.check_cancelled().map_err(|error| error.message)?;
                refers = tag.try_get_attribute("t")?.is_some_and(|ty| ty.value == "s");
                let mut marked = BytesStart::new(tag.name().0);
                if refers {
                    marked.extend_attributes(
                        tag.attributes().flatten().filter(|attribute| attribute.key.0 != "t"),
                    );
                    marked.push_attribute(("t", "d"));
                }
                out.write_event(Event::Start(if refers { marked } else { tag.borrow() }))?;
            }
            Event::Start(tag) if refers && tag.local_name().as_ref() == "v" => {
                out.write_event(Event::Start(tag))?;
                out.write_event(Event::Text(BytesText::from_escaped(MARK)))?;
            }
            Event::Eof => return Ok(out.into_inner().flush()?),
            other => out.write_event(other)?,
        }
    }
}

/// The text of the item that has just begun: that of all its runs, without any guide to pronunciation.
fn item_text(xml: &mut quick_xml::Reader<impl BufRead>) -> Result<String> {
    let (mut buffer, mut text, mut is_guide) = (Vec::new(), String::new(), false);
    // The run that is being read, and whether it keeps the white space around it.
    let mut run: Option<(String, bool)> = None;
    loop {
        buffer.clear();
        match (xml.read_event_into(&mut buffer)?, &mut run) {
            (Event::Text(piece), Some((run, _))) => run.push_str(&piece.xml10_content()),
            (Event::CData(piece), Some((run, _))) => run.push_str(&piece.xml10_content()),
            (Event::GeneralRef(name), Some((run, _))) => {
                run.push_str(&quick_xml::escape::unescape(&format!("&{};", &*name))?)
            }
            (Event::End(tag), Some((whole, keeps_spaces))) if tag.local_name().as_ref() == "t" => {
                unescape(
                    if *keeps_spaces { whole } else { whole.trim_matches([' ', '\t', '\r', '\n']) },
                    &mut text,
                );
                run = None;
            }
            (Event::Start(tag), None) if tag.local_name().as_ref() == "t" && !is_guide => {
                let space = tag.try_get_attribute("xml:space")?;
                run = Some((String::new(), space.is_some_and(|space| space.value == "preserve")));
            }
            (Event::Start(tag), None) => is_guide |= tag.local_name().as_ref() == "rPh",
            (Event::End(tag), None) if tag.local_name().as_ref() == "si" => return Ok(text),
            (Event::End(tag), None) => is_guide &= tag.local_name().as_ref() != "rPh",
            (Event::Eof, _) => return Err("its shared texts end early".into()),
            _ => {}
        }
    }
}

/// Appends `text`, in which `_xHHHH_` stands for a unit of UTF-16.
fn unescape(mut text: &str, out: &mut String) {
    let unit = |text: &str| {
        let digits = text.get(..7)?.strip_prefix("_x")?.strip_suffix('_')?;
        u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
    };
    while let Some(start) = text.match_indices('_').map(|(at, _)| at).find(|&at| unit(&text[at..]).is_some())
    {
        out.push_str(&text[..start]);
        text = &text[start..];
        let units = std::iter::from_fn(|| unit(text).inspect(|_| text = &text[7..]));
        out.extend(
            char::decode_utf16(units).map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)),
        );
    }
    out.push_str(text);
}
