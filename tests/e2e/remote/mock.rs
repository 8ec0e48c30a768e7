//! An object store in memory that speaks as much of S3's and Google's XML APIs as clinker uses.
//!
//! As Google's, it has generations and their conditions, and ignores `If-None-Match` on a write.

use std::collections::BTreeMap;
use std::sync::Mutex;

use chrono::{DateTime, Utc};

use super::bucket::{decoded, elements, query_of};
use crate::web::server::{Answer, Request, Server};

#[derive(Default)]
struct Store {
    objects: BTreeMap<String, Object>,
    uploads: BTreeMap<String, Upload>,
    /// The last generation or upload id.
    counter: u64,
}

#[derive(Clone)]
struct Object {
    bytes: Vec<u8>,
    generation: u64,
    written: DateTime<Utc>,
    run: String,
}

struct Upload {
    key: String,
    run: String,
    parts: BTreeMap<usize, Vec<u8>>,
}

/// Serves the one bucket `test`. `vendor` is `amz` or `goog`, and every request's `Authorization` must hold `login`.
pub fn start(vendor: &'static str, login: &'static str) -> Server {
    let store = Mutex::<Store>::default();
    Server::start(move |request| {
        let answer = match decoded(request.path()).strip_prefix("/test") {
            _ if !request.header("authorization").contains(login) => error(403, "InvalidAccessKeyId"),
            Some("") => store.lock().unwrap().list(request),
            Some(rest) if rest.starts_with('/') => store.lock().unwrap().answer(request, &rest[1..], vendor),
            _ => error(404, "NoSuchBucket"),
        };
        answer.header("Date", &http_date(Utc::now()))
    })
}

pub fn error(status: u16, code: &str) -> Answer {
    Answer::new(status, format!("<Error><Code>{code}</Code></Error>"))
}

pub fn http_date(time: DateTime<Utc>) -> String {
    time.format("%a, %d %b %Y %H:%M:%S GMT").to_string()
}

fn tag(name: &str, text: impl ToString) -> String {
    format!("<{name}>{}</{name}>", text.to_string().replace('&', "&amp;"))
}

impl Store {
    fn answer(&mut self, request: &Request, key: &str, vendor: &str) -> Answer {
        let (query, run) =
            (query_of(request), request.header(&format!("x-{vendor}-meta-clinkerrun")).to_owned());
        let id = query.get("uploadId");
        if id.is_some_and(|id| !self.uploads.contains_key(id)) {
            return error(404, "NoSuchUpload");
        }
        match (&*request.method, id) {
            ("POST", None) => {
                self.counter += 1;
                self.uploads.insert(
                    self.counter.to_string(),
                    Upload { key: key.to_owned(), run, parts: BTreeMap::new() },
                );
                Answer::ok(format!(
                    "<InitiateMultipartUploadResult>{}</InitiateMultipartUploadResult>",
                    tag("UploadId", self.counter)
                ))
            }
            ("PUT", Some(id)) => {
                self.uploads
                    .get_mut(id)
                    .unwrap()
                    .parts
                    .insert(query["partNumber"].parse().unwrap(), request.body.clone());
                Answer::ok("").header("ETag", "\"part\"")
            }
            ("GET", Some(id)) => Answer::ok(format!(
                "<ListPartsResult>{}</ListPartsResult>",
                "<Part/>".repeat(self.uploads[id].parts.len())
            )),
            ("DELETE", Some(id)) => self.uploads.remove(id).map(|_| Answer::new(204, "")).unwrap(),
            ("POST", Some(_)) if vendor == "amz" && !self.allows(request, key, vendor) => {
                error(412, "PreconditionFailed")
            }
            ("POST", Some(id)) => {
                let Upload { run, parts, .. } = self.uploads.remove(id).unwrap();
                let numbers = elements(&String::from_utf8_lossy(&request.body), "PartNumber");
                self.write(
                    key,
                    numbers.iter().flat_map(|number| parts[&number.parse().unwrap()].clone()).collect(),
                    run,
                );
                Answer::ok(
                    "<CompleteMultipartUploadResult><ETag>whole</ETag></CompleteMultipartUploadResult>",
                )
            }
            ("PUT", None) if !self.allows(request, key, vendor) => error(412, "PreconditionFailed"),
            ("PUT", None) => match decoded(request.header("x-goog-copy-source")).strip_prefix("test/") {
                Some(source) => self
                    .objects
                    .get(source)
                    .cloned()
                    .map_or(error(404, "NoSuchKey"), |old| self.write(key, old.bytes, old.run)),
                None => self.write(key, request.body.clone(), run),
            },
            ("DELETE", None) => {
                self.objects.remove(key).map_or(error(404, "NoSuchKey"), |_| Answer::new(204, ""))
            }
            _ => self.objects.get(key).map_or(error(404, "NoSuchKey"), |object| object.read(request, vendor)),
        }
    }

