//! SFTP, against a mock that takes a password and against OpenSSH.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, SystemTime};

use russh::keys::{HashAlg, PublicKey, load_public_key};

use super::bucket::variable;
use super::sftp_mock::{PASSWORD, SftpMock};
use super::{Files, Place, RUN, at, check_same_bytes_as_on_disk, copying, ends, padded_rows, rows};
use crate::job::{Job, Outcome, PATIENCE};

/// Makes a test of each function for each server.
macro_rules! on_each_server {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::remote::sftp::Folder;

            #[test]
            fn sftp_mock() {
                super::$test(&Folder::on_mock());
            }

            #[test]
            #[ignore = "needs .ci/with-stores"]
            fn openssh() {
                super::$test(&Folder::on_openssh());
            }
        }
    )*};
}

on_each_server!(
    the_bytes_are_those_of_a_local_run,
    a_broken_connection_is_made_again,
    a_stalled_connection_is_made_again,
    a_signal_removes_the_partial,
    a_file_that_changes_stops_the_run,
    a_host_key_must_be_known,
    only_a_folder_that_exists_is_written_to,
    two_paths_to_one_file_publish_nothing,
    day_old_partials_of_the_same_name_are_removed,
    two_runs_race_under_each_policy,
);

/// A folder of a test's own on a server.
pub struct Folder {
    disk: Job,
    port: u16,
    host_key: PublicKey,
    login: String,
}

impl Folder {
    pub fn on_mock() -> Self {
        Self::on(&SftpMock::start())
    }

    fn on(mock: &SftpMock) -> Self {
        let login = "password: \"${SECRET}\", atomic_replace: false".to_owned();
        Self { disk: Job::new(), port: mock.port, host_key: mock.host_key.clone(), login }
    }

    pub fn on_openssh() -> Self {
        let (disk, host_key) = (Job::new(), load_public_key(key_file("host_key.pub")).unwrap());
        let folder =
            Self { disk, port: 2222, host_key, login: format!("key_file: {:?}", key_file("id_ed25519")) };
        ["..", ""].into_iter().for_each(|name| folder.make_folder(name));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.disk.path(name)
    }

    /// OpenSSH serves as another user.
    fn make_folder(&self, name: &str) {
        fs::set_permissions(self.disk.folder(name).path(name), Permissions::from_mode(0o777)).unwrap();
    }

    /// Runs `job` through a proxy. That shows `watch` the bytes which each connection has carried so far, both ways
    /// together, and breaks the connection if it answers true.
    fn run_through(&self, job: &Job, watch: impl Fn(usize) -> bool + Send + Sync + 'static) -> Outcome {
        Outcome::of(&mut self.command_through(job, watch))
    }

    fn command_through(&self, job: &Job, watch: impl Fn(usize) -> bool + Send + Sync + 'static) -> Command {
        let (listener, port, watch) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.port, Arc::new(watch));
        let root =
            self.root().replace(&format!("127.0.0.1:{port}"), &listener.local_addr().unwrap().to_string());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, carried) =
                    (TcpStream::connect(("127.0.0.1", port)).unwrap(), Arc::new(AtomicUsize::new(0)));
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (mut from, mut to, watch, carried) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), watch.clone(), carried.clone());
                    to.set_nodelay(true).unwrap();
                    thread::spawn(move || {
                        let mut buffer = [0; 1 << 15];
                        while let Ok(count @ 1..) = from.read(&mut buffer)
                            && !watch(carried.fetch_add(count, Relaxed) + count)
                            && to.write_all(&buffer[..count]).is_ok()
                        {}
                        [from, to].iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
                    });
                }
            }
        });
        let mut command = self.command_with(job, &self.keys(), RUN);
        command.env("ROOT", root);
        command
    }
}

fn key_file(name: &str) -> PathBuf {
    Path::new(&variable("CLINKER_TEST_SSH_KEYS")).join(name)
}

impl Place for Folder {
    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        self.disk.write(name, content);
    }

    fn files(&self) -> Files {
        self.disk.files()
    }

    fn root(&self) -> String {
        format!("sftp://etl@127.0.0.1:{}{}", self.port, self.path("").to_str().unwrap().trim_end_matches('/'))
    }

    fn keys(&self) -> String {
        format!("{}, host_key: \"{}\"", self.login, self.host_key.fingerprint(HashAlg::Sha256))
    }

    fn secret(&self) -> String {
        PASSWORD.to_owned()
    }
}

