//! Orders, dominators and loops of a graph whose nodes are numbers and whose entry is 0.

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

/// A natural loop: a head that dominates some of its predecessors, and the nodes that lead to those without passing it.
pub struct Loop {
    pub head: usize,
    /// With the head, and with the nodes of inner loops.
    pub members: Vec<usize>,
}

/// The loops, each before those inside it. `order` is a reverse postorder. A cycle with several ways in is no loop.
///
/// Deep nesting makes the members quadratic in total, so each loop is only collected when it is asked for.
pub fn loops<I: Iterator<Item = usize>>(
    order: &[usize],
    dominators: &Dominators,
    successors: impl Fn(usize) -> I,
) -> impl Iterator<Item = Loop> {
    let count = dominators.subtrees.len();
    let mut predecessors = vec![SmallVec::<[usize; 2]>::new(); count];
    order.iter().for_each(|&from| successors(from).for_each(|to| predecessors[to].push(from)));
    let mut last_head = vec![usize::MAX; count];
    order.iter().filter_map(move |&head| {
        let back_edges = predecessors[head].iter().copied().filter(|&from| dominators.dominates(head, from));
        let mut pending: Vec<usize> = back_edges.collect();
        if pending.is_empty() {
            return None;
        }
        let mut members = vec![head];
        last_head[head] = head;
        while let Some(node) = pending.pop() {
            if std::mem::replace(&mut last_head[node], head) != head {
                members.push(node);
                pending.extend_from_slice(&predecessors[node]);
            }
        }
        Some(Loop { head, members })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loops_of(edges: &[&[usize]]) -> Vec<(usize, Vec<usize>)> {
        let successors = |node: usize| edges[node].iter().copied();
        let order = reverse_postorder(edges.len(), successors);
        let dominators = Dominators::new(edges.len(), &order, successors);
        let sorted = |Loop { head, mut members }| {
            members.sort_unstable();
            (head, members)
        };
        loops(&order, &dominators, successors).map(sorted).collect()
    }

    #[test]
    fn an_outer_loop_comes_first_and_includes_the_inner() {
        assert_eq!(loops_of(&[&[1], &[2, 4], &[2, 3], &[1], &[]]), [(1, vec![1, 2, 3]), (2, vec![2])]);
    }

    #[test]
    fn a_cycle_with_two_ways_in_is_no_loop() {
        assert_eq!(loops_of(&[&[1, 2], &[2], &[1]]), []);
    }
}
