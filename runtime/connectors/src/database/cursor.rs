//! A source that reads only its new rows: those from the stored value of its cursor up to the greatest value now, less
//! the ones at the stored value that it has seen.
//!
//! The database makes every comparison, so the column's type and collation count as they do in its own queries.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use clinker_engine::database::{CursorPosition, CursorValue};
use clinker_plan::Type;
use clinker_plan::database::{DatabaseSource, Engine};
use clinker_plan::source::SourceColumn;
use clinker_semantics::encoding::push_hex;
use foldhash::HashMap;

use super::dialect::{self, joined};
use super::fetch::{Selected, exact_form};
use super::gather::utc_text;
use super::iso::Moment;
use super::session::{DbResult, Field, Form, ResultColumn, Session, first_field};

/// What a source with a cursor has to read.
pub enum Survey {
    Nothing,
    New(Box<NewRows>),
    /// A row has no value in the cursor, so no run could tell whether it is new.
    NullCursor,
    /// The greatest value is not of the cursor's type. If it were stored, no later row would be new.
    StrayCursor,
}

/// The statement that gives a source's new rows, and what is needed to drop those that it has seen.
pub struct NewRows {
    /// Its columns are [`FLAGS`], the declared ones, and any others that the stored hashes were made from.
    sql: String,
    /// The declared columns, as they are fetched.
    pub declared: Vec<ResultColumn>,
    width: usize,
    /// The columns, counted from the first declared one, that the stored hashes were made from.
    hashed_before: Vec<usize>,
    /// How often each row at the stored value has been read.
    seen: HashMap<u128, usize>,
    /// Where the cursor will stand, but for its rows.
    next: CursorPosition,
    pub reached: Arc<OnceLock<CursorPosition>>,
    pub warning: Option<String>,
}

/// Two columns, which say whether a row has the stored value, and whether it has the greatest.
const FLAGS: usize = 2;

/// Finds out what is new in `source` since `loaded`.
pub fn survey(
    session: &mut dyn Session,
    source: &DatabaseSource,
    columns: &[SourceColumn],
    loaded: Option<CursorPosition>,
) -> DbResult<Survey> {
    let (engine, selected) = (session.engine(), Selected::of(session, source)?);
    let SourceColumn { input, conversion, .. } =
        &columns[source.cursor.expect("the source is incremental").index()];
    let cursor = Cursor { engine, column: &selected.columns[selected.place(input)?] };
    let (rows, order) = selected.for_further_condition(source, engine)?;
    let places = columns.iter().map(|column| selected.place(&column.input)).collect::<DbResult<Vec<_>>>()?;
    if first_field(session, &format!("SELECT 1 {rows} {} IS NULL LIMIT 1", cursor.name()))?.is_some() {
        return Ok(Survey::NullCursor);
    }
    let stored = loaded.as_ref().map(|loaded| &loaded.value);
    let Some((greatest, is_stored)) = cursor.greatest(session, &rows, stored)? else {
        return Ok(Survey::Nothing);
    };
    if is_stray(&greatest, conversion.ty) {
        return Ok(Survey::StrayCursor);
    }

    let declared = selected.fetched_columns(columns, &places);
    let (mut fetched, mut hashed_before, mut warning) = (declared.clone(), Vec::new(), None);
    for name in loaded.iter().flat_map(|loaded| &loaded.hashed) {
        let Ok(place) = selected.place(name) else {
            warning = Some(format!(
                "its column `{name}` is gone, so the rows that were read at the cursor's last value are known only by \
                 their count"
            ));
            hashed_before.clear();
            break;
        };
        hashed_before.push(places.iter().position(|&own| own == place).unwrap_or_else(|| {
            fetched.push(selected.columns[place].clone());
            fetched.len() - 1
        }));
    }
    let mut seen = HashMap::default();
    for &hash in loaded.iter().flat_map(|loaded| &loaded.rows) {
        *seen.entry(if warning.is_some() { HeldRow::default().hash([]) } else { hash }).or_default() += 1;
    }
    let list = joined(&fetched, ", ", |column| {
        let name = dialect::name(engine, &column.name);
        exact_form(column, &name).unwrap_or(name)
    });
    let (operand, hashed) =
        (cursor.operand(), columns.iter().map(|column| column.input.to_string()).collect());
    let sql = format!(
        "SELECT {}, {}, {list} {rows} {} AND {operand} <= {}{order}",
        cursor.flag(&operand, stored),
        cursor.flag(&operand, Some(&greatest)),
        cursor.at_least(stored),
        cursor.literal(&greatest)
    );
    let next = CursorPosition { column: input.to_string(), value: greatest, hashed, rows: Vec::new() };
    let new = NewRows {
        sql,
        declared,
        width: fetched.len(),
        hashed_before,
        seen,
        next,
        reached: Arc::default(),
        warning,
    };
    // While the greatest value is the stored one, only the rows themselves can tell.
    let is_new = !is_stored || new.scan(session, &mut |_, _| false)?.is_none();
    Ok(if is_new { Survey::New(Box::new(new)) } else { Survey::Nothing })
}

