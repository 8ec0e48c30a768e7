//! Comparisons of output that may differ from run to run in known ways.

use regex::Regex;

/// Blanks what may vary in a dead-letter file. Any other file comes back as it is.
pub fn steady(content: &[u8]) -> Vec<u8> {
    if !content.starts_with(b"_cxl_dlq_") {
        return content.to_vec();
    }
    let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(content);
    let mut records = reader.into_byte_records().map(Result::unwrap);
    let header = records.next().unwrap();
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    writer.write_record(&header).unwrap();
    for record in records {
        let cells =
            record.iter().enumerate().map(|(index, cell)| match header.get(index).unwrap_or_default() {
                b"_cxl_dlq_id" | b"_cxl_dlq_timestamp" | b"_cxl_dlq_error_detail" => b"*",
                b"_cxl_dlq_source_file" => cell.rsplit(|&byte| byte == b'/').next().unwrap(),
                _ => cell,
            });
        writer.write_record(cells).unwrap();
    }
    writer.into_inner().unwrap()
}

/// Whether `name` fits a pattern in which `*` is any text and `?` any character.
pub fn matches_glob(pattern: &str, name: &str) -> bool {
    matches_whole(&regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), name)
}

/// Whether `text` fits a pattern in which `...` is any text. On a line of its own it may be no line at all.
pub fn matches_ellipses(pattern: &str, text: &str) -> bool {
    let line = |line: &str| match line.trim() {
        "..." => r"(?:.*\n)?".to_owned(),
        _ => regex::escape(line).replace(r"\.\.\.", ".*"),
    };
    matches_whole(&pattern.split_inclusive('\n').map(line).collect::<String>(), text)
}

fn matches_whole(expression: &str, text: &str) -> bool {
    Regex::new(&format!(r"(?s)\A{expression}\z")).unwrap().is_match(text)
}

#[test]
fn patterns_match_only_what_they_say() {
    assert!(matches_glob("out/*.js?n", "out/a/b.json"));
    assert!(!matches_glob("*.json", "axjson"));
    assert!(matches_ellipses("a ... b\n...\nc\n", "a 1\n2 b\nc\n"));
    assert!(!matches_ellipses("a\n...\nc\n", "a\nbc\n"));
    assert!(!matches_ellipses("a\n", "a\nb\n"));
}

#[test]
fn only_the_volatile_cells_of_dead_letters_are_blanked() {
    let letters = b"_cxl_dlq_id,_cxl_dlq_source_file,n\n17,in/a.csv,\"1,5\"\n";
    assert_eq!(steady(letters), b"_cxl_dlq_id,_cxl_dlq_source_file,n\n*,a.csv,\"1,5\"\n");
}
