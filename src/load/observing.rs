//! What a run watches and is judged by, besides its requests.

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Observing {
    /// How many GPUs serve the load.
    pub gpus: Option<u64>,
}
