//! A histogram of numbers or dates.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{Result, ScalarValue, plan_err};
use jiff::civil::{DateTime, date};
use jiff::{SignedDuration, Span};

use super::lists::Lists;
use super::spread::{Finite, ranked_kind};
use super::{Counted, Definition, Metric, Prepare, Ranked, Reading, Returns};
use crate::counting::Distribution;
use crate::docs::FunctionDoc;
use crate::options::Options;
use crate::values::{Class, Kind, Value};

const MOST_BUCKETS: usize = 100;
/// An automatic chart takes the least round step that needs no more than about this many.
const AUTOMATIC_BUCKETS: i128 = 20;
const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

pub static METRICS: [Definition; 1] = [Definition {
    doc: FunctionDoc::new(
        "interval_chart",
        "A histogram of finite numbers or of dates. With no bounds, it covers the data in round steps. \
         Otherwise give `from`, `to` and either a number of buckets or, for dates, an interval; there \
         can be 100 buckets at most. The last includes `to`. Two outer bins count what lies beyond the \
         bounds, unless `outer` is false.",
        (
            "interval_chart(x, 0, 10, 2, false) OF 1, 5, 10, 11",
            "[{value: [0, 5), count: 1, percent: 25.0}, {value: [5, 10], count: 2, percent: 50.0}]",
        ),
    )
    .with_options(&["from", "to", "buckets", "outer"]),
    returns: Returns::List,
    build: |kind, options| {
        let chart = Chart::new(kind, options)?;
        Ok(Metric::Counted(Counted {
            prepare: Prepare::Cast,
            kind: chart.kind.clone(),
            reading: Reading::Ranks(Arc::new(chart)),
        }))
    },
}];

#[derive(Debug)]
pub struct Chart {
    kind: Kind,
    /// The keys at which buckets meet, if the user chose them.
    edges: Option<Vec<u64>>,
    outer: bool,
}

impl Chart {
    pub fn takes(kind: &Kind) -> bool {
        kind.is_number() || matches!(kind.class(), Class::Moment { .. })
    }

    pub fn automatic(kind: &Kind) -> Self {
        Self { kind: ranked_kind(kind), edges: None, outer: false }
    }

    fn new(kind: &Kind, options: &Options) -> Result<Self> {
        if !Self::takes(kind) && kind.data_type() != &DataType::Null {
            return plan_err!("interval_chart takes numbers or dates, not {}", kind.data_type());
        }
        let (from, to, step) = match ["from", "to", "buckets"].map(|name| options.get(name)) {
            [None, None, None] => return Ok(Self::automatic(kind)),
            [Some(from), Some(to), Some(step)] => (from, to, step),
            _ => return plan_err!("interval_chart needs all of from, to and buckets, or none"),
        };
        let (kind, edges) = match kind.class() {
            Class::Moment { nanos } => {
                (kind.clone(), date_edges(kind, nanos.into(), [from, to], step, options)?)
            }
            _ => (Kind::of(&DataType::Float64), number_edges(options)?),
        };
        if edges.len() < 2 || !edges.is_sorted_by(|a, b| a < b) {
            return plan_err!("interval_chart needs from to be less than to, with room for each bucket");
        }
        Ok(Self { kind, edges: Some(edges), outer: options.flag("outer")?.unwrap_or(true) })
    }

