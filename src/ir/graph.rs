//! Orders and dominators of a graph whose nodes are numbers and whose entry is 0.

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
    /// Each node's place in reverse postorder.
    rank: Vec<usize>,
    /// Immediate dominators, from rank to rank.
    parent: Vec<usize>,
}

impl Dominators {
    /// `order` is the reverse postorder.
    pub fn new<I: Iterator<Item = usize>>(count: usize, order: &[usize], successors: impl Fn(usize) -> I) -> Self {
        const UNSET: usize = usize::MAX;
        let mut rank = vec![UNSET; count];
        order.iter().enumerate().for_each(|(place, &node)| rank[node] = place);
        let mut parent = vec![UNSET; order.len()];
        parent[0] = 0;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (from, &node) in order.iter().enumerate() {
                for to in successors(node).map(|next| rank[next]).filter(|&to| to != 0) {
                    let (mut a, mut b) = (from, if parent[to] == UNSET { from } else { parent[to] });
                    while a != b {
                        if a > b { a = parent[a] } else { b = parent[b] }
                    }
                    changed |= std::mem::replace(&mut parent[to], a) != a;
                }
            }
        }
        Dominators { rank, parent }
    }

    /// Both nodes must be reachable.
    pub fn dominates(&self, above: usize, below: usize) -> bool {
        let (above, mut below) = (self.rank[above], self.rank[below]);
        while below > above {
            below = self.parent[below];
        }
        below == above
    }
}
