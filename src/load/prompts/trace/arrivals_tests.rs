use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

const HEADER: &str = "timestamp_s,input_tokens,output_tokens";
const ROWS: &str = "0.5,20,4\n1.75,1300,5\n";
const EXPECTED: [(i64, u32, u32); 2] = [(0, 20, 4), (1_250_000, 1300, 5)];

fn read_with(content: impl AsRef<[u8]>, unit_us: Option<f64>) -> Result<Vec<(i64, u32, u32)>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let trace = read(&TraceFile { path: file.path().into(), unit_us, block_size: None })?;
    Ok(trace.arrivals.iter().map(|arrival| (arrival.at_us, arrival.input, arrival.output)).collect())
}

fn objects(key: &str, times: [&str; 2], more: &str) -> String {
    let [first, second] = times;
    format!(
        "{{\"{key}\": {first}, \"input_length\": 20, \"output_length\": 4{more}}}\n\
         {{\"{key}\": {second}, \"input_length\": 1300, \"output_length\": 5{more}}}\n"
    )
}

fn dated(first: &str, second: &str) -> String {
    format!("TIMESTAMP;ContextTokens;GeneratedTokens\n{first};20;4\n{second};1300;5\n")
}

#[test]
fn a_table_is_read_however_it_was_saved() {
    for text in [
        format!("Load report,,\n,,\n{HEADER}\n{ROWS}"),
        format!("[nightly] time, tokens\n\n{HEADER}\n{ROWS}"),
        format!("# exported today\n{HEADER}\n{ROWS}# end\n"),
        format!("# {HEADER}\n{ROWS}"),
        format!("\u{feff}sep=,\r\n{HEADER}\r\n{ROWS}"),
        format!("```csv\n{HEADER}\n{ROWS}```"),
        format!("{HEADER}\n{ROWS}").replace('\n', "\r"),
        format!("{HEADER}\n0.5,20,4,\n{HEADER}\n1.75,1300,5"),
        format!("Timestamp S,Input Tokens,Output Tokens\n{ROWS}"),
        format!("Arrival time (seconds),promptTokens,completion-tokens\n{ROWS}"),
        format!("{HEADER}\n\"0,5\",20,4\n\"1,75\",1300,5\n"),
        format!("{HEADER}\n1.000,20,4\n2.250,\"1,300\",5\n"),
        "timestamp_s;input_tokens;output_tokens\n1,250;1.300;5\n0,000;20;4\n".into(),
        "time_ms\tinput_len\toutput_len\n0\t20\t4\n1\u{a0}250\t1\u{a0}300\t5\n".into(),
        "timestamp,time_ms,input_len,output_len\n2024-05-10T09:30:00Z,7,20,4\n2024-05-10T09:30:01.25Z,9,1300,5".into(),
        dated("2023/11/05 18:15:46", "2023/11/05 18:15:47.25"),
        dated("05/11/2023 8:15:46", "05/11/2023 8:15:47.25"),
        dated("12/11/2023 23:59:59", "13/11/2023 00:00:00.25"),
        dated("11/12/23 11:59:59 PM", "11/13/23 12:00:00.25 AM"),
        dated("05.11.2023 23:59:59", "06.11.2023 00:00:00.25"),
        dated("5 Nov 2023 18:15:46", "5 Nov 2023 18:15:47.25"),
    ] {
        assert_eq!(read_with(&text, None).map_err(|error| error.report()), Ok(EXPECTED.into()), "{text}");
    }
}

#[test]
fn json_is_read_as_lines_or_as_an_array() {
    let lines = objects("time_s", ["0.5", "1.75"], "");
    let spread = lines.replace("}\n", "},\n").replace(", ", ",\n");
    let long = objects("time_s", ["0.5", "1.75"], &format!(", \"prompt\": \"{}\"", "word ".repeat(30_000)));
    for text in
        [format!("// mine\n{lines}"), format!("[\n{spread}]"), format!("[{}]", long.replace('\n', ","))]
    {
        assert_eq!(read_with(&text, None).unwrap(), EXPECTED);
    }
}

#[test]
fn gzip_is_read_and_a_cut_one_is_refused() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    write!(encoder, "\u{feff}{HEADER}\n{ROWS}").unwrap();
    let bytes = encoder.finish().unwrap();
    assert_eq!(read_with(&bytes, None).unwrap(), EXPECTED);
    assert!(read_with(&bytes[..bytes.len() - 9], None).unwrap_err().message.contains("cannot read"));
}

#[test]
fn a_bare_timestamp_has_the_unit_of_a_known_layout_or_the_one_named() {
    let (hashes, chat) =
        (", \"hash_ids\": [0]", ", \"hash_ids\": [0], \"chat_id\": 0, \"parent_chat_id\": -1");
    let burst =
        "Timestamp,Model,Request tokens,Response tokens,Log Type\n5,a,20,4,API log\n6.25,a,1300,5,API log";
    for text in [
        objects("timestamp", ["0", "1250"], hashes),
        objects("timestamp", ["0.0", "1.25"], chat),
        burst.into(),
    ] {
        assert_eq!(read_with(&text, None).unwrap(), EXPECTED, "{text}");
    }
    for text in [
        objects("timestamp", ["0", "2"], ""),
        objects("timestamps", ["0", "1250"], ""),
        objects("timestamp", ["0.0", "1.25"], hashes),
        objects("timestamp", ["1700000000", "1700000002"], hashes),
    ] {
        let report = read_with(&text, None).unwrap_err().report();
        assert!(report.contains("has no unit") && report.contains("--trace-unit"), "{report}");
    }
    assert_eq!(read_with(objects("timestamp", ["0", "1.25"], hashes), Some(1e6)).unwrap(), EXPECTED);
    assert_eq!(read_with(objects("timestamp_ms", ["0", "1250"], ""), Some(1e6)).unwrap(), EXPECTED);
}

#[test]
fn a_refusal_names_the_cause_the_line_and_the_header() {
    for (text, said) in [
        (
            "Report\ntime_s,in,output_len\n0,1,1".into(),
            "line 2 was taken as the header, `time_s,in,output_len`: `input_tokens` is missing",
        ),
        (ROWS.into(), "line 1 was taken as the header, `0.5,20,4`: the arrival time is missing"),
        (format!("Report\r\n{HEADER}\r\n\r\n#N/A,1,1\r\n"), "line 4: `timestamp_s` is not a time: \"#N/A\""),
        (format!("Report\n{HEADER}\n{ROWS}Total,1320,9"), "line 2 was taken as the header"),
        (format!("{HEADER}\n0,5,20,4\n"), "line 2: 4 cells under a header of 3"),
        (format!("{HEADER},note\n0,1,1,\"open\n1,1,1,b\n"), "line 2: a quote is never closed"),
        (
            format!("{HEADER}\n0,1,1\n\"1,250\",1,1\n"),
            "line 3: \"1,250\", \"1\", \"1\" can be read in two ways",
        ),
        (format!("{HEADER}\n0,1.000,1\n"), "can be read in two ways"),
        (dated("05/11/2023 23:59:59", "06/11/2023 00:00:01"), "line 2: \"05/11/2023 23:59:59\""),
        (dated("11/16/2023 18:15", "11/16/2023 18:16"), "is not a time"),
        ("PK\x03\x04".into(), "a zip archive or a spreadsheet"),
    ] {
        let report = read_with(&text, None).unwrap_err().report();
        assert!(report.contains(said), "{text}\n{report}");
    }
}
