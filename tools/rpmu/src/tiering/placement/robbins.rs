// SPDX-License-Identifier: GPL-2.0

//! What a few samples say of a page, judged by the other pages of its district that have as many.
//!
//! Whatever the spread of the heat, pages with `k` samples have a mean true count of
//! `(k + 1) n(k + 1) / n(k)`, where `n` counts pages. That is Robbins's formula. It needs many pages,
//! but sees at once that a few samples mark a hot one where most have none.

use super::chunk::Chunk;

/// Fewer samples are too often luck to be worth a move, and a page with many needs no help.
const FEWEST_SAMPLES: usize = 3;
const MOST_SAMPLES: usize = 22;
/// Only what holds beyond so many standard errors is believed.
const STANDARD_ERRORS: f64 = 3.0;
/// In a chunk that is so many times as hot as its district, the neighbours say more.
const EVEN_ENOUGH: f64 = 1.4;

/// The small pages of a district, on any node: moving the hot ones must not change the picture.
#[derive(Clone, Copy, Default)]
pub struct Histogram {
    with_samples: [u32; MOST_SAMPLES + 2],
    pages: u64,
    samples: u64,
}

impl Histogram {
    pub fn of(chunk: &Chunk) -> Self {
        let mut histogram = Self::default();
        for &(_, pages) in chunk.layers.iter().filter(|_| chunk.tails.is_empty()) {
            let pages = chunk.own(pages);
            histogram.pages += pages.len();
            if !chunk.has_samples {
                histogram.with_samples[0] += pages.len() as u32;
                continue;
            }
            for count in pages.iter().map(|page| chunk.counts[page]) {
                histogram.samples += u64::from(count);
                histogram
                    .with_samples
                    .get_mut(usize::from(count))
                    .into_iter()
                    .for_each(|pages| *pages += 1);
            }
        }
        histogram
    }

    pub fn add(&mut self, more: &Self) {
        self.with_samples
            .iter_mut()
            .zip(more.with_samples)
            .for_each(|(pages, more)| *pages += more);
        (self.pages, self.samples) = (self.pages + more.pages, self.samples + more.samples);
    }

    /// Brings `estimate` within the true counts to expect of a page with `samples`, in the part
    /// `chunk` of this district.
    pub fn bound(&self, chunk: &Self, samples: u32, estimate: f64) -> f64 {
        let count = samples as usize;
        if count > MOST_SAMPLES || chunk.pages == 0 || self.samples == 0 {
            return estimate;
        }
        let [alike, above] = [count, count + 1].map(|count| f64::from(self.with_samples[count]));
        let usual = |sign: f64| {
            (count + 1) as f64 * (above + sign * STANDARD_ERRORS * (above + 1.0).sqrt()) / alike
        };
        // In a cold chunk a sample is more likely to be luck, and in a hot one the lack of it is.
        let density = |part: &Self| part.samples as f64 / part.pages as f64;
        let warmth = density(chunk) / density(self);
        let floor = if count < FEWEST_SAMPLES {
            0.0
        } else {
            usual(-1.0) * warmth.min(1.0)
        };
        let cap = if warmth < EVEN_ENOUGH {
            usual(1.0) * warmth.max(1.0)
        } else {
            estimate
        };
        estimate.min(cap).max(floor)
    }
}
