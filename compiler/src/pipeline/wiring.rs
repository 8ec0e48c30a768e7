//! Follows the references by which nodes name their inputs.

use std::sync::Arc;

use clinker_grammar::Span;
use clinker_plan::Name;

use super::builder::GraphBuilder;
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc, listed};
use crate::model::{Report, Stream, VertexId, VertexKind};
use crate::nodes;
use crate::nodes::sink;

impl<'a> GraphBuilder<'a> {
    /// The setting that names each input of a vertex. A call has none: its ports have them.
    fn references(&self, id: VertexId) -> Vec<Setting<'a>> {
        match self.graph[id].kind {
            VertexKind::Call => Vec::new(),
            kind if kind.is_port() => Vec::from_iter(self.ports[&id].reference),
            _ => nodes::references(self.node(id)).collect(),
        }
    }

    /// The vertices that `reader` reads, and where it names them. Their ports are resolved later.
    pub(super) fn inputs(&self, reader: VertexId, report: &mut Report) -> Vec<Option<(VertexId, Loc)>> {
        let name_at = &self.graph[reader].name_at;
        let implied = self
            .lacks_input(reader)
            .then(|| self.implied_input(reader, report).map(|from| (from, name_at.clone())));
        let follow = |reference: Setting<'_>| match self.target(reader, reference, reference.text()?, report)
        {
            Ok(from) => Some((from, reference.loc())),
            Err(diagnostic) => report.fail(self.graph.in_context(reader, *diagnostic)),
        };
        implied.into_iter().chain(self.references(reader).into_iter().map(follow)).collect()
    }

    /// Whether `reader` is a sink whose `input` is left out.
    fn lacks_input(&self, reader: VertexId) -> bool {
        self.graph[reader].kind == VertexKind::Sink
            && !self.node(reader).get(sink::NODE_KEYS::input).is_given()
    }

    /// Resolves the ports that `reader` reads, once its inputs are checked, and returns their streams.
    pub fn connect(&mut self, reader: VertexId, report: &mut Report) -> Vec<Option<Arc<Stream>>> {
        let implied = self.lacks_input(reader).then_some(None);
        let mut references = implied.into_iter().chain(self.references(reader).into_iter().map(Some));
        let resolved =
            self.graph.inputs(reader).into_iter().map(|link| match (link, references.next().flatten()) {
                (Some(link), reference) => {
                    let port = reference
                        .map_or(Some(0), |reference| self.port(reader, link.from, reference, report));
                    // Every port of a node has the same columns, so a wrong port hides no further mistake.
                    (port, self.graph[link.from].stream_on(port.unwrap_or(u32::MAX)).cloned())
                }
                (None, _) => (None, None),
            });
        let (ports, streams): (Vec<_>, _) = resolved.unzip();
        self.graph.set_ports(reader, &ports);
        streams
    }

    fn implied_input(&self, sink: VertexId, report: &mut Report) -> Option<VertexId> {
        let [source, transform] =
            [VertexKind::Source, VertexKind::Transform].map(|kind| self.graph.of_kind(kind).next());
        if self.graph.len() == 2 + usize::from(transform.is_some()) && source.is_some() {
            return transform.or(source);
        }
        let diagnostic = Diagnostic::new(Code::E508, self.graph[sink].name_at.clone(), "it needs an `input`");
        let help = "it may be left out only where there is one source, at most one transform, and one sink";
        report.fail(self.graph.about(sink, diagnostic.help(help)))
    }

    /// The vertex that `reference`, which says `text`, names.
    fn target(
        &self,
        id: VertexId,
        reference: Setting<'_>,
        text: &str,
        report: &Report,
    ) -> Result<VertexId, Box<Diagnostic<Loc>>> {
        let reader = &self.graph[id];
        // What a port is bound to is written in the call.
        let scope = reader.call.and_then(|call| {
            if reader.kind == VertexKind::InputPort { self.graph[call].call } else { Some(call) }
        });
        let name =
            if self.find(scope, text).is_some() { text } else { text.split('.').next().unwrap_or_default() };
        let refuse = |code, cause: &str| {
            let at = reference.loc().within(Span::new(0, name.len()));
            Diagnostic::new(code, at, format!("{} {cause}", reader.title()))
        };
        let unknown = if reader.call.is_some() { Code::E102 } else { Code::E004 };
        let diagnostic = match self.find(scope, name) {
            Some(found) if found == id => {
                refuse(if reader.call.is_some() { Code::E107 } else { Code::E002 }, "is its own input")
                    .help("name the node that comes before it")
            }
            Some(found) if self.graph[found].kind == VertexKind::Sink => {
                refuse(unknown, &format!("reads `{name}`, a sink, which has no output"))
                    .label(self.graph[found].name_at.clone(), "a sink")
                    .help("read the sink's own input instead: any number of nodes may")
            }
            Some(found) if self.calls.contains_key(&found) => {
                return self.output_port(id, found, reference, text);
            }
            Some(found) => return Ok(found),
            None if reader.kind != VertexKind::OutputPort
                && let Some(call) = scope
                && let Some(outer) = self
                    .graph
                    .callers(call)
                    .chain([call])
                    .find_map(|call| self.find(self.graph[call].call, name)) =>
            {
                refuse(Code::E108, &format!("reads `{name}`, a node of the caller, which a body cannot see"))
                    .label(self.graph[outer].name_at.clone(), "the caller's node")
                    .help("declare a port under `_compose.inputs`, and have the call bind that node to it")
            }
            None => {
                let readable = self.graph.vertices().filter(|(other, vertex)| {
                    *other != id
                        && vertex.call == scope
                        && vertex.kind != VertexKind::OutputPort
                        && vertex.kind != VertexKind::Sink
                });
                refuse(unknown, &format!("reads `{name}`, but no node is called that"))
                    .here("no such node")
                    .choices(
                        name,
                        "it could read",
                        report.advisable(name, readable.map(|(_, vertex)| &*vertex.name)),
                    )
            }
        };
        Err(diagnostic.into())
    }

    /// The output port of `call` that `text` names.
    fn output_port(
        &self,
        reader: VertexId,
        call: VertexId,
        reference: Setting<'_>,
        text: &str,
    ) -> Result<VertexId, Box<Diagnostic<Loc>>> {
        let (outputs, from) = (&self.calls[&call].outputs, &self.graph[call]);
        let (written, ports) =
            (text.get(from.name.len() + 1..), || outputs.iter().map(|&port| &*self.graph[port].name));
        let cause = match (written, &outputs[..]) {
            (None, &[only]) => return Ok(only),
            (Some(port), _) if let Some(found) = ports().position(|own| own == port) => {
                return Ok(outputs[found]);
            }
            (_, []) => "has no output".to_owned(),
            (None, _) => "has several outputs".to_owned(),
            (Some(port), _) => format!("has no output `{port}`"),
        };
        let at = reference.loc().within(Span::new(text.len() - written.unwrap_or(text).len(), text.len()));
        let message = format!("{} reads `{text}`, but {} {cause}", self.graph[reader].title(), from.title());
        let mut diagnostic = Diagnostic::new(Code::E004, at, message).label(from.name_at.clone(), "the call");
        if let Some(port) = written {
            diagnostic = diagnostic.did_you_mean(port, ports());
        }
        Err(Box::new(diagnostic.help(match outputs.is_empty() {
            true => "its file declares them under `_compose.outputs`".to_owned(),
            false => {
                format!("its outputs are {}", listed(ports().map(|port| format!("{}.{port}", from.name))))
            }
        })))
    }

    fn port(
        &self,
        reader: VertexId,
        from: VertexId,
        reference: Setting<'_>,
        report: &mut Report,
    ) -> Option<u32> {
        let (reader, from, text) = (&self.graph[reader], &self.graph[from], reference.text()?);
        if from.kind == VertexKind::OutputPort {
            return Some(0);
        }
        let written = text.get(from.name.len() + 1..);
        let at = reference.loc().within(Span::new(written.map_or(0, |_| from.name.len() + 1), text.len()));
        let refuse = |cause: String| {
            Diagnostic::new(Code::E004, at.clone(), format!("{} reads `{text}`, but {cause}", reader.title()))
        };
        let Some(ports) = &from.checked.as_ref()?.lowered.ports else {
            let is_only_output =
                written.is_none() || (reader.kind == VertexKind::OutputPort && written == Some("out"));
            if is_only_output
                || matches!(from.kind, VertexKind::Unknown | VertexKind::Route | VertexKind::Call)
            {
                return Some(0);
            }
            let diagnostic = refuse(format!("{} has no ports", from.title()));
            return report.fail(diagnostic.suggest(
                format!("write `{}`", from.name),
                reference.loc(),
                &*from.name,
            ));
        };
        let has_plain_output = ports.first().is_some_and(|port| port.is_empty());
        let wanted = written.unwrap_or(if has_plain_output { "" } else { &reader.name });
        ports.iter().position(|port| &**port == wanted).map(|port| port as u32).or_else(|| {
            let diagnostic = refuse(format!("{} has no branch `{wanted}`", from.title()))
                .label(from.name_at.clone(), "declared here");
            let diagnostic =
                diagnostic.did_you_mean(written.unwrap_or_default(), ports.iter().map(|port| &**port));
            let reference =
                |port: &Name| format!("{}{}{port}", from.name, if port.is_empty() { "" } else { "." });
            report.fail(diagnostic.help(format!("its outputs are {}", listed(ports.iter().map(reference)))))
        })
    }
}
