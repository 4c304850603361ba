//! The order in which a trace's steps are walked: its loops, and the copies that peeling adds.

use super::budget::{Declined, MOST_NESTED_LOOPS};
use crate::compiler::ir::graph::{Dominators, Loop, loops, reverse_postorder};
use crate::compiler::trace::{Link, Step, StepId, Trace, Uop};
use crate::uops::Opcode;

/// Larger loops are not peeled: compiling them twice costs more than their invariants do.
const MOST_PEELED_STEPS: usize = 500;
/// A loop is rotated by at most this many steps.
const MOST_ROTATED_STEPS: usize = 64;
/// A generator's first steps only discard what was sent, and jump back.
const MOST_STEPS_BEFORE_RESUMPTION: usize = 6;
const MOST_STEPS_TO_YIELD: usize = 8;

/// A step, or a copy of one.
#[derive(Clone, Debug)]
pub struct Node {
    pub step: StepId,
    links: [Option<usize>; Link::COUNT],
    /// Part of the first round of a peeled loop.
    pub first_round: bool,
    /// For the head of a loop, the node after the loop's last.
    pub loop_end: Option<usize>,
    /// A later node leads here without this one having been passed on every way to it.
    pub irreducible: bool,
}

impl Node {
    pub fn link(&self, link: Link) -> Option<usize> {
        self.links[link as usize]
    }

    pub fn is_head(&self) -> bool {
        self.loop_end.is_some() || self.irreducible
    }

    fn successors(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        self.links.into_iter().flatten()
    }
}

/// Numbers the nodes so that each loop is one run of them, and only edges to heads lead backwards.
/// Also returns how many loops were peeled.
pub fn schedule(trace: &Trace, peel: bool) -> Result<(Vec<Node>, u32), Declined> {
    let node = |(index, step): (usize, &Step)| Node {
        step: StepId(index as u32),
        links: step.links.map(|link| link.map(StepId::index)),
        first_round: false,
        loop_end: None,
        irreducible: false,
    };
    let mut nodes = arrange(trace.steps().iter().enumerate().map(node).collect())?;
    let worth_peeling = |&(head, end): &(usize, usize)| {
        let body = &nodes[head..end];
        head > 0
            && body.len() <= MOST_PEELED_STEPS
            && !body[0].irreducible
            && !body[1..].iter().any(Node::is_head)
            && !body.iter().any(|node| runs_foreign_code(trace.step(node.step)))
    };
    let loops = nodes.iter().enumerate().filter_map(|(head, node)| Some((head, node.loop_end?)));
    let chosen: Vec<_> = loops.filter(|_| peel).filter(worth_peeling).collect();
    if !chosen.is_empty() {
        peel_loops(&mut nodes, &chosen);
        nodes = arrange(nodes)?;
    }
    let rotated = peel.then(|| peel_first_resumption(trace, &nodes)).flatten();
    Ok(rotated.map_or((nodes, chosen.len() as u32), |(nodes, count)| (nodes, chosen.len() as u32 + count)))
}

/// A generator that passes on another's values mostly resumes that one, and yields again at once. If a loop leads back to
/// that instruction, this peels it, so that such a run leaves the frame's other slots as they are.
fn peel_first_resumption(trace: &Trace, nodes: &[Node]) -> Option<(Vec<Node>, u32)> {
    let step = |node: usize| trace.step(nodes[node].step);
    let head = (1..nodes.len().min(MOST_STEPS_BEFORE_RESUMPTION)).find(|&node| nodes[node].is_head())?;
    let mut forms = std::iter::successors(Some(head), |&node| nodes[node].link(Link::Retry));
    let call = forms.find(|&node| step(node).uops.iter().any(Uop::resumes_as_call))?;
    let after = nodes[call].link(Link::Next).filter(|&next| leads_straight_to_yield(trace, nodes, next));
    // The rounds go on where the other generator has finished.
    let ends = [head, after.and(nodes[call].link(Link::Taken))?];
    rotate(nodes, |other| if other == head { &ends } else { &[] })
}

/// Whether a few steps without a branch or a call lead from the node to a yield that ends the region.
pub fn leads_straight_to_yield(trace: &Trace, nodes: &[Node], node: usize) -> bool {
    let goes_straight =
        |node: &&Node| !node.is_head() && node.successors().count() <= 1 && !runs_foreign_code(trace.step(node.step));
    let run = std::iter::successors(Some(&nodes[node]), |node| Some(&nodes[node.link(Link::Next)?]));
    run.take(MOST_STEPS_TO_YIELD).take_while(goes_straight).any(|node| {
        node.link(Link::Next).is_none() && trace.step(node.step).uops.iter().any(|uop| uop.opcode == Opcode::YieldValue)
    })
}

