// SPDX-License-Identifier: GPL-2.0

//! Carries out a plan, a slice at a time. The memory may have changed since its survey, so each folio
//! is looked at again just before it moves.

use super::{
    census::Census,
    chunk::{Chunk, Chunks},
    mask::Mask,
    plan::Step,
    tiers::Tiers,
};
use crate::{
    system::{
        folios::Folio,
        memory::{Key, SMALL_PAGE},
        numa::Numa,
        room::Room,
    },
    tiering::moves::{self, Obstacle},
};
use std::collections::{BTreeMap, HashMap};

/// What has been done, in bytes.
#[derive(Clone, Default)]
pub struct Moved {
    pub promoted: u64,
    pub demoted: u64,
    pub not_moved: BTreeMap<Obstacle, u64>,
}

impl Moved {
    pub fn refuse(&mut self, obstacle: Obstacle, bytes: u64) {
        *self.not_moved.entry(obstacle).or_default() += bytes;
    }

    pub fn add(&mut self, more: &Self) {
        self.promoted += more.promoted;
        self.demoted += more.demoted;
        more.not_moved
            .iter()
            .for_each(|(&obstacle, &bytes)| self.refuse(obstacle, bytes));
    }
}

/// The most samples that any one process has of each shared frame.
pub(super) type SharedHeat = HashMap<u64, u32>;

/// A folio that a step has chosen.
struct Load {
    chunk: Key,
    folio: Folio,
    heat: f64,
    /// The fast node that it is to go to, or else it goes to a slow one.
    to: Option<u16>,
}

pub(super) struct Mover<'a, N> {
    pub tiers: &'a Tiers,
    pub capacity: Option<u64>,
    pub moves_shared: bool,
    pub census: &'a mut Census,
    pub chunks: &'a mut Chunks,
    pub moved: &'a mut Moved,
    /// Found at most once for a plan.
    pub shared_heat: &'a mut Option<SharedHeat>,
    pub numa: &'a mut N,
}

