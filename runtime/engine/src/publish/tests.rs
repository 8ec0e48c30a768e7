//! Publishes small sets in a temporary folder, with faults injected into the file operations.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, SystemTime};

use clinker_columns::error::Status;
use clinker_plan::Level;
use tempfile::TempDir;

use super::local::disk::{Disk, Operation};
use super::local::hidden;
use super::*;

const UNIQUE: IfExists = IfExists::UniqueSuffix { width: 0 };

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.path("sub")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path(name), text).unwrap());
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn ledger(&self) -> Ledger {
        Ledger::new(&Options {
            output_base: self.0.path().into(),
            log_level: Level::Error,
            ..Options::default()
        })
    }

    fn with_faults(
        &self,
        hook: impl Fn(Operation, &Path) -> io::Result<()> + Send + Sync + 'static,
    ) -> Ledger {
        let mut ledger = self.ledger();
        ledger.stager =
            Box::new(LocalStager::from(Disk { fault_hook: Some(Arc::new(hook)), ..Disk::default() }));
        ledger
    }

    fn lacking(&self, operations: &'static [Operation], kind: ErrorKind) -> Ledger {
        self.with_faults(
            move |operation, _| if operations.contains(&operation) { Err(kind.into()) } else { Ok(()) },
        )
    }

    fn files(&self) -> BTreeMap<String, String> {
        let names = ["", "sub/"].into_iter().flat_map(|folder| {
            let entries = fs::read_dir(self.path(folder)).unwrap();
            entries.map(move |entry| format!("{folder}{}", entry.unwrap().file_name().display()))
        });
        names.filter_map(|name| Some((name.clone(), fs::read_to_string(self.path(&name)).ok()?))).collect()
    }

    fn hidden(&self) -> Vec<String> {
        self.files().into_keys().filter(|name| name.contains(".clinker-")).collect()
    }

    /// Puts every reservation past its grace period.
    fn age(&self) {
        for name in self.hidden() {
            let file = File::options().write(true).open(self.path(&name)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
        }
    }

    #[track_caller]
    fn holds(&self, expected: &[(&str, &str)]) {
        assert_eq!(self.files(), expected.iter().map(|&(name, text)| (name.into(), text.into())).collect());
    }
}

fn stage(ledger: &Ledger, path: &str, if_exists: IfExists, text: &str) -> Result<String> {
    let producer = format!("sink `{text}`");
    let mut staged = ledger.open(OutputRequest::new(&producer, path, if_exists))?;
    staged.write(text.as_bytes())?;
    let path = staged.path().to_owned();
    staged.finish().map(|()| path)
}

/// Ends a run as `kill -9` does: its locks go, and its files stay.
fn kill(ledger: Ledger) {
    lock(&ledger.state).pending.clear();
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, status: Status, words: &str) {
    let error = result.unwrap_err();
    assert!(error.status == status && error.to_string().contains(words), "{:?}: {error}", error.status);
}

/// The first word of each line under `title`.
fn group<'m>(message: &'m str, title: &str) -> Vec<&'m str> {
    let lines = message.lines().skip_while(|line| !line.starts_with(&format!("  {title}:"))).skip(1);
    lines.map_while(|line| line.strip_prefix("    ")?.split(' ').next()).collect()
}

