use super::*;

#[test]
fn patterns_replace_as_in_java() {
    for (pattern, with, text, expected) in [
        ("b*", "-", "abc", "-a--c-"),
        (r"(\w)(\d)", r"$2$10\$", "a1 é٣", "1a0$ é٣"),
        (r"(?<n>\p{Upper})", "<${n}>", "aBÉ", "a<B>É"),
        (r"(?<=[a-z])(?=[A-Z])", "_", "unitCost", "unit_Cost"),
        (r"\Q.*\E|\<|\011|[\h\]]", "#", "a.*<\t ]", "a#####"),
        (r"[^\W_]++", "x", "ab_c", "x_x"),
        (".", "x", "a\r\n\u{85}\u{2028}", "x\r\n\u{85}\u{2028}"),
        ("(?d).", "x", "a\r\n", "xx\n"),
        ("(?s:.).", "x", "\r\na", "\rx"),
        ("$", "x", "a\nb\r\n", "a\nbx\r\nx"),
        (r"\Z", "x", "a\n\n", "a\nx\nx"),
        ("(?m)$", "x", "a\r\nb\rc", "ax\r\nbx\rcx"),
        ("(?m)^", "x", "a\r\nb\rc\n", "xa\r\nxb\rxc\n"),
        ("(?i)é|k|[^a-cÉK\u{212a}]", "x", "éÉKB\u{212a}d", "xÉxB\u{212a}x"),
        ("(?iu)é", "x", "éÉ", "xx"),
        ("((?i)a)a", "x", "AAa", "Ax"),
        ("(?x) a [b c] # d", "x", "ac a ", "x a "),
        (r"(?U:\w)\w", "x", "éé éa", "éé x"),
        (r"[+--]|[a-c&&[^b]]|\uD83D\uDE00", "x", ",abc😀", "xxbxx"),
    ] {
        let (pattern, mut out) = (JavaRegex::new(pattern).unwrap(), String::new());
        pattern.replace(text, &pattern.replacement(with).unwrap(), usize::MAX, &mut out, usize::MAX).unwrap();
        assert_eq!(out, expected);
    }
    assert!(
        ["$2", "$", "${x}", "\\"]
            .iter()
            .all(|with| JavaRegex::new("(a)").unwrap().replacement(with).is_err())
    );
}

#[test]
fn patterns_split_as_in_java() {
    for (pattern, most, text, expected) in
        [("-", 2, "a-b-c", "a|b-c"), ("", 3, "abcd", "a|b|cd"), (",+", 9, ",a,,", "|a|")]
    {
        let mut parts = Vec::new();
        JavaRegex::new(pattern).unwrap().split(text, most, |part| parts.push(part)).unwrap();
        assert_eq!(parts.join("|"), expected);
    }
}
