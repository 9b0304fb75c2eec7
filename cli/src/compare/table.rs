//! The two runs' figures side by side, and what a reader must know to trust them.

use super::usage::Usage;
use crate::report::{duration, size};

/// Two runs of one program often differ by this much.
const NOISE: f64 = 1.05;
/// Less than this is read in a few hundredths of a second.
const NOTABLE_READ_BYTES: u64 = 8 << 20;

fn change(observed: f64, tamed: f64, [better, worse]: [&str; 2]) -> String {
    let (ratio, word) = if tamed <= observed { (observed / tamed, better) } else { (tamed / observed, worse) };
    match ratio {
        _ if !ratio.is_finite() => String::new(),
        ..NOISE => "about the same".into(),
        ..9.995 => format!("{ratio:.2} times {word}"),
        _ => format!("{ratio:.0} times {word}"),
    }
}

fn row(name: &str, [observed, tamed]: [String; 2], change: &str) -> String {
    format!("{name:<30}{observed:>12}{tamed:>12}   {change}").trim_end().to_owned() + "\n"
}

pub fn figures(runs: [&Usage; 2]) -> String {
    let time =
        |name, seconds: [f64; 2], words| row(name, seconds.map(duration), &change(seconds[0], seconds[1], words));
    let memory =
        |name, bytes: [u64; 2]| row(name, bytes.map(size), &change(bytes[0] as f64, bytes[1] as f64, ["less", "more"]));
    let mut text = row("", ["observed", "tamed"].map(String::from), "");
    text += &time("Elapsed time", runs.map(|run| run.elapsed.as_secs_f64()), ["faster", "slower"]);
    text += &time("CPU time", runs.map(|run| run.cpu.as_secs_f64()), ["less", "more"]);
    let were_several = runs.iter().any(|run| run.together_bytes.is_some());
    if were_several {
        text += &memory("Peak memory, all processes", runs.map(Usage::peak_bytes));
    }
    text += &memory("Peak memory, largest process", runs.map(|run| run.largest_bytes));
    text += &row("Read from storage", runs.map(|run| size(run.storage_bytes)), "");
    text += "\nChildren are included. Memory is resident memory";
    text + if were_several { "; that of all processes is sampled, and counts shared pages once.\n" } else { ".\n" }
}

pub fn caveats([observed, tamed]: [&Usage; 2]) -> Vec<String> {
    let mut caveats = Vec::new();
    if observed.storage_bytes >= NOTABLE_READ_BYTES.max(2 * tamed.storage_bytes) {
        let warning = "the observed run read from storage what the tamed one may have found in the page cache, which \
                       flatters the tamed one. Compare again, or give --warm-up.";
        caveats.push(warning.into());
    }
    for (name, run) in [("observed", observed), ("tamed", tamed)] {
        if run.was_suspended {
            caveats.push(format!("the {name} run was suspended, and its elapsed time includes that."));
        }
        if run.left_running > 0 {
            let count =
                if run.left_running == 1 { "1 process".into() } else { format!("{} processes", run.left_running) };
            caveats.push(format!("the {name} run left {count} running, whose use is not counted in full."));
        }
    }
    caveats
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_a_ratio_above_one_with_its_direction() {
        let changes = [(3.0, 2.0), (2.0, 3.0), (120.4, 1.0), (1.0, 1.04), (0.0, 0.0), (1.0, 0.0)];
        let expected = ["1.50 times less", "1.50 times more", "120 times less", "about the same", "", ""];
        assert_eq!(changes.map(|(observed, tamed)| change(observed, tamed, ["less", "more"])), expected);
    }

    #[test]
    fn the_page_cache_is_blamed_only_if_the_first_run_read_much_more() {
        let warns = |first: u64, second: u64| {
            let [observed, tamed] = [first, second].map(|mib| Usage { storage_bytes: mib << 20, ..Usage::default() });
            caveats([&observed, &tamed]).concat().contains("page cache")
        };
        assert!(warns(500, 0) && warns(500, 100) && !warns(500, 450) && !warns(1, 0) && !warns(0, 500));
    }
}
