//! Array and map literals and comprehensions. Each record may build only so many bytes with them.

use std::sync::Arc;

use clinker_columns::batch::{Column, Data};
use clinker_plan::expr::{Expr, ExprId, Key, Local};
use clinker_plan::{Map, Value};
use clinker_semantics::fault::Outcome;
use clinker_semantics::scalar::container::{self, item_cost};

use super::evaluation::{Values, constant};
use super::lift::is_constant;
use super::{Abort, Elements, Evaluation, Selection};

/// The values of one item of a literal.
struct Item {
    column: Arc<Column>,
    fresh: bool,
}

impl Item {
    /// The value at `position`. Its cost is added to `bytes`.
    fn take(&self, position: usize, bytes: &mut usize) -> Outcome<Value> {
        let value = self.column.value(position);
        *bytes += item_cost(&value, self.fresh)?;
        container::check_built(*bytes)?;
        Ok(value)
    }
}

impl Evaluation<'_> {
    pub(super) fn array(&mut self, items: &[ExprId], rows: &Selection) -> Values {
        let items = items.iter().map(|&item| self.item(item, rows)).collect::<Result<Vec<_>, _>>()?;
        let same = items.iter().all(|item| is_constant(&item.column));
        self.build(rows, same, |position, bytes| {
            Ok(items.iter().map(|item| item.take(position, bytes)).collect::<Outcome<Vec<_>>>()?.into())
        })
    }

    pub(super) fn map(&mut self, entries: &[(Key, ExprId)], rows: &Selection) -> Values {
        let mut evaluated = Vec::with_capacity(entries.len());
        for (key, value) in entries {
            let keys = match key {
                Key::Written(name) => constant(name.clone(), rows),
                Key::Computed(key) => self.evaluate(*key, rows)?,
            };
            evaluated.push((key, keys, self.item(*value, rows)?));
        }
        let same = evaluated.iter().all(|(_, keys, item)| is_constant(keys) && is_constant(&item.column));
        self.build(rows, same, |position, bytes| {
            let mut map = Map::with_capacity_and_hasher(evaluated.len(), Default::default());
            for (key, keys, item) in &evaluated {
                let key = match key {
                    Key::Written(name) => name.clone(),
                    Key::Computed(_) => container::computed_key(keys.cell(position))?,
                };
                *bytes += key.len();
                container::add_entry(&mut map, key, item.take(position, bytes)?)?;
            }
            Ok(map.into())
        })
    }

    pub(super) fn comprehension(
        &mut self,
        binding: Local,
        source: ExprId,
        condition: Option<ExprId>,
        item: ExprId,
        rows: &Selection,
    ) -> Values {
        let source = self.evaluate(source, rows)?;
        let items =
            |row, cell| self.unless_failed(row, container::comprehension_source(cell)).unwrap_or_default();
        let mut elements = Elements::new(binding, rows, &source, items);
        let mut results = vec![Vec::new(); rows.len()];
        while let Some(round) = elements.next(self)? {
            let mut kept: Vec<usize> = elements.positions().collect();
            if let Some(condition) = condition {
                let (tests, mut at) = (self.evaluate(condition, &round)?, 0);
                kept.retain(|&position| {
                    at += 1;
                    let test = container::comprehension_test(tests.cell(at - 1));
                    self.unless_failed(rows[position], test) == Some(true)
                });
            }
            let item = self.item(item, &kept.iter().map(|&position| rows[position]).collect())?;
            for (at, &position) in kept.iter().enumerate() {
                let mut bytes = 0;
                let value = item.take(at, &mut bytes);
                results[position].extend(self.unless_failed(rows[position], value));
                self.charge(rows[position], bytes)?;
            }
        }
        Ok(Arc::new(Data::Mixed(results.into_iter().map(Value::from).collect()).into()))
    }

    fn item(&mut self, id: ExprId, rows: &Selection) -> Result<Item, Abort> {
        let fresh =
            matches!(self.evaluator.arena[id], Expr::Array(_) | Expr::Map(_) | Expr::Comprehension { .. });
        Ok(Item { column: self.evaluate(id, rows)?, fresh })
    }

    /// Makes a value for each row, or one for all if they are the `same`.
    fn build(
        &mut self,
        rows: &Selection,
        same: bool,
        make: impl Fn(usize, &mut usize) -> Outcome<Value>,
    ) -> Values {
        let mut values = Vec::new();
        for (position, sharers) in rows.chunks(if same { rows.len() } else { 1 }).enumerate() {
            let mut bytes = 0;
            let made = make(position, &mut bytes);
            for &row in sharers {
                match &made {
                    Ok(_) => self.charge(row, bytes)?,
                    Err(fault) => self.fail(row, fault.clone()),
                }
            }
            values.push(made.unwrap_or_default());
        }
        Ok(if same { constant(values.pop(), rows) } else { Arc::new(Data::Mixed(values.into()).into()) })
    }

    fn charge(&mut self, row: u32, bytes: usize) -> Result<(), Abort> {
        let index = (row - self.rows[0]) as usize;
        if self.built.len() <= index {
            self.built.resize(index + 1, 0);
        }
        self.built[index] += bytes;
        self.unless_failed(row, container::check_built(self.built[index]));
        self.produce(bytes)
    }

    /// The value, or else the row fails.
    pub fn unless_failed<T>(&mut self, row: u32, outcome: Outcome<T>) -> Option<T> {
        outcome.map_err(|fault| self.fail(row, fault)).ok()
    }
}
