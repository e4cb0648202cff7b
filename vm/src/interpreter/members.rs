//! Indexing a userdata that has a [class](moontide_heap::object::Class).

use moontide_heap::object::Userdata;
use moontide_heap::profile::FieldSite;
use moontide_heap::value::{Tag, Value};

use super::Outcome;
use crate::machine::Machine;

impl Machine {
    /// `object[key]`, if that is a userdata's member.
    #[inline(always)]
    pub fn try_member(&mut self, object: Value, key: Value) -> Option<Outcome> {
        let (userdata, key) = (object.as_userdata()?, key.as_str()?);
        let members = &userdata.instance()?.class.readable;
        let member = self.heap.raw_get_str(members.table, key);
        if !is_getter(member) {
            return (!member.is_nil()).then_some(Outcome::Done(member));
        }
        Some(match members.plain_field(key).and_then(|field| userdata.load_plain(field)) {
            Some(number) => Outcome::Done(number),
            None => Outcome::Call(self.push_all(&[member, object])),
        })
    }

    /// `object[key] = value`, if that is a userdata's member.
    #[inline(always)]
    pub fn try_set_member(&mut self, object: Value, key: Value, value: Value) -> Option<Outcome> {
        let (userdata, key) = (object.as_userdata()?, key.as_str()?);
        let members = &userdata.instance()?.class.writable;
        if members.plain_field(key).and_then(|field| userdata.store_plain(field, value)).is_some() {
            return Some(Outcome::Done(Value::NIL));
        }
        let setter = self.heap.raw_get_str(members.table, key);
        (!setter.is_nil()).then(|| Outcome::Call(self.push_all(&[setter, object, value])))
    }

    /// The member that a field load finds, unless it takes a call or there is none.
    #[inline(always)]
    pub(super) fn load_member(&self, site: &FieldSite, userdata: Userdata) -> Option<Value> {
        if let Some(field) = site.cached_plain_field(userdata) {
            return userdata.load_plain(field);
        }
        let members = &userdata.instance()?.class.readable;
        let member = self.heap.raw_get_str(members.table, site.key);
        if is_getter(member)
            && let Some(field) = members.plain_field(site.key)
        {
            site.see_plain_field(field);
            return userdata.load_plain(field);
        }
        site.see_other(Tag::Userdata);
        (!is_getter(member) && !member.is_nil()).then_some(member)
    }
}

/// Does a field store in a userdata, if that takes no call.
#[inline(always)]
pub(super) fn store_member(site: &FieldSite, userdata: Userdata, value: Value) -> Option<()> {
    let find = || {
        let field = userdata.instance().and_then(|instance| instance.class.writable.plain_field(site.key));
        field.map_or_else(|| site.see_other(Tag::Userdata), |field| site.see_plain_field(field));
        field
    };
    userdata.store_plain(site.cached_plain_field(userdata).or_else(find)?, value)
}

#[inline(always)]
fn is_getter(member: Value) -> bool {
    member.as_host().is_some_and(|host| host.is_getter.get())
}
