//! Checks the constants and functions of modules. A function is checked, and lowered, once for each list of
//! argument types and facts that it meets.

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, Step};
use clinker_plan::expr::{Expr, ExprId, Function, FunctionId};
use clinker_plan::{Name, Schema, Type};
use foldhash::HashMap;

use super::Text;
use super::bindings::{Bindings, Role};
use super::checker::{Checker, Frame, Typed};
use super::modules::{Import, ModuleId, Modules};
use crate::db;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Check, Facts, Form, Meaning};

/// How deep expressions may lie, through all the calls that lead to them. It bounds the runtime's stack.
const MAX_DEPTH: usize = 4096;

/// For how many lists of facts a function is checked. Further calls know only their arguments' types, since nested
/// calls could otherwise make exponentially many.
const MAX_INSTANCES_WITH_FACTS: usize = 64;

type MemberId = (ModuleId, usize);

/// The instantiations of modules' members so far, and those in progress.
#[derive(Default)]
pub(super) struct Calls {
    instances: HashMap<(MemberId, Vec<(Type, Facts)>), Instance>,
    counts: HashMap<MemberId, usize>,
    /// The body of each instance, in the order in which their checks began.
    pub checked: Vec<Loc>,
    /// The aliases that the node's own text uses.
    pub used_aliases: Vec<Name>,
    /// The members that are being checked.
    stack: Vec<MemberId>,
    /// The call in the node's own text that led here, and what to say of it.
    origin: Option<(Loc, String)>,
    precheck: Option<Precheck>,
    /// Whether type errors are left for a call to find.
    spares_types: bool,
    depth: usize,
    deepest: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Precheck {
    Constants,
    /// Functions are checked without argument types. Their type errors are left to their callers, unless the
    /// module is checked alone.
    Functions,
}

#[derive(Clone, Copy)]
struct Instance {
    function: FunctionId,
    ty: Type,
    height: usize,
}

impl Calls {
    pub fn is_precheck(&self) -> bool {
        self.precheck.is_some()
    }

    pub fn descend(&mut self) {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    /// `diagnostic` with the call that led to it, if it is to be reported.
    pub fn in_context(&self, diagnostic: Diagnostic<Loc>) -> Option<Diagnostic<Loc>> {
        match &self.origin {
            _ if self.spares_types && diagnostic.code == Code::E200 => None,
            Some((at, text)) => Some(diagnostic.label(at.clone(), text)),
            None => Some(diagnostic),
        }
    }
}

/// Finds the unknown names and the cycles in every member, used or not.
pub(super) fn precheck(check: &mut Check<'_>, modules: &Modules<'_>) {
    let Some(first) = modules.ids().next().map(|id| &modules[id]) else { return };
    let (text, nothing) =
        (Text { text: first.text, at: &first.at, input: None, facts: &[], declares: &[] }, Schema::default());
    let alone = check.unit.options(check.db).alone.as_deref().filter(|path| db::is_module(path));
    let mut checker = Checker::new(check, modules, text, &nothing, first.tree);
    for precheck in [Precheck::Constants, Precheck::Functions] {
        checker.calls.precheck = Some(precheck);
        for id in modules.ids() {
            let is_alone = matches!(&modules[id].at, Loc::Text { file, .. } if Some(&**file) == alone);
            checker.calls.spares_types = precheck == Precheck::Functions && !is_alone;
            for (index, member) in modules[id].members.iter().enumerate() {
                if member.parameters.is_some() == (precheck == Precheck::Functions) {
                    let count = member.parameters.map_or(0, <[_]>::len);
                    checker.instance((id, index), vec![(Type::Any, Facts::default()); count]);
                }
            }
        }
    }
}

impl<'c> Checker<'c, '_> {
    /// Checks `alias.constant` or `alias.function(arguments)`.
    pub fn imported(&mut self, alias: &syntax::Name, steps: &'c [Step]) -> Option<(Typed, usize)> {
        let Import { alias: known, module } =
            self.frame.imports.iter().find(|import| *import.alias == *alias.text)?;
        let module = *module;
        let typed = match steps.first()? {
            Step::Field(name) => self.member(module, name, None),
            // A column may have the module's name, and its methods stay within reach.
            Step::Method(name, ..) if !self.modules[module].has(&name.text) && self.is_value(alias) => {
                return None;
            }
            Step::Method(name, arguments, span) => self.member(module, name, Some((arguments, *span))),
            Step::Index(..) => return None,
        };
        if self.frame.module.is_none() && !self.calls.used_aliases.contains(known) {
            self.calls.used_aliases.push(known.clone());
        }
        self.mention(alias.span, Meaning::Module { defined: self.modules[module].at.clone() }, Type::Any);
        Some((typed, 1))
    }

    fn is_value(&self, name: &syntax::Name) -> bool {
        self.frame.bindings.get(name).is_some()
            || (self.frame.module.is_none() && self.columns.contains_key(&*name.text))
    }

    /// Checks a use of another member within a module: `constant` or `function.call(arguments)`.
    pub fn sibling(
        &mut self,
        module: ModuleId,
        name: &syntax::Name,
        steps: &'c [Step],
    ) -> Option<(Typed, usize)> {
        match steps.first() {
            _ if !self.modules[module].has(&name.text) => None,
            Some(Step::Method(method, arguments, span)) if &*method.text == "call" => {
                Some((self.member(module, name, Some((arguments, name.span.to(*span)))), 1))
            }
            _ => Some((self.member(module, name, None), 0)),
        }
    }

