//! Orders definitions by their dependencies, and rejects cycles.

use crate::ast::Name;
use crate::error::{Pos, Result};

/// A definition, with the index of each one that it uses and the place of the use.
pub type Node<'a> = (&'a Name, Vec<(usize, &'a Pos)>);

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    New,
    Open,
    Done,
}

/// A depth-first search on a stack of its own, since the input decides how long a chain is.
pub fn dependencies_first(graph: Vec<Node>) -> Result<Vec<usize>> {
    let mut marks = vec![Mark::New; graph.len()];
    let mut order = Vec::new();
    for root in 0..graph.len() {
        if marks[root] == Mark::Done {
            continue;
        }
        let mut path = vec![(root, graph[root].1.iter())];
        while let Some((node, uses)) = path.last_mut() {
            marks[*node] = Mark::Open;
            let Some(&(used, pos)) = uses.next() else {
                marks[*node] = Mark::Done;
                order.push(*node);
                path.pop();
                continue;
            };
            match marks[used] {
                Mark::New => path.push((used, graph[used].1.iter())),
                Mark::Open => return Err(pos.error(format!("`{}` is defined in terms of itself", graph[used].0.text))),
                Mark::Done => {}
            }
        }
    }
    Ok(order)
}
