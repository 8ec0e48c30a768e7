//! Which statuses are worth another attempt, and how long to wait for it.

use std::time::Duration;

use chrono::{DateTime, NaiveDateTime, Utc};
use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};

use crate::remote::retry::Failure;

/// The failure that `response` stands for, if its status is 408, 429, or any 5xx but 501.
pub fn transient_status<B>(response: &http::Response<B>) -> Option<Failure> {
    let retry_after = match response.status().as_u16() {
        429 | 503 => retry_after(response.headers()),
        408 | 500 | 502..600 => None,
        _ => return None,
    };
    Some(Failure::Transient { cause: describe_status(response.status()), retry_after })
}

/// "the server answered 404 Not Found", in the standard's words and not the server's.
pub fn describe_status(status: StatusCode) -> String {
    let reason = status.canonical_reason().unwrap_or_default();
    format!("the server answered {} {reason}", status.as_u16()).trim_end().to_owned()
}

/// The header holds seconds or a date. A date is held against the server's own clock, where it shows that.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let asked = text(RETRY_AFTER)?;
    if let Ok(seconds @ 0.0..) = asked.parse::<f64>() {
        return Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
    }
    (parse_date(asked)? - text(DATE).and_then(parse_date).unwrap_or_else(Utc::now)).to_std().ok()
}

/// A date in any of the three forms of RFC 9110.
pub fn parse_date(text: &str) -> Option<DateTime<Utc>> {
    let forms = ["%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y"];
    forms.iter().find_map(|form| NaiveDateTime::parse_from_str(text, form).ok()).map(|time| time.and_utc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        for (asked, seconds) in [
            ("120", Some(120)),
            ("99999999999999999999999", Some(u64::MAX)),
            ("Sun, 06 Nov 1994 08:49:37 GMT", Some(37)),
            ("Sunday, 06-Nov-94 08:49:37 GMT", Some(37)),
            ("Sun Nov  6 08:49:37 1994", Some(37)),
            ("Sat, 05 Nov 1994 08:49:37 GMT", None),
            ("-1", None),
            ("soon", None),
        ] {
            let headers = [(RETRY_AFTER, asked), (DATE, "Sun, 06 Nov 1994 08:49:00 GMT")];
            let headers = headers.into_iter().map(|(name, text)| (name, text.parse().unwrap())).collect();
            assert_eq!(retry_after(&headers).map(|pause| pause.as_secs()), seconds, "{asked}");
        }
    }
}
