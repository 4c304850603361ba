//! Which code the user lets the JIT compile.

/// What a script is called in its own process.
pub const MAIN: &str = "__main__";

/// `MODULE` or `MODULE:FUNCTION`. Each part may hold `*`, and stands for all that lies within what it names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    module: String,
    function: String,
}

/// What a pattern is held against.
#[derive(Clone, Copy, Debug)]
pub struct Names<'a> {
    pub module: &'a str,
    /// For the main module: the name that importing it would give it.
    pub alias: Option<&'a str>,
    /// Its qualified name.
    pub function: &'a str,
}

impl Pattern {
    pub fn parse(text: &str) -> Option<Pattern> {
        let (module, function) = text.trim().split_once(':').unwrap_or((text.trim(), "*"));
        // A path would match nothing, and the mistake would never show.
        let is_name = |part: &str| !part.split('.').any(str::is_empty) && !part.contains(['/', ':']);
        (is_name(module) && is_name(function) && !module.contains(char::is_whitespace))
            .then(|| Pattern { module: module.to_owned(), function: function.to_owned() })
    }

    fn covers(&self, names: Names) -> bool {
        let is_module = |name: &str| covers(&self.module, name);
        let is_script = |alias: &str| is_module(alias) || self.module.strip_suffix(".py") == Some(alias);
        (is_module(names.module) || names.alias.is_some_and(is_script)) && covers(&self.function, names.function)
    }
}

/// Whether a pattern matches a dotted name, or the name of something around it.
fn covers(pattern: &str, name: &str) -> bool {
    name.match_indices('.').map(|(end, _)| &name[..end]).chain([name]).any(|outer| matches(pattern, outer))
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

/// With nothing to `include`, everything is. `exclude` has the last word.
pub fn is_selected(include: &[Pattern], exclude: &[Pattern], names: Names) -> bool {
    let is_in = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.covers(names));
    (include.is_empty() || is_in(include)) && !is_in(exclude)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(pattern: &str, module: &str, function: &str) -> bool {
        Pattern::parse(pattern).unwrap().covers(Names { module, alias: None, function })
    }

    #[test]
    fn a_pattern_covers_what_lies_within_its_name() {
        for pattern in ["shop", "shop.*", "shop.tax", "*.tax", "s*p.t*", "*", "shop:Rate", "*:Rate.of", "shop:*.of"] {
            assert!(covered(pattern, "shop.tax", "Rate.of.<locals>.<lambda>"), "{pattern}");
        }
        for pattern in ["sho", "tax", "shop.tax.*", "shop.taxes", "shop:Rat", "shop:of", "shop.t*t*", "shop.tax*x"] {
            assert!(!covered(pattern, "shop.tax", "Rate.of"), "{pattern}");
        }
    }

    #[test]
    fn a_script_goes_by_both_its_names() {
        let names = Names { module: MAIN, alias: Some("app"), function: "f" };
        assert!(["__main__", "app", "app.py", "app:f"].iter().all(|it| Pattern::parse(it).unwrap().covers(names)));
    }

    #[test]
    fn what_cannot_be_a_name_is_refused() {
        for text in ["src/app.py", ":f", "app:", "a:b:c", ".app", "app.", "app other"] {
            assert_eq!(Pattern::parse(text), None, "{text}");
        }
    }
}
