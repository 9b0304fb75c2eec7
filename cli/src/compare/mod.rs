//! `h5tame compare`: runs a program observed and then tamed, with all else the same.

mod input;
mod table;
mod usage;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use self::input::Input;
use self::usage::Usage;
use crate::attachment;
use crate::flags::Flags;
use crate::flags::table::{LogTarget, Settings};
use crate::launch::{Ending, Supervisor};
use crate::library::Location;
use crate::logs::{Logs, private_folder};
use crate::program::Program;
use crate::shell::{own_name, print, say};

/// Runs a program twice, observed and tamed, and compares time and peak memory
///
/// All that the program does happens twice, so it must be safe to repeat. The first run is in the mode 'observe',
/// which changes nothing, and the second in 'tame'. Both get the same standard input and the same settings, and count
/// the same things. The figures include the program's children, and go to stderr.
#[derive(clap::Args)]
#[command(override_usage = "h5tame compare [OPTIONS] -- PROGRAM...", args = Flags::all_but(&["mode"]))]
#[command(mut_arg("log", |log| log.value_name("FOLDER").help(LOG_HELP).long_help(format!("{LOG_HELP}\n\n{LOG_DETAILS}"))))]
#[command(mut_arg("counters", |counters| counters.help(COUNTERS_HELP).long_help(None)))]
#[command(after_help = "\
Examples:
  h5tame compare -- python app.py
  h5tame compare --warm-up -- ./app input.h5      Let neither run wait for the disk
  h5tame compare --budget 64M -- ./app >/dev/null Try a setting, without the program's output

Exit status:
  That of the program's last run, or else as for h5tame run.")]
pub struct Arguments {
    /// Run the program a third time, first and unmeasured, so that both runs find its input in the page cache
    #[arg(long)]
    warm_up: bool,
    /// Go on even if the program fails, such as by running out of memory when it is only observed
    #[arg(long)]
    ignore_failure: bool,
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    program: Program,
}

const LOG_HELP: &str = "A folder for the logs, or 'off' [default: a new, private folder in $TMPDIR]";
const LOG_DETAILS: &str = "The runs write to observed/ and tamed/ in it. With 'off', neither counts anything, and \
                           nothing shows whether HDF5 was attached.";
const COUNTERS_HELP: &str = "Track allocations in both runs, which takes time and memory: 'on' or 'off' [default: off]";

/// What the runs share.
struct Comparison<'a> {
    arguments: &'a Arguments,
    library: PathBuf,
    flags: Flags,
    input: Input,
    supervisor: Supervisor,
}

struct Run {
    ending: Ending,
    usage: Usage,
}

/// Why no more runs follow.
enum Halt {
    /// The cause has been said.
    With(Ending),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl Comparison<'_> {
    fn run(&mut self, name: &str, mode: &str, logs: Option<&Logs>) -> Result<Run, Halt> {
        let program = &self.arguments.program;
        say(format_args!("{name} run"));
        let flags = self.flags.clone().with("mode", mode).with("log", logs.map_or(Path::new("off"), Logs::pattern));
        let mut command = program.command(&self.library, &flags);
        command.stdin(self.input.for_next_run()?);
        let measured = usage::measure(&mut self.supervisor, command);
        let (ending, usage) = measured.map_err(|error| Halt::With(program.did_not_start(&error)))?;
        if let Some(interrupt) = self.supervisor.interrupt() {
            say(format_args!("interrupted in the {name} run, so there is nothing to compare"));
            return Err(Halt::With(if ending == Ending::SUCCESS { interrupt } else { ending }));
        }
        self.input.check()?;
        Ok(Run { ending, usage })
    }

    /// A run that another is to follow.
    fn run_first(&mut self, name: &str, logs: Option<&Logs>) -> Result<Run, Halt> {
        let run = self.run(name, "observe", logs)?;
        if run.ending != Ending::SUCCESS && !self.arguments.ignore_failure {
            let program = self.arguments.program.name();
            say(format_args!("{program} {} in the {name} run, so it is not run again", run.ending));
            say("to go on regardless, give --ignore-failure");
            return Err(Halt::With(run.ending));
        }
        Ok(run)
    }