fn the_bytes_are_those_of_a_local_run(folder: &Folder) {
    check_same_bytes_as_on_disk(folder, |name| folder.make_folder(name));
    assert_eq!(folder.path("out/all.parquet").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

/// No connection lasts for a whole file.
fn a_broken_connection_is_made_again(folder: &Folder) {
    let content = padded_rows(0..2000, 4096);
    folder.put("in.csv", &content);
    ends(
        &folder.run_through(&copying(&at("in.csv"), &[&at("out.csv")]), |carried| carried > 6 << 20),
        0,
        &[],
    );
    assert!(folder.names() == ["in.csv", "out.csv"] && folder.text("out.csv") == content);

    let job = copying("path: in.csv", &[&format!("{}, connection: {{ retries: 0 }}", at("new.csv"))]);
    ends(&folder.run_through(job.write("in.csv", content), |carried| carried > 1 << 20), 4, &["E767"]);
    assert_eq!(folder.names(), ["in.csv", "out.csv"]);
}

/// Holds up the first stream that has carried 100 kB, for good, and says so on `stalled`.
fn stalling_once(stalled: Sender<()>) -> impl Fn(usize) -> bool + Send + Sync {
    let has_stalled = AtomicBool::new(false);
    move |carried| {
        if carried > 100_000 && !has_stalled.swap(true, Relaxed) {
            stalled.send(()).ok();
            thread::sleep(PATIENCE);
        }
        false
    }
}

fn a_stalled_connection_is_made_again(folder: &Folder) {
    let (content, (stalled, has_stalled)) = (padded_rows(0..100, 4096), channel());
    folder.put("in.csv", &content);
    let job = copying(&format!("{}, connection: {{ timeout_secs: 3 }}", at("in.csv")), &["path: out.csv"]);
    ends(&folder.run_through(&job, stalling_once(stalled)), 0, &[]);
    assert!(has_stalled.try_recv().is_ok() && job.files()["out.csv"] == content.as_bytes());
}

fn a_signal_removes_the_partial(folder: &Folder) {
    let (job, (stalled, has_stalled)) = (copying("path: in.csv", &[&at("out.csv")]), channel());
    let child = folder
        .command_through(job.write("in.csv", padded_rows(0..100, 4096)), stalling_once(stalled))
        .spawn()
        .unwrap();
    has_stalled.recv_timeout(PATIENCE).unwrap();
    assert!(folder.names()[0].starts_with(".clinker-out.csv-"));
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM)
        .unwrap();
    ends(&Outcome::wait(child), 130, &[]);
    assert_eq!(folder.names(), [""; 0]);
}

fn a_file_that_changes_stops_the_run(folder: &Folder) {
    folder.put("in.csv", padded_rows(0..1000, 4096));
    let file = File::options().append(true).open(folder.path("in.csv")).unwrap();
    let watch = move |carried| carried > 100_000 && (&file).write_all(b"1,more\n").is_err();
    ends(&folder.run_through(&copying(&at("in.csv"), &[&at("out.csv")]), watch), 4, &["E768"]);
    assert_eq!(folder.names(), ["in.csv"]);
}

fn a_host_key_must_be_known(folder: &Folder) {
    folder.put("in.csv", rows(0..1));
    let (job, port) = (copying(&at("in.csv"), &["path: out.csv"]), folder.port);
    let (key, fingerprint) =
        (folder.host_key.to_openssh().unwrap(), folder.host_key.fingerprint(HashAlg::Sha256).to_string());
    let other = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl";
    for (known, problem) in [
        (format!("127.0.0.1 {key}"), "is unknown"),
        (format!("[127.0.0.*]:{port},![127.0.0.1]:* {key}"), "is unknown"),
        (format!("[127.0.0.1]:{port} {other}"), "has changed"),
        (format!("[127.0.0.1]:{port} {key}\n@revoked * {key}"), "has been revoked"),
        (format!("# ours\nnonsense\n[127.0.0.1]:{port} {other}\nx,[127.?.0.*]:{port} {key}"), ""),
    ] {
        let outcome = folder.run_with(job.write("../home/.ssh/known_hosts", &known), &folder.login);
        if problem.is_empty() {
            ends(&outcome, 0, &[])
        } else {
            ends(&outcome, 4, &["E766", problem, &fingerprint])
        }
        assert_eq!(fs::read_to_string(job.path("../home/.ssh/known_hosts")).unwrap(), known);
    }
    let wrong = format!("{}, host_key: \"SHA256:{}\"", folder.login, "A".repeat(43));
    ends(&folder.run_with(&job, &wrong), 4, &["E766", &fingerprint]);
    ends(&folder.run_with(&job, &format!("{wrong}, verify: false")), 0, &["W760"]);
}

fn only_a_folder_that_exists_is_written_to(folder: &Folder) {
    ends(&folder.run(&copying("path: in.csv", &[&at("absent/out.csv")])), 1, &["does not exist"]);
    ends(&folder.run(&copying(&at("absent.csv"), &["path: out.csv"])), 1, &["E216"]);
    folder.make_folder("taken");
    ends(&folder.run(&copying("path: in.csv", &[&at("taken")])), 1, &["not a regular file"]);
}

fn two_paths_to_one_file_publish_nothing(folder: &Folder) {
    folder.make_folder("real");
    std::os::unix::fs::symlink("real", folder.path("link")).unwrap();
    let job = copying("path: in.csv", &[&at("real/same"), &format!("type: json, {}", at("link/same"))]);
    ends(&folder.run(&job), 1, &["E322"]);
    assert_eq!(fs::read_dir(folder.path("real")).unwrap().count(), 0);
}

fn day_old_partials_of_the_same_name_are_removed(folder: &Folder) {
    let names = [("out.csv", 25), ("out.csv", 23), ("out.csv-x", 25)].map(|(name, hours)| {
        let partial = format!(".clinker-{name}-{}.partial", uuid::Uuid::now_v7());
        File::create(folder.path(&partial))
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_hours(hours))
            .unwrap();
        partial
    });
    ends(&folder.run(&copying("path: in.csv", &[&at("out.csv")])), 0, &[]);
    assert_eq!(folder.names(), [&names[1], &names[2], "out.csv"]);
}

