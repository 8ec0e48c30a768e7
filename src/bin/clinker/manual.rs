//! The command line as a man page, and as the manual's page of commands.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};

use crate::args::Cli;

const STATUSES: [(u8, &str); 6] = [
    (0, "Success"),
    (1, "A mistake in the job or on the command line"),
    (2, "The run published its outputs, and some records were dead-lettered"),
    (3, "A record failed after its source, or too many failed"),
    (4, "Input could not be read, or output written"),
    (130, "Interrupted; nothing was published"),
];

/// A command's usage, what it does, and each argument with its meaning.
type Section = (String, String, Vec<(String, String)>);

fn sections() -> Vec<Section> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let section = |command: &Command| {
        let arguments =
            command.get_arguments().filter(|argument| !argument.is_hide_set() && argument.get_id() != "help");
        let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
        (usage, command.get_about().unwrap_or_default().to_string(), arguments.map(describe).collect())
    };
    leaves(&root).into_iter().map(section).collect()
}

/// The commands at or below `command` that are shown, and have none below them.
fn leaves(command: &Command) -> Vec<&Command> {
    match command.has_subcommands() {
        true => command.get_subcommands().filter(|inner| !inner.is_hide_set()).flat_map(leaves).collect(),
        false => vec![command],
    }
}

fn describe(argument: &Arg) -> (String, String) {
    let short =
        argument.get_short().filter(|_| argument.get_long().is_some()).map(|short| format!("-{short}, "));
    let mut meaning = argument.get_help().unwrap_or_default().to_string();
    let words: Vec<_> =
        argument.get_possible_values().iter().map(|word| word.get_name().to_owned()).collect();
    if !words.is_empty() {
        let _ = write!(meaning, " [one of: {}]", words.join(", "));
    }
    if let ([default], true) = (argument.get_default_values(), argument.get_action().takes_values()) {
        let _ = write!(meaning, " [default: {}]", default.display());
    }
    (format!("{}{argument}", short.unwrap_or_default()), meaning.trim().to_owned())
}

pub fn man_page() -> String {
    let roff =
        |text: &str| format!("\\&{}", text.replace('\\', "\\e").replace('-', "\\-").replace('`', "\\(ga"));
    let about = Cli::command().get_about().unwrap_or_default().to_string();
    let mut page = format!(
        ".TH CLINKER 1 \"\" \"clinker {}\"\n.SH NAME\nclinker \\- {about}\n.SH COMMANDS\n",
        env!("CARGO_PKG_VERSION")
    );
    for (usage, about, arguments) in sections() {
        let _ = writeln!(page, ".SS {}\n{}", roff(&usage), roff(&about));
        arguments
            .iter()
            .for_each(|(name, meaning)| _ = writeln!(page, ".TP\n.B {}\n{}", roff(name), roff(meaning)));
    }
    page.push_str(".SH EXIT STATUS\n");
    STATUSES.iter().for_each(|(status, meaning)| _ = writeln!(page, ".TP\n{status}\n{meaning}"));
    page
}

#[test]
fn the_page_is_current() {
    let mut page = "# Commands\n\nGenerated from the command line's declarations. [Failed records](failures.md) has the exit statuses.\n".to_owned();
    let mut earlier: Vec<(String, String)> = Vec::new();
    for (usage, about, mut arguments) in sections() {
        let _ = write!(page, "\n## `{usage}`\n\n{about}.\n");
        if usage.starts_with("clinker run") {
            page.push_str("It also takes every option of `exec`.\n");
            arguments.retain(|argument| !earlier.contains(argument));
        }
        page.push_str(if arguments.is_empty() { "" } else { "\n| Argument | Meaning |\n|---|---|\n" });
        arguments.iter().for_each(|(name, meaning)| _ = writeln!(page, "| `{name}` | {meaning} |"));
        earlier = arguments;
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|text| text == page),
        "run `UPDATE=1 cargo test is_current`"
    );
}
