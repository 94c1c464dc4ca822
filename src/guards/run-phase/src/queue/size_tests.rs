use fastrand::Rng;

use super::*;

/// A card is its machine and its number there.
type Card = (usize, usize);

/// Each test's GPUs, if it declares them, and its seconds.
type Tests = [(Option<usize>, f64)];

/// `most` slots on each machine, or as many as its cards allow.
fn floor(machines: &[usize], each: usize, sharers: usize, most: usize) -> Floor<Card> {
    let cards =
        |(machine, count): (usize, &usize)| Vec::from_iter((0..*count).map(|n| (machine, n)));
    let cards: Vec<_> = machines.iter().enumerate().map(cards).collect();
    let mut homes = Vec::new();
    for (machine, own) in cards.iter().enumerate() {
        let groups = own.chunks_exact(each).cycle().take(most.min(own.len() / each * sharers));
        homes.extend(groups.map(|group| (machine, group.to_vec())));
    }
    Floor::new(cards, homes, sharers)
}

/// Up to `file` tests of a size form a batch.
fn fill(dispatch: &mut Dispatch<Card>, tests: &Tests, is_timed: bool, file: usize) {
    let entry = |&id: &usize| Entry {
        id,
        weight: if is_timed { tests[id].1 } else { 1.0 },
        is_tied: id % 5 == 4,
    };
    let batch =
        |ids: &[usize]| Batch { tests: ids.iter().map(entry).collect(), ..Batch::default() };
    let sizes = tests.iter().map(|(gpus, _)| *gpus).enumerate();
    dispatch.fill(sizes, is_timed, |ids| ids.chunks(file).map(batch).collect());
}

fn played(machines: &[usize], tests: &Tests, is_timed: bool) -> (Vec<usize>, f64) {
    let mut dispatch = Dispatch::new(floor(machines, 1, 1, usize::MAX));
    fill(&mut dispatch, tests, is_timed, 1);
    let (starts, end) = play::<Card>(dispatch, |id| (tests[id].1, 0.0));
    (starts.into_iter().map(|(id, _)| id).collect(), end)
}

/// Slots act in a random order, and processes crash, ask for retries and lose their slots.
#[test]
fn no_gpu_ever_has_two_users_and_every_test_starts() {
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let (each, sharers) = (random.usize(1..3), [1, 1, 3][random.usize(..3)]);
        let machines = Vec::from_iter((0..random.usize(1..4)).map(|_| random.usize(each..10)));
        let mut dispatch = Dispatch::new(floor(&machines, each, sharers, random.usize(1..20)));
        let (slots, largest) = (dispatch.floor.slots(), dispatch.floor.largest());
        let test = |_| (random.bool().then(|| random.usize(..=largest)), 0.1 + random.f64());
        let tests: Vec<_> = (0..seed % 50).map(test).collect();
        // As in a run test by test, the first processes start before the sizes are known.
        (0..slots)
            .filter(|_| seed % 2 == 0)
            .for_each(|slot| assert!(dispatch.open(slot).is_some()));
        fill(&mut dispatch, &tests, random.bool(), random.usize(1..6));

        let (mut owed, mut running) = (vec![1; tests.len()], vec![None; slots]);
        let (mut live, mut homes) = (Vec::from_iter(0..slots), vec![None; slots]);
        for tick in 0.. {
            assert!(tick < 200_000, "seed {seed}: these never start: {owed:?}");
            if owed.iter().all(|starts| *starts == 0) {
                break;
            }
            let (slot, now) = (live[random.usize(..live.len())], f64::from(tick) / 100.0);
            let started = if dispatch.floor.held(slot).is_none() {
                // A machine keeps at least one slot.
                if slot % 7 == 6
                    && homes[slot].is_some()
                    && homes[slot] == homes[slot - 1]
                    && random.u8(..9) == 0
                {
                    dispatch.lose(slot);
                    live.retain(|other| *other != slot);
                    continue;
                }
                let Some(Errand::Retry(id)) = dispatch.start(slot, 0.5, now) else { continue };
                id
            } else if let Some(id) = running[slot].take().filter(|_| random.u8(..9) == 0) {
                owed[id] += 1;
                dispatch.retry(slot, id);
                dispatch.end(slot);
                continue;
            } else {
                dispatch.tell(slot, |queue| queue.ran(slot, now));
                match dispatch.next(slot, now) {
                    Next::Run(id) => id,
                    Next::Wait => continue,
                    Next::Done => {
                        dispatch.end(slot);
                        continue;
                    }
                }
            };
            assert!(owed[started] > 0, "seed {seed}: {started} starts twice");
            (owed[started], running[slot]) = (owed[started] - 1, Some(started));

            let cards = dispatch.floor.held(slot).unwrap().1;
            assert_eq!(cards.len(), tests[started].0.unwrap_or(each), "seed {seed}");
            for card in cards {
                assert_eq!(
                    *homes[slot].get_or_insert(card.0),
                    card.0,
                    "seed {seed}: another machine"
                );
                let held = (0..slots).filter_map(|other| dispatch.floor.held(other));
                let users =
                    held.flat_map(|(_, cards)| cards).filter(|other| *other == card).count();
                let most = if tests[started].0.is_some() { 1 } else { sharers };
                assert!(users <= most, "seed {seed}: {card:?} has {users} users");
            }
        }
    }
}

