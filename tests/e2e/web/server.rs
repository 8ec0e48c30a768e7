//! A web server on loopback whose answers a test scripts, faults included.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct Server {
    /// `SCHEME://127.0.0.1:PORT`.
    pub origin: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// How many came before it.
    pub index: usize,
    pub method: String,
    /// The path and the query, as sent.
    pub target: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Answer {
    status: u16,
    headers: String,
    body: Vec<u8>,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The connection is closed with no answer.
    Reset,
    /// Nothing is sent until the client gives up.
    Stall,
    /// Half of the body is sent, and the connection closed.
    CutShort,
    /// Half of the body is sent, and then nothing.
    StallInBody,
    /// The body comes a byte at a time, with this pause after each.
    Trickle(Duration),
}

/// A server's certificate and key, and the PEM text of the root that vouches for them.
pub struct Identity {
    pub root: String,
    config: Arc<ServerConfig>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::listen(None, answer)
    }

    pub fn start_tls(
        identity: &Identity,
        answer: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self::listen(Some(identity.config.clone()), answer)
    }

    fn listen(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin =
            format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let (log, answer) = (requests.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (tls, log, answer) = (tls.clone(), log.clone(), answer.clone());
                stream.set_nodelay(true).unwrap();
                // A client that goes away is no fault of the server's.
                thread::spawn(move || match tls {
                    Some(tls) => {
                        serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &log, &*answer)
                    }
                    None => serve(stream, &log, &*answer),
                });
            }
        });
        Self { origin, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn targets(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.target).collect()
    }
}

fn serve(
    stream: impl Read + Write,
    log: &Mutex<Vec<Request>>,
    answer: &dyn Fn(&Request) -> Answer,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    while let Some(mut request) = Request::read(&mut stream)? {
        {
            let mut log = log.lock().unwrap();
            request.index = log.len();
            log.push(request.clone());
        }
        let Answer { status, headers, body, fault } = answer(&request);
        let length = match headers.contains("Content-Length") {
            true => String::new(),
            false => format!("Content-Length: {}\r\n", body.len()),
        };
        let (head, out) = (format!("HTTP/1.1 {status} X\r\n{length}{headers}\r\n"), stream.get_mut());
        match fault {
            None => out.write_all(&[head.as_bytes(), &body].concat())?,
            Some(Fault::Reset | Fault::Stall) => {}
            Some(Fault::CutShort | Fault::StallInBody) => {
                out.write_all(&[head.as_bytes(), &body[..body.len() / 2]].concat())?
            }
            Some(Fault::Trickle(pause)) => {
                out.write_all(head.as_bytes())?;
                body.iter().try_for_each(|byte| out.write_all(&[*byte]).map(|()| thread::sleep(pause)))?;
            }
        }
        out.flush()?;
        if matches!(fault, Some(Fault::Reset | Fault::CutShort)) {
            break;
        }
    }
    Ok(())
}

impl Request {
    fn read(stream: &mut impl BufRead) -> io::Result<Option<Self>> {
        let head: Vec<_> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some((first, others)) = head.split_first() else { return Ok(None) };
        let [method, target, _] = first.splitn(3, ' ').collect::<Vec<_>>()[..] else { return Ok(None) };
        let headers = others.iter().filter_map(|line| line.split_once(':'));
        let headers: BTreeMap<_, _> =
            headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
        let mut body = Vec::new();
        stream
            .take(headers.get("content-length").map_or(0, |length| length.parse().unwrap()))
            .read_to_end(&mut body)?;
        Ok(Some(Self { index: 0, method: method.to_owned(), target: target.to_owned(), headers, body }))
    }

    /// The body.
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// Empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// A whole number in the query.
    pub fn number(&self, name: &str) -> Option<usize> {
        let mut entries = self.target.split_once('?')?.1.split('&');
        entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
    }
}

impl Answer {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::new(200, body)
    }

    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into(), fault: None }
    }

    pub fn redirect(status: u16, location: &str) -> Self {
        Self::new(status, "").header("Location", location)
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub fn with(self, fault: impl Into<Option<Fault>>) -> Self {
        Self { fault: fault.into(), ..self }
    }
}

impl Identity {
    /// A certificate for `host`, under a root that no system knows.
    pub fn signed(host: &str) -> Self {
        let (root_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let authority = authority(Vec::new());
        let root = authority.self_signed(&root_key).unwrap();
        let own = CertificateParams::new([host.to_owned()])
            .unwrap()
            .signed_by(&key, &Issuer::new(authority, root_key));
        Self::new(root.der(), own.unwrap().der(), &key)
    }

    /// A certificate for `host` that is its own root, as `openssl req -x509` makes one.
    pub fn self_signed(host: &str) -> Self {
        let key = KeyPair::generate().unwrap();
        let own = authority(vec![host.to_owned()]).self_signed(&key).unwrap();
        Self::new(own.der(), own.der(), &key)
    }

    fn new(root: &CertificateDer<'_>, own: &CertificateDer<'static>, key: &KeyPair) -> Self {
        #[expect(deprecated, reason = "it is the provider that the product has")]
        let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config =
            builder.with_single_cert(vec![own.clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
        let root = format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            BASE64_STANDARD.encode(root)
        );
        Self { root, config: config.unwrap().into() }
    }
}

fn authority(hosts: Vec<String>) -> CertificateParams {
    let mut parameters = CertificateParams::new(hosts).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, "test authority");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters
}
