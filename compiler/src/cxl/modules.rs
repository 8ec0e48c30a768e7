//! Finds and loads the modules that a text imports, and those that they import.

use std::path::Path;

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, Action, Tree};
use clinker_plan::{Name, Type};
use foldhash::HashMap;

use super::{members, syntax_errors};
use crate::db::{self, Db, File};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Check, Meaning, Mention};

const MAX_MODULES: usize = 64;
const MAX_IMPORT_DEPTH: usize = 32;
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ModuleId(usize);

/// The modules that one text uses, directly or not.
pub(super) struct Modules<'a> {
    /// Each module, after those that it imports.
    loaded: Vec<Module<'a>>,
    /// The imports of the text itself.
    pub imports: Vec<Import>,
}

pub(super) struct Import {
    pub alias: Name,
    pub module: ModuleId,
}

pub(super) struct Module<'a> {
    /// Its dotted name, as in `use`.
    pub name: String,
    pub text: &'a str,
    pub tree: &'a Tree,
    pub at: Loc,
    pub imports: Vec<Import>,
    pub members: Vec<Member<'a>>,
    /// The index of each member, by its name and whether it is a function.
    positions: HashMap<(&'a str, bool), usize>,
}

pub(super) struct Member<'a> {
    pub name: &'a syntax::Name,
    /// A function's parameters. `None` for a constant.
    pub parameters: Option<&'a [syntax::Name]>,
    pub body: syntax::ExprId,
}

#[salsa::tracked]
fn parsed(db: &dyn Db, file: File) -> Tree {
    syntax::parse(&db::text(db, file).source.text)
}

impl<'a> Modules<'a> {
    /// Loads the modules that `tree` imports. `None` if any has an error, which is then reported.
    pub fn load(check: &mut Check<'a>, tree: &Tree, at: &Loc) -> Option<Self> {
        let reported = check.report.diagnostics.len();
        let mut loader =
            Loader { check, loaded: Vec::new(), seen: HashMap::default(), chain: Vec::new(), bytes: 0 };
        let modules = Self { imports: loader.imports(tree, at)?, loaded: loader.loaded };
        // An editor needs the names of a half-typed module, though what else is found in one is doubtful.
        let loaded = check.report.diagnostics.len();
        members::precheck(check, &modules);
        if loaded > reported {
            let doubtful = check.report.diagnostics.split_off(loaded);
            check.report.diagnostics.extend(doubtful.into_iter().filter(|found| found.expected.is_some()));
        }
        check.is_sound_since(reported).then_some(modules)
    }

    pub fn ids(&self) -> impl Iterator<Item = ModuleId> + use<> {
        (0..self.loaded.len()).map(ModuleId)
    }
}

impl<'a> std::ops::Index<ModuleId> for Modules<'a> {
    type Output = Module<'a>;

    fn index(&self, id: ModuleId) -> &Module<'a> {
        &self.loaded[id.0]
    }
}

impl<'a> Module<'a> {
    pub fn find(&self, name: &str, is_function: bool) -> Option<usize> {
        self.positions.get(&(name, is_function)).copied()
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name, true).or(self.find(name, false)).is_some()
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.members.iter().map(|member| &*member.name.text)
    }
}

struct Loader<'c, 'a> {
    check: &'c mut Check<'a>,
    loaded: Vec<Module<'a>>,
    /// `None` for one that has failed.
    seen: HashMap<String, Option<ModuleId>>,
    /// The modules that are being loaded.
    chain: Vec<String>,
    bytes: usize,
}