/// Whether `value` cannot be of type `ty`. SQLite sorts any text after every number, and a word sorts after every date.
fn is_stray(value: &CursorValue, ty: Type) -> bool {
    let text = value.text().trim();
    match (value, ty) {
        (_, Type::String) => false,
        (CursorValue::Bytes(_), _) => true,
        (_, Type::Int | Type::Decimal(_)) => !text.parse().is_ok_and(f64::is_finite),
        _ => !text.contains(|letter: char| letter.is_ascii_digit()),
    }
}

impl NewRows {
    /// Shows `visit` each declared field of each new row, for as long as it returns true.
    pub fn fetch(
        self,
        session: &mut dyn Session,
        visit: &mut dyn FnMut(usize, Field<'_>) -> bool,
    ) -> DbResult<()> {
        if let Some(mut rows) = self.scan(session, visit)? {
            rows.sort_unstable();
            self.reached.get_or_init(|| CursorPosition { rows, ..self.next });
        }
        Ok(())
    }

    /// Returns the hashes of the rows at the greatest value, unless `visit` has ended the scan.
    fn scan(
        &self,
        session: &mut dyn Session,
        visit: &mut dyn FnMut(usize, Field<'_>) -> bool,
    ) -> DbResult<Option<Vec<u128>>> {
        let (mut seen, mut hashes, mut goes_on) = (self.seen.clone(), Vec::new(), true);
        let (mut flags, mut held, declared) = ([false; FLAGS], HeldRow::default(), self.declared.len());
        session.fetch(&self.sql, &mut |place, field| {
            let Some(column) = place.checked_sub(FLAGS) else {
                flags[place] = matches!(field, Field::Int(1) | Field::Text(b"1"));
                return true;
            };
            let [is_stored, is_greatest] = flags;
            if !is_stored && !is_greatest {
                goes_on = column >= declared || visit(column, field);
                return goes_on;
            }
            held.set(column, field);
            if column + 1 == self.width {
                hashes.extend(is_greatest.then(|| held.hash(0..declared)));
                let count =
                    is_stored.then(|| seen.get_mut(&held.hash(self.hashed_before.iter().copied()))).flatten();
                match count.filter(|count| **count > 0) {
                    Some(count) => *count -= 1,
                    None => goes_on = (0..declared).all(|column| visit(column, held.field(column))),
                }
            }
            goes_on
        })?;
        Ok(goes_on.then_some(hashes))
    }
}

/// The fields of one row, kept until it is known whether it is new.
#[derive(Default)]
struct HeldRow {
    /// For each field its kind, its length and its bytes. Stored hashes are made from this form, so it cannot change.
    bytes: Vec<u8>,
    fields: Vec<Range<usize>>,
}

impl HeldRow {
    fn set(&mut self, column: usize, field: Field<'_>) {
        if column == 0 {
            self.bytes.clear();
            self.fields.clear();
        }
        let (kind, content): (u8, &[u8]) = match field {
            Field::Null => (b'n', &[]),
            Field::Int(value) => (b'i', &value.to_le_bytes()),
            Field::Float(value) => (b'f', &value.to_le_bytes()),
            Field::Text(bytes) => (b't', bytes),
            Field::Binary(bytes) => (b'b', bytes),
        };
        let start = self.bytes.len();
        self.bytes.push(kind);
        self.bytes.extend((content.len() as u64).to_le_bytes());
        self.bytes.extend_from_slice(content);
        self.fields.push(start..self.bytes.len());
    }

    fn field(&self, column: usize) -> Field<'_> {
        let (head, content) = self.bytes[self.fields[column].clone()].split_at(1 + size_of::<u64>());
        match (head[0], content.try_into()) {
            (b'n', _) => Field::Null,
            (b'i', Ok(bytes)) => Field::Int(i64::from_le_bytes(bytes)),
            (b'f', Ok(bytes)) => Field::Float(f64::from_le_bytes(bytes)),
            (b't', _) => Field::Text(content),
            _ => Field::Binary(content),
        }
    }

    fn hash(&self, columns: impl IntoIterator<Item = usize>) -> u128 {
        let mut hasher = blake3::Hasher::new();
        columns.into_iter().for_each(|column| _ = hasher.update(&self.bytes[self.fields[column].clone()]));
        u128::from_le_bytes(*hasher.finalize().as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }
}

/// The SQL that compares the cursor column with its values.
struct Cursor<'a> {
    engine: Engine,
    column: &'a ResultColumn,
}

impl Cursor<'_> {
    fn name(&self) -> String {
        dialect::name(self.engine, &self.column.name)
    }

