//! The proleptic Gregorian calendar. A word is a date as `dsl/dates.uops` describes it.
//!
//! The arithmetic counts years from March, so that a leap day comes last, and the lengths of the months then follow a line.

use crate::cpython::{Class, Gil, Owned, dates};
use crate::runtime::reserve::insist;

const LAST_YEAR: i64 = 9999;
const LAST_ORDINAL: i64 = 3_652_059;
const DAYS_IN_400_YEARS: u32 = 146_097;
const DAYS_IN_4_YEARS: u32 = 1461;
/// From 1 March of the year 0 to the day that has the ordinal 0.
const DAYS_BEFORE_ORDINALS: u32 = 305;

fn word(year: u32, month: u32, day: u32) -> i64 {
    i64::from_le_bytes([0, (year >> 8) as u8, year as u8, month as u8, day as u8, 0, 0, 0])
}

fn days_before_month(months_since_march: u32) -> u32 {
    (153 * months_since_march + 2) / 5
}

pub fn date_ordinal(_: Gil, word: i64) -> i64 {
    let [_, high, low, month, day, ..] = word.to_le_bytes().map(u32::from);
    let (year, month) = ((high << 8 | low).saturating_sub((month < 3).into()), (month + 9) % 12);
    i64::from(365 * year + year / 4 - year / 100 + year / 400 + days_before_month(month) + day)
        - i64::from(DAYS_BEFORE_ORDINALS + 1)
}

pub fn date_of_ordinal(_: Gil, ordinal: i64) -> i64 {
    if !(1..=LAST_ORDINAL).contains(&ordinal) {
        return 0;
    }
    // In quarters of days, a century and a year each have a whole length.
    let quarters = 4 * (ordinal as u32 + DAYS_BEFORE_ORDINALS) + 3;
    let (century, quarters) = (quarters / DAYS_IN_400_YEARS, (quarters % DAYS_IN_400_YEARS) | 3);
    let (year, days) = (100 * century + quarters / DAYS_IN_4_YEARS, quarters % DAYS_IN_4_YEARS / 4);
    let month = (5 * days + 2) / 153;
    word(year + u32::from(month >= 10), (month + 2) % 12 + 1, days - days_before_month(month) + 1)
}

pub fn date_of_parts(gil: Gil, year: i64, month: i64, day: i64) -> i64 {
    if !(1..=LAST_YEAR).contains(&year) || !(1..=12).contains(&month) || !(1..=31).contains(&day) {
        return 0;
    }
    let date = word(year as u32, month as u32, day as u32);
    if day <= 28 || date_of_ordinal(gil, date_ordinal(gil, date)) == date { date } else { 0 }
}

/// # Safety
///
/// As for [`dates::new_date`].
pub unsafe fn new_date(gil: Gil, class: Class, word: i64) -> Owned {
    // SAFETY: by the contract.
    insist(gil, || unsafe { dates::new_date(class, word) })
}

/// # Safety
///
/// As for [`dates::new_timedelta`].
pub unsafe fn new_timedelta(gil: Gil, class: Class, days: i32, seconds: i32, microseconds: i32) -> Owned {
    // SAFETY: by the contract.
    insist(gil, || unsafe { dates::new_timedelta(class, [days, seconds, microseconds]) })
}