/// Each run has found the name free, and is sending its file, before either goes on.
fn two_runs_race_under_each_policy(folder: &Folder) {
    for policy in ["overwrite", "error", "unique_suffix"] {
        let both = Arc::new(Barrier::new(2));
        let run = |first: usize| {
            let job = copying("path: in.csv", &[&format!("{}, if_exists: {policy}", at(policy))]);
            let (content, both, once) =
                (padded_rows(first..first + 100, 4096), both.clone(), std::sync::Once::new());
            let watch = move |carried| {
                if carried > 100_000 {
                    once.call_once(|| _ = both.wait());
                }
                false
            };
            (folder.run_through(job.write("in.csv", &content), watch), content)
        };
        let runs = thread::scope(|scope| {
            [0, 1].map(|first| scope.spawn(move || run(first))).map(|run| run.join().unwrap())
        });
        let winners = Vec::from_iter(
            runs.iter().filter(|(outcome, _)| outcome.exit == Some(0)).map(|(_, content)| content),
        );
        assert_eq!(
            winners.len(),
            if policy == "overwrite" { 2 } else { 1 },
            "{}{}",
            runs[0].0.stderr,
            runs[1].0.stderr
        );
        assert!(winners.contains(&&folder.text(policy)));
        runs.iter()
            .filter(|(outcome, _)| outcome.exit != Some(0))
            .for_each(|(outcome, _)| ends(outcome, 1, &["nothing was published"]));
    }
    assert_eq!(folder.names(), ["error", "overwrite", "unique_suffix"]);
}

