//! A route: sends each record to the branches whose conditions it meets.

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_plan::node::Route;
use clinker_plan::{Name, Node, Schema};
use clinker_semantics::fault::Fault;

use crate::dead_letters::Failure;
use crate::eval::{ExpressionEvaluator, Report, Selection, ZeroDivisor};
use crate::run::Run;
use crate::scheduler::{Flow, Stage};

pub struct RouteStage<'r> {
    run: &'r Run<'r>,
    route: &'r Route,
    schema: &'r Schema,
    stage: Name,
    conditions: Vec<ExpressionEvaluator<'r>>,
}

impl<'r> RouteStage<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, route: &'r Route) -> Self {
        let conditions =
            route.conditions.iter().map(|each| ExpressionEvaluator::new(run, each, ZeroDivisor::Fails));
        Self {
            run,
            route,
            schema: &node.schema,
            stage: "route_eval".into(),
            conditions: conditions.collect(),
        }
    }

    /// The rows of each branch, failed ones among them.
    fn divide(&self, batch: &Batch, worker: usize, report: &mut Report) -> Result<Vec<Selection>> {
        let mut branches = Vec::with_capacity(self.route.branches.len());
        let mut open = Selection::all(batch.len());
        for (condition, name) in self.conditions.iter().zip(&self.route.branches) {
            let (values, mut found) = condition.evaluate(batch, &open, worker)?;
            for fault in found.faults.values_mut() {
                fault.cause = format!("the condition of branch `{name}` failed: {}", fault.cause);
            }
            let (matched, others) = open.split(&values);
            open = if self.route.inclusive { open } else { others }.without_failed(&found);
            branches.push(matched);
            report.absorb(found);
        }
        if self.route.inclusive {
            let mut matched = vec![false; batch.len()];
            branches.iter().flat_map(|rows| rows.iter()).for_each(|&row| matched[row as usize] = true);
            open = open.iter().copied().filter(|&row| !matched[row as usize]).collect();
        }
        match branches.get_mut(self.route.default as usize) {
            Some(own) => {
                let mut rows = [&**own, &*open].concat();
                rows.sort();
                *own = rows.into_iter().collect();
            }
            None => branches.push(open),
        }
        Ok(branches)
    }
}

impl Stage for RouteStage<'_> {
    fn copies_rows(&self) -> bool {
        false
    }

    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let mut report = Report::default();
        let branches = self.divide(&batch, flow.worker(), &mut report)?;
        let branches: Vec<_> = branches.iter().map(|rows| rows.without_failed(&report)).collect();
        report.deliver(flow, |row, fault: Fault| {
            let record = Some(batch.record(self.schema, row));
            Failure::of_fault(fault, self.run.plan, &self.stage, batch.origins.get(row), record)
        })?;
        for (port, rows) in branches.iter().enumerate() {
            if flow.is_read(port) && !rows.is_empty() {
                flow.send(port, if rows.len() == batch.len() { batch.clone() } else { batch.take(rows) })?;
            }
        }
        Ok(())
    }
}
