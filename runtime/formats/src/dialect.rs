//! What the head of a file has settled, of all that its source's options leave open.

use clinker_plan::conversion::Separators;
use clinker_plan::source::{JsonLayout, Origin, ReadFormat, Source};

/// How one file departs from the defaults. The default value departs in nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dialect {
    pub sheet: Option<String>,
    pub delimiter: Option<u8>,
    pub skip_rows: Option<u64>,
    pub record_path: Option<Vec<String>>,
    pub separators: Option<Separators>,
    /// How many empty cells every row of a CSV file has beyond the header's.
    pub surplus_cells: usize,
    /// Whether the lines of a fixed-width file go on beyond their layout.
    pub has_filler: bool,
}

/// A dialect, and the source as it would be if that were declared.
#[derive(Debug)]
pub struct Settled {
    pub dialect: Dialect,
    pub source: Source,
}

impl Dialect {
    /// `source`, with this dialect declared.
    pub fn declared_in(&self, source: &Source) -> Source {
        let mut source = source.clone();
        source.text.skip_rows = self.skip_rows.or(source.text.skip_rows);
        let mut record_types = None;
        if let Origin::Bytes { format, .. } | Origin::Rest { format, .. } = &mut source.origin {
            match (format, self.record_path.clone()) {
                (ReadFormat::Csv { options, records }, _) => {
                    (options.delimiter, options.surplus_cells) =
                        (self.delimiter.or(options.delimiter), self.surplus_cells);
                    record_types = records.as_mut();
                }
                (ReadFormat::FixedWidth { options, records }, _) => {
                    options.has_filler = self.has_filler;
                    record_types = records.as_mut();
                }
                (ReadFormat::Json(layout), Some(path)) => *layout = JsonLayout::Path(path),
                (ReadFormat::Xml(options), Some(path)) => options.record_path = path,
                (ReadFormat::Xlsx(options), _) => options.sheet = self.sheet.clone().or(options.sheet.take()),
                _ => {}
            }
        }
        if let Some(separators) = self.separators {
            let of_types = record_types
                .into_iter()
                .flat_map(|records| &mut records.types)
                .flat_map(|ty| &mut ty.columns);
            let of_columns = source.columns.iter_mut().chain(of_types).map(|column| &mut column.conversion);
            let fields =
                source.documents.sections.iter_mut().flat_map(|section| section.fields.iter_mut().flatten());
            of_columns
                .chain(fields.map(|(_, conversion)| conversion))
                .for_each(|conversion| conversion.separators = separators);
        }
        source
    }

    /// The options that would declare it in `source`, ready to paste. Empty if it needs none.
    pub fn options(&self, source: &Source) -> String {
        let joint = if let Some(ReadFormat::Xml(_)) = source.format() { "/" } else { "." };
        let options = [
            ("sheet", self.sheet.as_ref().map(|sheet| format!("{sheet:?}"))),
            ("delimiter", self.delimiter.map(|delimiter| format!("\"{}\"", delimiter.escape_ascii()))),
            ("skip_rows", self.skip_rows.map(|count| count.to_string())),
            ("record_path", self.record_path.as_ref().map(|path| as_yaml(&path.join(joint)))),
        ];
        let options = options.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let options = options.chain(self.separators.into_iter().flat_map(Separators::options));
        options.map(|(key, value)| format!("`{key}: {value}`")).collect::<Vec<_>>().join(" and ")
    }
}

fn as_yaml(path: &str) -> String {
    let is_plain = path.chars().all(|character| character.is_alphanumeric() || "_./".contains(character));
    if is_plain { path.to_owned() } else { format!("{path:?}") }
}