    /// The column in a form that equals its own printed value, which a MySQL float or local time need not.
    fn operand(&self) -> String {
        exact_form(self.column, &self.name())
            .filter(|_| self.engine == Engine::MySql)
            .unwrap_or_else(|| self.name())
    }

    /// 1 if `operand` is `value`, and otherwise 0.
    fn flag(&self, operand: &str, value: Option<&CursorValue>) -> String {
        value.map_or("0".to_owned(), |value| {
            format!("CASE WHEN {operand} = {} THEN 1 ELSE 0 END", self.literal(value))
        })
    }

    fn at_least(&self, value: Option<&CursorValue>) -> String {
        let Some(literal) = value.map(|value| self.literal(value)) else {
            return format!("{} IS NOT NULL", self.name());
        };
        let test = format!("{} >= {literal}", self.operand());
        match self.column.form {
            // No index serves the exact test. This one holds wherever that does, in any time zone.
            Form::LocalInstant => {
                format!("{test} AND {} >= FROM_UNIXTIME({literal}) - INTERVAL 1 DAY", self.name())
            }
            _ => test,
        }
    }

    /// The greatest value of `rows` from `stored` on, if there is one, and whether it equals `stored`.
    fn greatest(
        &self,
        session: &mut dyn Session,
        rows: &str,
        stored: Option<&CursorValue>,
    ) -> DbResult<Option<(CursorValue, bool)>> {
        let (operand, rows) = (self.operand(), format!("{rows} {}", self.at_least(stored)));
        let top = match self.engine {
            // Its `ORDER BY` puts an enum in another order than its comparisons do.
            Engine::MySql => format!("SELECT MAX({operand}) AS clinker_value {rows}"),
            Engine::Sqlite | Engine::Postgres => {
                format!("SELECT {operand} AS clinker_value {rows} ORDER BY 1 DESC LIMIT 1")
            }
        };
        let printed = if self.engine == Engine::Postgres { "clinker_value::text" } else { "clinker_value" };
        let (mut value, mut is_stored) = (Ok(None), false);
        let sql =
            format!("SELECT {printed}, {} FROM ({top}) AS clinker_top", self.flag("clinker_value", stored));
        session.fetch(&sql, &mut |place, field| {
            match place {
                0 => value = self.value(field),
                _ => is_stored = matches!(field, Field::Int(1) | Field::Text(b"1")),
            }
            true
        })?;
        Ok(value?.map(|value| (value, is_stored)))
    }

    fn value(&self, field: Field<'_>) -> DbResult<Option<CursorValue>> {
        let text = |bytes: &[u8]| {
            String::from_utf8(bytes.to_vec())
                .map_err(|_| format!("the greatest `{}` is not valid UTF-8", self.column.name))
        };
        // MySQL compares a number with a text as a double.
        let ty = self.column.ty.ty;
        let is_number = self.engine == Engine::MySql && (ty.is_number() || ty == Type::Bool);
        Ok(Some(match field {
            Field::Null => return Ok(None),
            Field::Int(value) => CursorValue::Number(value.to_string()),
            Field::Float(value) => CursorValue::Number(format!("{value:?}").replace("inf", "9e999")),
            Field::Text(seconds) if self.column.form == Form::LocalInstant => {
                CursorValue::Text(text(utc_text(seconds, &mut Vec::new()))?)
            }
            Field::Text(digits) if is_number => CursorValue::Number(text(digits)?),
            Field::Text(bytes) => CursorValue::Text(text(bytes)?),
            Field::Binary(bytes) => {
                let mut digits = Vec::new();
                push_hex(&mut digits, bytes);
                CursorValue::Bytes(text(&digits)?)
            }
        }))
    }

    /// Whatever a state holds, it stays one value.
    fn literal(&self, value: &CursorValue) -> String {
        let is_made_of = |allowed: &str| {
            value.text().chars().all(|digit| digit.is_ascii_digit() || allowed.contains(digit))
        };
        match value {
            _ if self.column.form == Form::LocalInstant => {
                let instant =
                    Moment::parse(value.text()).map(|moment| moment.utc().and_utc()).unwrap_or_default();
                format!("{}.{:06}", instant.timestamp(), instant.timestamp_subsec_micros())
            }
            CursorValue::Number(digits) if is_made_of("+-.eE") && digits.parse::<f64>().is_ok() => {
                digits.clone()
            }
            CursorValue::Bytes(digits) if is_made_of("abcdefABCDEF") => format!("X'{digits}'"),
            other => dialect::text_literal(self.engine, other.text()),
        }
    }
}
