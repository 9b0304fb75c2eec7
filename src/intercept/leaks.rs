//! Who made each id that is open, and which of them the program has forgotten.
//!
//! Ids close by many routes, and none is used twice. So no close is followed: now and then HDF5 is asked which are left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::Work;
use super::creators::Site;
use crate::attach::{Place, place_of};
use crate::hdf5::Id;
use crate::ledger::{self, Finding, Leak, LeakMoment, text};
use crate::limits::pace::{Pace, Share};
use crate::settings;
use crate::system::symbols::function_at;

/// Closed ids are swept out when the ids noted have doubled, and are at least this many.
const LEAST_SWEEP: usize = 1024;
/// Growth is looked for at the log's interval, within these bounds, and for a share of the time.
const LOOKS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];
const LOOKING: Share = Share { one_in: 20, at_first: Duration::from_millis(100) };
/// It is steady if one place had more open at each of so many looks in a row, and has more than a program keeps by name.
const STEADY_LOOKS: u32 = 4;
const MANY: u64 = 64;
/// No program keeps this many ids that belong to no file, so two looks are enough.
const FLOOD: u64 = 10_000;
/// More than this from one place in a library are not its constants.
const CONSTANTS: usize = 1024;
/// So many files are named for one place, from so many of its ids.
const FILES: usize = 8;
const ASKED_FOR_FILES: usize = 4096;

/// One place in the program, and one kind of id.
struct Source {
    site: Site,
    kind: &'static str,
    /// Found at once, since a plug-in may be gone by the end.
    place: Place,
    symbol: Option<Option<String>>,
    /// How many it had open at the last look, and at how many in a row that has risen.
    open: u64,
    rises: u32,
    /// What the log has been told: that it is growing, and what it left open at each `H5close`.
    growing: Option<Leak>,
    left: Option<Leak>,
}

impl Source {
    fn is_in_no_file(&self) -> bool {
        matches!(self.kind, "datatype" | "property_list" | "dataspace")
    }

    fn grows_steadily(&self) -> bool {
        self.rises >= STEADY_LOOKS && self.open >= MANY || self.rises >= 2 && self.open >= FLOOD && self.is_in_no_file()
    }

    /// netCDF forgets a few types for each file that defines some, and h5py's objects outlive Python's exit if a daemon
    /// thread runs. Their users cannot close those, and a few cost nothing.
    fn is_clients_own(&self, ids: &[Id]) -> bool {
        self.is_in_no_file()
            && (ids.len() as u64) < MANY
            && ledger::findings::client_at(&text(&self.place.path)).is_some()
    }
}

#[derive(Default)]
pub struct Leaks {
    /// For each id: its source, and the library's count of calls on files when it was made.
    ids: FxHashMap<Id, (u32, u32)>,
    sources: Vec<Source>,
    by_site: FxHashMap<(Site, &'static str), u32>,
    swept: usize,
    next_look: Option<Instant>,
    looking: Pace,
}

impl Leaks {
    fn note(&mut self, id: Id, site: Site, calls: u32) {
        let kind = site.creator.kind_of(id);
        let source = *self.by_site.entry((site, kind)).or_insert_with(|| {
            // The call is just before the address that it returns to.
            let place = place_of(site.caller - 1);
            self.sources.push(Source { site, kind, place, symbol: None, open: 0, rises: 0, growing: None, left: None });
            self.sources.len() as u32 - 1
        });
        self.ids.insert(id, (source, calls));
    }

    /// The ids of each source, without the constants of client libraries: types and lists that one of those made before
    /// the first call on a file, or all at one moment.
    fn by_source(&self) -> BTreeMap<u32, Vec<Id>> {
        let mut all = BTreeMap::<u32, Vec<(Id, u32)>>::new();
        self.ids.iter().for_each(|(&id, &(source, calls))| all.entry(source).or_default().push((id, calls)));
        for (&source, ids) in &mut all {
            let Source { kind, place, .. } = &self.sources[source as usize];
            if matches!(*kind, "datatype" | "property_list") && !place.is_in_program && ids.len() <= CONSTANTS {
                ids.retain(|&(_, calls)| calls > 0);
                ids.windows(2).all(|pair| pair[0].1 == pair[1].1).then(|| ids.clear());
            }
        }
        all.into_iter().map(|(source, ids)| (source, ids.into_iter().map(|(id, _)| id).collect())).collect()
    }
}

impl Work<'_> {
    /// After a call that has given the program its subject.
    pub fn note_created(&mut self, site: Site) -> Option<()> {
        let leaks = &mut self.open.leaks;
        leaks.note(self.subject, site, self.open.calls);
        self.library.has_noted_ids.store(true, Relaxed);
        self.is_outermost.then_some(())?;
        if leaks.next_look.is_none_or(|next| Instant::now() > next) {
            leaks.next_look = Some(Instant::now() + settings::current().interval.clamp(LOOKS[0], LOOKS[1]));
            let began = leaks.looking.begin(LOOKING)?;
            self.count_leaks(LeakMoment::Running);
            self.open.leaks.looking.end(LOOKING, began);
        } else if leaks.ids.len() >= LEAST_SWEEP.max(2 * leaks.swept) {
            self.sweep_ids();
        }
        Some(())
    }

