//! Polynomials over nodes, in wrapping arithmetic. They let `(first - 1) + (last - first)` become `last - 1`
//! before any node is made.

use std::ops::{Add, Mul, Neg, Sub};

use smallvec::{SmallVec, smallvec};

use crate::{Graph, NodeId, Op};

/// A product of nodes, in order.
pub(crate) type Factors = SmallVec<[NodeId; 2]>;

/// A constant plus multiples of products of nodes. Equal polynomials have equal representations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Polynomial {
    /// Sorted, with no zero coefficient and no empty product.
    pub terms: Vec<(Factors, i64)>,
    pub constant: i64,
}

impl From<i64> for Polynomial {
    fn from(constant: i64) -> Self {
        Self { terms: Vec::new(), constant }
    }
}

impl Polynomial {
    /// A node as an unknown, but for a constant that is added to it.
    pub(crate) fn of(graph: &Graph, node: NodeId) -> Self {
        graph.as_int(node).map(Self::from).unwrap_or_else(|| {
            let (variable, constant) = graph.split_constant(node);
            Self { terms: vec![(smallvec![variable], 1)], constant }
        })
    }

    pub(crate) fn product(factors: Factors, coefficient: i64) -> Self {
        Self::default().plus_term(factors, coefficient)
    }

    pub(crate) fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub(crate) fn is(&self, constant: i64) -> bool {
        self.as_constant() == Some(constant)
    }

    /// The unknowns, each as often as it occurs.
    pub(crate) fn factors(&self) -> impl Iterator<Item = NodeId> {
        self.terms.iter().flat_map(|(factors, _)| factors).copied()
    }

    /// A guess at the sign, which takes unknowns to be large and positive.
    pub(crate) fn seems_negative(&self) -> bool {
        self.terms.iter().all(|term| term.1 < 0) && (!self.terms.is_empty() || self.constant < 0)
    }

    /// Makes the nodes that compute it.
    pub(crate) fn emit(&self, graph: &mut Graph) -> NodeId {
        let mut sum = graph.int(0);
        let (negative, positive): (Vec<_>, Vec<_>) = self.terms.iter().partition(|term| term.1 < 0);
        for (factors, coefficient) in positive.into_iter().chain(negative) {
            let magnitude = graph.int(coefficient.wrapping_abs());
            let term =
                factors.iter().fold(magnitude, |product, &factor| graph.make(Op::Mul, &[factor, product]));
            sum = graph.make(if *coefficient < 0 { Op::Sub } else { Op::Add }, &[sum, term]);
        }
        let constant = graph.int(self.constant);
        graph.make(Op::Add, &[sum, constant])
    }

    fn all_terms(&self) -> impl Iterator<Item = (Factors, i64)> + '_ {
        self.terms.iter().cloned().chain([(Factors::new(), self.constant)])
    }

    fn plus_term(mut self, mut factors: Factors, coefficient: i64) -> Self {
        factors.sort_unstable();
        match self.terms.binary_search_by(|term| term.0.cmp(&factors)) {
            _ if factors.is_empty() => self.constant = self.constant.wrapping_add(coefficient),
            Ok(index) => self.terms[index].1 = self.terms[index].1.wrapping_add(coefficient),
            Err(index) => self.terms.insert(index, (factors, coefficient)),
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }
}

impl Add<&Polynomial> for Polynomial {
    type Output = Self;

    fn add(self, other: &Self) -> Self {
        other.all_terms().fold(self, |sum, (factors, coefficient)| sum.plus_term(factors, coefficient))
    }
}

impl Add<i64> for Polynomial {
    type Output = Self;

    fn add(self, constant: i64) -> Self {
        self.plus_term(Factors::new(), constant)
    }
}

impl Sub<&Polynomial> for Polynomial {
    type Output = Self;

    fn sub(self, other: &Self) -> Self {
        self + &-other
    }
}

impl Neg for &Polynomial {
    type Output = Polynomial;

    fn neg(self) -> Polynomial {
        self * &Polynomial::from(-1)
    }
}

impl Mul for &Polynomial {
    type Output = Polynomial;

    fn mul(self, other: Self) -> Polynomial {
        let pairs = self.all_terms().flat_map(|a| other.all_terms().map(move |b| (a.clone(), b)));
        pairs.fold(Polynomial::default(), |sum, ((mut factors, a), (more, b))| {
            factors.extend(more);
            sum.plus_term(factors, a.wrapping_mul(b))
        })
    }
}
