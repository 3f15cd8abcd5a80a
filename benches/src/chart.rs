//! The table as a picture: a bar for the first measure of each workload that both servers run.

use std::fmt::Write;

const ROW: usize = 17;
const TOP: usize = 48;
const WIDTH: usize = 1000;
/// Where a ratio of 1 is, and the pixels to ten times that.
const EVEN: f64 = 700.0;
const DECADE: f64 = 100.0;

pub(crate) fn draw(table: &str) -> String {
    let bars: Vec<_> = table.lines().filter_map(bar).collect();
    let (bottom, x) =
        (TOP + ROW * bars.len(), |ratio: f64| EVEN + DECADE * ratio.clamp(0.1, 400.0).log10());
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {}' font-family='sans-serif' font-size='11' fill='#1b2230'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='20' font-size='14' font-weight='bold'>How many times better gnatwire is than nats-server (logarithmic)</text>\n",
        bottom + 8
    );
    // A `String` takes all that is written to it.
    for ratio in [1.0, 10.0, 100.0] {
        let _ = writeln!(
            svg,
            "<path d='M{0} {TOP}V{bottom}' stroke='#ccd'/><text x='{0}' y='42' text-anchor='middle'>{ratio}×</text>",
            x(ratio)
        );
    }
    for (index, (label, text, ratio)) in bars.into_iter().enumerate() {
        let (y, end, color) =
            (TOP + ROW * index + 12, x(ratio), if ratio < 1.0 { "#b85c00" } else { "#1f66d1" });
        let _ = writeln!(
            svg,
            "<text x='{}' y='{y}' text-anchor='end'>{label}</text><path d='M{EVEN} {}H{end:.0}' stroke='{color}' stroke-width='11'/>\
            <text x='{:.0}' y='{y}'>{text}×</text>",
            x(0.1) - 6.0,
            y - 4,
            end.max(EVEN) + 5.0
        );
    }
    svg + "</svg>\n"
}

/// A row's label, and its ratio as text and as a number.
fn bar(row: &str) -> Option<(String, &str, f64)> {
    let [_, name, title, measure, rival, _, ratio, ..] =
        row.split('|').map(str::trim).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (text, _) = ratio.split_once('×').filter(|_| !name.is_empty() && !rival.is_empty())?;
    Some((
        format!("{title}: {measure}").replace('`', "").replace('&', "&amp;").replace('<', "&lt;"),
        text,
        text.parse().ok()?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_points_the_other_way_and_rows_without_a_rival_are_left_out() {
        let svg = draw(
            "| `a` | A | t | 1 s | 1 s | 10.0× (9–11) | 8× |\n| `b` | B | t | 1 s | 9 s | 0.10× | |\n| `c` | C | t | | 1 → 2 | 2.00× | |\n",
        );
        assert!(
            svg.contains("H800' stroke='#1f66d1'")
                && svg.contains("H600' stroke='#b85c00'")
                && !svg.contains("C: t"),
            "{svg}"
        );
    }
}
