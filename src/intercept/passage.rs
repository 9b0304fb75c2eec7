//! The way into and out of every call: the turn, the clock, and the one guard around the handlers.
//!
//! No frame of ours is on the stack during the real call, so an exception or a `longjmp` may pass over it.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::creators::Site;
use super::library::Activity;
use super::sight::{Sight, Spaces};
use super::table::{Direction, Effect, Handler, Quick};
use super::turn::Standing;
use super::{Arguments, Call, Library, Work};
use crate::hdf5::{Errors, Id, IdKind, Session};
use crate::ledger::{self, AccountId};
use crate::system::clock;
use crate::system::process::contain;

/// The long way through the gate costs as much as a small call itself. So a function that no handler needs to see
/// gets this many passes at a time, and the call after them stands for all in the count of time. With that call they
/// are a prime, to fall in with no loop.
const PASSES: u8 = 30;

/// What the way in leaves for the way out.
#[derive(Clone, Copy)]
pub struct Passage {
    standing: Standing,
    /// For a call that handlers see: its own activity, and the one that it interrupts.
    activities: Option<(Activity, Activity)>,
    /// For a call that is timed: the clock, and the library's total time, when it began.
    began: Option<(u64, u64)>,
    /// Whether a handler has made a transfer itself, and whether the call is to fail for a reason of ours.
    is_served: bool,
    must_fail: bool,
}

/// How many passes a function was last given.
#[derive(Default)]
pub struct Stopwatch(AtomicU8);

impl Call {
    /// Whether handlers need not see it. `H5Idec_ref` mostly closes dataspaces and lists, which they do not follow.
    #[inline]
    fn is_neutral(&self, subject: Id, follows_types: bool) -> bool {
        let is_followed = || {
            [IdKind::File, IdKind::Group, IdKind::Dataset].into_iter().any(|kind| subject.is(kind))
                || follows_types && subject.is(IdKind::Datatype)
        };
        match self.handler {
            Handler::None | Handler::CloseList | Handler::OffsetSpace | Handler::RestoreErrors => {
                self.effect == Effect::None && self.sight == Sight::Nothing
            }
            Handler::Close => self.effect == Effect::None && !is_followed(),
            Handler::ChangeType => !follows_types,
            _ => false,
        }
    }

    #[inline]
    pub fn is_about_lock(&self) -> bool {
        matches!(self.handler, Handler::TakeLock | Handler::ReleaseLock)
    }
}

impl Library {
    /// The result of a call that needs neither HDF5 nor the turn.
    #[inline(always)]
    pub fn answer_quickly(&self, quick: Quick, arguments: &mut Arguments) -> Option<i64> {
        self.lanes.is_open().then_some(())?;
        self.answer(quick, arguments)
    }

    /// Clears the error stack as this call is going to, unless it is known to be empty. Says whether it has.
    pub fn clear_errors_for(&self, quick: Quick, frame: usize) -> bool {
        let clear = || {
            let standing = self.turn.enter(frame);
            self.lanes.clear_errors(&Session::new(&self.api));
            self.turn.end(standing);
        };
        quick != Quick::Open && contain(|| self.lanes.must_clear_errors().then(clear)).flatten().is_some()
    }

    #[inline]
    fn reveal(&self, call: &Call, arguments: &Arguments) {
        if call.spaces != Spaces::NONE && self.lanes.have_spaces() {
            let reveal = |spaces| {
                contain(|| {
                    let hdf5 = Session::new(&self.api);
                    self.lanes.reveal(&hdf5, spaces, arguments);
                    call.moves_data().then(|| self.lanes.empty_if_useless(&hdf5));
                })
            };
            reveal(call.spaces).or_else(|| reveal(Spaces::Any));
            // Until the next transfer that we serve, trying them would only cost time.
            if !self.lanes.have_spaces() {
                self.lanes.shut();
                self.recall_passes();
            }
        }
    }

