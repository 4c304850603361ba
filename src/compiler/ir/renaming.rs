//! Replacing values throughout a region.

use super::{Region, Value};

/// Replacements that are collected first and applied at once.
pub struct Renaming {
    replacements: Vec<Option<Value>>,
    is_empty: bool,
}

impl Renaming {
    pub fn new(region: &Region) -> Renaming {
        Renaming { replacements: vec![None; region.values.len()], is_empty: true }
    }

    /// Returns false, and does nothing, if that would replace a value with itself.
    pub fn replace(&mut self, old: Value, new: Value) -> bool {
        let new = self.of(new);
        if new != old {
            self.replacements.resize(self.replacements.len().max(old.index() + 1), None);
            self.replacements[old.index()] = Some(new);
            self.is_empty = false;
        }
        new != old
    }

    pub fn replaces(&self, value: Value) -> bool {
        self.of(value) != value
    }

    pub fn of(&self, mut value: Value) -> Value {
        while let Some(&Some(next)) = self.replacements.get(value.index()) {
            value = next;
        }
        value
    }

    /// Returns whether there was anything to replace.
    pub fn apply(&self, region: &mut Region) -> bool {
        if !self.is_empty {
            region.rewrite_uses(|value| self.of(value));
        }
        !self.is_empty
    }
}

impl Region {
    /// Removes the other block parameters, and what edges pass for them. Returns whether there were any.
    pub fn retain_params(&mut self, keep: impl Fn(Value) -> bool) -> bool {
        let kept = |block: &super::Block| block.params.iter().map(|&param| keep(param)).collect::<Vec<bool>>();
        let kept: Vec<Vec<bool>> = self.blocks.iter().map(kept).collect();
        for block in &mut self.blocks {
            block.params.retain(|&param| keep(param));
            for edge in block.end.edges_mut() {
                let mut flags = kept[edge.target.index()].iter();
                edge.args.retain(|_| flags.next() == Some(&true));
            }
        }
        kept.iter().flatten().any(|kept| !kept)
    }
}
