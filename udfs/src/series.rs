//! `metric_pattern`: the steps, blips and slides of a series.
//!
//! Blips are found first, and set aside. What is left is cut into stretches that are each flat or
//! straight, by the cheapest fit, where every stretch and every slope has a price in units of the noise.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion_common::Result;
use datafusion_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion_expr::{Documentation, PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl};

use crate::docs::FunctionDoc;

pub static DOC: FunctionDoc = FunctionDoc::new(
    "metric_pattern",
    "A window function, with OVER (ORDER BY t). Marks the point where a change begins: `sudden` for a step, `blip` \
     for one or two points that stand out and return, `incremental` or `decremental` for a steady rise or fall. \
     Other points are NULL. The newest point is `sudden` until a later one returns.",
    ("metric_pattern(x) OVER () OF 5, 5, 5, 9, 5, 5", "blip, at the 9"),
);

/// How far, in standard deviations of the noise, a point must stand out by itself.
const BLIP: f64 = 4.5;
const LONGEST_BLIP: usize = 2;
/// The points on either side that say what is usual there.
const NEIGHBOURS: usize = 7;
/// The points on either side that say how noisy it is there, and the least share of all the noise that this can be.
const NEAR: usize = 40;
const QUIETEST: f64 = 0.6;
/// The price of a stretch and of a slope, each times the logarithm of the number of points.
const STRETCH_PRICE: f64 = 4.5;
const SLOPE_PRICE: f64 = 2.5;
const SHORTEST_SLIDE: usize = 5;
/// Bounds the work for a point. Longer stretches are found in parts, whose joins show no change.
const LONGEST_STRETCH: usize = 1500;
/// The median of a normal variable's size, in standard deviations.
const MEDIAN_DEVIATION: f64 = 0.6745;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// Past a limit that someone set. Only a monitor gives this one.
    Threshold,
    Sudden,
    Blip,
    Incremental,
    Decremental,
}

impl Pattern {
    pub fn name(self) -> &'static str {
        ["threshold", "sudden", "blip", "incremental", "decremental"][self as usize]
    }

    pub fn sliding(change: f64) -> Self {
        if change > 0.0 { Self::Incremental } else { Self::Decremental }
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    let (count, middle) = (values.len(), values.len().checked_sub(1)? / 2);
    let (_, &mut low, above) = values.select_nth_unstable_by(middle, f64::total_cmp);
    Some(if count % 2 == 1 { low } else { low.midpoint(above.iter().copied().fold(f64::INFINITY, f64::min)) })
}

/// The standard deviation of values that lie about zero, which a few wild ones do not change.
pub fn deviation(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let rough = median(values.clone().map(f64::abs)).unwrap_or(0.0) / MEDIAN_DEVIATION;
    let tame: Vec<f64> = values.filter(|value| value.abs() <= 4.0 * rough).collect();
    (tame.iter().map(|value| value * value).sum::<f64>() / tame.len().max(1) as f64).sqrt()
}

/// The values must be finite.
pub fn patterns(values: &[f64]) -> Vec<Option<Pattern>> {
    let mut marks = vec![None; values.len()];
    let (least, most) =
        values.iter().fold((f64::MAX, f64::MIN), |(least, most), &value| (least.min(value), most.max(value)));
    // Within 0 and 1, sums of squares can neither overflow nor drown the noise.
    let range = most / 2.0 - least / 2.0;
    if values.len() < 4 || range <= least.abs().max(most.abs()) * 1e-12 {
        return marks;
    }
    let values: Vec<f64> = values.iter().map(|value| (value / 2.0 - least / 2.0) / range).collect();
    let noise = noise(&values);
    let kept = without_blips(&values, noise, &mut marks);
    let mut before: Option<Line> = None;
    for line in stretches(&kept, noise) {
        let (at, value) = kept[line.start];
        let climb = line.slope * (kept[line.end - 1].0 - at) as f64;
        let jump = before.map_or(0.0, |before| line.at(at) - before.at(at));
        let goes_on = before.is_some_and(|before| before.slope * line.slope > 0.0);
        let is_step = match line.end - line.start {
            // Too few points to average the noise away.
            ..=LONGEST_BLIP => before.is_some_and(|before| (value - before.at(at)).abs() > BLIP * noise),
            _ => {
                jump.abs() > noise.max(2.0 * line.slope.abs())
                    && (line.slope == 0.0 || jump.abs() > climb.abs() / 3.0 || jump.abs() > BLIP * noise)
            }
        };
        marks[at] = match () {
            () if is_step => Some(Pattern::Sudden),
            () if climb.abs() > 2.0 * noise && !goes_on => Some(Pattern::sliding(climb)),
            () => None,
        };
        before = Some(line);
    }
    marks
}

/// From the differences between neighbours, which a step or a slope hardly changes.
fn noise(values: &[f64]) -> f64 {
    let steps = || values.windows(2).map(|pair| pair[1] - pair[0]);
    let usual = median(steps()).unwrap_or(0.0);
    let changes = || steps().map(move |step| step - usual);
    // A count that is mostly the same has no median change, yet its frequent small moves are noise.
    let moves: Vec<f64> = changes().filter(|change| change.abs() > 1e-9).collect();
    let coarse = match moves.len() {
        count if count >= 6 && count * 20 >= values.len() => {
            median(moves.iter().map(|change| change.abs())).unwrap_or(0.0)
                * (count as f64 / values.len() as f64).sqrt().max(0.4)
        }
        _ => 0.0,
    };
    let usual = deviation(changes());
    (if usual > 1e-9 { usual } else { coarse } / 2_f64.sqrt()).max(1e-4)
}

