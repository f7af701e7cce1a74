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
    let mut seating = Seating::new(shards);
    (0..shards.len()).for_each(|shard| seating.seat(shard));
    seating.chosen
}

/// A minimum-cost flow from shards through hosts to zones, all known by their position.
struct Seating {
    /// The host of each member of each shard.
    members: Vec<Vec<usize>>,
    chosen: Vec<Option<usize>>,
    zone_of: Vec<usize>,
    hosts_in: Vec<Vec<usize>>,
    /// The shards whose primary is on each host.
    tenants: Vec<Vec<usize>>,
    per_zone: Vec<usize>,
    /// The pairs of primaries that share a host.
    sharing: isize,
}

/// The cheapest known way to bring one more primary to a host.
#[derive(Clone, Copy)]
struct Arrival {
    /// The change, on the way, in the number of pairs of primaries that share a host.
    cost: isize,
    by: Way,
}

#[derive(Clone, Copy)]
enum Way {
    /// The shard moves here, to this member.
    Shard(usize, usize),
    /// This other host in the zone gains a primary, so one of those here has to leave.
    Neighbour(usize),
}

impl Seating {
    fn new<Zone: Ord, Host: Ord>(shards: &[Vec<(Zone, Host)>]) -> Self {
        let (mut zones, mut hosts, mut zone_of) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let mut members = vec![Vec::new(); shards.len()];
        for (places, members) in shards.iter().zip(&mut members) {
            for place in places {
                members.push(*hosts.entry(place).or_insert_with(|| {
                    let next = zones.len();
                    zone_of.push(*zones.entry(&place.0).or_insert(next));
                    zone_of.len() - 1
                }));
            }
        }
        let mut hosts_in = vec![Vec::new(); zones.len()];
        zone_of.iter().enumerate().for_each(|(host, zone)| hosts_in[*zone].push(host));
        Self {
            members,
            chosen: vec![None; shards.len()],
            zone_of,
            hosts_in,
            tenants: vec![Vec::new(); hosts.len()],
            per_zone: vec![0; zones.len()],
            sharing: 0,
        }
    }

    /// Gives one more shard a primary, pushing earlier ones along where that pays.
    fn seat(&mut self, shard: usize) {
        let (arrivals, Some((cost, end))) = self.search(shard) else { return };
        self.per_zone[self.zone_of[end]] += 1;
        self.sharing += cost;
        let mut next = Some(end);
        while let Some((host, arrival)) = next.and_then(|host| Some((host, arrivals[host]?))) {
            next = match arrival.by {
                Way::Neighbour(other) => Some(other),
                Way::Shard(mover, member) => {
                    self.tenants[host].push(mover);
                    let left =
                        self.chosen[mover].replace(member).map(|old| self.members[mover][old]);
                    left.inspect(|left| self.tenants[*left].retain(|other| *other != mover))
                }
            };
        }
    }

    /// The best arrival at each host, and the cost and host of the best end. The first found wins a tie.
    fn search(&self, shard: usize) -> (Vec<Option<Arrival>>, Option<(isize, usize)>) {
        let mut search =
            Search { arrivals: vec![None; self.tenants.len()], queue: VecDeque::new() };
        let (mut zone_costs, mut best) = (vec![isize::MAX; self.per_zone.len()], None);
        // While no host is shared no detour can save anything, so this cannot be beaten.
        let floor = (self.sharing == 0)
            .then(|| (self.per_zone.iter().copied().min().unwrap_or_default(), 0));
        search.offer_members(shard, &self.members[shard], 0);
        let rank = |host: usize, cost: isize| {
            (self.per_zone[self.zone_of[host]], cost + self.tenants[host].len() as isize)
        };
        if let Some(&host) = self.members[shard].iter().find(|host| Some(rank(**host, 0)) == floor)
        {
            return (search.arrivals, Some((0, host)));
        }
        while let Some((host, cost)) = search.queue.pop_front() {
            let zone = self.zone_of[host];
            let rank @ (_, staying) = rank(host, cost);
            if staying < zone_costs[zone] {
                zone_costs[zone] = staying;
                if best.is_none_or(|(least, _)| rank < least) {
                    best = Some((rank, host));
                }
                for &other in &self.hosts_in[zone] {
                    if let Some(sharers) = self.tenants[other].len().checked_sub(1) {
                        search.offer(other, staying - sharers as isize, Way::Neighbour(host));
                    }
                }
            }
            for &tenant in &self.tenants[host] {
                search.offer_members(tenant, &self.members[tenant], cost);
            }
        }
        (search.arrivals, best.map(|((_, cost), host)| (cost, host)))
    }
}

struct Search {
    arrivals: Vec<Option<Arrival>>,
    queue: VecDeque<(usize, isize)>,
}

impl Search {
    fn offer(&mut self, host: usize, cost: isize, by: Way) {
        if self.arrivals[host].is_none_or(|known| cost < known.cost) {
            self.arrivals[host] = Some(Arrival { cost, by });
            self.queue.push_back((host, cost));
        }
    }

    fn offer_members(&mut self, shard: usize, hosts: &[usize], cost: isize) {
        for (member, host) in hosts.iter().enumerate() {
            self.offer(*host, cost, Way::Shard(shard, member));
        }
    }
}
