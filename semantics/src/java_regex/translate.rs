//! Rewrites a regular expression from Java's syntax to that of `fancy_regex`.
//!
//! Java's flags are applied here, to each construct, since few of them mean the same in Rust.

use std::fmt::Write;

/// The line terminators other than CR and LF, as members of a class.
const RARE_TERMINATORS: &str = r"\x85\x{2028}\x{2029}";

/// Whether `text` has a character that Java takes for a line terminator.
pub fn has_line_terminator(text: &str) -> bool {
    text.contains(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'])
}

/// With `one_line`, the result is only right for a text with no line terminator. `$` then needs no look-around,
/// which would make the whole search backtrack.
pub fn translate(java: &str, one_line: bool) -> Result<String, String> {
    let mut translator = Translator { rest: java, one_line, ..Translator::default() };
    let (mut out, mut enclosing) = (String::new(), Vec::new());
    while let Some(token) = translator.token()? {
        match token {
            Token::Mark('(') => {
                let outer = translator.flags;
                if let Some(opening) = translator.group()? {
                    out.push_str(&opening);
                    enclosing.push(outer);
                }
            }
            Token::Mark(')') => {
                translator.flags = enclosing.pop().ok_or("a `)` closes no group")?;
                out.push(')');
            }
            Token::Mark('[') => {
                let class = translator.class(0)?;
                out.push_str(&translator.folded(class));
            }
            Token::Mark(mark @ ('.' | '^' | '$')) => out.push_str(&translator.line_construct(mark)),
            Token::Mark(mark @ ('|' | '*' | '+' | '?')) => out.push(mark),
            Token::Mark('{') => _ = write!(out, "{{{}}}", translator.until('}')?),
            Token::Mark(literal) | Token::Literal(literal) => {
                let members = translator.range(literal, literal);
                out.push_str(&translator.folded(format!("[{members}]")));
            }
            Token::Class(text) | Token::Other(text) => out.push_str(&text),
        }
    }
    Ok(out)
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a str,
    one_line: bool,
    flags: Flags,
    /// Whether `rest` starts between `\Q` and `\E`.
    in_quote: bool,
    /// How many capturing groups have been opened.
    groups: usize,
}

/// A bit for each of [`Flags::LETTERS`].
#[derive(Clone, Copy, Default)]
struct Flags(u8);

impl Flags {
    const LETTERS: &str = "idmsuxU";

    fn bit(letter: char) -> Option<u8> {
        Self::LETTERS.find(letter).map(|position| 1 << position)
    }

    fn has(self, letter: char) -> bool {
        Self::bit(letter).is_some_and(|bit| self.0 & bit != 0)
    }
}

enum Token {
    /// ASCII punctuation, which may have a meaning where it stands.
    Mark(char),
    Literal(char),
    /// A translated escape that may also stand inside a class.
    Class(String),
    /// Any other translated escape.
    Other(String),
}

impl<'a> Translator<'a> {
    fn takes(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn character(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|next| self.rest = &self.rest[next.len_utf8()..])
    }

    fn until(&mut self, end: char) -> Result<&'a str, String> {
        let (inside, rest) = self.rest.split_once(end).ok_or_else(|| format!("a `{end}` is missing"))?;
        self.rest = rest;
        Ok(inside)
    }

    fn token(&mut self) -> Result<Option<Token>, String> {
        loop {
            if self.takes(if self.in_quote { r"\E" } else { r"\Q" }) {
                self.in_quote = !self.in_quote;
                continue;
            }
            return Ok(Some(match self.character() {
                None => return Ok(None),
                Some(quoted) if self.in_quote => Token::Literal(quoted),
                Some(' ' | '\t'..='\r') if self.flags.has('x') => continue,
                Some('#') if self.flags.has('x') => {
                    self.rest = self.rest.trim_start_matches(|next| !matches!(next, '\n' | '\r'));
                    continue;
                }
                Some('\\') => self.escape()?,
                Some(mark) if mark.is_ascii_punctuation() => Token::Mark(mark),
                Some(other) => Token::Literal(other),
            }));
        }
    }

    /// Reads what follows a `(`. `None` if that only sets flags.
    fn group(&mut self) -> Result<Option<String>, String> {
        if let Some(kind) = ["?=", "?!", "?>", "?<=", "?<!"].into_iter().find(|kind| self.takes(kind)) {
            return Ok(Some(format!("({kind}")));
        }
        if self.takes("?<") {
            self.groups += 1;
            return Ok(Some(format!("(?<{}>", self.until('>')?)));
        }
        if !self.takes("?") {
            self.groups += 1;
            return Ok(Some("(".to_owned()));
        }
        let mut clears = false;
        loop {
            let bits = match self.character().ok_or("a `)` is missing")? {
                ')' => return Ok(None),
                ':' => return Ok(Some("(?:".to_owned())),
                '-' => {
                    clears = true;
                    continue;
                }
                'U' => Flags::bit('U').zip(Flags::bit('u')).map(|(classes, case)| classes | case),
                letter => Flags::bit(letter),
            };
            let bits = bits.ok_or("the supported flags are i, d, m, s, u, x and U")?;
            self.flags.0 = if clears { self.flags.0 & !bits } else { self.flags.0 | bits };
        }
    }

    /// `.`, `^` or `$`.
    fn line_construct(&self, mark: char) -> String {
        let [multiline, only_lf, dot_all] = ['m', 'd', 's'].map(|letter| self.flags.has(letter));
        match mark {
            '.' if dot_all => "(?s:.)".to_owned(),
            '.' if only_lf => ".".to_owned(),
            '.' => format!(r"[^\n\r{RARE_TERMINATORS}]"),
            '^' if !multiline => r"\A".to_owned(),
            '^' if only_lf => r"(?:(?m:^)(?!\z))".to_owned(),
            '^' => format!(r"(?:(?:\A|(?<=[\n{RARE_TERMINATORS}])|(?<=\r)(?!\n))(?!\z))"),
            _ => self.line_end(multiline),
        }
    }

    /// Before any line terminator or, unless `multiline`, a final one. A CRLF is one.
    fn line_end(&self, multiline: bool) -> String {
        let terminator = match self.flags.has('d') {
            _ if self.one_line => return r"\z".to_owned(),
            true => r"\n".to_owned(),
            false => format!(r"\r\n|(?<!\r)\n|[\r{RARE_TERMINATORS}]"),
        };
        format!(r"(?:\z|(?=(?:{terminator}){}))", if multiline { "" } else { r"\z" })
    }

    /// Reads what follows a `[`.
    fn class(&mut self, depth: usize) -> Result<String, String> {
        if depth > 64 {
            return Err("its classes nest too deep".to_owned());
        }
        let mut out = if self.takes("^") { "[^" } else { "[" }.to_owned();
        let opening = out.len();
        loop {
            match self.token()?.ok_or("a `]` is missing")? {
                // A `]` that comes first is a member.
                Token::Mark(']') if out.len() > opening => return Ok(out + "]"),
                Token::Mark('[') => out.push_str(&self.class(depth + 1)?),
                Token::Mark('&') if self.takes("&") => out.push_str("&&"),
                Token::Mark(first) | Token::Literal(first) => {
                    let is_range = !self.in_quote
                        && !["-]", "-["].iter().any(|end| self.rest.starts_with(end))
                        && self.takes("-");
                    let last = match if is_range { self.token()? } else { Some(Token::Literal(first)) } {
                        Some(Token::Mark(last) | Token::Literal(last)) => last,
                        _ => return Err("a range does not end in a character".to_owned()),
                    };
                    out.push_str(&self.range(first, last));
                }
                Token::Class(class) => out.push_str(&class),
                Token::Other(_) => return Err("a class holds an escape that is no character".to_owned()),
            }
        }
    }

    /// The members of a class for `first` to `last`. `(?i)` adds the other case of each ASCII letter.
    fn range(&self, first: char, last: char) -> String {
        let mut members = format!(r"\x{{{:X}}}-\x{{{:X}}}", u32::from(first), u32::from(last));
        if self.flags.has('i') {
            let letters = (first..=last.min('z')).filter(char::is_ascii_alphabetic);
            members.extend(letters.map(|letter| char::from(letter as u8 ^ 0x20)));
        }
        members
    }

    /// Under `(?iu)`, every letter matches in either case.
    fn folded(&self, class: String) -> String {
        if self.flags.has('i') && self.flags.has('u') { format!("(?i:{class})") } else { class }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self) -> Result<Token, String> {
        let letter = self.character().ok_or("it ends in a backslash")?;
        let (unicode, negation) = (self.flags.has('U'), if letter.is_ascii_uppercase() { "^" } else { "" });
        let class = |members: &str| Token::Class(format!("[{negation}{members}]"));
        let case = if self.flags.has('i') { "i" } else { "" };
        Ok(match letter {
            'd' | 'D' => class(if unicode { r"\d" } else { "0-9" }),
            'w' | 'W' => class(if unicode { r"\w" } else { "0-9A-Za-z_" }),
            's' | 'S' => class(if unicode { r"\s" } else { r"\x20\t-\r" }),
            'h' | 'H' => class(r"\t\x{180E}\p{Zs}"),
            'v' | 'V' => class(&format!(r"\n-\r{RARE_TERMINATORS}")),
            'p' | 'P' => class(&self.property()?),
            'A' | 'z' | 'b' | 'B' | 'G' => Token::Other(format!(r"\{letter}")),
            'Z' => Token::Other(self.line_end(false)),
            'R' => Token::Other(format!(r"(?:\r\n|[\n-\r{RARE_TERMINATORS}])")),
            'k' if self.takes("<") => Token::Other(format!(r"(?{case}:\k<{}>)", self.until('>')?)),
            '1'..='9' => {
                // It takes as many digits as still name a group.
                let mut group = letter as usize - '0' as usize;
                while let Some(digit) = self.rest.chars().next().and_then(|next| next.to_digit(10))
                    && group * 10 + digit as usize <= self.groups
                {
                    (group, self.rest) = (group * 10 + digit as usize, &self.rest[1..]);
                }
                Token::Other(format!(r"(?{case}:\{group})"))
            }
            _ => Token::Literal(
                self.escaped_character(letter).ok_or_else(|| format!(r"this `\{letter}` is unsupported"))?,
            ),
        })
    }

    fn escaped_character(&mut self, letter: char) -> Option<char> {
        char::from_u32(match letter {
            'a' => 7,
            'e' => 0x1b,
            'f' => 0xc,
            'n' => 0xa,
            'r' => 0xd,
            't' => 9,
            'c' => u32::from(self.character()?) ^ 64,
            '0' => (1..=3).rev().find_map(|digits| self.number(digits, 8, 0xff))?,
            'x' if self.takes("{") => u32::from_str_radix(self.until('}').ok()?, 16).ok()?,
            'x' => self.number(2, 16, 0xff)?,
            'u' => match self.number(4, 16, 0xffff)? {
                high @ 0xd800..0xdc00 if self.takes(r"\u") => {
                    0x10000 + ((high - 0xd800) << 10) + self.number(4, 16, 0xdfff)?.checked_sub(0xdc00)?
                }
                unit => unit,
            },
            _ if letter.is_ascii_alphanumeric() => return None,
            _ => letter.into(),
        })
    }

    fn number(&mut self, digits: usize, radix: u32, most: u32) -> Option<u32> {
        let (text, rest) = self.rest.split_at_checked(digits).filter(|_| !self.rest.starts_with('+'))?;
        u32::from_str_radix(text, radix).ok().filter(|&value| value <= most).inspect(|_| self.rest = rest)
    }

    /// Reads what follows `\p`, as the members of a class.
    fn property(&mut self) -> Result<String, String> {
        /// Each POSIX class is ASCII, but has these members under `(?U)` or after `Is`.
        const POSIX: [(&str, &str); 13] = [
            ("Lower", r"\p{Lowercase}"),
            ("Upper", r"\p{Uppercase}"),
            ("ASCII", r"\x00-\x7F"),
            ("Alpha", r"\p{Alphabetic}"),
            ("Digit", r"\d"),
            ("Alnum", r"\p{Alphabetic}\d"),
            ("Punct", r"\p{P}"),
            ("Graph", r"[^\s\p{Cc}\p{Cn}]"),
            ("Print", r"[^\s\p{Cc}\p{Cn}]\p{Zs}"),
            ("Blank", r"\t\p{Zs}"),
            ("Cntrl", r"\p{Cc}"),
            ("XDigit", r"\d\p{Hex_Digit}"),
            ("Space", r"\s"),
        ];
        let written = if self.takes("{") {
            self.until('}')?.to_owned()
        } else {
            self.character().into_iter().collect()
        };
        let name = written.strip_prefix("Is").unwrap_or(&written);
        let (is_ascii, any_case) = (name == written && !self.flags.has('U'), self.flags.has('i'));
        Ok(match (name, POSIX.iter().find(|(class, _)| *class == name)) {
            ("Lower" | "Upper", _) if any_case && is_ascii => "A-Za-z".to_owned(),
            ("Lower" | "Upper" | "Lowercase" | "Uppercase", _) if any_case => r"\p{Cased}".to_owned(),
            ("Lu" | "Ll" | "Lt", _) if any_case => r"\p{Lu}\p{Ll}\p{Lt}".to_owned(),
            (_, Some(_)) if is_ascii => format!("[:{}:]", name.to_lowercase()),
            (_, Some((_, members))) => (*members).to_owned(),
            (_, None) => format!(r"\p{{{name}}}"),
        })
    }
}
