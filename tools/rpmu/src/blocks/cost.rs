// SPDX-License-Identifier: GPL-2.0

//! What each event adds to a block's cycles, by least squares. Comparing runs with and without one
//! event would charge it for another that tends to come with it.

/// A cause is fitted only if it varies, apart from those before it, as much as in so many runs.
const LEAST_VARIATION: f64 = 4.0;

/// The sums of products of a constant, each cause, and the cycles, as a lower triangle.
pub struct Fit(Box<[f64]>);

fn at(row: usize, column: usize) -> usize {
    let (row, column) = (row.max(column), row.min(column));
    row * (row + 1) / 2 + column
}

impl Fit {
    pub fn new(causes: usize) -> Self {
        Self(vec![0.0; at(causes + 2, 0)].into())
    }

    /// `terms` has [`Fit::CONSTANT`], and each [`Fit::term`] that is not zero.
    pub fn add(&mut self, terms: &[(usize, f64)]) {
        for (index, &(row, value)) in terms.iter().enumerate() {
            for &(column, other) in &terms[..=index] {
                self.0[at(row, column)] += value * other;
            }
        }
    }

    pub const CONSTANT: (usize, f64) = (0, 1.0);

    /// The cycles come after the last cause.
    pub fn term(cause: usize, value: f64) -> (usize, f64) {
        (cause + 1, value)
    }

    /// The cycles that each of the `causes` adds, where the runs can tell.
    pub fn solve(&self, causes: usize) -> Vec<Option<f64>> {
        let cycles = causes + 1;
        let mut rows: Vec<Vec<f64>> = (0..cycles)
            .map(|row| (0..=cycles).map(|column| self.0[at(row, column)]).collect())
            .collect();
        let mut is_fitted = vec![false; cycles];
        for pivot in 0..cycles {
            let (own, size) = (rows[pivot].clone(), rows[pivot][pivot]);
            is_fitted[pivot] = size >= LEAST_VARIATION;
            for (_, row) in rows
                .iter_mut()
                .enumerate()
                .filter(|&(index, _)| is_fitted[pivot] && index != pivot)
            {
                let factor = row[pivot] / size;
                row.iter_mut()
                    .zip(&own)
                    .for_each(|(value, own)| *value -= factor * own);
            }
        }
        (1..cycles)
            .map(|cause| is_fitted[cause].then(|| rows[cause][cycles] / rows[cause][cause]))
            .collect()
    }
}
