//! Tests that generate code from small graphs and run it against a mock runtime.

mod arithmetic;
mod calls;
mod exits;
mod heap;
mod listings;
mod vectors;

use std::cell::{Cell, RefCell};

use moontide_ir::{Alias, Builder, Graph, LoopInfo, NodeId, Schedule, Type};

use super::*;

const OWNER: u32 = 0x8000_0007;
/// The two results of compiled code, as C functions return them.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Pair(u64, u64);

const SCANNED: u8 = 0b1000;
const OLD: u8 = 0b0010;
const CELL: u32 = 32;
/// What the mock's `exit` returns.
const EXITED: Pair = Pair(0xdead, 0xbeef);
const FIELD: Alias = Alias { group: 1, id: 0 };

/// A frame record as the runtime saw it.
#[derive(Debug, PartialEq)]
struct Stop {
    caller: u64,
    kind: SiteKind,
    frames: Vec<(u32, Vec<u64>)>,
}

#[derive(Default)]
struct Mock {
    sites: RefCell<SiteTable>,
    stops: RefCell<Vec<Stop>>,
    poll_flag: Cell<u32>,
    /// `poll` asks the code to leave once this many stops have been seen.
    leave_after: Cell<usize>,
    free_run: [Cell<u64>; 2],
    chunks: RefCell<Vec<Vec<u64>>>,
    exempt_flag: Cell<u8>,
    barriers: RefCell<Vec<[u64; 3]>>,
}

extern "C" fn inspect(mock: &Mock, record: *const u64) -> u64 {
    // SAFETY: generated code passes its record, and the site table names only words within it.
    let word = |index: u32| unsafe { *record.add(index as usize) };
    let (owner, site) = split_site_word(word(SITE_WORD));
    assert_eq!(owner, OWNER);
    let read = |location: &Location| match *location {
        Location::Constant(bits) => bits,
        Location::Word(index) => word(index),
        Location::Object { index, offset } => u64::from(index) << 32 | offset as u64,
    };
    let sites = mock.sites.borrow();
    let layout = sites.layout(site);
    let frames = layout.frames().map(|frame| (frame.site, frame.values.iter().map(read).collect()));
    let objects =
        layout.objects().iter().map(|o| (o.size, o.fields.iter().map(|field| read(&field.value)).collect()));
    let kind = sites.sites()[site as usize].kind;
    mock.stops.borrow_mut().push(Stop {
        caller: word(CALLER_WORD),
        kind,
        frames: frames.chain(objects).collect(),
    });
    (mock.stops.borrow().len() == mock.leave_after.get()).into()
}

extern "C" fn exit(mock: &Mock, record: *const u64) -> Pair {
    inspect(mock, record);
    EXITED
}

extern "C" fn forward(_: &Mock, arguments: &[u64; 6]) -> Pair {
    Pair(arguments.iter().fold(0, |digits, argument| digits * 10 + argument), 1)
}

/// Returns the first of three new cells.
extern "C" fn refill(mock: &Mock, size: u64) -> u64 {
    let mut chunk = vec![0; size.max(3 * u64::from(CELL)) as usize / 8];
    let start = chunk.as_mut_ptr().expose_provenance() as u64;
    mock.chunks.borrow_mut().push(chunk);
    if size <= CELL.into() {
        mock.free_run[0].set(start + u64::from(CELL));
        mock.free_run[1].set(start + 3 * u64::from(CELL));
    }
    start
}

extern "C" fn barrier(mock: &Mock, object: u64, tag: u64, value: u64) {
    mock.barriers.borrow_mut().push([object, tag, value]);
}

fn address_of<T>(pointer: *const T) -> usize {
    pointer.expose_provenance()
}

struct Machine {
    mock: Box<Mock>,
    stubs: Stubs,
    backend: Backend,
}