    /// Whether the conditions of a write hold.
    fn allows(&self, request: &Request, key: &str, vendor: &str) -> bool {
        let generation = self.objects.get(key).map_or(0, |object| object.generation);
        let is = |header, wanted: String| ["", &wanted].contains(&request.header(header));
        match vendor {
            "goog" => is("x-goog-if-generation-match", generation.to_string()),
            _ => {
                is("if-match", format!("\"{generation}\""))
                    && (generation == 0 || request.header("if-none-match") != "*")
            }
        }
    }

    fn write(&mut self, key: &str, bytes: Vec<u8>, run: String) -> Answer {
        self.counter += 1;
        let object = Object { bytes, generation: self.counter, written: Utc::now(), run };
        let answer = object.described(Answer::ok(""));
        self.objects.insert(key.to_owned(), object);
        answer
    }

    fn list(&self, request: &Request) -> Answer {
        let query = query_of(request);
        let [prefix, after] =
            ["prefix", "continuation-token"].map(|name| query.get(name).cloned().unwrap_or_default());
        if query.contains_key("uploads") {
            let uploads = self.uploads.iter().filter(|(_, upload)| upload.key.starts_with(&prefix));
            let uploads: String = uploads
                .map(|(id, upload)| {
                    format!("<Upload>{}{}</Upload>", tag("Key", &upload.key), tag("UploadId", id))
                })
                .collect();
            return Answer::ok(format!("<ListMultipartUploadsResult>{uploads}</ListMultipartUploadsResult>"));
        }
        let entry = |(key, object): (&String, &Object)| {
            Some(
                match key.strip_prefix(&prefix)?.split_once('/').filter(|_| query.contains_key("delimiter")) {
                    Some((name, _)) => (
                        format!("{prefix}{name}/"),
                        format!(
                            "<CommonPrefixes>{}</CommonPrefixes>",
                            tag("Prefix", format!("{prefix}{name}/"))
                        ),
                    ),
                    None => {
                        let facts = [
                            tag("Key", key),
                            tag("Size", object.bytes.len()),
                            tag("LastModified", object.written.to_rfc3339()),
                        ];
                        (
                            key.clone(),
                            format!(
                                "<Contents>{}<ETag>&quot;{}&quot;</ETag></Contents>",
                                facts.concat(),
                                object.generation
                            ),
                        )
                    }
                },
            )
        };
        let entries: BTreeMap<_, _> =
            self.objects.iter().filter_map(entry).filter(|(key, _)| *key > after).collect();
        let page = Vec::from_iter(entries.iter().take(request.number("max-keys").unwrap_or(1000)));
        let next = page
            .last()
            .filter(|_| page.len() < entries.len())
            .map(|(key, _)| tag("NextContinuationToken", key));
        // No order is promised.
        let listed: String = page.iter().rev().map(|(_, entry)| entry.as_str()).collect();
        Answer::ok(format!(
            "<ListBucketResult>{}{}{listed}</ListBucketResult>",
            tag("IsTruncated", next.is_some()),
            next.unwrap_or_default()
        ))
    }
}

impl Object {
    fn described(&self, answer: Answer) -> Answer {
        let answer = answer.header("ETag", &format!("\"{}\"", self.generation));
        answer
            .header("x-goog-generation", &self.generation.to_string())
            .header("Last-Modified", &http_date(self.written))
    }

    fn read(&self, request: &Request, vendor: &str) -> Answer {
        if !["", &format!("\"{}\"", self.generation)].contains(&request.header("if-match")) {
            return error(412, "PreconditionFailed");
        }
        let answer =
            match request.header("range").strip_prefix("bytes=").and_then(|range| range.split_once('-')) {
                Some((first, last)) => {
                    Answer::new(206, &self.bytes[first.parse().unwrap()..=last.parse().unwrap()])
                        .header("Content-Range", &format!("bytes {first}-{last}/{}", self.bytes.len()))
                }
                None if request.method == "HEAD" => {
                    Answer::ok("").header("Content-Length", &self.bytes.len().to_string())
                }
                None => Answer::ok(&*self.bytes),
            };
        self.described(answer).header(&format!("x-{vendor}-meta-clinkerrun"), &self.run)
    }
}
