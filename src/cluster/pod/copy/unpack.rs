//! Reads the three formats that `download.sh` prints.

use std::ffi::OsStr;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem::Finder;
use tar::EntryType;

use super::stage::Stage;

const LONGEST_FIELD: u64 = 8192;

pub fn unpack(input: &mut impl BufRead, mark: &str, destination: &Path) -> io::Result<Stage> {
    let format = field(input, b'\n')?;
    let mark = Finder::new(mark);
    if let Some(mode) = format.strip_prefix(b"file ") {
        let stage = Stage::for_file(destination)?;
        copy_until(input, &mark, &mut stage.file(Path::new(""), octal(mode)?)?)?;
        return Ok(stage);
    }
    let mut stage = Stage::for_tree(destination)?;
    match &format[..] {
        b"tar" => unpack_tar(input, &mut stage)?,
        b"entries" => while unpack_entry(input, &mark, &mut stage)? {},
        _ => return Err(garbled()),
    }
    Ok(stage)
}

fn unpack_tar(input: impl Read, stage: &mut Stage) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    for entry in tar::Archive::new(input).entries()? {
        let mut entry = entry?;
        let (name, mode) = (entry.path()?.into_owned(), entry.header().mode()?);
        match (entry.header().entry_type(), entry.link_name()?.map(|target| target.into_owned())) {
            (EntryType::Directory, _) => stage.folder(&name, mode)?,
            (EntryType::Symlink, Some(target)) => stage.symlink(&name, &target)?,
            (EntryType::Link, Some(target)) => stage.hard_link(&name, &target)?,
            (EntryType::Fifo | EntryType::Char | EntryType::Block, _) => leave_out(&name),
            (EntryType::Regular, _) => {
                let mut file = stage.file(&name, mode)?;
                while let length @ 1.. = entry.read(&mut buffer)? {
                    file.write_all(&buffer[..length])?;
                }
            }
            _ => return Err(garbled()),
        }
    }
    Ok(())
}

/// False at the end.
fn unpack_entry(input: &mut impl BufRead, mark: &Finder, stage: &mut Stage) -> io::Result<bool> {
    let kind = field(input, 0)?;
    if kind == b"end" {
        return Ok(false);
    }
    let (mode, name) = (octal(&field(input, 0)?)?, field(input, 0)?);
    let name = Path::new(OsStr::from_bytes(&name));
    if kind == b"file" {
        copy_until(input, mark, &mut stage.file(name, mode)?)?;
        return Ok(true);
    }
    let mut content = Vec::new();
    copy_until(&mut input.take(LONGEST_FIELD), mark, &mut content)?;
    match &kind[..] {
        b"folder" => stage.folder(name, mode)?,
        b"link" => stage.symlink(name, Path::new(OsStr::from_bytes(&content)))?,
        b"special" => leave_out(name),
        _ => return Err(garbled()),
    }
    Ok(true)
}

/// Copies up to the mark, and consumes that too.
fn copy_until(input: &mut impl BufRead, mark: &Finder, out: &mut impl Write) -> io::Result<()> {
    let mark_length = mark.needle().len();
    let mut window = Vec::new();
    loop {
        let (held, data) = (window.len(), input.fill_buf()?);
        if data.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        window.extend_from_slice(data);
        if let Some(start) = mark.find(&window) {
            input.consume(start + mark_length - held);
            return out.write_all(&window[..start]);
        }
        input.consume(window.len() - held);
        // The rest may be the first part of the mark.
        let certain = window.len().saturating_sub(mark_length - 1);
        out.write_all(&window[..certain])?;
        window.drain(..certain);
    }
}

fn field(input: &mut impl BufRead, end: u8) -> io::Result<Vec<u8>> {
    let mut field = Vec::new();
    input.take(LONGEST_FIELD).read_until(end, &mut field)?;
    if field.pop() == Some(end) { Ok(field) } else { Err(garbled()) }
}

fn octal(digits: &[u8]) -> io::Result<u32> {
    u32::from_str_radix(&String::from_utf8_lossy(digits), 8).map_err(|_| garbled())
}

fn leave_out(name: &Path) {
    tracing::warn!("left out {}, which is a pipe, socket or device", name.display());
}

fn garbled() -> io::Error {
    io::Error::other("the pod sent something other than the files")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_is_found_wherever_the_stream_is_cut() {
        for size in 1..20 {
            let mut input = io::BufReader::with_capacity(size, &b"a MAR MARMARKrest"[..]);
            let mut content = Vec::new();
            copy_until(&mut input, &Finder::new("MARK"), &mut content).unwrap();
            assert_eq!(content, b"a MAR MAR");
            assert_eq!(io::read_to_string(input).unwrap(), "rest");
        }
    }
}
