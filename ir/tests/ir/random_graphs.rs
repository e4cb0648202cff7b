//! Seeded random graphs with loop nests, shaped like lifted Lua, and the worlds to run them in.
//!
//! Arrays end exactly at their length and some pointers are null, so a load that rises above its check faults.

use moontide_ir::{
    Alias, Builder, CallKind, Graph, Groups, Label, LoopInfo, LoopPolicy, NodeId, Op, Random, Type, Width,
    World,
};

const LENGTH: (Alias, i32) = (Alias { group: 1, id: 0 }, 0);
const ARRAY: (Alias, i32) = (Alias { group: 1, id: 1 }, 8);
/// A table or null.
const LINK: (Alias, i32) = (Alias { group: 2, id: 0 }, 16);
const FIELDS: [(Alias, i32); 3] =
    [(Alias { group: 3, id: 0 }, 24), (Alias { group: 3, id: 1 }, 32), (Alias { group: 4, id: 0 }, 40)];
/// The fields of a wrapper, which no call changes.
const INLINE: (Alias, i32) = (Alias { group: Alias::IMMUTABLE, id: 0 }, 0);
const WRAPPED: (Alias, i32) = (Alias { group: Alias::IMMUTABLE, id: 1 }, 8);
const ELEMENTS: Alias = Alias { group: 5, id: 0 };
const TABLE_SIZE: u32 = 48;

/// The variables: four integers, a tag, a float, two tables, and a record that may be a new object.
const INTEGERS: usize = 4;
const TAG: usize = 4;
const FLOAT: usize = 5;
const TABLES: [usize; 2] = [6, 7];
const RECORD: usize = 8;

pub(crate) fn world(seed: u64) -> World {
    let mut random = Random(seed);
    let mut world = World { seed, ..World::default() };
    let tables = [0x1_0000, 0x2_0000, 0x3_0000];
    for table in tables {
        let (array, length) = (table + 0x1000, random.pick(&[0, 3, 8, 9, 10, 12, 20, 40, 80, 80]));
        world.objects.extend([table..table + u64::from(TABLE_SIZE), array..array + 8 * length]);
        let link = if random.chance(15) { 0 } else { random.pick(&tables) };
        for ((alias, offset), bits) in [(LENGTH, length), (ARRAY, array), (LINK, link)] {
            world.preset.insert((table + offset as u64, alias), bits);
        }
    }
    world.params.fill_with(|| random.integer());
    world.params[4..].fill_with(|| random.pick(&tables) as i64);
    world
}

pub(crate) fn graph(seed: u64) -> Graph {
    let mut b = Builder::new();
    let params: Vec<NodeId> = (0..6).map(|index| b.param(index)).collect();
    let variables = [&params[..4], &[b.int(0), b.float(1.5)], &params[4..], &params[4..5]].concat();
    let (loops, counters, wrappers) = Default::default();
    let mut generator =
        Generator { b, random: Random(seed), variables, counters, wrappers, loops, sites: 0, fuel: 28 };
    if generator.random.chance(40) {
        generator.allocate();
    }
    generator.repeat();
    generator.statements();
    generator.finish();
    generator.b.finish()
}

struct Generator {
    b: Builder,
    random: Random,
    variables: Vec<NodeId>,
    /// The counters of the enclosing loops, which no statement assigns.
    counters: Vec<NodeId>,
    /// The wrappers in scope, for frame states.
    wrappers: Vec<NodeId>,
    /// For each enclosing loop, where `continue` and `break` go.
    loops: Vec<[Label; 2]>,
    sites: u32,
    /// How many more statements there may be.
    fuel: u32,
}

impl Generator {
    fn statements(&mut self) {
        for _ in 0..1 + self.random.below(4) {
            if self.fuel > 0 {
                self.fuel -= 1;
                self.statement();
            }
        }
    }

