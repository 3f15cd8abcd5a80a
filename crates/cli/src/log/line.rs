//! One line of the log: `[pid] 2026/01/02 15:04:05.000000 [INF] text`, or a JSON object.

use std::fmt::{Debug, Write};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use tracing_core::{Event, Field};

/// An event's message, and then any other fields as `name=value`.
pub(super) fn text_of(event: &Event<'_>) -> String {
    let mut text = String::new();
    event.record(&mut |field: &Field, value: &dyn Debug| {
        let _ = match field.name() {
            "message" => write!(text, "{value:?}"),
            name => write!(text, " {name}={value:?}"),
        };
    });
    text
}

/// Clients choose parts of `text`, so whatever could forge a line or steer a terminal is escaped.
pub(super) fn format(pid: u32, time: Option<DateTime>, label: &str, text: &str) -> String {
    let mut line = match time {
        Some(time) => format!("[{pid}] {} [{label}] ", time.strftime("%Y/%m/%d %H:%M:%S%.6f")),
        None => format!("[{pid}] [{label}] "),
    };
    for character in text.chars() {
        if is_unsafe(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line.push('\n');
    line
}

/// The same as an object with `time`, `level`, `pid` and `message`.
pub(super) fn json(pid: u32, time: Option<(Timestamp, Offset)>, label: &str, text: &str) -> String {
    let level = match label {
        "FTL" => "fatal",
        "ERR" => "error",
        "WRN" => "warn",
        "DBG" => "debug",
        "TRC" => "trace",
        _ => "info",
    };
    let time =
        time.map(|(time, offset)| format!(r#""time":"{:.6}","#, time.display_with_offset(offset)));
    let mut line =
        format!(r#"{{{}"level":"{level}","pid":{pid},"message":""#, time.unwrap_or_default());
    for character in text.chars() {
        match character {
            '"' | '\\' => line.extend(['\\', character]),
            _ if is_unsafe(character) => line += &format!("\\u{:04x}", u32::from(character)),
            _ => line.push(character),
        }
    }
    line + "\"}\n"
}

/// Controls, the line and paragraph separators, and the marks that reorder text.
pub(crate) fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_nats_servers_layout() {
        let time = jiff::civil::date(2026, 1, 2).at(15, 4, 5, 6999);
        assert_eq!(format(7, Some(time), "INF", "é"), "[7] 2026/01/02 15:04:05.000006 [INF] é\n");
    }

    #[test]
    fn text_cannot_start_another_line() {
        let line = format(7, None, "DBG", "a\r\n[7] [ERR] \x1b[2J\u{2028}");
        assert_eq!(line, "[7] [DBG] a\\r\\n[7] [ERR] \\u{1b}[2J\\u{2028}\n");
    }
}
