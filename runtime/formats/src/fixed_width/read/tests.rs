use clinker_plan::source::{FixedWidthOptions, LineSeparator, ReadFormat, Source};

use crate::testing::{self, check, laid_out};

fn fixed(separator: LineSeparator) -> Source {
    let columns = laid_out("id:int name:string note:string?", &[2, 3, 2]);
    Source {
        columns,
        ..testing::source(
            ReadFormat::FixedWidth {
                options: FixedWidthOptions { separator, has_filler: false },
                records: None,
            },
            "",
        )
    }
}

#[test]
#[rustfmt::skip]
fn lines() {
    let mut source = fixed(LineSeparator::Lf);
    check(&source, "01é hi more\r\n\r  \n 2\r  abc\n03Bo   \x1a", &[
        "id=1 name='é' note='hi'", "id=2 name='' note=null", "!id line 5: id='' name='abc' note=''",
        "id=3 name='Bo' note=null",
    ]);
    check(&source, "01abc\r02a\n", &["id=1 name='abc' note=null", "!stop line 2: the line has 3 bytes, and ends inside the column `name`"]);
    check(&source, "01abéx\n", &["!stop line 1: a character is cut by the edge of the column `name`"]);
    check(&source, "01abcde02abcde", &["!stop line 1: the file has no line end"]);
    check(&source, b"01\n\xe902\n", &["id=1 name='' note=null", "!stop line 2: these bytes"]);
    (source.text.skip_rows, source.text.encoding) = (Some(2), Some("windows-1252".into()));
    check(&source, b"title\r\n\r01\xe9\xe9\xe9ab\nxx", &["id=1 name='ééé' note='ab'", "!id line 4"]);
    source.text.max_record_bytes = 7;
    check(&source, "a long title\n\n01abcde\r\n02abcdefghijklmnop\n", &["id=1 name='abc' note='de'", "!stop line 4: the record that"]);
}

#[test]
#[rustfmt::skip]
fn unbroken_records() {
    let source = fixed(LineSeparator::None);
    check(&source, "01a\nbde02é   \x1a", &[r"id=1 name='a\nb' note='de'", "id=2 name='é' note=null"]);
    check(&source, "01abcde02", &["id=1 name='abc' note='de'", "!stop line 2: the last record has 2 bytes"]);
    check(&source, "01abcdé2abcde", &["!stop line 1: these bytes"]);
    check(&source, "", &[]);
}