    fn statement(&mut self) {
        let target = self.random.below(INTEGERS);
        match self.random.below(53) {
            0..4 => self.variables[target] = self.arithmetic(),
            4..7 => {
                let (base, field) = (self.object(), self.random.pick(&FIELDS));
                self.variables[target] = self.load(base, field, &[]);
            }
            7..12 => {
                let (base, field) = (self.object(), self.random.pick(&FIELDS));
                let (old, more) = (self.load(base, field, &[]), self.integer());
                let value = if self.random.chance(70) { self.b.add(old, more) } else { more };
                self.b.store(field.0, Width::I64, field.1, base, None, value);
            }
            12..19 => self.access_array(target),
            19..23 => self.choose(),
            23..29 if self.loops.len() < 3 => self.repeat(),
            29..32 if !self.loops.is_empty() => self.leave(),
            32..34 => self.check(),
            34 => self.call(target),
            35 => self.allocate(),
            36..38 => self.follow_link(target),
            38..40 => self.accumulate(),
            40 => {
                let (a, divisor, zero) = (self.integer(), self.integer(), self.b.int(0));
                let is_safe = self.b.ne(divisor, zero);
                let (guard, op) = (self.guard(is_safe), self.random.pick(&[Op::FloorDiv, Op::FloorMod]));
                self.variables[target] = self.b.divide(op, a, divisor, &[guard]);
            }
            41 => {
                let (table, one) = (self.table(), self.b.int(1));
                let length = self.b.load(LENGTH.0, Width::U32, LENGTH.1, table, None, &[]);
                let half = self.b.shr_u(length, one);
                self.b.store(LENGTH.0, Width::U32, LENGTH.1, table, None, half);
            }
            42 | 43 => self.check_tag(),
            44 | 45 => self.choose_by_flag(),
            46..49 => self.use_wrapper(target),
            49 => {
                let (a, divisor) = (self.integer(), self.small(3, 9));
                self.variables[target] =
                    self.b.divide(self.random.pick(&[Op::FloorDiv, Op::FloorMod]), a, divisor, &[]);
            }
            _ => self.iterate(target),
        }
    }

    fn small(&mut self, from: i64, count: usize) -> NodeId {
        self.b.int(from + self.random.below(count) as i64)
    }

    fn integer(&mut self) -> NodeId {
        match self.random.below(10) {
            0..2 => self.small(0, 8),
            2..4 => self.b.param(self.random.below(4) as u8),
            4..7 if !self.counters.is_empty() => self.random.pick(&self.counters),
            _ => self.variables[self.random.below(INTEGERS)],
        }
    }

    fn arithmetic(&mut self) -> NodeId {
        let (a, b) = (self.integer(), self.integer());
        if self.random.chance(15) {
            let condition = self.condition();
            return self.b.select(condition, a, b);
        }
        let ops = [Op::Add, Op::Add, Op::Add, Op::Sub, Op::Mul, Op::And, Op::Xor, Op::ShrS, Op::Shl];
        self.b.pure(self.random.pick(&ops), &[a, b])
    }

    fn condition(&mut self) -> NodeId {
        let operands = [self.integer(), self.integer()];
        self.b.pure(self.random.pick(&[Op::Lt, Op::Le, Op::Eq, Op::Ne, Op::LtU, Op::LeU]), &operands)
    }

    /// Mostly a linear function of a counter.
    fn index(&mut self) -> NodeId {
        let Some(&counter) = self.counters.last().filter(|_| self.random.chance(85)) else {
            return self.integer();
        };
        let (other, offset) = (self.integer(), self.small(-1, 4));
        let index = match self.random.below(10) {
            0 => self.b.add(counter, other),
            1 => self.b.sub(other, counter),
            2 => self.b.mul(counter, other),
            _ => counter,
        };
        self.b.add(index, offset)
    }

    fn table(&mut self) -> NodeId {
        self.variables[self.random.pick(&TABLES)]
    }

    fn object(&mut self) -> NodeId {
        if self.random.chance(40) { self.variables[RECORD] } else { self.table() }
    }

    fn load(&mut self, base: NodeId, (alias, offset): (Alias, i32), dependencies: &[NodeId]) -> NodeId {
        self.b.load(alias, Width::I64, offset, base, None, dependencies)
    }

    fn state(&mut self) -> NodeId {
        self.sites += 1;
        self.b.frame_state(self.sites, &[&self.variables[..], &self.counters, &self.wrappers].concat(), None)
    }

    fn guard(&mut self, condition: NodeId) -> NodeId {
        let state = self.state();
        self.b.guard(condition, self.sites, state)
    }

