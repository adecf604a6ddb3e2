//! What a team's tests assert with.

use rhai::{Dynamic, Scope};

use crate::error::Error;
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::to_masked_json;

pub fn declare(api: &mut Api) {
    api.topic("Tests");

    api.declare("assert(condition)", "Throws unless the condition is true.")
        .example("assert(1 < 2)")
        .bind(|_: &Call, holds: bool| require(holds, "the assertion failed".into()));

    api.declare("assert(condition, message)", "The same, with a message of your own.")
        .example(r#"assert(1 < 2, "one is not less than two")"#)
        .bind(|_: &Call, holds: bool, message: String| require(holds, message));

    api.declare("assert_eq(found, expected)", "Throws, and shows both, unless they are equal.")
        .example("assert_eq([1, 2].len(), 2)")
        .bind(|call: &Call, found: Dynamic, expected: Dynamic| {
            let shown = |value: &Dynamic| {
                to_masked_json(value.clone()).map_or(value.to_string(), |data| data.to_string())
            };
            let message = format!("found {}, and expected {}", shown(&found), shown(&expected));
            let mut both = Scope::new();
            both.push_dynamic("found", found).push_dynamic("expected", expected);
            require(
                call.context.engine().eval_expression_with_scope(&mut both, "found == expected")?,
                message,
            )
        });
}

fn require(holds: bool, message: String) -> Outcome<()> {
    if holds { Ok(()) } else { Err(Error::failed(message).into()) }
}
