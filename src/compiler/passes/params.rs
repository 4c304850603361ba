//! Removes block parameters that receive only one value.

use smallvec::SmallVec;

use crate::compiler::ir::{Edge, Region, Renaming};

/// One sweep finds all that forward edges show, and each further one sees through another level of loops.
const MOST_SWEEPS: usize = 8;

pub fn remove_trivial(region: &mut Region) -> bool {
    let mut renaming = Renaming::new(region);
    let order = region.block_order();
    let mut incoming = vec![SmallVec::<[&Edge; 2]>::new(); region.blocks.len()];
    order.iter().flat_map(|&block| region[block].end.edges()).for_each(|edge| incoming[edge.target.index()].push(edge));
    for _ in 0..MOST_SWEEPS {
        let mut progress = false;
        for &block in &order {
            for (index, &param) in region[block].params.iter().enumerate() {
                let received = incoming[block.index()].iter().map(|edge| renaming.of(edge.args[index]));
                let mut others = received.filter(|&arg| arg != param);
                let only = others.next().filter(|&first| !renaming.replaces(param) && others.all(|arg| arg == first));
                progress |= only.is_some_and(|only| renaming.replace(param, only));
            }
        }
        if !progress {
            break;
        }
    }
    drop(incoming);
    region.retain_params(|param| !renaming.replaces(param));
    renaming.apply(region)
}