    /// Checks a use of a module's constant, or a call of its function.
    pub fn member(
        &mut self,
        id: ModuleId,
        name: &syntax::Name,
        call: Option<(&'c [syntax::ExprId], Span)>,
    ) -> Typed {
        let (module, (written, span)) = (&self.modules[id], call.unwrap_or((&[], name.span)));
        let ((arguments, types), shown) = (self.all(written), format!("`{}.{}`", module.name, name.text));
        let Some(index) = module.find(&name.text, call.is_some()) else {
            let error = |message| self.error(Code::E203, name.span, message);
            return self.fail(match (module.has(&name.text), call) {
                (true, Some(_)) => error(format!("{shown} is a constant, and cannot be called"))
                    .help("leave out the parentheses"),
                (true, None) => error(format!("{shown} is a function, and must be called"))
                    .help("give its arguments, in parentheses"),
                (false, _) => error(format!("the module `{}` has no `{}`", module.name, name.text)).choices(
                    &name.text,
                    "it has",
                    module.names(),
                ),
            });
        };
        let (member, defined) = (&module.members[index], module.at.within(module.members[index].name.span));
        let wanted = member.parameters.map_or(0, <[_]>::len);
        if wanted != arguments.len() {
            let message = format!(
                "{shown} takes {wanted} argument{}, but is given {}",
                if wanted == 1 { "" } else { "s" },
                arguments.len()
            );
            return self.fail(self.error(Code::E200, span, message).label(defined, "defined here"));
        }
        if let Some(start) = self.calls.stack.iter().position(|outer| *outer == (id, index)) {
            let names = self.calls.stack[start..]
                .iter()
                .map(|&(id, index)| &*self.modules[id].members[index].name.text);
            let chain = names.chain([&*name.text]).collect::<Vec<_>>().join(" -> ");
            let diagnostic = self.error(
                Code::E650,
                name.span,
                format!("the module `{}` has a cycle: {chain}", module.name),
            );
            return self
                .fail(diagnostic.help("no constant or function may depend on itself: CXL has no recursion"));
        }
        let is_origin = self.frame.module.is_none();
        if is_origin {
            let given = types.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(", ");
            self.calls.origin = Some((
                self.at(span),
                call.map_or("used here".to_owned(), |_| format!("called here with ({given})")),
            ));
        }
        let given = types.into_iter().zip(arguments.iter().map(|&each| self.argument_facts(each))).collect();
        let instance = (self.calls.depth < MAX_DEPTH).then(|| self.instance((id, index), given));
        self.calls.origin.take_if(|_| is_origin);
        let Some(instance) = instance.filter(|instance| self.calls.depth + instance.height <= MAX_DEPTH)
        else {
            let message =
                format!("the calls and expressions that lead through {shown} lie more than {MAX_DEPTH} deep");
            self.calls.deepest = 0;
            return self.fail(self.error(Code::E650, name.span, message).help("shorten the chain of calls"));
        };
        self.calls.deepest = self.calls.deepest.max(self.calls.depth + instance.height);
        self.mention(name.span, Meaning::ModuleMember { defined }, instance.ty);
        let body = self.arena.functions[instance.function.0 as usize].body;
        let (facts, form) =
            (self.term(body).facts().clone(), call.map_or(Form::Bound(body), |_| Form::Plain));
        self.add_with(Expr::Call { function: instance.function, arguments }, instance.ty, facts, form)
    }

    /// The facts that a parameter has from its argument. A function is written for more literals than one call gives it,
    /// so to compare the parameter with another is no mistake.
    fn argument_facts(&self, argument: ExprId) -> Facts {
        let (facts, is_literal) =
            (self.term(argument).facts().copied(), self.term(argument).literal().is_some());
        if is_literal { Facts { unnarrowed: None, ..facts } } else { facts }
    }

    fn instance(&mut self, id: MemberId, arguments: Vec<(Type, Facts)>) -> Instance {
        let (mut key, count) = ((id, arguments), self.calls.counts.entry(id).or_default());
        if !self.calls.instances.contains_key(&key) {
            *count += 1;
            if *count > MAX_INSTANCES_WITH_FACTS {
                key.1.iter_mut().for_each(|(_, facts)| *facts = Facts::default());
            }
        }
        if let Some(instance) = self.calls.instances.get(&key) {
            return *instance;
        }
        let module = &self.modules[id.0];
        let member = &module.members[id.1];
        let frame = Frame {
            tree: module.tree,
            text: module.text,
            at: &module.at,
            module: Some(id.0),
            instance: Some(self.calls.checked.len() as u32),
            imports: &module.imports,
            bindings: Bindings::default(),
        };
        let (caller, deepest) =
            (std::mem::replace(&mut self.frame, frame), std::mem::take(&mut self.calls.deepest));
        self.calls.stack.push(id);
        self.calls.checked.push(self.at(module.tree.span(member.body)));
        let parameters = member.parameters.unwrap_or_default().iter().zip(&key.1);
        let parameters = parameters
            .map(|(name, (ty, facts))| self.bind_with(name, *ty, Role::Parameter, facts.clone(), None))
            .collect();
        let body = self.expression(member.body);
        self.mention(member.name.span, Meaning::ModuleMember { defined: self.at(member.name.span) }, body.ty);
        self.calls.stack.pop();
        self.frame = caller;
        let height = std::mem::replace(&mut self.calls.deepest, deepest).saturating_sub(self.calls.depth);

        let (module, offset) = (module.name.as_str().into(), member.name.span.start);
        self.arena.functions.push(Function { parameters, body: body.id, module, offset });
        let instance =
            Instance { function: FunctionId(self.arena.functions.len() as u32 - 1), ty: body.ty, height };
        self.calls.instances.insert(key, instance);
        instance
    }
}
