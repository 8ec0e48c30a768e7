//! The pipeline so far, and its text.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use clinker_compiler::config::spell;
use clinker_plan::Type;
use clinker_plan::rest::is_secret_name;
use clinker_plan::url::Scheme;

/// What has been guessed so far, from which the pipeline is written.
#[derive(Clone)]
pub struct Draft {
    name: String,
    /// As YAML holds it, before it is quoted.
    path: String,
    /// The start of the names of its outputs, which no file has yet.
    output: String,
    pub format: &'static str,
    options: Vec<Setting>,
    /// `None` for a generated schema.
    pub columns: Option<Vec<Column>>,
    /// Whether fields that are not declared must be left out.
    pub drops_others: bool,
    /// How many records of the sample cannot be read, and why the first cannot.
    pub rejects: Option<(usize, String)>,
    /// How many records were looked at, and whether those are all.
    pub sampled: Option<(u64, bool)>,
}

#[derive(Clone)]
struct Setting {
    key: &'static str,
    /// The option's value, as YAML.
    value: String,
    remark: String,
}

impl Draft {
    pub fn new(path: &str, folder: &Path) -> Self {
        let shown = clinker_plan::url::shown(path);
        let file_name = Path::new(&*shown).file_name().unwrap_or_default().to_string_lossy();
        let name = Some(words(file_name.split('.').next().unwrap_or_default()).join("_"))
            .filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| "data".to_owned());
        let is_free = |stem: &String| {
            let names = [".csv", ".json", "-rejected.csv"].map(|end| format!("{stem}{end}"));
            names.iter().all(|name| !Path::new(name).exists() && !folder.join(name).exists())
        };
        let mut stems =
            [format!("{name}-out")].into_iter().chain((2_u64..).map(|number| format!("{name}-out{number}")));
        let output = stems.find(is_free).expect("a folder has only so many files");
        let (options, columns) = (Vec::new(), Some(Vec::new()));
        Self {
            name,
            path: without_placeholders(path),
            output,
            format: "csv",
            options,
            columns,
            drops_others: false,
            rejects: None,
            sampled: None,
        }
    }

    /// Sets an option of the source. `value` is YAML, and `remark` may be empty.
    pub fn set(&mut self, key: &'static str, value: impl Display, remark: &str) {
        self.options.retain(|setting| setting.key != key);
        self.options.push(Setting { key, value: value.to_string(), remark: remark.to_owned() });
    }

    /// Takes each secret in the query of an HTTP URL from the environment instead, and returns the names of the variables.
    pub fn hide_secrets(&mut self) -> Vec<String> {
        let is_http = Scheme::of(&self.path).is_some_and(Scheme::is_http);
        let Some((file, query)) = self.path.split_once('?').filter(|_| is_http) else { return Vec::new() };
        let mut variables = Vec::new();
        let hide = |entry: &str| match entry.split_once('=') {
            Some((name, value)) if is_secret_name(name) && !value.is_empty() => {
                let variable =
                    format!("URL_{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase());
                let entry = format!("{name}=${{{variable}}}");
                variables.push(variable);
                entry
            }
            _ => entry.to_owned(),
        };
        self.path = format!("{file}?{}", Vec::from_iter(query.split('&').map(hide)).join("&"));
        variables
    }

    pub fn summary(&self) -> String {
        match self.columns.as_ref().map(Vec::len) {
            Some(1) => format!("{}, 1 column", self.format),
            Some(count) => format!("{}, {count} columns", self.format),
            None => self.format.to_owned(),
        }
    }

    fn source(&self, out: &mut Formatter<'_>) -> fmt::Result {
        // A lone `-` would be standard input.
        let path = if self.path == "-" { "./-" } else { &self.path };
        writeln!(
            out,
            "  - type: source\n    name: input\n    config:\n      type: {}\n      path: {}",
            self.format,
            spell(path)
        )?;
        if !self.options.is_empty() {
            writeln!(out, "      options:")?;
        }
        for Setting { key, value, remark } in &self.options {
            writeln!(out, "        {key}: {value}{}", comment(remark))?;
        }
        if self.drops_others {
            writeln!(
                out,
                "      on_unmapped: drop{}",
                comment("the other columns are of types that cannot be read")
            )?;
        }
        match self.columns.as_deref() {
            None => writeln!(out, "      schema: {{ generated: {{}} }}"),
            Some([]) => writeln!(out, "      schema: []"),
            Some(columns) => {
                writeln!(out, "      schema:")?;
                columns.iter().try_for_each(|column| {
                    writeln!(out, "        - {{ {} }}{}", keys(column), comment(&column.remark))
                })
            }
        }
    }

    fn sink(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let is_nested = |column: &Column| {
            column.multiple || matches!(column.ty, Type::Array(_) | Type::Map(..) | Type::Any)
        };
        let format = if self.columns.iter().flatten().any(is_nested) { "json" } else { "csv" };
        writeln!(
            out,
            "  - type: sink\n    name: output\n    input: input\n    config:\n      type: {format}"
        )?;
        writeln!(out, "      path: {}", scalar(&format!("{}.{format}", self.output)))?;
        if format == "json" { writeln!(out, "      preserve_nulls: true") } else { Ok(()) }
    }
}