    fn access_array(&mut self, target: usize) {
        let (table, mut index, one) = (self.table(), self.index(), self.b.int(1));
        // Now and then the element before is read too, as in a recurrence.
        let reads = self.random.pick(&[0, 1, 1, 2]);
        for step in 0..reads.max(1) {
            let length = self.b.load(LENGTH.0, Width::U32, LENGTH.1, table, None, &[]);
            let in_range = self.b.lt_u(index, length);
            let guard = self.guard(in_range);
            let array = self.load(table, ARRAY, &[]);
            if step == 0 && reads > 0 {
                let element = self.b.load(ELEMENTS, Width::I64, 0, array, Some(index), &[guard]);
                self.variables[target] = self.b.add(self.variables[target], element);
            } else {
                self.b.store(ELEMENTS, Width::I64, 0, array, Some(index), self.variables[target]);
            }
            index = self.b.add(index, one);
        }
    }

    fn follow_link(&mut self, target: usize) {
        let (table, null) = (self.table(), self.b.int(0));
        let link = self.load(table, LINK, &[]);
        let (exists, field) = (self.b.ne(link, null), self.random.pick(&FIELDS));
        if self.random.chance(50) {
            let guard = self.guard(exists);
            self.variables[target] = self.load(link, field, &[guard]);
        } else {
            self.when(exists, |this| {
                let dependency = if this.random.chance(70) { this.b.arm() } else { this.b.control() };
                this.variables[target] = this.load(link, field, &[dependency]);
            });
        }
        if self.random.chance(20) {
            self.variables.swap(TABLES[0], TABLES[1]);
        }
    }

    /// Adds to a number that is an integer until its tag is set.
    fn accumulate(&mut self) {
        let (zero, addend) = (self.b.int(0), self.integer());
        let is_integer = self.b.eq(self.variables[TAG], zero);
        self.when(is_integer, |this| this.variables[FLOAT] = this.b.int_to_float(this.variables[0]));
        let addend = self.b.int_to_float(addend);
        self.variables[FLOAT] =
            self.b.pure(self.random.pick(&[Op::FAdd, Op::FMul]), &[self.variables[FLOAT], addend]);
        self.variables[TAG] = self.b.int(1);
    }

    /// Checks a variable against a constant and then, on some paths, sets it to that constant.
    fn check_tag(&mut self) {
        let (variable, constant) = (self.random.below(INTEGERS + 1), self.small(0, 2));
        let passes =
            self.b.pure(self.random.pick(&[Op::Eq, Op::Le, Op::Le]), &[constant, self.variables[variable]]);
        self.guard(passes);
        let condition = if self.random.chance(50) { self.condition() } else { self.b.bool(true) };
        self.when(condition, |this| this.variables[variable] = constant);
    }

    /// Checks that an index is within wide bounds: by guards, or by two exits that share a deopt.
    fn check(&mut self) {
        let (index, low, more, wide) = (self.index(), self.small(-3, 4), self.integer(), self.small(4, 12));
        let high = self.b.add(more, wide);
        let upper = self.random.pick(&[Op::Lt, Op::Le, Op::Ne]);
        let conditions = [self.b.le(low, index), self.b.pure(upper, &[index, high])];
        if self.random.chance(50) {
            return conditions.into_iter().for_each(|condition| _ = self.guard(condition));
        }
        let failed = self.b.block(&[]);
        for condition in conditions {
            let passed = self.b.block(&[]);
            self.b.branch(condition, 0.999, passed, failed);
            self.b.switch_to(passed);
        }
        let (state, passed) = (self.state(), self.b.current_block());
        self.b.switch_to(failed);
        self.b.deopt(self.sites, state);
        self.b.switch_to(passed);
    }

    fn call(&mut self, target: usize) {
        let (function, arguments) = (self.b.int(0x100), [self.integer(), self.object()]);
        let writes =
            self.random.pick(&[Groups::NONE, Groups::of(3), Groups::of(1) | Groups::of(5), Groups::ALL]);
        let state = self.random.chance(60).then(|| self.state());
        self.variables[target] =
            self.b.call(CallKind::Runtime, (Groups::ALL, writes), function, &arguments, 1, state)[0];
    }

    fn allocate(&mut self) {
        let record = self.b.alloc(TABLE_SIZE);
        for (alias, offset) in FIELDS {
            let value = self.integer();
            self.b.store(alias, Width::I64, offset, record, None, value);
        }
        self.variables[RECORD] = record;
    }

