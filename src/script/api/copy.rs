//! Files into and out of pods.

use std::path::PathBuf;

use super::pod::PodHandle;
use crate::script::primitive::{Api, Call};
use crate::script::value::Handle;

pub fn declare(api: &mut Api) {
    api.topic("Pods");

    api.declare(
        "pod.copy_to(local, remote)",
        "Makes `remote` a whole copy of a file or tree, or throws. A tree is merged into an existing folder.",
    )
    .example(r#"cluster().pod("cli").copy_to("profile.yaml", "/work/profile.yaml")"#)
    .bind(|call: &Call, pod: PodHandle, local: PathBuf, remote: String| {
        if !call.dry_run(format_args!("copy {} to {}:{remote}", local.display(), pod.describe())) {
            call.block_on(pod.connected(call)?.copy_to(&local, &remote))?;
        }
        Ok(())
    });

    api.declare(
        "pod.copy_from(remote, local)",
        "The reverse of `copy_to`. It resumes after a lost connection.",
    )
    .example(r#"cluster().pod("cli").copy_from("/work/results", "results")"#)
    .bind(|call: &Call, pod: PodHandle, remote: String, local: PathBuf| {
        if !call.dry_run(format_args!("copy {}:{remote} to {}", pod.describe(), local.display())) {
            call.block_on(pod.connected(call)?.copy_from(&remote, &local))?;
        }
        Ok(())
    });

    api.declare(
        "pod.carry_llmd(folder)",
        "Returns the arguments that start this version of llmd in the pod. Unless the image has it, this \
         program and its libraries are first copied under `folder`.",
    )
    .example(r#"let pod = cluster().pod("cli"); pod.exec(pod.carry_llmd("/work") + ["--version"])"#)
    .bind(|call: &Call, pod: PodHandle, folder: String| {
        if call.dry_run(format_args!("carry llmd into {}:{folder}", pod.describe())) {
            return Ok(vec!["llmd".to_owned()]);
        }
        Ok(call.block_on(pod.connected(call)?.carry_llmd(&folder))?)
    });
}
