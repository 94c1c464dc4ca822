//! The tests in one row, file by file, and the places at which that may be cut.

use std::ops::Range;

/// No file is split to gain fewer seconds than this.
pub(super) const LEAST_GAIN: f64 = 0.2;

/// Tests of one file that follow each other, or a group that spans such runs.
#[derive(Debug, Clone, Default)]
pub(crate) struct Batch {
    pub(crate) tests: Vec<Entry>,
    /// The seconds that its fixtures take.
    pub(crate) fixtures: f64,
    pub(crate) failed_before: bool,
    /// The batches of an earlier stage start first.
    pub(crate) stage: usize,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) id: usize,
    /// Its expected seconds. Without timings, every test has the same weight.
    pub(crate) weight: f64,
    /// It must run in the same slot as the test before it.
    pub(crate) is_tied: bool,
}

/// Places in the row, all in one batch.
pub(super) type Stretch = Range<usize>;

#[derive(Default)]
pub(super) struct Row {
    /// Each test's id and batch.
    pub(super) tests: Vec<(usize, usize)>,
    pub(super) batches: Vec<Stretch>,
    /// The weight of all tests before each place.
    sums: Vec<f64>,
    /// The places at which a stretch may start or end.
    pub(super) cuts: Vec<usize>,
    /// How many of them come before each place.
    cuts_before: Vec<usize>,
}

impl Row {
    pub(super) fn new(batches: &[Batch]) -> Self {
        let mut row = Self { sums: vec![0.0], cuts_before: vec![0], ..Self::default() };
        for (number, batch) in batches.iter().enumerate() {
            let start = row.tests.len();
            for (at, test) in (start..).zip(&batch.tests) {
                row.cuts.extend((at == start || !test.is_tied).then_some(at));
                row.cuts_before.push(row.cuts.len());
                row.sums.push(row.sums[at] + test.weight);
                row.tests.push((test.id, number));
            }
            row.batches.push(start..row.tests.len());
        }
        row.cuts.push(row.tests.len());
        row
    }

    pub(super) fn batch(&self, at: usize) -> usize {
        self.tests[at].1
    }

    pub(super) fn weight(&self, stretch: Stretch) -> f64 {
        self.sums[stretch.end] - self.sums[stretch.start]
    }

    pub(super) fn first_cut(&self, from: usize) -> usize {
        self.cuts[self.cuts_before[from]]
    }

    /// The cuts among `places` on either side of where the tests from `start` weigh `weight`.
    pub(super) fn cuts_near(
        &self,
        places: Range<usize>,
        start: usize,
        weight: f64,
    ) -> impl Iterator<Item = usize> {
        let cuts = &self.cuts[self.cuts_before[places.start]..self.cuts_before[places.end]];
        let after = cuts.partition_point(|cut| self.sums[*cut] < self.sums[start] + weight);
        cuts.iter().copied().skip(after.saturating_sub(1)).take(2)
    }
}