impl<'a> Loader<'_, 'a> {
    fn imports(&mut self, tree: &Tree, at: &Loc) -> Option<Vec<Import>> {
        let (mut imports, mut aliases, mut whole) = (Vec::new(), HashMap::default(), true);
        for statement in &tree.statements {
            let Action::Use { path, alias } = &statement.action else { continue };
            if tree.errors.iter().any(|error| statement.span.range().contains(&(error.span.start as usize))) {
                whole = false;
                continue;
            }
            let last = path.last()?;
            let name = path.iter().map(|part| &*part.text).collect::<Vec<_>>().join(".");
            let (alias, path_at) = (alias.as_ref().unwrap_or(last), at.within(path[0].span.to(last.span)));
            let (first, first_span) = aliases.entry(&*alias.text).or_insert((name.clone(), alias.span));
            if *first != name {
                let message = format!("the alias `{}` stands for both `{first}` and `{name}`", alias.text);
                let diagnostic = Diagnostic::new(Code::E650, at.within(alias.span), message)
                    .label(at.within(*first_span), "first here");
                self.check.report.add(diagnostic.help(format!("give one its own: `use {name} as NAME`")));
            }
            let Some(module) = self.module(name, &path_at) else {
                whole = false;
                continue;
            };
            let meaning = Meaning::Module { defined: self.loaded[module.0].at.clone() };
            self.check.report.mentions.push(Mention::new(path_at, meaning, Type::Any));
            imports.push(Import { alias: (*alias.text).into(), module });
        }
        whole.then_some(imports)
    }

    fn module(&mut self, name: String, at: &Loc) -> Option<ModuleId> {
        if let Some(start) = self.chain.iter().position(|outer| *outer == name) {
            let message = format!("the imports form a cycle: {} -> {name}", self.chain[start..].join(" -> "));
            let help = "move what they share into a module of its own";
            return self.check.report.fail(Diagnostic::new(Code::E650, at.clone(), message).help(help));
        }
        if let Some(&seen) = self.seen.get(&name) {
            return seen;
        }
        self.seen.insert(name.clone(), None);
        let file = self.open(&name).map_or_else(
            |(cause, help)| {
                let message = format!("cannot load the module `{name}`: {cause}");
                let diagnostic = Diagnostic::new(Code::E650, at.clone(), message);
                self.check.report.fail(diagnostic.help(help))
            },
            Some,
        )?;
        self.chain.push(name.clone());
        let module = self.read(name.clone(), file);
        self.chain.pop();
        self.loaded.push(module?);
        let id = Some(ModuleId(self.loaded.len() - 1));
        self.seen.insert(name, id);
        id
    }

    /// Opens the file of the module `name`. The error is a cause and its remedy.
    fn open(&mut self, name: &str) -> Result<File, (String, &'static str)> {
        const FEWER: &str = "import fewer modules, or join some";
        if self.seen.len() > MAX_MODULES {
            return Err((format!("one text may use at most {MAX_MODULES} modules"), FEWER));
        } else if self.chain.len() == MAX_IMPORT_DEPTH {
            return Err((format!("imports may go at most {MAX_IMPORT_DEPTH} deep"), FEWER));
        }
        let (db, relative) = (self.check.db, format!("{}.cxl", name.replace('.', "/")));
        let (options, path) = (self.check.unit.options(db), self.check.globals.rules_root.join(&relative));
        let resolve = |path: &std::path::Path| self.check.unit.disk(db).resolve(db, path);
        if !options.allow_absolute_paths && !resolve(&path).starts_with(resolve(options.root())) {
            let help = "keep modules inside it, name a wider one with `--base-dir`, or pass `--allow-absolute-paths`";
            return Err((format!("`{}` lies outside the workspace", path.display()), help));
        }
        let file = self.check.open(&format!("rules/{relative}"), std::slice::from_ref(&path));
        let text = db::text(db, file);
        self.bytes += text.source.text.len();
        match &text.fault {
            Some((_, cause)) => Err((
                format!("cannot read `{}`: {cause}", path.display()),
                "modules are looked for in `rules/`, or where `--rules-path` or `pipeline.rules_path` says",
            )),
            None if self.bytes > MAX_BYTES => Err(("the modules come to more than 16 MiB".to_owned(), FEWER)),
            None => Ok(file),
        }
    }

    fn read(&mut self, name: String, file: File) -> Option<Module<'a>> {
        let db = self.check.db;
        let (tree, text) = (parsed(db, file), &*db::text(db, file).source.text);
        let at = Loc::Text { file: <&Path>::into(file.path(db)), span: Span::default() };
        self.check.report.diagnostics.extend(syntax_errors(tree, &at));
        let (mut members, mut positions) = (Vec::<Member<'a>>::new(), HashMap::default());
        for statement in &tree.statements {
            let member = match &statement.action {
                Action::Use { .. } => continue,
                Action::Let(name, body) => Member { name, parameters: None, body: *body },
                Action::Function { name, parameters, body } => {
                    Member { name, parameters: Some(parameters), body: *body }
                }
                _ if !tree.errors.is_empty() => continue,
                _ => {
                    let message = format!("the module `{name}` may hold only `use`, `let` and `fn`");
                    let diagnostic = Diagnostic::new(Code::E202, at.within(statement.span), message);
                    self.check.report.add(diagnostic.help("move this statement to the transform"));
                    continue;
                }
            };
            if let Some(first) =
                positions.insert((&*member.name.text, member.parameters.is_some()), members.len())
                && tree.errors.is_empty()
            {
                let message = format!("the module `{name}` defines `{}` twice", member.name.text);
                let diagnostic = Diagnostic::new(Code::E650, at.within(member.name.span), message);
                self.check.report.add(
                    diagnostic
                        .label(at.within(members[first].name.span), "first here")
                        .help("rename one of them"),
                );
            }
            members.push(member);
        }
        Some(Module { imports: self.imports(tree, &at)?, name, text, tree, at, members, positions })
    }
}
