//! Values and choices of rows as trees over input fields. The two sides of a diff share one numbering of equal trees, so
//! that comparing two is comparing numbers.

use clinker_plan::{Name, NodeId, Place};
use foldhash::{HashMap, HashSet};

/// A position in [`Terms`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TermId(usize);

/// Equal trees have equal classes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Class(usize);

/// The terms of both sides. A term follows its operands.
#[derive(Default)]
pub struct Terms {
    all: Vec<Term>,
    classes: HashMap<(String, Vec<Class>), Class>,
}

struct Term {
    form: Form,
    class: Class,
    /// The class of the tree together with the rows that its parts are computed over. A total is the same tree before
    /// and after a filter, but not the same value.
    class_in_context: Class,
}

enum Form {
    Operation {
        label: String,
        operands: Vec<TermId>,
    },
    /// A statement or a key that gives a value, and adds nothing to it.
    Definition {
        site: Site,
        value: TermId,
    },
}

/// Where something is defined.
#[derive(Clone)]
pub struct Site {
    pub node: NodeId,
    pub at: At,
}

#[derive(Clone)]
pub enum At {
    Statement(Place),
    /// A key of the node's `config`.
    Key(&'static str),
    /// An entry of `pipeline.vars`.
    Var(Name),
    Member {
        module: Name,
        offset: u32,
    },
}

impl Terms {
    pub fn operation(
        &mut self,
        label: impl Into<String>,
        operands: impl IntoIterator<Item = TermId>,
    ) -> TermId {
        self.over(None, label, operands)
    }

    /// An operation whose result also depends on `context`: the rows that it sees, say.
    pub fn over(
        &mut self,
        context: Option<TermId>,
        label: impl Into<String>,
        operands: impl IntoIterator<Item = TermId>,
    ) -> TermId {
        let (label, operands) = (label.into(), Vec::from_iter(operands));
        let class = self.class(&label, operands.iter().map(|id| self.all[id.0].class).collect());
        let in_context = operands.iter().chain(&context).map(|id| self.all[id.0].class_in_context).collect();
        let class_in_context = self.class(&label, in_context);
        self.push(Term { form: Form::Operation { label, operands }, class, class_in_context })
    }

    pub fn define(&mut self, site: Site, value: TermId) -> TermId {
        let Term { class, class_in_context, .. } = self.all[value.0];
        self.push(Term { form: Form::Definition { site, value }, class, class_in_context })
    }

    fn push(&mut self, term: Term) -> TermId {
        self.all.push(term);
        TermId(self.all.len() - 1)
    }

    fn class(&mut self, label: &str, operands: Vec<Class>) -> Class {
        let next = Class(self.classes.len());
        *self.classes.entry((label.to_owned(), operands)).or_insert(next)
    }

    pub fn are_same_tree(&self, a: TermId, b: TermId) -> bool {
        self.all[a.0].class == self.all[b.0].class
    }

    /// Whether the two are the same tree, over the same rows.
    pub fn are_same_value(&self, a: TermId, b: TermId) -> bool {
        self.all[a.0].class_in_context == self.all[b.0].class_in_context
    }

    /// The definition in `new` that makes it differ from `old`, and is furthest upstream.
    pub fn first_difference(&self, old: TermId, new: TermId) -> Option<&Site> {
        let known: HashSet<Class> = self.definitions(old).map(|id| self.all[id.0].class).collect();
        let (mut pending, mut seen, mut found) = (vec![(old, new, None)], HashSet::default(), Vec::new());
        while let Some((old, new, enclosing)) = pending.pop() {
            if self.are_same_tree(old, new) || !seen.insert((old, new)) {
                continue;
            }
            let ((old_label, old_operands, _), (label, operands, nearest)) = (self.bare(old), self.bare(new));
            // An unchanged definition that is only read from a new place is not what differs.
            let nearest = nearest.filter(|id| !known.contains(&self.all[id.0].class)).or(enclosing);
            if old_label == label && old_operands.len() == operands.len() {
                pending.extend(old_operands.iter().zip(operands).map(|(&old, &new)| (old, new, nearest)));
            } else {
                let novel = self.definitions(new).filter(|id| !known.contains(&self.all[id.0].class));
                found.extend(novel.min().or(enclosing));
            }
        }
        match &self.all[found.into_iter().min()?.0].form {
            Form::Definition { site, .. } => Some(site),
            Form::Operation { .. } => None,
        }
    }

    /// The operation that `id` stands for, and the last definition on the way to it.
    fn bare(&self, mut id: TermId) -> (&str, &[TermId], Option<TermId>) {
        let mut nearest = None;
        loop {
            match &self.all[id.0].form {
                Form::Operation { label, operands } => return (label, operands, nearest),
                Form::Definition { value, .. } => (nearest, id) = (Some(id), *value),
            }
        }
    }

    /// The definitions that `root` is made from.
    pub fn definitions(&self, root: TermId) -> impl Iterator<Item = TermId> {
        let (mut pending, mut seen) = (vec![root], HashSet::default());
        std::iter::from_fn(move || {
            loop {
                let id = pending.pop()?;
                match &self.all[id.0].form {
                    _ if !seen.insert(id) => {}
                    Form::Operation { operands, .. } => pending.extend(operands),
                    Form::Definition { value, .. } => {
                        pending.push(*value);
                        return Some(id);
                    }
                }
            }
        })
    }
}
