//! `--analyze`: what each node of a run has done.

use std::time::Duration;

use clinker_plan::units;
use clinker_semantics::text::escaped;

use crate::{Meter, Program, show};

impl Program {
    /// The table of the run that had `meter` among its options, however that ended.
    pub fn analysis(&self, meter: &Meter) -> String {
        let mut lines =
            vec![["node", "in", "out", "rejected", "time", "memory", "spill"].map(String::from).to_vec()];
        for (id, node) in self.plan.nodes().filter(|&(id, _)| !self.plan.is_sink_merge(id)) {
            let own = meter.of(id);
            let counts = [meter.rows_in(&self.plan, id), own.rows_out(), own.rejected.get()];
            let mut line = vec![escaped(&node.name)];
            line.extend(counts.map(|count| count.to_string()));
            line.push(duration(own.usage.time()));
            line.extend([own.usage.peak_bytes(), own.usage.spilled_bytes()].map(units::shown));
            lines.push(line);
        }
        show::table(&lines, &[false, true, true, true, true, true, true])
    }
}

fn duration(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds => format!("{:.1} ms", seconds * 1e3),
    }
}
