//! Follows the columns and the rows of a plan from its sources to each port, as terms.

use clinker_plan::analysis::columns::copied_from;
use clinker_plan::combine::{Combine, CombineColumn};
use clinker_plan::database::{Engine, Selection, sql};
use clinker_plan::document::Envelope;
use clinker_plan::expr::System;
use clinker_plan::node::{Route, Transform};
use clinker_plan::operators::{Aggregate, GroupScope, Reshape, Window};
use clinker_plan::schema::SortKey;
use clinker_plan::source::{Files, Origin, Source};
use clinker_plan::{Deferred, Node, NodeId, NodeKind, Plan, Slot, Value};

use super::expressions::{Records, Scope, Translator, Writes};
use super::terms::{At, TermId, Terms};

/// The records on each port, by node. A sink's are those that reach it. `number` is that which both sides have for a source.
pub fn ports(plan: &Plan, terms: &mut Terms, number: &dyn Fn(NodeId) -> usize) -> Vec<Vec<Records>> {
    let mut walk = |known_writes: &Writes| {
        let (mut ports, mut writes) = (Vec::<Vec<Records>>::new(), Writes::new());
        for (id, node) in plan.nodes() {
            let inputs = Vec::from_iter(
                node.inputs.iter().map(|input| &ports[input.node.index()][input.port as usize]),
            );
            let mut translator =
                Translator { terms: &mut *terms, plan, node: id, known_writes, writes: &mut writes };
            let outputs = match &node.kind {
                NodeKind::Source(source) => vec![translator.source(node, source, number(id))],
                _ => translator.node(node, &inputs),
            };
            ports.push(outputs);
        }
        (ports, writes)
    };
    // A variable may be read before the statement that writes it.
    let (ports, writes) = walk(&Writes::new());
    if writes.is_empty() { ports } else { walk(&writes).0 }
}

/// The value of the field that the input of source number `source` calls `field`.
pub fn field(terms: &mut Terms, source: usize, field: &str) -> TermId {
    terms.operation(format!("field {field:?} of {source}"), [])
}

/// Which of the files that match are read, and in which order.
fn choice_of_files(files: &Files) -> String {
    let filters =
        (&files.exclude, files.min_size, files.max_size, files.modified_after, files.modified_before);
    format!("{:?}", (filters, files.sort_by, files.descending, files.take, files.incremental))
}

