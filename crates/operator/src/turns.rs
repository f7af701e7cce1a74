//! Lets only a few clusters at a time do work that can wait, so that the API server and the
//! processor have room for failovers and for the lease.

use std::mem::take;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

const AT_ONCE: usize = 4;
/// Enough to keep the processor busy, also while a lost node lets many of them wait for a pod.
const PERIODIC_LOOKS_AT_ONCE: usize = 32;

/// It ends when it is dropped.
pub type Turn = OwnedSemaphorePermit;

/// First come, first served.
pub struct Queue(Arc<Semaphore>);

impl Queue {
    fn new(at_once: usize) -> Self {
        Self(Arc::new(Semaphore::new(at_once)))
    }
}

pub struct Queues {
    /// For changes to Kubernetes objects, and for clusters that have yet to form.
    pub routine: Queue,
    /// For a new leader's first look at a cluster that could need a failover.
    pub first_looks: Queue,
    /// For a look at a settled cluster that only its timer asks for.
    pub periodic_looks: Queue,
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            routine: Queue::new(AT_ONCE),
            first_looks: Queue::new(AT_ONCE),
            periodic_looks: Queue::new(PERIODIC_LOOKS_AT_ONCE),
        }
    }
}

/// A cluster's place in a queue. It lasts between passes, so that no pass has to wait.
#[derive(Default)]
pub struct Place(Option<oneshot::Receiver<Turn>>);

impl Place {
    /// The turn that has come since the last pass. Every pass must ask, or it would never end.
    pub fn arrived(&mut self) -> Option<Turn> {
        let turn = self.0.as_mut()?.try_recv().ok()?;
        self.0 = None;
        Some(turn)
    }

    /// A turn if one is free. Otherwise `wake` is called once one has arrived.
    pub fn ask(&mut self, queue: &Queue, wake: impl FnOnce() + Send + 'static) -> Option<Turn> {
        if self.0.is_some() {
            return self.arrived();
        }
        if let Ok(turn) = queue.0.clone().try_acquire_owned() {
            return Some(turn);
        }
        let ((sender, receiver), turns) = (oneshot::channel(), queue.0.clone());
        self.0 = Some(receiver);
        tokio::spawn(async move {
            if turns.acquire_owned().await.is_ok_and(|turn| sender.send(turn).is_ok()) {
                wake();
            }
        });
        None
    }
}

/// Without enough processor time, the looks at settled clusters come late. A cluster in which
/// something has changed goes past them.
#[derive(Default)]
pub struct PeriodicLook {
    is_next: bool,
    place: Place,
}

/// The look is in the queue, and `wake` will be called.
pub struct Queued;

impl PeriodicLook {
    pub fn note_settled(&mut self) {
        self.is_next = true;
    }

    /// Every pass must ask. One that follows a change leaves the queue.
    pub fn admit(
        &mut self,
        has_changed: bool,
        queue: &Queue,
        wake: impl FnOnce() + Send + 'static,
    ) -> Result<Option<Turn>, Queued> {
        match take(&mut self.is_next) && !has_changed {
            true => self.place.ask(queue, wake).map(Some).ok_or(Queued),
            false => Ok(take(&mut self.place).arrived()),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::unbounded_channel;
    use tokio::task::yield_now;

    use super::*;

    #[tokio::test]
    async fn turns_go_in_order_and_pass_over_a_cluster_that_is_gone() {
        let queue = Queue::new(AT_ONCE);
        let mut taken: Vec<_> = (0..AT_ONCE).map(|_| Place::default().ask(&queue, || ())).collect();
        assert!(taken.iter().all(Option::is_some));

        let (sender, mut woken) = unbounded_channel();
        let mut places = [(); 3].map(|()| Place::default());
        for (number, place) in places.iter_mut().enumerate() {
            let sender = sender.clone();
            assert!(place.ask(&queue, move || sender.send(number).unwrap()).is_none());
            yield_now().await;
        }
        let [deleted, mut second, mut third] = places;
        drop((deleted, taken.pop()));
        assert_eq!(woken.recv().await, Some(1));
        assert!(third.ask(&queue, || ()).is_none());
        assert!(second.arrived().is_some());
        assert_eq!(woken.recv().await, Some(2));
    }

    #[tokio::test]
    async fn a_change_goes_past_the_periodic_looks() {
        let queue = Queue::new(1);
        let [mut first, mut changed, mut changed_in_queue, mut last] = [(); 4].map(|()| {
            let mut look = PeriodicLook::default();
            look.note_settled();
            look
        });
        let Ok(Some(turn)) = first.admit(false, &queue, || ()) else { panic!("a turn is free") };
        assert!(matches!(changed.admit(true, &queue, || ()), Ok(None)));

        let (sender, woken) = oneshot::channel();
        assert!(changed_in_queue.admit(false, &queue, || panic!("it has left the queue")).is_err());
        assert!(last.admit(false, &queue, move || sender.send(()).unwrap()).is_err());
        assert!(matches!(changed_in_queue.admit(true, &queue, || ()), Ok(None)));

        drop(turn);
        woken.await.unwrap();
        assert!(matches!(last.admit(true, &queue, || ()), Ok(Some(_))));
    }
}