#[test]
fn each_operation_fails_in_turn() {
    const OLD: [(&str, &str); 3] = [("a", "old"), ("sub/c", "old"), ("sub/d", "old")];
    const FINALS: [&str; 4] = ["a", "b", "sub/c", "sub/d-1"];
    let run = |ledger: &Ledger| {
        stage(ledger, "a", IfExists::Overwrite, "new")?;
        stage(ledger, "b", IfExists::Error, "new")?;
        let request =
            OutputRequest { fan_out: true, ..OutputRequest::new("c", "sub/c", IfExists::Overwrite) };
        let mut rewritten = ledger.open(request)?;
        rewritten.write(b"ew")?;
        rewritten.rewrite(|old, new| new.write_all(b"n").and_then(|()| io::copy(old, new).map(drop)))?;
        rewritten.finish()?;
        stage(ledger, "sub/d", UNIQUE, "new")?;
        ledger.publish()
    };
    let mut seen = Vec::new();
    for failing in 0.. {
        let (folder, log) = (Folder::with(&OLD), Arc::new(Mutex::new(Vec::new())));
        let operations = log.clone();
        let result = run(&folder.with_faults(move |operation, _| {
            let mut operations = lock(&operations);
            operations.push(operation);
            if operations.len() == failing + 1 { Err(io::Error::other("injected")) } else { Ok(()) }
        }));
        let files = folder.files();
        let new: Vec<_> =
            FINALS.into_iter().filter(|name| files.get(*name).is_some_and(|text| text == "new")).collect();
        assert!(OLD.iter().all(|(name, _)| new.contains(name) || files[*name] == "old"));
        let Some(&operation) = lock(&log).get(failing) else { break };
        let Err(RunError { status, message, .. }) = result else {
            assert_eq!((operation, new.len(), folder.hidden().len()), (Operation::Inspect, 4, 0));
            continue;
        };
        assert!(status == Status::Io && message.contains("injected"), "{message}");
        let [synced, unsynced, partials, debt] = [
            "visible and synchronized",
            "visible, but the directory sync failed",
            "unpublished partials",
            "cleanup debt",
        ]
        .map(|title| group(&message, title));
        match operation {
            Operation::Rename | Operation::RenameNoReplace => {
                assert_eq!((&synced, unsynced.len(), partials.len()), (&new, 0, 4 - new.len()), "{message}");
                assert!(partials.iter().all(|partial| fs::read(partial).unwrap() == b"new"));
                assert_eq!(folder.hidden().len(), 2 * partials.len());
            }
            Operation::SyncFolder => {
                assert_eq!(
                    (synced.len(), unsynced.len(), partials.len(), new.len()),
                    (2, 2, 0, 4),
                    "{message}"
                );
                assert_eq!(
                    message.lines().next().unwrap().contains("sub`"),
                    unsynced == ["sub/c", "sub/d-1"]
                );
                assert!(folder.hidden().is_empty());
            }
            Operation::Remove if !new.is_empty() => {
                assert_eq!((new.len(), debt.len(), folder.hidden().len()), (4, 1, 1), "{message}");
                assert!(message.contains(".clinker-"));
            }
            _ => folder.holds(&OLD),
        }
        seen.push(operation);

        folder.age();
        let mut retry = folder.ledger();
        retry.force = true;
        run(&retry).unwrap();
        assert_eq!(folder.hidden(), [""; 0], "after a failed {operation:?}");
    }
    use Operation::*;
    let expected = [Inspect, Create, Open, Lock, Write, Sync, Rename, RenameNoReplace, SyncFolder, Remove];
    assert!(expected.iter().all(|operation| seen.contains(operation)), "{seen:?}");
}

#[test]
fn every_file_is_synced_before_any_is_promoted() {
    let (folder, log) = (Folder::with(&[]), Arc::new(Mutex::new(Vec::new())));
    let operations = log.clone();
    let ledger = folder.with_faults(move |operation, _| {
        lock(&operations).push(operation);
        Ok(())
    });
    stage(&ledger, "a", IfExists::Overwrite, "").unwrap();
    stage(&ledger, "b", IfExists::Error, "").unwrap();
    ledger.publish().unwrap();
    use Operation::*;
    lock(&log).retain(|operation| [Sync, Rename, RenameNoReplace, SyncFolder].contains(operation));
    assert_eq!(*lock(&log), [Sync, Sync, Rename, RenameNoReplace, SyncFolder]);
    assert!(ledger.published().iter().map(|file| &file.path).eq(["a", "b"]));
}

#[test]
fn a_full_disk_leaves_the_old_file() {
    for operations in [&[Operation::Write], &[Operation::Sync]] {
        let folder = Folder::with(&[("a", "old")]);
        let ledger = folder.lacking(operations, ErrorKind::StorageFull);
        let result = stage(&ledger, "a", IfExists::Overwrite, "new").and_then(|_| ledger.publish());
        refused(result, Status::Io, "free some space");
        drop(ledger);
        folder.holds(&[("a", "old")]);
    }
}

