//! Messages, and a user's text within them.

use std::io::{self, Write};

/// Prints one line on standard error.
pub fn say(message: &str) {
    say_with_listing(message, "");
}

/// Unlike `eprintln!`, this does not panic if nobody reads the stream any more, which would end the user's program.
/// The listing must be safe to print.
pub fn say_with_listing(message: &str, listing: &str) {
    let end = if listing.is_empty() { "" } else { "\n" };
    let _ = io::stderr().write_all(format!("uoplift: {}\n{listing}{end}", printable(message)).as_bytes());
}

/// Text that a terminal shows as it is: control and other invisible characters are escaped.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        // The marks of bidirectional text can make a line read as another.
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            out.extend(character.escape_default());
        } else {
            out.push(character);
        }
    }
    out
}

/// The start of a name that may be too long for a message.
pub fn shorten(name: &str) -> &str {
    first_characters(name, 80)
}

pub fn first_characters(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

/// Says that `name` is no `what`, and which candidate it looks like a misspelling of.
pub fn unknown<'a>(what: &str, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    printable(&match nearest(name, candidates) {
        Some(near) => format!("unknown {what} `{}`; did you mean `{}`?", shorten(name), shorten(near)),
        None => format!("unknown {what} `{}`", shorten(name)),
    })
}

fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = shorten(name).to_lowercase();
    let distance = |candidate: &'a str| strsim::osa_distance(&wanted, &shorten(candidate).to_lowercase());
    let (distance, best) = candidates.into_iter().map(|candidate| (distance(candidate), candidate)).min()?;
    (distance <= wanted.chars().count() / 3 + 1).then_some(best)
}
