//! What each field of the sample has held.

use clinker_columns::batch::Carried;
use clinker_engine::nodes::source::head::Head;
use clinker_plan::{Type, Value};
use indexmap::{IndexMap, IndexSet};

use crate::draft::Column;

/// The fields of the sampled records, by name.
#[derive(Default)]
pub struct Fields {
    fields: IndexMap<String, Field>,
    records: u64,
    /// The texts of a sheet's error cells.
    pub sheet_errors: IndexSet<String>,
}

/// What one field has held in the sample.
#[derive(Default)]
pub struct Field {
    pub texts: IndexSet<String>,
    /// The types of the values that are not text.
    pub others: Vec<Type>,
    /// How many records have a value for it.
    pub records: u64,
    /// Whether one has several.
    pub repeats: bool,
    /// Whether a number is so large that a float may have lost some of its whole digits.
    pub is_huge: bool,
    latest: u64,
}

impl Fields {
    /// The fields that are carried by a source which declares no column.
    pub fn carried(head: Head, is_csv: bool) -> Self {
        let mut fields = Self::default();
        for batch in head.batches {
            if let Carried::Columns(columns) = &batch.carried {
                columns.iter().for_each(|(name, _)| fields.add(name, Value::Null));
            }
            for row in 0..batch.len() {
                let record = batch.carried.fields(row);
                // A CSV reader passes over `,,` once a column is declared that cannot be empty.
                if !is_csv || record.len() == 1 || record.iter().any(|(_, value)| value.as_str() != Some(""))
                {
                    fields.begin_record();
                    record.into_iter().for_each(|(name, value)| fields.add(&name, value));
                }
            }
        }
        // A row of a sheet fails for an error cell or a value with no heading, until its column is declared.
        for record in head.failures.into_iter().filter_map(|failure| failure.record) {
            fields.begin_record();
            for (name, value) in record {
                let error = value.as_str().filter(|text| is_sheet_error(text)).map(str::to_owned);
                fields.add(&name, if error.is_some() { Value::Null } else { value });
                fields.sheet_errors.extend(error);
            }
        }
        fields
    }

    /// The fields that a source with these `columns` has read.
    pub fn declared(head: Head, columns: &[Column]) -> Self {
        let mut fields = Self::default();
        columns.iter().for_each(|column| fields.add(&column.input, Value::Null));
        for (batch, row) in
            head.batches.iter().flat_map(|batch| (0..batch.len()).map(move |row| (batch, row)))
        {
            fields.begin_record();
            for (column, values) in columns.iter().zip(&batch.columns) {
                match values.value(row) {
                    // An empty element among several is no null to the column's type, but a blank.
                    Value::Array(items) => items
                        .iter()
                        .for_each(|item| fields.add(&column.input, item.as_str().unwrap_or("").into())),
                    value => fields.add(&column.input, value),
                }
            }
        }
        fields
    }

    fn begin_record(&mut self) {
        self.records += 1;
    }

    fn add(&mut self, name: &str, value: Value) {
        let place = self
            .fields
            .get_index_of(name)
            .unwrap_or_else(|| self.fields.insert_full(name.to_owned(), Field::default()).0);
        let field = &mut self.fields[place];
        field.is_huge |= match value {
            Value::Float(number) => (9e15..1e38).contains(&number.abs()),
            Value::Numeral(ref digits) => {
                digits.parse().is_ok_and(|number: f64| (9e15..1e38).contains(&number.abs()))
            }
            Value::Int(number) => number.unsigned_abs() > 1 << 53,
            _ => false,
        };
        match value.as_str() {
            _ if value.is_null() => return,
            Some(text) if !field.texts.contains(text) => drop(field.texts.insert(text.to_owned())),
            None if !field.others.contains(&value.ty()) => field.others.push(value.ty()),
            _ => {}
        }
        let is_repeat = std::mem::replace(&mut field.latest, self.records) == self.records;
        field.repeats |= is_repeat;
        field.records += u64::from(!is_repeat);
    }

    /// Notes how a value of the field `name` is shown, such as a code with the zeros that a sheet does not store.
    #[cfg(feature = "xlsx")]
    pub fn add_spelling(&mut self, name: &str, text: String) {
        if let Some(field) = self.fields.get_mut(name) {
            field.texts.insert(text);
        }
    }

    pub fn count(&self) -> usize {
        self.fields.len()
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Field)> {
        self.fields.iter().map(|(name, field)| (name.as_str(), field))
    }
}

/// Whether `text` is a spreadsheet's error, such as `#N/A`, `#DIV/0!` or `#NAME?`.
fn is_sheet_error(text: &str) -> bool {
    text == "#N/A"
        || (text.starts_with('#') && text.ends_with(['!', '?']) && !text.contains(char::is_lowercase))
}