#[test]
fn large_ones_start_first_and_small_ones_fill_the_gaps() {
    let tests = [1, 5, 2, 5, 8, 1, 0].map(|gpus| (Some(gpus), 1.0));
    assert_eq!(played(&[8], &tests, false), (vec![4, 6, 1, 2, 0, 3, 5], 3.0));
    // Only the second machine can hold the large one, and the first does not wait for it.
    let tests = [1, 1, 1, 1, 4, 4].map(|gpus| (Some(gpus), 1.0));
    assert_eq!(played(&[2, 4], &tests, false).1, 2.0);
}

#[test]
fn only_as_many_processes_make_room_as_a_large_test_needs() {
    for (sharers, expected) in [(1, 4), (2, 8)] {
        let mut dispatch = Dispatch::new(floor(&[8, 8], 1, sharers, usize::MAX));
        let slots = 0..dispatch.floor.slots();
        slots.clone().for_each(|slot| assert!(dispatch.open(slot).is_some()));
        let tests = [&[(None, 1.0); 100][..], &[(Some(4), 1.0)]].concat();
        fill(&mut dispatch, &tests, false, 1);
        let left: Vec<_> = slots.filter(|slot| dispatch.next(*slot, 0.0) == Next::Done).collect();
        assert_eq!(left.len(), expected);
        for slot in &left[1..] {
            dispatch.end(*slot);
            assert_eq!(dispatch.start(*slot, 1.0, 0.0), None, "a small one takes the room again");
        }
        dispatch.end(left[0]);
        assert!(dispatch.start(left[0], 1.0, 0.0).is_some());
        assert_eq!(dispatch.next(left[0], 0.0), Next::Run(100));
    }
}

#[test]
fn a_test_is_stranded_once_its_machine_has_too_few_cards() {
    let mut dispatch = Dispatch::new(floor(&[2], 1, 1, 2));
    fill(&mut dispatch, &[(Some(2), 1.0), (None, 1.0)], false, 1);
    dispatch.floor.keep_only(0, &[(0, 0)]);
    assert_eq!((dispatch.take(0, 0.0), dispatch.stranded()), (Next::Run(1), None));
    assert_eq!((dispatch.take(0, 1.0), dispatch.stranded()), (Next::Done, Some(2)));
}

#[test]
fn a_mix_of_sizes_ends_near_the_best_possible_time() {
    for (is_timed, most_mean, most_worst) in [(true, 1.02, 1.08), (false, 1.1, 1.25)] {
        let ratio = |seed| {
            let random = &mut Rng::with_seed(seed);
            let test = |_| {
                (
                    Some([1, 1, 1, 1, 2, 2, 4, 8][random.usize(..8)]),
                    0.1 + 3.0 * random.f64().powi(3),
                )
            };
            let tests: Vec<_> = (0..60).map(test).collect();
            let work: f64 =
                tests.iter().map(|(gpus, seconds)| gpus.unwrap() as f64 * seconds).sum();
            played(&[8], &tests, is_timed).1 / (work / 8.0)
        };
        let ratios: Vec<_> = (0..40).map(ratio).collect();
        let (mean, worst) =
            (ratios.iter().sum::<f64>() / 40.0, ratios.iter().copied().fold(0.0, f64::max));
        assert!(mean <= most_mean && worst <= most_worst, "{is_timed}: {mean}, {worst}");
    }
}