#[test]
fn a_live_reservation_counts_as_an_existing_file() {
    let folder = Folder::with(&[]);
    let (first, second) = (folder.ledger(), folder.ledger());
    // Enough for the last to share a lock.
    for number in 0..40 {
        stage(&first, &format!("{number}.v2.csv"), IfExists::Overwrite, "first").unwrap();
    }
    folder.age();
    let process = format!("process {}", std::process::id());
    for name in ["0.v2.csv", "39.v2.csv"] {
        refused(stage(&second, name, IfExists::Overwrite, ""), Status::Io, &process);
        refused(stage(&second, name, IfExists::Error, ""), Status::Config, name);
    }
    assert_eq!(
        stage(&second, "39.v2.csv", IfExists::UniqueSuffix { width: 3 }, "").unwrap(),
        "39.v2-001.csv"
    );
    first.publish().and(second.publish()).unwrap();
    assert_eq!((folder.files().len(), folder.hidden().len()), (41, 0));
}

#[test]
fn racing_runs_never_share_a_name() {
    for policy in [IfExists::Overwrite, IfExists::Error, UNIQUE].repeat(10) {
        let (folder, start) = (Folder::with(&[]), Barrier::new(4));
        let race = |text: &'static str| {
            let ledger = folder.ledger();
            start.wait();
            stage(&ledger, "a", policy, text)
                .and_then(|path| ledger.publish().map(|()| (path, text.to_owned())))
        };
        let results = thread::scope(|scope| {
            ["w", "x", "y", "z"].map(|text| scope.spawn(move || race(text))).map(|run| run.join())
        });
        let winners: Vec<_> = results.into_iter().filter_map(|result| result.unwrap().ok()).collect();
        let files: Vec<_> = folder.files().into_iter().collect();
        assert!(files.iter().all(|file| winners.contains(file)), "{files:?}");
        match policy {
            IfExists::Overwrite | IfExists::ReplacePartitions => assert_eq!(files.len(), 1),
            IfExists::Error => assert_eq!((files.len(), winners.len()), (1, 1)),
            IfExists::UniqueSuffix { .. } => assert_eq!(files.len(), 4),
        }
    }
}

#[test]
fn reclaiming_removes_what_the_dead_run_left_and_nothing_else() {
    let folder = Folder::with(&[]);
    let (dead, live, retry) = (folder.ledger(), folder.ledger(), folder.ledger());
    for number in 0..40 {
        stage(&dead, &format!("a-{number}"), IfExists::Overwrite, "dead").unwrap();
    }
    stage(&live, "a-39-1", IfExists::Overwrite, "live").unwrap();
    kill(dead);
    folder.age();
    assert_eq!(stage(&retry, "a-39", UNIQUE, "retry").unwrap(), "a-39");
    retry.publish().and(live.publish()).unwrap();
    folder.holds(&[("a-39", "retry"), ("a-39-1", "live")]);
}

#[test]
fn a_reservation_that_is_not_yet_locked_has_its_grace_period() {
    let folder = Folder::with(&[(".clinker-a.reservation", ""), (".clinker-a-1-0.partial", "")]);
    let ledger = folder.ledger();
    refused(stage(&ledger, "a", IfExists::Overwrite, "new"), Status::Io, ".clinker-a.reservation");
    folder.age();
    stage(&ledger, "a", IfExists::Overwrite, "new").and_then(|_| ledger.publish()).unwrap();
    folder.holds(&[("a", "new")]);
}

#[test]
fn a_file_system_may_lack_operations() {
    use Operation::*;
    for lacking in [&[RenameNoReplace][..], &[RenameNoReplace, Link], &[SyncFolder]] {
        let folder = Folder::with(&[]);
        let ledger = folder.lacking(lacking, ErrorKind::Unsupported);
        (0..20).for_each(|_| drop(stage(&ledger, "a", UNIQUE, "new")));
        stage(&ledger, "b", IfExists::Error, "new").unwrap();
        ledger.publish().unwrap();
        folder.holds(&[("a", "new"), ("b", "new")]);

        // Another program takes the name at the last moment.
        let ledger = folder.with_faults(move |operation, path| {
            if operation == RenameNoReplace {
                fs::write(path, "theirs")?;
            }
            if lacking.contains(&operation) { Err(ErrorKind::Unsupported.into()) } else { Ok(()) }
        });
        stage(&ledger, "c", IfExists::Error, "new").unwrap();
        refused(ledger.publish(), Status::Io, "cannot put `c` in place");
        assert_eq!(folder.files()["c"], "theirs");
    }
}

