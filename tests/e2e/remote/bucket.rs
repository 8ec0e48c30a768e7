//! A folder of a test's own in some object store, a plain client of it, and a proxy before it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Files, Place, mock};
use crate::web::server::{Answer, Request, Server};

/// A prefix in the bucket `test`.
#[derive(Clone)]
pub struct Bucket {
    pub scheme: &'static str,
    pub endpoint: String,
    secret: String,
    prefix: String,
    _mock: Option<Arc<Server>>,
}

/// What a store has answered.
pub struct Reply {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Bucket {
    pub fn s3_mock() -> Self {
        let server = mock::start("amz", "Credential=etl/");
        Self::new("s3", server.origin.clone(), "s3cr3t".to_owned()).served_by(server)
    }

    pub fn gcs_mock() -> Self {
        let server = mock::start("goog", "Bearer s3cr3t");
        Self::new("gs", server.origin.clone(), "s3cr3t".to_owned()).served_by(server)
    }

    pub fn seaweedfs() -> Self {
        Self::new("s3", variable("CLINKER_TEST_S3_ENDPOINT"), variable("CLINKER_TEST_S3_SECRET"))
    }

    pub fn azurite() -> Self {
        let bucket =
            Self::new("az", variable("CLINKER_TEST_AZURE_ENDPOINT"), variable("CLINKER_TEST_AZURE_KEY"));
        assert!([201, 409].contains(&bucket.send("PUT", "?restype=container", b"").status));
        bucket
    }

    fn new(scheme: &'static str, endpoint: String, secret: String) -> Self {
        Self { scheme, endpoint, secret, prefix: uuid::Uuid::now_v7().simple().to_string(), _mock: None }
    }

    fn served_by(self, server: Server) -> Self {
        Self { _mock: Some(server.into()), ..self }
    }

    /// Another folder in the same store.
    pub fn sibling(&self) -> Self {
        Self { prefix: uuid::Uuid::now_v7().simple().to_string(), ..self.clone() }
    }

    /// A proxy that gives each request to `answer`, with a client to pass it on by.
    pub fn proxy(&self, answer: impl Fn(&Request, &Self) -> Answer + Send + Sync + 'static) -> Server {
        let bucket = self.clone();
        Server::start(move |request| answer(request, &bucket))
    }

    /// The keys of a data source that goes through `proxy`.
    pub fn keys_through(&self, proxy: &Server) -> String {
        self.keys().replace(&format!("http://{}", self.address()), &proxy.origin)
    }

    fn address(&self) -> &str {
        self.endpoint.split('/').nth(2).unwrap()
    }

    /// Passes a request on as it is, so that its signature holds.
    pub fn forward(&self, request: &Request) -> Answer {
        self.exchange(request).into()
    }

    pub fn exchange(&self, Request { method, target, headers, body, .. }: &Request) -> Reply {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        stream
            .write_all(&[format!("{method} {target} HTTP/1.1\r\n{headers}\r\n").as_bytes(), body].concat())
            .unwrap();
        Reply::read(&mut BufReader::new(stream), method == "HEAD")
    }

    /// Makes a request of its own. `rest` follows the bucket's name in the URL.
    pub fn send(&self, method: &str, rest: &str, body: &[u8]) -> Reply {
        let request = http::Request::builder().method(method).uri(format!("{}/test{rest}", self.endpoint));
        let request = if method == "PUT" { request.header("content-length", body.len()) } else { request };
        let request =
            if self.scheme == "az" { request.header("x-ms-blob-type", "BlockBlob") } else { request };
        let mut request = request.body(body.to_vec().into()).unwrap();
        let secret = self.secret.clone();
        match self.scheme {
            "s3" => {
                let key = AwsCredential { key_id: "etl".to_owned(), secret_key: secret, token: None };
                AwsAuthorizer::new(&key, "s3", "us-east-1").try_authorize(&mut request, None).unwrap();
            }
            "az" => {
                let key = AzureCredential::AccessKey(AzureAccessKey::try_new(&secret).unwrap());
                AzureAuthorizer::new(&key, "test").try_authorize(&mut request).unwrap();
            }
            _ => drop(
                request.headers_mut().insert("authorization", format!("Bearer {secret}").parse().unwrap()),
            ),
        }
        let headers = request
            .headers()
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()));
        let headers = headers.chain([("host".to_owned(), self.address().to_owned())]).collect();
        let target = request.uri().path_and_query().unwrap().to_string();
        self.exchange(&Request { index: 0, method: method.to_owned(), target, headers, body: body.to_vec() })
    }

    fn path_of(&self, name: &str) -> String {
        let parts = name.split('/').map(|part| format!("/{}", utf8_percent_encode(part, NON_ALPHANUMERIC)));
        format!("/{}{}", self.prefix, parts.collect::<String>())
            .replace("%2E", ".")
            .replace("%2D", "-")
            .replace("%5F", "_")
    }

    pub fn get(&self, name: &str) -> Reply {
        self.send("GET", &self.path_of(name), b"")
    }

    /// The number of multipart uploads that are open. Azure has none.
    pub fn open_uploads(&self) -> usize {
        if self.scheme == "az" {
            return 0;
        }
        let reply = self.send("GET", &format!("?prefix={}&uploads=", self.prefix), b"");
        assert_eq!(reply.status, 200);
        elements(&String::from_utf8_lossy(&reply.body), "UploadId").len()
    }
}

