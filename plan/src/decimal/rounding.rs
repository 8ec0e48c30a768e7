//! Fewer places, or more.

use std::cmp::Ordering;

use super::{Decimal, POWERS};

/// Which neighbour a number goes to when it loses digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfEven,
    /// A tie goes away from zero.
    HalfUp,
    HalfDown,
    /// Away from zero.
    Up,
    Down,
    Ceiling,
    Floor,
}

impl Rounding {
    /// The name of each in CXL, in order.
    pub const NAMES: [&str; 7] = ["half_even", "half_up", "half_down", "up", "down", "ceiling", "floor"];

    /// The mode that is written `name`.
    #[inline]
    pub fn named(name: &str) -> Option<Self> {
        use Rounding::{Ceiling, Down, Floor, HalfDown, HalfEven, HalfUp, Up};
        Some(
            [HalfEven, HalfUp, HalfDown, Up, Down, Ceiling, Floor]
                [Self::NAMES.iter().position(|own| *own == name)?],
        )
    }

    /// `mantissa` without its last `count` digits.
    #[inline]
    pub fn cut(self, mantissa: i128, count: u64) -> i128 {
        let size = mantissa.unsigned_abs();
        let unit = usize::try_from(count).ok().and_then(|count| POWERS.get(count).copied());
        let kept = match (u64::try_from(size), unit.map(u64::try_from)) {
            (Ok(size), Some(Ok(unit))) => (size / unit).into(),
            _ => unit.map_or(0, |unit| size / unit),
        };
        let dropped = size - kept * unit.unwrap_or(0);
        let against_half = unit.map_or(Ordering::Less, |unit| (dropped * 2).cmp(&unit));
        let goes_up = dropped != 0 && self.goes_up(mantissa < 0, kept % 2 == 1, against_half);
        (kept + u128::from(goes_up)) as i128 * mantissa.signum()
    }

    /// Whether a number grows in size as it loses digits that are not all zero.
    #[inline]
    pub(super) fn goes_up(self, negative: bool, is_odd: bool, against_half: Ordering) -> bool {
        match self {
            Self::HalfEven => against_half.is_gt() || (against_half.is_eq() && is_odd),
            Self::HalfUp => against_half.is_ge(),
            Self::HalfDown => against_half.is_gt(),
            Self::Up => true,
            Self::Down => false,
            Self::Ceiling => !negative,
            Self::Floor => negative,
        }
    }
}

impl Decimal {
    /// To at most `places`, adding no zeros. Negative `places` give tens, hundreds and so on, at scale 0, and `None`
    /// if that takes more than 38 digits.
    #[inline]
    pub fn round(self, places: i64, mode: Rounding) -> Option<Self> {
        match u32::try_from(places.min(Self::MAX_SCALE.into())) {
            Ok(places) => Some(self.shortened(places, mode)),
            Err(_) => {
                let zeros = places.unsigned_abs().min(Self::MAX_DIGITS as u64 + 1) as u32;
                let units =
                    Self { mantissa: mode.cut(self.mantissa(), (self.scale() + zeros).into()), scale: 0 };
                Some(if units.is_zero() { units } else { Self { mantissa: units.shifted(zeros)?, scale: 0 } })
            }
        }
    }

    /// With exactly `scale` places, rounded half to even. `None` if that takes more than 38 digits or places.
    #[inline]
    pub fn with_scale(self, scale: u32) -> Option<Self> {
        match scale.checked_sub(self.scale()) {
            Some(0) => Some(self),
            Some(zeros) => Self::try_from_i128_with_scale(self.shifted(zeros)?, scale).ok(),
            None => Some(self.shortened(scale, Rounding::HalfEven)),
        }
    }

    pub fn trunc(self) -> Self {
        self.shortened(0, Rounding::Down)
    }

    pub fn ceil(self) -> Self {
        self.shortened(0, Rounding::Ceiling)
    }

    pub fn floor(self) -> Self {
        self.shortened(0, Rounding::Floor)
    }

    #[inline]
    fn shortened(self, places: u32, mode: Rounding) -> Self {
        match self.scale().saturating_sub(places) {
            0 => self,
            count => Self { mantissa: mode.cut(self.mantissa(), count.into()), scale: places },
        }
    }
}
