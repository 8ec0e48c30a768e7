//! YAML folds the lines of a `>` scalar into one, so a comment runs on into the next statement.

use clinker_grammar::Span;
use clinker_grammar::cxl as syntax;
use clinker_grammar::yaml::{Item, ScalarOffsets, Style};

use crate::db;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::lints::{Finding, Lint, Pass, Pipeline};
use crate::model::{Origin, TypedText, VertexId};

pub const LINT: Lint = Lint { code: Code::W924, explanation: EXPLANATION, passes: &[Pass::Pipeline(check)] };

const EXPLANATION: &str = r#"
After `>`, or with no mark at all, YAML joins the lines of a value with spaces. A CXL comment then runs on to the end of
the last of them, and the statements there never run. After `|`, YAML keeps the line breaks.

```diff in=transform
-cxl: >
+cxl: |
   # Refunds have a job of their own.
   filter amount > 0
```
"#;

const KEYWORDS: [&str; 4] = ["emit", "let", "filter", "distinct"];

/// A node's query has only the folded text, so this looks at the file.
fn check(pipeline: &Pipeline<'_>) -> Vec<Finding> {
    let texts =
        pipeline.graph.reports().flat_map(|(id, report)| report.texts.iter().map(move |text| (id, text)));
    let commented = texts.filter(|(_, text)| text.text.contains('#'));
    commented
        .flat_map(|(id, text)| {
            check_text(pipeline, id, text).into_iter().flatten().map(move |own| (Some(id), own))
        })
        .collect()
}

fn check_text(pipeline: &Pipeline<'_>, id: VertexId, text: &TypedText) -> Option<Vec<Diagnostic<Loc>>> {
    let (db, Loc::Item { owner, item, .. }) = (pipeline.db, pipeline.graph[id].place(&text.at)) else {
        return None;
    };
    let Origin { file, item } = pipeline.graph.origin(db, pipeline.unit, &owner, item as usize);
    let (tree, source) = (db::tree(db, file), &db::text(db, file).source.text);
    let (Item::Scalar(scalar), span) = (&tree.items[item as usize], tree.spans[item as usize]) else {
        return None;
    };
    let words = commented_keywords(&scalar.text);
    let offsets = (!words.is_empty()).then(|| ScalarOffsets::new(scalar, span, source))?;
    let starts_line = |word: &Span| {
        let before = source[..offsets.in_file(*word).start as usize].trim_end_matches([' ', '\t']);
        before.ends_with(['\n', '\r'])
    };
    let header = source[..span.start as usize].rfind('>').filter(|_| scalar.style == Style::Block);
    let warn = |word: Span| {
        let keyword = &scalar.text[word.range()];
        let message = format!("YAML joins this line to the comment above it, so this `{keyword}` never runs");
        // Placeholders move the text, and the whole scalar is then the nearest place.
        let at = if *scalar.text == *text.text { text.at.within(word) } else { text.at.clone() };
        let (warning, advice) =
            (Diagnostic::new(LINT.code, at, message), "to keep the line breaks, start the value with");
        match header.map(|start| Loc::Text { file: file.path(db).into(), span: Span::new(start, start + 1) })
        {
            Some(header) => warning.rewrite_at(advice, header, "|"),
            None => warning.help(format!("{advice} `|`")),
        }
    };
    Some(words.into_iter().filter(starts_line).map(warn).collect())
}

/// The words in the comments of `text` that could start a statement.
fn commented_keywords(text: &str) -> Vec<Span> {
    let words = syntax::comments(text).into_iter().flat_map(|comment| {
        let mut start = comment.start as usize;
        text[comment.range()].split(' ').filter_map(move |word| {
            start += word.len() + 1;
            KEYWORDS.contains(&word).then(|| Span::new(start - 1 - word.len(), start - 1))
        })
    });
    words.collect()
}

#[cfg(test)]
mod tests {
    use crate::lints::testing::*;

    #[test]
    fn fires_with_its_fix_and_is_otherwise_quiet() {
        let step = |lines: &str| {
            let lines = lines.replace('\n', "\n        ");
            format!(
                "\n  - {{ type: sink, name: out, config: {{ type: console }} }}\n  - type: transform\n    name: step\n    input: rows\n    config:\n      cxl: {lines}"
            )
        };
        let top = "pipeline: { name: p }";
        pipeline(top, &step(">-\nemit a = 1 # one\nfilter qty > 0"), "W924 filter -> |");
        pipeline(top, &step(">\n# we filter here\n\nfilter qty > 0"), "");
        pipeline(top, &step("|\n# we filter here\nfilter qty > 0"), "");
    }
}
