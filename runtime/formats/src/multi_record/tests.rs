use clinker_plan::source::*;

use crate::testing::{self, check, laid_out};

fn records(discriminator: Discriminator) -> Option<MultiRecord> {
    let record = |id: &str, tag: &str, columns, count| RecordType {
        id: id.into(),
        tag: tag.into(),
        columns: laid_out(columns, &[1, 2]),
        count,
    };
    let types = vec![
        record("haul", "H", "k:string kg:int", None),
        record("trip", "T", "k:string boat:string", None),
        record("end", "Z", "k:string n:int", Some(1)),
    ];
    Some(MultiRecord { discriminator, types })
}

fn source(format: ReadFormat) -> Source {
    testing::source(format, "record_type:string k:string kg:int? boat:string? n:int?")
}

const HAUL: &str = "record_type='haul' k='H' kg=12 boat=null n=null";
const TRIP: &str = "record_type='trip' k='T' kg=null boat='' n=null";

#[test]
#[rustfmt::skip]
fn csv() {
    let source = source(ReadFormat::Csv { options: CsvOptions::default(), records: records(Discriminator::Cell(0)) });
    check(&source, "\nheader\n H ,\" 12\", \n , \nT\nH,\nH,\"1\"x\nZ,4\n", &[
        HAUL, TRIP, "!kg line 6: k='H' kg=''", "!malformed line 7",
    ]);
    check(&source, "h\nH,12\nQ,1\n", &[HAUL, "!stop line 3: no record type has the tag `Q`"]);
    check(&source, "h\nH,12,x\nZ,1", &["!stop line 2: cell 3 holds `x`"]);
    check(&source, "h\nH,12\nZ,2", &[HAUL, "!stop line 3: in the trailer `end`, `n` counts 2 records, but the file has 1"]);
    check(&source, "h\nZ,0\nH,12", &["!stop line 3: a record follows the trailer"]);
    check(&source, "h\nH,12", &[HAUL, "!stop line 2: the file ends without its trailer"]);
    check(&source, "", &[]);
}

#[test]
fn fixed_width() {
    let records = records(Discriminator::Bytes { start: 0, end: 1 });
    for (separator, input) in
        [(LineSeparator::Lf, "H12\r\n\nT\rZ02\n"), (LineSeparator::None, "H12   T  Z02")]
    {
        check(
            &source(ReadFormat::FixedWidth {
                options: FixedWidthOptions { separator, has_filler: false },
                records: records.clone(),
            }),
            input,
            &[HAUL, TRIP],
        );
    }
}