    /// The way in. `frame` is an address in the gate's stack frame. An answer is the result of a call that is not to
    /// reach HDF5.
    #[inline]
    pub fn before(&self, call: &Call, arguments: &mut Arguments, frame: usize) -> (Passage, Option<i64>) {
        let mut passage =
            Passage { standing: Standing::Guest, activities: None, began: None, is_served: false, must_fail: false };
        if call.is_about_lock() {
            return (passage, self.before_lock_call(call, arguments));
        }
        passage.standing = self.turn.enter(frame);
        self.memory.stop_watching();
        passage.began = ledger::counts_calls().then(|| (clock::ticks(), self.book.ticks.load(Relaxed)));
        match call.handler {
            Handler::OffsetSpace => self.lanes.is_forbidden.store(true, Relaxed),
            Handler::Close | Handler::CloseList if arguments.id(0).0 == self.plain_list.load(Relaxed) => {
                self.plain_list.store(0, Relaxed)
            }
            Handler::AlterTransfers | Handler::CloseLibrary => self.plain_list.store(0, Relaxed),
            Handler::RestoreErrors => _ = self.lanes.errors.fetch_add(1, Relaxed),
            // Its handler may serve it from the dataspaces as we know them.
            Handler::Transfer(_) => {
                let answer = self.before_handled(call, arguments, &mut passage);
                passage.is_served = answer.is_some();
                answer.is_none().then(|| self.reveal(call, arguments));
                return (passage, answer);
            }
            _ => {}
        }
        self.reveal(call, arguments);
        let is_neutral = call.is_neutral(arguments.id(0), self.has_served.load(Relaxed));
        let answer = if is_neutral { None } else { self.before_handled(call, arguments, &mut passage) };
        (passage, answer)
    }

    #[inline(never)]
    fn before_handled(&self, call: &Call, arguments: &mut Arguments, passage: &mut Passage) -> Option<i64> {
        let standing = passage.standing;
        let is_outermost = standing == Standing::Outermost;
        let enclosing = if is_outermost { Activity::default() } else { self.activity() };
        let iterates = call.effect == Effect::Iterates && (is_outermost || enclosing.iterates);
        let is_delicate = enclosing.is_delicate || call.is_delicate();
        let mut own = Activity { owner: enclosing.owner, moves_data: call.moves_data(), iterates, is_delicate };
        let mut is_seen = false;
        let answer = self.work_and_recover(standing, enclosing, arguments.id(0), |work| {
            is_seen = true;
            work.prepare(call, arguments);
            if ledger::counts_calls() {
                own.owner =
                    if call.opens() { self.book.accounts().open_unassigned() } else { work.account_of(work.subject) };
                self.set_activity(own);
            }
            if call.moves_data() {
                self.set_activity(own);
            }
            let answer = work.before(call, arguments);
            passage.must_fail |= work.must_fail;
            answer
        });
        passage.must_fail |= !is_seen && self.leaves_writes_behind(call, arguments.id(0));
        self.set_activity(own);
        passage.activities = Some((own, enclosing));
        answer
    }

    /// The way out. Gives what the program is to get for `result`. `grant` learns whether to take all passes back, and how
    /// many the function gets.
    #[inline]
    pub fn after(
        &self,
        call: &Call,
        stopwatch: &Stopwatch,
        arguments: &mut Arguments,
        passage: &Passage,
        mut result: i64,
        grant: impl FnOnce(bool, u8),
    ) -> i64 {
        let mut is_quick = true;
        if let Some(activities) = passage.activities {
            result = self.after_handled(call, arguments, passage, activities, result);
        } else if let Some(began) = passage.began {
            let ticks = self.ticks_since(began);
            // A call that took longer than a microsecond earns no passes while time is counted.
            let quick_ticks = clock::ticks_per_microsecond();
            is_quick = ticks < quick_ticks;
            // The calls before a slow one were most likely still quick.
            let ticks = ticks + ticks.min(quick_ticks) * u64::from(stopwatch.0.load(Relaxed));
            self.book.end_call(AccountId::LIBRARY, ticks, false);
        }
        let creator = call.creator.filter(|_| passage.began.is_some());
        if let Some(creator) = creator.filter(|_| result > 0) {
            let site = Site { creator, caller: arguments.caller };
            self.work(passage.standing, Activity::default(), Id(result), |work| work.note_created(site));
        }
        let may_pass =
            call.may_pass && !self.turn.is_contested() && (passage.activities.is_none() || passage.began.is_none());
        let is_pooled =
            (call.spaces != Spaces::NONE || call.quick.is_some()) && (self.lanes.is_open() || self.lanes.have_spaces());
        let must_be_seen = is_pooled
            || creator.is_some()
            || matches!(call.handler, Handler::DropReferences) && self.has_lingering_files.load(Relaxed)
            || matches!(call.handler, Handler::CloseList) && self.plain_list.load(Relaxed) != 0
            || matches!(call.handler, Handler::ChangeType) && self.has_served.load(Relaxed)
            || call.sight != Sight::Nothing && self.holds_writes.load(Relaxed);
        let passes = if may_pass && is_quick && !must_be_seen { PASSES } else { 0 };
        stopwatch.0.store(passes, Relaxed);
        if !passage.standing.is_guest() {
            grant(self.take_recall(), passes);
        }
        self.turn.end(passage.standing);
        if call.is_about_lock() {
            self.after_lock_call(call, arguments);
        }
        result
    }

