//! The patterns of `format`: text with one `%f`, `%d` or `%s`.

/// Bounds the text that one call can make.
const MAX_WIDTH: usize = 1000;

/// A parsed pattern of `format`.
#[derive(Debug, PartialEq, Eq)]
pub struct TextFormat {
    pub before: String,
    /// `None` for `%s`, the text form.
    pub number: Option<NumberFormat>,
    pub after: String,
}

/// The flags, width and places of a `%f` or `%d`.
#[derive(Debug, PartialEq, Eq)]
pub struct NumberFormat {
    /// Whether a number that is not negative has a `+`.
    pub signed: bool,
    pub zero_padded: bool,
    pub grouped: bool,
    pub width: usize,
    pub places: usize,
}

impl TextFormat {
    /// A pattern with no `%` gives the text form alone. The error completes "the pattern is ...".
    pub fn compile(pattern: &str) -> Result<Self, String> {
        let refuse = |cause: &str| format!("not a valid pattern: {cause}");
        if !pattern.contains('%') {
            return Ok(Self { before: String::new(), number: None, after: String::new() });
        }
        let (before, Some(rest)) = until_conversion(pattern) else {
            return Err(refuse("it has no `%f`, `%d` or `%s`"));
        };
        let (number, rest) = match rest.strip_prefix('s') {
            Some(rest) => (None, rest),
            None => NumberFormat::parse(rest).map(|(number, rest)| (Some(number), rest)).map_err(refuse)?,
        };
        match until_conversion(rest) {
            (after, None) => Ok(Self { before, number, after }),
            _ => Err(refuse("it has a second `%`; a percent sign is `%%`")),
        }
    }
}

impl NumberFormat {
    /// Reads what follows a `%`, and returns the rest.
    fn parse(text: &str) -> Result<(Self, &str), &'static str> {
        let rest = text.trim_start_matches(['+', '0', ',']);
        let flags = &text[..text.len() - rest.len()];
        let (width, rest) = digits(rest)?;
        let (places, rest) = rest.strip_prefix('.').map_or(Ok((None, rest)), digits)?;
        let has_point = text[..text.len() - rest.len()].contains('.');
        let places = match rest.chars().next() {
            Some('f') if has_point == places.is_some() => places.unwrap_or(6),
            Some('d') if !has_point => 0,
            _ => {
                return Err("a `%` must start `%[flags][width][.places]f`, `%[flags][width]d`, `%s` or `%%`");
            }
        };
        let [signed, zero_padded, grouped] = ['+', '0', ','].map(|flag| flags.contains(flag));
        Ok((Self { signed, zero_padded, grouped, width: width.unwrap_or(0), places }, &rest[1..]))
    }
}

fn digits(text: &str) -> Result<(Option<usize>, &str), &'static str> {
    let rest = text.trim_start_matches(|next: char| next.is_ascii_digit());
    match &text[..text.len() - rest.len()] {
        "" => Ok((None, rest)),
        digits if let Ok(count @ ..=MAX_WIDTH) = digits.parse() => Ok((Some(count), rest)),
        _ => Err("a width or a number of places may be at most 1000"),
    }
}

/// The text up to the first `%` that is not doubled, and what follows that.
fn until_conversion(mut text: &str) -> (String, Option<&str>) {
    let mut plain = String::new();
    while let Some((head, rest)) = text.split_once('%') {
        plain.push_str(head);
        let Some(rest) = rest.strip_prefix('%') else { return (plain, Some(rest)) };
        plain.push('%');
        text = rest;
    }
    (plain + text, None)
}
