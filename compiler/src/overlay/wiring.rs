//! Reads and changes the references by which a draft's nodes name their inputs.

use clinker_grammar::yaml::Item;

use super::calls::Calls;
use super::draft::{Attempt, Draft, Node, known};
use super::fragment::Fragment;
use crate::composition::SIGNATURE;
use crate::config::Setting;
use crate::diagnostic::{Code, listed};
use crate::model::{Origin, VertexKind};
use crate::nodes::{self, INPUT, NODE, call, cull, envelope, merge, route};

/// One reference of a node.
pub struct Input {
    /// Its position in the node's tree. It is a scalar, so replacing it moves no other.
    pub item: usize,
    pub text: String,
    /// Whether it is only looked up, as the `source` of a window is.
    pub is_lookup: bool,
}

impl Input {
    /// The name of the node that it reads.
    pub fn node(&self) -> &str {
        node_of(&self.text)
    }
}

pub fn node_of(reference: &str) -> &str {
    reference.split('.').next().unwrap_or_default()
}

/// The settings by which `node`, which may be a call, names other nodes.
pub fn references(node: Setting<'_>) -> Vec<Setting<'_>> {
    match node.get(call::NODE_KEYS::inputs).given().filter(|_| node.variant() == Some(call::KIND.name)) {
        Some(ports) => ports.pairs().map(|(_, reference)| reference).collect(),
        None => nodes::references(node).collect(),
    }
}

impl Node<'_> {
    pub fn inputs(&self) -> Vec<Input> {
        let document = self.tree.document();
        let config =
            self.tree.get(0, "config").map_or(0..0, |config| config..config + self.tree.items[config].size());
        let input = |reference: Setting<'_>| {
            let item = reference.index();
            Some(Input { item, text: reference.text()?.to_owned(), is_lookup: config.contains(&item) })
        };
        references(document.root(&NODE)).into_iter().filter_map(input).collect()
    }

    /// The one input that gives it its records. The error is for an operation that is written `at`.
    pub fn only_input(&self, at: Setting<'_>) -> Attempt<Input> {
        let mut inputs = self.inputs();
        inputs.retain(|input| !input.is_lookup);
        if inputs.len() == 1 {
            return Ok(inputs.remove(0));
        }
        let message = format!("{} has {} inputs, and this needs just one", self.title(), inputs.len());
        Err(at
            .diagnostic(Code::E114, message)
            .help("use `replace`, or `remove` with `rewire`, to say what is read")
            .into())
    }
}

