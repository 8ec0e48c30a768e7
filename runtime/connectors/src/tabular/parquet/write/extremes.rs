//! The least and the greatest value of a column chunk, by which readers skip row groups.

use parquet::basic::Type as Physical;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::values::ValueBuffer;

/// Longer strings would swell the footer, so a chunk with such an extreme has none recorded.
const MAX_BYTES: usize = 256;

/// The extremes so far, in the one pair that the column's type uses.
#[derive(Default)]
pub struct Extremes {
    ints: Option<(i64, i64)>,
    /// NaN takes no part.
    floats: Option<(f64, f64)>,
    nans: u64,
    wide_decimals: Option<(i128, i128)>,
    byte_arrays: Option<(Vec<u8>, Vec<u8>)>,
}

impl Extremes {
    pub fn add_numbers(&mut self, values: &ValueBuffer) {
        if let Some(&first) = values.ints.first() {
            let widen = |(min, max): (i64, i64), &int: &i64| (min.min(int), max.max(int));
            self.ints = Some(values.ints.iter().fold(self.ints.unwrap_or((first, first)), widen));
        }
        if let Some(&first) = values.floats.iter().find(|float| !float.is_nan()) {
            let widen = |(min, max): (f64, f64), &float: &f64| {
                (if float < min { float } else { min }, if float > max { float } else { max })
            };
            self.floats = Some(values.floats.iter().fold(self.floats.unwrap_or((first, first)), widen));
        }
        self.nans += values.floats.iter().filter(|float| float.is_nan()).count() as u64;
    }

    /// A byte array of fixed length is a decimal.
    #[inline]
    pub fn add_bytes(&mut self, bytes: &[u8], physical: Physical) {
        if physical == Physical::FIXED_LEN_BYTE_ARRAY {
            let mantissa = i128::from_be_bytes(bytes.try_into().expect("a wide decimal has 16 bytes"));
            let (min, max) = self.wide_decimals.unwrap_or((mantissa, mantissa));
            self.wide_decimals = Some((min.min(mantissa), max.max(mantissa)));
            return;
        }
        let (min, max) = self.byte_arrays.get_or_insert_with(|| (bytes.to_vec(), bytes.to_vec()));
        if bytes < &min[..] {
            bytes.clone_into(min);
        } else if bytes > &max[..] {
            bytes.clone_into(max);
        }
    }

    pub fn statistics(self, physical: Physical, nulls: u64) -> Statistics {
        fn of<T, U>(extremes: Option<(T, T)>, nulls: u64, stored: impl Fn(T) -> U) -> ValueStatistics<U> {
            let (min, max) = extremes.map(|(min, max)| (stored(min), stored(max))).unzip();
            ValueStatistics::new(min, max, None, Some(nulls), false)
        }
        match physical {
            Physical::INT32 => Statistics::Int32(of(self.ints, nulls, |int| int as i32)),
            Physical::INT64 => Statistics::Int64(of(self.ints, nulls, |int| int)),
            Physical::DOUBLE => {
                // The format wants both zeros to lie between the extremes.
                let signed = |(min, max): (f64, f64)| (if min == 0.0 { -0.0 } else { min }, max + 0.0);
                // Some readers order NaN above every number, and do not look at its count.
                let extremes = self.floats.map(signed).filter(|_| self.nans == 0);
                Statistics::Double(of(extremes, nulls, |float| float).with_nan_count(Some(self.nans)))
            }
            Physical::FIXED_LEN_BYTE_ARRAY => {
                Statistics::FixedLenByteArray(of(self.wide_decimals, nulls, |mantissa| {
                    FixedLenByteArray::from(mantissa.to_be_bytes().to_vec())
                }))
            }
            _ => {
                let short = self.byte_arrays.filter(|(min, max)| min.len().max(max.len()) <= MAX_BYTES);
                Statistics::ByteArray(of(short, nulls, ByteArray::from))
            }
        }
    }
}
