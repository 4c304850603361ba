//! Type sets, type variables, and the expansion of `forall` into ordinary items.

use std::collections::BTreeMap;

use crate::ast::{Binding, CaseItem, Derive, Family, Item, ItemKind, Name, Set};
use crate::error::{Pos, Result};
use crate::lexer::{Kind, Token, placeholder};
use crate::parser;
use crate::table::Table;

/// Bounds the tokens that all families together expand to, since each variable multiplies them.
const MAX_TOKENS: usize = 1 << 20;

/// Distinct members, in the order written.
#[derive(Clone, Debug, PartialEq, Eq)]
struct TypeSet(Vec<String>);

impl TypeSet {
    fn new(members: &[Name]) -> Result<Self> {
        let mut seen = Table::new("member");
        for member in members {
            seen.insert(member, member.text.clone())?;
        }
        Ok(TypeSet(seen.to_vec()))
    }

    fn require(&self, member: &Name) -> Result<()> {
        if self.0.contains(&member.text) {
            return Ok(());
        }
        Err(member.pos.error(format!("type `{}` is outside the set {self}", member.text)))
    }
}

impl std::fmt::Display for TypeSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{{ {} }}", self.0.join(", "))
    }
}

/// A total function on a type set.
struct Mapping {
    source: TypeSet,
    images: BTreeMap<String, String>,
}

/// A free or derived type variable.
struct TypeVar<'a> {
    name: &'a str,
    /// The members that it can stand for. For a derived variable, the image of its parent's set.
    set: TypeSet,
    /// For a derived variable, its parent's index and the function of it.
    origin: Option<(usize, &'a Mapping)>,
}

impl<'a> TypeVar<'a> {
    fn free(name: &'a str, set: TypeSet) -> Self {
        TypeVar { name, set, origin: None }
    }

    fn derived(name: &'a str, index: usize, parent: &TypeVar, mapping: &'a Mapping, derive: &Name) -> Result<Self> {
        let mut image = Vec::new();
        for member in &parent.set.0 {
            let Some(mapped) = mapping.images.get(member) else {
                return Err(derive.pos.error(format!(
                    "`{}` can be type `{member}`, which is outside the set {} that `{}` accepts",
                    parent.name, mapping.source, derive.text
                )));
            };
            if !image.contains(mapped) {
                image.push(mapped.clone());
            }
        }
        Ok(TypeVar { name, set: TypeSet(image), origin: Some((index, mapping)) })
    }

    /// How many ways it multiplies a family.
    fn choices(&self) -> usize {
        if self.origin.is_some() { 1 } else { self.set.0.len() }
    }
}

/// Replaces each family by its instances, and drops the type sets and derives, which have no other use.
pub fn expand(items: Vec<Item>) -> Result<Vec<Item>> {
    let scope = Scope::collect(&items)?;
    let mut budget = MAX_TOKENS;
    let mut expanded = Vec::new();
    for mut item in items {
        match &mut item.kind {
            ItemKind::TypeSet { .. } | ItemKind::Derive(_) => continue,
            ItemKind::Family(family) => {
                family.template[0].doc.splice(0..0, item.doc);
                for tokens in scope.instances(family, &mut budget)? {
                    expanded.extend(parser::parse_items(&tokens)?);
                }
                continue;
            }
            ItemKind::Instr(instr) => {
                for case in std::mem::take(&mut instr.cases) {
                    let CaseItem::Family(family) = case else {
                        instr.cases.push(case);
                        continue;
                    };
                    for tokens in scope.instances(&family, &mut budget)? {
                        instr.cases.push(CaseItem::Case(parser::parse_case(&tokens)?));
                    }
                }
            }
            _ => {}
        }
        expanded.push(item);
    }
    Ok(expanded)
}

struct Scope {
    sets: Table<TypeSet>,
    derives: Table<Mapping>,
}

impl Scope {
    fn collect(items: &[Item]) -> Result<Self> {
        let mut scope = Scope { sets: Table::new("type set"), derives: Table::new("derive") };
        for item in items {
            if let ItemKind::TypeSet { name, members } = &item.kind {
                scope.sets.insert(name, TypeSet::new(members)?)?;
            }
        }
        for item in items {
            if let ItemKind::Derive(derive) = &item.kind {
                let mapping = scope.mapping(derive)?;
                scope.derives.insert(&derive.name, mapping)?;
            }
        }
        Ok(scope)
    }

    fn set(&self, set: &Set) -> Result<TypeSet> {
        match set {
            Set::Named(name) => self.sets.lookup(name).cloned(),
            Set::Inline(members) => TypeSet::new(members),
        }
    }

