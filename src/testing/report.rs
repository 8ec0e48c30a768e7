//! The results of tests as text, as JSON and as JUnit XML.

use std::fmt::{self, Display, Formatter};

use clinker_plan::Value;
use clinker_semantics::text::escaped;

use super::{Difference, TestReport, TestResult, TestStatus, Uncovered};
use crate::show::{json, json_line, shown, shown_row};
use crate::{Diagnostic, RunError};

impl TestReport {
    /// Whether every file could be run, and every test has passed or been updated.
    pub fn is_success(&self) -> bool {
        failures(&self.tests) == 0 && !self.diagnostics.iter().any(Diagnostic::is_error)
    }

    /// A line for each test, with the differences of one that has failed below it, and then the counts.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for test in &self.tests {
            let status = if test.status == TestStatus::Failed { "FAILED" } else { test.status.name() };
            text += &format!("{status} {}: {}\n{}", test.file.display(), escaped(&test.name), test.failure());
        }
        for Uncovered { file, line, kind, name, .. } in self.uncovered.iter().flatten() {
            let name = name.as_ref().map(|name| format!(" {}", escaped(name))).unwrap_or_default();
            text += &format!("uncovered {}:{line}: {kind}{name}\n", file.display());
        }
        let failed = failures(&self.tests);
        text + &format!("{} passed, {failed} failed\n", self.tests.len() - failed)
    }

    /// One line of JSON.
    pub fn json(&self) -> String {
        let tests = self.tests.iter().map(|test| {
            object(&[
                ("file", text(test.file.display())),
                ("name", text(&test.name)),
                ("status", text(test.status.name())),
                ("differences", array(test.differences.iter().map(Difference::json))),
            ])
        });
        let point = |point: &Uncovered| {
            let name = point.name.as_ref().map_or_else(null, text);
            object(&[
                ("file", text(point.file.display())),
                ("line", point.line.to_string()),
                ("kind", text(point.kind)),
                ("name", name),
            ])
        };
        let failed = failures(&self.tests);
        let all = [
            ("passed", (self.tests.len() - failed).to_string()),
            ("failed", failed.to_string()),
            ("tests", array(tests)),
            (
                "uncovered",
                self.uncovered.as_ref().map_or_else(null, |points| array(points.iter().map(point))),
            ),
        ];
        object(&all) + "\n"
    }

    /// A `testsuite` for each file, and a `testcase` for each test.
    pub fn junit(&self) -> String {
        let counts =
            |tests: &[TestResult]| format!("tests=\"{}\" failures=\"{}\"", tests.len(), failures(tests));
        let mut xml =
            format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n", counts(&self.tests));
        for tests in self.tests.chunk_by(|one, next| one.file == next.file) {
            let file = attribute(&tests[0].file.to_string_lossy());
            xml += &format!("  <testsuite name=\"{file}\" {}>\n", counts(tests));
            for test in tests {
                xml += &format!("    <testcase name=\"{}\" classname=\"{file}\"", attribute(&test.name));
                let lines = test.failure();
                xml += &match lines.lines().next() {
                    None => "/>\n".to_owned(),
                    Some(first) => format!(
                        ">\n      <failure message=\"{}\">{}</failure>\n    </testcase>\n",
                        attribute(first.trim_start()),
                        content(&lines)
                    ),
                };
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }
}

fn failures(tests: &[TestResult]) -> usize {
    tests.iter().filter(|test| test.status == TestStatus::Failed).count()
}

impl TestStatus {
    fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Updated => "updated",
        }
    }
}

impl TestResult {
    /// An indented line for each difference, if it has failed.
    fn failure(&self) -> String {
        let differences = self.differences.iter().filter(|_| self.status == TestStatus::Failed);
        differences.map(|difference| format!("  {}\n", escaped(&difference.to_string()))).collect()
    }
}

impl Display for Difference {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cell { node, row, column, expected, actual } => {
                write!(
                    out,
                    "{node}, row {row}, {column}: expected {}, got {}",
                    shown(expected),
                    shown(actual)
                )
            }
            Self::Missing { node, row } => write!(out, "{node}: missing row {}", shown_row(row)),
            Self::Extra { node, row } => write!(out, "{node}: extra row {}", shown_row(row)),
            Self::Run { expected, error } => {
                match expected {
                    Value::Bool(false) => out.write_str("run: expected success, got "),
                    Value::Bool(true) => out.write_str("run: expected a failure, got "),
                    code => write!(out, "run: expected {code}, got "),
                }?;
                match error {
                    None => out.write_str("success"),
                    Some(error) => {
                        let lines = Vec::from_iter(error.message.lines().map(str::trim));
                        write!(out, "{}: {}", error.code.unwrap_or("a failure"), lines.join("; "))
                    }
                }
            }
        }
    }
}

impl Difference {
    fn json(&self) -> String {
        let whole = |row| json_line(row).trim_end().to_owned();
        let (kind, node, row, column, expected, actual) = match self {
            Self::Cell { node, row, column, expected, actual } => {
                ("cell", text(node), row.to_string(), text(column), json(expected), json(actual))
            }
            Self::Missing { node, row } => ("missing", text(node), null(), null(), whole(row), null()),
            Self::Extra { node, row } => ("extra", text(node), null(), null(), null(), whole(row)),
            Self::Run { expected, error } => {
                let ending = match error {
                    Some(RunError { code: Some(code), .. }) => text(code),
                    _ => error.is_some().to_string(),
                };
                ("run", null(), null(), null(), json(expected), ending)
            }
        };
        object(&[
            ("kind", text(kind)),
            ("node", node),
            ("row", row),
            ("column", column),
            ("expected", expected),
            ("actual", actual),
        ])
    }
}

// Values are spelt as a JSON sink spells them, so the JSON around them is put together from texts.

fn object(members: &[(&str, String)]) -> String {
    format!(
        "{{{}}}",
        Vec::from_iter(members.iter().map(|(key, value)| format!("\"{key}\":{value}"))).join(",")
    )
}

fn array(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(","))
}

fn text(text: impl Display) -> String {
    json(&text.to_string().into())
}

fn null() -> String {
    json(&Value::Null)
}

/// `text`, which has no control character but line feeds, as the content of an XML element.
fn content(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn attribute(text: &str) -> String {
    content(&escaped(text)).replace('"', "&quot;")
}
