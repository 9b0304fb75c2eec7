//! Tests of dataspace_pool.rs at its true sizes. They are apart from it, since tests/schedules compiles that file too.

use super::dataspace_pool::{BATCH, Pool, PooledSpace, QUARANTINE, Quarantine, Withdrawn};
use crate::api::{CallSite, IdSource};
use crate::hdf5::{Id, IdMap, Space};
use crate::sys::lock::Lock;
use crate::sys::lock_order::Rank;

#[test]
fn a_closed_id_returns_only_after_the_quarantine_and_more_pools_take_few_more_ids() {
    for pools in [1, 2, 64] {
        let quarantine = Lock::new(Rank::Quarantine, Quarantine::default());
        quarantine.lock().set_pools(pools);
        let mut all: Vec<Pool> = (0..pools).map(|_| Pool::default()).collect();
        let mut last_closed = IdMap::default();
        let mut next_real = 0;
        for closes in 0..50_000_usize {
            // Some pools are busy, and others keep what they have closed for long.
            let pool = &mut all[if closes % 3 == 0 { closes / 3 % pools } else { 0 }];
            let site = CallSite { function: IdSource::SCALAR, caller: 0 };
            let id = pool.hand_out(&[1], &[1], site, &quarantine).unwrap_or_else(|| {
                next_real += 1;
                pool.adopt(Id(next_real), PooledSpace::adopted(Space::default()));
                Id(next_real)
            });
            assert!(last_closed.insert(id, closes).is_none_or(|then| closes - then > QUARANTINE));
            if pool.close(id, &quarantine).is_none() {
                assert!(matches!(pool.withdraw(id), Some(Withdrawn::Open(_))));
            }
            assert_eq!(pool.close(id, &quarantine), None);
        }
        assert!(next_real as usize <= QUARANTINE + 3 * pools * BATCH, "{next_real} for {pools}");
    }
}
