// SPDX-License-Identifier: GPL-2.0

//! The time that a sample takes, and whether the machine was quiet enough to tell.

/// The middle half of the rounds may spread over this share of the median.
const NOISE_LIMIT: f64 = 0.2;

/// In nanoseconds.
#[derive(Clone, Copy)]
pub struct Timing {
    median: f64,
    /// From the first quartile of the rounds to the third.
    spread: f64,
}

impl Timing {
    pub fn of(mut rounds: Vec<f64>) -> Option<Self> {
        rounds.sort_by(f64::total_cmp);
        let (last, quarter) = (rounds.len().checked_sub(1)?, rounds.len() / 4);
        Some(Self {
            median: rounds[last / 2],
            spread: rounds[last - quarter] - rounds[quarter],
        })
    }

    fn is_noisy(&self) -> bool {
        self.spread >= NOISE_LIMIT * self.median
    }
}

/// Each of `rows` has an event, and its timing under each of the `drivers`.
pub fn table<'a>(
    drivers: [&str; 2],
    rows: impl Iterator<Item = (&'a str, [Option<Timing>; 2])>,
) -> Vec<String> {
    let line = |event: &str, [builtin, rpmu]: [&str; 2], ratio: &str| {
        format!("{event:<16} {builtin:>20} {rpmu:>20} {ratio:>6}")
    };
    let (mut lines, mut was_noisy) = (vec![line("event", drivers, "ratio")], false);
    for (event, timings) in rows {
        let text =
            |timing: Timing| format!("{:.0} +- {:.0} ns", timing.median, timing.spread / 2.0);
        let [builtin, rpmu] = timings.map(|timing| timing.map_or("-".into(), text));
        let is_noisy = timings.iter().flatten().any(Timing::is_noisy);
        let ratio = match timings {
            _ if is_noisy => "noisy".into(),
            [Some(builtin), Some(rpmu)] => format!("{:.2}", rpmu.median / builtin.median),
            _ => "-".into(),
        };
        lines.push(line(event, [&builtin, &rpmu], &ratio));
        was_noisy |= is_noisy;
    }
    lines.extend(
        was_noisy
            .then(|| "The machine was too noisy to tell: run this again while it is idle.".into()),
    );
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_given_only_if_most_rounds_agree() {
        let text = |rounds: &[f64]| {
            let timings = [vec![2000.0; 7], rounds.into()].map(Timing::of);
            table(["a", "b"], [("ibs_op", timings)].into_iter())[1..].concat()
        };
        let with_an_outlier = text(&[1500.0, 1480.0, 9000.0, 1520.0, 1490.0, 1510.0, 1470.0]);
        assert!(
            with_an_outlier.ends_with("1500 +- 20 ns   0.75"),
            "{with_an_outlier}"
        );
        for rounds in [
            &[1500.0, 4640.0, 5000.0, 1400.0, 6000.0, 4000.0, 4700.0][..],
            &[-50.0; 7],
        ] {
            assert!(
                text(rounds).contains("ns  noisyThe machine was too noisy"),
                "{rounds:?}"
            );
        }
        assert!(text(&[]).ends_with(" -      -"));
    }
}