#[test]
fn a_password_goes_only_to_a_known_host() {
    let mock = SftpMock::start();
    let (folder, job) = (Folder::on(&mock), copying("path: in.csv", &[&at("out.csv")]));
    ends(&folder.run_with(&job, &folder.login), 4, &["E766"]);
    assert_eq!(mock.logins.load(Relaxed), 0);
    ends(
        &folder.run_with(&job, &folder.keys().replace("${SECRET}", "wrong")),
        4,
        &["E765", "refused the login"],
    );
    assert_eq!(mock.logins.load(Relaxed), 1, "a refusal is not retried");
    ends(&folder.run_with(&job, &format!("{}, user: asked", folder.keys())), 0, &[]);
    ends(&folder.run_with(&job, "verify: true"), 1, &["E764", "SSH_AUTH_SOCK", "id_ed25519"]);
}

#[test]
fn a_server_without_the_posix_rename_replaces_only_if_it_may_remove() {
    let (folder, job) = (Folder::on_mock(), copying("path: in.csv", &[&at("out.csv")]));
    let atomic = folder.keys().replace(", atomic_replace: false", "");
    ends(&folder.run_with(&job, &atomic), 0, &[]);
    ends(&folder.run_with(job.write("in.csv", rows(5..6)), &atomic), 4, &["E770", "atomic_replace"]);
    assert_eq!((folder.names().len(), folder.text("out.csv")), (1, rows(0..3)));
    ends(&folder.run(&job), 0, &[]);
    assert_eq!(folder.text("out.csv"), rows(5..6));
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn openssh_gives_files_and_new_folders_their_exact_mode() {
    let folder = Folder::on_openssh();
    let job =
        copying("path: in.csv", &[&format!("{}, create_dirs: true, file_mode: \"0466\"", at("a/b/out.csv"))]);
    let failed = folder.run(job.write("in.csv", "id,note\nbad,row\n"));
    assert!(failed.stderr.contains("E126") && !folder.path("a").exists(), "{}", failed.stderr);
    ends(&folder.run(job.write("in.csv", rows(0..1))), 0, &[]);
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["a", "a/b", "a/b/out.csv"].map(mode), [0o777, 0o777, 0o466]);
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn openssh_takes_each_kind_of_key() {
    let (folder, job) = (Folder::on_openssh(), copying("path: in.csv", &[&at("out.csv")]));
    // The server would rather show its Ed25519 key.
    let second = load_public_key(key_file("host_ecdsa_key.pub")).unwrap();
    let trust = format!("host_key: \"{}\"", second.fingerprint(HashAlg::Sha256));
    let locked = format!("{trust}, key_file: {:?}", key_file("id_rsa"));
    ends(&folder.run_with(&job, &locked), 1, &["E763", "passphrase"]);
    ends(&folder.run_with(&job, &format!("{locked}, passphrase: open sesame")), 0, &[]);
    ends(&folder.run_with(&job, &format!("{trust}, key_file: {:?}", key_file("host_key"))), 4, &["E765"]);

    let socket = job.path("../agent");
    let mut agent = Command::new("ssh-agent").arg("-Da").arg(&socket).stdout(Stdio::piped()).spawn().unwrap();
    agent.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let key = File::open(key_file("id_ed25519")).unwrap();
    let added =
        Command::new("ssh-add").args(["-q", "-"]).stdin(key).env("SSH_AUTH_SOCK", &socket).status().unwrap();
    let outcome = Outcome::of(folder.command_with(&job, &trust, RUN).env("SSH_AUTH_SOCK", &socket));
    agent.kill().and_then(|()| agent.wait()).unwrap();
    assert!(added.success());
    ends(&outcome, 0, &[]);

    // The user's own key, a hashed known host, the local user's name and a path in the home folder.
    job.write("../home/.ssh/id_ed25519", fs::read(key_file("id_ed25519")).unwrap());
    job.write("../home/.ssh/known_hosts", format!("[127.0.0.1]:2222 {}\n", second.to_openssh().unwrap()));
    assert!(
        Command::new("ssh-keygen")
            .arg("-Hf")
            .arg(job.path("../home/.ssh/known_hosts"))
            .output()
            .unwrap()
            .status
            .success()
    );
    ends(
        &Outcome::of(
            folder.command_with(&job, "", RUN).env("ROOT", "sftp://127.0.0.1:2222/~").env("USER", "etl"),
        ),
        0,
        &[],
    );
    assert_eq!(
        fs::read_to_string(Path::new(&variable("CLINKER_TEST_SSH_HOME")).join("out.csv")).unwrap(),
        rows(0..3)
    );
}
