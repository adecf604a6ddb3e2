//! Trying again when somebody changes an object between our read and our write.

use crate::error::{Cause, Result};

const MOST_RACES: usize = 8;

/// Each attempt must read the object afresh. It is told whether it is the first.
pub async fn despite_races<T, F: Future<Output = Result<T>>>(
    mut attempt: impl FnMut(bool) -> F,
) -> Result<T> {
    let mut races = 0;
    loop {
        match attempt(races == 0).await {
            Err(error) if error.cause == Some(Cause::Race) && races < MOST_RACES => races += 1,
            outcome => return outcome,
        }
    }
}
