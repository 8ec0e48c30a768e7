use serde_yaml::Value;

use super::*;

/// The tree with every scalar as its text.
fn plain(items: &[Item], index: usize) -> Value {
    match &items[index] {
        Item::Scalar(scalar) => Value::String(scalar.text.to_string()),
        Item::List(_) => children(items, index).map(|child| plain(items, child)).collect(),
        Item::Map(_) => Value::Mapping(
            entries(items, index).map(|(key, value)| (plain(items, key), plain(items, value))).collect(),
        ),
    }
}

#[test]
fn the_tree_is_the_one_that_serde_yaml_reads() {
    for text in [
        "a: b\nc:\n  - d\n  - { e: f, g: [h, i] }\n",
        "a: |\r\n  x\r\n  y\r\nb: >-\r\n  p\r\n  q\r\n",
        "base: &b { x: one, y: two }\nuse: { <<: *b, y: three }\nagain: *b\n",
        "a: &a { x: p }\nb: &b { x: q, y: r }\nc:\n  z: s\n  <<: [*a, *b]\n",
        "a: \"t\\tu\\u00e9\"\nb: 'it''s'\nc: ${HOME}/x\n",
    ] {
        let mut expected: Value = serde_yaml::from_str(text).unwrap();
        expected.apply_merge().unwrap();
        let tree = parse(text);
        assert_eq!((plain(&tree.items, 0), tree.errors), (expected, Vec::new()), "{text}");
    }
}

#[test]
fn a_placeholder_is_text_inside_a_flow_collection() {
    let text = "{ path: ${DIR}/a.csv, é: ${N:-1, #2: [3]}, last: z }";
    let tree = parse(text);
    let texts: Vec<&str> = tree.spans[1..].iter().map(|span| &text[span.range()]).collect();
    assert_eq!(texts, ["path", "${DIR}/a.csv", "é", "${N:-1, #2: [3]}", "last", "z"]);
    assert_eq!(plain(&tree.items, 4), "${N:-1, #2: [3]}");
}

#[test]
fn a_word_of_a_value_is_found_in_the_file_in_every_style() {
    for text in [
        "k: a b\n  c WORD d",
        "k: 'it''s  WORD'",
        "k: \"\\\"\\u00e9\\n \\\n   é WORD\"",
        "k: |\r\n  a\r\n\r\n    b WORD\r\nz: 1",
        "k: >\n   a\n   b\n\n   WORD\n",
    ] {
        let tree = parse(text);
        let Item::Scalar(scalar) = &tree.items[2] else { panic!("{text}") };
        let start = scalar.text.find("WORD").unwrap();
        let found = ScalarOffsets::new(scalar, tree.spans[2], text).in_file(Span::new(start, start + 4));
        assert_eq!(&text[found.range()], "WORD", "{text}");
    }
}

#[test]
fn mistakes_are_named() {
    let levels =
        (1..9).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    let bomb = "a0: &a0 x\n".to_owned() + &levels.collect::<String>();
    for (text, said) in [
        ("a: 1\nb: 2\na: 3\n", "given twice"),
        ("a:\n\tb: 1\n", "tab"),
        ("a: “x: y”\n", "curly quote"),
        ("```yaml\na: 1\n```\n", "Markdown fence"),
        ("a: 1\n---\nb: 2\n", "more than one"),
        ("a: &x [*x]\n", "its own anchor"),
        ("a: { <<: 1 }", "takes a map"),
        ("path: {stem}: x", "YAML"),
        ("a: b\n\tc: 1\n", "there is a tab here"),
        ("glob: *.csv\n", "`glob: '*.csv'`"),
        ("path: {source_file}.csv\n", "`path: '{source_file}.csv'`"),
        ("cxl: emit m = {a: 1}\n", "`cxl: 'emit m = {a: 1}'`"),
        ("path: \"C:\\data\"\n", "a backslash starts an escape"),
        (&"- ".repeat(300), "256 levels"),
        (&"[".repeat(300), "256 levels"),
        (&bomb, "100,000"),
    ] {
        assert!(format!("{:?}", parse(text).errors).contains(said), "{text}: {:?}", parse(text).errors);
    }
}

#[test]
fn reparsing_one_item_gives_the_tree_of_a_whole_parse() {
    let indented = "a: 1\nnodes:\n  - b: |\n      é\n\n    c: ${D:-[e]}\n  # f\n  - { g: [h], i: }\n  - j:\n  - 'k'\n  - l\nz: 2\n";
    let insertions: Vec<_> = "-,- ,\n,\r,\r\n,\n  - ,\n- ,\nz: ,\n...\n,\n---\n, ,\t,:,: ,? ,',\",[,],{,},#,|,>+,!t ,&m ,*m,${,é,x,,".split(',').collect();
    let (mut random, mut patched) = (fastrand::Rng::with_seed(1), 0);
    for original in [indented.to_owned(), indented.replace("\n  ", "\n"), indented.replace('\n', "\r\n")] {
        let mut old = original.clone();
        for _ in 0..4000 {
            let start = old.floor_char_boundary(random.usize(..old.len()));
            let end = old.floor_char_boundary(start + random.usize(..3));
            let text = [&old[..start], insertions[random.usize(..insertions.len())], &old[end..]].concat();
            let whole = parse(&text);
            if let Some(tree) = reparse::patched(&old, &parse(&old), &text) {
                assert_eq!(tree, whole, "{old:?} to {text:?}");
                patched += 1;
            }
            old = if whole.errors.is_empty() && random.u8(..8) > 0 { text } else { original.clone() };
        }
    }
    assert!(patched > 1000, "{patched}");
}