impl Display for Draft {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if let Some((records, is_whole)) = self.sampled {
            let which = if is_whole { "all" } else { "the first" };
            writeln!(out, "# Guessed by `clinker init` from {which} {records} records of the file.")?;
        }
        writeln!(out, "pipeline:\n  name: {}\n", scalar(&self.name))?;
        if let Some((count, first)) = &self.rejects {
            writeln!(
                out,
                "{}",
                comment(&format!("{count} of them cannot be read, and are set aside. The first: {first}"))
                    .trim_start()
            )?;
            let path = scalar(&format!("{}-rejected.csv", self.output));
            writeln!(out, "error_handling:\n  strategy: continue\n  dlq: {{ path: {path} }}\n")?;
        }
        writeln!(out, "nodes:")?;
        self.source(out)?;
        writeln!(out)?;
        self.sink(out)
    }
}

/// What declares `column` in a `schema`, without the braces.
pub fn keys(column: &Column) -> String {
    let ty = if column.nullable && column.ty != Type::Any {
        format!("nullable({})", column.ty)
    } else {
        column.ty.to_string()
    };
    let mut keys = format!("name: {}, type: {ty}", scalar(&column.name));
    keys.extend(column.format.as_ref().map(|format| format!(", format: {format:?}")));
    keys.extend(column.multiple.then_some(", multiple: true"));
    keys.extend((column.input != column.name).then(|| format!(", source_name: {}", scalar(&column.input))));
    keys
}

/// `text` as a YAML value that holds no placeholder.
pub fn scalar(text: &str) -> String {
    spell(&without_placeholders(text))
}

fn without_placeholders(text: &str) -> String {
    if text.contains("${") || text.contains("$$") { text.replace('$', "$$") } else { text.to_owned() }
}

/// A YAML comment that stays on one line, whatever `remark` quotes from the file.
fn comment(remark: &str) -> String {
    let breaks = |character: char| {
        character.is_control()
            || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    if remark.is_empty() { String::new() } else { format!("  # {}", remark.replace(breaks, " ")) }
}

/// One entry of the guessed `schema`.
#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub input: String,
    pub ty: Type,
    pub nullable: bool,
    pub multiple: bool,
    pub format: Option<String>,
    pub remark: String,
}

/// In lower case and without accents. They are divided by other characters, and by a capital after a small letter.
pub fn words(text: &str) -> Vec<String> {
    use unicode_normalization::UnicodeNormalization;
    let (mut spaced, mut previous) = (String::new(), ' ');
    for character in
        text.replace('ß', "ss").nfkd().filter(|&each| !unicode_normalization::char::is_combining_mark(each))
    {
        spaced.extend((previous.is_ascii_lowercase() && character.is_ascii_uppercase()).then_some(' '));
        spaced.push(if character.is_ascii_alphanumeric() { character.to_ascii_lowercase() } else { ' ' });
        previous = character;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
