//! Removes block parameters that receive only one value.

use crate::ir::{Region, Renaming, Value};

pub fn remove_trivial(region: &mut Region) -> bool {
    let mut renaming = Renaming::new(region);
    let order = region.block_order();
    loop {
        // `None` until an edge passes something, and the parameter itself once two values differ.
        let mut received: Vec<Option<Value>> = vec![None; region.values.len()];
        for edge in order.iter().flat_map(|&block| region[block].end.edges()) {
            for (&param, &arg) in region[edge.target].params.iter().zip(&edge.args) {
                let (arg, only) = (renaming.of(arg), &mut received[param.index()]);
                if arg != param {
                    *only = Some(if only.is_none_or(|only| only == arg) { arg } else { param });
                }
            }
        }
        let mut progress = false;
        for &param in order.iter().flat_map(|&block| &region[block].params) {
            if let Some(only) = received[param.index()].filter(|_| !renaming.replaces(param)) {
                progress |= renaming.replace(param, only);
            }
        }
        if !progress {
            break;
        }
    }
    region.retain_params(|param| !renaming.replaces(param));
    renaming.apply(region)
}
