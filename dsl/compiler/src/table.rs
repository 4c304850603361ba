//! A namespace: entries in order of definition, found by name.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use crate::ast::Name;
use crate::error::{Pos, Result};

#[derive(Debug)]
pub struct Table<T> {
    /// What an entry is called in messages.
    noun: &'static str,
    entries: Vec<T>,
    names: BTreeMap<String, (usize, Pos)>,
}

impl<T> Table<T> {
    pub fn new(noun: &'static str) -> Self {
        Table { noun, entries: Vec::new(), names: BTreeMap::new() }
    }

    pub fn insert(&mut self, name: &Name, entry: T) -> Result<usize> {
        self.check_free(name)?;
        self.names.insert(name.text.clone(), (self.entries.len(), name.pos.clone()));
        self.entries.push(entry);
        Ok(self.entries.len() - 1)
    }

    pub fn check_free(&self, name: &Name) -> Result<()> {
        let Some((_, first)) = self.names.get(&name.text) else { return Ok(()) };
        Err(name.pos.error(format!("{} `{}` is already defined at {first}", self.noun, name.text)))
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.names.get(name).map(|(index, _)| *index)
    }

    pub fn find(&self, name: &Name) -> Result<usize> {
        self.position(&name.text).ok_or_else(|| name.pos.unknown(self.noun, &name.text, self.names()))
    }

    pub fn lookup(&self, name: &Name) -> Result<&T> {
        Ok(&self.entries[self.find(name)?])
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.entries
    }
}

impl<T> DerefMut for Table<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.entries
    }
}
