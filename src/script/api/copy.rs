//! Files into and out of pods.

use std::path::PathBuf;

use super::pod::PodHandle;
use crate::script::primitive::{Api, Call};
use crate::script::value::Handle;

pub fn declare(api: &mut Api) {
    api.topic("Pods");

    api.declare(
        "pod.copy_to(local, remote)",
        "Makes `remote` a whole copy of a file or tree, or throws. Missing parent folders are made. A \
         file replaces a file, a tree is merged into an existing folder, and neither replaces the \
         other.\n\n\
         The copy is built under a temporary name, and an interrupt removes it. Permission bits, \
         symbolic links and any bytes in names are kept. Owners, set-user-ID bits, pipes, sockets and \
         devices are not. A copy that is cut starts again, and eight failures in a row with no progress \
         are an error.\n\n\
         The image needs `sh`, `mkdir`, `mv`, `rm` and `chmod`. A file also needs `cat`, and `stat` or \
         `wc`. A tree needs `tar`, or else `dd` (and `ln` for links).",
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
        "The reverse of `copy_to`. It writes nothing outside `local`, whatever names or links the pod \
         sends. After a lost connection it resumes at the same byte and compares SHA-256 sums, and \
         starts again if the source has changed.\n\n\
         The image needs `sh` and `cat`. A tree needs `tar`, or else `readlink` for links. Resuming \
         needs `tail` and `sha256sum`. With neither `tar` nor `stat`, the only permission that is kept \
         is whether a file is executable.",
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
        "Returns the arguments that start this version of llmd in the pod. Unless the image has it on \
         its `PATH`, this program, its libraries and this machine's CA roots are first copied to \
         `folder/llmd-carried`. That works in plain busybox, under any user and with a read-only root, \
         but not from macOS or another architecture.",
    )
    .example(r#"let pod = cluster().pod("cli"); pod.exec(pod.carry_llmd("/work") + ["--version"])"#)
    .bind(|call: &Call, pod: PodHandle, folder: String| {
        if call.dry_run(format_args!("carry llmd into {}:{folder}", pod.describe())) {
            return Ok(vec!["llmd".to_owned()]);
        }
        Ok(call.block_on(pod.connected(call)?.carry_llmd(&folder))?)
    });
}
