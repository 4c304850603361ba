//! Small dicts that stay virtual.
//!
//! The arguments of such a dict are its keys and values in turn. Its keys are different strings, and few enough for the
//! smallest table. So it is known what each field of the real dict would hold, and uops need not know the difference.

use super::Rule;
use super::state::{Pending, VirtualObject};
use super::walker::Walker;
use crate::compiler::ir::Value;
use crate::compiler::trace::Content;
use crate::layout::Key;
use crate::uops::numbers::{MISSING, SMALL_DICT_ENTRIES, SMALL_DICT_LOG_SIZE};
use crate::uops::{Field, Flow, Helper, Known};

const MOST_ARGS: usize = 2 * SMALL_DICT_ENTRIES as usize;

impl VirtualObject {
    pub fn is_dict(&self) -> bool {
        matches!(self.helper, Helper::NewDict | Helper::NewSmallDict)
    }
}

impl Walker<'_> {
    fn virtual_dict(&self, value: Value) -> Option<&VirtualObject> {
        match self.pending(self.resolve(value)) {
            Some(Pending::Object(object)) if object.is_dict() => Some(object),
            _ => None,
        }
    }

    /// Where the real table would hold an argument, in bytes.
    fn place_of(&self, argument: usize) -> i64 {
        let c = |key| self.trace.layout().get(key);
        let member =
            if argument.is_multiple_of(2) { Key::PyDictUnicodeEntry_me_key } else { Key::PyDictUnicodeEntry_me_value };
        let entries = c(Key::PyDictKeysObject_dk_indices) + (1 << SMALL_DICT_LOG_SIZE);
        entries + (argument / 2) as i64 * c(Key::sizeof_PyDictUnicodeEntry) + c(member)
    }

    /// The argument that is a key or a value at this place.
    pub fn entry_argument(&self, object: &VirtualObject, field: Field, place: i64) -> Option<usize> {
        let is_entry = object.is_dict() && matches!(field, Field::DictKey | Field::DictValue);
        (0..object.args.len()).find(|&argument| is_entry && self.place_of(argument) == place)
    }

    /// Reads a field that describes the table of a virtual dict.
    pub fn load_from_dict(&mut self, field: Field, owner: Value, index: i64) -> Option<Value> {
        let dict = self.virtual_dict(owner)?;
        let number = match field {
            Field::DictSize | Field::DictEntryCount => dict.args.len() as i64 / 2,
            // Uops use this only to tell searches apart, and one of a real dict has another address.
            Field::DictKeys => 0,
            Field::DictShape => {
                let kind = self.trace.layout().get(Key::DICT_KEYS_UNICODE);
                (if dict.args.is_empty() { 0 } else { SMALL_DICT_LOG_SIZE }) | SMALL_DICT_LOG_SIZE << 8 | kind << 16
            }
            _ => return Some(dict.args[self.entry_argument(dict, field, index)?]),
        };
        Some(self.int_value(number))
    }

    /// Whether two values are equal strings, if that is known.
    fn are_equal_texts(&self, a: Value, b: Value) -> Option<bool> {
        let (a, b) = (self.symbol(a).constant()?, self.symbol(b).constant()?);
        match (&self.constants[a].content, &self.constants[b].content) {
            (Content::Text(_), _) if a == b => Some(true),
            // A constant may have only the start of its text.
            (Content::Text(a), Content::Text(b)) if a != b => Some(false),
            _ => None,
        }
    }

    /// Which of the items is the value for a key, or that none is, if that is known.
    fn find_in_items(&self, items: &[Value], key: Value) -> Option<Option<usize>> {
        (self.symbol(key).class() == Some(Known::Unicode.into())).then_some(())?;
        for at in (0..items.len()).step_by(2) {
            if self.are_equal_texts(items[at], key)? {
                return Some(Some(at + 1));
            }
        }
        Some(None)
    }

    /// Does a helper's work on a dict that is virtual, or can be, and gives its result.
    pub fn virtual_dict_answer(&mut self, helper: Helper, args: &[Value]) -> Flow<Option<Value>> {
        if helper == Helper::PlainDict {
            let is_new = |at| self.find_in_items(&args[..at], args[at]) == Some(None);
            let fits = (2..=MOST_ARGS).contains(&args.len()) && (0..args.len()).step_by(2).all(is_new);
            return fits.then(|| self.allocate(Helper::NewSmallDict, args)).transpose();
        }
        let answer = match (helper, args) {
            (Helper::DictFind, &[dict, key, ..]) => self
                .virtual_dict(dict)
                .and_then(|dict| self.find_in_items(&dict.args, key))
                .map(|found| found.map_or(MISSING, |argument| self.place_of(argument))),
            (Helper::NextEntry, &[dict, position]) => self
                .virtual_dict(dict)
                .zip(self.known_int(position))
                .map(|(dict, position)| if position < dict.args.len() as i64 / 2 { position } else { -1 }),
            (Helper::DictInsert, &[dict, key, value]) => self.insert_virtual(dict, key, value).map(|()| 0),
            // Building the dict sees to that.
            (Helper::TrackDict, &[dict, _]) => self.virtual_dict(dict).map(|_| 0),
            _ => None,
        };
        Ok(answer.map(|answer| (self.count(Rule::VirtualField), self.int_value(answer)).1))
    }

    /// The uop has found that the dict lacks the key.
    fn insert_virtual(&mut self, dict: Value, key: Value, value: Value) -> Option<()> {
        let (dict, key, value) = (self.resolve(dict), self.canonical(key), self.canonical(value));
        let fits = self.virtual_dict(dict)?.args.len() < MOST_ARGS
            && self.symbol(key).class() == Some(Known::Unicode.into())
            && self.is_shallow(value)
            && !self.state.leads_to(value, dict);
        let Some(Pending::Object(object)) = self.state.pending.get_mut(&dict).filter(|_| fits) else { return None };
        object.helper = Helper::NewSmallDict;
        object.args.extend([key, value]);
        Some(())
    }
}
