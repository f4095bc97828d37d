//! The forecast and the replay, on generated jobs.

use fastrand::Rng;

use super::*;

type Rate = fn(f64) -> f64;

const MONDAY: f64 = 1_767_571_200.0;
const SEEDS: std::ops::Range<u64> = 0..3;

/// Pushes of one to six jobs each. `rate` gives the pushes an hour at a time, which is in days.
fn generate(seed: u64, days: u32, rate: impl Fn(f64) -> f64) -> Vec<Arrival> {
    let (mut random, mut jobs) = (Rng::with_seed(seed), Vec::new());
    for second in (0..days * 86_400).step_by(10).map(f64::from) {
        if random.f64() < rate(second / DAY) / 360.0 {
            jobs.extend(
                (0..random.u8(1..=6)).map(|job| Arrival(MONDAY + second + f64::from(job), 60.0 + 600.0 * random.f64())),
            );
        }
    }
    jobs
}

fn office(day: f64) -> f64 {
    if day % 7.0 < 5.0 && (8.0..18.0).contains(&(day.fract() * 24.0)) { 15.0 } else { 0.1 }
}

fn replay(jobs: &[Arrival], scored_from_day: f64) -> Replay<'_> {
    let skipped = (MONDAY + scored_from_day * DAY - jobs[0].0).max(0.0);
    Replay { jobs, start_up: 60.0, skipped, scale_down_delay: 120.0, cap: 10_000 }
}

fn ninety() -> Policy {
    Policy::AutoWarm(Goal::new(90, 0, 10_000))
}

#[test]
fn a_fixed_count_scores_what_can_be_worked_out_by_hand() {
    // Three jobs come together each hour.
    let jobs: Vec<_> = (0..75).map(|job| Arrival(MONDAY + f64::from(job / 3) * 3600.0, 100.0)).collect();
    let figures = |count, cap| {
        let score = Replay { cap, ..replay(&jobs, 0.0) }.score(&Policy::Fixed(count));
        format!("{:.2} {:.1} {:.0}", score.instant_share, score.idle_hours_per_day, score.mean_wait)
    };
    assert_eq!([figures(0, 100), figures(3, 100), figures(0, 1)], ["0.00 0.0 60", "1.00 70.8 0", "0.00 0.0 220"]);
    assert_eq!([0.3, 0.5, 1.0].map(|share| replay(&jobs, 0.0).best_fixed(share)), [Some(1), Some(2), Some(3)]);
}

#[test]
fn it_meets_its_goal_for_less_than_the_best_fixed_count_and_nearly_does_on_its_first_day() {
    for seed in SEEDS {
        let jobs = generate(seed, 14, office);
        let (learnt, fixed) = (replay(&jobs, 7.0).score(&ninety()), replay(&jobs, 7.0).best_fixed(0.9).unwrap());
        let cost = learnt.idle_hours_per_day / replay(&jobs, 7.0).score(&Policy::Fixed(fixed)).idle_hours_per_day;
        assert!(
            (0.88..0.92).contains(&learnt.instant_share) && cost < 0.6 && learnt.needed.is_none(),
            "{learnt:?} {cost}"
        );
        let first_day = replay(&generate(seed, 1, office), 0.0).score(&ninety());
        assert!(first_day.instant_share > 0.8 && first_day.idle_hours_per_day < f64::from(24 * fixed), "{first_day:?}");
    }
}

#[test]
fn it_sees_only_the_past() {
    for seed in SEEDS {
        let counts = |later: f64| {
            let (jobs, mut counts) = (generate(seed, 3, |day| if day < 2.5 { office(day) } else { later }), Vec::new());
            replay(&jobs, 0.0).run(&ninety(), |now, count| counts.push((now, count)));
            counts.into_iter().partition::<Vec<_>, _>(|(now, _)| *now < MONDAY + 2.5 * DAY)
        };
        let [quiet, busy] = [2.0, 100.0].map(counts);
        assert!(quiet.0 == busy.0 && quiet.1 != busy.1);
    }
}

#[test]
fn it_stays_between_floor_and_limit_and_says_what_a_missed_goal_takes() {
    for seed in 0..8 {
        let (jobs, mut random) = (generate(seed, 2, office), Rng::with_seed(seed));
        let (floor, most) = (random.u32(0..3), random.u32(2..4));
        let policy = Policy::AutoWarm(Goal::new(90, floor, most));
        let score = replay(&jobs, 0.0).run(&policy, |_, count| assert!((floor..=most).contains(&count)));
        let needed = score.needed.expect("bursts of six do not fit");
        assert!(needed.abs_diff(replay(&jobs, 0.0).best_fixed(0.9).unwrap()) <= 1, "{needed}");
    }
}

#[test]
fn it_recovers_within_a_day_from_a_holiday_a_tenfold_step_and_summer_time() {
    let changes: [(&str, Rate); 4] = [
        ("holiday", |day| if (7.0..14.0).contains(&day) { 0.0 } else { office(day) }),
        ("step up", |day| office(day) * if day < 14.0 { 1.0 } else { 10.0 }),
        ("step down", |day| office(day) * if day < 14.0 { 10.0 } else { 1.0 }),
        ("summer time", |day| office(if day < 14.0 { day } else { day + 1.0 / 24.0 })),
    ];
    for (seed, (name, rate)) in (0..).zip(changes) {
        let jobs = generate(seed, 19, rate);
        // The rest of the week after the first day is scored, against a count that was chosen for just those days.
        let after = replay(&jobs, 15.0);
        let (learnt, fixed) = (after.score(&ninety()), after.score(&Policy::Fixed(after.best_fixed(0.9).unwrap())));
        assert!(learnt.instant_share > 0.86, "{name}: {learnt:?}");
        assert!(learnt.idle_hours_per_day < fixed.idle_hours_per_day, "{name}: {learnt:?} {fixed:?}");
    }
}

#[test]
fn it_outlasts_a_restart_and_a_jump_of_the_clock_and_lets_an_unused_pool_go() {
    let goal = Goal::new(95, 0, 100);
    let live = |forecast: &mut Forecast, from: f64, minutes: u32, burst: u32| {
        let minute = |number: u32| {
            let now = from + 60.0 * f64::from(number);
            let count = forecast.count(&goal, now);
            (0..burst).filter(|_| number.is_multiple_of(10)).for_each(|job| forecast.add_job(now, job < count));
            count
        };
        (0..minutes).map(minute).last().unwrap()
    };
    let mut forecast = Forecast::default();
    assert_eq!(live(&mut forecast, MONDAY, 601, 5), 5);
    for jump in [0.0, -400.0 * DAY, 3600.0, 4000.0 * DAY] {
        let mut restarted: Forecast = serde_json::from_value(serde_json::json!(forecast)).unwrap();
        for forecast in [&mut restarted, &mut forecast.clone()] {
            assert_eq!(live(forecast, MONDAY + 36_600.0 + jump, 31, 5), 5, "{jump}");
        }
    }
    assert_eq!([1, 7].map(|days| live(&mut Forecast::default(), MONDAY, days * 1440, 0)), [1, 0]);
}

#[test]
fn it_is_advised_only_where_it_saves() {
    let saving = |jobs: &[Arrival], replicas| replay(jobs, 0.0).saving_over(replicas, 0);
    let (percent, hours) = saving(&generate(1, 10, office), 6).unwrap();
    assert!((85..95).contains(&percent) && (50.0..110.0).contains(&hours), "{percent} {hours}");
    assert_eq!([saving(&generate(1, 10, |_| 3.0), 5), saving(&generate(1, 2, office), 6)], [None; 2]);
}
