//! Finds the text of each command in a file, among prompts, log prefixes and other programs' lines.

use crate::commands;

/// What separates a shell's commands.
const SEPARATORS: [char; 3] = [';', '&', '|'];
const QUOTES: [char; 3] = ['"', '`', '\''];

/// Each line with its number, without colours or a comment, and joined to the next where it ends in a backslash.
/// Spaces, dashes and quotes that a word processor has set are plain again.
pub fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let (mut lines, mut continues): (Vec<(usize, String)>, _) = (Vec::new(), false);
    let text = console::strip_ansi_codes(text).replace("\r\n", "\n").replace(['“', '”'], "\"").replace(['‘', '’'], "'");
    for (number, line) in text.split(['\n', '\r']).enumerate() {
        let words = line.split(|letter: char| letter.is_whitespace() || ['\u{feff}', '\u{200b}'].contains(&letter));
        let line = words.map(crate::flags::with_plain_dashes).collect::<Vec<_>>().join(" ");
        let line = if is_comment(&line) { "" } else { line.trim() };
        let unfinished = line.strip_suffix('\\');
        match lines.last_mut().filter(|_| continues) {
            Some((_, last)) => *last += &format!(" {}", unfinished.unwrap_or(line)),
            None => lines.push((number + 1, unfinished.unwrap_or(line).to_owned())),
        }
        continues = unfinished.is_some();
    }
    lines
}

fn is_comment(text: &str) -> bool {
    ["#", "//"].iter().any(|mark| text.trim_start().starts_with(mark))
}

/// Each command of a line, from its base argument on, with the text between it and the command before.
pub fn commands_in(line: &str) -> Vec<(&str, &str)> {
    let (mut found, mut done) = (Vec::new(), 0);
    while let Some(start) = find_base(&line[done..]).map(|start| done + start) {
        // A command in quotes, as in a table's cell or in Markdown, ends with them.
        let open = QUOTES.into_iter().find(|&quote| line[..start].matches(quote).count() % 2 == 1);
        let end = start + command_length(&line[start..], open);
        found.push((&line[done..start], &line[start..end]));
        done = end;
        if is_comment(line[done..].trim_start_matches(SEPARATORS)) {
            break;
        }
    }
    found
}

fn command_length(text: &str, closing: Option<char>) -> usize {
    let (mut quote, mut previous) = (None, ' ');
    for (at, letter) in text.char_indices() {
        let starts_comment = previous == ' ' && (letter == '#' || text[at..].split(' ').next() == Some("//"));
        match quote {
            _ if previous == '\\' => {}
            Some(open) => quote = (letter != open).then_some(open),
            None if Some(letter) == closing || SEPARATORS.contains(&letter) || starts_comment => return at,
            None => quote = ['"', '\''].contains(&letter).then_some(letter),
        }
        previous = letter;
    }
    text.len()
}

/// Where the first base argument starts. A misspelt one counts, so that it is reported; other programs' lines do not.
fn find_base(line: &str) -> Option<usize> {
    let offset = |word: &str| word.as_ptr() as usize - line.as_ptr() as usize;
    line.split(SEPARATORS).find_map(|part| {
        let words: Vec<&str> = part.split(' ').filter(|word| !word.is_empty()).collect();
        let is_flag = |at: usize| words.get(at).is_some_and(|word| word.len() > 1 && word.starts_with('-'));
        // A table's cell is no command of a shell.
        let starts_command = !line[..offset(part)].ends_with('|') || line[..offset(part)].ends_with("||");
        (0..words.len()).find_map(|at| {
            let word = words[at].rsplit(|letter| QUOTES.contains(&letter) || "(,=".contains(letter)).next()?;
            let is_first = at == 0 && starts_command && word == words[0];
            let is_last = words.get(at + 1).is_none_or(|next| next.starts_with(['#', '>']));
            let follows_driver = at > 0 && is_driver(words[at - 1]);
            let is_start = match commands::find(word) {
                Some(_) => follows_driver || is_flag(at + 1) || (is_first && is_last),
                None if word.is_empty() || is_flag(at) || is_driver(word) || super::NAMES.contains(&word) => false,
                None if follows_driver => is_flag(at + 1) || (is_last && (at == 1 || words[at - 1].contains('/'))),
                None => offset(word) == 0 && [1, 3, 5].into_iter().all(is_flag),
            };
            is_start.then(|| offset(word))
        })
    })
}

fn is_driver(word: &str) -> bool {
    let name = word.trim_end_matches([':', '"', '\'']).to_lowercase();
    name.trim_end_matches(".exe").ends_with("miopendriver")
}