#[test]
fn the_whole_set_is_validated_first() {
    let folder = Folder::with(&[]);
    for (spoilt, status, words) in [
        (folder.path("b"), Status::Config, "`b` was created by another program"),
        (hidden::partial(&folder.path("b"), 1), Status::Io, "does not have the length"),
    ] {
        let ledger = folder.ledger();
        stage(&ledger, "a", IfExists::Overwrite, "new")
            .and(stage(&ledger, "b", IfExists::Error, "new"))
            .unwrap();
        fs::write(spoilt, "theirs").unwrap();
        refused(ledger.publish(), status, words);
        drop(ledger);
        let _ = fs::remove_file(folder.path("b"));
        folder.holds(&[]);
    }
}

#[test]
fn unique_suffix_blames_a_folder_that_refuses_every_name() {
    let folder = Folder::with(&[("a.csv", ""), ("a-1.csv", "")]);
    let ledger = folder.lacking(&[Operation::Create], ErrorKind::PermissionDenied);
    refused(stage(&ledger, "a.csv", UNIQUE, ""), Status::Io, "`a.csv` under any suffix: the destination");
}

#[test]
fn outputs_of_one_run_collide_unless_a_suffix_chose_the_name() {
    let folder = Folder::with(&[("a", "old")]);
    let ledger = folder.ledger();
    assert_eq!(stage(&ledger, "a", UNIQUE, "x").unwrap(), "a-1");
    assert_eq!(stage(&ledger, "a-1", UNIQUE, "y").unwrap(), "a-1-1");
    stage(&ledger, "b", IfExists::Overwrite, "x").unwrap();
    for policy in [IfExists::Overwrite, IfExists::Error, UNIQUE] {
        refused(
            stage(&ledger, "./b", policy, "y"),
            Status::Config,
            "sink `x` and sink `y` write the same file",
        );
    }
}

#[test]
fn the_longest_names_can_be_published() {
    let folder = Folder::with(&[]);
    let (ledger, names) = (folder.ledger(), ["a", "b"].map(|end| "é".repeat(127) + end));
    for name in &names {
        stage(&ledger, name, IfExists::Error, "new").unwrap();
    }
    refused(stage(&ledger, &"a".repeat(256), IfExists::Error, ""), Status::Config, "cannot be a file's name");
    ledger.publish().unwrap();
    refused(stage(&folder.ledger(), &names[0], UNIQUE, ""), Status::Config, "too long");
    folder.holds(&[(&names[0], "new"), (&names[1], "new")]);
}

#[test]
fn a_discarded_file_is_not_published() {
    let folder = Folder::with(&[("a", "old")]);
    let ledger = folder.ledger();
    ledger.open(OutputRequest::new("", "a", IfExists::Overwrite)).unwrap().discard();
    ledger.publish().unwrap();
    folder.holds(&[("a", "old")]);
}

#[cfg(unix)]
#[test]
fn paths_that_name_no_ordinary_file_are_refused() {
    let folder = Folder::with(&[("file", "")]);
    std::os::unix::fs::symlink("sub", folder.path("link")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(folder.path("socket")).unwrap();
    let check = |path, fan_out| {
        folder.ledger().check(OutputRequest { fan_out, ..OutputRequest::new("", path, IfExists::Overwrite) })
    };
    for (path, words) in [
        ("", "names a directory"),
        ("new/", "names a directory"),
        ("sub", "names a directory"),
        ("new/a", "does not exist"),
        ("file/a", "does not exist"),
        ("socket", "a device or a pipe"),
        ("../a", "E-SEC-001"),
        ("./link/a", "symbolic link `./link`"),
    ] {
        refused(check(path, true), Status::Config, words);
    }
    assert_eq!(check("link/a", false), Ok(()));
}
