//! Dates counted by one of their parts, such as the hour or the month.

use std::ops::RangeInclusive;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{DatePart, cast, date_part};
use arrow::datatypes::{DataType, Int32Type, TimeUnit};
use datafusion_common::{Result, plan_err};

use super::lists::Lists;
use super::{Definition, Metric, Returns, Sink, Sum};
use crate::docs::FunctionDoc;
use crate::options::Options;
use crate::values::{Class, Kind, plain};

pub static METRICS: [Definition; 1] = [Definition {
    doc: FunctionDoc {
        required: 1,
        ..FunctionDoc::new(
            "time_unit_chart",
            "Dates counted by `second`, `minute`, `hour`, `day_of_week` (Monday is 1), `day_of_month`, \
             `day_of_year`, `week_of_year` (ISO), `month` or `quarter`. Every bucket of the unit is \
             listed, empty ones too. A timestamp with a zone is taken in that zone.",
            (
                "time_unit_chart(x, 'month')[2] OF DATE '2023-02-01', DATE '2024-02-29'",
                "{value: 2, count: 2, percent: 100.0}",
            ),
        )
        .with_options(&["unit"])
    },
    returns: Returns::List,
    build: |kind, options| Metric::sum(Chart::new(kind, options)?),
}];

#[derive(Debug)]
struct Chart {
    part: DatePart,
    buckets: RangeInclusive<i32>,
    /// The part's value in the first bucket.
    first: i32,
}

impl Chart {
    fn new(kind: &Kind, options: &Options) -> Result<Self> {
        let unit = options.text("unit")?.unwrap_or_default().to_lowercase().replace(' ', "_");
        let (part, buckets) = match unit.as_str() {
            "second" => (DatePart::Second, 0..=59),
            "minute" => (DatePart::Minute, 0..=59),
            "hour" => (DatePart::Hour, 0..=23),
            "day_of_week" | "weekday" | "dow" => (DatePart::DayOfWeekMonday0, 1..=7),
            "day_of_month" | "day" => (DatePart::Day, 1..=31),
            "day_of_year" | "doy" => (DatePart::DayOfYear, 1..=366),
            "week_of_year" | "week" => (DatePart::WeekISO, 1..=53),
            "month" => (DatePart::Month, 1..=12),
            "quarter" => (DatePart::Quarter, 1..=4),
            _ => {
                let units = "second, minute, hour, day_of_week, day_of_month, day_of_year, week_of_year, month or quarter";
                return Err(options.refuse("unit", units));
            }
        };
        let is_time = matches!(kind.data_type(), DataType::Time32(_) | DataType::Time64(_) | DataType::Null);
        if !is_time && !matches!(kind.class(), Class::Moment { .. }) {
            return plan_err!("time_unit_chart takes dates, timestamps or times, not {}", kind.data_type());
        }
        let first = if part == DatePart::DayOfWeekMonday0 { 0 } else { *buckets.start() };
        Ok(Self { part, buckets, first })
    }
}

impl Sum for Chart {
    fn width(&self) -> usize {
        self.buckets.clone().count()
    }

    fn add(&self, values: &ArrayRef, sink: &mut Sink) -> Result<()> {
        let values = match values.data_type() {
            DataType::Null => cast(values, &DataType::Timestamp(TimeUnit::Second, None))?,
            _ => plain(values)?,
        };
        let parts = date_part(&values, self.part)?;
        for (row, part) in parts.as_primitive::<Int32Type>().iter().enumerate() {
            part.into_iter().for_each(|part| sink.add(row, (part - self.first) as usize, 1));
        }
        Ok(())
    }

    fn finish(&self, counters: &[u64]) -> Result<ArrayRef> {
        let labels: Vec<String> = self.buckets.clone().map(|bucket| bucket.to_string()).collect();
        let mut lists = Lists::new();
        for group in counters.chunks_exact(labels.len()) {
            lists.push(labels.iter().zip(group.iter().copied()), group.iter().sum());
        }
        lists.finish()
    }
}