/// Moves the heads of loops to just after nodes in them, by peeling the first round only that far. `wanted` gives the nodes
/// for each head, of which the last that will do is taken. Returns nothing if none will.
pub fn rotate<'a>(nodes: &[Node], wanted: impl Fn(usize) -> &'a [usize]) -> Option<(Vec<Node>, u32)> {
    let prefix = |head: usize| {
        let end = nodes[head].loop_end.filter(|_| head > 0 && !wanted(head).is_empty())?;
        // Every round passes through a node if no earlier one leads beyond it, or back to the head.
        let (mut farthest, mut found) = (head, None);
        for node in head..(end - 1).min(head + MOST_ROTATED_STEPS) {
            if nodes[node + 1].is_head() || nodes[node].successors().any(|to| to == head) {
                break;
            }
            let is_passed = farthest <= node;
            farthest = nodes[node].successors().filter(|&to| to < end).fold(farthest, usize::max);
            if is_passed && farthest == node + 1 && wanted(head).contains(&node) {
                found = Some((head, node + 1));
            }
        }
        found
    };
    let prefixes: Vec<_> = (0..nodes.len()).filter(|&head| !nodes[head].irreducible).filter_map(prefix).collect();
    if prefixes.is_empty() {
        return None;
    }
    let mut nodes = nodes.to_vec();
    peel_loops(&mut nodes, &prefixes);
    Some((arrange(nodes).ok()?, prefixes.len() as u32))
}

/// Foreign code ends every invariant that peeling could have moved out of a loop.
pub fn runs_foreign_code(step: &Step) -> bool {
    step.finalizes
        || step.link(Link::Raised).is_some()
        || step.uops.iter().any(|uop| uop.opcode.info().effects.foreign && uop.runs_as_call() != Some(false))
}

/// Copies runs of nodes that begin with the heads of loops, and leads the ways into each loop to its copy. The runs do not
/// overlap.
fn peel_loops(nodes: &mut Vec<Node>, loops: &[(usize, usize)]) {
    // For the head of each loop: its end, and the head of its first round.
    let mut peeled = vec![None; nodes.len()];
    let mut copy = nodes.len();
    for &(head, end) in loops {
        peeled[head] = nodes[head].loop_end.zip(Some(copy));
        copy += end - head;
    }
    for (from, node) in nodes.iter_mut().enumerate() {
        for to in node.links.iter_mut().flatten() {
            *to = peeled[*to].filter(|&(end, _)| !(*to..end).contains(&from)).map_or(*to, |(_, copy)| copy);
        }
    }
    for &(head, end) in loops {
        let copy = nodes.len();
        for index in head..end {
            let redirect = |to: usize| if to > head && to < end { to - head + copy } else { to };
            let links = nodes[index].links.map(|link| link.map(redirect));
            nodes.push(Node { links, first_round: true, ..nodes[index].clone() });
        }
    }
}

fn arrange(nodes: Vec<Node>) -> Result<Vec<Node>, Declined> {
    let successors = |node: usize| nodes[node].successors();
    let mut order = reverse_postorder(nodes.len(), successors);
    let dominators = Dominators::new(nodes.len(), &order, successors);
    let mut rank = vec![0; nodes.len()];
    order.iter().enumerate().for_each(|(position, &node)| rank[node] = position);

    // A node sorts by the heads of the loops around it, outermost first, and then by itself.
    let mut keys = vec![Vec::new(); nodes.len()];
    let mut loop_size = vec![0; nodes.len()];
    for Loop { head, members } in loops(&order, &dominators, successors) {
        if keys[head].len() >= MOST_NESTED_LOOPS {
            return Err(Declined("its loops are nested too deeply"));
        }
        loop_size[head] = members.len();
        members.into_iter().for_each(|node| keys[node].push(rank[head]));
    }
    order.iter().for_each(|&node| keys[node].push(rank[node]));
    order.sort_by(|&a, &b| keys[a].cmp(&keys[b]));
    order.iter().enumerate().for_each(|(position, &node)| rank[node] = position);

    let mut irreducible = vec![false; nodes.len()];
    for &from in &order {
        successors(from).for_each(|to| irreducible[to] |= rank[from] >= rank[to] && !dominators.dominates(to, from));
    }
    let placed = |&old: &usize| Node {
        links: nodes[old].links.map(|link| link.map(|to| rank[to])),
        loop_end: (loop_size[old] > 0).then(|| rank[old] + loop_size[old]),
        irreducible: irreducible[old],
        ..nodes[old].clone()
    };
    Ok(order.iter().map(placed).collect())
}
