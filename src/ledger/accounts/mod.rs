//! Who owns what in one library: a tree of accounts, and the owner of every live heap block.
//!
//! The root is the library, under it are files, and under those datasets. Whatever an account is charged, its
//! ancestors are charged too. An account lives while it is open, recently closed, or owns a block or a child; then
//! it leaves a last record. So the tree is bounded by what HDF5 itself still holds, not by what was ever opened.

#[cfg(test)]
mod tests;
mod watching;

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use self::watching::{Watched, Watching};
use super::Counters;
use super::records::{FileMemory, FileNotes, Record};
use super::words::text;
use crate::MIB;

/// Closed accounts are kept for this many more closes, so that a dataset that is reopened for each read has one.
const RECENT: usize = 2048;
/// Datasets past this many are rolled up by group, if they are small and closed before their first record.
const NAMED_DATASETS: u64 = 100_000;
/// A dataset is small if it neither moved nor held this much.
const SMALL: u64 = MIB;
/// Heap blocks come in multiples of this, which lets 32 bits hold a size.
const GRAIN: u64 = 16;

#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct AccountId(pub u32);

impl AccountId {
    pub const LIBRARY: Self = Self(0);
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Library,
    File(FileNotes),
    Dataset {
        may_roll_up: bool,
        passed_through: Option<&'static str>,
    },
    /// Small datasets of one group, and how many have joined since the last record.
    RollUp {
        joined: u64,
    },
    /// Shows only in its ancestors: the memory of an open call, or a dataset that was rolled up.
    Silent,
}

struct Account {
    kind: Kind,
    name: Option<Arc<[u8]>>,
    parent: AccountId,
    /// Blocks, children, opens and a place among the recent: what keeps the account alive.
    holds: u32,
    opens: u32,
    /// Those of a dataset's opens that are the program's ids.
    handles: u32,
    is_recent: bool,
    watched: Watched,
    total: Counters,
    /// The part of a file's or library's live bytes that is our chunks.
    chunk_blocks: u64,
    /// `total` at the last record, unless a record is due whatever the total.
    logged: Option<Counters>,
}

pub struct Accounts {
    library: u32,
    accounts: Slab<Account>,
    named: FxHashMap<(AccountId, Arc<[u8]>), AccountId>,
    /// Address, to owner and size in grains.
    blocks: FxHashMap<usize, (AccountId, u32)>,
    files: FxHashSet<AccountId>,
    recent: VecDeque<AccountId>,
    datasets_seen: u64,
    pub watching: Watching,
    /// The last records of accounts that are gone, until the log takes them.
    pub closed: Vec<Record>,
}

impl Accounts {
    pub fn new(library: u32) -> Self {
        let (named, blocks, files, recent, watching, closed) = Default::default();
        let mut accounts =
            Self { library, accounts: Slab::new(), named, blocks, files, recent, datasets_seen: 0, watching, closed };
        accounts.insert(Kind::Library, AccountId::LIBRARY);
        accounts
    }

    /// An id may outlive its account in a call that was overtaken by a close; the library then stands in.
    #[inline]
    fn at(&mut self, id: AccountId) -> &mut Account {
        let index = if self.accounts.contains(id.0 as usize) { id.0 } else { AccountId::LIBRARY.0 };
        &mut self.accounts[index as usize]
    }

    /// Applies a change to an account and its ancestors.
    #[inline]
    fn charge(&mut self, mut id: AccountId, change: impl Fn(&mut Account)) {
        loop {
            let account = self.at(id);
            change(account);
            if matches!(account.kind, Kind::Library) {
                return;
            }
            id = account.parent;
        }
    }

    fn insert(&mut self, kind: Kind, parent: AccountId) -> AccountId {
        let total = Counters::default();
        let account = Account {
            kind,
            name: None,
            parent,
            holds: 0,
            opens: 0,
            handles: 0,
            is_recent: false,
            watched: Watched::Not,
            total,
            chunk_blocks: 0,
            logged: None,
        };
        let id = AccountId(self.accounts.insert(account) as u32);
        self.at(parent).holds += 1;
        self.files.extend(matches!(kind, Kind::File(_)).then_some(id));
        id
    }

    /// Opens the child of this name, making it if need be. Each open needs a [`close`](Self::close).
    fn open(&mut self, parent: AccountId, name: &[u8], kind: Kind) -> AccountId {
        let key = (parent, Arc::from(name));
        let id = self.named.get(&key).copied().unwrap_or_else(|| {
            let id = self.insert(kind, parent);
            self.at(id).name = Some(key.1.clone());
            self.named.insert(key, id);
            self.datasets_seen += u64::from(matches!(kind, Kind::Dataset { .. }));
            id
        });
        self.reopen(id)
    }

    pub fn reopen(&mut self, id: AccountId) -> AccountId {
        let account = self.at(id);
        account.opens += 1;
        account.holds += 1;
        id
    }

    pub fn open_file(&mut self, name: &[u8]) -> AccountId {
        self.open(AccountId::LIBRARY, name, Kind::File(FileNotes::default()))
    }

