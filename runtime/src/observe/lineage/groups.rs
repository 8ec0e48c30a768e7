//! Column lineage through the nodes that look at several records together.

use clinker_plan::combine::{Combine, Combined};
use clinker_plan::expr::{Arena, ExprId};
use clinker_plan::operators::{Aggregate, Cull, Extent, Reshape, Summary, Window, WindowFunction};
use clinker_plan::{Node, Slot};

use super::columns::{Derivation, Direct, Indirect, Stream, execute};
use super::expressions::{Reader, Variables};

pub fn aggregated(input: &Stream, node: &Node, aggregate: &Aggregate, variables: &mut Variables) -> Stream {
    let columns = vec![Derivation::default(); node.schema.fields.len()];
    let mut output = Stream { columns, rows: input.rows.clone(), ..Stream::default() };
    for (from, to) in &aggregate.keys {
        output.columns[to.index()] = input.columns[from.index()].clone();
        output.decided_by(&input.columns[from.index()], Indirect::GroupBy);
    }
    if let Extent::Time(window) = &aggregate.extent {
        output.decided_by(&input.columns[window.event_time.index()], Indirect::GroupBy);
    }
    summarize(&aggregate.summary, input, &mut output, variables);
    output
}

fn summarize(summary: &Summary, input: &Stream, output: &mut Stream, variables: &mut Variables) {
    let mut reader = Reader::new(&summary.arena, &input.columns, variables);
    execute(&summary.per_row, &mut reader, output);
    let results = summary.calls.iter().map(|call| read_all(&reader, &call.arguments, Direct::Aggregation));
    let columns: Vec<_> = input.columns.iter().cloned().chain(results).collect();
    execute(&summary.per_group, &mut Reader::new(&summary.arena, &columns, variables), output);
}

fn read_all(reader: &Reader<'_>, values: &[ExprId], how: Direct) -> Derivation {
    let mut all = Derivation::default();
    values.iter().for_each(|&value| all.add(&reader.read(value, &[]), how));
    all
}

pub fn combined(inputs: &[&Stream], combine: &Combine, variables: &mut Variables) -> Stream {
    let wide: Vec<_> = inputs.iter().flat_map(|input| input.columns.iter().cloned()).collect();
    let column = |column: &Combined| match column {
        Combined::Column(slot) => wide[slot.index()].clone(),
        Combined::Matches => {
            let mut all = Derivation::default();
            inputs[1 - combine.driver].columns.iter().for_each(|column| all.add(column, Direct::Aggregation));
            all
        }
        Combined::Emitted | Combined::Groups { .. } => Derivation::default(),
    };
    let mut output = Stream {
        columns: combine.columns.iter().map(column).collect(),
        carried: inputs[combine.driver].carried.clone(),
        rows: inputs.iter().flat_map(|input| input.rows.iter().cloned()).collect(),
    };
    let reader = Reader::new(&combine.condition, &wide, variables);
    for step in &combine.steps {
        let sides = step.links.iter().flat_map(|link| [link.added, link.joined]);
        let tests: Vec<_> = sides.chain(step.conditions.iter().copied()).collect();
        output.decided_by(&read_all(&reader, &tests, Direct::Identity), Indirect::Join);
    }
    execute(&combine.body.statements, &mut Reader::new(&combine.body.arena, &wide, variables), &mut output);
    output
}

fn partitioned(input: &Stream, keys: &[Slot]) -> Stream {
    let mut output = input.clone();
    keys.iter().for_each(|key| output.decided_by(&input.columns[key.index()], Indirect::GroupBy));
    output
}

/// Both ports have the same.
pub fn culled(input: &Stream, cull: &Cull, variables: &mut Variables) -> Stream {
    let mut output = partitioned(input, &cull.partition);
    output.sorted_by(&cull.order);
    for rule in &cull.rules {
        let mut verdict = Stream { columns: vec![Derivation::default()], ..Stream::default() };
        summarize(rule, input, &mut verdict, variables);
        output.decided_by(&verdict.columns[0], Indirect::Filter);
    }
    output
}

pub fn reshaped(input: &Stream, node: &Node, reshape: &Reshape, variables: &mut Variables) -> Stream {
    let mut output = partitioned(input, &reshape.partition);
    output.sorted_by(&reshape.order);
    output.columns.resize(node.schema.fields.len(), Derivation::default());
    for rule in &reshape.rules {
        output.decided_by(&Reader::expression(&rule.when, &input.columns, variables), Indirect::Conditional);
        for (slot, value) in rule.set.iter().chain(rule.synthesize.iter().flat_map(|new| &new.overrides)) {
            output.columns[slot.index()]
                .add(&Reader::expression(value, &input.columns, variables), Direct::Identity);
        }
    }
    output
}

/// The transform's input as its program sees it: with two further columns for each call.
pub fn windowed(inputs: &[&Stream], arena: &Arena, window: &Window, variables: &mut Variables) -> Stream {
    let members = inputs[inputs.len() - 1];
    let mut partitions = partitioned(members, &window.partition);
    partitions.sorted_by(&window.order);
    let mut seen = inputs[0].clone();
    seen.rows.extend(partitions.rows);
    for key in window.on.iter().flatten() {
        seen.decided_by(&inputs[0].columns[key.index()], Indirect::Join);
    }
    let reader = Reader::new(arena, &members.columns, variables);
    for call in &window.calls {
        use WindowFunction::{First, Lag, Last, Lead};
        let picks_a_row = matches!(call.function, First | Last | Lag | Lead);
        let operands: Vec<_> = call.argument.into_iter().chain(call.distance).collect();
        let how = if picks_a_row { Direct::Transformation } else { Direct::Aggregation };
        seen.columns.extend([read_all(&reader, &operands, how), Derivation::default()]);
    }
    seen
}
