//! `clinker channels`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use clinker::{CompileOptions, Result, Status};
use clinker_compiler::Database;
use clinker_compiler::project::{self, Configure, Overlays};
use clinker_semantics::manifest::FILE_NAME;
use clinker_semantics::paths::resolve;

use crate::args::{ChannelsCommand, Format, GroupCommand, Rules, Verdict, Workspace};
use crate::{check, compile, output};

pub fn channels(command: &ChannelsCommand) -> Result<Status> {
    match command {
        ChannelsCommand::Lint { verdict, workspace, rules } => lint(verdict, workspace, rules),
        ChannelsCommand::Resolve { file, deny_warnings, workspace, rules } => {
            compile::refuse_plan(file)?;
            let (database, configure) = (Database::default(), check::configure(workspace, rules));
            output::stdout(database.resolution(database.unit(file, configure(file))))?;
            let checked = project::check(std::slice::from_ref(file), &configure);
            check::conclude(
                &checked[0].diagnostics,
                &Verdict { deny_warnings: *deny_warnings, format: Format::Text },
            )
        }
        ChannelsCommand::Group(GroupCommand::Members { name, workspace }) => {
            let (options, configure) = in_workspace(workspace, &Rules::default());
            let (members, diagnostics) = Overlays::new(configure, Default::default()).members(options, name);
            members.iter().try_for_each(|id| output::stdout(format_args!("{id}\n")))?;
            check::conclude(&diagnostics, &Verdict { deny_warnings: false, format: Format::Text })
        }
    }
}

fn lint(verdict: &Verdict, workspace: &Workspace, rules: &Rules) -> Result<Status> {
    let (options, configure) = in_workspace(workspace, rules);
    let mut overlays = Overlays::new(configure.clone(), Default::default());
    let (files, of_workspace) = overlays.all(options);
    let mut units = Vec::from_iter(
        files.iter().filter_map(|file| check::through_pipelines(file, &mut overlays)).flatten(),
    );
    let mut seen = BTreeSet::new();
    units.retain(|path| seen.insert(resolve(path)));
    check::keep_selected(&mut units, |path| Some(path.to_owned()), &configure);
    let checked = project::check(&units, &configure);
    check::conclude(
        of_workspace.iter().chain(checked.iter().flat_map(|pipeline| &pipeline.diagnostics)),
        verdict,
    )
}

/// The options for the workspace of the working directory or of `--base-dir`, and what gives each file that workspace.
fn in_workspace(workspace: &Workspace, rules: &Rules) -> (CompileOptions, Configure) {
    let usual = check::configure(workspace, rules);
    let options = usual(Path::new(FILE_NAME));
    let root = options.root().to_owned();
    let configure = move |path: &Path| {
        let own = usual(path);
        CompileOptions { outer_workspace: (own.workspace != root).then(|| root.clone()), ..own }
    };
    (options, Arc::new(configure))
}