    /// Puts a record and an inline array in a new object, and reads them back after other statements.
    fn use_wrapper(&mut self, target: usize) {
        if self.random.chance(70) {
            self.allocate();
        }
        let (wrapper, size, index) =
            (self.b.alloc(TABLE_SIZE + 8), self.b.int(TABLE_SIZE.into()), self.b.int(0));
        let (inline, element) = (self.b.add(wrapper, size), self.integer());
        self.b.store(INLINE.0, Width::I64, INLINE.1, wrapper, None, inline);
        self.b.store(WRAPPED.0, Width::I64, WRAPPED.1, wrapper, None, self.variables[RECORD]);
        self.b.store(ELEMENTS, Width::I64, 0, inline, Some(index), element);
        self.wrappers.push(wrapper);
        self.statements();
        if self.random.chance(30) {
            let (condition, function) = (self.condition(), self.b.int(0x100));
            self.when(condition, |this| {
                this.b.call(CallKind::Runtime, (Groups::ALL, Groups::of(5)), function, &[wrapper], 0, None);
            });
        }
        self.wrappers.pop();
        let (inline, record) = (self.load(wrapper, INLINE, &[]), self.load(wrapper, WRAPPED, &[]));
        let is_same = self.b.eq(record, self.variables[RECORD]);
        let element = self.b.load(ELEMENTS, Width::I64, 0, inline, Some(index), &[]);
        let field = self.load(record, FIELDS[0], &[]);
        self.variables[target] = self.b.select(is_same, element, field);
    }

    /// Tests a variable right after some paths have set it to a constant, as an inlined predicate does.
    fn choose_by_flag(&mut self) {
        let (flag, condition) = (self.random.below(INTEGERS), self.condition());
        self.either(condition, |this, _| {
            if this.random.chance(50) {
                this.statements();
            }
            if this.random.chance(70) {
                this.variables[flag] = this.small(0, 2);
            }
        });
        let (base, zero) = (self.object(), self.b.int(0));
        self.variables[(flag + 1) % INTEGERS] = self.load(base, FIELDS[0], &[]);
        let is_set = self.b.ne(self.variables[flag], zero);
        self.either(is_set, |this, _| this.statements());
    }

    fn join_point(&mut self) -> Label {
        let types: Vec<Type> = self.variables.iter().map(|&variable| self.b.ty(variable)).collect();
        self.b.block(&types)
    }

    fn continue_at(&mut self, join: Label) {
        self.b.switch_to(join);
        self.variables = self.b.params(join).to_vec();
    }

    /// Branches, and goes on in the true arm. Returns the false one.
    fn fork(&mut self, condition: NodeId, probability: f64) -> Label {
        let (then, otherwise) = (self.b.block(&[]), self.b.block(&[]));
        self.b.branch(condition, probability, then, otherwise);
        self.b.switch_to(then);
        otherwise
    }

    fn either(&mut self, condition: NodeId, mut arm: impl FnMut(&mut Self, bool)) {
        let (join, before, probability) =
            (self.join_point(), self.variables.clone(), self.random.pick(&[0.1, 0.5, 0.99]));
        let otherwise = self.fork(condition, probability);
        arm(self, true);
        self.b.jump(join, &self.variables);
        self.variables = before;
        self.b.switch_to(otherwise);
        arm(self, false);
        self.b.jump(join, &self.variables);
        self.continue_at(join);
    }

    fn when(&mut self, condition: NodeId, mut then: impl FnMut(&mut Self)) {
        self.either(condition, |this, holds| {
            if holds {
                then(this)
            }
        });
    }

    fn choose(&mut self) {
        let (condition, has_else) = (self.condition(), self.random.chance(50));
        self.either(condition, |this, holds| {
            if holds || has_else {
                this.statements()
            }
        });
    }

    /// A conditional `continue`, `break` or `return`, perhaps of an outer loop.
    fn leave(&mut self) {
        let (a, b) = (self.integer(), self.integer());
        let condition = self.b.pure(self.random.pick(&[Op::Eq, Op::Eq, Op::Lt]), &[a, b]);
        let otherwise = self.fork(condition, 0.1);
        if self.random.chance(15) {
            self.finish();
        } else {
            let target = self.random.pick(&self.loops)[self.random.below(2)];
            self.b.jump(target, &self.variables);
        }
        self.b.switch_to(otherwise);
    }

    fn finish(&mut self) {
        let bits = self.b.float_to_int(self.variables[FLOAT]);
        let sum = self.variables[..=TAG].iter().fold(bits, |sum, &value| self.b.add(sum, value));
        let other = if self.random.chance(20) { self.variables[RECORD] } else { self.variables[0] };
        self.b.ret(sum, other);
    }

