//! The command with which a container starts a server: reading its flags, and adding to them.
//!
//! The command is the container's own words, or a line of a shell script among them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Context, Kind, Result};

/// Stands for what only the running pod knows.
pub const UNKNOWN: char = '\u{fffd}';

const ASIDES: [&str; 3] = ["help", "version", "headless"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:^|[\s;])([A-Z_][A-Z0-9_]*)=("[^"]*"|[^\s;]*)"#));
static SUBSTITUTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\}|\((\w+)\)|\([^)]*\)+|\{[^}]*\})|`[^`]*`"));
/// Up to the first separator, redirection or comment outside quotes.
static ONE_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^'"\\])*?)[ \t]*(?:[\n;&|)<>]|\s\d>|\s#|$)"#)
});
/// A line up to a place where a server is only spoken of.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|\s)#|\b(?:echo|printf|pgrep|pkill)\b[^;&|]*$"));

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Container {
    #[serde(skip_serializing)]
    image: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    command: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    args: Vec<Value>,
    #[serde(skip_serializing)]
    env: Vec<Variable>,
}

#[derive(Clone, Deserialize)]
struct Variable {
    name: String,
    value: Option<String>,
}

/// How to know a server.
pub struct Signature {
    /// Matches the words that start it. Its arguments begin after the first group, or else after the match.
    command: Regex,
    /// Matches the last part of the name of an image whose entry point is the server.
    image: Option<Regex>,
}

#[derive(Debug, Default, Serialize)]
pub struct Command {
    /// The word before the first flag.
    pub operand: Option<String>,
    /// In order, each named with dashes for underscores and none in front.
    pub flags: Vec<(String, Option<String>)>,
    /// Words that follow a flag's value.
    pub strays: Vec<String>,
    pub variables: BTreeMap<String, String>,
}

impl Signature {
    pub fn new(command: &str, image: Option<&str>) -> Result<Self> {
        let compiled = |text| Regex::new(text).context(Kind::Input, "not a server's signature");
        Ok(Self { command: compiled(command)?, image: image.map(compiled).transpose()? })
    }

    pub fn is_image_of(&self, container: &Container) -> bool {
        self.image.as_ref().is_some_and(|image| image.is_match(container.image().0))
    }

    /// Where the arguments of each start begin.
    fn starts(&self, text: &str) -> Vec<usize> {
        let is_run = |at: usize| !MENTION.is_match(text[..at].rsplit('\n').next().unwrap_or_default());
        let ends = self.command.captures_iter(text).filter_map(|found| found.get(1).or(found.get(0)));
        ends.map(|found| found.end()).filter(|end| is_run(*end)).collect()
    }
}

fn text_of(word: &Value) -> String {
    word.as_str().map_or_else(|| word.to_string(), String::from)
}

/// With continued lines joined, and every byte in its place.
fn joined(script: &str) -> String {
    script.replace("\\\n", "  ")
}

/// The part of a script that holds the arguments which begin at `start`.
fn arguments_at(script: &str, start: usize) -> Option<Range<usize>> {
    let plain = SUBSTITUTION.replace_all(&script[start..], |found: &Captures| "_".repeat(found[0].len()));
    Some(start..start + ONE_COMMAND.captures(&plain)?.get(1)?.end())
}

fn expand(text: &str, variables: &BTreeMap<String, String>) -> String {
    let value = |found: &Captures| {
        let name = [1, 2, 4].into_iter().find_map(|group| found.get(group));
        let set = name.and_then(|name| variables.get(name.as_str())).map(String::as_str);
        let fallback = found.get(3).map(|fallback| fallback.as_str());
        set.filter(|value| !value.is_empty()).or(fallback).or(set).map_or(UNKNOWN.into(), String::from)
    };
    SUBSTITUTION.replace_all(text, value).into_owned()
}

enum Start {
    /// In the word of this index, which is a script.
    Script(usize),
    /// The arguments are the words from this index on.
    Words(usize),
}

impl Container {
    /// The last part of the image's name, and its tag.
    pub fn image(&self) -> (&str, &str) {
        let name = self.image.split('@').next().unwrap_or_default().rsplit('/').next().unwrap_or_default();
        name.split_once(':').unwrap_or((name, ""))
    }

    /// Those that the manifest sets.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let known = |value: &Option<String>| value.clone().unwrap_or(UNKNOWN.into());
        self.env.iter().map(|entry| (entry.name.clone(), known(&entry.value))).collect()
    }

    fn words(&self) -> Vec<String> {
        self.command.iter().chain(&self.args).map(text_of).collect()
    }

    fn start(&self, signature: &Signature) -> Option<Start> {
        let words = self.words();
        let is_script =
            |word: &String| word.contains(char::is_whitespace) && !signature.starts(&joined(word)).is_empty();
        if let Some(index) = words.iter().position(is_script) {
            return Some(Start::Script(index));
        }
        if let Some(start) = signature.starts(&words.join(" ")).first() {
            let mut length = 0;
            let before = words.iter().take_while(|word| {
                length += word.len() + 1;
                length <= start + 1
            });
            return Some(Start::Words(before.count()));
        }
        let is_verb = words.first().is_some_and(|word| word == "serve");
        (signature.is_image_of(self) && self.command.is_empty()).then_some(Start::Words(is_verb.into()))
    }

    /// The server's arguments with variables filled in, if the container is seen to start it.
    pub fn read(&self, signature: &Signature) -> Option<Command> {
        let (words, variables) = (self.words(), self.variables());
        let expanded = |from: usize, variables: &_| -> Vec<String> {
            words.iter().skip(from).map(|word| expand(word, variables)).collect()
        };
        let index = match self.start(signature)? {
            Start::Words(first) => return Some(Command::of(expanded(first, &variables), variables)),
            Start::Script(index) => index,
        };
        let script = joined(&words[index]);
        // The word after a script is its `$0`.
        let passed = expanded(index + 2, &variables);
        let starts = signature.starts(&script).into_iter();
        let mut commands: Vec<_> =
            starts.map(|start| Command::in_script(&script, start, &passed, variables.clone())).collect();
        // A start that only prints, or only joins a leader, says nothing of the server.
        let is_aside = |command: &Command| ASIDES.iter().any(|flag| command.last(flag).is_some());
        if !commands.iter().all(is_aside) {
            commands.retain(|command| !is_aside(command));
        }
        commands.into_iter().reduce(Command::agreeing_with)
    }

    /// With `more` after the server's last argument, wherever a script starts it.
    pub fn with_arguments(&self, signature: &Signature, more: &[String]) -> Option<Self> {
        let mut changed = self.clone();
        let Start::Script(index) = self.start(signature)? else {
            changed.args.extend(more.iter().map(|word| word.as_str().into()));
            return Some(changed);
        };
        let word = changed.command.iter_mut().chain(&mut changed.args).nth(index)?;
        let mut script = text_of(word);
        let (plain, quoted) = (joined(&script), shlex::try_join(more.iter().map(String::as_str)).ok()?);
        let ends = signature.starts(&plain).into_iter().map(|start| Some(arguments_at(&plain, start)?.end));
        let mut ends: Vec<usize> = ends.collect::<Option<_>>()?;
        ends.dedup();
        for end in ends.into_iter().rev() {
            script.insert_str(end, &format!(" {quoted}"));
        }
        *word = script.into();
        Some(changed)
    }
}

impl Command {
    /// `passed` are the script's own arguments.
    fn in_script(
        script: &str,
        start: usize,
        passed: &[String],
        mut variables: BTreeMap<String, String>,
    ) -> Self {
        for assignment in ASSIGNMENT.captures_iter(&script[..start]) {
            let value = expand(assignment[2].trim_matches(['"', '\'']), &variables);
            // One that is set twice may be set in a branch.
            let is_sure =
                script.matches(&format!("{}=", &assignment[1])).count() == 1 && !assignment[2].contains('(');
            variables.insert(assignment[1].into(), if is_sure { value } else { UNKNOWN.into() });
        }
        let own = arguments_at(script, start).and_then(|own| shlex::split(&expand(&script[own], &variables)));
        let own = own.unwrap_or(vec![UNKNOWN.into()]).into_iter();
        let all = own.flat_map(|word| if word == "$@" { passed.to_vec() } else { vec![word] });
        Self::of(all.collect(), variables)
    }

    fn last(&self, flag: &str) -> Option<&Option<String>> {
        self.flags.iter().rfind(|(name, _)| name == flag).map(|(_, value)| value)
    }

    /// Of two starts in one script, either may run, so where they differ only the pod knows.
    fn agreeing_with(mut self, other: Self) -> Self {
        let names = self.flags.iter().chain(&other.flags).map(|(name, _)| name);
        let differing: Vec<_> = names.filter(|name| self.last(name) != other.last(name)).cloned().collect();
        self.flags.retain(|(name, _)| !differing.contains(name));
        self.flags.extend(differing.into_iter().map(|name| (name, Some(UNKNOWN.into()))));
        if self.operand != other.operand {
            self.operand = Some(UNKNOWN.into());
        }
        self.strays.extend(other.strays);
        self
    }

    fn of(words: Vec<String>, variables: BTreeMap<String, String>) -> Self {
        let is_flag = |word: &String| word.starts_with('-') && word.parse::<f64>().is_err();
        let mut words = words.into_iter().peekable();
        let mut command =
            Self { operand: words.next_if(|word| !is_flag(word)), variables, ..Self::default() };
        while let Some(word) = words.next() {
            if !is_flag(&word) {
                command.strays.push(word);
                continue;
            }
            let (name, value) = match word.split_once('=') {
                Some((name, value)) => (name, Some(value.into())),
                None => (word.as_str(), words.next_if(|word| !is_flag(word))),
            };
            command.flags.push((name.trim_start_matches('-').replace('_', "-"), value));
        }
        command
    }

    /// Whether a variable that only the pod knows may hold more flags.
    pub fn is_open(&self) -> bool {
        self.strays.iter().any(|word| word.contains(UNKNOWN))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn signature() -> Signature {
        Signature::new(r"\bvllm\s+serve\b", Some("^vllm")).unwrap()
    }

    fn container(written: Value) -> Container {
        serde_json::from_value(written).unwrap()
    }

    fn added_to(script: &str) -> Option<String> {
        let more = ["--a".into(), "b c".into()];
        let changed =
            container(json!({"command": ["sh", "-c"], "args": [script]})).with_arguments(&signature(), &more);
        changed.map(|changed| text_of(&changed.args[0]))
    }

    #[test]
    fn added_words_reach_the_server_whatever_follows_it() {
        for script in [
            "vllm serve m@\n",
            "exec vllm serve \\\n  m --x '{\"a\":\n\"b;c\"}'@\n  # --y \\\n",
            "vllm serve m -tp $(ls | wc -l) --n=$((A * 2)) --t a#b@ 2>&1 | tee log; sleep 1",
            "echo starting vllm serve; (vllm serve m@) &\nwait",
            "# vllm serve\nif x; then vllm serve m@ >log; else\n vllm serve m --headless@ # worker\nfi",
            "vllm serve m --x 2@ \\\n\necho done",
        ] {
            assert_eq!(added_to(&script.replace('@', "")).unwrap(), script.replace('@', " --a 'b c'"));
        }
        assert_eq!((added_to("echo vllm serve m"), added_to("vllm serve 'm")), (None, None));
    }

    #[test]
    fn where_two_starts_differ_only_the_pod_knows() {
        let script = "vllm serve --help; if x; then vllm serve a --n 1 --same 2; elif y; then vllm serve b --n 2 --same 2; \
                      else vllm serve a --headless; fi";
        let read = container(json!({"args": ["sh", "-c", script]})).read(&signature()).unwrap();
        let values = ["same", "n"].map(|flag| read.last(flag).cloned().flatten().unwrap());
        assert_eq!(values, ["2".to_owned(), UNKNOWN.into()]);
        assert_eq!((read.last("headless"), read.operand.clone()), (None, Some(UNKNOWN.into())));
    }

    #[test]
    fn the_arguments_are_found_in_words_in_a_wrapper_and_after_an_entry_point() {
        for written in [
            json!({"command": ["/bin/vllm", "serve"], "args": ["m", "--max_len", 2]}),
            json!({"command": ["sh", "-c", "exec vllm serve \"$@\"", "sh"], "args": ["m", "--max-len=2"]}),
            json!({"image": "host:5000/a/vllm-openai@sha256:1", "args": ["serve", "m", "--max-len", "2"]}),
        ] {
            let read = container(written.clone()).read(&signature()).unwrap();
            assert_eq!(
                (read.operand.unwrap(), read.flags),
                ("m".into(), vec![("max-len".into(), Some("2".into()))])
            );
            let more = container(written).with_arguments(&signature(), &["--on".into()]).unwrap();
            assert_eq!(more.read(&signature()).unwrap().flags[1], ("on".into(), None));
        }
    }
}