impl Place for Bucket {
    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let reply = self.send("PUT", &self.path_of(name), content.as_ref());
        assert!(reply.status < 300, "{}", String::from_utf8_lossy(&reply.body));
    }

    fn files(&self) -> Files {
        let (query, element) = if self.scheme == "az" {
            ("comp=list&restype=container", "Name")
        } else {
            ("list-type=2", "Key")
        };
        let listing = self.send("GET", &format!("?{query}&prefix={}%2F", self.prefix), b"");
        assert_eq!(listing.status, 200);
        let keys = elements(&String::from_utf8_lossy(&listing.body), element);
        let names = keys
            .iter()
            .filter(|key| !key.ends_with('/'))
            .map(|key| key[self.prefix.len() + 1..].replace("&amp;", "&"));
        names.map(|name| (name.clone(), self.get(&name).body)).collect()
    }

    fn root(&self) -> String {
        format!("{}://test/{}", self.scheme, self.prefix)
    }

    fn keys(&self) -> String {
        let login = match self.scheme {
            "s3" => "access_key_id: etl, secret_access_key",
            "az" => "account: test, account_key",
            _ => "token",
        };
        format!("endpoint: \"{}\", {login}: \"${{SECRET}}\"", self.endpoint)
    }

    fn secret(&self) -> String {
        self.secret.clone()
    }
}

impl Reply {
    fn read(stream: &mut impl BufRead, is_head: bool) -> Self {
        let head: Vec<_> = stream.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let headers = head[1..].iter().filter_map(|line| line.split_once(':'));
        let mut headers: BTreeMap<_, _> =
            headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
        let mut body = Vec::new();
        if headers.remove("transfer-encoding").is_some() && !is_head {
            let next_size = |stream: &mut dyn BufRead| {
                stream.lines().map(Result::unwrap).find(|line| !line.is_empty()).unwrap()
            };
            while let size @ 1.. = u64::from_str_radix(&next_size(stream), 16).unwrap() {
                stream.take(size).read_to_end(&mut body).unwrap();
            }
        } else if !is_head {
            stream
                .take(headers.remove("content-length").map_or(0, |len| len.parse().unwrap()))
                .read_to_end(&mut body)
                .unwrap();
        }
        Self { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), headers, body }
    }
}

impl From<Reply> for Answer {
    fn from(Reply { status, headers, body }: Reply) -> Self {
        let headers =
            headers.iter().map(|(name, value)| (name.replace("content-length", "Content-Length"), value));
        headers.fold(Self::new(status, body), |answer, (name, value)| answer.header(&name, value))
    }
}

pub fn variable(name: &str) -> String {
    std::env::var(name).expect("`.ci/with-stores` sets it")
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap().into_owned()
}

pub fn query_of(request: &Request) -> BTreeMap<String, String> {
    let entries = request.target.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
    entries
        .map(|entry| entry.split_once('=').unwrap_or((entry, "")))
        .map(|(name, value)| (name.to_owned(), decoded(value)))
        .collect()
}

/// The text of each element called `name`.
pub fn elements(xml: &str, name: &str) -> Vec<String> {
    xml.split(&format!("<{name}>")).skip(1).map(|rest| rest.split('<').next().unwrap().to_owned()).collect()
}

/// Whether `request` gives an upload its final name.
pub fn is_promotion(request: &Request) -> bool {
    let is_completion = request.method == "POST"
        && request.target.contains("uploadId=")
        && !request.target.contains("partial");
    is_completion
        || request.target.contains("comp=blocklist")
        || request.headers.contains_key("x-goog-copy-source")
}

pub fn is_part(request: &Request) -> bool {
    request.target.contains("partNumber=") || request.target.contains("blockid=")
}
