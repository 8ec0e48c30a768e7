//! What a finished run says about each of its files.

use clinker_engine::publish::Published;
use clinker_plan::units;

/// For a terminal. A fan-out may have thousands of files, so the last row sums those that do not fit.
pub fn table(outputs: &[Published], colour: bool) -> String {
    const MOST_ROWS: usize = 20;
    let (shown, rest) =
        outputs.split_at(if outputs.len() > MOST_ROWS { MOST_ROWS - 1 } else { outputs.len() });
    let others = (!rest.is_empty()).then(|| Published {
        path: format!("{} more files", rest.len()),
        records: Some(rest.iter().filter_map(|output| output.records).sum()),
        bytes: rest.iter().map(|output| output.bytes).sum(),
    });
    let cells = |output: &Published| {
        let path = output.path.replace(char::is_control, "\u{fffd}");
        [output.records.map(grouped).unwrap_or_default(), units::shown(output.bytes), path]
    };
    let mut rows = vec![["Rows", "Size", "Output"].map(String::from)];
    rows.extend(shown.iter().chain(&others).map(cells));
    let [count, size] = [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let lines = rows.iter().enumerate().map(|(index, [rows, bytes, path])| {
        let (bold, plain) = if colour && index == 0 { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
        format!("{bold}{rows:>count$}  {bytes:>size$}  {path}{plain}\n")
    });
    lines.collect()
}

/// For a log.
pub fn lines(outputs: &[Published]) -> String {
    let line = |Published { path, records, bytes }: &Published| {
        let rows = records.map(|records| format!("{records} rows, ")).unwrap_or_default();
        format!("wrote {path}: {rows}{bytes} bytes\n")
    };
    outputs.iter().map(line).collect()
}

fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}
