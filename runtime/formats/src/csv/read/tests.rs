use fastrand::Rng;

use super::scan::{self, Punctuation};

#[test]
fn every_scanner_finds_what_the_plain_walk_does() {
    let mut rng = Rng::with_seed(2);
    for round in 0..3000 {
        // Well-formed pieces keep whole words on the quick path; the others knock them off it.
        let pieces =
            ["ab", ",", "\n", "\r\n", "\r", "é", ",\"x,y\",", ",\"a\"\"\nb\"\n", ",\"\",", "\"", "\\", " "];
        let usable = if round % 2 == 0 { 9 } else { pieces.len() };
        let text: String = (0..rng.usize(..120)).map(|_| pieces[rng.usize(..usable)]).collect();
        let quote = (round % 7 != 0).then_some(b'"');
        let punctuation = Punctuation {
            delimiter_lead: 0,
            delimiter: b',',
            quote,
            escape: (round % 3 == 0).then_some(b'\\'),
            allows_indent: true,
        };

        let expected = scan::scan_plainly(text.as_bytes(), punctuation);
        assert_eq!(scan::scan(text.as_bytes(), punctuation), expected, "{text:?}");
        assert_eq!(scan::scan_portable(text.as_bytes(), punctuation), expected, "{text:?}");
    }
}
