//! A mistake as data: a code, labelled places, help, and edits where the fix is certain.

mod audience;
mod code;
mod location;
pub mod render;
pub mod uri;

pub use audience::Affected;
pub use code::Code;
pub use location::{FileSpan, Loc, Owner, Position, SourceText};

/// An error or a warning. Passes make it with [`Loc`]s, which survive edits elsewhere in the file, and users see it
/// with [`FileSpan`]s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic<L = FileSpan> {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    /// The places that it points at, the primary one first.
    pub labels: Vec<Label<L>>,
    pub help: Vec<String>,
    pub fix: Option<Fix<L>>,
    pub expected: Option<Box<Expected>>,
    /// If only overlays bring it about, who has it. The message then ends by saying so.
    pub audience: Vec<Affected>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    /// An error in a pipeline, but a warning in the sources of a stored plan, because an earlier release accepted it.
    ErrorUnlessStored,
    Warning,
}

/// The name that completion types at the cursor, to learn what the checker would accept there.
pub const CURSOR: &str = "__clinker_cursor__";

/// The valid names at the place of a name that contains [`CURSOR`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expected {
    /// The part of that name before the cursor.
    pub typed: String,
    pub names: Vec<String>,
}

/// A place that a diagnostic points at, and the text shown there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label<L> {
    pub at: L,
    pub text: String,
}

/// Edits that remove the cause of a diagnostic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix<L> {
    pub title: String,
    /// Each place, and the text to put there.
    pub edits: Vec<(L, String)>,
    /// A YAML map that becomes a list of its pairs. `edits` then has one for each key and each value, in order.
    pub map_to_list: Option<L>,
    /// Whether it may be applied without asking. A likely spelling is not certain.
    pub certain: bool,
}

impl<L: Clone> Diagnostic<L> {
    pub fn new(code: Code, at: L, message: impl Into<String>) -> Self {
        let labels = vec![Label { at, text: String::new() }];
        let severity = if code.is_warning() { Severity::Warning } else { Severity::Error };
        Self {
            code,
            severity,
            message: message.into(),
            labels,
            help: Vec::new(),
            fix: None,
            expected: None,
            audience: Vec::new(),
        }
    }

    /// Marks an error that an earlier release did not report. The pass must go on to lower the node, since the
    /// plans of that release still have to compile.
    pub fn unless_stored(mut self) -> Self {
        self.severity = Severity::ErrorUnlessStored;
        self
    }

    /// Sets the text of the primary label.
    pub fn here(mut self, text: impl Into<String>) -> Self {
        self.labels[0].text = text.into();
        self
    }

    /// Adds a secondary label.
    pub fn label(mut self, at: L, text: impl Into<String>) -> Self {
        self.labels.push(Label { at, text: text.into() });
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    /// Adds a fix that may be applied without asking. Its title is shown as help too.
    pub fn fix(mut self, title: impl Into<String>, at: L, text: impl Into<String>) -> Self {
        let title = title.into();
        self.fix = Some(Fix {
            title: title.clone(),
            edits: vec![(at, text.into())],
            map_to_list: None,
            certain: true,
        });
        self.help(title)
    }

    /// Adds a fix that the user should confirm.
    pub fn suggest(self, title: impl Into<String>, at: L, text: impl Into<String>) -> Self {
        let mut diagnostic = self.fix(title, at, text);
        diagnostic.fix.iter_mut().for_each(|fix| fix.certain = false);
        diagnostic
    }

    /// Tells completion what could stand in place of `name`.
    pub fn expecting<'a>(mut self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        if let Some((typed, _)) = name.split_once(CURSOR) {
            let names = candidates.into_iter().map(str::to_owned).collect();
            self.expected = Some(Box::new(Expected { typed: typed.to_owned(), names }));
        }
        self
    }

    /// Suggests the candidate nearest to `name`, in place of the text that the mistake points at.
    pub fn did_you_mean<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        if name.contains(CURSOR) {
            return self.expecting(name, candidates);
        }
        match clinker_plan::suggest::nearest(name, candidates) {
            Some(near) => {
                let at = self.labels[0].at.clone();
                // The words that a key or a type takes never differ only in case.
                let is_certain =
                    matches!(self.code, Code::E504 | Code::E550) && near.eq_ignore_ascii_case(name);
                (if is_certain { Self::fix } else { Self::suggest })(
                    self,
                    format!("did you mean `{near}`?"),
                    at,
                    near,
                )
            }
            None => self,
        }
    }

    /// [`did_you_mean`](Self::did_you_mean), and then lists the candidates as `what`: "the columns are", say.
    pub fn choices<'a>(self, name: &str, what: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        let candidates: Vec<&str> = candidates.into_iter().collect();
        let diagnostic = self.did_you_mean(name, candidates.iter().copied());
        if candidates.is_empty() {
            diagnostic
        } else {
            diagnostic.help(format!("{what} {}", listed(candidates)))
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity != Severity::Warning
    }

    pub fn severity_name(&self) -> &'static str {
        if self.is_error() { "error" } else { "warning" }
    }

    /// The message and the help as one text.
    pub fn message_with_help(&self) -> String {
        self.help.iter().fold(self.message.clone(), |text, help| format!("{text}\nhelp: {help}"))
    }

    /// Copies the diagnostic with other locations. A secondary label that `place` cannot locate is dropped.
    pub fn map<M>(
        &self,
        primary: M,
        fix: Option<Fix<M>>,
        mut place: impl FnMut(&L) -> Option<M>,
    ) -> Diagnostic<M> {
        let mut labels = vec![Label { at: primary, text: self.labels[0].text.clone() }];
        labels.extend(
            self.labels[1..]
                .iter()
                .filter_map(|label| Some(Label { at: place(&label.at)?, text: label.text.clone() })),
        );
        let (message, help, expected) = (self.message.clone(), self.help.clone(), self.expected.clone());
        Diagnostic {
            code: self.code,
            severity: self.severity,
            message,
            labels,
            help,
            fix,
            expected,
            audience: self.audience.clone(),
        }
    }
}

/// Names in backticks, with commas. A very long list is cut.
pub fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const MAX_SHOWN: usize = 60;
    let mut names = names.into_iter();
    let shown: Vec<String> =
        names.by_ref().take(MAX_SHOWN).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