    /// The bins of one group, each with the places of its edges in `all_edges`.
    fn bins(&self, finite: Option<&Finite>, all_edges: &mut Vec<u64>) -> Result<Vec<(Bin, u64)>> {
        let first = if self.edges.is_some() { 0 } else { all_edges.len() };
        match (&self.edges, finite) {
            (Some(_), _) => {}
            (None, Some(finite)) => all_edges.extend(round_edges(finite)?),
            (None, None) => return Ok(Vec::new()),
        }
        let last = all_edges.len() - 1;
        let rows_before = |at: usize| {
            let is_low = |key| key < all_edges[at] || at == last && key == all_edges[at];
            finite.map_or(Ok(0), |finite| finite.rows_while(is_low))
        };
        let before: Vec<u64> = (first..=last).map(rows_before).collect::<Result<_>>()?;
        let inner = |at: usize| if at + 1 == last { Bin::Last(at) } else { Bin::From(at) };
        let mut bins: Vec<_> =
            (first..last).map(inner).zip(before.windows(2).map(|pair| pair[1] - pair[0])).collect();
        if self.outer {
            bins.insert(0, (Bin::Below(first), before[0]));
            bins.push((Bin::Above(last), finite.map_or(0, Finite::rows) - before[last - first]));
        }
        Ok(bins)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Bin {
    Below(usize),
    From(usize),
    Last(usize),
    Above(usize),
}

impl Ranked for Chart {
    fn finish(&self, groups: &[Distribution]) -> Result<ArrayRef> {
        let (mut lists, mut edges) = (Lists::new(), self.edges.clone().unwrap_or_default());
        for group in groups {
            lists.push(self.bins(Finite::of(&self.kind, group)?.as_ref(), &mut edges)?, group.rows());
        }
        // An edge may lie past the column's own type, as 130 does for a TINYINT.
        let wide = Kind::of(&match (self.kind.class(), self.kind.data_type()) {
            (Class::Fixed { scale: 0 }, _) => DataType::Int64,
            (Class::Fixed { scale }, _) => DataType::Decimal128(18, scale),
            (Class::Float, _) => DataType::Float64,
            (_, other) => other.clone(),
        });
        let edges = wide.spell(edges.into_iter().map(|key| Some(Value::Key(key))))?;
        let edge = |at: usize| {
            let text = edges.as_string::<i32>().value(at);
            text.strip_suffix(".0").filter(|_| wide.class() == Class::Float).unwrap_or(text)
        };
        let label = |bin: Bin| match bin {
            Bin::Below(at) => format!("< {}", edge(at)),
            Bin::From(at) => format!("[{}, {})", edge(at), edge(at + 1)),
            Bin::Last(at) => format!("[{}, {}]", edge(at), edge(at + 1)),
            Bin::Above(at) => format!("> {}", edge(at)),
        };
        lists.finish_with(|bins| {
            // Groups that share their edges share their labels.
            let (mut known, mut labels) = (foldhash::HashMap::default(), arrow::array::StringBuilder::new());
            bins.into_iter()
                .for_each(|bin| labels.append_value(known.entry(bin).or_insert_with(|| label(bin))));
            Ok(Arc::new(labels.finish()))
        })
    }
}

/// Drops the noise of binary fractions, so that three steps of 0.1 make 0.3.
fn tidy(number: f64) -> f64 {
    format!("{number:.14e}").parse().ok().filter(|tidy: &f64| tidy.is_finite()).unwrap_or(number)
}

fn number_edges(options: &Options) -> Result<Vec<u64>> {
    let bound = |name| {
        let bound = options.read(name, "a finite number", |value| match value.cast_to(&DataType::Float64) {
            Ok(ScalarValue::Float64(number)) => number.filter(|number| number.is_finite()),
            _ => None,
        });
        bound.map(Option::unwrap_or_default)
    };
    let (from, to) = (bound("from")?, bound("to")?);
    let buckets = options.count("buckets", MOST_BUCKETS as u64)?.unwrap_or(1);
    let between =
        (1..buckets).map(|at| tidy((from * (buckets - at) as f64 + to * at as f64) / buckets as f64));
    Ok([from].into_iter().chain(between).chain([to]).map(Kind::float_key).collect())
}

fn date_edges(
    kind: &Kind,
    unit: i128,
    bounds: [&ScalarValue; 2],
    step: &ScalarValue,
    options: &Options,
) -> Result<Vec<u64>> {
    let zone = match kind.data_type() {
        DataType::Timestamp(_, zone) => zone.clone(),
        _ => None,
    };
    let nanos = |name: &str, bound: &ScalarValue| match bound
        .cast_to(&DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
    {
        Ok(ScalarValue::TimestampMicrosecond(Some(micros), _)) if !bound.data_type().is_numeric() => {
            Ok(i128::from(micros) * 1000)
        }
        _ => Err(options.refuse(name, "a date or a timestamp")),
    };
    let (from, to) = (nanos("from", bounds[0])?, nanos("to", bounds[1])?);
    let mut edges: Vec<i128> = if let ScalarValue::IntervalMonthDayNano(Some(interval)) = step {
        let fixed = i128::from(interval.days) * DAY + i128::from(interval.nanoseconds);
        let edge =
            |at: i64| Some(add_months(from, i64::from(interval.months) * at)? + fixed * i128::from(at));
        (0..=MOST_BUCKETS as i64).map_while(edge).take_while(|&edge| edge < to).collect()
    } else {
        let buckets = options.count("buckets", MOST_BUCKETS as u64)?.unwrap_or(1) as i128;
        (0..buckets).map(|at| from + (to - from) * at / buckets).collect()
    };
    if edges.len() > MOST_BUCKETS {
        return plan_err!("that interval makes more than {MOST_BUCKETS} buckets in interval_chart");
    }
    edges.push(to.div_euclid(unit) * unit);
    Ok(edges.into_iter().map(|nanos| key_near(kind, -(-nanos).div_euclid(unit))).collect())
}

fn key_near(kind: &Kind, units: i128) -> u64 {
    kind.key_of_units(units).clamp(0, u64::MAX.into()) as u64
}

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

fn civil(nanos: i128) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::try_from_nanos_i128(nanos)?).ok()
}

fn add_months(nanos: i128, months: i64) -> Option<i128> {
    let later = civil(nanos)?.checked_add(Span::new().try_months(months).ok()?).ok()?;
    Some(later.duration_since(EPOCH).as_nanos())
}

/// 1, 2, 5, 10, 20 and so on.
fn round_numbers() -> impl Iterator<Item = i128> + Clone {
    (0..37).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_i128.pow(power)))
}