    fn run_all(&mut self, [observed, tamed]: [Option<&Logs>; 2]) -> Result<[Run; 2], Halt> {
        if self.arguments.warm_up {
            self.run_first("warm-up", None)?;
        }
        Ok([self.run_first("observed", observed)?, self.run("tamed", "tame", tamed)?])
    }
}

/// The folder that `--log` names, or `None` for `off`.
fn log_folder(value: &[u8]) -> Result<Option<PathBuf>> {
    let mut settings = Settings::defaults();
    settings.set("log", value).expect("the flag has been checked");
    match settings.log {
        LogTarget::Path { directory, pattern } => Ok(Some(directory.join(std::ffi::OsStr::from_bytes(&pattern)))),
        LogTarget::None => Ok(None),
        LogTarget::Stderr => bail!("compare takes a folder or off for --log, not stderr"),
    }
}

fn show([observed, tamed]: &[Run; 2], program: &Program, warns_of_pipe: bool) {
    let usages = [&observed.usage, &tamed.usage];
    print(&format!("\n{}", table::figures(usages)));
    table::caveats(usages).into_iter().for_each(say);
    if warns_of_pipe {
        say(
            "only the observed run could have to wait for the pipe on its standard input. A file, or --warm-up, avoids that.",
        );
    }
    let (name, first, second) = (program.name(), observed.ending, tamed.ending);
    if first != second {
        say(format_args!(
            "the runs ended differently, so they did not do the same work: {name} {first} when observed, and {second} when tamed."
        ));
        if first == Ending::SUCCESS {
            say("the second run may have met what the first left behind. To check, try it twice without h5tame.");
        }
    } else if first != Ending::SUCCESS {
        say(format_args!("in both runs, {name} {first}."));
    }
}

pub fn run(arguments: &Arguments, flags: Flags) -> Result<Ending> {
    let (library, program) = (arguments.location.find()?, &arguments.program);
    let supervisor = Supervisor::new()?;
    let (folder, mut temporary) = match flags.get("log").filter(|value| !value.is_empty()) {
        Some(value) => (log_folder(value.as_bytes())?, None),
        None => private_folder().map(|made| (Some(made.path().to_owned()), Some(made)))?,
    };
    let logs_in = |name| folder.as_ref().map(|folder| Logs::in_folder(&folder.join(name))).transpose();
    let logs = [logs_in("observed")?, logs_in("tamed")?];
    let flags = if flags.get("counters").is_some() { flags } else { flags.with("counters", "off") };
    let mut comparison =
        Comparison { arguments, library: library.clone(), flags, input: Input::of_command()?, supervisor };

    let times = if arguments.warm_up { "three times: to warm up, observed," } else { "twice: observed," };
    say(format_args!("{} will run {times} and then tamed. Whatever it writes, it writes each time.", program.name()));
    let runs = match comparison.run_all(logs.each_ref().map(Option::as_ref)) {
        Ok(runs) => runs,
        Err(Halt::With(ending)) => return Ok(ending),
        Err(Halt::Failed(error)) => return Err(error),
    };
    show(&runs, program, comparison.input.came_by_pipe() && !arguments.warm_up);
    // Reading a long log may be interrupted.
    drop(comparison);

    let report = attachment::read(logs[1].as_ref());
    attachment::explain_unattached(report.as_ref(), program, &library);
    let may_yet_be_written = runs.iter().any(|run| run.usage.left_running > 0);
    if let Some(logs) = logs[1].as_ref().filter(|_| may_yet_be_written || report.as_ref().is_some_and(attachment::any))
    {
        if let Some(folder) = &mut temporary {
            folder.disable_cleanup(true);
        }
        say(format_args!("for what was found and cured, type:\n  {} report {}", own_name(), logs.for_shell()));
    }
    Ok(runs[1].ending)
}
