//! What a user may choose about an upload. A choice that is not given comes from the environment.

use std::str::FromStr;

use super::variable;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verify {
    /// By the store's ETags where they are MD5 sums, and else by reading back.
    Checksum,
    Read,
    Size,
}

impl FromStr for Verify {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "checksum" => Ok(Self::Checksum),
            "read" => Ok(Self::Read),
            "size" => Ok(Self::Size),
            _ => Err(Error::input("choose `checksum`, `read` or `size`")),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub verify: Verify,
    /// How often one request is repeated.
    pub retries: usize,
    /// Whether the machine's metadata service may be asked for credentials.
    pub metadata: bool,
}

impl Settings {
    pub fn new(verify: Option<Verify>, retries: Option<usize>, metadata: Option<bool>) -> Result<Self> {
        Ok(Self {
            verify: chosen(verify, "LLMD_UPLOAD_VERIFY")?.unwrap_or(Verify::Checksum),
            retries: chosen(retries, "LLMD_UPLOAD_RETRIES")?.unwrap_or(10),
            metadata: chosen(metadata, "LLMD_UPLOAD_METADATA")?.unwrap_or(false),
        })
    }
}

fn chosen<T: FromStr<Err: std::fmt::Display>>(given: Option<T>, name: &str) -> Result<Option<T>> {
    let parse = |text: String| text.parse().map_err(|error| Error::input(format!("{name}={text}: {error}")));
    given.map(Ok).or_else(|| variable(name).map(parse)).transpose()
}
