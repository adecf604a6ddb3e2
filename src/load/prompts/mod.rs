//! What requests are made of: words, conversations, data sets and traces.

pub mod body;
pub mod conversation;
pub mod file;
pub mod mix;
pub mod own_requests;
pub mod questions;
pub mod random;
pub mod sharegpt;
pub mod source;
pub mod tokenizer;
pub mod trace;
pub mod vocabulary;
