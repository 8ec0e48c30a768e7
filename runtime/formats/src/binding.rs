//! Binds declared columns to the names in a file's header.

use clinker_columns::error::{Result, RunError};
use clinker_plan::names::{is_near, normalized};
use clinker_plan::source::{ReadFormat, SourceColumn};
use clinker_plan::{Name, suggest};
use clinker_semantics::text::excerpt;
use foldhash::{HashMap, HashSet};

use super::reader::Reading;

/// A cell with a like name is sought for only this many of the columns that a header lacks.
const MOST_SUGGESTED: usize = 20;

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
        columns.iter().map(|column| Self { name: &column.input, optional: column.may_be_absent() }).collect()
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
    let names = numbered(header);
    check_repeats(reading, line, wanted, header, &names)?;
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

/// How many columns `header` binds, if it fits. One that binds a column twice fits, so that reading it says so.
pub fn fit_of(wanted: &[Wanted<'_>], header: &[impl AsRef<str>]) -> Option<usize> {
    match bind(wanted, &numbered(header)) {
        Ok(cells) => fits(wanted, &cells).then(|| cells.iter().flatten().count()),
        Err(_) => Some(1),
    }
}

/// The error for a header that does not fit, which is `shown` so. `option` is one under which the columns are found.
pub fn unfit(
    reading: Reading<'_>,
    line: u64,
    header: &[String],
    shown: &str,
    option: Option<String>,
) -> RunError {
    let columns = &reading.source.columns;
    let bound = bind(&Wanted::all(columns), header).unwrap_or_else(|_| vec![None; columns.len()]);
    let read: HashSet<usize> = bound.iter().flatten().copied().collect();
    let is_lacking = |(column, cell): &(&SourceColumn, &Option<usize>)| {
        cell.is_none() && (read.is_empty() || !column.may_be_absent())
    };
    let lacking: Vec<_> = columns.iter().zip(&bound).filter(is_lacking).map(|(column, _)| column).collect();
    let has_header_option = reading.source.format() != Some(&ReadFormat::Parquet);
    let rename = || {
        let free = || (0..header.len()).filter(|cell| !read.contains(cell)).map(|cell| header[cell].as_str());
        let near = lacking
            .iter()
            .take(MOST_SUGGESTED)
            .find_map(|column| Some((column, suggest::nearest(&column.input, free())?)));
        let rename = near.map_or_else(
            || {
                "name each column's cell with `source_name`, or give it a nullable type or a `default`"
                    .to_owned()
            },
            |(column, cell)| {
                format!("to read `{}` from `{cell}`, add `source_name: {cell:?}` to the column", column.name)
            },
        );
        let headerless = "; if the file has no header, add `has_header: false` to the source's `options`";
        rename + if read.is_empty() && has_header_option { headerless } else { "" }
    };
    let for_job =
        "call the columns as the header does, or correct `field_delimiter` or `skip_header_row_number`";
    let names: Vec<_> = lacking.iter().map(|column| format!("`{}`", column.input)).collect();
    let holder = if has_header_option { "header" } else { "file" };
    let cause = format!("the {holder} has no column {}; it has `{}`", names.join(", "), excerpt(shown));
    reading.stop(line, cause).code("E126").help(reading.advice(&*option.unwrap_or_else(rename), for_job))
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
    let mut by_hash: HashMap<u64, Vec<usize>> = HashMap::default();
    for (at, (_, name)) in unread.iter().enumerate() {
        neighbourhood(name).for_each(|hash| by_hash.entry(hash).or_default().push(at));
    }
    unbound.find_map(|(column, _)| {
        let own = normalized(column.name);
        let likely = neighbourhood(&own).filter_map(|hash| by_hash.get(&hash)).flatten();
        likely.filter(|&&at| is_near(&own, &unread[at].1)).min().map(|&at| (column.name, unread[at].0))
    })
}

/// A hash of `name`, and of what is left of it without each one of its letters and separators. Two names that are
/// [near](is_near) have one of these in common.
fn neighbourhood(name: &str) -> impl Iterator<Item = u64> {
    const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
    // A polynomial in which the first character has the lowest power. Taking one out lowers the powers of the rest.
    let mut rests = vec![0_u64];
    for character in name.chars().rev() {
        rests.push(rests[rests.len() - 1].wrapping_mul(BASE).wrapping_add(u64::from(character) + 1));
    }
    let (whole, mut start, mut power) = (rests.pop(), 0_u64, 1_u64);
    let shortened = name.chars().zip(rests.into_iter().rev()).filter_map(move |(character, rest)| {
        let hash = start.wrapping_add(rest.wrapping_mul(power));
        start = start.wrapping_add((u64::from(character) + 1).wrapping_mul(power));
        power = power.wrapping_mul(BASE);
        (character.is_alphabetic() || character == '_').then_some(hash)
    });
    shortened.chain(whole)
}

/// The name of each cell. A second `x` becomes `x_2`, or the next name that is free.
fn numbered(header: &[impl AsRef<str>]) -> Vec<Name> {
    let header = || header.iter().map(AsRef::as_ref);
    let mut used: HashSet<Name> = header().map(Name::from).collect();
    let mut next_number: HashMap<&str, usize> = HashMap::default();
    let name_of = header().map(|cell| {
        let Some(number) = next_number.get_mut(cell) else {
            next_number.insert(cell, 2);
            return cell.into();
        };
        loop {
            let candidate: Name = format!("{cell}_{number}").into();
            *number += 1;
            if used.insert(candidate.clone()) {
                return candidate;
            }
        }
    });
    name_of.collect()
}

/// Warns of each cell that has been [`numbered`], and stops if a column reads only the first of its name.
fn check_repeats(
    reading: Reading<'_>,
    line: u64,
    wanted: &[Wanted<'_>],
    header: &[impl AsRef<str>],
    names: &[Name],
) -> Result<()> {
    let read = std::cell::LazyCell::new(|| {
        wanted.iter().map(|column| normalized(column.name)).collect::<HashSet<_>>()
    });
    for (cell, renamed) in
        header.iter().map(AsRef::as_ref).zip(names).filter(|(cell, name)| **cell != ***name)
    {
        let (shown, shown_renamed) = (excerpt(cell), excerpt(renamed));
        if read.contains(&normalized(cell)) && !read.contains(&normalized(renamed)) {
            let cause = format!(
                "the header has `{shown}` more than once, and the schema does not say which it means"
            );
            return Err(reading
                .stop(line, cause)
                .help(format!("the repeat is called `{shown_renamed}`: declare that column too")));
        }
        reading.warn(format_args!("the header repeats `{shown}`; the repeat is called `{shown_renamed}`"));
    }
    Ok(())
}
