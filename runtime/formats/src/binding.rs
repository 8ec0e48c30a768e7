//! Binds declared columns to the names in a file's header.

use clinker_columns::error::Result;
use clinker_plan::names::{is_near, normalized};
use clinker_plan::source::SourceColumn;
use clinker_plan::{Name, Type};
use clinker_semantics::text::excerpt;
use foldhash::{HashMap, HashSet};

use super::reader::Reading;

/// A column to look for.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub name: &'a str,
    /// Whether records can be made without it.
    pub optional: bool,
}

/// Which cell of a file's header each declared column reads.
pub struct Binding {
    /// The name of each cell of the header. A second `x` is `x_2`.
    pub names: Vec<Name>,
    /// The cell of each wanted column.
    pub cells: Vec<Option<usize>>,
}

impl<'a> Wanted<'a> {
    pub fn all(columns: &'a [SourceColumn]) -> Vec<Self> {
        columns.iter().map(|column| Self { name: &column.input, optional: may_be_absent(column) }).collect()
    }
}

/// Binds `wanted` to the header on `line`, and stops where the header has two readings: a column could take two
/// cells, or has none while an unread cell nearly has its name. The caller reports a header that does not [`fit`](fits).
pub fn bind_header(
    reading: Reading<'_>,
    line: u64,
    wanted: &[Wanted<'_>],
    header: &[impl AsRef<str>],
) -> Result<Binding> {
    let choose = |cell: &str| choice_of(reading, cell);
    let names = number_repeats(reading, line, wanted, header)?;
    let cells = bind(wanted, &names).map_err(|(column, cells)| {
        let [a, b] = cells.map(|cell| excerpt(&names[cell]));
        let cause = format!("the column `{}` could be the header's `{a}` or its `{b}`", wanted[column].name);
        reading.stop(line, cause).help(format!("to choose the first, {}", choose(&names[cells[0]])))
    })?;
    if fits(wanted, &cells)
        && let Some((column, cell)) = near_miss(wanted, &names, &cells)
    {
        let cause =
            format!("the header has no column `{column}`, but it has `{cell}`, which no column reads");
        let help = format!("if they are the same, {}; if not, declare `{cell}` too", choose(cell));
        return Err(reading.stop(line, cause).code("E126").help(help));
    }
    Ok(Binding { names, cells })
}

/// How to make a column read the input's field `name`.
pub fn choice_of(reading: Reading<'_>, name: &str) -> String {
    reading.advice(
        format!("add `source_name: {name:?}` to the column"),
        format!("call the column `{name}` in the `schema`"),
    )
}

/// The cell of each column: that of its exact name, or else the free one of the same [`normalized`] name. The error
/// is a column, and two cells between which it cannot choose.
pub fn bind(
    wanted: &[Wanted<'_>],
    names: &[impl AsRef<str>],
) -> Result<Vec<Option<usize>>, (usize, [usize; 2])> {
    let names = || names.iter().map(AsRef::as_ref).enumerate();
    let exact: HashMap<&str, usize> = names().map(|(cell, name)| (name, cell)).collect();
    let mut bound: Vec<_> = wanted.iter().map(|column| exact.get(column.name).copied()).collect();
    if bound.iter().all(Option::is_some) {
        return Ok(bound);
    }
    let taken: HashSet<usize> = bound.iter().flatten().copied().collect();
    let mut free: HashMap<String, Vec<usize>> = HashMap::default();
    for (cell, name) in names().filter(|(cell, _)| !taken.contains(cell)) {
        free.entry(normalized(name)).or_default().push(cell);
    }
    let mut chosen: HashMap<&str, usize> = HashMap::default();
    for (index, column) in wanted.iter().enumerate() {
        if bound[index].is_none() {
            match free.remove(&normalized(column.name)).as_deref() {
                Some(&[cell]) => drop(chosen.insert(column.name, cell)),
                Some(&[first, second, ..]) => return Err((index, [first, second])),
                _ => {}
            }
            bound[index] = chosen.get(column.name).copied();
        }
    }
    Ok(bound)
}

/// Whether some column is bound, and every one that is not optional.
pub fn fits(wanted: &[Wanted<'_>], cells: &[Option<usize>]) -> bool {
    let any = wanted.is_empty() || cells.iter().any(Option::is_some);
    any && wanted.iter().zip(cells).all(|(column, cell)| cell.is_some() || column.optional)
}

/// Whether `names` would do as a header.
pub fn names_fit(wanted: &[Wanted<'_>], names: &[impl AsRef<str>]) -> bool {
    bind(wanted, names).is_ok_and(|cells| fits(wanted, &cells))
}

pub fn may_be_absent(column: &SourceColumn) -> bool {
    let nullable = column.conversion.nullable
        || column.multiple
        || matches!(column.conversion.ty, Type::Any | Type::Null);
    column.default.is_some() || (nullable && !column.required)
}

/// An unbound column, and an unread cell that nearly has its name.
fn near_miss<'a>(
    wanted: &[Wanted<'a>],
    names: &'a [Name],
    cells: &[Option<usize>],
) -> Option<(&'a str, &'a str)> {
    let mut unbound = wanted.iter().zip(cells).filter(|(_, cell)| cell.is_none()).peekable();
    unbound.peek()?;
    let read: HashSet<usize> = cells.iter().flatten().copied().collect();
    let unread = names.iter().enumerate().filter(|(cell, _)| !read.contains(cell));
    let unread: Vec<_> = unread.map(|(_, name)| (&**name, normalized(name))).collect();
    unbound.find_map(|(column, _)| {
        let own = normalized(column.name);
        unread.iter().find(|(_, other)| is_near(&own, other)).map(|&(name, _)| (column.name, name))
    })
}

/// A second `x` becomes `x_2`, or the next name that is free.
fn number_repeats(
    reading: Reading<'_>,
    line: u64,
    wanted: &[Wanted<'_>],
    header: &[impl AsRef<str>],
) -> Result<Vec<Name>> {
    let header = || header.iter().map(AsRef::as_ref);
    let mut used: HashSet<Name> = header().map(Name::from).collect();
    let mut next_number: HashMap<&str, usize> = HashMap::default();
    let read = std::cell::LazyCell::new(|| {
        wanted.iter().map(|column| normalized(column.name)).collect::<HashSet<_>>()
    });
    let name_of = header().map(|cell| {
        let Some(number) = next_number.get_mut(cell) else {
            next_number.insert(cell, 2);
            return Ok(cell.into());
        };
        let renamed = loop {
            let candidate: Name = format!("{cell}_{number}").into();
            *number += 1;
            if used.insert(candidate.clone()) {
                break candidate;
            }
        };
        let (shown, shown_renamed) = (excerpt(cell), excerpt(&renamed));
        if read.contains(&normalized(cell)) && !read.contains(&normalized(&renamed)) {
            let cause = format!(
                "the header has `{shown}` more than once, and the schema does not say which it means"
            );
            return Err(reading
                .stop(line, cause)
                .help(format!("the repeat is called `{shown_renamed}`: declare that column too")));
        }
        reading.warn(format_args!("the header repeats `{shown}`; the repeat is called `{shown_renamed}`"));
        Ok(renamed)
    });
    name_of.collect()
}
