//! Orders and dominators of a graph whose nodes are numbers and whose entry is 0.

use std::ops::Range;

use smallvec::SmallVec;

/// The reachable nodes. Where it can, a node's first successor follows it directly.
pub fn reverse_postorder<I>(count: usize, successors: impl Fn(usize) -> I) -> Vec<usize>
where
    I: DoubleEndedIterator<Item = usize>,
{
    let mut seen = vec![false; count];
    let mut order = Vec::with_capacity(count);
    let mut path = vec![(0, successors(0))];
    seen[0] = true;
    while let Some((node, rest)) = path.last_mut() {
        match rest.next_back() {
            Some(next) if !std::mem::replace(&mut seen[next], true) => path.push((next, successors(next))),
            Some(_) => {}
            None => {
                order.push(*node);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

/// By the iterative algorithm of Cooper, Harvey and Kennedy.
pub struct Dominators {
    /// For each node, the positions that it and the nodes that it dominates have in a preorder of the dominator tree.
    subtrees: Vec<Range<usize>>,
}

impl Dominators {
    /// `order` is the reverse postorder.
    pub fn new<I: Iterator<Item = usize>>(count: usize, order: &[usize], successors: impl Fn(usize) -> I) -> Self {
        let parent = immediate_dominators(count, order, successors);
        let mut sizes = vec![1; order.len()];
        (1..order.len()).rev().for_each(|rank| sizes[parent[rank]] += sizes[rank]);
        let mut subtrees = vec![0..0; count];
        // Where the next child of each node goes.
        let mut next = vec![0; order.len()];
        for (rank, &node) in order.iter().enumerate() {
            let start = next[parent[rank]];
            next[parent[rank]] += sizes[rank];
            next[rank] = start + 1;
            subtrees[node] = start..start + sizes[rank];
        }
        Dominators { subtrees }
    }

    /// Both nodes must be reachable.
    pub fn dominates(&self, above: usize, below: usize) -> bool {
        self.subtrees[above].contains(&self.subtrees[below].start)
    }
}

/// From position to position in `order`.
fn immediate_dominators<I>(count: usize, order: &[usize], successors: impl Fn(usize) -> I) -> Vec<usize>
where
    I: Iterator<Item = usize>,
{
    const UNSET: usize = usize::MAX;
    let mut rank = vec![UNSET; count];
    order.iter().enumerate().for_each(|(position, &node)| rank[node] = position);
    // With a node's latest predecessor first, a ladder of branches to it is climbed once, and not once from each rung.
    let mut predecessors = vec![SmallVec::<[usize; 2]>::new(); order.len()];
    for (from, &node) in order.iter().enumerate().rev() {
        successors(node).for_each(|to| predecessors[rank[to]].push(from));
    }
    let mut parent = vec![UNSET; order.len()];
    parent[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for to in 1..order.len() {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    if a > b { a = parent[a] } else { b = parent[b] }
                }
                a
            };
            let reached = predecessors[to].iter().copied().filter(|&from| parent[from] != UNSET);
            let found = reached.reduce(common).expect("a predecessor comes first");
            changed |= std::mem::replace(&mut parent[to], found) != found;
        }
    }
    parent
}
