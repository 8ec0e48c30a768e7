//! Decodes one page after another, up to `max_pages` and `max_records`.
//!
//! The next request depends on how many records a page has, so its blocks are parsed here, in order. Only their
//! conversion is left to the workers.

use std::io::Read;

use clinker_columns::error::{Result, RunError, Status};
use clinker_columns::memory::Reservation;
use clinker_formats::bytes;
use clinker_formats::reader::{Block, Reader, Reading, Records, Rest, TakePart, Watch};
use clinker_plan::{Map, Name};
use http::{HeaderMap, StatusCode};
use url::Url;

use super::extract::Extractor;
use super::pagination::{Decoded, Paginator, Position};
use super::{MAX_PAGE_BYTES, Page, RestApi};
use crate::remote::http::shown;
use crate::remote::runtime::block_on;

/// The blocks of a REST source.
pub struct Pages<'a> {
    api: &'a RestApi,
    /// Its `page` is the one at hand.
    reading: Reading<'a>,
    paginator: Paginator<'a>,
    extractor: Option<Extractor<'a>>,
    /// `None` once the source has ended.
    open: Option<OpenPage<'a>>,
    /// How many more records `max_records` allows.
    room: u64,
    /// Those of the first page, until a later one is seen to differ.
    sections: Vec<(Name, Map)>,
}

struct OpenPage<'a> {
    url: Url,
    headers: HeaderMap,
    blocks: Reader<'a>,
    /// How many records the server sent in the blocks so far.
    records: u64,
    _memory: Reservation,
}

impl<'a> Pages<'a> {
    /// Fetches the first page.
    pub fn open(api: &'a RestApi, reading: Reading<'a>) -> Result<Self> {
        let mut pages = Self {
            api,
            // A record that is skipped would be missing from the counts.
            reading: Reading { conditions: &[], ..reading },
            paginator: Paginator::new(api),
            extractor: api.source.extraction.as_ref().map(Extractor::new),
            open: None,
            room: api.source.max_records.unwrap_or(u64::MAX),
            sections: Vec::new(),
        };
        pages.open = Some(pages.open_next()?);
        Ok(pages)
    }

    /// The number of the page at hand, from 1.
    fn number(&self) -> u64 {
        self.reading.page.unwrap_or(0)
    }

