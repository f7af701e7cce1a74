use std::collections::{BTreeMap, VecDeque};

/// Picks each shard's primary from its members' `(zone, host)` places, so that as few as possible
/// share a zone, and then a host. The answer is an index for each shard that has members.
///
/// ```
/// use valkey_topology::planner::spread;
///
/// let (a, b) = (("east", "a"), ("west", "b"));
/// assert_eq!(spread(&[vec![a, b], vec![a]]), [Some(1), Some(0)]);
/// ```
pub fn spread<Zone: Ord, Host: Ord>(shards: &[Vec<(Zone, Host)>]) -> Vec<Option<usize>> {
    let mut chosen = vec![None; shards.len()];
    let (mut tenants, mut per_zone) =
        (BTreeMap::<_, Vec<usize>>::new(), BTreeMap::<_, usize>::new());
    for shard in 0..shards.len() {
        // Every place that this shard can fill, itself or by pushing earlier shards along.
        let (mut filled_by, mut order) = (BTreeMap::new(), Vec::new());
        let mut movable = VecDeque::from([shard]);
        while let Some(mover) = movable.pop_front() {
            for (member, place) in shards[mover].iter().enumerate() {
                filled_by.entry(place).or_insert_with(|| {
                    order.push(place);
                    movable.extend(tenants.get(place).into_iter().flatten());
                    (mover, member)
                });
            }
        }
        let crowding = |place: &&(Zone, Host)| {
            (per_zone.get(&place.0).copied(), tenants.get(place).map(Vec::len))
        };
        let mut next = order.into_iter().min_by_key(crowding);
        next.iter().for_each(|place| *per_zone.entry(&place.0).or_default() += 1);
        while let Some(place) = next {
            let (mover, member) = filled_by[place];
            tenants.entry(place).or_default().push(mover);
            next = chosen[mover].replace(member).map(|left| &shards[mover][left]);
            if let Some(sharers) = next.and_then(|left| tenants.get_mut(left)) {
                sharers.retain(|other| *other != mover);
            }
        }
    }
    chosen
}
