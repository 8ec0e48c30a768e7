//! A record that failed, and what that means for the run.

use clinker_columns::batch::{Fields, RowOrigin};
use clinker_columns::memory::wire::{Reader, put_bytes, put_fields, put_origin};
use clinker_plan::errors::Category;
use clinker_plan::{Name, Plan};
use clinker_semantics::fault::{Fault, FaultSite};

#[derive(Clone, Debug)]
pub struct Failure {
    pub origin: RowOrigin,
    pub kind: FailureKind,
    pub category: Category,
    /// `source`, `transform:NODE` and so on.
    pub stage: Name,
    /// The column at fault, and its value.
    pub field: Option<Name>,
    pub value: String,
    /// What went wrong. The node, file and row are added to it in a message.
    pub detail: String,
    /// A malformed record has no columns.
    pub record: Option<Fields>,
    /// False for a sound record that is rejected along with another.
    pub trigger: bool,
}

/// Decides how the failure ends a run that does not carry on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// A source's value does not fit its column.
    Type,
    /// The record cannot be read, or written, in its format.
    Format,
    /// An expression or a validation failed.
    Evaluation,
    /// A rule of the node leaves it out. That stops a run only if the entry has no file to go to.
    Excluded,
    /// A pivot has no column for it.
    Unlisted,
}

impl FailureKind {
    pub(super) const ALL: [Self; 5] =
        [Self::Type, Self::Format, Self::Evaluation, Self::Excluded, Self::Unlisted];
}

impl Failure {
    /// The failure of a record for which an expression has no value.
    pub fn of_fault(
        fault: Fault,
        plan: &Plan,
        stage: &Name,
        origin: RowOrigin,
        record: Option<Fields>,
    ) -> Self {
        let detail = match fault.category {
            Category::ValidationFailure | Category::LateRecord => fault.cause,
            _ => format!("{} (at {})", fault.describe(), plan.locate(fault.blame.place)),
        };
        let Fault { category, value, blame: FaultSite { field, .. }, .. } = fault;
        let kind = FailureKind::Evaluation;
        Self { origin, kind, category, stage: stage.clone(), field, value, detail, record, trigger: true }
    }

    /// Appends it as bytes, to be held until its turn comes.
    pub fn put(&self, out: &mut Vec<u8>) {
        put_origin(self.origin, out);
        out.extend([self.kind as u8, self.category as u8, self.trigger.into()]);
        out.extend([self.field.is_some(), self.record.is_some()].map(u8::from));
        let texts = [&*self.stage, &self.value, &self.detail].into_iter().chain(self.field.as_deref());
        texts.for_each(|text| put_bytes(text.as_bytes(), out));
        self.record.iter().for_each(|record| put_fields(record, out));
    }

    /// What [`put`](Self::put) wrote.
    pub fn read(bytes: &[u8]) -> Self {
        let input = &mut Reader(bytes);
        let (origin, kind, category) = (input.origin(), input.byte(), input.byte());
        let [trigger, has_field, has_record]: [bool; 3] = [(); 3].map(|()| input.fixed());
        Self {
            origin,
            kind: FailureKind::ALL[usize::from(kind)],
            category: Category::ALL[usize::from(category)],
            trigger,
            stage: input.text().into(),
            value: input.text().into(),
            detail: input.text().into(),
            field: has_field.then(|| input.text().into()),
            record: has_record.then(|| input.fields(&[])),
        }
    }
}
