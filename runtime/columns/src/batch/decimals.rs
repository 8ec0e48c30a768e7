//! The forms of a column of decimals.

use clinker_plan::Decimal;

use super::take;

/// A decimal for each row.
#[derive(Clone, Debug)]
pub enum Decimals {
    /// Ordinary money: the mantissas fit 64 bits, and the scale is the same for all.
    Scaled { scale: u32, mantissas: Vec<i64> },
    /// Results of arithmetic on `Scaled` columns, in which a zero operand can leave a value fewer places. The mantissas
    /// are all at `scale`; a row's value has only its `places`, and the digits beyond those are zeros.
    Aligned { scale: u32, mantissas: Vec<i64>, places: Vec<u8> },
    /// 128-bit mantissas, each with its own scale.
    Each(Vec<Decimal>),
}

impl Decimals {
    /// Empty, for values that are likely to have `scale`.
    pub fn with_capacity(scale: u32, rows: usize) -> Self {
        Self::Scaled { scale, mantissas: Vec::with_capacity(rows) }
    }

    /// One value of an [`Aligned`](Self::Aligned) column.
    #[inline(always)]
    pub fn aligned_value(mantissa: i64, scale: u32, places: u8) -> Decimal {
        match scale - u32::from(places) {
            0 => Decimal::new(mantissa, scale),
            // Only zero ends in more zeros than a power in 64 bits has.
            zeros => {
                Decimal::new(10_i64.checked_pow(zeros).map_or(0, |power| mantissa / power), places.into())
            }
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Scaled { mantissas, .. } | Self::Aligned { mantissas, .. } => mantissas.len(),
            Self::Each(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Decimal {
        match self {
            Self::Scaled { scale, mantissas } => Decimal::new(mantissas[row], *scale),
            Self::Aligned { scale, mantissas, places } => {
                Self::aligned_value(mantissas[row], *scale, places[row])
            }
            Self::Each(values) => values[row],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Decimal> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The memory that the values take.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Scaled { mantissas, .. } => size_of_val(&mantissas[..]),
            Self::Aligned { mantissas, places, .. } => size_of_val(&mantissas[..]) + places.len(),
            Self::Each(values) => size_of_val(&values[..]),
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::Scaled { scale, mantissas } => {
                Self::Scaled { scale: *scale, mantissas: take(mantissas, rows) }
            }
            Self::Aligned { scale, mantissas, places } => {
                Self::Aligned { scale: *scale, mantissas: take(mantissas, rows), places: take(places, rows) }
            }
            Self::Each(values) => Self::Each(take(values, rows)),
        }
    }

    #[inline]
    pub fn push(&mut self, value: Decimal) {
        match (&mut *self, value.small_mantissa()) {
            (Self::Scaled { scale, mantissas }, Some(small)) if *scale == value.scale() => {
                mantissas.push(small)
            }
            (Self::Each(values), _) => values.push(value),
            (Self::Scaled { mantissas, .. } | Self::Aligned { mantissas, .. }, _) => {
                let mut values = Vec::with_capacity(mantissas.capacity());
                values.extend(self.iter().chain([value]));
                *self = Self::Each(values);
            }
        }
    }

    /// Fills the place of a null.
    #[inline]
    pub fn push_zero(&mut self) {
        match self {
            Self::Scaled { mantissas, .. } => mantissas.push(0),
            Self::Aligned { .. } | Self::Each(_) => self.push(Decimal::ZERO),
        }
    }
}

/// In the most compact form that holds them.
impl FromIterator<Decimal> for Decimals {
    fn from_iter<I: IntoIterator<Item = Decimal>>(values: I) -> Self {
        let mut values = values.into_iter().peekable();
        let mut all =
            Self::with_capacity(values.peek().map_or(0, |first| first.scale()), values.size_hint().0);
        values.for_each(|value| all.push(value));
        all
    }
}
