//! The columns of a combine's output, and where each comes from.

use clinker_plan::combine::CombineColumn;
use clinker_plan::expr::{Action, Expr, Program};
use clinker_plan::hidden::{self, GROUPS, KEY_PREFIX};
use clinker_plan::{Field, Name, Type};

use super::PROPAGATE_CK;
use crate::config::Setting;
use crate::cxl::{CheckedProgram, Qualifier};
use crate::model::Report;
use crate::model::sealing::declared_name;

/// The columns that a combine gives, and where each comes from.
pub struct CombineOutput {
    pub fields: Vec<Field>,
    pub columns: Vec<CombineColumn>,
    /// The combine's program. `None` if it has an error.
    pub body: Option<Program>,
}

impl CombineOutput {
    /// The output of a combine whose program emits the columns.
    pub fn emitted(CheckedProgram { mut program, output, .. }: CheckedProgram) -> Self {
        let mut columns = vec![CombineColumn::Emitted; output.fields.len()];
        program.iter_mut().for_each(|program| take_copies(program, &mut columns));
        Self { fields: output.fields, columns, body: program }
    }

    /// The driver's columns, then the array of its matches. `written` is the node's `input`.
    pub fn collected(inputs: &[Qualifier], driver: usize, written: Setting<'_>, report: &mut Report) -> Self {
        let mut output = Self { fields: Vec::new(), columns: Vec::new(), body: Some(Program::default()) };
        let name = &inputs[1 - driver].name;
        for (slot, field) in inputs[driver].schema.slots() {
            if declared_name(field).is_some_and(|own| own != &**name) {
                output.push(field.clone(), CombineColumn::Column(inputs[driver].wide(slot)));
            }
        }
        report.columns.extend(written.pairs().nth(1 - driver).map(|(key, _)| (name.clone(), key.loc())));
        output.push(
            Field { name: name.clone(), ty: Type::ARRAY, nullable: false, hidden: false },
            CombineColumn::Matches,
        );
        output
    }

    /// The driver's columns as they are, but for its correlation groups, which [`add_groups`](Self::add_groups) adds.
    pub fn unchanged(driver: &Qualifier) -> Self {
        let mut output = Self { fields: Vec::new(), columns: Vec::new(), body: Some(Program::default()) };
        for (slot, field) in
            driver.schema.slots().filter(|(_, field)| !field.hidden || &*field.name != GROUPS)
        {
            output.push(field.clone(), CombineColumn::Column(driver.wide(slot)));
        }
        output
    }

    /// Adds the driver's hidden columns. `may_lack` says that some rows have no driver row.
    pub fn add_hidden(&mut self, driver: &Qualifier, may_lack: bool) {
        let travels = |field: &Field| {
            declared_name(field).is_none()
                && &*field.name != GROUPS
                && !field.name.starts_with(hidden::AUDIT_PREFIX)
        };
        for (slot, field) in driver.schema.slots().filter(|(_, field)| travels(field)) {
            let field = Field { nullable: field.nullable || may_lack, ..field.clone() };
            self.push(field, CombineColumn::Column(driver.wide(slot)));
        }
    }

    /// Adds the correlation groups of the driver, and the keys and groups that `propagate` asks for.
    pub fn add_groups(&mut self, inputs: &[Qualifier], driver: usize, propagate: Setting<'_>) {
        let named = propagate
            .get(PROPAGATE_CK::named)
            .items()
            .filter_map(|item| Some(format!("{KEY_PREFIX}{}", item.text()?)));
        let keys: Option<Vec<Name>> =
            (propagate.word() != Some("all")).then(|| named.map(Name::from).collect());
        let is_wanted = |field: &Field| {
            field.hidden
                && field.name.starts_with(KEY_PREFIX)
                && keys.as_ref().is_none_or(|keys| keys.contains(&field.name))
        };
        let groups = |input: &Qualifier| Some(input.wide(input.schema.find_hidden(GROUPS)?));
        let mut added = Vec::new();
        for (_, input) in inputs.iter().enumerate().filter(|&(input, _)| input != driver) {
            let wanted: Vec<_> = input.schema.slots().filter(|(_, field)| is_wanted(field)).collect();
            added.extend(groups(input).filter(|_| !wanted.is_empty()));
            for (slot, field) in wanted {
                if !self.fields.iter().any(|own| own.hidden && own.name == field.name) {
                    self.push(
                        Field { nullable: true, ..field.clone() },
                        CombineColumn::Column(input.wide(slot)),
                    );
                }
            }
        }
        let field = Field { name: GROUPS.into(), ty: Type::Any, nullable: true, hidden: true };
        match (groups(&inputs[driver]), added.is_empty()) {
            (None, true) => {}
            (Some(own), true) => self.push(field, CombineColumn::Column(own)),
            (driver, false) => self.push(field, CombineColumn::Groups { driver, added, keys }),
        }
    }

    fn push(&mut self, field: Field, column: CombineColumn) {
        self.fields.push(field);
        self.columns.push(column);
    }
}

/// Takes out each emit that only copies a column, so that its text can reach a writer unconverted.
fn take_copies(Program { arena, statements }: &mut Program, columns: &mut [CombineColumn]) {
    let emits = statements
        .iter()
        .filter_map(|each| if let Action::Emit(slot, _) = each.action { Some(slot) } else { None });
    let reads =
        arena.exprs.iter().filter_map(|expr| if let Expr::Emitted(slot) = expr { Some(*slot) } else { None });
    let mut uses = vec![0; columns.len()];
    emits.chain(reads).for_each(|slot| uses[slot.index()] += 1);
    statements.retain(|statement| match statement.action {
        Action::Emit(slot, value) if let (Expr::Column(copied), 1) = (&arena[value], uses[slot.index()]) => {
            columns[slot.index()] = CombineColumn::Column(*copied);
            false
        }
        _ => true,
    });
}
