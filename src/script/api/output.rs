//! Progress for the person watching. Results go through Rhai's `print`, to standard output.

use crate::progress;
use crate::script::primitive::{Api, Call, Outcome};

pub fn declare(api: &mut Api) {
    api.topic("Progress");

    api.declare("heading(text)", "Writes a heading to standard error.")
        .example(r#"heading("Standup")"#)
        .bind(say(|text| progress::heading(text)));

    api.declare("info(text)", "Writes a line of progress to standard error.")
        .example(r#"info("the server is ready")"#)
        .bind(say(|text| tracing::info!("{text}")));

    api.declare("warn(text)", "Writes a warning to standard error.")
        .example(r#"warn("could not check the storage class")"#)
        .bind(say(|text| tracing::warn!("{text}")));

    api.declare(
        "status(text)",
        "Says what is going on now: one redrawn line on a terminal, an occasional line in a log.",
    )
    .example(r#"status("waiting for the model")"#)
    .bind(say(|text| progress::status(text)));

    api.declare(
        "redraw(text)",
        "Like `print`, but on a terminal the text replaces what the last `redraw` showed.",
    )
    .example(r#"redraw(table(["pod", "queued"], [["web", 3]]))"#)
    .bind(say(|text| progress::view(text)));
}

fn say(write: fn(&str)) -> impl Fn(&Call, String) -> Outcome<()> {
    move |_, text| {
        write(&text);
        Ok(())
    }
}