    pub fn open_dataset(&mut self, file: AccountId, path: &[u8]) -> AccountId {
        let may_roll_up = self.datasets_seen >= NAMED_DATASETS;
        let id = self.open(file, path, Kind::Dataset { may_roll_up, passed_through: None });
        self.at(id).handles += 1;
        id
    }

    /// An account for a call that is about to open something, and whose owner [`assign`](Self::assign) names later.
    pub fn open_unassigned(&mut self) -> AccountId {
        let id = self.insert(Kind::Silent, AccountId::LIBRARY);
        self.reopen(id)
    }

    /// Makes `id` a silent part of `owner`, which takes over its past and its future.
    pub fn assign(&mut self, id: AccountId, owner: AccountId) {
        if id == owner || id == AccountId::LIBRARY {
            return;
        }
        self.pass_watch(id, owner);
        self.forget_name(id);
        let account = self.at(id);
        let (former, total) = (std::mem::replace(&mut account.parent, owner), account.total);
        // What it has already reported under its own name must not be reported again.
        let news = total.since(&account.logged.unwrap_or_default());
        account.kind = Kind::Silent;
        let mut ancestor = owner;
        while ancestor != former && ancestor != AccountId::LIBRARY {
            let account = self.at(ancestor);
            match account.kind {
                Kind::File(_) => account.total.absorb(&Counters { disk_bytes_read: 0, disk_bytes_written: 0, ..news }),
                _ => account.total.absorb(&news),
            }
            ancestor = account.parent;
        }
        self.at(owner).holds += 1;
        self.release(former);
    }

    pub fn close(&mut self, id: AccountId) {
        self.handle_closed(id);
        self.leave(id);
    }

    /// Ends an open that was no handle of a dataset.
    pub fn leave(&mut self, id: AccountId) {
        let account = self.at(id);
        if account.opens == 0 {
            return;
        }
        account.opens -= 1;
        if account.opens > 0 || account.is_recent || account.kind == Kind::Silent {
            return self.release(id);
        }
        // The open's hold passes to the place among the recent.
        account.is_recent = true;
        self.recent.push_back(id);
        if self.recent.len() > RECENT
            && let Some(oldest) = self.recent.pop_front()
        {
            self.at(oldest).is_recent = false;
            self.roll_up(oldest);
            self.release(oldest);
        }
    }

