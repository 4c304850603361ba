//! Which of the paths that reach a step are joined there, and which get a copy of the step to themselves.

use super::Rule;
use super::join::Arrival;
use super::state::{Pending, Slot, State};
use super::walker::Walker;
use crate::compiler::ir::Number;
use crate::compiler::trace::{ConstId, Link};

/// How many steps are copied on the way to one that tells classes apart.
const LOOKAHEAD: usize = 8;
const MOST_COPIES: usize = 4;
/// A value that lies deeper on the stack than this is not about to be used up.
const NEAR_THE_TOP: usize = 4;

/// Whether an unboxed number is both on the stack and in another slot in `one`, and those two slots differ in `other`. That
/// is so after `min(best, x)`. Joining the paths would box the number, since the slots must then hold the same object.
fn shares_a_number_unlike(one: &State, other: &State) -> bool {
    let count = one.slots.len().min(other.slots.len());
    let is_unboxed =
        |&position: &usize| matches!(one.pending.get(&one.slots[position].value), Some(Pending::Number(_)));
    let are_same = |state: &State, a: usize, b: usize| state.slots[a].value == state.slots[b].value;
    let stack = one.top().stack_base().max(count.saturating_sub(NEAR_THE_TOP))..count;
    stack.filter(is_unboxed).any(|top| (0..top).any(|below| are_same(one, top, below) && !are_same(other, top, below)))
}

fn disagree_on_an_alias(one: &Arrival, other: &Arrival) -> bool {
    shares_a_number_unlike(&one.state, &other.state) || shares_a_number_unlike(&other.state, &one.state)
}

impl Walker<'_> {
    pub fn group(&mut self, node: usize, arrivals: Vec<Arrival>) -> Vec<Vec<Arrival>> {
        let by_class = self.leads_to_choice(node);
        let mut groups: Vec<Vec<Arrival>> = Vec::new();
        for arrival in arrivals {
            // Kept apart, paths whose classes have matched pass straight over the alternatives that are for other classes.
            let fits = |group: &Vec<Arrival>, by_class: bool| {
                group[0].classes_matched == arrival.classes_matched
                    && !(by_class && self.disagree_on_a_class(&group[0], &arrival))
            };
            let is_crowded = groups.len() >= MOST_COPIES;
            // Joining would make an exception that can otherwise stay virtual to the end of its handler.
            let is_settled = |arrival: &Arrival| !self.is_unsettled(&arrival.state);
            let position = groups.iter().position(|group| {
                fits(group, by_class) && is_settled(&group[0]) && !disagree_on_an_alias(&group[0], &arrival)
            });
            let position = position.filter(|_| is_settled(&arrival));
            match position.or_else(|| groups.iter().rposition(|group| is_crowded && fits(group, false))) {
                Some(position) => groups[position].push(arrival),
                None => groups.push(vec![arrival]),
            }
        }
        if by_class && groups.iter().filter(|group| !group[0].classes_matched).count() > 1 {
            self.count(Rule::SplitByClass);
        }
        if groups[1..].iter().any(|group| disagree_on_an_alias(&groups[0][0], &group[0])) {
            self.count(Rule::SplitByAlias);
        }
        groups
    }

    /// Whether straight code leads from here to an instruction that has been seen to run in several ways.
    fn leads_to_choice(&self, node: usize) -> bool {
        let next = |&node: &usize| self.nodes[node].link(Link::Next).filter(|&next| !self.nodes[next].is_head());
        let is_plain = |&node: &usize| !super::flow::runs_foreign_code(self.trace.step(self.nodes[node].step));
        let ahead = std::iter::successors(Some(node), next).take(LOOKAHEAD);
        ahead.take_while(is_plain).any(|node| self.nodes[node].link(Link::Retry).is_some())
    }

    /// Whether the two know different classes for one and the same value, which joining them would forget.
    fn disagree_on_a_class(&self, one: &Arrival, other: &Arrival) -> bool {
        let class = |arrival: &Arrival, slot: &Slot| -> Option<ConstId> {
            arrival.state.facts.symbol(slot.value)?.class().filter(|&class| Number::of_class(class).is_none())
        };
        one.state.slots.iter().zip(&other.state.slots).any(|(ours, theirs)| {
            ours.value == theirs.value && class(one, ours).zip(class(other, theirs)).is_some_and(|(a, b)| a != b)
        })
    }
}
