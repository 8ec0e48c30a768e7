//! Builds CXL from source text and values, so that a value which stands in a string or a quoted name stays in it.

/// What the text so far has left open. It follows the lexer's rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Quoting {
    #[default]
    Code,
    String(char),
    /// In a string, after a backslash.
    Escape(char),
    QuotedName,
    /// After a `#`, which may start a date or a comment.
    Hash,
    Date,
    Comment,
}

impl Quoting {
    pub fn push_source(&mut self, text: &str, out: &mut String) {
        out.push_str(text);
        *self = text.chars().fold(*self, Self::after);
    }

    /// A value that stands in no string, quoted name or comment is CXL.
    pub fn push_value(&mut self, value: &str, out: &mut String) {
        let escaped = match *self {
            Self::Escape(_) => {
                self.push_source(r"\", out);
                return self.push_value(value, out);
            }
            Self::String(quote) => value
                .replace('\\', r"\\")
                .replace(quote, &format!("\\{quote}"))
                .replace('\n', r"\n")
                .replace('\r', r"\r"),
            Self::QuotedName => value.replace('`', "``"),
            Self::Comment | Self::Hash => value.replace(['\n', '\r'], " "),
            Self::Code | Self::Date => value.to_owned(),
        };
        self.push_source(&escaped, out);
    }

    fn after(self, next: char) -> Self {
        match (self, next) {
            (_, '\n' | '\r') | (Self::QuotedName, '`') | (Self::Date, '#') => Self::Code,
            (Self::Code, '"' | '\'') => Self::String(next),
            (Self::Code, '`') => Self::QuotedName,
            (Self::Code, '#') => Self::Hash,
            (Self::String(quote), '\\') => Self::Escape(quote),
            (Self::String(quote), _) if next == quote => Self::Code,
            (Self::Escape(quote), _) => Self::String(quote),
            (Self::Hash, '0'..='9') => Self::Date,
            (Self::Hash, _) => Self::Comment,
            _ => self,
        }
    }
}
