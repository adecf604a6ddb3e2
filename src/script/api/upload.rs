//! Folders to buckets.

use std::path::PathBuf;

use serde_json::json;

use crate::error::Result;
use crate::script::primitive::{Api, Call};
use crate::upload::{self, Destination, Settings, Summary};

const OPTIONS: &[(&str, &str)] = &[
    (
        "verify",
        "`checksum` compares the size and each part's ETag with its MD5 sum, and reads the object back \
         where ETags are something else, as under a KMS key. `read` always reads it back. `size` \
         compares only that, so a repeat sends every file again. Default: `LLMD_UPLOAD_VERIFY`, else \
         `checksum`.",
    ),
    (
        "retries",
        "How often one request is repeated, up to 15 s apart. Default: `LLMD_UPLOAD_RETRIES`, else 10.",
    ),
    (
        "metadata",
        "Whether this machine's metadata service may give credentials. Default: `LLMD_UPLOAD_METADATA`, else false.",
    ),
];

pub fn declare(api: &mut Api) {
    api.topic("Uploads");

    api.declare(
        "upload(dir, destination)",
        "Copies `dir/a` to `destination/a`, at s3://, gs:// or a folder, and verifies it. Returns the \
         counts `uploaded`, `skipped` (already there) and `bytes`. Throws with the names of the files \
         that did not arrive.\n\n\
         A link to a file inside `dir` is sent as that file. Other links, pipes, sockets and empty \
         folders are left out, and nothing at the destination is deleted. A file fails if it changes \
         meanwhile or, for a bucket, if its name has a control character or is not UTF-8. A file that \
         fails is sent once more, and after 16 failures in a row the rest are not tried.\n\n\
         At most eight parts are in memory. A part has 8 MiB, or more for a file over 78 GiB, to stay \
         within 10,000 parts. No checksum header or trailer is sent, since some S3-compatible stores \
         refuse them.",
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
        "Resolves credentials, then writes, verifies and deletes a small file, `.llmd-check-*`. Throws \
         if an upload would fail, after at most 3 repeats. It only warns if it may not delete the file.",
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
