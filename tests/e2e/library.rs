//! The library, used as another program would use it.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};
use clinker::{CompileOptions, Event, Host, Program, RunOptions, Status};
use uuid::Uuid;

use crate::job::Job;

const PIPELINE: &str = r#"
pipeline: { name: stamp }
nodes:
  - { type: source, name: rows, config: { type: csv, path: "${DAY}.csv", schema: [{ name: id, type: int }] } }
  - type: transform
    name: stamped
    input: rows
    config: { cxl: "emit at = now\nemit run = $pipeline.execution_id" }
  - { type: sink, name: out, input: stamped, config: { type: console } }
"#;

/// A host whose clock and ids stand still, and which keeps what it is told.
#[derive(Clone, Debug, Default)]
struct Recorder(Arc<Mutex<Vec<u8>>>);

impl Host for Recorder {
    fn now(&self) -> DateTime<Utc> {
        DateTime::UNIX_EPOCH
    }

    fn new_id(&self) -> Uuid {
        Uuid::nil()
    }

    fn variable(&self, name: &str) -> Option<String> {
        (name == "DAY").then(|| "monday".to_owned())
    }

    fn standard_output(&self) -> io::Result<Box<dyn Write + Send>> {
        Ok(Box::new(self.clone()))
    }

    fn event(&self, event: Event) {
        write!(self.clone(), "{event:?}").unwrap();
    }
}

impl Write for Recorder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn set_up() -> (Job, Program, Recorder, RunOptions) {
    let (job, host) = (Job::new(), Recorder::default());
    let path = job.write("pipeline.yaml", PIPELINE).write("monday.csv", "id\n7\n").path("pipeline.yaml");
    let compiled = clinker::compile(&path, CompileOptions::new(&path, None), RunOptions::default()).unwrap();
    let options =
        RunOptions { input_base: job.path(""), host: Arc::new(host.clone()), ..RunOptions::default() };
    (job, compiled.program.unwrap(), host, options)
}

#[test]
fn a_run_takes_its_clock_ids_environment_and_output_from_its_host() {
    let (_job, program, host, options) = set_up();
    assert_eq!(program.run(options, None).unwrap().written, 1);
    let told = String::from_utf8(host.0.lock().unwrap().clone()).unwrap();
    assert!(told.contains("1970-01-01") && told.contains(&Uuid::nil().to_string()), "{told}");
    assert!(told.ends_with("Executed"), "{told}");
}

#[test]
fn a_cancellation_stops_only_its_own_run() {
    let ((_job, program, _, cancelled), (_other, _, _, options)) = (set_up(), set_up());
    cancelled.cancellation.cancel();
    assert_eq!(program.run(cancelled, None).unwrap_err().status, Status::Interrupted);
    assert!(program.run(options, None).is_ok());
}
