use super::*;

/// The tree on one line, with `|` between the parts of a value.
fn shown(value: &Value) -> String {
    let part = |part: &Part| match &part.kind {
        PartKind::Text(scalar) => scalar.text.to_string(),
        PartKind::Space(text) => text.to_string(),
        PartKind::Substitution { name, optional } => format!("<{}{name}>", if *optional { "?" } else { "" }),
        PartKind::Object(entries) => {
            let entry = |entry: &Entry| {
                format!("{}{}{}", entry.key.text, if entry.appends { "+=" } else { "=" }, shown(&entry.value))
            };
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(";"))
        }
        PartKind::List(items) => format!("[{}]", items.iter().map(shown).collect::<Vec<_>>().join(";")),
        PartKind::Broken => "!".to_owned(),
    };
    value.parts.iter().map(part).collect::<Vec<_>>().join("|")
}

#[test]
fn standard_spellings_parse() {
    for (text, expected) in [
        ("", "{}"),
        ("# note\n{ \"a\": 1, b = [x, y,], } // note", "{a=1;b=[x;y]}"),
        ("a.b { c: d }\r\na.b\n{}\n", "{a.b={c=d};a.b={}}"),
        ("two words = north  yard # note", "{two words=north|  |yard}"),
        ("a = ${x}\"/y\" ${?z}\na += 1e+5", "{a=<x>|/y| |<?z>;a+=1e+5}"),
        ("a = \"\"\"x\\n \"y\"\"\"\"", "{a=x\\n \"y\"}"),
        (r#"a = "\u00e9\ud83d\ude00\t\/""#, "{a=é😀\t/}"),
        ("a =\n  [1\n 2\n, 3] [4]", "{a=[1;2;3]| |[4]}"),
        ("a = x/y//z\ninclude = array<int>", "{a=x/y;include=array<int>}"),
    ] {
        let tree = parse(text);
        assert_eq!(
            (shown(&tree.root), tree.errors, tree.balanced),
            (expected.to_owned(), vec![], true),
            "{text}"
        );
    }
}

#[test]
fn each_mistake_is_reported_once_and_the_rest_is_kept() {
    for (text, at, message, expected) in [
        ("a = x:y:z\nb = 1", ":", "unquoted", "{a=!|!|!|!|!;b=1}"),
        ("a\nb = 1", "a", "has no value", "{a=!;b=1}"),
        ("a =\nb = 1", "a", "has no value", "{a=!;b=1}"),
        ("a = \"x\nb = 1", "\"x", "not closed", "{a=!;b=1}"),
        ("a = \"\\d\"\nb = 1", "\\d", "escape", "{a=!;b=1}"),
        ("a = ${x:1}", "${x:1}", "between quotes", "{a=!}"),
        ("a = [1,,2]", ",", "comma", "{a=[1;2]}"),
        ("include \"x.conf\"\nb = 1", "include", "unsupported", "{b=1}"),
        ("a { b { c = 1 }", "{", "never closed", "{a={b={c=1}}}"),
        ("a = 1 }", "}", "closes nothing", "{a=1}"),
        ("a {} b {}", "b", "joined", "{a={}| |!| |{}}"),
    ] {
        let tree = parse(text);
        let [error] = &tree.errors[..] else { panic!("{text}: {:?}", tree.errors) };
        assert_eq!((&text[error.span.range()], shown(&tree.root)), (at, expected.to_owned()), "{text}");
        assert!(error.message.contains(message), "{text}: {}", error.message);
    }
}

#[test]
fn any_text_gives_a_tree_and_errors_within_it() {
    let pieces = [
        "{", "}", "[", "]", "\"", "\"\"\"", "${", "=", "+=", ",", "\n", " ", "a", "é", "\\", "#", "\\u",
        "1e+",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let text: String = (0..rng.usize(..14)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        for error in parse(&text).errors {
            assert!(
                !error.message.is_empty() && text.get(error.span.range()).is_some(),
                "{text:?}: {error:?}"
            );
        }
    }
}

#[test]
fn spelt_text_reads_back() {
    for text in ["plain", "two words", "", "a\"b\\c\n", "a//b"] {
        assert_eq!(shown(&parse_value(&spell(text)).root), text);
    }
}

#[test]
fn deep_nesting_is_refused() {
    assert!(parse(&"a{".repeat(100_000)).errors[0].message.contains("limit"));
    assert_eq!(parse(&("a{".repeat(200) + &"}".repeat(200))).errors, []);
}
