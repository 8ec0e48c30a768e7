//! Picks elements out of a store's XML answer.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;

use super::transport::Fault;

/// The content, as written, of each element called `name` in `xml`, at any depth.
pub fn elements(xml: &str, name: &str) -> Result<Vec<String>, Fault> {
    let (mut reader, mut found) = (Reader::from_str(xml), Vec::new());
    loop {
        match reader.read_event().map_err(|_| Fault::garbled())? {
            Event::Start(start) if start.local_name().into_inner() == name => {
                let content = reader.read_text(start.name()).map_err(|_| Fault::garbled())?;
                found.push(content.into_inner().into_owned());
            }
            Event::Empty(start) if start.local_name().into_inner() == name => found.push(String::new()),
            Event::Eof => return Ok(found),
            _ => {}
        }
    }
}

/// The text of the first element called `name`, unless that is empty.
pub fn text(xml: &str, name: &str) -> Option<String> {
    let content = elements(xml, name).ok()?.into_iter().next()?;
    Some(unescape(&content).ok()?.into_owned()).filter(|text| !text.is_empty())
}

/// The content of the root element, which must be called `name`. So an answer that is cut short is not taken for a
/// shorter one.
pub fn root(xml: &str, name: &str) -> Result<String, Fault> {
    elements(xml, name)?.pop().ok_or_else(Fault::garbled)
}
