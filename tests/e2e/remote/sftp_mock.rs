//! An SFTP server on loopback for what OpenSSH cannot show as an ordinary user: it takes a password, and has none of
//! OpenSSH's extensions. It serves the local file system by absolute paths.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{PrivateKey, PublicKey};
use russh::server::{Auth, ChannelOpenHandle, Config, Msg, Response, Session};
use russh::{Channel, ChannelId};
use russh_sftp::protocol::{Attrs, Data, File, FileAttributes, Handle, Name, OpenFlags, Status, StatusCode};

pub const PASSWORD: &str = "s3cr3t";

pub struct SftpMock {
    pub port: u16,
    pub host_key: PublicKey,
    /// How many passwords it has been sent.
    pub logins: Arc<AtomicUsize>,
}

impl SftpMock {
    pub fn start() -> Self {
        let (listener, key) = (
            std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
            PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32])),
        );
        let mock = Self {
            port: listener.local_addr().unwrap().port(),
            host_key: key.public_key().clone(),
            logins: Arc::default(),
        };
        let mut config = Config::default();
        (config.keys, config.auth_rejection_time) = (vec![key], Duration::ZERO);
        let (config, logins) = (Arc::new(config), mock.logins.clone());
        listener.set_nonblocking(true).unwrap();
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                tokio::spawn(russh::server::run_stream(
                    config.clone(),
                    stream,
                    Connection { logins: logins.clone(), channel: None },
                ));
            }
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve)
        });
        mock
    }
}

struct Connection {
    logins: Arc<AtomicUsize>,
    channel: Option<Channel<Msg>>,
}

impl russh::server::Handler for Connection {
    type Error = russh::Error;

    async fn auth_password(&mut self, user: &str, password: &str) -> Result<Auth, Self::Error> {
        self.logins.fetch_add(1, Relaxed);
        Ok(if (user, password) == ("etl", PASSWORD) { Auth::Accept } else { Auth::reject() })
    }

    /// The user `asked` can give the password only as an answer.
    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        user: &str,
        _: &str,
        answers: Option<Response<'a>>,
    ) -> Result<Auth, Self::Error> {
        Ok(match answers.map(|mut answers| answers.next()) {
            None if user == "asked" => Auth::Partial {
                name: "".into(),
                instructions: "".into(),
                prompts: vec![("Password:".into(), false)].into(),
            },
            Some(Some(answer)) if answer == PASSWORD => Auth::Accept,
            _ => Auth::reject(),
        })
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        self.channel = Some(channel);
        reply.accept().await;
        Ok(())
    }

    async fn subsystem_request(
        &mut self,
        id: ChannelId,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(id)?;
        russh_sftp::server::run(self.channel.take().unwrap().into_stream(), Files::default()).await;
        Ok(())
    }
}

#[derive(Default)]
struct Files {
    open: HashMap<String, fs::File>,
    /// The entries of each open folder that are still to be sent.
    listings: HashMap<String, Vec<File>>,
}

fn status(cause: io::Error) -> StatusCode {
    if cause.kind() == io::ErrorKind::NotFound { StatusCode::NoSuchFile } else { StatusCode::Failure }
}

fn done(id: u32, result: io::Result<()>) -> Result<Status, StatusCode> {
    result
        .map(|()| Status {
            id,
            status_code: StatusCode::Ok,
            error_message: String::new(),
            language_tag: String::new(),
        })
        .map_err(status)
}

fn described(id: u32, found: io::Result<fs::Metadata>) -> Result<Attrs, StatusCode> {
    Ok(Attrs { id, attrs: (&found.map_err(status)?).into() })
}

impl russh_sftp::server::Handler for Files {
    type Error = StatusCode;

    fn unimplemented(&self) -> StatusCode {
        StatusCode::OpUnsupported
    }

    async fn open(
        &mut self,
        id: u32,
        path: String,
        flags: OpenFlags,
        attributes: FileAttributes,
    ) -> Result<Handle, StatusCode> {
        let file = fs::OpenOptions::from(flags)
            .mode(attributes.permissions.unwrap_or(0o666))
            .open(path)
            .map_err(status)?;
        self.open.insert(id.to_string(), file);
        Ok(Handle { id, handle: id.to_string() })
    }

    async fn close(&mut self, id: u32, handle: String) -> Result<Status, StatusCode> {
        self.open.remove(&handle);
        done(id, Ok(()))
    }

    /// It gives less than it is asked for, as a server may.
    async fn read(&mut self, id: u32, handle: String, offset: u64, len: u32) -> Result<Data, StatusCode> {
        let mut data = vec![0; len.min(20_000) as usize];
        let count = self.open[&handle].read_at(&mut data, offset).map_err(status)?;
        data.truncate(count);
        if count == 0 { Err(StatusCode::Eof) } else { Ok(Data { id, data }) }
    }

    async fn write(
        &mut self,
        id: u32,
        handle: String,
        offset: u64,
        data: Vec<u8>,
    ) -> Result<Status, StatusCode> {
        done(id, self.open[&handle].write_all_at(&data, offset))
    }

    async fn stat(&mut self, id: u32, path: String) -> Result<Attrs, StatusCode> {
        described(id, fs::metadata(path))
    }

    async fn lstat(&mut self, id: u32, path: String) -> Result<Attrs, StatusCode> {
        described(id, fs::symlink_metadata(path))
    }

    async fn fstat(&mut self, id: u32, handle: String) -> Result<Attrs, StatusCode> {
        described(id, self.open[&handle].metadata())
    }

    async fn opendir(&mut self, id: u32, path: String) -> Result<Handle, StatusCode> {
        let entries = fs::read_dir(path).map_err(status)?.flatten();
        let entries = entries.filter_map(|entry| {
            Some(File::new(entry.file_name().to_string_lossy(), (&entry.metadata().ok()?).into()))
        });
        self.listings.insert(id.to_string(), entries.collect());
        Ok(Handle { id, handle: id.to_string() })
    }

    async fn readdir(&mut self, id: u32, handle: String) -> Result<Name, StatusCode> {
        let entry = self.listings.get_mut(&handle).unwrap().pop().ok_or(StatusCode::Eof)?;
        Ok(Name { id, files: vec![entry] })
    }

    async fn remove(&mut self, id: u32, path: String) -> Result<Status, StatusCode> {
        done(id, fs::remove_file(path))
    }

    async fn mkdir(&mut self, id: u32, path: String, _: FileAttributes) -> Result<Status, StatusCode> {
        done(id, fs::create_dir(path))
    }

    async fn rmdir(&mut self, id: u32, path: String) -> Result<Status, StatusCode> {
        done(id, fs::remove_dir(path))
    }

    async fn rename(&mut self, id: u32, from: String, to: String) -> Result<Status, StatusCode> {
        done(id, fs::hard_link(&from, to).and_then(|()| fs::remove_file(from)))
    }
}