/// Multiples of the first step that is large enough, from at most `least` to past `most`.
fn multiples(least: i128, most: i128, mut steps: impl Iterator<Item = i128>) -> Option<Vec<i128>> {
    let step = steps.find(|step| (most - least) / step < AUTOMATIC_BUCKETS)?;
    Some((least.div_euclid(step)..=most.div_euclid(step) + 1).map(|at| at * step).collect())
}

fn round_edges(finite: &Finite) -> Result<Vec<u64>> {
    let kind = finite.kind;
    let (least, most) = (finite.all.key_at(finite.ranks.start)?, finite.all.key_at(finite.ranks.end - 1)?);
    let to_keys = |units: Vec<i128>| units.into_iter().map(|units| key_near(kind, units)).collect();
    let edges: Option<Vec<u64>> = match kind.class() {
        _ if least == most => None,
        Class::Float => round_floats(kind.number(least), kind.number(most)),
        Class::Moment { nanos } => {
            round_moments(kind.units(least), kind.units(most), nanos.into()).map(to_keys)
        }
        _ => multiples(kind.units(least), kind.units(most), round_numbers()).map(to_keys),
    };
    // At the very ends of a type there may be no round edges; one bucket is still true.
    let covers = |edges: &Vec<u64>| {
        edges[0] <= least && most <= edges[edges.len() - 1] && edges.is_sorted_by(|a, b| a < b)
    };
    Ok(edges.filter(covers).unwrap_or_else(|| vec![least, most]))
}

fn round_floats(least: f64, most: f64) -> Option<Vec<u64>> {
    let rough = most / AUTOMATIC_BUCKETS as f64 - least / AUTOMATIC_BUCKETS as f64;
    let power = 10_f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * power).into_iter().find(|&step| step >= rough)?;
    let edge = |at: i32| tidy(((least / step).floor() + f64::from(at)) * step);
    let first = if edge(0) > least { -1 } else { 0 };
    let last = (1..2 * AUTOMATIC_BUCKETS as i32).find(|&at| edge(at) >= most)?;
    (first..=last).map(edge).map(|edge| edge.is_finite().then(|| Kind::float_key(edge))).collect()
}

/// Edges on the clock or the calendar, in a column's own units.
fn round_moments(least: i128, most: i128, unit: i128) -> Option<Vec<i128>> {
    let seconds = [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 172_800, 604_800];
    let fractions = round_numbers().take_while(|&nanos| nanos < SECOND);
    let steps = fractions.chain(seconds.map(|seconds| seconds * SECOND)).filter(|nanos| nanos % unit == 0);
    multiples(least, most, steps.map(|nanos| nanos / unit)).or_else(|| {
        let month = |units: i128| {
            civil(units * unit).map(|at| (i128::from(at.year()) - 1970) * 12 + i128::from(at.month()) - 1)
        };
        // Counted from year 0, so that decades and centuries start where people expect.
        let steps = [1, 3, 6].into_iter().chain(round_numbers().map(|years| years * 12).take(20));
        let months = multiples(month(least)? + 1970 * 12, month(most)? + 1970 * 12, steps)?;
        // The last edge can be the year 10000, which has no date; the data's end stands in.
        let edge = |month: i128| add_months(0, month as i64 - 1970 * 12).map_or(most, |nanos| nanos / unit);
        Some(months.into_iter().map(edge).collect())
    })
}
