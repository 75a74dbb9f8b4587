//! The order that a table asks of the rows in each new file.

use serde::{Deserialize, Serialize};

use crate::{FieldId, Metadata, Transform};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SortKey {
    pub source: FieldId,
    pub transform: Transform,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Metadata {
    /// What a write sorts by. An order that we cannot compute is only a wish, so then it sorts by nothing.
    pub fn sort_keys(&self) -> &[SortKey] {
        let is_known = |key: &SortKey| {
            self.schema.field(key.source).is_some_and(|field| key.transform.result_type(&field.ty).is_some())
        };
        if self.order.iter().all(is_known) { &self.order } else { &[] }
    }
}
