//! Cron schedules. Times are in seconds since 1970.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

const NEVER: &str = "it never matches a date";

pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    /// From five cron fields.
    pub fn parse(text: &str, zone: TimeZone) -> Result<Self, String> {
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true);
        let cron = parser.build().parse(text).map_err(|error| error.to_string())?;
        Ok(Self { cron, zone })
    }

    pub fn latest_until(&self, time: i64) -> Result<ZonedDateTime, String> {
        self.cron.find_previous_occurrence(&self.local(time), true).map_err(|_| NEVER.into())
    }

    pub fn first_after(&self, time: i64) -> Result<ZonedDateTime, String> {
        self.cron.find_next_occurrence(&self.local(time), false).map_err(|_| NEVER.into())
    }

    fn local(&self, time: i64) -> ZonedDateTime {
        Timestamp::from_second(time).unwrap_or_default().to_zoned_datetime(self.zone.clone())
    }
}
