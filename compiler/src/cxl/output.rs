//! The columns that a program gives, and their types.

use clinker_plan::{Field, Name, Schema, Slot, Type};
use foldhash::HashMap;

use crate::model::{ScopedVariable, sealing};

/// The columns of the record that a program is building.
pub(super) struct EmittedColumns {
    /// The output so far. Each column has the type that it has in a record that no emit reaches.
    schema: Schema,
    slots: HashMap<Name, Slot>,
    /// The type of the latest emit that reaches this point.
    current: HashMap<Slot, Type>,
    /// Every slot that is emitted, and the types that it has in the records that blocks yield.
    emitted: HashMap<Slot, Vec<Type>>,
    yields: usize,
}

/// The emits that reach the start of a block.
pub(super) struct BlockEntry {
    current: HashMap<Slot, Type>,
    yields: usize,
}

impl EmittedColumns {
    pub fn new(input: &Schema, declares: &[ScopedVariable]) -> Self {
        let mut schema = input.clone();
        for (name, variable) in declares.iter().filter_map(|each| Some((each.column()?, &each.variable))) {
            if schema.find_hidden(&name).is_none() {
                schema.fields.push(Field {
                    name: name.into(),
                    ty: variable.ty,
                    nullable: true,
                    hidden: true,
                });
            }
        }
        Self {
            schema,
            slots: HashMap::default(),
            current: HashMap::default(),
            emitted: HashMap::default(),
            yields: 0,
        }
    }

    pub fn hidden(&self, name: &str) -> Option<Slot> {
        self.schema.find_hidden(name)
    }

    /// Records an `emit`, and returns its slot. `input` is the input column of that name, if any.
    pub fn emit(&mut self, name: &str, input: Option<Slot>, ty: Type) -> Slot {
        let schema = &mut self.schema;
        let slot = input.unwrap_or_else(|| {
            *self.slots.entry(name.into()).or_insert_with_key(|name| {
                sealing::unseal(schema, name).unwrap_or_else(|| {
                    schema.fields.push(Field {
                        name: name.clone(),
                        ty: Type::Null,
                        nullable: true,
                        hidden: false,
                    });
                    Slot(schema.fields.len() as u32 - 1)
                })
            })
        });
        self.current.insert(slot, ty);
        self.emitted.entry(slot).or_default();
        slot
    }

    /// A new column that an earlier emit has set.
    pub fn get(&self, name: &str) -> Option<(Slot, Type)> {
        let slot = self.slots.get(name)?;
        Some((*slot, *self.current.get(slot)?))
    }

    /// The new columns that can be read here.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.schema.visible().map(|(_, field)| &*field.name).filter(|name| self.get(name).is_some())
    }

    pub fn enter_block(&self) -> BlockEntry {
        BlockEntry { current: self.current.clone(), yields: self.yields }
    }

    /// Ends an `emit each` block. Only an innermost block yields records.
    pub fn leave_block(&mut self, entry: BlockEntry) {
        if self.yields == entry.yields {
            self.yields += 1;
            self.current.iter().for_each(|(slot, ty)| self.emitted.entry(*slot).or_default().push(*ty));
        }
        self.current = entry.current;
    }

    /// The output's columns, and the emitted ones among them.
    pub fn finish(&mut self) -> (Schema, Vec<Slot>) {
        if self.yields == 0 {
            self.leave_block(self.enter_block());
        }
        for (slot, types) in &self.emitted {
            let field = &mut self.schema.fields[slot.index()];
            let unset = (types.len() < self.yields).then_some(field.ty);
            (field.ty, field.nullable) = (Type::common(types.iter().copied().chain(unset)), true);
        }
        let mut emitted: Vec<Slot> = self.emitted.keys().copied().collect();
        emitted.sort_unstable();
        (std::mem::take(&mut self.schema), emitted)
    }
}