/// Marks the blips, and gives the other points with their places.
fn without_blips(values: &[f64], noise: f64, marks: &mut [Option<Pattern>]) -> Vec<(usize, f64)> {
    let (mut kept, mut at) = (vec![(0, values[0])], 1);
    while at < values.len() {
        let stands_out = |width: usize| {
            let next = *values.get(at + width)?;
            let before: Vec<f64> = kept.iter().rev().take(NEIGHBOURS).map(|&(_, value)| value).collect();
            let after = &values[at + width..values.len().min(at + width + NEIGHBOURS)];
            let sides = [median(before.iter().copied())?, median(after.iter().copied())?];
            let away = |value: f64| {
                if value > sides[0] { value - sides[0].max(sides[1]) } else { sides[0].min(sides[1]) - value }
            };
            let height = values[at..at + width].iter().map(|&value| away(value)).fold(f64::MAX, f64::min);
            // The noise may be less here than elsewhere, or more.
            let near = &values[at.saturating_sub(NEAR)..values.len().min(at + NEAR)];
            let is_high =
                height > BLIP * QUIETEST * noise && height > BLIP * self::noise(near).min(3.0 * noise);
            let is_back = |neighbour: f64, inside: f64| (inside - neighbour).abs() > height / 2.0;
            (is_high && is_back(before[0], values[at]) && is_back(next, values[at + width - 1]))
                .then_some(width)
        };
        match (1..=LONGEST_BLIP).find_map(stands_out) {
            Some(width) => {
                marks[at] = Some(Pattern::Blip);
                at += width;
            }
            None => {
                kept.push((at, values[at]));
                at += 1;
            }
        }
    }
    kept
}

/// The fit of the points from `start` to before `end`.
#[derive(Debug, Clone, Copy, Default)]
struct Line {
    start: usize,
    end: usize,
    middle: (f64, f64),
    slope: f64,
}

impl Line {
    fn at(&self, place: usize) -> f64 {
        self.middle.1 + self.slope * (place as f64 - self.middle.0)
    }
}

fn stretches(points: &[(usize, f64)], noise: f64) -> Vec<Line> {
    let unit = noise * noise * (points.len().max(20) as f64).ln();
    // For each number of points from the first: the least cost of fitting them, and the last line of that fit.
    let mut best = vec![(0.0, Line::default())];
    for end in 1..=points.len() {
        let (origin, mut sums, mut cheapest) = (points[end - 1], [0.0; 5], (f64::INFINITY, Line::default()));
        for start in (end.saturating_sub(LONGEST_STRETCH)..end).rev() {
            let (x, y) = (points[start].0 as f64 - origin.0 as f64, points[start].1 - origin.1);
            sums.iter_mut().zip([x, y, x * x, x * y, y * y]).for_each(|(sum, term)| *sum += term);
            let (count, [x, y, xx, xy, yy]) = ((end - start) as f64, sums);
            let (xx, xy, yy) = (xx - x * x / count, xy - x * y / count, yy - y * y / count);
            let gain = if end - start >= SHORTEST_SLIDE { xy * xy / xx - SLOPE_PRICE * unit } else { 0.0 };
            let cost = best[start].0 + STRETCH_PRICE * unit + yy - gain.max(0.0);
            if cost < cheapest.0 {
                let middle = (origin.0 as f64 + x / count, origin.1 + y / count);
                cheapest = (cost, Line { start, end, middle, slope: if gain > 0.0 { xy / xx } else { 0.0 } });
            }
        }
        best.push(cheapest);
    }
    let last = |end: usize| (end > 0).then(|| best[end].1);
    let mut lines: Vec<Line> = std::iter::successors(last(points.len()), |line| last(line.start)).collect();
    lines.reverse();
    lines
}

pub(crate) fn function() -> WindowUDF {
    WindowUDF::from(MetricPattern(Signature::numeric(1, Volatility::Immutable)))
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct MetricPattern(Signature);

impl WindowUDFImpl for MetricPattern {
    fn name(&self) -> &str {
        DOC.name
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.clone()))
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(arguments.name(), DataType::Utf8, true)))
    }

    fn documentation(&self) -> Option<&Documentation> {
        static DOCUMENTATION: LazyLock<Documentation> = LazyLock::new(|| DOC.for_datafusion());
        Some(&DOCUMENTATION)
    }
}

impl PartitionEvaluator for MetricPattern {
    /// NULL, NaN and infinite values are passed over.
    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let values = cast(&values[0], &DataType::Float64)?;
        let values = values.as_primitive::<Float64Type>().iter().enumerate();
        let (places, values): (Vec<usize>, Vec<f64>) =
            values.filter_map(|(row, value)| Some((row, value.filter(|value| value.is_finite())?))).unzip();
        let mut names = vec![None; rows];
        places
            .into_iter()
            .zip(patterns(&values))
            .for_each(|(row, mark)| names[row] = mark.map(Pattern::name));
        Ok(Arc::new(StringArray::from(names)))
    }
}