    fn open_next(&mut self) -> Result<OpenPage<'a>> {
        self.reading.page = Some(self.number() + 1);
        let (reading, call) = (self.reading, self.api.call(&self.paginator.position, self.reading));
        let fetched = block_on(reading.cancellation, self.api.fetch(&call, self.number()))?;
        let Page { url, status, headers, body } = fetched.map_err(|error| self.of_source(error))?;
        let was_announced = matches!(self.paginator.position, Position::Token(_) | Position::Link(_));
        if was_announced && body.is_empty() && status != StatusCode::NO_CONTENT {
            reading.warn(format_args!(
                "page {} has no body, though the page before it led there; records may be missing",
                self.number()
            ));
        }
        let mut memory = self.api.holder.reserve(body.len());
        reading.file.turn_to(body.into());
        if let Some(extractor) = &mut self.extractor {
            let lines = text(reading).and_then(|text| extractor.lines(&text, reading));
            let lines = lines.map_err(|error| self.of_page(error))?;
            memory = self.api.holder.reserve(lines.len());
            reading.file.turn_to(lines.into_bytes().into());
        }
        let blocks = clinker_formats::read(reading).expect("JSON and XML need no connector")?;
        Ok(OpenPage { url, headers, blocks, records: 0, _memory: memory })
    }

    /// The records of the next block. One page more than the caps allow is looked at, since only that shows whether
    /// they cut anything off.
    fn next_records(&mut self) -> Result<Option<Records<'a>>> {
        while let Some(mut page) = self.open.take() {
            let is_beyond_cap = self.number() > self.api.source.max_pages;
            let Some(block) = page.blocks.next() else {
                if self.advance(page)? {
                    self.open = Some(if is_beyond_cap { Err(self.cap_reached()) } else { self.open_next() }?);
                }
                continue;
            };
            let mut records = block?()?;
            page.records += records.found.unsplit;
            if is_beyond_cap && page.records > 0 {
                return Err(self.cap_reached());
            }
            self.keep_first_sections(&mut records);
            let mut goes_on = self.admit(&mut records)?;
            if let Some(rest) = records.rest.take() {
                records.rest = Some(self.admit_rest(rest, &mut goes_on)?);
            }
            self.open = goes_on.then_some(page);
            return Ok(Some(records));
        }
        Ok(None)
    }

    /// Cuts `records` off at `max_records`. Returns whether reading goes on after them.
    fn admit(&mut self, records: &mut Records<'a>) -> Result<bool> {
        let is_cut = records.count() as u64 > self.room;
        if is_cut {
            self.warn_of_rest("more records were on offer");
            records.truncate(self.room);
        } else if self.room == 0 {
            records.stop.take().map_or(Ok(()), Err)?;
        }
        self.room -= records.count() as u64;
        records.found.page = self.reading.page;
        Ok(!is_cut && records.stop.is_none())
    }

    /// The same for a block that comes in parts. Under `max_records` they are made at once, as the next block needs
    /// their count.
    fn admit_rest(&mut self, rest: Rest<'a>, goes_on: &mut bool) -> Result<Rest<'a>> {
        let page = self.reading.page;
        if self.api.source.max_records.is_none() {
            return Ok(Box::new(move |take: TakePart<'_, 'a>| {
                rest(&mut |mut part: Records<'a>, is_last| {
                    part.found.page = page;
                    take(part, is_last)
                })
            }));
        }
        let mut parts = Vec::new();
        rest(&mut |mut part: Records<'a>, is_last: bool| {
            *goes_on = self.admit(&mut part)?;
            parts.push((part, is_last || !*goes_on));
            Ok(*goes_on)
        })?;
        Ok(Box::new(move |take: TakePart<'_, 'a>| {
            for (part, is_last) in parts {
                if !take(part, is_last)? {
                    break;
                }
            }
            Ok(())
        }))
    }

    /// Whether another page follows `page`.
    fn advance(&mut self, page: OpenPage<'a>) -> Result<bool> {
        let reading = self.reading;
        let decoded = Decoded {
            url: &page.url,
            headers: &page.headers,
            records: page.records,
            text: &|| text(reading),
        };
        let goes_on = self.paginator.advance(&decoded).map_err(|error| self.of_page(error));
        if let Some(total) = self.paginator.unreached_total() {
            reading.warn(format_args!(
                "page {} is empty, though the API has stated {total} pages; records may be missing",
                self.number()
            ));
        }
        reading.file.turn_to([].into());
        goes_on
    }

    /// All pages are one document, which has the sections of the first.
    fn keep_first_sections(&mut self, records: &mut Records<'_>) {
        if self.number() == 1 {
            self.sections.extend(records.found.sections.iter().cloned());
            return;
        }
        let mut own = std::mem::take(&mut records.found.sections).into_iter();
        if let Some((name, _)) =
            own.find(|section| !self.sections.is_empty() && !self.sections.contains(section))
        {
            self.reading.warn(format_args!(
                "the section `{name}` differs on page {}; `$doc` has that of page 1",
                self.number()
            ));
            self.sections.clear();
        }
    }

    fn cap_reached(&self) -> RunError {
        let (url, cap) = (shown(&self.api.url), self.api.source.max_pages);
        let help = self.reading.advice(
            "raise `max_pages` to read them all, or set `max_records` to stop early",
            "check that the API reads `page_field`, and that `batch_size` is the size of its pages",
        );
        self.of_source(
            RunError::io(format!("`{url}` has more to give after `max_pages` ({cap})"))
                .code("E782")
                .help(help),
        )
    }

    fn warn_of_rest(&self, finding: &str) {
        let (node, cap) = (self.reading.node, self.api.source.max_records.unwrap_or_default());
        let message = format!("source `{node}`: reading stopped at `max_records` ({cap}), and {finding}");
        self.reading.log.warn_with_code("W762", message);
    }

    fn of_page(&self, error: RunError) -> RunError {
        let message = format!("page {} of `{}`: {}", self.number(), shown(&self.api.url), error.message);
        self.of_source(RunError { message, ..error })
    }

    fn of_source(&self, error: RunError) -> RunError {
        RunError { message: format!("source `{}`: {}", self.reading.node, error.message), ..error }
    }
}

impl<'a> Iterator for Pages<'a> {
    type Item = Result<Block<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.next_records() {
            // The run has all the records that it asked for, whatever lies beyond them.
            Err(error) if self.room == 0 && error.status != Status::Interrupted => {
                self.warn_of_rest("the API had not ended");
                None
            }
            records => records
                .map(|records| Some(Box::new(records.map(|records| || Ok(records))?) as Block<'a>))
                .transpose(),
        }
    }
}

/// The page at hand as UTF-8, whatever its compression and encoding.
fn text(reading: Reading<'_>) -> Result<String> {
    let (unwatched, mut text) = (Watch::silent(), String::new());
    let decoded = bytes::open(Reading { watch: &unwatched, ..reading })?;
    match decoded.take(MAX_PAGE_BYTES as u64 + 1).read_to_string(&mut text) {
        Ok(..=MAX_PAGE_BYTES) => Ok(text),
        Ok(_) => {
            Err(RunError::io("it unpacks to more than 64 MiB").code("E781").help("ask for smaller pages"))
        }
        Err(cause) => Err(RunError::io(format!("it cannot be read as text: {cause}"))),
    }
}