impl Machine {
    fn new() -> Machine {
        let mock = Box::<Mock>::default();
        let runtime = Runtime {
            context: address_of(&*mock),
            exit: address_of(exit as *const ()),
            forward: address_of(forward as *const ()),
            poll_flag: address_of(&mock.poll_flag),
            poll: address_of(inspect as *const ()),
            size_classes: vec![SizeClass { cell_size: CELL, free_run: address_of(&mock.free_run) }],
            refill: address_of(refill as *const ()),
            barrier: address_of(barrier as *const ()),
            scanned_mask: SCANNED,
            exempt_flag: address_of(&mock.exempt_flag),
        };
        Machine { mock, stubs: Stubs::new(runtime).unwrap(), backend: Backend::new(Target::Host).unwrap() }
    }

    /// Installs the graph, and checks that it compiles for every other target too.
    fn install(&mut self, graph: &Graph) -> Code {
        for target in [Target::X86_64, Target::Aarch64] {
            self.listing(graph, target);
        }
        let request = Request { owner: OWNER, ..Request::default() };
        let compiled = self.backend.compile(graph, &Schedule::new(graph), &self.stubs, request).unwrap();
        self.mock.sites.replace(compiled.sites);
        Code::install(&compiled.code, "test").unwrap()
    }

    fn listing(&self, graph: &Graph, target: Target) -> Compiled {
        let request = Request { listing: true, ..Request::default() };
        Backend::new(target).unwrap().compile(graph, &Schedule::new(graph), &self.stubs, request).unwrap()
    }

    fn run(&self, code: &Code, arguments: &[u64]) -> Pair {
        type Enter = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, usize) -> Pair;
        let [a, b, c, d, e, f] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: the code was compiled with these stubs, and each test passes what its graph expects.
        unsafe {
            std::mem::transmute::<usize, Enter>(self.stubs.enter_address())(a, b, c, d, e, f, code.entry())
        }
    }

    fn stops(&self) -> Vec<Stop> {
        self.mock.stops.take()
    }
}

/// Builds a graph from its six parameters.
fn graph(body: impl FnOnce(&mut Builder, [NodeId; 6]) -> [NodeId; 2]) -> Graph {
    let mut b = Builder::new();
    let parameters = std::array::from_fn(|index| b.param(index as u8));
    let [first, second] = body(&mut b, parameters);
    b.ret(first, second);
    b.finish()
}

/// Builds `i = 0; do { total = body(i, total) } while (++i < count)`, and returns the total.
fn repeat(
    b: &mut Builder,
    count: NodeId,
    start: NodeId,
    body: impl FnOnce(&mut Builder, NodeId, NodeId) -> NodeId,
) -> NodeId {
    let (zero, one) = (b.int(0), b.int(1));
    let header = b.loop_header(&[Type::I64, b.ty(start)], LoopInfo::default());
    b.jump(header, &[zero, start]);
    b.switch_to(header);
    let &[i, total] = b.params(header) else { unreachable!() };
    let total = body(b, i, total);
    let next = b.add(i, one);
    let more = b.lt(next, count);
    let (latch, done) = (b.block(&[]), b.block(&[]));
    b.branch(more, 0.99, latch, done);
    b.switch_to(latch);
    b.jump(header, &[next, total]);
    b.switch_to(done);
    total
}

/// Builds `if condition { then() } else { otherwise }`.
fn when(
    b: &mut Builder,
    condition: NodeId,
    probability: f64,
    otherwise: NodeId,
    then: impl FnOnce(&mut Builder) -> NodeId,
) -> NodeId {
    let (yes, no, merge) = (b.block(&[]), b.block(&[]), b.block(&[b.ty(otherwise)]));
    b.branch(condition, probability, yes, no);
    b.switch_to(yes);
    let value = then(b);
    b.jump(merge, &[value]);
    b.switch_to(no);
    b.jump(merge, &[otherwise]);
    b.switch_to(merge);
    b.params(merge)[0]
}