    /// A loop without effects that iterates a formula of the enclosing counter.
    fn iterate(&mut self, target: usize) {
        let seed = self.counters.last().copied().unwrap_or(self.variables[target]);
        let [zero, one, three, mask, last] = [0, 1, 3, 7, 9].map(|value| self.b.int(value));
        let (header, exit) =
            (self.b.loop_header(&[Type::I64; 2], LoopInfo::default()), self.b.block(&[Type::I64]));
        self.b.jump(header, &[seed, zero]);
        self.b.switch_to(header);
        let &[value, round] = self.b.params(header) else { unreachable!("the header has two parameters") };
        let (addend, square) =
            (if self.random.chance(80) { seed } else { self.integer() }, self.b.mul(value, value));
        let (scaled, next_round) = (self.b.mul(square, three), self.b.add(round, one));
        let next = self.b.add(scaled, addend);
        let low_bits = self.b.and(next, mask);
        for (leaves, result) in [(self.b.eq(low_bits, three), round), (self.b.le(last, round), next)] {
            let stays = self.fork(leaves, 0.1);
            self.b.jump(exit, &[result]);
            self.b.switch_to(stays);
        }
        self.variables[target] = next;
        let state = self.state();
        self.b.safepoint(Groups::of(6), state);
        self.b.jump(header, &[next, next_round]);
        self.b.switch_to(exit);
        self.variables[target] = self.b.params(exit)[0];
    }

    /// A counted loop, tested at the top, at the bottom, or at the bottom and before entry.
    fn repeat(&mut self) {
        let falls = self.random.chance(30);
        let low = if self.random.chance(60) { self.small(0, 3) } else { self.integer() };
        let high = if self.random.chance(30) { self.small(2, 6) } else { self.integer() };
        let (first, limit) = if falls { (high, low) } else { (low, high) };
        let stride = match self.random.below(10) {
            0 => self.b.param(self.random.below(4) as u8),
            1..3 => self.small(2, 2),
            _ => self.b.int(1),
        };
        let order = self.random.pick(&[Op::Lt, Op::Lt, Op::Lt, Op::Le, Op::Le, Op::LtU]);
        let goes_on =
            |this: &mut Self, value| this.b.pure(order, &if falls { [limit, value] } else { [value, limit] });
        let [latch, exit] = [self.join_point(), self.join_point()];
        let leave_unless = |this: &mut Self, condition| {
            let (otherwise, stay) = (this.fork(condition, 0.9), this.b.current_block());
            this.b.switch_to(otherwise);
            this.b.jump(exit, &this.variables);
            this.b.switch_to(stay);
        };
        let top_tested = self.random.chance(30);
        if !top_tested && self.random.chance(80) {
            let enters = goes_on(self, first);
            leave_unless(self, enters);
        }

        let policies = [LoopPolicy::Predicate, LoopPolicy::Predicate, LoopPolicy::Version, LoopPolicy::Plain];
        let (policy, trips) = (self.random.pick(&policies), self.random.pick(&[0, 0, 5, 100]));
        let types: Vec<Type> = self.variables.iter().chain([&first]).map(|&value| self.b.ty(value)).collect();
        let header = self.b.loop_header(&types, LoopInfo { id: self.sites, policy, trips, marks: 0 });
        self.b.jump(header, &[&self.variables[..], &[first]].concat());
        self.continue_at(header);
        let counter = self.variables.pop().expect("the counter is the last parameter");
        self.counters.push(counter);
        let state = self.state();
        self.b.loop_state(state);
        if top_tested {
            if self.random.chance(40) {
                let (table, null) = (self.table(), self.b.int(0));
                let link = self.load(table, LINK, &[]);
                let exists = self.b.ne(link, null);
                let guard = self.guard(exists);
                self.variables[0] = self.load(link, FIELDS[0], &[guard]);
            }
            let enters = goes_on(self, counter);
            leave_unless(self, enters);
        }
        self.loops.push([latch, exit]);
        self.statements();
        self.loops.pop();
        self.b.jump(latch, &self.variables);

        self.continue_at(latch);
        let next = self.b.pure(if falls { Op::Sub } else { Op::Add }, &[counter, stride]);
        if !top_tested {
            let tested = self.random.pick(&[counter, next]);
            let repeats = goes_on(self, tested);
            leave_unless(self, repeats);
        }
        self.counters.pop();
        let state = self.state();
        self.b.safepoint(Groups::of(6), state);
        self.b.jump(header, &[&self.variables[..], &[next]].concat());
        self.continue_at(exit);
    }
}