    fn sweep_ids(&mut self) {
        let leaks = &mut self.open.leaks;
        for (id, site) in self.library.lanes.census() {
            match site {
                Some(site) => leaks.note(id, site, self.open.calls),
                None => _ = leaks.ids.remove(&id),
            }
        }
        leaks.ids.retain(|&id, _| self.hdf5.is_open(id));
        leaks.swept = leaks.ids.len();
        leaks.ids.shrink_to(LEAST_SWEEP.max(2 * leaks.swept));
    }

    /// Logs what is open at the end, or what is growing steadily before that.
    pub fn count_leaks(&mut self, when: LeakMoment) {
        // A forked child has its parent's ids.
        if !self.library.has_noted_ids.load(Relaxed) || self.open.is_inherited {
            return;
        }
        self.sweep_ids();
        let (mut all, mut news) = (self.open.leaks.by_source(), Vec::new());
        for number in 0..self.open.leaks.sources.len() {
            let source = &mut self.open.leaks.sources[number];
            let ids = all.remove(&(number as u32)).filter(|ids| !source.is_clients_own(ids)).unwrap_or_default();
            let open = ids.len() as u64;
            let before = std::mem::replace(&mut source.open, open);
            source.rises = if open > before { source.rises + 1 } else { 0 };
            let is_news = match when {
                LeakMoment::Running if source.growing.is_some() => open != before,
                LeakMoment::Running => source.grows_steadily(),
                _ => open > 0 || source.growing.is_some(),
            };
            if is_news {
                news.push(self.leak_of(number, &ids, when));
            }
        }
        if when != LeakMoment::Running {
            self.open.leaks.ids = FxHashMap::default();
            self.library.has_noted_ids.store(false, Relaxed);
        }
        if !news.is_empty() {
            ledger::report_leaks(news);
            let known = self.open.leaks.sources.iter().flat_map(|source| source.growing.iter().chain(&source.left));
            let finding = Finding::identifiers_leaked(&Vec::from_iter(known.cloned()));
            ledger::report(finding.unwrap_or_else(|| self.retraction()));
        }
    }

    fn leak_of(&mut self, number: usize, ids: &[Id], when: LeakMoment) -> Leak {
        let (hdf5, source) = (self.hdf5, &mut self.open.leaks.sources[number]);
        let is_in_file = |&&id: &&Id| match source.kind {
            "datatype" => hdf5.is_named_type(id),
            kind => matches!(kind, "file" | "group" | "dataset" | "attribute"),
        };
        let asked = ids.iter().step_by(ids.len().div_ceil(ASKED_FOR_FILES).max(1)).filter(is_in_file);
        let files: BTreeSet<Vec<u8>> = asked.filter_map(|&id| hdf5.file_name(id)).collect();
        let Place { path, offset, .. } = &source.place;
        let leak = Leak {
            library: self.library.book.library,
            kind: source.kind,
            created_by: source.site.creator.name().into(),
            count: ids.len() as u64,
            caller: text(path),
            symbol: source.symbol.get_or_insert_with(|| function_at(path, *offset as u64)).clone(),
            offset: format!("{offset:#x}"),
            files: files.iter().take(FILES).map(|name| text(name)).collect(),
            when,
        };
        source.growing = Some(leak.clone()).filter(|leak| when == LeakMoment::Running && leak.count > 0);
        if when != LeakMoment::Running && leak.count > 0 {
            let earlier = source.left.as_ref().map_or(0, |left| left.count);
            source.left = Some(Leak { count: earlier + leak.count, ..leak.clone() });
        }
        leak
    }

    fn retraction(&self) -> Finding {
        Finding {
            code: "identifiers_leaked",
            message: "The identifiers that were piling up have all been closed.".into(),
            count: Some(0),
            library: self.library.book.library,
            ..Finding::default()
        }
    }
}
