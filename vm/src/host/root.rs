//! Values that the host keeps alive for longer than a call.

use std::rc::Rc;

use moontide_heap::gc::{Roots, Ticket};

use super::{Value, Vm};

/// Keeps a value alive. It may outlast its VM, and is then of no use.
pub struct Root {
    roots: Rc<Roots>,
    slot: usize,
    /// A copy of what the slot holds. Objects never move.
    value: moontide_heap::Value,
}

impl Root {
    #[inline]
    fn new(roots: &Rc<Roots>, value: moontide_heap::Value) -> Root {
        Root { slot: roots.insert(value), roots: Rc::clone(roots), value }
    }

    /// The value, if `vm` is the one that it belongs to.
    #[inline(always)]
    pub fn get<'a>(&self, vm: &'a Vm) -> Option<Value<'a>> {
        Rc::ptr_eq(&self.roots, vm.raw().heap.host_roots()).then(|| Value::assume_alive(self.value))
    }

    /// The value, without a look at its VM, which may be in use.
    ///
    /// # Safety
    ///
    /// The VM exists for as long as the result is used.
    #[inline(always)]
    pub unsafe fn get_unchecked(&self) -> Value<'_> {
        Value::assume_alive(self.value)
    }

    /// The value's payload: a number's bits or an object's address.
    #[inline]
    pub fn bits(&self) -> u64 {
        self.value.bits()
    }
}

impl Clone for Root {
    #[inline]
    fn clone(&self) -> Root {
        Root::new(&self.roots, self.value)
    }
}

impl Drop for Root {
    #[inline]
    fn drop(&mut self) {
        self.roots.remove(self.slot);
    }
}

impl PartialEq for Root {
    fn eq(&self, other: &Root) -> bool {
        Rc::ptr_eq(&self.roots, &other.roots) && self.value.is_identical(other.value)
    }
}

impl Eq for Root {}

impl Vm {
    #[inline]
    pub fn root<'a>(&self, value: impl Into<Value<'a>>) -> Root {
        let value = value.into();
        Root::new(self.raw().heap.host_roots(), value.raw)
    }

    /// Like [`Vm::root`], but a ticket may be sent to another thread and dropped there.
    pub fn issue_ticket(&self, value: Value<'_>) -> Ticket {
        self.raw().heap.host_roots().issue_ticket(value.raw)
    }

    /// The value of a ticket, if this VM issued it.
    pub fn redeem(&self, ticket: &Ticket) -> Option<Value<'_>> {
        self.raw().heap.host_roots().redeem(ticket).map(Value::assume_alive)
    }
}
