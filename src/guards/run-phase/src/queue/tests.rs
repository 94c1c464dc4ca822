use super::*;

/// Each file's fixtures and tests, in seconds. A negative time ties a test to the one before it.
type Suite = [(f64, Vec<f64>)];

/// The slots of each file's tests, the order of all starts, and the end.
fn run(suite: &Suite, is_timed: bool, slots: usize) -> (Vec<Vec<usize>>, Vec<usize>, f64) {
    let mut times = Vec::new();
    let batch = |(fixtures, tests): &(f64, Vec<f64>)| {
        let entry = |seconds: &f64| {
            times.push((seconds.abs(), *fixtures));
            let weight = if is_timed { seconds.abs() } else { 1.0 };
            Entry { id: times.len() - 1, weight, is_tied: *seconds < 0.0 }
        };
        let (tests, fixtures) = (tests.iter().map(entry).collect(), *fixtures);
        Batch { tests, fixtures: if is_timed { fixtures } else { 0.0 }, ..Batch::default() }
    };
    let batches: Vec<_> = suite.iter().map(batch).collect();
    let (mut starts, end) = play(Queue::new(&batches, is_timed, slots), |test| times[test]);
    let order = starts.iter().map(|(test, _)| *test).collect();
    starts.sort_unstable();
    assert!(starts.iter().map(|(test, _)| *test).eq(0..times.len()), "each test starts once");
    let slots = |batch: &Batch| batch.tests.iter().map(|test| starts[test.id].1).collect();
    (batches.iter().map(slots).collect(), order, end)
}

/// 200 tests with a long tail in 10 files, nearly half of them in the first.
fn uneven(seed: u64) -> Vec<(f64, Vec<f64>)> {
    let mut times: Vec<_> = (1..=200).map(|rank| 2.5 / f64::from(rank).powf(0.65)).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut times);
    let (large, rest) = times.split_at(92);
    [large].into_iter().chain(rest.chunks(12)).map(|tests| (0.6, tests.to_vec())).collect()
}

#[test]
fn an_uneven_suite_ends_near_the_best_possible_time() {
    for (is_timed, most_mean, most_worst) in [(true, 1.04, 1.07), (false, 1.12, 1.3)] {
        let ratio = |seed| {
            let suite = uneven(seed);
            let work: f64 = suite.iter().map(|(own, tests)| own + tests.iter().sum::<f64>()).sum();
            (2.0 + run(&suite, is_timed, 4).2) / (2.0 + work / 4.0)
        };
        let ratios: Vec<_> = (0..100).map(ratio).collect();
        let (mean, worst) =
            (ratios.iter().sum::<f64>() / 100.0, ratios.iter().copied().fold(0.0, f64::max));
        assert!(mean <= most_mean && worst <= most_worst, "{is_timed}: {mean}, {worst}");
    }
}

#[test]
fn a_file_is_split_only_where_that_ends_the_run_sooner() {
    let table: [(&Suite, _); 5] = [
        (&[(0.1, vec![1.0; 8])], true),
        (&[(0.0, vec![0.01; 8])], false),
        (&[(9.0, vec![0.1; 8]), (0.0, vec![5.0])], false),
        (&[(0.0, vec![1.0, -1.0, -1.0, -1.0])], false),
        (&[(0.5, vec![1.0; 4]), (0.5, vec![1.0; 4])], false),
    ];
    for (suite, is_split) in table {
        for is_timed in [false, true] {
            let (slots, ..) = run(suite, is_timed, 2);
            let has_two = slots[0].iter().any(|slot| *slot != slots[0][0]);
            assert_eq!(has_two, is_split, "{suite:?}, {is_timed}");
        }
    }
    let beside_a_long_test = [(0.1, vec![1.0; 8]), (0.0, vec![30.0])];
    assert_eq!(run(&beside_a_long_test, true, 4).0[0], [1; 8]);
}

#[test]
fn ties_hold_and_each_stretch_keeps_its_order_in_any_suite() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let file = |_| {
            let count = random.usize(1..15);
            let mut time =
                |_| (0.001 + random.f64().powi(4) * 5.0) * [1.0, -1.0][random.usize(..2)];
            (time(0).abs(), (0..count).map(time).collect())
        };
        let suite: Vec<(f64, Vec<f64>)> = (0..=seed % 7).map(file).collect();
        let (slots, order, _) = run(&suite, seed % 2 == 0, 1 + seed as usize % 5);
        let place = |test| order.iter().position(|it| *it == test);
        let mut first = 0;
        for ((_, tests), slots) in suite.iter().zip(slots) {
            for at in (1..tests.len()).filter(|at| tests[*at] < 0.0) {
                assert!(slots[at] == slots[at - 1] && place(first + at) > place(first + at - 1));
            }
            first += tests.len();
        }
    }
}

#[test]
fn a_file_that_failed_goes_first_and_a_lost_slot_gives_its_tests_back() {
    let batch = |ids: Stretch, failed_before| Batch {
        tests: ids.map(|id| Entry { id, weight: 1.0, is_tied: false }).collect(),
        fixtures: 0.0,
        failed_before,
        stage: 0,
    };
    let mut queue = Queue::new(&[batch(0..3, false), batch(3..5, true)], false, 2);
    assert_eq!([0, 0].map(|slot| queue.next(slot, 0.0)), [3, 4].map(Next::Run));
    queue.put_back(0);
    queue.give_back(0);
    assert!(queue.is_worth_starting(100.0, 0, 0.0) && !queue.is_worth_starting(100.0, 1, 0.0));
    assert_eq!([1; 4].map(|slot| queue.next(slot, 0.0)), [4, 0, 1, 2].map(Next::Run));
    assert_eq!(queue.next(1, 0.0), Next::Done);
    assert!(!queue.is_worth_starting(0.0, 0, 0.0));
}

/// The full sweep has a million tests and 1,024 slots.
#[test]
fn sweep_a_thousand_tests_for_each_slot_keep_all_busy() {
    let scale = if std::env::var_os("CI_GUARDS_FULL_SWEEP").is_some() { 16 } else { 1 };
    let (files, slots) = (125 * scale, 64 * scale);
    let mut random = fastrand::Rng::with_seed(1);
    let file = |_| (0.5, Vec::from_iter((0..500).map(|_| 0.02 / (random.f64() + 0.002))));
    let suite = Vec::from_iter((0..files).map(file));
    let work: f64 = suite.iter().map(|(own, tests)| own + tests.iter().sum::<f64>()).sum();
    for (is_timed, most) in [(true, 1.02), (false, 1.1)] {
        let ratio = run(&suite, is_timed, slots).2 / (work / slots as f64);
        assert!(ratio <= most, "{is_timed}: {ratio}");
    }
}

#[test]
fn no_process_is_started_for_tests_that_cannot_leave_their_slot() {
    for is_tied in [false, true] {
        let entry = |id| Entry { id, weight: 100.0, is_tied: is_tied && id > 0 };
        let class = Batch { tests: (0..9).map(entry).collect(), ..Batch::default() };
        let mut queue = Queue::new(&[class], false, 2);
        assert_eq!(queue.next(0, 0.0), Next::Run(0));
        queue.built_fixtures(0, 0.0, 0.0);
        assert_eq!(queue.is_worth_starting(0.1, 1, 50.0), !is_tied);
    }
}
