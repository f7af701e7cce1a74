//! Reads the lines of a `redis.conf`, and the arguments that stand for them.

/// It has no `Debug`, because its words may be a password.
pub struct Directive {
    /// In lower case.
    pub name: String,
    pub words: Vec<String>,
}

pub fn of_file(text: &str) -> Vec<Directive> {
    let each = |line: &str| {
        let mut words = words(line).into_iter();
        Some(Directive { name: words.next()?.to_lowercase(), words: words.collect() })
    };
    text.lines().filter(|line| !line.trim_start().starts_with('#')).filter_map(each).collect()
}

/// An argument may hold a name, a value or both. Absent if the first is no name.
pub fn of_arguments(arguments: &[String]) -> Option<Vec<Directive>> {
    let mut directives: Vec<Directive> = Vec::new();
    for argument in arguments {
        let words = if argument.is_empty() { vec![String::new()] } else { words(argument) };
        for word in words {
            let Some(flag) = word.strip_prefix("--") else {
                directives.last_mut()?.words.push(word);
                continue;
            };
            let mut parts = flag.splitn(2, '=').map(str::to_owned);
            directives
                .push(Directive { name: parts.next()?.to_lowercase(), words: parts.collect() });
        }
    }
    Some(directives)
}

/// Split at white space outside quotes. Unlike in a shell, `#` and `$` mean nothing.
fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for character in line.chars() {
        match (quote, character) {
            (None, '"' | '\'') => (quote, word) = (Some(character), word.or(Some(String::new()))),
            (Some(open), _) if open == character => quote = None,
            (None, _) if character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}