impl<'a> Draft<'a, '_> {
    /// Writes out the `input` of a sink that may leave it out, since an edit changes what that would mean.
    pub fn spell_implied_input(&mut self) {
        let first = |kind| self.nodes.iter().position(|node| node.kind == kind);
        let [source, transform, sink] =
            [VertexKind::Source, VertexKind::Transform, VertexKind::Sink].map(first);
        let (Some(source), Some(sink)) = (source, sink) else { return };
        if self.nodes.len() == 2 + usize::from(transform.is_some())
            && self.nodes[sink].inputs().iter().all(|input| input.is_lookup)
        {
            let reference =
                Fragment::text(&self.nodes[transform.unwrap_or(source)].name, self.nodes[sink].name_origin());
            self.nodes[sink].tree.set(0, INPUT.name, reference);
        }
    }

    /// Each reference to the node `name`, with the position of the node that has it.
    pub fn readers_of(&self, name: &str) -> Vec<(usize, Input)> {
        let may_name = |item: &Item| matches!(item, Item::Scalar(own) if own.text.starts_with(name) || own.text.contains("${"));
        let nodes = self
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.name != name && node.tree.items.iter().any(may_name));
        let inputs =
            nodes.flat_map(|(index, node)| node.inputs().into_iter().map(move |input| (index, input)));
        inputs.filter(|(_, input)| input.node() == name).collect()
    }

    /// `reference`, which the node `reader` has, as any other node would have to write it. The name of a route alone
    /// means the branch that is called as its reader is.
    pub fn for_any_reader(&self, reference: &str, reader: &str) -> String {
        let is_route = self.nodes.iter().any(|node| node.name == reference && node.kind == VertexKind::Route);
        if is_route { format!("{reference}.{reader}") } else { reference.to_owned() }
    }

    /// The reference `input` of the node at `index`, for another node to take over.
    pub fn handed_over(&self, index: usize, input: &Input) -> Fragment<'a> {
        let (node, text) = (&self.nodes[index], self.for_any_reader(&input.text, &self.nodes[index].name));
        if text == input.text {
            node.tree.part(input.item)
        } else {
            Fragment::text(&text, node.tree.origins[input.item])
        }
    }

    /// The node that `reference` names for the node `reader`, and each way to write that output.
    pub fn output(&mut self, reference: Setting<'_>, reader: &str) -> Attempt<(usize, Vec<String>)> {
        let text = self.for_any_reader(known(reference.text())?, reader);
        let index = self.require(reference, node_of(&text))?;
        let Some(outputs) = self.outputs(index) else { return Ok((index, vec![text])) };
        if let Some(spellings) = outputs.iter().find(|spellings| spellings.contains(&text)) {
            return Ok((index, spellings.clone()));
        }
        let (node, written) = (&self.nodes[index], reference.text().unwrap_or_default());
        let diagnostic =
            reference.diagnostic(Code::E114, format!("`{written}` is no output of {}", node.title()));
        Err(match outputs.is_empty() {
            true => diagnostic.help("it has none"),
            false => diagnostic
                .help(format!("its outputs are {}", listed(outputs.iter().map(|spellings| &spellings[0])))),
        }
        .into())
    }

    /// Each output of the node at `index`, in every spelling. `None` if a mistake hides them.
    fn outputs(&mut self, index: usize) -> Option<Vec<Vec<String>>> {
        let name = self.nodes[index].name.clone();
        let port = |port: &str| vec![format!("{name}.{port}")];
        let keys =
            |map: Setting<'_>| Vec::from_iter(map.pairs().filter_map(|(key, _)| key.raw_text().map(port)));
        if self.nodes[index].kind == VertexKind::Call {
            let mut ports =
                keys(Calls::of(self, |node| node.name == name).first()?.signature().get(SIGNATURE::outputs));
            if let [only] = &mut ports[..] {
                only.insert(0, name.clone());
            }
            return Some(ports);
        }
        let document = self.nodes[index].tree.document();
        let config = nodes::config(document.root(&NODE));
        Some(match self.nodes[index].kind {
            VertexKind::Sink => Vec::new(),
            VertexKind::Route => [
                keys(config.get(route::CONFIG::conditions)),
                vec![port(config.get(route::CONFIG::default).text()?)],
            ]
            .concat(),
            VertexKind::Cull => vec![vec![name.clone()], port(config.get(cull::CONFIG::removed_to).text()?)],
            _ => vec![vec![name.clone()]],
        })
    }

    /// Makes `reference` all that `node` reads. `place` is the key that asks for that.
    pub fn wire(&self, node: &mut Node<'a>, reference: Fragment<'a>, place: Setting<'_>) -> Attempt {
        let (key, value) = match node.kind {
            VertexKind::Source | VertexKind::Combine => {
                let diagnostic =
                    place.key_diagnostic(Code::E114, format!("{} cannot have just one input", node.title()));
                return Err(diagnostic.help("remove this key, so that the node keeps its own wiring").into());
            }
            VertexKind::Merge => {
                let mut list = self.list(place);
                list.push(0, reference);
                (merge::NODE_KEYS::inputs, list)
            }
            VertexKind::Envelope => (envelope::NODE_KEYS::body, reference),
            _ => (INPUT, reference),
        };
        if node.kind == VertexKind::Call {
            node.tree.unset(0, call::NODE_KEYS::inputs.name);
        }
        node.tree.set(0, key.name, value);
        Ok(())
    }

    /// Makes each of `readers` read the node `name`, because of what is written at `origin`.
    pub fn redirect(
        &mut self,
        readers: impl IntoIterator<Item = (usize, Input)>,
        name: &str,
        origin: Origin,
    ) {
        for (index, input) in readers {
            self.nodes[index].tree.replace(input.item, Fragment::text(name, origin));
        }
    }
}
