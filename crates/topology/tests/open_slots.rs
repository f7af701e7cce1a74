#![cfg(test)]

#[allow(dead_code, reason = "other tests use the rest")]
mod model;

use model::{Model, id};
use valkey_topology::planner::{Closing, Move, close_open_slots};
use valkey_topology::{OpenSlot, Role, Slot};

/// In three shards of two, server 0 owns it.
fn slot() -> Slot {
    Slot::new(7).unwrap()
}

fn to(number: usize) -> OpenSlot {
    OpenSlot::Migrating { slot: slot(), to: id(number) }
}

fn from(number: usize) -> OpenSlot {
    OpenSlot::Importing { slot: slot(), from: id(number) }
}

fn finish(from: usize, to: usize) -> Closing {
    Closing::Finish(Move { from: id(from), to: id(to), slots: [slot()].into_iter().collect() })
}

fn stabilize(number: usize) -> Closing {
    Closing::Stabilize(id(number), slot())
}

fn closings(markers: &[(usize, OpenSlot)], change: impl Fn(&mut Model)) -> Vec<Closing> {
    let mut model = Model::formed(3, 1);
    for (number, marker) in markers {
        model.servers[*number].entry.open_slots.push(*marker);
    }
    change(&mut model);
    close_open_slots(&model.views().iter().collect::<Vec<_>>())
}

#[test]
fn a_move_is_finished_whichever_end_is_marked() {
    for markers in [&[(0, to(1)), (1, from(0))][..], &[(0, to(1))], &[(1, from(0))]] {
        assert_eq!(closings(markers, |_| {}), [finish(0, 1)]);
    }
}

#[test]
fn of_two_importers_the_one_that_clients_are_sent_to_comes_first() {
    assert_eq!(closings(&[(0, to(2)), (1, from(0)), (2, from(0))], |_| {}), [finish(0, 2)]);
}

#[test]
fn a_source_that_missed_the_end_is_told_or_stabilized() {
    let claim = |model: &mut Model| model.servers[1].entry.slots = "7".parse().unwrap();
    assert_eq!(closings(&[(0, to(1))], claim), [finish(0, 1)]);
    assert_eq!(closings(&[(2, to(0))], |_| {}), [stabilize(2)]);
}

#[test]
fn a_marker_that_names_a_replica_means_its_primary() {
    assert_eq!(closings(&[(0, to(4))], |_| {}), [finish(0, 1)]);
    assert_eq!(closings(&[(0, to(3))], |_| {}), [stabilize(0)]);
}

#[test]
fn an_owner_that_imports_its_own_slot_is_stabilized() {
    assert_eq!(closings(&[(0, from(1))], |_| {}), [stabilize(0)]);
}

#[test]
fn a_missing_end_is_not_guessed_at() {
    let orphaned = Closing::Orphaned(id(0), slot(), id(1));
    assert_eq!(closings(&[(0, to(1))], |model| model.stop(id(1))), [orphaned]);
    assert_eq!(closings(&[(1, from(0))], |model| model.stop(id(0))), []);
}

#[test]
fn markers_on_replicas_are_ignored() {
    assert_eq!(closings(&[(3, to(1)), (4, from(0))], |_| {}), []);
    let promote = |model: &mut Model| model.servers[4].entry.role = Role::Primary;
    assert_eq!(closings(&[(4, from(0))], promote), [finish(0, 4)]);
}