impl Translator<'_> {
    fn source(&mut self, node: &Node, source: &Source, number: usize) -> Records {
        let fields = node.schema.fields.iter();
        let mut columns = Vec::from_iter(fields.map(|hidden| field(self.terms, number, &hidden.name)));
        for ((slot, _), column) in node.schema.visible().zip(&source.columns) {
            columns[slot.index()] = field(self.terms, number, &column.input);
        }
        let errors = &self.plan.errors;
        let on_failure =
            format!("{:?}", (errors.strategy, errors.type_error_threshold, errors.max_group_rows));
        let mut output =
            Records::new(columns, self.terms.operation(format!("rows of {number} {on_failure}"), []));
        let columns = output.columns.clone();
        let mut settings = Vec::new();
        if let Some(correlation) = &source.correlation {
            settings.push(self.order("correlation_key", &correlation.order, &columns));
        }
        if let Some(order) = &source.order {
            settings.push(self.order("sort_order", &order.keys, &columns));
        }
        if let Some(watermark) = source.watermark {
            settings.push(self.key(
                "watermark",
                watermark.delay.to_string(),
                [columns[watermark.column.index()]],
            ));
        }
        if !source.split_to_rows.is_empty() {
            settings.push(self.key("split_to_rows", format!("{:?}", source.split_to_rows), []));
        }
        if let Origin::Database(rows) = &source.origin
            && (rows.condition.is_some() || rows.bounds.is_some())
        {
            settings.push(self.key("where_condition", format!("{:?}", (&rows.condition, &rows.bounds)), []));
        }
        if let Origin::Database(rows) = &source.origin {
            let query = if let Selection::Query(query) = &rows.rows { Some(query) } else { None };
            for text in query.into_iter().chain(&rows.condition).map(Deferred::to_string) {
                for name in sql::named_parameters(&text, Engine::Postgres) {
                    settings.push(self.system(&System::Var(text[name].into())));
                }
            }
        }
        if let Origin::Rest { api, .. } = &source.origin {
            let request = (&api.request.query, &api.request.body, api.max_records);
            settings.push(self.key("query", format!("{request:?}"), []));
        }
        if let Some(files) = source.files()
            && choice_of_files(files) != choice_of_files(&Files::all(files.matcher.clone()))
        {
            settings.push(self.key("files", choice_of_files(files), []));
        }
        // Under another name the state is empty, so every row is new.
        if let Some(state) = self.plan.settings.state.as_ref().filter(|_| node.is_incremental()) {
            settings.push(self.key("incremental", format!("state {}", state.name), []));
        }
        settings.extend(source.partition_filter().map(|filter| self.expression(filter, &columns)));
        settings.into_iter().for_each(|setting| self.step(&mut output, "then", [setting]));
        output
    }

    fn node(&mut self, node: &Node, inputs: &[&Records]) -> Vec<Records> {
        let (input, mut output) = (&inputs[0].columns, self.passed_on(node, inputs));
        match &node.kind {
            NodeKind::Source(_) | NodeKind::Sink(_) => {}
            NodeKind::Transform(transform) => self.transform(transform, inputs, &mut output),
            NodeKind::Route(route) => return self.route(route, &output),
            NodeKind::Merge(merge) if inputs.len() > 1 => {
                let seed = self.key("mode", format!("merge {:?}", merge.seed), []);
                self.step(&mut output, "then", inputs[1..].iter().map(|input| input.rows).chain([seed]));
            }
            NodeKind::Merge(_) => {}
            NodeKind::Aggregate(aggregate) => self.aggregate(aggregate, input, &mut output),
            NodeKind::Unpivot(unpivot) => {
                let schema = self.plan.input_schema(node);
                let names = Vec::from_iter(unpivot.columns.iter().map(|&slot| &schema.field(slot).name));
                output.columns[unpivot.kept.len()] = self.key("columns", format!("{names:?}"), []);
                let deciding = unpivot.columns.iter().filter(|_| !unpivot.keeps_nulls);
                let label = format!("unpivot {}", names.len());
                let choice = self.key("columns", label, deciding.map(|slot| input[slot.index()]));
                self.step(&mut output, "then", [choice]);
            }
            NodeKind::Sort(sort) => {
                let keys = [
                    self.order("order_by", &sort.order, input),
                    self.key("limit", format!("{:?}", sort.limit), []),
                ];
                self.step(&mut output, "then", keys);
            }
            NodeKind::Combine(combine) => self.combine(combine, node, inputs, &mut output),
            NodeKind::Reshape(reshape) => self.reshape(reshape, input, &mut output),
            NodeKind::Cull(cull) => {
                self.partitioned(&cull.partition, &cull.order, &mut output);
                let rules = Vec::from_iter(cull.rules.iter().map(|rule| self.lone_total(rule, &output)));
                let port = |label| {
                    let mut records = output.clone();
                    self.step(&mut records, label, rules.iter().copied());
                    records
                };
                return ["kept", "removed"].map(port).into();
            }
            NodeKind::Envelope(envelope) => self.envelope(envelope, inputs, &mut output),
        }
        vec![output]
    }

    /// What the output of `node` has from its inputs, before the node's own work.
    fn passed_on(&mut self, node: &Node, inputs: &[&Records]) -> Records {
        let null = self.literal(&Value::Null);
        let column = |(slot, _)| {
            let copied = copied_from(self.plan, node, slot).into_iter();
            let choices = Vec::from_iter(copied.map(|(input, from)| inputs[input].columns[from.index()]));
            if choices.is_empty() { null } else { self.either(choices) }
        };
        let columns = node.schema.slots().map(column).collect();
        let hazards = inputs.iter().flat_map(|input| &input.hazards).copied().collect();
        Records { columns, rows: inputs[node.record_input_numbers().start].rows, hazards }
    }

    /// A list of sort keys, as the value of `key`.
    pub fn order(&mut self, key: &'static str, order: &[SortKey], columns: &[TermId]) -> TermId {
        let keys = Vec::from_iter(order.iter().map(|key| sort_key(self.terms, key, columns)));
        self.key(key, "order".to_owned(), keys)
    }

    fn columns(&mut self, key: &'static str, slots: &[Slot], columns: &[TermId]) -> TermId {
        self.key(key, key.to_owned(), slots.iter().map(|slot| columns[slot.index()]))
    }

    fn partitioned(&mut self, partition: &[Slot], order: &[SortKey], output: &mut Records) {
        let keys = [
            self.columns("partition_by", partition, &output.columns),
            self.order("order_by", order, &output.columns),
        ];
        self.step(output, "then", keys);
    }

    fn transform(&mut self, transform: &Transform, inputs: &[&Records], output: &mut Records) {
        let (program, mut input) = (&transform.program, inputs[0].columns.clone());
        for (column, value) in output.columns[input.len()..].iter_mut().zip(&transform.new_columns) {
            *column = self.literal(value);
        }
        for (_, variable) in &transform.declares {
            let default = self.key("declares", format!("{:?}", variable.default), []);
            self.writes.entry(variable.name.clone()).or_default().push(default);
        }
        if let Some(window) = &transform.window {
            input.extend(self.window(transform, window, inputs));
        }
        self.program(&mut Scope::new(&program.arena, &input), &program.statements, output);
        if clinker_plan::expr::has_block(&program.statements) {
            let limit = self.key("max_expansion", transform.max_expansion.to_string(), []);
            self.step(output, "then", [limit]);
        }
        for validation in transform.validations.iter().filter(|validation| !validation.warn_only) {
            let check = self.expression(&validation.check, &output.columns);
            self.step(output, "validation", [check]);
        }
    }

    /// The two columns that each call adds to the program's input.
    fn window(&mut self, transform: &Transform, window: &Window, inputs: &[&Records]) -> Vec<TermId> {
        const KEY: &str = "analytic_window";
        let members = inputs[inputs.len() - 1];
        let mut keys = vec![
            self.columns(KEY, &window.partition, &members.columns),
            self.order(KEY, &window.order, &members.columns),
        ];
        if let Some(on) = &window.on {
            keys.extend([self.columns(KEY, on, &inputs[0].columns), members.rows]);
        }
        let mut scope = Scope::new(&transform.program.arena, &members.columns);
        let columns = window.calls.iter().flat_map(|call| {
            let frame = window.frame.filter(|_| call.function.follows_frame());
            let over = self.key(KEY, format!("{frame:?}"), keys.iter().copied());
            let given = [call.argument, call.distance, call.default];
            let mut operands = self.values(&mut scope, &Vec::from_iter(given.into_iter().flatten()), &[]);
            operands.push(over);
            let label = format!("$window.{:?} {:?}", call.function, given.map(|id| id.is_some()));
            [self.terms.over(Some(members.rows), label, operands); 2]
        });
        columns.collect()
    }

    fn route(&mut self, route: &Route, input: &Records) -> Vec<Records> {
        let tests = Vec::from_iter(route.conditions.iter().map(|test| self.expression(test, &input.columns)));
        let branch = |port: usize| {
            let own = tests.get(port).copied();
            let failed = match (port == route.default as usize, route.inclusive) {
                (true, _) => &tests[..],
                (false, true) => &[],
                (false, false) => &tests[..port],
            };
            let (mut records, is_default) = (input.clone(), port == route.default as usize);
            let label = format!(
                "branch {} {is_default} {}",
                failed.len(),
                is_default && own.is_some() && route.inclusive
            );
            self.step(&mut records, &label, failed.iter().copied().chain(own));
            records
        };
        (0..route.branches.len()).map(branch).collect()
    }

    fn aggregate(&mut self, aggregate: &Aggregate, input: &[TermId], output: &mut Records) {
        let schema = self.plan.input_schema(self.plan.node(self.node));
        let keys = Vec::from_iter(
            aggregate.keys.iter().map(|&(key, _)| key).filter(|&key| !schema.field(key).hidden),
        );
        let extent = match &aggregate.extent {
            GroupScope::Time(window) => {
                self.key("time_window", format!("{:?} {}", window.shape, window.allowed_lateness), [])
            }
            extent => self.key("scope", format!("{extent:?}"), []),
        };
        let keys = self.columns("group_by", &keys, input);
        self.step(output, "then", [keys, extent]);
        self.summary(&aggregate.summary, input, output);
        let Some(pivot) = &aggregate.pivot else { return };
        let (on, total) = (input[pivot.on.index()], output.columns[pivot.columns[0].0.index()]);
        let mut listed = Vec::new();
        for (slot, value) in &pivot.columns {
            listed.push(format!("{value:?}"));
            let lane = self.key("values", format!("{value:?}"), [on]);
            output.columns[slot.index()] = self.terms.operation("pivot", [total, lane]);
        }
        listed.sort();
        let choice = self.key("values", format!("{listed:?} {}", pivot.skips_unlisted), [on]);
        self.step(output, "then", [choice]);
    }

    fn combine(&mut self, combine: &Combine, node: &Node, inputs: &[&Records], output: &mut Records) {
        // A column that is looked up is not the same value as that of the driver's own row.
        let number = |input| {
            combine.steps.iter().position(|step| step.input == input).filter(|_| input != combine.driver)
        };
        let wide = |this: &mut Self, context: Option<TermId>| -> Vec<TermId> {
            let columns = inputs
                .iter()
                .enumerate()
                .flat_map(|(at, input)| input.columns.iter().map(move |&column| (at, column)));
            let column = |(at, column)| match number(at) {
                Some(step) => this.terms.over(context, format!("joined {step}"), [column]),
                None => column,
            };
            columns.map(column).collect()
        };
        let candidates = wide(self, None);
        let mut scope = Scope::new(&combine.condition, &candidates);
        let mut choice = Vec::new();
        for step in &combine.steps {
            let mut tests = self.values(&mut scope, &step.conditions, &[]);
            for link in &step.links {
                let sides = self.values(&mut scope, &[link.added, link.joined], &[]);
                tests.push(self.terms.operation(format!("{:?}", link.op), sides));
            }
            let tests = self.terms.operation("where", tests);
            let order = self.order("order_by", &step.order, &inputs[step.input].columns);
            choice.extend([
                inputs[step.input].rows,
                self.define(At::Statement(combine.site.place), tests),
                order,
            ]);
        }
        choice.extend([
            self.key("match", format!("{:?}", combine.matching), []),
            self.key("on_miss", format!("{:?}", combine.on_miss), []),
            self.key("keep_unmatched", combine.keeps_unmatched.to_string(), []),
            self.key("max_output_rows", format!("{:?}", combine.max_output_rows), []),
        ]);
        self.step(output, "join", choice);
        let matched = wide(self, Some(output.rows));
        for (column, from) in output.columns.iter_mut().zip(&combine.columns) {
            match from {
                CombineColumn::Column(slot) => *column = matched[slot.index()],
                CombineColumn::Matches => {
                    let other = combine.steps[0].input;
                    let (schema, first) =
                        (&self.plan.node(node.inputs[other].node).schema, combine.inputs[other].slots.start);
                    let names = Vec::from_iter(schema.visible().map(|(_, field)| &field.name));
                    let values = schema.visible().map(|(slot, _)| matched[first + slot.index()]);
                    *column = self.terms.operation(format!("matches {names:?}"), values);
                }
                CombineColumn::Emitted | CombineColumn::Groups { .. } => {}
            }
        }
        self.program(&mut Scope::new(&combine.body.arena, &matched), &combine.body.statements, output);
    }

    fn reshape(&mut self, reshape: &Reshape, input: &[TermId], output: &mut Records) {
        self.partitioned(&reshape.partition, &reshape.order, output);
        for rule in &reshape.rules {
            let when = self.expression(&rule.when, input);
            let overrides =
                rule.synthesize.iter().flat_map(|new| &new.overrides).map(|entry| ("override", entry));
            for (label, (slot, value)) in rule.set.iter().map(|entry| ("set", entry)).chain(overrides) {
                let operands = [output.columns[slot.index()], when, self.expression(value, input)];
                output.columns[slot.index()] = self.terms.over(Some(output.rows), label, operands);
            }
            if let Some(new) = &rule.synthesize {
                self.step(output, &format!("synthesize {}", new.copies), [when]);
            }
        }
    }

    /// The sections of a document travel with its rows.
    fn envelope(&mut self, envelope: &Envelope, inputs: &[&Records], output: &mut Records) {
        let mut parts = vec![self.key("strategy", envelope.concat.to_string(), [])];
        for (section, fields) in &envelope.header {
            for (name, value) in fields {
                let value = self.expression(value, &inputs[0].columns);
                parts.push(self.key("header", format!("header {section:?} {name:?}"), [value]));
            }
        }
        for (section, fields) in &envelope.footer {
            for (name, total) in fields {
                let total = self.lone_total(total, inputs[0]);
                parts.push(self.key("footer", format!("footer {section:?} {name:?}"), [total]));
            }
        }
        for (name, slot) in &envelope.overwrites {
            let sections = inputs[inputs.len() - 1];
            parts.push(
                self.terms.operation(format!("{name:?}"), [sections.rows, sections.columns[slot.index()]]),
            );
        }
        self.step(output, "envelope", parts);
    }
}

pub fn sort_key(terms: &mut Terms, key: &SortKey, columns: &[TermId]) -> TermId {
    terms.operation(format!("by {} {:?}", key.descending, key.nulls), [columns[key.slot.index()]])
}
