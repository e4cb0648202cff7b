//! Library functions as graph nodes. Each covers its common cases, and leaves the rest to a call.

mod base;
mod math;
mod metatables;
mod string;
mod table;

use moontide_heap::{HostFunction, Intrinsic, Tag, TagSet};

use super::calls::Return;
use super::emit::{List, Val};
use super::{Flow, Lifter};
use crate::reason::Reason;

/// Gives up on an intrinsic, which must not have had any effect, unless the option has a value.
macro_rules! or_call {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}
use or_call;

impl Lifter<'_> {
    /// The results of calling `host`, if that can be done without a call.
    pub(super) fn intrinsic(&mut self, host: HostFunction, args: &List, to: Return) -> Flow<Option<List>> {
        use Intrinsic::*;
        let intrinsic = or_call!(host.intrinsic());
        match intrinsic {
            Assert => return self.assert(host, args, to),
            Error => return Err(self.error(host, args, to)),
            Pcall | Xpcall => return self.pcall(host, intrinsic == Xpcall, args, to),
            Yield => return self.yield_values(host, args, to).map(Some),
            Select => return self.select_arguments(args, self.want(to)),
            Pack => return Ok(self.table_pack(args).map(|table| List::of(&[table]))),
            _ if args.pack.is_some() => return Ok(None),
            Pairs | Ipairs => return self.start_traversal(host, &args.values),
            Next => return self.next(&args.values, self.want(to)),
            IpairsStep => return self.ipairs_step(&args.values, self.want(to)),
            Unpack => return self.unpack(&args.values, self.want(to)),
            Byte => return self.string_byte(&args.values, self.want(to)),
            Insert => return self.table_insert(&args.values),
            _ => {}
        }
        let result = match (intrinsic, &args.values[..]) {
            (Type, &[val, ..]) => Some(self.type_of(val)),
            (GetMetatable, &[val, ..]) => self.get_metatable(val)?,
            (SetMetatable, &[table, metatable, ..]) => self.set_metatable(table, metatable)?,
            (RawEqual, &[lhs, rhs, ..]) => {
                let are_equal = self.raw_equality(lhs, rhs, TagSet::EMPTY)?;
                Some(self.emit.bool_val(are_equal))
            }
            (RawGet, &[table, key, ..]) => {
                self.assume_tag(table, Tag::Table)?.map(|table| self.raw_get(table, key)).transpose()?
            }
            (RawLen, &[table, ..]) => {
                self.assume_tag(table, Tag::Table)?.map(|table| self.raw_length(table)).transpose()?
            }
            (ToNumber, &[val]) => val.is_number().then_some(val),
            (ToString, &[val, ..]) => self.display(val)?,
            (Abs | Ceil | Floor | Sqrt | Sin | Cos | Tan | Exp | Log | ToInteger | MathType, &[val]) => {
                self.unary_math(intrinsic, val)?
            }
            (Min | Max, [first, rest @ ..]) => self.extremum(intrinsic == Max, *first, rest)?,
            (Pow, &[base, exponent]) => self.pow(base, exponent)?,
            (Fmod, &[lhs, rhs]) => self.fmod(lhs, rhs)?,
            (Char, &[code]) => self.string_char(code)?,
            (StrLen, &[string, ..]) => {
                self.assume_tag(string, Tag::Str)?.map(|string| self.string_length(string))
            }
            (Sub, [string, first, last @ ..]) => self.string_sub(*string, *first, last.first().copied())?,
            (Remove, &[table]) => self.table_remove(table)?,
            _ => None,
        };
        Ok(result.map(|val| List::of(&[val])))
    }

    /// An integer argument, which may be given as a float.
    fn int_argument(&mut self, val: Val) -> Flow<Option<Val>> {
        if val.is_number() && !val.is(Tag::Int) && self.guess().may_assume(Reason::Range) {
            return self.exact_int(val).map(Some);
        }
        self.assume_tag(val, Tag::Int)
    }
}
