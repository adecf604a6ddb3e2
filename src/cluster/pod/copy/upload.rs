//! The stream into a pod, sent again from the start after a lost connection.

use std::path::Path;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::{Entry, Exited, NO_TAR, Tree, failure, remote_path, unique_word};
use crate::cluster::pod::Pod;
use crate::cluster::pod::attempts::Attempts;
use crate::cluster::pod::input::{Input, Producer};
use crate::error::{Context, Error, Kind, Result};

const SCRIPT: &str = include_str!("upload.sh");

impl Pod {
    /// Makes `remote` a copy of the file or tree `local`. A tree is merged into an existing folder.
    pub async fn copy_to(&self, local: &Path, remote: &str) -> Result<()> {
        let copied = self.send(local, &remote_path(remote)?).await;
        copied.map_err(|error| error.during(format_args!("copying {} to {self}", local.display())))
    }

    async fn send(&self, local: &Path, path: &str) -> Result<()> {
        if local.is_dir() {
            let root = local.to_owned();
            let tree = spawn_blocking(move || Tree::read(&root)).await.context(Kind::Failed, "listing")?;
            return self.send_tree(tree.context(Kind::Input, "cannot read the tree")?, path, &[]).await;
        }
        let file = Entry::file("", local)?;
        if !local.is_file() {
            return Err(Error::input("it is neither a file nor a folder"));
        }
        let arguments = ["file", &format!("{:o}", file.mode), &file.size().to_string()];
        self.upload(path, &arguments, Arc::new(move |out| file.write_content(out))).await.map(drop)
    }

    /// Sends a tree and, in the same round trip, runs the command `then` unless it is empty.
    pub(in crate::cluster::pod) async fn send_tree(
        &self,
        tree: Tree,
        path: &str,
        then: &[String],
    ) -> Result<()> {
        let arguments = |format| [vec![format], then.iter().map(String::as_str).collect()].concat();
        let tree = Arc::new(tree);
        let again = tree.clone();
        if self.upload(path, &arguments("tar"), Arc::new(move |out| tree.write_tar(out))).await?
            == Sent::NoTar
        {
            self.upload(path, &arguments("entries"), Arc::new(move |out| again.write_entries(out))).await?;
        }
        Ok(())
    }

    async fn upload(&self, path: &str, arguments: &[&str], producer: Producer) -> Result<Sent> {
        let mark = unique_word();
        let all = [&[path, &mark], arguments].concat();
        Attempts::run(async || {
            match self.try_shell(SCRIPT, &all, Input::Transfer(producer.clone())).await? {
                Exited { code: 0, stdout, .. } if stdout.last_lines().ends_with(&mark) => Ok(Sent::Whole),
                Exited { code: NO_TAR, .. } if arguments.starts_with(&["tar"]) => Ok(Sent::NoTar),
                Exited { code, stderr, .. } => Err(failure(code, &stderr)),
            }
        })
        .await
    }
}

#[derive(PartialEq)]
enum Sent {
    Whole,
    NoTar,
}