    fn roll_up(&mut self, id: AccountId) {
        let Account { kind, name, parent, opens, total, logged, .. } = self.at(id);
        let small = total.peak_bytes.max(total.bytes_read + total.bytes_written) < SMALL;
        let (Kind::Dataset { may_roll_up: true, .. }, Some(path), 0, None, true) = (kind, name, opens, logged, small)
        else {
            return;
        };
        let pattern = [&path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)], b"/*"].concat();
        let file = *parent;
        let group = self.open(file, &pattern, Kind::RollUp { joined: 0 });
        // A dataset that is really called `*` keeps its account to itself.
        if let Kind::RollUp { joined } = &mut self.at(group).kind {
            *joined += 1;
            self.assign(id, group);
        }
        self.close(group);
    }

    fn forget_name(&mut self, id: AccountId) {
        self.end_watch(id);
        let account = self.at(id);
        if let Some(name) = account.name.take() {
            let key = (account.parent, name);
            self.named.remove(&key);
        }
    }

    #[inline]
    fn release(&mut self, id: AccountId) {
        let account = self.at(id);
        if !matches!(account.kind, Kind::Library) {
            account.holds -= 1;
            if account.holds == 0 {
                self.remove(id);
            }
        }
    }

    #[cold]
    fn remove(&mut self, id: AccountId) {
        let last_record = self.record(id, crate::system::clock::tick_ns);
        self.closed.extend(last_record);
        self.forget_name(id);
        self.files.remove(&id);
        let parent = self.accounts.remove(id.0 as usize).parent;
        self.release(parent);
    }

    #[inline]
    pub fn allocated(&mut self, owner: AccountId, address: usize, bytes: u64) {
        if self.blocks.try_reserve(1).is_err() {
            return;
        }
        let grains = u32::try_from(bytes / GRAIN).unwrap_or(u32::MAX);
        let owner = if self.accounts.contains(owner.0 as usize) { owner } else { AccountId::LIBRARY };
        self.at(owner).holds += 1;
        // An address that comes again was freed behind our back, by a filter or by the program.
        if let Some(stale) = self.blocks.insert(address, (owner, grains)) {
            self.credit(stale);
        }
        let bytes = u64::from(grains) * GRAIN;
        self.charge(owner, |Account { total, .. }| {
            total.allocs += 1;
            total.alloc_bytes += bytes;
            total.live_bytes += bytes;
            total.peak_bytes = total.peak_bytes.max(total.live_bytes);
        });
    }

    /// Ignores a block that we never saw: filters and programs hand theirs to HDF5.
    #[inline]
    pub fn freed(&mut self, address: usize) {
        if let Some(block) = self.blocks.remove(&address) {
            self.credit(block);
        }
    }

    #[inline]
    fn credit(&mut self, (owner, grains): (AccountId, u32)) {
        self.charge(owner, |Account { total, .. }| {
            total.frees += 1;
            total.live_bytes = total.live_bytes.saturating_sub(u64::from(grains) * GRAIN);
        });
        self.release(owner);
    }

    /// Adds calls, the bytes that they moved, or time.
    #[inline]
    pub fn add(&mut self, owner: AccountId, change: impl Fn(&mut Counters)) {
        self.charge(owner, |account| change(&mut account.total));
    }

    /// Disk traffic goes to the dataset that caused it, and to the file that it touched, which may be another's.
    pub fn add_disk_traffic(&mut self, cause: AccountId, file: AccountId, change: impl Fn(&mut Counters)) {
        self.add(file, &change);
        self.charge(cause, |account| {
            if !matches!(account.kind, Kind::File(_) | Kind::Library) {
                change(&mut account.total);
            }
        });
    }

    pub fn note(&mut self, file: AccountId, notes: FileNotes) {
        if let Kind::File(noted) = &mut self.at(file).kind {
            *noted = notes;
        }
    }

    pub fn note_passed(&mut self, dataset: AccountId, reason: &'static str) {
        if let Kind::Dataset { passed_through, .. } = &mut self.at(dataset).kind {
            *passed_through = Some(reason);
        }
    }

    pub fn total(&mut self, id: AccountId) -> &mut Counters {
        &mut self.at(id).total
    }

    pub fn add_chunk_blocks(&mut self, owner: AccountId, bytes: i64) {
        self.charge(owner, |account| account.chunk_blocks = account.chunk_blocks.saturating_add_signed(bytes));
    }

    /// What HDF5 itself holds for a file or the library.
    pub fn hdf5_bytes(&self, id: AccountId) -> u64 {
        let account = &self.accounts[id.0 as usize];
        account.total.live_bytes.saturating_sub(account.chunk_blocks)
    }

    /// The files for which HDF5 holds most.
    pub fn largest_files(&self, count: usize) -> Vec<FileMemory> {
        let mut files = Vec::from_iter(self.files.iter().map(|&id| (std::cmp::Reverse(self.hdf5_bytes(id)), id.0)));
        if files.len() > count {
            files.select_nth_unstable(count);
        }
        let describe = |&(std::cmp::Reverse(hdf5_bytes), id): &(_, u32)| {
            let file = text(self.accounts[id as usize].name.as_deref().unwrap_or_default());
            FileMemory { library: self.library, file, hdf5_bytes }
        };
        files.iter().take(count).map(describe).filter(|file| file.hdf5_bytes > 0).collect()
    }

    /// A record of what is new in an account, if anything is.
    fn record(&mut self, id: AccountId, tick_ns: impl Fn() -> f64) -> Option<Record> {
        let library = self.library;
        let account = self.accounts.get_mut(id.0 as usize)?;
        if account.kind == Kind::Silent || account.logged == Some(account.total) {
            return None;
        }
        let counters = account.total.since(&account.logged.replace(account.total).unwrap_or_default()).in_ns(tick_ns());
        let name = text(account.name.as_deref().unwrap_or_default());
        let datasets = match &mut account.kind {
            Kind::Library => return Some(Record::Totals { library, counters }),
            &mut Kind::File(notes) => return Some(Record::File { library, file: name, notes, counters }),
            Kind::RollUp { joined } => Some(std::mem::take(joined)),
            _ => None,
        };
        let passed_through =
            if let Kind::Dataset { passed_through, .. } = account.kind { passed_through } else { None };
        let parent = account.parent;
        let file = text(self.at(parent).name.as_deref().unwrap_or_default());
        Some(Record::Dataset { library, file, path: name, datasets, passed_through, counters })
    }

    /// Gets ready for a round of [`records`](Self::records), and says how many accounts there may be.
    pub fn begin_round(&mut self) -> u32 {
        for id in self.recent.clone() {
            if self.accounts.contains(id.0 as usize) {
                self.roll_up(id);
            }
        }
        self.accounts.capacity() as u32
    }

    pub fn records(&mut self, ids: std::ops::Range<u32>, tick_ns: f64) -> Vec<Record> {
        let mut records = std::mem::take(&mut self.closed);
        records.extend(ids.filter_map(|id| self.record(AccountId(id), || tick_ns)));
        records
    }

    /// Lets the tables shrink once most of what they held is gone.
    pub fn compact(&mut self) {
        if self.blocks.len() < self.blocks.capacity() / 8 {
            self.blocks.shrink_to(self.blocks.len() * 2);
        }
    }

    /// In a forked child: the parent reports the past, so only what is live carries over.
    pub fn restart(&mut self) {
        self.closed.clear();
        self.watching = Watching::default();
        for (_, account) in &mut self.accounts {
            account.watched = Watched::Not;
            let Counters { live_bytes, held_bytes, .. } = account.total;
            account.total = Counters {
                live_bytes,
                peak_bytes: live_bytes,
                held_bytes,
                peak_held_bytes: held_bytes,
                ..Counters::default()
            };
            account.logged = Some(account.total);
            if let Kind::RollUp { joined } = &mut account.kind {
                *joined = 0;
            }
        }
    }
}
