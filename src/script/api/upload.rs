//! Folders to buckets.

use std::path::PathBuf;

use serde_json::json;

use crate::error::Result;
use crate::script::primitive::{Api, Call};
use crate::upload::{self, Destination, Settings, Summary};

const OPTIONS: &[(&str, &str)] = &[
    ("verify", "`checksum`, `read` or `size`. Default: `LLMD_UPLOAD_VERIFY`, else `checksum`."),
    ("retries", "How often one request is repeated. Default: `LLMD_UPLOAD_RETRIES`, else 10."),
    (
        "metadata",
        "Whether this machine's metadata service may give credentials. Default: `LLMD_UPLOAD_METADATA`, else false.",
    ),
];

pub fn declare(api: &mut Api) {
    api.topic("Uploads");

    api.declare(
        "upload(dir, destination)",
        "Copies `dir/a` to `destination/a`, at s3://, gs:// or a folder, and verifies it. Returns the counts \
         `uploaded`, `skipped` (already there) and `bytes`. Throws with the names of the files that did not arrive.",
    )
    .options(OPTIONS)
    .example(r#"let dir = temp_folder(); write_text(`${dir}/a`, "a"); upload(dir, temp_folder()).uploaded"#)
    .bind(|call: &Call, dir: PathBuf, destination: String| {
        let (destination, settings) = (destination.parse::<Destination>()?, settings(call)?);
        if call.dry_run(format_args!("upload {} to {destination}", dir.display())) {
            return Ok(json!(Summary::default()));
        }
        let cancel = call.host.cancellation();
        Ok(json!(call.host.runtime.block_on(upload::upload(&dir, &destination, settings, &cancel))?))
    });

    api.declare(
        "check_upload(destination)",
        "Resolves credentials, then writes, verifies and deletes a small file. Throws if an upload would fail.",
    )
    .options(OPTIONS)
    .example("check_upload(temp_folder())")
    .bind(|call: &Call, destination: String| {
        let (destination, settings) = (destination.parse::<Destination>()?, settings(call)?);
        if !call.dry_run(format_args!("check that {destination} can be written")) {
            call.host.runtime.block_on(upload::check(&destination, settings, &call.host.cancellation()))?;
        }
        Ok(())
    });
}

fn settings(call: &Call) -> Result<Settings> {
    let verify = call.option::<String>("verify")?.map(|name| name.parse()).transpose();
    let verify = verify.map_err(|error: crate::error::Error| error.during("option `verify`"))?;
    Settings::new(verify, call.option("retries")?, call.option("metadata")?)
}
