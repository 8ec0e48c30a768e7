//! The fields that no schema declares, which travel with their record in input order.

use std::sync::Arc;

use clinker_plan::{Name, Value};

use super::{Column, take};

/// Named values, in order.
pub type Fields = Vec<(Name, Value)>;

/// The undeclared fields of a batch's rows.
#[derive(Clone, Debug)]
pub enum Carried {
    /// Every row has these fields, in this order.
    Columns(Vec<(Name, Arc<Column>)>),
    /// Each row has its own. A column for every name would cost rows times names.
    Rows(Vec<Arc<Fields>>),
}

impl Default for Carried {
    fn default() -> Self {
        Self::Columns(Vec::new())
    }
}

impl Carried {
    /// Turns to columns if the rows agree on their names.
    pub fn from_rows(rows: Vec<Fields>) -> Self {
        let Some(first) = rows.first() else { return Self::default() };
        if !rows.iter().all(|row| same_names(row, first)) {
            return Self::Rows(rows.into_iter().map(Arc::new).collect());
        }
        let column =
            |index: usize| Arc::new(rows.iter().map(|row| clinker_plan::Cell::from(&row[index].1)).collect());
        Self::Columns(
            first.iter().enumerate().map(|(index, (name, _))| (name.clone(), column(index))).collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Columns(columns) if columns.is_empty())
    }

    pub fn fields(&self, row: usize) -> Fields {
        match self {
            Self::Columns(columns) => {
                columns.iter().map(|(name, column)| (name.clone(), column.value(row))).collect()
            }
            Self::Rows(rows) => rows[row].to_vec(),
        }
    }

    /// Drops the fields whose names `keep` refuses.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        match self {
            Self::Columns(columns) => columns.retain(|(name, _)| keep(name)),
            Self::Rows(rows) => {
                for row in rows.iter_mut().filter(|row| !row.iter().all(|(name, _)| keep(name))) {
                    Arc::make_mut(row).retain(|(name, _)| keep(name));
                }
            }
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::Columns(columns) => Self::Columns(
                columns.iter().map(|(name, column)| (name.clone(), Arc::new(column.take(rows)))).collect(),
            ),
            Self::Rows(all) => Self::Rows(take(all, rows)),
        }
    }

    pub fn gather(parts: &[&Self], picks: &[(u32, u32)]) -> Self {
        let columnar = parts.iter().map(|part| match part {
            Self::Columns(columns) => Some(columns),
            Self::Rows(_) => None,
        });
        match columnar.collect::<Option<Vec<_>>>().as_deref() {
            Some(all @ [first, ..]) if all.iter().all(|columns| same_names(columns, first)) => {
                let gathered = first.iter().enumerate().map(|(index, (name, _))| {
                    let parts: Vec<&Column> = all.iter().map(|columns| &*columns[index].1).collect();
                    (name.clone(), Arc::new(Column::gather(&parts, picks)))
                });
                Self::Columns(gathered.collect())
            }
            _ => Self::from_rows(
                picks.iter().map(|&(part, row)| parts[part as usize].fields(row as usize)).collect(),
            ),
        }
    }
}

fn same_names<T>(a: &[(Name, T)], b: &[(Name, T)]) -> bool {
    a.iter().map(|(name, _)| name).eq(b.iter().map(|(name, _)| name))
}
