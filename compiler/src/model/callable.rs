//! The aggregate and `$window` functions, each declared once for the checker and the editor.

use std::fmt::{self, Display, Formatter};

use clinker_plan::operators::{AggregateFunction, WindowFunction};

/// The declaration of an aggregate or `$window` function.
#[derive(Debug, PartialEq, Eq)]
pub struct Callable {
    pub name: &'static str,
    pub kind: CallableKind,
    /// The parameters' names. One that ends in `?` is optional.
    pub parameters: &'static [&'static str],
    pub doc: &'static str,
}

/// What a call of a [`Callable`] lowers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallableKind {
    Aggregate(AggregateFunction),
    Window(WindowFunction),
    /// A function that picks a row, and that `.COLUMN` must follow.
    WindowRow(WindowFunction),
}

macro_rules! callables {
    ($($kind:ident($function:expr): $name:ident($($parameter:literal),*) $doc:literal,)*) => {
        [$(Callable { name: stringify!($name), kind: CallableKind::$kind($function), parameters: &[$($parameter),*], doc: $doc }),*]
    };
}

pub static AGGREGATES: [Callable; 19] = {
    use AggregateFunction::*;
    callables! {
        Aggregate(Count): count("value?") "How many values are not null. With `*` or no argument, how many rows there are.",
        Aggregate(Sum): sum("number") "The exact total, in the argument's type. Nulls are skipped.",
        Aggregate(Avg): avg("number") "The mean: a decimal of decimals, and otherwise a float. Nulls are skipped.",
        Aggregate(Min): min("value") "The least value that is not null.",
        Aggregate(Max): max("value") "The greatest value that is not null.",
        Aggregate(Collect): collect("value") "An array of the values as they arrived, nulls included.",
        Aggregate(WeightedAvg): weighted_avg("value", "weight") "The total of `value * weight` over that of `weight`. A row with a null in either is skipped.",
        Aggregate(CountDistinct): count_distinct("value") "How many different values there are, nulls apart. The count is exact.",
        Aggregate(CountIf): count_if("test") "On how many rows the test is true.",
        Aggregate(First): first("value") "The first value to arrive that is not null.",
        Aggregate(Last): last("value") "The last value to arrive that is not null.",
        Aggregate(ArgMin): arg_min("value", "by") "`value`, even if null, on the earliest row with the least `by`. A row whose `by` is null is skipped.",
        Aggregate(ArgMax): arg_max("value", "by") "`value`, even if null, on the earliest row with the greatest `by`. A row whose `by` is null is skipped.",
        Aggregate(Percentile): percentile("number", "fraction") "The number that lies `fraction` of the way through the sorted numbers, interpolated between its neighbours. `fraction` is a literal from 0 to 1.",
        Aggregate(Percentile): median("number") "The middle number, or the mean of the two in the middle: a decimal of decimals, and otherwise a float.",
        Aggregate(Variance): variance("number") "The sample variance, as a float. Null for fewer than two numbers.",
        Aggregate(Stddev): stddev("number") "The square root of `variance`.",
        Aggregate(Corr): corr("x", "y") "Pearson's correlation, over the rows that have both numbers. Null if either is the same on all of them.",
        Aggregate(StringAgg): string_agg("value", "separator") "The text of each value that is not null, as they arrived, with the literal `separator` between them.",
    }
};

pub static WINDOWS: [Callable; 25] = {
    use WindowFunction::*;
    callables! {
        Window(Count): count("value?") "How many values are not null. With no argument, how many rows there are.",
        Window(Sum): sum("number") "The total: a decimal of decimals, and otherwise a float.",
        Window(CumulativeSum): cumulative_sum("number") "The total of the rows up to and including this one.",
        Window(Avg): avg("number") "The mean of the values that are not null.",
        Window(Min): min("value") "The least value that is not null.",
        Window(CumulativeMin): cumulative_min("value") "The least value of the rows up to and including this one.",
        Window(Max): max("value") "The greatest value that is not null.",
        Window(CumulativeMax): cumulative_max("value") "The greatest value of the rows up to and including this one.",
        Window(Collect): collect("value") "An array of the values that are not null, in the partition's order.",
        Window(Distinct): distinct("value") "The same array as `collect`, with only the first of equal values.",
        Window(FirstValue): first_value("value") "The value on the first row of the frame, or else of the partition.",
        Window(LastValue): last_value("value") "The value on the last row of the frame, or else of the partition.",
        Window(FillDown): fill_down("value") "The latest value that is not null, up to and including this row.",
        WindowRow(First): first() "The partition's first row.",
        WindowRow(Last): last() "The partition's last row.",
        WindowRow(Lag): lag("rows?", "default?") "The row so many before this one, or just before it. With no such row the column is `default`, or null.",
        WindowRow(Lead): lead("rows?", "default?") "The row so many after this one, or just after it. With no such row the column is `default`, or null.",
        Window(RowNumber): row_number() "This row's position in its partition, from 1.",
        Window(Rank): rank() "The position of the first row that ties with this one: 1, 2, 2, 4.",
        Window(DenseRank): dense_rank() "A rank with no gaps after ties: 1, 2, 2, 3.",
        Window(Ntile): ntile("buckets") "This row's bucket, from 1, when the partition is cut into so many of nearly one size.",
        Window(Any): any("test") "Whether the test is true on some row; null if it is null on some and true on none.",
        Window(Any): exists("test") "The same as `any`.",
        Window(Every): every("test") "Whether the test is true on every row; null if it is null on some and false on none.",
        Window(NotExists): not_exists("test") "The opposite of `any`.",
    }
};

impl Callable {
    pub fn find(among: &'static [Self], name: &str) -> Option<&'static Self> {
        among.iter().find(|callable| callable.name == name)
    }

    /// Whether it can be called with `count` arguments.
    pub fn takes(&self, count: usize) -> bool {
        let needed = self.parameters.iter().filter(|parameter| !parameter.ends_with('?')).count();
        (needed..=self.parameters.len()).contains(&count)
    }
}

/// As it is called.
impl Display for Callable {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (before, after) = match self.kind {
            CallableKind::Aggregate(_) => ("", ""),
            CallableKind::Window(_) => ("$window.", ""),
            CallableKind::WindowRow(_) => ("$window.", ".COLUMN"),
        };
        write!(out, "{before}{}({}){after}", self.name, self.parameters.join(", "))
    }
}
