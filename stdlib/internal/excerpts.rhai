//! Parts of a log that are short enough to show.

const LONGEST_LINE = 240;

/// The last lines that are not blank, each short enough to read.
fn last_lines(log, count) {
    log.split("\n").filter(|line| !line.split().is_empty()).extract(-count).map(|line| clipped(line, global::LONGEST_LINE))
}

/// It is cut at a space, since half a secret would not be masked.
fn clipped(text, length) {
    if text.len() <= length {
        return text;
    }
    let words = text.sub_string(0, length).split(" ");
    words.pop();
    words.join(" ") + " ..."
}
