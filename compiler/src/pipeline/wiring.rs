//! Follows the references by which nodes name their inputs.

use std::sync::Arc;

use clinker_grammar::Span;

use super::graph::Graph;
use super::vertex::{Link, Role};
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc, listed};
use crate::nodes::{self, Stream};
use crate::report::Report;

impl<'a> Graph<'a> {
    /// One for each input of the vertex. A call has none: its ports have them.
    pub fn references(&self, index: usize) -> impl Iterator<Item = Setting<'a>> + use<'a> {
        let (vertex, setting) = (&self.vertices[index], self.nodes[index]);
        let of_node = (vertex.role == Role::Node && !vertex.is_call()).then(|| nodes::references(setting));
        of_node
            .into_iter()
            .flatten()
            .chain(matches!(vertex.role, Role::Entry | Role::Exit).then_some(setting))
    }

    /// The vertices that one reads. Their ports are resolved later.
    pub(super) fn inputs(&self, index: usize, report: &mut Report) -> Vec<Option<Link>> {
        let link = |from| Link { from, port: 0 };
        if self.vertices[index].kind == Some("sink") && !self.nodes[index].get("input").is_given() {
            return vec![self.implied_input(index, report).map(link)];
        }
        let follow = |reference: Setting<'_>| {
            let found = self.target(index, reference, reference.text()?);
            let refuse =
                |diagnostic: Box<_>| report.add(self.vertices[index].in_context(&self.vertices, *diagnostic));
            found.map(link).map_err(refuse).ok()
        };
        self.references(index).map(follow).collect()
    }

    /// Resolves the ports that a node reads, once the nodes that have them are checked, and gives their streams.
    pub fn connect(&mut self, index: usize, report: &mut Report) -> Vec<Option<Arc<Stream>>> {
        let mut references = self.references(index);
        let count = self.vertices[index].inputs.len();
        let connect = |input: usize| {
            let reference = references.next();
            let from = self.vertices[index].inputs[input]?.from;
            let port = reference.map_or(Some(0), |reference| self.port(index, from, reference, report));
            self.vertices[index].inputs[input] = port.map(|port| Link { from, port });
            // Every port of a node has the same columns, so a wrong port hides no further mistake.
            self.vertices[from].stream().cloned()
        };
        (0..count).map(connect).collect()
    }

    fn implied_input(&self, sink: usize, report: &mut Report) -> Option<usize> {
        let (source, transform) = (self.of_kind("source").next(), self.of_kind("transform").next());
        if self.vertices.len() == 2 + usize::from(transform.is_some()) && source.is_some() {
            return transform.or(source);
        }
        let diagnostic =
            Diagnostic::new(Code::E508, self.vertices[sink].name_at.clone(), "it needs an `input`");
        let help = "it may be left out only where there is one source, at most one transform, and one sink";
        report.fail(self.about(sink, diagnostic.help(help)))
    }

    /// The vertex that `reference`, which says `text`, names.
    fn target(
        &self,
        index: usize,
        reference: Setting<'_>,
        text: &str,
    ) -> Result<usize, Box<Diagnostic<Loc>>> {
        let reader = &self.vertices[index];
        // What a port is bound to is written in the call.
        let scope = reader
            .call
            .and_then(|call| if reader.role == Role::Entry { self.vertices[call].call } else { Some(call) });
        let name = if self.find_in(scope, text).is_some() {
            text
        } else {
            text.split('.').next().unwrap_or_default()
        };
        let refuse = |code, cause: &str| {
            let at = reference.loc().within(Span::new(0, name.len()));
            Diagnostic::new(code, at, format!("{} {cause}", reader.title()))
        };
        let unknown = if reader.call.is_some() { Code::E102 } else { Code::E004 };
        let diagnostic = match self.find_in(scope, name) {
            Some(found) if found == index => {
                refuse(if reader.call.is_some() { Code::E107 } else { Code::E002 }, "is its own input")
                    .help("name the node that comes before it")
            }
            Some(found) if self.vertices[found].kind == Some("sink") => {
                refuse(unknown, &format!("reads `{name}`, a sink, which has no output"))
                    .label(self.vertices[found].name_at.clone(), "a sink")
                    .help("read the sink's own input instead: any number of nodes may")
            }
            Some(found) if self.calls.contains_key(&found) => {
                return self.exit(index, found, reference, text);
            }
            Some(found) => return Ok(found),
            None if reader.role != Role::Exit
                && let Some(call) = scope
                && let Some(outer) = self.vertices[call]
                    .callers(&self.vertices)
                    .map(|each| each.call)
                    .chain([self.vertices[call].call])
                    .find_map(|scope| self.find_in(scope, name)) =>
            {
                refuse(Code::E108, &format!("reads `{name}`, a node of the caller, which a body cannot see"))
                    .label(self.vertices[outer].name_at.clone(), "the caller's node")
                    .help("declare a port under `_compose.inputs`, and have the call bind that node to it")
            }
            None => {
                let readable = self.vertices.iter().enumerate().filter(|(other, vertex)| {
                    *other != index
                        && vertex.call == scope
                        && vertex.role != Role::Exit
                        && vertex.kind != Some("sink")
                });
                refuse(unknown, &format!("reads `{name}`, but no node is called that"))
                    .here("no such node")
                    .choices(name, "it could read", readable.map(|(_, vertex)| &*vertex.name))
            }
        };
        Err(diagnostic.into())
    }

    /// The output port of `call` that `text` names.
    fn exit(
        &self,
        reader: usize,
        call: usize,
        reference: Setting<'_>,
        text: &str,
    ) -> Result<usize, Box<Diagnostic<Loc>>> {
        let (exits, from) = (&self.calls[&call].exits, &self.vertices[call]);
        let (written, ports) =
            (text.get(from.name.len() + 1..), || exits.iter().map(|&exit| &*self.vertices[exit].name));
        let cause = match (written, &exits[..]) {
            (None, &[only]) => return Ok(only),
            (Some(port), _) if let Some(found) = ports().position(|own| own == port) => {
                return Ok(exits[found]);
            }
            (_, []) => "has no output".to_owned(),
            (None, _) => "has several outputs".to_owned(),
            (Some(port), _) => format!("has no output `{port}`"),
        };
        let at = reference.loc().within(Span::new(text.len() - written.unwrap_or(text).len(), text.len()));
        let message =
            format!("{} reads `{text}`, but {} {cause}", self.vertices[reader].title(), from.title());
        let mut diagnostic = Diagnostic::new(Code::E004, at, message).label(from.name_at.clone(), "the call");
        if let Some(port) = written {
            diagnostic = diagnostic.did_you_mean(port, ports());
        }
        Err(Box::new(diagnostic.help(match exits.is_empty() {
            true => "its file declares them under `_compose.outputs`".to_owned(),
            false => {
                format!("its outputs are {}", listed(ports().map(|port| format!("{}.{port}", from.name))))
            }
        })))
    }

    fn port(&self, reader: usize, from: usize, reference: Setting<'_>, report: &mut Report) -> Option<u32> {
        let (reader, from, text) = (&self.vertices[reader], &self.vertices[from], reference.text()?);
        if from.role == Role::Exit {
            return Some(0);
        }
        let written = text.get(from.name.len() + 1..);
        let at = reference.loc().within(Span::new(written.map_or(0, |_| from.name.len() + 1), text.len()));
        let refuse = |cause: String| {
            Diagnostic::new(Code::E004, at.clone(), format!("{} reads `{text}`, but {cause}", reader.title()))
        };
        let Some(ports) = &from.checked.as_ref()?.lowered.ports else {
            let is_only_output = written.is_none() || (reader.role == Role::Exit && written == Some("out"));
            if is_only_output || matches!(from.kind, None | Some("route" | "composition")) {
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
            report.fail(diagnostic.help(format!(
                "its outputs are {}",
                listed(ports.iter().map(|port| format!(
                    "{}{}{port}",
                    from.name,
                    if port.is_empty() { "" } else { "." }
                )))
            )))
        })
    }
}