impl<N: Numa> Mover<'_, N> {
    pub fn carry_out(&mut self, steps: &[Step]) {
        let (promotions, mut demotions): (BTreeMap<_, _>, _) = self
            .choose(steps)
            .into_iter()
            .partition(|(_, load)| load.to.is_some());
        if demotions.values().any(|load| load.folio.is_shared) {
            let most = self
                .shared_heat
                .take()
                .unwrap_or_else(|| self.find_shared_heat());
            demotions.retain(|_, load| {
                let ours = self.samples_of(load.chunk, &load.folio);
                let is_hot_elsewhere = most
                    .get(&load.folio.frame)
                    .is_some_and(|&most| most > 2 * ours + 1);
                if is_hot_elsewhere {
                    self.fail(load, Obstacle::HotElsewhere);
                }
                !is_hot_elsewhere
            });
            *self.shared_heat = Some(most);
        }
        let freed = self.carry(demotions, &[]);
        self.carry(promotions, &freed);
    }

    fn folios_of(&mut self, key: Key) -> Vec<Folio> {
        let (Some(space), Some(chunk)) = (self.census.spaces.get(&key.pid), self.chunks.get(&key))
        else {
            return Vec::new();
        };
        let addresses = key.address..key.address + chunk.bytes;
        let regions = space.overlapping(addresses.clone());
        regions
            .flat_map(|region| self.numa.folios(key.pid, region, addresses.clone()))
            .collect()
    }

    /// The folios of the steps, by their first address.
    fn choose(&mut self, steps: &[Step]) -> BTreeMap<Key, Load> {
        let mut steps: Vec<_> = steps.iter().collect();
        steps.sort_by_key(|step| step.lot.chunk);
        let mut loads = BTreeMap::new();
        for steps in steps.chunk_by(|a, b| a.lot.chunk == b.lot.chunk) {
            let key = steps[0].lot.chunk;
            let folios = self.folios_of(key);
            let Some(chunk) = self.chunks.get(&key) else {
                continue;
            };
            let mut heads = Mask::default();
            folios
                .iter()
                .map(|folio| chunk.page_of(folio.address))
                .for_each(|page| heads.insert(page..page + 1));
            for step in steps {
                // An earlier slice may have moved part of the lot.
                let layer = chunk.layers.iter().find(|(node, _)| *node == step.lot.node);
                let chosen = layer.map_or(Mask::default(), |(_, pages)| {
                    *pages & step.lot.pages & heads
                });
                let mut left = step.bytes;
                for page in chosen.iter() {
                    let folio =
                        folios[folios.partition_point(|folio| chunk.page_of(folio.address) < page)];
                    let head = Key {
                        address: folio.address,
                        ..key
                    };
                    if folio.bytes <= left && !loads.contains_key(&head) {
                        left -= folio.bytes;
                        loads.insert(
                            head,
                            Load {
                                chunk: key,
                                folio,
                                heat: step.lot.heat,
                                to: step.to,
                            },
                        );
                    }
                }
            }
        }
        loads
    }

    fn samples_of(&self, chunk: Key, folio: &Folio) -> u32 {
        let chunk = self.chunks.get(&chunk);
        chunk.map_or(0, |chunk| chunk.samples(chunk.pages_of(folio.addresses())))
    }

    /// Heat is kept for each process, and one must not demote what another has just promoted.
    fn find_shared_heat(&mut self) -> SharedHeat {
        let has_shared = |chunk: &Chunk| {
            chunk
                .stuck
                .iter()
                .any(|(obstacle, _)| *obstacle == Obstacle::Shared)
        };
        let sampled = self
            .chunks
            .iter()
            .filter(|(_, chunk)| chunk.has_samples && has_shared(chunk));
        let mut most = HashMap::new();
        for key in sampled.map(|(key, _)| *key).collect::<Vec<_>>() {
            for folio in self.folios_of(key) {
                let samples = self.samples_of(key, &folio);
                if folio.is_shared && samples > 0 {
                    most.entry(folio.frame)
                        .and_modify(|most: &mut u32| *most = samples.max(*most))
                        .or_insert(samples);
                }
            }
        }
        most
    }

    /// Moves `loads` to the other tier. `freed` are the large folios that have just left each node;
    /// the result is those that leave now.
    fn carry(&mut self, loads: BTreeMap<Key, Load>, freed: &[(u16, u64)]) -> Vec<(u16, u64)> {
        let mut rooms = BTreeMap::new();
        let mut capacity = self
            .capacity
            .map(|capacity| capacity.saturating_sub(self.census.held_on(&self.tiers.fast)));
        let mut trips = BTreeMap::<u16, BTreeMap<Key, u16>>::new();
        let mut places = Vec::from_iter(moves::locate(self.numa, loads.keys().copied().collect()));
        // A failed demotion leaves less room than was planned, and the hottest are to have it.
        places.sort_by(|(a, _), (b, _)| loads[b].heat.total_cmp(&loads[a].heat));
        for (head, place) in places {
            let load = &loads[&head];
            let from = match place {
                Ok(node) if self.tiers.is_fast(node) == load.to.is_none() => node,
                // Something else has moved it, or it has gone.
                elsewhere => {
                    self.update(load, |chunk, pages| chunk.place(pages, elsewhere.ok()));
                    continue;
                }
            };
            let left = capacity
                .filter(|_| load.to.is_some())
                .map(|left| left.checked_sub(load.folio.bytes));
            let to = match left {
                Some(None) => Err(Obstacle::Capacity),
                _ => self.destination(head, load, from, &mut rooms, freed),
            };
            match to {
                Ok(to) => {
                    capacity = left.unwrap_or(capacity);
                    trips.entry(to).or_default().insert(head, from);
                }
                Err(obstacle) => self.fail(load, obstacle),
            }
        }

        let mut now_freed = Vec::new();
        for (to, origins) in trips {
            for (head, outcome) in moves::carry(self.numa, origins.keys().copied().collect(), to) {
                let (load, from) = (&loads[&head], origins[&head]);
                match outcome {
                    Ok(()) => self.arrive(load, from, to),
                    Err(obstacle) => self.fail(load, obstacle),
                }
                now_freed.extend(
                    outcome
                        .ok()
                        .map(|()| (from, load.folio.bytes))
                        .filter(|&(_, bytes)| bytes > SMALL_PAGE),
                );
            }
        }
        now_freed
    }

    /// The nearest node that may have `load`, and has room for it.
    fn destination(
        &mut self,
        head: Key,
        load: &Load,
        from: u16,
        rooms: &mut BTreeMap<u16, Room>,
        freed: &[(u16, u64)],
    ) -> Result<u16, Obstacle> {
        if load.folio.is_shared && !self.moves_shared {
            return Err(Obstacle::Shared);
        }
        let space = self.census.spaces.get(&head.pid).ok_or(Obstacle::Exited)?;
        let region = space.region_of(head.address).ok_or(Obstacle::Unmapped)?;
        let mut nodes = self
            .tiers
            .nodes
            .nearest(load.to.unwrap_or(from), self.tiers.across_from(from));
        let objection = nodes
            .iter()
            .find_map(|&node| Obstacle::of_rules(space, region, node));
        nodes.retain(|&node| Obstacle::of_rules(space, region, node).is_none());
        // A full fast node is no reason to use another socket's.
        nodes.truncate(if load.to.is_some() { 1 } else { usize::MAX });

        let mut obstacle = objection.unwrap_or(Obstacle::Other);
        for node in nodes {
            let room = rooms.entry(node).or_insert_with(|| {
                let mut room = self.numa.room(node);
                freed
                    .iter()
                    .filter(|(on, _)| *on == node)
                    .for_each(|&(_, bytes)| room.add_block(bytes));
                room
            });
            match room.take(load.folio.bytes, region.is_hugetlb()) {
                Ok(()) => return Ok(node),
                Err(shortage) => obstacle = shortage.into(),
            }
        }
        Err(obstacle)
    }

    fn update(&mut self, load: &Load, change: impl FnOnce(&mut Chunk, Mask)) {
        if let Some(chunk) = self.chunks.get_mut(&load.chunk) {
            let mut pages = Mask::default();
            pages.insert(chunk.pages_of(load.folio.addresses()));
            change(chunk, pages);
        }
    }

    fn arrive(&mut self, load: &Load, from: u16, to: u16) {
        let bytes = load.folio.bytes;
        self.update(load, |chunk, pages| chunk.place(pages, Some(to)));
        self.census
            .held
            .entry(from)
            .and_modify(|held| *held = held.saturating_sub(bytes));
        *self.census.held.entry(to).or_default() += bytes;
        match load.to {
            Some(_) => self.moved.promoted += bytes,
            None => self.moved.demoted += bytes,
        }
    }

    fn fail(&mut self, load: &Load, obstacle: Obstacle) {
        self.moved.refuse(obstacle, load.folio.bytes);
        // Unless it is only room that it lacks, the next plan must choose another.
        if !matches!(
            obstacle,
            Obstacle::NodeFull | Obstacle::NoHugePage | Obstacle::Capacity
        ) {
            self.update(load, |chunk, pages| chunk.stick(pages, obstacle));
        }
    }
}
