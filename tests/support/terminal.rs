//! Runs the binary on a pseudo-terminal that it controls, and types at it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::Pid;

use super::Sandbox;

const PATIENCE_MS: u16 = 30_000;

pub struct Terminal {
    child: Child,
    keyboard: Option<File>,
    pub screen: String,
    /// How much of the screen `until` has passed.
    read: usize,
}

impl Terminal {
    pub fn open(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let pty = openpty(&Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        fcntl(&pty.master, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        let llmd = sandbox.command(arguments);
        let mut command = Command::new("setsid");
        // Tests that are started under nohup must not pass that on.
        command.args(["--ctty", "env", "--default-signal=HUP"]);
        command.arg(llmd.get_program()).args(llmd.get_args()).current_dir(sandbox.path(""));
        command.env_clear().envs(llmd.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let end = || pty.slave.try_clone().unwrap();
        let child = command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Self { child, keyboard: Some(pty.master.into()), screen: String::new(), read: 0 }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for a fresh prompt, which the editor starts by turning on bracketed paste, and types.
    #[track_caller]
    pub fn enter(&mut self, keys: &str) -> &mut Self {
        self.until("\x1b[?2004h").press(keys)
    }

    #[track_caller]
    pub fn until(&mut self, text: &str) -> &mut Self {
        while !self.screen[self.read..].contains(text) {
            assert!(self.read_more(), "ended without `{text}`:\n{}", self.screen);
        }
        self.read += self.screen[self.read..].find(text).unwrap() + text.len();
        self
    }

    #[track_caller]
    fn read_more(&mut self) -> bool {
        let Some(mut keyboard) = self.keyboard.as_ref() else { return false };
        let ready = poll(&mut [PollFd::new(keyboard.as_fd(), PollFlags::POLLIN)], PATIENCE_MS).unwrap();
        assert!(ready > 0, "nothing more came after:\n{}", self.screen);
        let mut bytes = [0; 4096];
        let count = keyboard.read(&mut bytes).unwrap_or(0);
        self.screen += &String::from_utf8_lossy(&bytes[..count]);
        count > 0
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
        self
    }

    pub fn hang_up(&mut self) -> &mut Self {
        self.keyboard = None;
        self
    }

    pub fn echoes(&self) -> bool {
        tcgetattr(self.keyboard.as_ref().unwrap()).unwrap().local_flags.contains(LocalFlags::ECHO)
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &mut Self {
        while self.read_more() {}
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.screen);
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