    fn mapping(&self, derive: &Derive) -> Result<Mapping> {
        let (source, target) = (self.set(&derive.source)?, self.set(&derive.target)?);
        let mut images = BTreeMap::new();
        for (from, to) in &derive.pairs {
            source.require(from)?;
            target.require(to)?;
            if images.insert(from.text.clone(), to.text.clone()).is_some() {
                return Err(from.pos.error(format!("`{}` is mapped twice", from.text)));
            }
        }
        match source.0.iter().find(|member| !images.contains_key(*member)) {
            Some(member) => Err(derive.name.pos.error(format!("`{}` does not map `{member}`", derive.name.text))),
            None => Ok(Mapping { source, images }),
        }
    }

    fn variables<'a>(&'a self, family: &'a Family) -> Result<Table<TypeVar<'a>>> {
        let mut variables = Table::new("type variable");
        for (name, binding) in &family.binders {
            if !name.text.starts_with(|c: char| c.is_ascii_uppercase()) {
                return Err(name.pos.error("a type variable starts with a capital letter"));
            }
            let variable = match binding {
                Binding::In(set) => TypeVar::free(&name.text, self.set(set)?),
                Binding::Derived { derive, parent } => {
                    let (mapping, index) = (self.derives.lookup(derive)?, variables.find(parent)?);
                    TypeVar::derived(&name.text, index, &variables[index], mapping, derive)?
                }
            };
            variables.insert(name, variable)?;
        }
        Ok(variables)
    }

    /// The template's tokens for each combination of members. The first variable changes slowest.
    fn instances(&self, family: &Family, budget: &mut usize) -> Result<Vec<Vec<Token>>> {
        let variables = self.variables(family)?;
        let count = variables.iter().map(TypeVar::choices).fold(1, usize::saturating_mul);
        *budget = budget
            .checked_sub(count.saturating_mul(family.template.len() + variables.len()))
            .ok_or_else(|| family.template[0].pos.error("this family has too many instances"))?;
        let instance = |number: usize| {
            let mut members: Vec<&str> = Vec::new();
            let mut period = count;
            for variable in variables.iter() {
                period /= variable.choices();
                members.push(match variable.origin {
                    Some((parent, mapping)) => &mapping.images[members[parent]],
                    None => &variable.set.0[number / period % variable.choices()],
                });
            }
            let instance = Instance { variables: &variables, members };
            family.template.iter().map(|token| instance.token(token)).collect()
        };
        (0..count).map(instance).collect()
    }
}

/// A member for each variable.
struct Instance<'a> {
    variables: &'a Table<TypeVar<'a>>,
    members: Vec<&'a str>,
}

impl Instance<'_> {
    fn token(&self, token: &Token) -> Result<Token> {
        let pos = &token.pos;
        let kind = match &token.kind {
            Kind::Word(word) => Kind::Word(self.fill(word, is_upper_case(word), pos)?),
            Kind::Text(text) => Kind::Text(self.fill(text, false, pos)?),
            other => other.clone(),
        };
        // Prose may have braces of its own.
        let doc = token.doc.iter().map(|line| self.fill(line, false, pos).unwrap_or_else(|_| line.clone())).collect();
        Ok(Token { kind, pos: pos.clone(), spaced: token.spaced, doc })
    }

    fn fill(&self, text: &str, upper: bool, pos: &Pos) -> Result<String> {
        let mut filled = String::new();
        for (literal, variable) in pieces(text) {
            filled += literal;
            if let Some(variable) = variable {
                let member =
                    self.members[self.variables.find(&Name { text: variable.to_owned(), pos: pos.clone() })?];
                filled += &if upper { member.to_uppercase() } else { member.to_owned() };
            }
        }
        Ok(filled)
    }
}

/// Splits `text` into literal runs, each with the variable that follows it.
fn pieces(mut text: &str) -> Vec<(&str, Option<&str>)> {
    let mut pieces = Vec::new();
    while let Some((at, length)) = text.match_indices('{').find_map(|(at, _)| Some((at, placeholder(&text[at..])?))) {
        pieces.push((&text[..at], Some(&text[at + 1..at + length - 1])));
        text = &text[at + length..];
    }
    pieces.push((text, None));
    pieces
}

fn is_upper_case(word: &str) -> bool {
    let literal: String = pieces(word).into_iter().map(|(literal, _)| literal).collect();
    literal.contains(char::is_uppercase) && !literal.contains(char::is_lowercase)
}
