//! Counts the bytes that nodes hold, and shares the limit among them.
//!
//! Nothing here blocks or fails: a holder that is refused room spills instead.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::usage::Usage;

/// The memory that a run's nodes may hold, and how much of it they do. Clones share it.
#[derive(Clone)]
pub struct Budget(Arc<BudgetTotals>);

struct BudgetTotals {
    limit: usize,
    used: AtomicUsize,
    /// How many holders divide the limit.
    sharers: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(BudgetTotals { limit, used: AtomicUsize::new(0), sharers: AtomicUsize::new(0) }))
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// Whether working memory has taken it beyond its limit.
    pub fn is_overdrawn(&self) -> bool {
        self.used() > self.0.limit
    }

    /// A holder entitled to an equal share of the limit, until it and its reservations are dropped. Make it
    /// when the node is built, so that a node that starts early leaves room for one that starts late.
    pub fn holder(&self) -> Holder {
        self.0.sharers.fetch_add(1, Relaxed);
        self.account(Allowance::Share)
    }

    /// A holder that gains little from memory. It keeps at most `cap` bytes, and reduces nobody's share.
    pub fn capped_holder(&self, cap: usize) -> Holder {
        self.account(Allowance::Capped(cap.min(self.0.limit / 8)))
    }

    /// A holder of transfer buffers. It keeps at most `cap` bytes and a third of the budget, and reduces nobody's share.
    pub fn transfer_holder(&self, cap: usize) -> Holder {
        self.account(Allowance::Capped(cap.min(self.0.limit / 3)))
    }

    /// A holder that uses the shares of `idle` others, such as the sorters that a node needs only if this one
    /// runs out of room. It reduces nobody's share.
    pub fn borrower(&self, idle: usize) -> Holder {
        self.account(Allowance::Borrowed(idle))
    }

    fn account(&self, allowance: Allowance) -> Holder {
        Holder(Arc::new(Account {
            totals: self.0.clone(),
            allowance,
            used: AtomicUsize::new(0),
            usage: Usage::current(),
        }))
    }
}

/// One node's account with the budget. Clones share it.
#[derive(Clone)]
pub struct Holder(Arc<Account>);

struct Account {
    totals: Arc<BudgetTotals>,
    allowance: Allowance,
    used: AtomicUsize,
    /// The node that opened it, in a run that is measured.
    usage: Option<Arc<Usage>>,
}

/// How much an account may hold.
enum Allowance {
    Share,
    /// This many bytes.
    Capped(usize),
    /// This many shares of other holders.
    Borrowed(usize),
}

impl Holder {
    /// The most that this holder may have at present.
    pub fn share(&self) -> usize {
        let Account { totals, allowance, .. } = &*self.0;
        let sharers = || totals.sharers.load(Relaxed);
        match *allowance {
            Allowance::Share => totals.limit / sharers(),
            Allowance::Capped(bytes) => bytes,
            Allowance::Borrowed(shares) => totals.limit / sharers().max(shares) * shares,
        }
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut reservation = self.reserve(0);
        reservation.try_grow(bytes).then_some(reservation)
    }

    /// Counts working memory that the holder cannot do without, even beyond the limit.
    pub fn reserve(&self, bytes: usize) -> Reservation {
        self.0.used.fetch_add(bytes, Relaxed);
        self.0.totals.used.fetch_add(bytes, Relaxed);
        self.0.usage.iter().for_each(|usage| usage.hold(bytes));
        Reservation { holder: self.clone(), bytes }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if matches!(self.allowance, Allowance::Share) {
            self.totals.sharers.fetch_sub(1, Relaxed);
        }
    }
}

/// Bytes that count against the budget until this is dropped.
pub struct Reservation {
    holder: Holder,
    bytes: usize,
}

impl Reservation {
    /// Whether both the holder's share and the whole budget had room for `bytes` more.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let account = &*self.holder.0;
        if !try_add(&account.used, bytes, self.holder.share()) {
            return false;
        }
        if !try_add(&account.totals.used, bytes, account.totals.limit) {
            account.used.fetch_sub(bytes, Relaxed);
            return false;
        }
        account.usage.iter().for_each(|usage| usage.hold(bytes));
        self.bytes += bytes;
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.holder.0.used.fetch_sub(self.bytes, Relaxed);
        self.holder.0.totals.used.fetch_sub(self.bytes, Relaxed);
        self.holder.0.usage.iter().for_each(|usage| usage.release(self.bytes));
    }
}

fn try_add(counter: &AtomicUsize, bytes: usize, most: usize) -> bool {
    counter.fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|&sum| sum <= most)).is_ok()
}