    #[inline(never)]
    fn after_handled(
        &self,
        call: &Call,
        arguments: &mut Arguments,
        passage: &Passage,
        (own, enclosing): (Activity, Activity),
        mut result: i64,
    ) -> i64 {
        let is_uncounted_read = matches!(call.handler, Handler::Transfer(Direction::Read)) && passage.began.is_none();
        let has_nothing_after = is_uncounted_read || matches!(call.handler, Handler::None | Handler::ChangeType);
        let is_ours = passage.is_served || result as i32 >= 0;
        let mut must_fail = passage.must_fail;
        if !passage.is_served && (!has_nothing_after || call.link.is_some()) {
            let subject = arguments.id(0);
            let handlers = |work: &mut Work| {
                let result = work.after(call, arguments, own.owner, result);
                work.hdf5.take_programs_failure().into_iter().for_each(|errors| work.fail_with(errors));
                must_fail |= work.must_fail;
                result
            };
            result = self.work(passage.standing, enclosing, subject, handlers).unwrap_or(result);
        }
        self.set_activity(enclosing);
        let has_loose_ends = self.disk.has_loose_ends.load(Relaxed) && !self.disk.lock().is_mine();
        let refusal = if has_loose_ends { contain(|| self.tie_loose_ends(call)).flatten() } else { None };
        let is_unassigned = call.opens() && own.owner != enclosing.owner;
        if passage.began.is_some() || is_unassigned {
            let ticks = passage.began.map_or(0, |began| self.ticks_since(began));
            contain(|| self.book.end_call(own.owner, ticks, is_unassigned));
        }
        if (must_fail || refusal.is_some()) && is_ours { self.fail(passage.standing, refusal) } else { result }
    }

    /// The program's handler for errors may do anything, so no lock of ours but the turn is held meanwhile.
    #[cold]
    fn fail(&self, standing: Standing, refusal: Option<Errors>) -> i64 {
        let due = contain(|| self.open(standing)?.serving.due.take()).flatten().or(refusal);
        due.map(|errors| Session::new(&self.api).raise(&errors));
        -1
    }

    /// Less the time of calls from callbacks, which has been charged already.
    #[inline]
    fn ticks_since(&self, (began, total_before): (u64, u64)) -> u64 {
        let now = clock::ticks();
        self.last_call.store(now, Relaxed);
        now.saturating_sub(began).saturating_sub(self.book.ticks.load(Relaxed).saturating_sub(total_before))
    }

    /// Runs a handler from the middle of one of HDF5's reads, where a file driver too may call the API.
    pub(super) fn interject(&self, handler: impl FnOnce(&mut Work) -> Option<()>) {
        let activity = self.activity();
        if !activity.is_delicate {
            self.work(Standing::Guest, activity, Id(-1), |work| work.hdf5.has_no_errors().then(|| handler(work)));
        }
    }

    /// Runs a handler. Its panics, its failed calls and its `errno` stay inside.
    #[inline]
    pub(super) fn work<T>(
        &self,
        standing: Standing,
        enclosing: Activity,
        subject: Id,
        handler: impl FnOnce(&mut Work) -> Option<T>,
    ) -> Option<T> {
        contain(|| {
            let (mut open, hdf5) = (self.open(standing)?, Session::new(&self.api));
            let is_outermost = standing == Standing::Outermost;
            let is_calm = is_outermost || standing == Standing::Nested && enclosing.iterates;
            let mut work =
                Work { library: self, open: &mut open, hdf5: &hdf5, subject, is_outermost, is_calm, must_fail: false };
            let result = handler(&mut work);
            work.mind_failed_write();
            result
        })?
    }

    /// The turn goes where HDF5's lock goes. Neither call waits for that lock, so neither may wait for the turn.
    #[cold]
    fn before_lock_call(&self, call: &Call, arguments: &mut Arguments) -> Option<i64> {
        let is_refused = matches!(call.handler, Handler::TakeLock) && !self.turn.is_mine() && !self.turn.try_hold();
        is_refused.then(|| arguments.put(1, false)).map(|()| 0)
    }

    #[cold]
    fn after_lock_call(&self, call: &Call, arguments: &Arguments) {
        if matches!(call.handler, Handler::ReleaseLock) || arguments.array::<bool>(1, 1) != [true] {
            self.turn.leave();
        }
    }
}
