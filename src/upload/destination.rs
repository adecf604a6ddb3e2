//! Where an upload goes, as the user wrote it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use object_store::path::Path as Key;
use url::Url;

use crate::error::{Context, Error, Kind, Result};

#[derive(Clone, Debug)]
pub enum Destination {
    Bucket(Address),
    Folder(PathBuf),
}

#[derive(Clone, Copy, Debug)]
pub enum Cloud {
    S3,
    Google,
}

#[derive(Clone, Debug)]
pub struct Address {
    pub cloud: Cloud,
    pub bucket: String,
    pub prefix: Key,
}

impl FromStr for Destination {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refusal = || {
            Error::input(format!("`{text}` is not a destination"))
                .hint("write s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or a folder")
        };
        let (cloud, rest) = match text.split_once("://") {
            Some(("s3", rest)) => (Cloud::S3, rest),
            Some(("gs", rest)) => (Cloud::Google, rest),
            Some(("file", _)) => {
                let url = Url::parse(text).ok().filter(|url| url.query().or(url.fragment()).is_none());
                return url.and_then(|url| url.to_file_path().ok()).map(Self::Folder).ok_or_else(refusal);
            }
            // With a slash missing, a bucket would quietly become a folder on this machine.
            None if !text.is_empty() && !text.starts_with("s3:") && !text.starts_with("gs:") => {
                return Ok(Self::Folder(text.into()));
            }
            _ => return Err(refusal()),
        };
        // Not parsed as a URL: `#`, `?` and `%` are ordinary characters in a key.
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
            && bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if !is_name {
            return Err(refusal());
        }
        let prefix =
            Key::parse(prefix).context(Kind::Input, format_args!("`{text}` is not a destination"))?;
        Ok(Self::Bucket(Address { cloud, bucket: bucket.into(), prefix }))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bucket(Address { cloud: Cloud::S3, bucket, prefix }) => {
                write!(formatter, "s3://{bucket}/{prefix}")
            }
            Self::Bucket(Address { cloud: Cloud::Google, bucket, prefix }) => {
                write!(formatter, "gs://{bucket}/{prefix}")
            }
            Self::Folder(path) => path.display().fmt(formatter),
        }
    }
}
