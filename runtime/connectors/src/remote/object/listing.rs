//! Lists a bucket.
//!
//! The library's own listing cannot tell a key that ends in `/` from an empty file, and fails whole if any key has an
//! empty component. So the request is ours.

use chrono::{DateTime, Utc};
use foldhash::HashSet;
use http::Method;

use super::bucket::{Bucket, Call, Object, Service};
use super::transport::Fault;
use super::xml;

/// Some of what lies under a prefix.
#[derive(Default)]
pub struct Page {
    /// By key. Those that end in `/` stand for folders, and are among them.
    pub objects: Vec<(String, Object)>,
    /// Each up to the next `/`, with it.
    pub prefixes: Vec<String>,
    /// What asks for the next page, if there is one.
    pub next: Option<String>,
}

/// The words in which a service lists.
struct Dialect {
    query: &'static [(&'static str, &'static str)],
    limit: &'static str,
    marker: &'static str,
    /// The elements of the whole, of an object, of a prefix and of the next page's marker.
    parts: [&'static str; 4],
    /// The elements of an object's key, size, time and ETag.
    facts: [&'static str; 4],
    /// The element of a prefix's text.
    prefix: &'static str,
}

const S3: Dialect = Dialect {
    query: &[("list-type", "2")],
    limit: "max-keys",
    marker: "continuation-token",
    parts: ["ListBucketResult", "Contents", "CommonPrefixes", "NextContinuationToken"],
    facts: ["Key", "Size", "LastModified", "ETag"],
    prefix: "Prefix",
};

const AZURE: Dialect = Dialect {
    query: &[("restype", "container"), ("comp", "list")],
    limit: "maxresults",
    marker: "marker",
    parts: ["EnumerationResults", "Blob", "BlobPrefix", "NextMarker"],
    facts: ["Name", "Content-Length", "Last-Modified", "Etag"],
    prefix: "Name",
};

impl Bucket {
    /// Every page. Unless it is `recursive`, the keys with a further `/` are summed up in prefixes.
    pub async fn list(&self, prefix: &str, recursive: bool) -> Result<Page, Fault> {
        let (mut whole, mut markers) = (Page::default(), HashSet::default());
        loop {
            let delimiter = (!recursive).then_some(("delimiter", "/"));
            let marker = whole.next.as_deref().map(|marker| (self.dialect().marker, marker));
            let page = self.page(prefix, &Vec::from_iter(delimiter.into_iter().chain(marker))).await?;
            whole.objects.extend(page.objects);
            whole.prefixes.extend(page.prefixes);
            whole.next = page.next;
            match &whole.next {
                Some(marker) if !markers.insert(marker.clone()) => return Err(Fault::garbled()),
                Some(_) => {}
                None => break,
            }
        }
        whole.objects.sort_by(|(a, _), (b, _)| a.cmp(b));
        whole.objects.dedup_by(|(a, _), (b, _)| a == b);
        Ok(whole)
    }

    /// Whether any key starts with `prefix`.
    pub async fn has_prefix(&self, prefix: &str) -> Result<bool, Fault> {
        let page = self.page(prefix, &[(self.dialect().limit, "1"), ("delimiter", "/")]).await?;
        Ok(!page.objects.is_empty() || !page.prefixes.is_empty() || page.next.is_some())
    }

    fn dialect(&self) -> &'static Dialect {
        if let Service::Azure { .. } = self.service { &AZURE } else { &S3 }
    }

    async fn page(&self, prefix: &str, more: &[(&str, &str)]) -> Result<Page, Fault> {
        let dialect = self.dialect();
        let prefix = [("prefix", prefix)].into_iter().filter(|(_, prefix)| !prefix.is_empty());
        let query = Vec::from_iter(dialect.query.iter().chain(more).copied().chain(prefix));
        let call = &Call::new(Method::GET, None, &query);
        dialect.parse(&self.retry(|| self.send_for_text(call)).await?)
    }
}

impl Dialect {
    fn parse(&self, answer: &str) -> Result<Page, Fault> {
        let [whole, object, prefix, next] = self.parts;
        let answer = xml::root(answer, whole)?;
        let objects =
            xml::elements(&answer, object)?.iter().map(|entry| self.object(entry)).collect::<Option<_>>();
        let prefixes = xml::elements(&answer, prefix)?
            .iter()
            .filter_map(|entry| xml::text(entry, self.prefix))
            .collect();
        let next = match (xml::text(&answer, "IsTruncated").as_deref(), xml::text(&answer, next)) {
            (Some("true"), None) => return Err(Fault::garbled()),
            (Some("false"), _) => None,
            (_, next) => next,
        };
        Ok(Page { objects: objects.ok_or_else(Fault::garbled)?, prefixes, next })
    }

    fn object(&self, entry: &str) -> Option<(String, Object)> {
        let [key, len, modified, etag] = self.facts.map(|name| xml::text(entry, name));
        let (mut key, modified) = (key?, modified?);
        let modified = DateTime::parse_from_rfc3339(&modified)
            .or_else(|_| DateTime::parse_from_rfc2822(&modified))
            .ok()?;
        // An Azure account with a hierarchical namespace lists its folders as blobs.
        if xml::text(entry, "ResourceType").is_some_and(|kind| kind == "directory") {
            key.push('/');
        }
        // A header gives whole seconds, and an object must have one time however it is found.
        let modified = DateTime::<Utc>::from_timestamp(modified.timestamp(), 0)?;
        let etag = etag.map(|etag| format!("\"{}\"", etag.trim_matches('"')));
        Some((key, Object { len: len?.parse().ok()?, modified, etag }))
    }
}
