//! The functions and modules that readers have reported, under their true names.

use ahash::RandomState;
use indexmap::IndexSet;

use super::{Id, Interner, StrId, id_type};
use crate::io::{Result, limits};
use crate::symbol::FrameParts;

id_type!(pub FunctionId);
id_type!(pub ModuleId);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Function {
    name: StrId,
    file: Option<StrId>,
    module: Option<ModuleId>,
}

#[derive(Default)]
pub struct FunctionTable {
    functions: IndexSet<Function, RandomState>,
    strings: Interner<StrId>,
    /// With their folders, if the input gives those.
    modules: Interner<ModuleId>,
}

impl FunctionTable {
    pub fn intern(&mut self, parts: FrameParts<'_>) -> Result<FunctionId> {
        let function = Function {
            name: self.strings.intern(parts.name)?,
            file: parts.file.map(|file| self.strings.intern(file)).transpose()?,
            module: parts.module.map(|module| self.modules.intern(module)).transpose()?,
        };
        limits::TABLE_ENTRIES.intern(&mut self.functions, &function).map(FunctionId::from_index)
    }

    pub fn intern_module(&mut self, module: &[u8]) -> Result<ModuleId> {
        self.modules.intern(module)
    }

    pub fn module(&self, id: ModuleId) -> &[u8] {
        self.modules.get(id)
    }

    pub fn parts(&self, id: FunctionId) -> FrameParts<'_> {
        let Function { name, file, module } = self.functions[id.index()];
        FrameParts {
            name: self.strings.get(name),
            file: file.map(|file| self.strings.get(file)),
            line: None,
            module: module.map(|module| self.modules.get(module)),
        }
    }
}
